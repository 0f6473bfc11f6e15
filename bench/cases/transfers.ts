/** 256 MiB between an array that the host already has and the device, by the wall clock. */
import { array, type Executor, openContext, u32 } from 'isokernel';
import { dawn } from 'isokernel/dawn';
import { findGpu, noAdapterError, requestAdapter } from '../../interpreters/dawn/gpu.js';
import { requestDevice } from '../../interpreters/webgpu/device.js';
import { Usage } from '../../interpreters/webgpu/resources.js';
import { rateOf } from '../baselines.js';
import type { Bench, Case, Measurement } from '../case.js';
import { timeOnHost } from '../measure.js';

type Direction = 'upload' | 'download';
type Words = Uint32Array<ArrayBuffer>;

const MIB = 2 ** 20;
const [RUNS, WARM_UPS] = [5, 2];
const neighbours = { '1 MiB': MIB, '16 MiB': 16 * MIB, ragged: 100 * MIB + 4 };

function drawn(bytes: number): Words {
  const words = new Uint32Array(bytes / 4);
  for (let i = 0, state = Math.random() * 2 ** 32; i < words.length; i++)
    words[i] = state = (Math.imul(state, 1664525) + 1013904223) | 0;
  return words;
}

async function ours(executor: Executor, direction: Direction, source: Words, target: Words): Promise<number> {
  await using context = await openContext(executor);
  const buffer = await context.keep((device) => device.zeros(array(u32), source.length));
  const moves = {
    upload: () =>
      context.runPromise(function* (device) {
        yield* buffer.write(source);
        yield* device.flush();
      }),
    download: () => context.runPromise(() => buffer.readInto(target)),
  };
  target.fill(0);
  if (direction === 'download') await moves.upload();
  const milliseconds = await timeOnHost(moves[direction], RUNS, WARM_UPS);
  if (direction === 'upload') await moves.download();
  if (!Buffer.from(source.buffer).equals(Buffer.from(target.buffer))) throw new Error('The bytes came back changed.');
  return milliseconds;
}

/** The ways to do it by hand, in pieces of a size: through staging buffers that are kept, or by the queue. */
function byHand(device: GPUDevice, buffer: GPUBuffer, words: Words, piece: number, direction: Direction) {
  const bytes = new Uint8Array(words.buffer);
  const isUp = direction === 'upload';
  const parts = Array.from({ length: Math.ceil(bytes.length / piece) }, (_, i) => {
    const part = bytes.subarray(i * piece, (i + 1) * piece);
    const usage = isUp ? Usage.mapWrite | Usage.copySource : Usage.mapRead | Usage.copyTarget;
    return { part, staging: device.createBuffer({ size: part.length, usage, mappedAtCreation: isUp }) };
  });
  const mapped = async ({ part, staging }: (typeof parts)[number]): Promise<void> => {
    const encoder = device.createCommandEncoder();
    if (isUp) {
      new Uint8Array(staging.getMappedRange()).set(part);
      staging.unmap();
      encoder.copyBufferToBuffer(staging, 0, buffer, part.byteOffset, part.length);
    } else encoder.copyBufferToBuffer(buffer, part.byteOffset, staging, 0, part.length);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(isUp ? Usage.mapWrite : Usage.mapRead);
    if (isUp) return;
    part.set(new Uint8Array(staging.getMappedRange()));
    staging.unmap();
  };
  const queued = (): Promise<unknown> => {
    for (const { part } of parts) {
      device.queue.writeBuffer(buffer, part.byteOffset, part);
      device.queue.submit([]);
    }
    return device.queue.onSubmittedWorkDone();
  };
  return {
    ways: [() => Promise.all(parts.map(mapped)), ...(isUp && piece < 4 * MIB ? [queued] : [])],
    free: () => parts.forEach(({ staging }) => staging.destroy()),
  };
}

async function bestByHand(device: GPUDevice, direction: Direction, words: Words): Promise<number> {
  const buffer = device.createBuffer({ size: words.byteLength, usage: Usage.copySource | Usage.copyTarget });
  const times: number[] = [];
  for (const piece of [2 * MIB, 16 * MIB]) {
    const { ways, free } = byHand(device, buffer, words, piece, direction);
    for (const way of ways) times.push(await timeOnHost(way, RUNS, 1));
    free();
  }
  buffer.destroy();
  return Math.min(...times);
}

async function openDevice(): Promise<GPUDevice> {
  const gpu = await findGpu();
  if (gpu._tag === 'Left') throw noAdapterError(gpu.left);
  return requestDevice((await requestAdapter(gpu.right)) as GPUAdapter);
}

async function measure(bench: Bench, direction: Direction): Promise<Measurement[]> {
  const sizes: [string | undefined, number][] = bench.software
    ? [['16 MiB', 16 * MIB]]
    : [[undefined, 256 * MIB], ...Object.entries(bench.neighbours ? neighbours : {})];
  const device = bench.backend === 'webgpu' ? await openDevice() : undefined;
  const rows: Measurement[] = [];
  try {
    for (const [variant, bytes] of sizes) {
      const [source, target] = [drawn(bytes), new Uint32Array(bytes / 4)];
      const milliseconds = await ours(
        device === undefined ? bench.executor : dawn({ device }),
        direction,
        source,
        target,
      );
      const theirs = await (device === undefined
        ? bench.baselines.time(`torch_${direction}`, { count: source.length })
        : bestByHand(device, direction, target));
      const baseline = device === undefined ? 'PyTorch, pageable' : 'the raw API';
      rows.push({
        variant,
        value: bytes / 1e6 / milliseconds,
        unit: 'GB/s',
        baseline,
        baselineValue: rateOf(bytes / 1e6, theirs),
      });
    }
  } finally {
    device?.destroy();
  }
  return rows;
}

export const cases: Case[] = (['upload', 'download'] as const).map((name) => ({
  name,
  backends: ['webgpu', 'cuda'],
  measure: (bench: Bench) => measure(bench, name),
}));

/**
 * The memory-bound primitives, as a share of the card's copy bandwidth, and the sort and small work beside PyTorch's. Inputs are drawn on
 * the device. Floats are small halves around 0, so that sums are exact and every result can be checked for equality.
 */
import {
  array,
  type ArrayType,
  type Device,
  type DeviceBuffer,
  elements,
  f32,
  Gpu,
  type GpuBlock,
  i32,
  openContext,
  runPromise,
  u32,
} from 'isokernel';
import { random, reduce, scan, softmax, sort, transpose } from 'isokernel/kernels';
import { rateOf, timeJavaScript } from '../baselines.js';
import type { Bench, Case, Measurement } from '../case.js';
import { geometricMeanOf, median, timeFamily, timeProgram } from '../measure.js';

type Floats = DeviceBuffer<ArrayType<'f32'>>;
type Sides = readonly [rows: number, columns: number];

/** One job on buffers that are ready. `verify` answers whether its results are right. */
interface Job {
  readonly run: () => GpuBlock<unknown>;
  readonly verify: () => GpuBlock<boolean>;
}

interface Primitive {
  readonly name: string;
  readonly sides: Sides;
  readonly neighbours: Readonly<Record<string, Sides>>;
  /** The fewest bytes that an element moves, or undefined to count keys. */
  readonly bytes?: number;
  readonly torch: (sides: Sides) => [name: string, args: Record<string, number>];
  readonly prepare: (device: Device, sides: Sides) => GpuBlock<Job>;
}

const halves = (device: Device, count: number): Gpu<Floats> =>
  Gpu.gen(function* () {
    const bits = yield* device.zeros(array(u32), count);
    yield* random(device, { y: bits }, { seed: 1 });
    const x = yield* elements(bits)
      .map((word) => word.shr(28).to(f32).sub(7.5))
      .toBuffer(device);
    yield* bits.free();
    return x;
  });

/** Both ends, and places drawn between them. */
const sampled = (count: number): number[] => [
  0,
  count - 1,
  ...Array.from({ length: 254 }, () => Math.floor(Math.random() * count)),
];

function* at(buffer: Floats, index: number, factor = 1): GpuBlock<number> {
  const [value = NaN] = yield* buffer.slice(index, index + 1).read();
  return factor * value;
}

/** A job from `x` to `y` that is right if `y[i]` is `expected(i)` at sampled `i`. */
const fromTo = (
  run: (device: Device, x: Floats, y: Floats, sides: Sides) => Gpu<void>,
  expectedFor: (x: Floats, sides: Sides) => GpuBlock<(index: number) => GpuBlock<number | undefined>>,
  results?: number,
): Primitive['prepare'] =>
  function* (device, sides) {
    const x = yield* halves(device, sides[0] * sides[1]);
    const y = yield* device.zeros(array(f32), results ?? x.length);
    function* verify(): GpuBlock<boolean> {
      const expected = yield* expectedFor(x, sides);
      for (const index of new Set(sampled(y.length)))
        if ((yield* at(y, index)) !== (yield* expected(index))) return false;
      return true;
    }
    return { run: () => run(device, x, y, sides), verify };
  };

function* runningSums(x: Floats): GpuBlock<Float32Array> {
  const sums = yield* x.read();
  for (let i = 1; i < sums.length; i++) sums[i] = (sums[i] as number) + (sums[i - 1] as number);
  return sums;
}

function* prepareSort(device: Device, [rows, columns]: Sides): GpuBlock<Job> {
  const count = rows * columns;
  const [drawn, keys] = [yield* device.zeros(array(i32), count), yield* device.zeros(array(i32), count)];
  const values = yield* device.zeros(array(u32), count);
  yield* random(device, { y: drawn }, { seed: 1 });
  return {
    // Each run starts from the unsorted keys and their indices, as torch.sort does, and is charged for that.
    *run() {
      yield* drawn.copyTo(keys);
      yield* elements(drawn)
        .map((_, index) => index)
        .into(device, values);
      yield* sort(device, { keys, values });
    },
    *verify() {
      const [before, sorted, order] = [yield* drawn.read(), yield* keys.read(), yield* values.read()];
      const follows = (i: number): boolean =>
        (sorted[i - 1] as number) < (sorted[i] as number) ||
        (sorted[i - 1] === sorted[i] && (order[i - 1] as number) < (order[i] as number));
      for (let i = 1; i < count; i++) if (!follows(i)) return false;
      return sampled(count).every((i) => before[order[i] as number] === sorted[i]);
    },
  };
}

const large: Sides = [16384, 16384];
const lengths = { '2^24': [4096, 4096], ragged: [16383, 16385] } as const;
const counted =
  (name: string) =>
  ([rows, columns]: Sides): [string, Record<string, number>] => [name, { count: rows * columns }];

const primitives: Primitive[] = [
  {
    name: 'map',
    sides: large,
    neighbours: lengths,
    bytes: 8,
    torch: counted('torch_map'),
    prepare: fromTo(
      (device, x, y) =>
        elements(x)
          .map((value) => value.mul(2))
          .into(device, y),
      (x) => Gpu.of((i: number) => at(x, i, 2)),
    ),
  },
  {
    name: 'sum',
    sides: large,
    neighbours: lengths,
    bytes: 4,
    torch: counted('torch_sum'),
    prepare: fromTo(
      (device, x, y) => reduce(device, { x, y }),
      function* (x) {
        const total = (yield* runningSums(x)).at(-1);
        return () => Gpu.of(total);
      },
      1,
    ),
  },
  {
    name: 'transpose',
    sides: large,
    neighbours: { 4096: [4096, 4096], ragged: [16383, 16385], thin: [2 ** 23, 32] },
    bytes: 8,
    torch: ([rows, columns]) => ['torch_transpose', { rows, columns }],
    prepare: fromTo(
      (device, x, y, [rows, columns]) => transpose(device, { x, y }, { rows, columns }),
      (x, [rows, columns]) => Gpu.of((i: number) => at(x, (i % rows) * columns + Math.floor(i / rows))),
    ),
  },
  {
    name: 'scan',
    sides: large,
    neighbours: lengths,
    bytes: 8,
    torch: counted('torch_cumsum'),
    prepare: fromTo(
      (device, x, y) => scan(device, { x, y }),
      function* (x) {
        const sums = yield* runningSums(x);
        return (i) => Gpu.of(sums[i]);
      },
    ),
  },
  {
    name: 'sort',
    sides: [8192, 8192],
    neighbours: { '2^22': [2048, 2048], ragged: [8191, 8193] },
    torch: counted('torch_sort'),
    prepare: prepareSort,
  },
];

/** Calls between two waits for the device, where the wall clock is used. */
const batch = 8;

/** As jax-js is timed, which has no device timers. */
function* byWallClock(device: Device, { run }: Job): GpuBlock<number> {
  const times: number[] = [];
  while (times.length < 7) {
    const start = performance.now();
    for (let i = 0; i < batch; i++) yield* run();
    yield* device.flush();
    times.push((performance.now() - start) / batch);
  }
  return median(times.slice(2));
}

function* timeOn(device: Device, { name, prepare }: Primitive, sides: Sides, onHost = false): GpuBlock<number> {
  const job = yield* prepare(device, sides);
  const milliseconds = yield* onHost ? byWallClock(device, job) : timeProgram(device, job.run);
  if (!(yield* job.verify())) yield* Gpu.fail(new Error(`${name} is wrong at ${sides.join(' by ')}.`));
  return milliseconds;
}

const time = ({ executor }: Bench, primitive: Primitive, sides: Sides, onHost = false): Promise<number> =>
  runPromise(
    executor,
    Gpu.withDevice((device) => timeOn(device, primitive, sides, onHost)),
  );

async function measure(bench: Bench, primitive: Primitive): Promise<Measurement[]> {
  const { name, bytes, torch } = primitive;
  const unit = bytes === undefined ? 'G keys/s' : 'GB/s';
  const workOf = ([rows, columns]: Sides, each = bytes ?? 1): number => (rows * columns * each) / 1e6;
  const small: Sides = [512, 512];
  const shapes: [string | undefined, Sides][] = bench.software
    ? [['2^18', small]]
    : [[undefined, primitive.sides], ...Object.entries(bench.neighbours ? primitive.neighbours : {})];
  const rows: Measurement[] = [];
  for (const [variant, sides] of shapes) {
    const value = workOf(sides) / (await time(bench, primitive, sides));
    const pytorch = async (): Promise<number | null> =>
      rateOf(workOf(sides), await bench.baselines.time(...torch(sides)));
    if (bytes === undefined)
      rows.push({ variant, value, unit, baseline: 'torch.sort', baselineValue: await pytorch() });
    else {
      const copy = await bench.baselines.time('device_copy', { count: sides[0] * sides[1] });
      rows.push({ variant, value, unit, baseline: 'copy', baselineValue: rateOf(workOf(sides, 8), copy) });
      if (variant === undefined)
        rows.push({ variant: 'pytorch', value, unit, baseline: 'PyTorch', baselineValue: await pytorch() });
    }
  }
  if (bench.backend !== 'webgpu' || !bench.neighbours) return rows;
  const sides: Sides = bench.software ? small : [2048, 2048];
  const value = workOf(sides) / (await time(bench, primitive, sides, true));
  const baselineValue = rateOf(workOf(sides), await timeJavaScript('jax-js', sides[0], batch, name));
  return [...rows, { variant: 'jax-js', value, unit, baseline: 'jax-js', baselineValue }];
}

/** Work so small that the launches are most of it. A softmax has rows of 1000. The main row is the geometric mean. */
async function measureSmall(bench: Bench): Promise<Measurement[]> {
  await using context = await openContext(bench.executor);
  const rows: Measurement[] = [];
  for (const name of ['scan', 'sort', 'sum', 'softmax'])
    for (const power of bench.software ? [4] : [4, 5, 6]) {
      const primitive = primitives.find((each) => each.name === name);
      const shape = { rows: 10 ** (power - 3), columns: 1000 };
      const sides: Sides = [shape.rows, shape.columns];
      const ours = await (primitive === undefined
        ? timeFamily(bench, softmax.family, shape)
        : context.runPromise((device) => timeOn(device, primitive, sides)));
      const [baseline, args] = primitive?.torch(sides) ?? ['torch_softmax', shape];
      const theirs = await bench.baselines.time(baseline, args);
      rows.push({
        variant: `${name}-10^${power}`,
        value: 1 / ours,
        unit: 'calls/ms',
        baseline: 'PyTorch',
        baselineValue: rateOf(1, theirs),
      });
    }
  return [geometricMeanOf(rows), ...(bench.neighbours ? rows : [])];
}

export const cases: Case[] = [
  ...primitives.map((primitive): Case => ({
    name: primitive.name,
    backends: ['webgpu', 'cuda'],
    measure: (bench: Bench) => measure(bench, primitive),
  })),
  { name: 'small', backends: ['webgpu', 'cuda'], measure: measureSmall },
];

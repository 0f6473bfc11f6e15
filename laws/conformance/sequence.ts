/** Runs a sequence of steps on an executor and on the model, and throws at their first difference. */
import type { BufferHandle, DeviceHandle } from '../../src/gpu/command.js';
import { oversized } from './kernels.js';
import { broken, type ModelResource, type Model, pattern, pick, type Tag, usageOf, viewOf } from './model.js';
import { runPrograms } from './programs.js';
import type { SequenceStep, WorkStep } from './steps.js';
import { assertHolds, type Bench } from './subject.js';
import { planOf, spoil } from './work.js';

type Runner<K extends SequenceStep['do']> = (
  step: SequenceStep & { do: K },
  model: Model,
  bench: Bench,
) => Promise<void>;

const released = ({ freed }: { freed: boolean }): Tag[] => broken('released', freed);

/** `size` bytes of the words, as a view into the middle of something larger. */
function lend(words: Uint32Array, size = words.byteLength): Uint8Array {
  const bytes = new Uint8Array(words.byteLength + 16).fill(0xdd);
  bytes.set(new Uint8Array(words.buffer), 3);
  return bytes.subarray(3, 3 + size);
}

async function overwrite({ subject }: Bench, memory: ModelResource<BufferHandle>, words: Uint32Array): Promise<void> {
  await subject.must({ tag: 'WriteBuffer', buffer: memory.handle, offset: 0, bytes: lend(words) });
  memory.words.set(words);
}

async function assertUsage(model: Model, { subject, device, other }: Bench): Promise<void> {
  for (const each of [device, other]) {
    const { buffers, textures, recordings, bytes } = await subject.must({ tag: 'MemoryUsage', device: each });
    const [got, wanted] = [{ buffers, textures, recordings, bytes }, usageOf(model, each === other)].map((usage) =>
      JSON.stringify(usage),
    );
    if (got !== wanted) throw new Error(`MemoryUsage gave ${got}, not ${wanted}`);
  }
}

const work: Runner<WorkStep['do']> = async (step, model, bench) => {
  const plan = planOf(step, model, bench);
  if (plan === undefined) return;
  await bench.subject.send(plan.command, plan.faults, plan.apply);
  spoil(plan.command);
};

const replay: Runner<'replay' | 'time'> = async (step, model, { subject }) => {
  const recording = pick(model.recordings, step.recording);
  if (recording === undefined) return;
  const faults = [recording, ...recording.effects.flatMap(({ uses }) => uses)].flatMap(released);
  await subject.send({ tag: step.do === 'time' ? 'Time' : 'Replay', recording: recording.handle }, faults, (time) => {
    if (step.do === 'time' && !(Number.isFinite(time) && Number(time) >= 0)) throw new Error(`Time gave ${time}`);
    for (const { apply } of recording.effects) apply();
  });
};

const runners: { readonly [K in SequenceStep['do']]: Runner<K> } = {
  copy: work,
  clear: work,
  mix: work,
  fetch: work,
  replay,
  time: replay,
  new({ words, salt, fault }, model, bench) {
    const foreign = fault === 'other-device';
    const device: DeviceHandle = foreign ? bench.other : bench.device;
    const tooLarge = 4 * Math.floor(device.abilities.limits.bufferSize / 4) + 4;
    const size = fault === 'huge' ? tooLarge : 4 * words + (fault === 'odd-size' ? 2 : 0);
    const faults = [...broken('limit', fault === 'huge'), ...broken('misaligned', fault === 'odd-size')];
    return bench.subject.send({ tag: 'NewBuffer', device, size }, faults, async (handle) => {
      const memory = { handle, words: new Uint32Array(words), foreign, freed: false };
      model.buffers.push(memory);
      if (salt !== undefined) await overwrite(bench, memory, pattern(words, salt));
    });
  },
  async write({ span, salt }, model, { subject }) {
    const view = viewOf(model, span);
    if (view === undefined) return;
    const { buffer, offset, size } = view.range;
    const words = pattern(Math.floor(size / 4), salt);
    const bytes = lend(words, size);
    await subject.send({ tag: 'WriteBuffer', buffer, offset, bytes }, view.faults, () => view.words.set(words));
    bytes.fill(0xee);
  },
  async read({ span }, model, { subject }) {
    const view = viewOf(model, span);
    if (view === undefined) return;
    const { buffer, offset, size } = view.range;
    await subject.send({ tag: 'ReadBuffer', buffer, offset, size }, view.faults, (bytes) =>
      assertHolds('ReadBuffer', bytes, view.words),
    );
  },
  async free(step, model, { subject }) {
    const memory = pick(model.buffers, step.buffer);
    if (memory !== undefined)
      await subject.send({ tag: 'FreeBuffer', buffer: memory.handle }, released(memory), () => (memory.freed = true));
  },
  counts: ({ grid }, model, bench) => overwrite(bench, model.counts, Uint32Array.of(0, ...grid)),
  'new-texture': ({ width, height }, model, { subject, device }) =>
    subject.send({ tag: 'NewTexture', device, width, height, format: 'r32uint' }, [], (handle) =>
      model.textures.push({ handle, words: new Uint32Array(width * height), freed: false }),
    ),
  async 'write-texture'({ texture, salt, fault }, model, { subject }) {
    const memory = pick(model.textures, texture);
    if (memory === undefined) return;
    const words = pattern(memory.words.length - (fault === 'short' ? 1 : 0), salt);
    const bytes = lend(words);
    const faults = [...released(memory), ...broken('out-of-range', fault === 'short')];
    await subject.send({ tag: 'WriteTexture', texture: memory.handle, bytes }, faults, () => memory.words.set(words));
    bytes.fill(0xee);
  },
  async 'read-texture'(step, model, { subject }) {
    const memory = pick(model.textures, step.texture);
    if (memory !== undefined)
      await subject.send({ tag: 'ReadTexture', texture: memory.handle }, released(memory), (bytes) =>
        assertHolds('ReadTexture', bytes, memory.words),
      );
  },
  async 'free-texture'(step, model, { subject }) {
    const memory = pick(model.textures, step.texture);
    if (memory !== undefined)
      await subject.send({ tag: 'FreeTexture', texture: memory.handle }, released(memory), () => (memory.freed = true));
  },
  async record(step, model, bench) {
    const effects = step.work.flatMap((each) => planOf(each, model, bench) ?? []);
    const commands = effects.map(({ command }) => command);
    const foreign = effects.some(({ uses }) => uses.some((used) => 'foreign' in used && used.foreign === true));
    const faults = [...effects.flatMap((effect) => effect.faults), ...broken('wrong-device', foreign)];
    await bench.subject.send({ tag: 'Record', device: bench.device, commands }, faults, (handle) =>
      model.recordings.push({ handle, effects, freed: false }),
    );
    commands.forEach(spoil);
  },
  async 'free-recording'(step, model, { subject }) {
    const recording = pick(model.recordings, step.recording);
    if (recording !== undefined)
      await subject.send(
        { tag: 'FreeRecording', recording: recording.handle },
        released(recording),
        () => (recording.freed = true),
      );
  },
  flush: ({ wait }, _, { subject, device }) => subject.send({ tag: 'Flush', device, wait }, []),
  usage: (_, model, bench) => assertUsage(model, bench),
  'load-oversized': (_, __, { subject, device }) =>
    subject.send({ tag: 'Load', device, source: oversized(device.abilities) }, ['refused', 'limit']),
  async programs(step, model, bench) {
    await runPrograms(step, bench);
    await assertUsage(model, bench);
  },
};

/** Reads and frees all that a sequence left, so that no wrong write and no leak goes unseen. */
const ending = ({ buffers, textures, recordings }: Model): SequenceStep[] => [
  ...buffers.map((_, buffer): SequenceStep => ({ do: 'read', span: { buffer, start: 0, words: Infinity } })),
  ...textures.map((_, texture): SequenceStep => ({ do: 'read-texture', texture })),
  ...buffers.map((_, buffer): SequenceStep => ({ do: 'free', buffer })),
  ...textures.map((_, texture): SequenceStep => ({ do: 'free-texture', texture })),
  ...recordings.map((_, recording): SequenceStep => ({ do: 'free-recording', recording })),
  { do: 'usage' },
];

export async function runSequence(steps: readonly SequenceStep[], bench: Bench): Promise<void> {
  const handle = await bench.subject.must({ tag: 'NewBuffer', device: bench.device, size: 16 });
  const counts = { handle, words: new Uint32Array(4), freed: false };
  const model: Model = { buffers: [], textures: [], recordings: [], counts };
  const perform = (step: SequenceStep): Promise<void> =>
    (runners[step.do] as Runner<SequenceStep['do']>)(step, model, bench);
  await perform({ do: 'counts', grid: [2, 1, 1] });
  for (const step of steps) await perform(step);
  for (const step of ending(model)) await perform(step);
  await bench.subject.must({ tag: 'FreeBuffer', buffer: handle });
}

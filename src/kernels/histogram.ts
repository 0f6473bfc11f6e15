/** Counts elements by bin. A workgroup counts a long stretch in its own memory, if the bins fit there, and then adds its counts to the buffer's. */
import {
  array,
  atomic,
  barrier,
  define,
  type Device,
  type Exp,
  type Family,
  family,
  familyCall,
  forRange,
  Gpu,
  type GpuBlock,
  inout,
  input,
  kernel,
  localIndex,
  memoised,
  struct,
  type Type,
  u32,
  uniform,
  when,
  workgroupId,
  workgroupMemory,
} from '../index.js';
import { type ElementMap, expressionOf, type Fold, foldOf } from './collective/operator.js';
import { type Tiled, tiledAlongLength, typicalLength } from './collective/strided.js';
import type { PrimitiveTiling } from './collective/tile.js';
import { type Counted, type DeviceArray, refuse } from './common/arguments.js';
import { each, plus, times } from './common/packet.js';

/** `room` is the number of bins in workgroup memory, or 0 to count straight into the buffer. */
const countKernel = /* @__PURE__ */ memoised((bin: Fold, room: number, { invocations, rounds }: PrimitiveTiling) => {
  const bindings = {
    sizes: uniform(struct({ length: u32, steps: u32 })),
    x: input(array(bin.element)),
    counts: inout(array(atomic(u32))),
  };
  return kernel({ name: 'histogram', workgroup: [invocations], bindings }, function* ({ sizes, x, counts }) {
    const tally = room === 0 ? counts : yield* workgroupMemory(array(atomic(u32), room), { label: 'tally' });
    const last = sizes.length.sub(1);
    yield* forRange(sizes.steps, function* (step) {
      const first = workgroupId.x
        .mul(sizes.steps)
        .add(step)
        .mul(invocations * rounds)
        .add(localIndex);
      const indices = times(rounds, (round) => plus(first, round * invocations));
      const bins = yield* each(indices, (wanted) => {
        const index = wanted.min(last);
        return define(bin.lift(x.at(index), index) as Exp<'u32'>);
      });
      for (const [round, own] of bins.entries())
        yield* when((indices[round] as Exp<'u32'>).le(last).and(own.lt(counts.length)), tally.at(own).atomicAdd(1));
    });
    if (room === 0) return;
    yield* barrier();
    yield* forRange({ from: localIndex, to: counts.length, step: invocations }, function* (own) {
      const count = yield* tally.at(own).atomicLoad();
      yield* when(count.gt(0), counts.at(own).atomicAdd(count));
    });
  });
});

/** More workgroups than this would spend their time adding up each other's counts. */
const mostWorkgroups = 2048;

function* program(
  device: Device,
  x: DeviceArray,
  counts: DeviceArray<'u32'>,
  length: number,
  bin: Fold,
  tiling: PrimitiveTiling,
): GpuBlock<void> {
  yield* counts.clear();
  if (length === 0 || counts.length === 0) return;
  const room = Math.max(64, 2 ** Math.ceil(Math.log2(counts.length)));
  const fits = 4 * room <= device.abilities.limits.workgroupMemory;
  const tile = tiling.invocations * tiling.rounds;
  const steps = fits ? Math.ceil(Math.max(length / mostWorkgroups, Math.min(length, 2 * room)) / tile) : 1;
  const workgroups = Math.ceil(length / (steps * tile));
  const sizes = { length, steps };
  yield* device.dispatch(countKernel(bin, fits ? room : 0, tiling), { sizes, x, counts }, { workgroups });
}

const histogramFamily = /* @__PURE__ */ family({
  name: 'histogram',
  shape: { length: { max: 2 ** 30 }, bins: {} },
  ...tiledAlongLength,
  buffers: ({ length, bins }) => ({
    x: { input: array('i32'), length, range: [-2, 2 * bins + 2] },
    counts: { output: array(u32), length: bins },
  }),
  program(device, { x, counts }, { length }, tiling) {
    const halved = foldOf('i32', u32, 'add', (value) => value.shr(1).to(u32));
    return program(device, x, counts, length, halved, tiling);
  },
  specification(_, { x }, { bins }) {
    const counts = new Uint32Array(bins);
    for (const value of x) if (value >= 0 && value >> 1 < bins) counts[value >> 1] = (counts[value >> 1] as number) + 1;
    return { counts };
  },
  typical: (abilities) => ({ length: typicalLength(abilities), bins: 256 }),
});

/** What a histogram counts. */
export interface HistogramOptions<E extends Type> extends Counted, Tiled {
  /** The bin of an element. By default an integer is its own bin. */
  readonly bin?: ElementMap<E, 'u32'>;
}

/** Sets each of `counts` to the number of elements in that bin. An element whose bin is out of range is not counted. */
export const histogram: {
  <E extends Type>(
    device: Device,
    buffers: { readonly x: DeviceArray<E>; readonly counts: DeviceArray<'u32'> },
    options?: NoInfer<HistogramOptions<E>>,
  ): Gpu<void>;
  readonly family: Family;
} = /* @__PURE__ */ familyCall(histogramFamily, {
  options: ['bin', 'length'],
  generic: ['x'],
  scratch: false,
  plan(
    { x, counts }: { x: DeviceArray; counts: DeviceArray<'u32'> },
    { bin, length = x.length }: HistogramOptions<Type>,
  ) {
    const { element } = x.type;
    if (bin === undefined && element !== 'u32' && element !== 'i32')
      refuse('give a bin function for elements that are not integers');
    const binOf = bin && expressionOf([element, u32], u32, bin, 'bin must give a u32');
    const fold = foldOf(element, u32, 'add', binOf as typeof bin);
    return {
      shape: { length, bins: counts.length },
      program: (device, _buffers, _shape, tiling) => program(device, x, counts, length, fold, tiling),
    };
  },
}) as never;

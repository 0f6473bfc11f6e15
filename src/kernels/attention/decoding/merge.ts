/** Merging parts of a softmax. A part leaves its sums, with its running maximum and its total weight, which weigh it against the others. */
import {
  array,
  type ArrayType,
  define,
  type Device,
  type Exp,
  f32,
  type Float,
  fold,
  globalId,
  type Gpu,
  type GpuBlock,
  input,
  kernel,
  make,
  memoised,
  output,
  type Ref,
  type ShaderBlock,
  unroll,
  vec,
  when,
} from '../../../index.js';
import type { DeviceArray, Floats } from '../../common/arguments.js';
import { componentsOf, type Index, packet, packetAt, plus, type Real, times, widthFor } from '../../common/packet.js';
import { LEAST_TOTAL, logSumOf, NO_SCORE, type SharedHandles } from '../masks.js';

type Reals = ArrayType<'f32'>;

export type Softmax = { readonly maximum: Real; readonly total: Real; readonly sums: readonly Real[] };

/** Each part's running maximum and total weight. */
const weightsType = array(vec(2, f32));

/** What a kernel writes that leaves its rows in parts. A row's parts follow each other. */
export const partBindings = (): object => ({ sums: output(array(f32)), weights: output(weightsType) });

export type Parts = { readonly sums: Ref<Reals>; readonly weights: Ref<typeof weightsType> };

/** Over a short cache, starting a kernel takes as long as running it. */
export const hints = { early: [] };

export const empty = (length: number): Softmax => ({
  maximum: make(f32, NO_SCORE),
  total: make(f32, 0),
  sums: times(length, () => make(f32, 0)),
});

/** Takes some keys' scores and values into an online softmax. */
export function advanced(before: Softmax, scores: readonly Real[], values: readonly (readonly Real[])[]): Softmax {
  const maximum = scores.reduce((a, b) => a.max(b), before.maximum);
  const powerOf = (score: Real): Real => score.sub(maximum).exp2();
  const [factor, powers] = [powerOf(before.maximum), scores.map(powerOf)];
  return {
    maximum,
    total: powers.reduce((a, b) => a.add(b), before.total.mul(factor)),
    sums: before.sums.map((sum, j) =>
      powers.reduce((total, power, i) => (values[i]?.[j] as Real).fma(power, total), sum.mul(factor)),
    ),
  };
}

/** Parts whose loads are under way together. */
const AT_ONCE = 16;

/** Merges one packet of `count` parts. `read` gives a part's weights and its packet of sums. */
export function* merged(
  count: number,
  width: number,
  read: (part: Index) => ShaderBlock<readonly [Exp<'vec2<f32>'>, Real]>,
): ShaderBlock<Softmax> {
  const atOnce = Math.min(count, AT_ONCE);
  return yield* fold(count / atOnce, empty(width), function* (before, pass) {
    const parts = yield* unroll(atOnce, (i) => read(plus(pass.mul(atOnce), i)));
    const { maximum, sums } = advanced(
      { ...before, sums: [before.total, ...before.sums] },
      parts.map(([weights]) => weights.x),
      parts.map(([weights, own]) => [weights.y, ...componentsOf(own)]),
    );
    return { maximum, total: sums[0] as Real, sums: sums.slice(1) };
  });
}

/** What a kernel writes that has the last word on its rows. */
export const resultBindings = (element: Float, logSumExp: boolean): object => ({
  y: output(array(element)),
  ...(logSumExp && { logSumExp: output(array(f32)) }),
});

export type Results = { readonly y: Ref<Reals> } & Pick<SharedHandles, 'logSumExp'>;

/** Stores a row's outputs from `column` on. */
export function* storeResults(
  { y, logSumExp }: Results,
  headSize: number,
  { row, column }: Readonly<Record<'row' | 'column', Index>>,
  { maximum, total, sums }: Softmax,
): ShaderBlock<void> {
  const values = (packet(sums) as Real).div(total.max(LEAST_TOTAL));
  yield* packetAt(y, row.mul(headSize).add(column), sums.length).store(values.to(y.type.element));
  if (logSumExp !== undefined) yield* when(column.eq(0), logSumExp.at(row).store(logSumOf(maximum, total)));
}

/** Each invocation takes one packet of one row. */
const mergingKernel = memoised((headSize: number, split: number, element: Float, logSumExp: boolean, size: number) => {
  const bindings = { sums: input(array(f32)), weights: input(weightsType), ...resultBindings(element, logSumExp) };
  const width = widthFor(headSize);
  return kernel({ name: 'merge_attention', workgroup: [size], bindings, hints }, ({ sums, weights, ...results }) => {
    const [row, column] = [globalId.x.div(headSize / width), globalId.x.rem(headSize / width).mul(width)];
    return when(row.lt(weights.length.div(split)), function* () {
      const all = yield* merged(split, width, function* (part) {
        const slot = row.mul(split).add(part);
        return [yield* define(weights.at(slot)), yield* define(packetAt(sums, slot.mul(headSize).add(column), width))];
      });
      yield* storeResults(results as Results, headSize, { row, column }, all);
    });
  });
});

/** Runs `attend` with the buffers that it is to write: the results, or else those for `split` parts, which are then merged. */
export function* inParts(
  device: Device,
  { rows, headSize, split }: Readonly<Record<'rows' | 'headSize' | 'split', number>>,
  { y, logSumExp }: { readonly y: DeviceArray<Float>; readonly logSumExp?: Floats | undefined },
  attend: (written: object) => Gpu<void>,
): GpuBlock<void> {
  const results = { y, ...(logSumExp && { logSumExp }) };
  if (split === 1) return yield* attend(results);
  const parts = {
    sums: yield* device.scratch(array(f32), rows * split * headSize, { label: 'partial sums' }),
    weights: yield* device.scratch(weightsType, rows * split, { label: 'partial weights' }),
  };
  yield* attend(parts);
  // Small workgroups spread a few rows over the device, and are slow to start by the thousand.
  const invocations = (rows * headSize) / widthFor(headSize);
  yield* device.dispatch(
    mergingKernel(headSize, split, y.type.element, logSumExp !== undefined, invocations >= 2 ** 15 ? 128 : 32),
    { ...parts, ...results },
    { invocations },
  );
}

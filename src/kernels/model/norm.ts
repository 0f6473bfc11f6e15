/** RMS norm and layer norm along rows. The second is the first of a row less its mean, plus a bias. */
import {
  type Arithmetic,
  array,
  define,
  type Device,
  type Exp,
  f32,
  family,
  type Family,
  familyCall,
  type Gpu,
  input,
  make,
  output,
  type Real,
  type ShaderBlock,
  vec,
  withRule,
} from '../../index.js';
import { type Floats, refuse } from '../common/arguments.js';
import { componentsOf, type Packet } from '../common/packet.js';
import { columnSums, weightedColumnSums } from '../training/column-sums.js';
import { byRow, type Row, rowFamily, rowProgram, type RowShape, type RowTerm, type RowTiling } from './rows.js';
import type { RowOptions } from './softmax.js';

type Transform = (value: Exp<Packet>) => Exp<Packet>;

const square: Transform = (value) => value.mul(value);

const clampedSquare: Transform = (value) => square(value.abs().min(2 ** 48));
const scaledSquare: Transform = (value) => square(value.mul(2 ** -80));

/** Blue's algorithm keeps squares from overflowing: they are summed both clamped and scaled down. */
export const squares: readonly [Transform, Transform] = [clampedSquare, scaledSquare];

type Factors = readonly [Exp<'f32'>, Exp<'f32'>];
type Sums = [clamped: Exp<'f32'>, scaled: Exp<'f32'>, count: Exp<'f32'>, epsilon: Exp<'f32'>];

/** Two factors that together divide by the root mean square. The scaled sum is used where it shows that any square may have been clamped. */
function factorsOf(...[clamped, scaled, count, epsilon]: Sums): Factors {
  // A NaN fails this test, and so reaches the whole row.
  const isSmall = scaled.lt(2 ** -66);
  const meanSquare = isSmall.select(clamped, scaled).div(count);
  const inverse = meanSquare.add(isSmall.select(epsilon, epsilon.mul(2 ** -80).mul(2 ** -80))).inverseSqrt();
  // The scaling is undone in two halves, since all of it at once could make the factor subnormal.
  const half = isSmall.select(1, 2 ** -40);
  return [inverse.mul(half), half];
}

const scaling =
  ([first, second]: Factors): Transform =>
  (value) =>
    value.mul(first).mul(second);

/** What divides by the root mean square, from the sums of `squares`. */
export const inverseRms = (...sums: Sums): Transform => scaling(factorsOf(...sums));

/** What divides by the root mean square of a function of the row's values. */
function* normaliser(row: Row, epsilon: Exp<'f32'>, term: Transform): ShaderBlock<Transform> {
  const [clamped, scaled] = squares;
  const sums = yield* row.reduceBoth(
    'add',
    (value) => clamped(term(value)),
    (value) => scaled(term(value)),
  );
  const [first, second] = factorsOf(sums.x, sums.y, row.columns, epsilon);
  // Each store has a branch of its own, in which the factors would otherwise be worked out again.
  return scaling([yield* define(first), yield* define(second)]);
}

/**
 * A row's mean, in two parts, by the two-pass algorithm on shifted data: less one of its own values, a row loses no digits
 * to a large mean. The smallest of the first few is taken, since an outlier would cost the others theirs.
 */
function* meanOf(row: Row): ShaderBlock<[shift: Exp<'f32'>, rest: Exp<'f32'>]> {
  const shift = componentsOf(row.head).reduce((a, b) => b.abs().lt(a.abs()).select(b, a));
  return [shift, (yield* row.reduce('add', (value) => value.sub(shift))).div(row.columns)];
}

const rmsProgram = rowProgram(
  { name: 'rms_norm', parameters: ['epsilon'], perColumn: ['gain'] },
  function* (row, { epsilon, gain }) {
    const normalise = yield* normaliser(row, epsilon, (value) => value);
    yield* row.write((value, place) => normalise(value).mul(gain.at(place)));
  },
);

const layerProgram = rowProgram(
  { name: 'layer_norm', parameters: ['epsilon'], perColumn: ['gain', 'bias'] },
  function* (row, { epsilon, gain, bias }) {
    const [shift, mean] = yield* meanOf(row);
    const centred: Transform = (value) => value.sub(shift).sub(mean);
    const normalise = yield* normaliser(row, epsilon, centred);
    yield* row.write((value, place) => normalise(centred(value)).fma(gain.at(place), bias.at(place)));
  },
);

/** A row's factor is kept times this, since alone it may be subnormal. */
const LIFT = 2 ** 40;
const statisticsType = array(vec(4, f32));

/** The gradient of `x`, as `y`. It also leaves each row's mean and factor, for the gradient of the gain. */
const reverseProgram = (isCentred: boolean) =>
  rowProgram(
    {
      name: isCentred ? 'layer_norm_reverse' : 'rms_norm_reverse',
      parameters: ['epsilon'],
      perColumn: ['gain', 'dy'],
      bindings: { statistics: output(statisticsType) },
    },
    function* (row, { epsilon, gain, dy, statistics }) {
      const [shift, mean] = isCentred ? yield* meanOf(row) : [make(f32, 0), make(f32, 0)];
      const centred: Transform = (value) => value.sub(shift).sub(mean);
      const normalise = yield* normaliser(row, epsilon, centred);
      const weighted: RowTerm = (_, place) => dy.at(row.start.add(place)).mul(gain.at(place));
      const sums = yield* row.reduceBoth('add', weighted, (value, place) =>
        weighted(value, place).mul(normalise(centred(value))),
      );
      const [level, along] = [isCentred ? sums.x.div(row.columns) : 0, sums.y.div(row.columns)];
      yield* row.write((value, place) =>
        normalise(
          weighted(value, place)
            .sub(level)
            .sub(normalise(centred(value)).mul(along)),
        ),
      );
      const factor = normalise(make(f32, LIFT)) as Exp<'f32'>;
      yield* row.once(statistics.at(row.index).store(make(vec(4, f32), shift, mean, factor, 0)));
    },
  );

const [rmsReverse, layerReverse] = [reverseProgram(false), reverseProgram(true)];

const sumForGain = weightedColumnSums(
  'norm_gain_reverse',
  { x: input(array(f32)), statistics: input(statisticsType) },
  ({ x, statistics }, row, index) => {
    const own = statistics.at(row);
    return x
      .at(index)
      .sub(own.x)
      .sub(own.y)
      .mul(own.z)
      .mul(1 / LIFT);
  },
);

function norm(
  device: Device,
  given: RmsBuffers & { readonly bias?: Floats; readonly epsilon: number },
  shape: RowShape,
  tiling: RowTiling,
): Gpu<void> {
  const { x, gain, bias, y, epsilon } = given;
  const length = shape.rows * shape.columns;
  const forward =
    bias === undefined
      ? rmsProgram(device, given, shape, tiling)
      : layerProgram(device, { ...given, bias }, shape, tiling);
  return withRule(forward, () => ({
    name: bias === undefined ? 'rmsNorm' : 'layerNorm',
    inputs: { x, gain, bias },
    outputs: { y: y.slice(0, length) },
    needs: [x, gain],
    *reverse(d) {
      const statistics = yield* device.scratch(statisticsType, shape.rows);
      const dx = d.x ?? (yield* device.scratch(array(f32), length));
      const backward = bias === undefined ? rmsReverse : layerReverse;
      yield* backward(device, { x, y: dx, dy: d.y, gain, epsilon, statistics }, shape, tiling);
      if (d.gain !== undefined) yield* sumForGain(device, { values: d.y, sums: d.gain, x, statistics }, shape);
      if (d.bias !== undefined) yield* columnSums(device, { values: d.y, sums: d.bias }, shape);
    },
  }));
}

interface RmsBuffers {
  readonly x: Floats;
  /** One factor for each column. */
  readonly gain: Floats;
  readonly y: Floats;
}

const rmsBuffers = ({ rows, columns }: RowShape) =>
  ({
    x: { input: array(f32), length: rows * columns },
    gain: { input: array(f32), length: columns },
    epsilon: { parameter: f32, range: [2 ** -10, 2 ** -4] },
    y: { output: array(f32), length: rows * columns, columns },
  }) as const;

/** For specifications: 1 over the root mean square of a row's values. */
export function specifiedInverseRms(math: Arithmetic, columns: number, epsilon: number, at: (i: number) => Real): Real {
  const squares = math.sum(columns, (column) => math.mul(at(column), at(column)));
  return math.inverseSqrt(math.add(math.div(squares, columns), epsilon));
}

const rmsFamily = family({
  name: 'rmsNorm',
  ...rowFamily,
  buffers: rmsBuffers,
  program: norm,
  specification: (math, { x, gain, epsilon }, { columns }) => ({
    y: byRow(columns, (start) => {
      const at = (column: number): number => x[start + column] as number;
      const scale = specifiedInverseRms(math, columns, epsilon, at);
      return (column) => math.mul(math.mul(at(column), scale), gain[column] as number);
    }),
  }),
});

const layerFamily = family({
  name: 'layerNorm',
  ...rowFamily,
  buffers: (shape: RowShape) => ({ ...rmsBuffers(shape), bias: { input: array(f32), length: shape.columns } }),
  program: norm,
  specification: (math, { x, gain, bias, epsilon }, { columns }) => ({
    y: byRow(columns, (start) => {
      const sum = math.sum(columns, (column) => x[start + column] as number);
      const mean = math.div(sum, columns);
      const at = (column: number): Real => math.sub(x[start + column] as number, mean);
      const scale = specifiedInverseRms(math, columns, epsilon, at);
      return (column) =>
        math.add(math.mul(math.mul(at(column), scale), gain[column] as number), bias[column] as number);
    }),
  }),
});

/** The rows of a norm, and how to run it. */
export interface NormOptions extends RowOptions {
  /** Added to the mean square; 1e-5 by default. */
  readonly epsilon?: number;
}

export const epsilonOf = ({ epsilon = 1e-5 }: Pick<NormOptions, 'epsilon'>): number =>
  epsilon >= 0 && Number.isFinite(epsilon)
    ? epsilon
    : refuse(`epsilon must be a number, 0 or more; got ${String(epsilon)}`);

const planOf = (options: NormOptions): { shape: RowShape; parameters: object } => ({
  shape: { rows: options.rows, columns: options.columns },
  parameters: { epsilon: epsilonOf(options) },
});

/** Each row of `y` is `x / sqrt(mean(x * x) + epsilon) * gain`. */
export const rmsNorm = familyCall(rmsFamily as Family<RowShape, RowTiling, ReturnType<typeof rmsFamily.buffers>>, {
  options: ['rows', 'columns', 'epsilon'],
  scratch: false,
  plan: (_: RmsBuffers, options: NormOptions) => planOf(options),
});

/** Each row of `y` is `(x - mean(x)) / sqrt(variance(x) + epsilon) * gain + bias`. */
export const layerNorm = familyCall(
  layerFamily as Family<RowShape, RowTiling, ReturnType<typeof layerFamily.buffers>>,
  {
    options: ['rows', 'columns', 'epsilon'],
    scratch: false,
    plan: (_: RmsBuffers & { readonly bias: Floats }, options: NormOptions) => planOf(options),
  },
);

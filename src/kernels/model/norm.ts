/** RMS norm and layer norm along rows. The second is the first of a row less its mean, plus a bias. */
import { type Arithmetic, array, type Exp, f32, type Family, family, familyCall, type Real } from '../../index.js';
import { type Floats, refuse } from '../common/arguments.js';
import type { Packet } from '../common/packet.js';
import { byRow, type Row, rowFamily, rowProgram, type RowShape, type RowTiling } from './rows.js';
import type { RowOptions } from './softmax.js';

const inverseRms = (row: Row, squares: Exp<'f32'>, epsilon: Exp<'f32'>): Exp<'f32'> =>
  squares.div(row.columns).add(epsilon).inverseSqrt();
const square = (value: Exp<Packet>): Exp<Packet> => value.mul(value);

const rmsProgram = rowProgram(
  { name: 'rms_norm', parameters: ['epsilon'], perColumn: ['gain'] },
  function* (row, { epsilon, gain }) {
    const scale = inverseRms(row, yield* row.reduce('add', square), epsilon);
    yield* row.write((value, place) => value.mul(scale).mul(gain.at(place)));
  },
);

const layerProgram = rowProgram(
  { name: 'layer_norm', parameters: ['epsilon'], perColumn: ['gain', 'bias'] },
  function* (row, { epsilon, gain, bias }) {
    const mean = (yield* row.reduce('add', (value) => value)).div(row.columns);
    // A second pass: the mean of squares less the square of the mean would cancel where the mean is large.
    const scale = inverseRms(row, yield* row.reduce('add', (value) => square(value.sub(mean))), epsilon);
    yield* row.write((value, place) => value.sub(mean).mul(scale).fma(gain.at(place), bias.at(place)));
  },
);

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

/** For the specifications: the values, divided by their root mean square. */
function normalised(
  math: Arithmetic,
  columns: number,
  epsilon: number,
  value: (column: number) => Real,
): (column: number) => Real {
  const squares = math.sum(columns, (column) => math.mul(value(column), value(column)));
  const scale = math.inverseSqrt(math.add(math.div(squares, columns), epsilon));
  return (column) => math.mul(value(column), scale);
}

const rmsFamily = family({
  name: 'rmsNorm',
  ...rowFamily,
  buffers: rmsBuffers,
  program: rmsProgram,
  specification: (math, { x, gain, epsilon }, { columns }) => ({
    y: byRow(columns, (start) => {
      const unit = normalised(math, columns, epsilon, (column) => x[start + column] as number);
      return (column) => math.mul(unit(column), gain[column] as number);
    }),
  }),
});

const layerFamily = family({
  name: 'layerNorm',
  ...rowFamily,
  buffers: (shape: RowShape) => ({ ...rmsBuffers(shape), bias: { input: array(f32), length: shape.columns } }),
  program: layerProgram,
  specification: (math, { x, gain, bias, epsilon }, { columns }) => ({
    y: byRow(columns, (start) => {
      const mean = math.div(
        math.sum(columns, (column) => x[start + column] as number),
        columns,
      );
      const unit = normalised(math, columns, epsilon, (column) => math.sub(x[start + column] as number, mean));
      return (column) => math.add(math.mul(unit(column), gain[column] as number), bias[column] as number);
    }),
  }),
});

/** The rows of a norm, and how to run it. */
export interface NormOptions extends RowOptions {
  /** Added to the mean square; 1e-5 by default. */
  readonly epsilon?: number;
}

function planOf({ rows, columns, epsilon = 1e-5 }: NormOptions): { shape: RowShape; parameters: object } {
  if (!(epsilon >= 0 && Number.isFinite(epsilon)))
    refuse(`epsilon must be a number, 0 or more; got ${String(epsilon)}`);
  return { shape: { rows, columns }, parameters: { epsilon } };
}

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

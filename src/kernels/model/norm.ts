/** RMS norm and layer norm along rows. The second is the first of a row less its mean, plus a bias. */
import { memoised } from '../../family/memo.js';
import {
  array,
  type Device,
  type Exp,
  f32,
  family,
  type Family,
  Gpu,
  input,
  kernel,
  pickTiling,
  type Real,
  uniform,
} from '../../index.js';
import type { Arithmetic } from '../../index.js';
import { demandBuffers, demandCounts, demandOptions, refuse } from '../collective/sizes.js';
import { type Packet, packetType } from '../common/packet.js';
import {
  byRow,
  type Row,
  rowBindings,
  rowFamily,
  rowGrid,
  rowOf,
  rowPlan,
  type RowPlan,
  type RowShape,
  type RowTiling,
} from './rows.js';
import { demandArrays, type Floats } from './sizes.js';
import type { RowOptions } from './softmax.js';

const normBindings = (plan: RowPlan) => ({
  ...rowBindings(plan),
  epsilon: uniform(f32),
  gain: input(array(packetType(plan.width))),
});

const inverseRms = (row: Row, squares: Exp<'f32'>, epsilon: Exp<'f32'>): Exp<'f32'> =>
  squares.div(row.columns).add(epsilon).inverseSqrt();
const square = (value: Exp<Packet>): Exp<Packet> => value.mul(value);

const rmsKernel = memoised((plan: RowPlan) =>
  kernel({ name: 'rms_norm', workgroup: [plan.invocations], bindings: normBindings(plan) }, function* (handles) {
    const row = yield* rowOf(plan, handles);
    const scale = inverseRms(row, yield* row.reduce('add', square), handles.epsilon);
    yield* row.write((value, place) => value.mul(scale).mul(handles.gain.at(place)));
  }),
);

const layerKernel = memoised((plan: RowPlan) => {
  const bindings = { ...normBindings(plan), bias: input(array(packetType(plan.width))) };
  return kernel({ name: 'layer_norm', workgroup: [plan.invocations], bindings }, function* (handles) {
    const { gain, bias, epsilon } = handles;
    const row = yield* rowOf(plan, handles);
    const mean = (yield* row.reduce('add', (value) => value)).div(row.columns);
    // A second pass: the mean of squares less the square of the mean would cancel where the mean is large.
    const scale = inverseRms(row, yield* row.reduce('add', (value) => square(value.sub(mean))), epsilon);
    yield* row.write((value, place) => value.sub(mean).mul(scale).fma(gain.at(place), bias.at(place)));
  });
});

interface RmsBuffers {
  readonly x: Floats;
  /** One factor for each column. */
  readonly gain: Floats;
  readonly y: Floats;
}

type Arguments = RmsBuffers & { readonly bias?: Floats; readonly epsilon: number };

function* program(
  device: Device,
  { x, gain, bias, y, epsilon }: Arguments,
  shape: RowShape,
  tiling: RowTiling,
): Generator<Gpu<unknown>, void> {
  if (shape.rows * shape.columns === 0) return;
  const plan = rowPlan(shape, tiling, device.abilities);
  const packets = array(packetType(plan.width));
  const sizes = { rows: shape.rows, packets: shape.columns / plan.width };
  const bound = { sizes, epsilon, x: x.as(packets), gain: gain.as(packets), y: y.as(packets) };
  yield* bias === undefined
    ? device.dispatch(rmsKernel(plan), bound, rowGrid(shape, plan))
    : device.dispatch(layerKernel(plan), { ...bound, bias: bias.as(packets) }, rowGrid(shape, plan));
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
  program,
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
  program,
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

function norm(
  device: Device,
  own: typeof rmsFamily | typeof layerFamily,
  buffers: Omit<Arguments, 'epsilon'>,
  options: NormOptions,
): Generator<Gpu<unknown>, void> {
  const { name } = own;
  demandBuffers(name, buffers, 'x', 'gain', ...(own === layerFamily ? ['bias'] : []), 'y');
  demandOptions(name, options, 'rows', 'columns', 'epsilon');
  const { rows, columns, epsilon = 1e-5, tiling } = options;
  demandCounts(name, { rows, columns });
  if (!(epsilon >= 0 && Number.isFinite(epsilon)))
    refuse(name, `epsilon must be a number, 0 or more; got ${String(epsilon)}`);
  const matrix = [f32, rows * columns] as const;
  demandArrays(name, buffers, { x: matrix, gain: [f32, columns], y: matrix });
  if (own === layerFamily) demandArrays(name, { bias: buffers.bias }, { bias: [f32, columns] });
  const picked = pickTiling(own as typeof rmsFamily, { rows, columns }, device.abilities, tiling);
  return program(device, { ...buffers, epsilon }, { rows, columns }, picked);
}

/** Each row of `y` is `x / sqrt(mean(x * x) + epsilon) * gain`. */
export function rmsNorm(device: Device, buffers: RmsBuffers, options: NormOptions): Gpu<void> {
  return Gpu.gen(() => norm(device, rmsFamily, buffers, options));
}

/** Every tiling of `rmsNorm`, for the laws and the tuner. */
rmsNorm.family = rmsFamily as Family<RowShape, RowTiling, ReturnType<typeof rmsFamily.buffers>>;

/** Each row of `y` is `(x - mean(x)) / sqrt(variance(x) + epsilon) * gain + bias`. */
export function layerNorm(
  device: Device,
  buffers: RmsBuffers & { readonly bias: Floats },
  options: NormOptions,
): Gpu<void> {
  return Gpu.gen(() => norm(device, layerFamily, buffers, options));
}

/** Every tiling of `layerNorm`, for the laws and the tuner. */
layerNorm.family = layerFamily as Family<RowShape, RowTiling, ReturnType<typeof layerFamily.buffers>>;

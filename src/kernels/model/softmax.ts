/** Softmax along rows. */
import { memoised } from '../../family/memo.js';
import {
  array,
  type BufferDescription,
  type Device,
  f32,
  family,
  type Family,
  Gpu,
  kernel,
  make,
  pickTiling,
  type Real,
} from '../../index.js';
import { demandBuffers, demandCounts, demandOptions } from '../collective/sizes.js';
import { packetType, times } from '../common/packet.js';
import {
  byRow,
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

const softmaxKernel = memoised((plan: RowPlan) =>
  kernel({ name: 'softmax', workgroup: [plan.invocations], bindings: rowBindings(plan) }, function* (handles) {
    const row = yield* rowOf(plan, handles);
    const greatest = yield* row.reduce('max', (value) => value);
    const sum = yield* row.reduce('add', (value) => value.sub(greatest).exp());
    // The sum is at least 1, unless the whole row is masked.
    const scale = make(f32, 1).div(sum.max(0.5));
    yield* row.write((value) => value.sub(greatest).exp().mul(scale));
  }),
);

interface Buffers {
  readonly x: Floats;
  readonly y: Floats;
}

function* program(
  device: Device,
  { x, y }: Buffers,
  shape: RowShape,
  tiling: RowTiling,
): Generator<Gpu<unknown>, void> {
  if (shape.rows * shape.columns === 0) return;
  const plan = rowPlan(shape, tiling, device.abilities);
  const packets = array(packetType(plan.width));
  const sizes = { rows: shape.rows, packets: shape.columns / plan.width };
  yield* device.dispatch(softmaxKernel(plan), { sizes, x: x.as(packets), y: y.as(packets) }, rowGrid(shape, plan));
}

/**
 * Any shift gives the same softmax until it overflows, so only a huge score shows a wrong maximum: about four rows in
 * ten get one. Large cases are for timing, and are filled the quick way.
 */
const scoresFor = (length: number, columns: number): Pick<BufferDescription, 'range' | 'values'> =>
  length > 2 ** 20
    ? { range: [-4, 4] }
    : {
        values: ({ random }) =>
          Float32Array.from({ length }, () => 8 * random() - 4 + (random() * columns < 0.5 ? 120 : 0)),
      };

const softmaxFamily = family({
  name: 'softmax',
  ...rowFamily,
  buffers: ({ rows, columns }: RowShape) => ({
    x: { input: array(f32), length: rows * columns, ...scoresFor(rows * columns, columns) },
    y: { output: array(f32), length: rows * columns, columns },
  }),
  program,
  specification: (math, { x }, { columns }) => ({
    y: byRow(columns, (start) => {
      const scores = times<Real>(columns, (column) => x[start + column] as number);
      const greatest = scores.reduce((left, right) => math.max(left, right));
      const weights = scores.map((score) => math.exp(math.sub(score, greatest)));
      const sum = math.sum(columns, (column) => weights[column] as Real);
      return (column) => math.div(weights[column] as Real, sum);
    }),
  }),
});

/** The rows of a softmax or a norm, and how to run it. */
export interface RowOptions extends RowShape {
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<RowTiling> | undefined;
}

/** Each row of `y` is the softmax of that row of `x`. Minus infinity masks a score, and a wholly masked row gives zeros. */
export function softmax(device: Device, buffers: Buffers, options: RowOptions): Gpu<void> {
  return Gpu.gen(() => {
    demandBuffers('softmax', buffers, 'x', 'y');
    demandOptions('softmax', options, 'rows', 'columns');
    const { rows, columns, tiling } = options;
    demandCounts('softmax', { rows, columns });
    demandArrays('softmax', buffers, { x: [f32, rows * columns], y: [f32, rows * columns] });
    return program(
      device,
      buffers,
      { rows, columns },
      pickTiling(softmaxFamily, { rows, columns }, device.abilities, tiling),
    );
  });
}

/** Every tiling of `softmax`, for the laws and the tuner. */
softmax.family = softmaxFamily as Family<RowShape, RowTiling, ReturnType<typeof softmaxFamily.buffers>>;

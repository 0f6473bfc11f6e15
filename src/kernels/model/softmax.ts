/** Softmax along rows. */
import {
  array,
  type BufferDescription,
  f32,
  family,
  type Family,
  familyCall,
  literal,
  type Real,
  withRule,
} from '../../index.js';
import type { Floats } from '../common/arguments.js';
import { times } from '../common/packet.js';
import { byRow, rowFamily, rowProgram, type RowShape, type RowTiling } from './rows.js';

const forward = rowProgram({ name: 'softmax' }, function* (row) {
  const greatest = yield* row.reduce('max', (value) => value);
  const sum = yield* row.reduce('add', (value) => value.sub(greatest).exp());
  // The sum is at least 1, unless the whole row is masked.
  const scale = literal(1).div(sum.max(0.5));
  yield* row.write((value) => value.sub(greatest).exp().mul(scale));
});

/** From the softmax as `x` to the gradient of its scores as `y`. */
const backward = rowProgram({ name: 'softmax_reverse', perColumn: ['dy'] }, function* (row, { dy }) {
  const mean = yield* row.reduce('add', (share, place) => share.mul(dy.at(row.start.add(place))));
  yield* row.write((share, place) => share.mul(dy.at(row.start.add(place)).sub(mean)));
});

const program: typeof forward = (device, { x, y }, shape, tiling) =>
  withRule(forward(device, { x, y }, shape, tiling), () => ({
    name: 'softmax',
    inputs: { x },
    outputs: { y: y.slice(0, shape.rows * shape.columns) },
    needs: [y],
    reverse: (d) => backward(device, { x: y, dy: d.y, y: d.x as Floats }, shape, tiling),
  }));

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
export const softmax = familyCall(
  softmaxFamily as Family<RowShape, RowTiling, ReturnType<typeof softmaxFamily.buffers>>,
  {
    options: ['rows', 'columns'],
    scratch: false,
    plan: (_: { readonly x: Floats; readonly y: Floats }, { rows, columns }: RowOptions) => ({
      shape: { rows, columns },
    }),
  },
);

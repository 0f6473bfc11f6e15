/** Softmax cross-entropy from logits, by the log-sum-exp of each row, so that no probability is formed or underflows. */
import {
  array,
  assert,
  type Device,
  type Exp,
  f32,
  family,
  type Family,
  familyCall,
  type Gpu,
  type GpuBlock,
  input,
  make,
  output,
  type Real,
  type ShaderBlock,
  u32,
  uniform,
  withRule,
} from '../../index.js';
import type { DeviceArray, Floats } from '../common/arguments.js';
import { componentsOf, nanFrom, type Packet, packet, times } from '../common/packet.js';
import { type Row, rowFamily, rowProgram, type RowShape, type RowTiling } from '../model/rows.js';
import type { RowOptions } from '../model/softmax.js';
import { reduce } from '../reduce.js';

/** `rows` examples, each with a logit for each of `columns` classes. */
export interface CrossEntropyShape extends RowShape {
  /** `mean` and `sum` give one loss, and `none` one for each row. */
  readonly reduction: 'mean' | 'sum' | 'none';
}

interface Buffers {
  readonly logits: Floats;
  /** The class of each row. */
  readonly labels: DeviceArray<'u32'>;
  readonly loss: Floats;
}

type Choice = (ofLabel: Exp<'f32'>, ofOther: Exp<'f32'>) => Exp<'f32'>;

/** A row's greatest logit, and the sums of the other classes' exponentials and of the label's logit, both less that. */
function* softmaxOf(row: Row, label: Exp<'u32'>) {
  const byClass = (
    value: Exp<Packet>,
    place: Exp<'u32'>,
    f: (logit: Exp<'f32'>, choice: Choice) => Exp<'f32'>,
  ): Exp<Packet> => {
    const logits = componentsOf(value);
    return packet(
      logits.map((logit, i) => f(logit, (own, other) => place.mul(logits.length).add(i).eq(label).select(own, other))),
    );
  };
  const isKnown = label.to(f32).lt(row.columns);
  yield* assert(isKnown, 'a label is not below the number of columns');
  const greatest = yield* row.reduce('max', (value) => value);
  const none = make(f32, 0);
  const sums = yield* row.reduceBoth(
    'add',
    (value, place) => byClass(value, place, (logit, choice) => choice(none, logit.sub(greatest).exp())),
    (value, place) => byClass(value, place, (logit, choice) => choice(logit.sub(greatest), none)),
  );
  return { byClass, greatest, others: isKnown.select(sums.x, nanFrom(label)), own: sums.y };
}

const labelled = { labels: input(array(u32)), scale: uniform(f32) };

const forward = rowProgram(
  { name: 'cross_entropy', bindings: { ...labelled, y: output(array(f32)) } },
  function* (row, { labels, scale, y }): ShaderBlock<void> {
    const { others, own } = yield* softmaxOf(row, labels.at(row.index));
    yield* row.once(y.at(row.index).store(others.add(own.exp()).log().sub(own).mul(scale)));
  },
);

/** The label's share less 1 is minus the others' shares, which keeps its digits when the answer is nearly certain. */
const backward = rowProgram(
  { name: 'cross_entropy_reverse', bindings: { ...labelled, step: uniform(u32), dLoss: input(array(f32)) } },
  function* (row, { labels, scale, step, dLoss }): ShaderBlock<void> {
    const { byClass, greatest, others, own } = yield* softmaxOf(row, labels.at(row.index));
    const factor = dLoss.at(row.index.mul(step)).mul(scale).div(others.add(own.exp()));
    yield* row.write((value, place) =>
      byClass(value, place, (logit, choice) => choice(others.neg(), logit.sub(greatest).exp())).mul(factor),
    );
  },
);

const lossesOf = ({ rows, reduction }: CrossEntropyShape): number => (reduction === 'none' ? rows : 1);

function program(
  device: Device,
  { logits, labels, loss }: Buffers,
  shape: CrossEntropyShape,
  tiling: RowTiling,
): Gpu<void> {
  const { rows, reduction } = shape;
  const shared = { x: logits, labels, scale: reduction === 'mean' ? 1 / Math.max(1, rows) : 1 };
  function* run(): GpuBlock<void> {
    const y = reduction === 'none' ? loss : yield* device.scratch(array(f32), rows, { label: 'losses' });
    yield* forward(device, { ...shared, y }, shape, tiling);
    if (reduction !== 'none') yield* reduce(device, { x: y, y: loss });
  }
  return withRule(run, () => ({
    name: 'crossEntropy',
    inputs: { logits, labels },
    outputs: { loss: loss.slice(0, lossesOf(shape)) },
    needs: [logits, labels],
    reverse: (d) =>
      backward(
        device,
        { ...shared, y: d.logits as Floats, dLoss: d.loss, step: Number(reduction === 'none') },
        shape,
        tiling,
      ),
  }));
}

const crossEntropyFamily = family({
  name: 'crossEntropy',
  ...rowFamily,
  shape: { rows: {}, columns: { min: 1, max: 2 ** 24 }, reduction: ['mean', 'sum', 'none'] },
  buffers: (shape: CrossEntropyShape) => ({
    logits: { input: array(f32), length: shape.rows * shape.columns, range: [-4, 4] },
    labels: { input: array(u32), length: shape.rows, range: [0, shape.columns - 1] },
    loss: { output: array(f32), length: lossesOf(shape) },
  }),
  program,
  specification(math, { logits, labels }, { rows, columns, reduction }) {
    const lossOf = (row: number): Real => {
      const own = times<Real>(columns, (column) => logits[row * columns + column] as number);
      const greatest = own.reduce((a, b) => math.max(a, b));
      const shifted = own.map((logit) => math.sub(logit, greatest));
      const total = math.sum(columns, (column) => math.exp(shifted[column] as Real));
      const loss = math.sub(math.log(total), shifted[labels[row] as number] as Real);
      return reduction === 'mean' ? math.mul(loss, 1 / rows) : loss;
    };
    return { loss: reduction === 'none' ? lossOf : [math.sum(rows, lossOf)] };
  },
  typical: (abilities): CrossEntropyShape => ({ ...rowFamily.typical(abilities), reduction: 'mean' }),
});

/** The sizes of a cross-entropy, and how to run it. The `reduction` is `mean` by default. */
export interface CrossEntropyOptions extends RowOptions, Partial<Pick<CrossEntropyShape, 'reduction'>> {}

/** The loss `-log(softmax(logits)[label])` of each row. Minus infinity masks a class. The mean of no rows is 0. */
export const crossEntropy = familyCall(
  crossEntropyFamily as Family<CrossEntropyShape, RowTiling, ReturnType<typeof crossEntropyFamily.buffers>>,
  {
    options: ['rows', 'columns', 'reduction'],
    plan: (_: Buffers, { rows, columns, reduction = 'mean' }: CrossEntropyOptions) => ({
      shape: { rows, columns, reduction },
      indices: { buffer: 'labels', count: rows, limit: columns, remedy: 'Classes count from 0' },
    }),
  },
);

/**
 * Flash attention. A workgroup takes a tile of one head's queries, and walks its keys and values a tile at a time with an
 * online softmax, so the scores never leave the chip. The next tile is copied in while this one is multiplied.
 */
import {
  accumulator,
  type Accumulator,
  array,
  atomic,
  barrier,
  choose,
  commitCopies,
  define,
  type Exp,
  f32,
  fold,
  type HeldValues,
  input,
  kernel,
  literal,
  make,
  memoised,
  output,
  Shader,
  type TileMethod,
  type TileSums,
  u32,
  uniform,
  unroll,
  waitCopies,
  when,
  workgroupId,
  workgroupMemory,
  workgroupTile,
} from '../../index.js';
import { widthFor } from '../common/packet.js';
import { MASKED, NO_SCORE, sizesType, visibleTo } from './shape.js';

export interface FlashPlan {
  readonly method: TileMethod;
  readonly headSize: number;
  readonly causal: boolean;
  /** Whether tiles pass through registers on their way to the matrix hardware, for want of async copies. */
  readonly stagesInRegisters: boolean;
  readonly invocations: number;
  /** The sides of a tile of scores. */
  readonly rows: number;
  readonly keys: number;
  /** `single`: keys and values are copied alternately. `double`: both are double-buffered. `ahead`: so too, and the next scores are multiplied during the softmax. */
  readonly schedule: 'single' | 'double' | 'ahead';
}

type Real = Exp<'f32'>;
/** One value for each of an invocation's rows. */
type PerRow = readonly Real[];

/** The online softmax's state: each row's running maximum, and this invocation's part of the sum of its weights. */
type Running = { readonly maxima: PerRow; readonly totals: PerRow; readonly sums: TileSums };

const eachOf = (values: HeldValues, change: (value: Real, row: number, column: number) => Real): HeldValues =>
  values.map((line, row) => line.map((value, column) => change(value, row, column)));

/** A tree reduction, whose steps are independent of each other. */
const combined = (values: readonly Real[], op: 'add' | 'max'): Real =>
  values.length === 1
    ? (values[0] as Real)
    : combined(values.slice(0, values.length >> 1), op)[op as 'add'](combined(values.slice(values.length >> 1), op));

/**
 * The fused multiply-add leaves the rounding error of `maximum * scale` in the exponent. Past 2^26 that could overflow a
 * weight, so such a row takes the power of two below `scale`, whose products are exact. Its scores are equal or
 * several units apart, and were rounded by as much.
 */
const exactScale = (maximum: Real, scale: Real): Real =>
  maximum
    .mul(scale)
    .abs()
    .lt(2 ** 26)
    .select(scale, scale.bitcast(u32).and(0x7f800000).bitcast(f32));

function weightsOf(scores: HeldValues, maxima: PerRow, scale: Real): Shader<HeldValues> {
  const scales = maxima.map((maximum) => exactScale(maximum, scale));
  return unroll([scores.length, scores[0]?.length ?? 0], (row, column) => {
    const own = scales[row] as Real;
    return define((scores[row]?.[column] as Real).fma(own, (maxima[row] as Real).mul(own).neg()).exp2());
  });
}

/** Rescales all that is summed so far to new running maxima. */
const rescaled = (
  outputs: Accumulator,
  { maxima, totals, sums }: Running,
  raised: PerRow,
  scale: Real,
): Shader<Running> =>
  Shader.gen(function* () {
    const factors = maxima.map((maximum, row) =>
      maximum
        .sub(raised[row] as Real)
        .mul(scale)
        .exp2(),
    );
    const values = eachOf(yield* outputs.values(sums), (value, row) => value.mul(factors[row] as Real));
    return {
      maxima: raised,
      totals: totals.map((total, row) => total.mul(factors[row] as Real)),
      sums: yield* outputs.from(values),
    };
  });

/** Weights up to 2 to this power are safe in f16. */
const HEADROOM = 8;

/** Whether any invocation of the workgroup says so. `epoch` counts the calls, from 1. */
const anyOf = (condition: Exp<'bool'>, epoch: Exp<'u32'>): Shader<Exp<'bool'>> =>
  Shader.gen(function* () {
    const latest = yield* workgroupMemory(atomic(u32), { label: 'latest' });
    yield* when(condition, latest.atomicMax(epoch));
    return (yield* latest.uniformLoad()).eq(epoch);
  });

export const flashKernel = memoised((plan: FlashPlan) => {
  const { method, headSize, causal, invocations, rows, keys, schedule } = plan;
  const elements = array(method.element);
  const bindings = {
    sizes: uniform(sizesType),
    q: input(elements),
    k: input(elements),
    v: input(elements),
    y: output(elements),
  };
  const width = Math.ceil(headSize / 16) * 16;
  const [stages, lead] = [schedule === 'single' ? 1 : 2, schedule === 'ahead' ? 1 : 0];
  // The sums, the scores and the weights, and some to spare. A multiprocessor has 65536.
  const registers = (rows * (width + keys * (1.25 + lead))) / invocations + (plan.stagesInRegisters ? 128 : 48);
  const hints = { minWorkgroups: Math.max(1, Math.min(4, Math.floor(65536 / invocations / registers))) };

  return kernel({ name: 'attention', workgroup: [invocations], bindings, hints }, function* ({ sizes, q, k, v, y }) {
    const { queries: queryCount, keys: keyCount, scale } = sizes;
    const [head, batch] = [workgroupId.y, workgroupId.z];
    const headOf = <A extends { offset(count: Exp<'u32'>): A }>(
      data: A,
      tokens: Exp<'u32'>,
      heads: Exp<'u32'>,
      own: Exp<'u32'>,
    ) => ({
      data: data.offset(batch.mul(tokens).mul(heads).add(own).mul(headSize)),
      stride: heads.mul(headSize),
      rows: tokens,
      columns: headSize,
    });
    const heads = sizes.kvHeads.mul(sizes.group);
    const [keyRows, valueRows] = [k, v].map((data) => headOf(data, keyCount, sizes.kvHeads, head.div(sizes.group)));

    // Under a mask the last queries have the most keys, so they start first.
    const corner = {
      row: yield* define(queryCount.sub(1).div(rows).sub(workgroupId.x).mul(rows), { label: 'firstQuery' }),
      column: 0,
    };
    const visible = (row: Exp<'u32'> | number): Exp<'u32'> =>
      causal ? visibleTo(corner.row.add(row), sizes) : keyCount;
    const steps = yield* define(
      visible(rows - 1)
        .add(keys - 1)
        .div(keys),
      { label: 'steps' },
    );

    const queryTile = yield* workgroupTile(method, { rows, columns: width, label: 'queries' });
    const keyTile = yield* workgroupTile(method, { rows: keys, columns: width, stages, label: 'keys' });
    const valueTile = yield* workgroupTile(method, { rows: keys, columns: width, stages, label: 'values' });
    const scores = yield* accumulator(method, { rows, columns: keys });
    const outputs = yield* accumulator(method, { rows, columns: width });

    const fetchKeys = (step: Exp<'u32'>) =>
      keyTile.stage(step).fill(keyRows as never, { row: step.mul(keys), column: 0 });
    const fetchValues = (step: Exp<'u32'>) =>
      valueTile.stage(step).fill(valueRows as never, { row: step.mul(keys), column: 0 });
    const scoresAt = (step: Exp<'u32'>, overlap = false) =>
      scores.multiply(queryTile, keyTile.stage(step).transposed, scores.zeros, { overlap });
    /** Advances the pipeline: waits for the copies in flight and for all readers of the stage to be refilled, then starts `copies`. */
    const advance = (...copies: Shader<unknown>[]): Shader<void> =>
      Shader.gen(function* () {
        yield* commitCopies();
        yield* waitCopies();
        yield* barrier();
        for (const copy of copies) yield* copy;
      });

    const masked = (values: HeldValues, step: Exp<'u32'>): Shader<HeldValues> => {
      const first = step.mul(keys);
      const limits = scores.rows.map((row) => visible(row).max(first).sub(first));
      const cut = eachOf(values, (value, row, column) =>
        (scores.columns[column] as Exp<'u32'>).lt(limits[row] as Exp<'u32'>).select(value, MASKED),
      );
      return choose(first.add(keys).gt(visible(0)), cut, values);
    };

    /** Lazy rescaling: fragments are costly to rescale, so there the maxima rise only when a weight would grow too large. */
    function* weigh(
      before: Running,
      values: HeldValues,
      step: Exp<'u32'>,
    ): Generator<Shader<unknown>, [Running, HeldValues]> {
      const greatest = yield* scores.acrossRows(
        values.map((line) => combined(line, 'max')),
        'max',
      );
      const raised = before.maxima.map((maximum, row) => maximum.max(greatest[row] as Real));
      const moved = rescaled(outputs, before, raised, scale);
      if (method.kind !== 'fragments') {
        // The weights come first, since rescaling waits for a product that is under way.
        const weights = yield* weightsOf(values, raised, scale);
        return [yield* moved, weights];
      }
      const rise = combined(
        before.maxima.map((maximum, row) => (raised[row] as Real).sub(maximum)),
        'max',
      );
      const after = yield* choose<Running>(yield* anyOf(rise.mul(scale).gt(HEADROOM), step.add(1)), moved, before);
      return [after, yield* weightsOf(values, after.maxima, scale)];
    }

    const zero = make(u32, 0);
    yield* queryTile.fill(headOf(q, queryCount, heads, head), corner);
    yield* fetchKeys(zero);
    if (stages > 1) yield* fetchValues(zero);
    if (lead > 0) yield* advance(fetchKeys(zero.add(1)));
    const start = {
      running: {
        maxima: scores.rows.map(() => make(f32, NO_SCORE)),
        totals: scores.rows.map(() => make(f32, 0)),
        sums: outputs.zeros,
      } as Running,
      ready: lead > 0 ? yield* scores.values(yield* scoresAt(zero)) : [],
    };

    const walk = (from: Exp<'u32'>, to: Exp<'u32'>, initial: typeof start, mayMask: boolean): Shader<typeof start> =>
      fold({ from, to, label: 'step' }, initial, function* ({ running, ready }, step) {
        yield* stages > 1
          ? advance(fetchKeys(step.add(1 + lead)), fetchValues(step.add(1)))
          : advance(fetchValues(step));
        const product = yield* scoresAt(step.add(lead), lead > 0);
        const raw = lead > 0 ? ready : yield* scores.values(product);
        const values = mayMask ? yield* masked(raw, step) : raw;
        if (stages === 1) yield* advance(fetchKeys(step.add(1)));
        const [{ maxima, totals, sums }, weights] = yield* weigh(running, values, step);
        return {
          running: {
            maxima,
            totals: totals.map((total, row) => total.add(combined(weights[row] ?? [], 'add'))),
            sums: yield* outputs.multiply(weights, valueTile.stage(step), sums),
          },
          ready: lead > 0 ? yield* scores.values(product) : [],
        };
      });
    // On matrix hardware the mask's cost shows, so the unmasked tiles are peeled into a loop of their own.
    const whole = method.kind === 'products' ? visible(0).div(keys) : undefined;
    const { running } = yield* walk(
      whole ?? zero,
      steps,
      whole === undefined ? start : yield* walk(zero, whole, start, false),
      true,
    );
    yield* commitCopies();
    yield* waitCopies();

    // A total is at least 1/4, unless the query sees no key.
    const shares = (yield* scores.acrossRows(running.totals, 'add')).map((total) => literal(1).div(total.max(0.125)));
    const results = eachOf(yield* outputs.values(running.sums), (value, row) => value.mul(shares[row] as Real));
    yield* outputs.store(headOf(y, queryCount, heads, head), corner, results, { width: widthFor(headSize) });
  });
});

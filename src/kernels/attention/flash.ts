/**
 * Flash attention. A workgroup takes a tile of one head's queries, and walks its keys and values a tile at a time with an
 * online softmax, so the scores never leave the chip.
 */
import {
  accumulator,
  type Accumulator,
  array,
  type Block,
  choose,
  copied,
  define,
  type Exp,
  f32,
  forRange,
  type HeldFactor,
  input,
  kernel,
  literal,
  make,
  memoised,
  output,
  pipeline,
  type PipelineOperand,
  type RowVector,
  Shader,
  staged,
  type Tile,
  type TileMethod,
  u32,
  uniform,
  when,
  workgroupCount,
  workgroupId,
  workgroupTile,
} from '../../index.js';
import { widthFor } from '../common/packet.js';
import {
  type Features,
  LEAST_TOTAL,
  logSumOf,
  optionalBindings,
  sequenceOf,
  type SharedHandles,
  sizesType,
  unlessInvalid,
} from './masks.js';
import { hasStrayValues, type Head, isFinite, outputsByKey } from './repair.js';
import { anyOf, type Running, startOf, weigh, type Weighed, weighLazily } from './softmax.js';
import { spanOf } from './span.js';

export interface FlashPlan extends Features {
  readonly method: TileMethod;
  readonly headSize: number;
  readonly invocations: number;
  /** The sides of a tile of scores. */
  readonly rows: number;
  readonly keys: number;
  /**
   * `single`: keys and values are copied alternately. `double`: both are double-buffered. `ahead`: so too, and each softmax
   * runs during the product of the weights before it.
   */
  readonly schedule: 'single' | 'double' | 'ahead';
  /** Whether only as many workgroups start as fit on the device at once, and each takes several tiles of queries. */
  readonly persistent: boolean;
  /** How many workgroups should share a multiprocessor. */
  readonly resident: number;
  readonly exchange?: number;
  readonly turns?: boolean;
  readonly stages?: number;
}

type Index = Exp<'u32'>;

/** What the loop over a tile of queries' keys works with. */
interface Walk {
  readonly steps: Index;
  readonly queries: Tile | HeldFactor;
  readonly keys: PipelineOperand<Tile>;
  /** The values of the step that is `lag` before the pipeline's. */
  readonly values: (lag: number) => PipelineOperand<Tile>;
  readonly scores: Accumulator;
  readonly outputs: Accumulator;
  readonly softmax: (before: Running, scores: Block, step: Index) => Shader<Weighed>;
}

const walk = ({ steps, queries, keys, values, scores, outputs, softmax }: Walk, turns: boolean): Shader<Running> =>
  pipeline(
    { to: steps, turns },
    { k: keys, v: values(0) },
    startOf(scores, outputs),
    function* (before, { k, v }, step) {
      const products = yield* scores.block(yield* scores.multiply(queries, k.transposed));
      const { weights, running } = yield* softmax(before, products, step);
      return { ...running, sums: yield* outputs.multiply(weights, v, running.sums) };
    },
  );

/** The same with the values a step late, as in FlashAttention-3: both products start together, and the second hides the softmax. */
const walkAhead = (
  { steps, queries, keys, values, scores, outputs, softmax }: Walk,
  element: TileMethod['element'],
  turns: boolean,
): Shader<Running> =>
  Shader.gen(function* () {
    const start = { weights: scores.full(make(f32, 0)), running: startOf(scores, outputs) };
    const first = yield* pipeline(1, { k: keys }, start, function* (_, { k }, step) {
      return yield* softmax(start.running, yield* scores.block(yield* scores.multiply(queries, k.transposed)), step);
    });
    const [end, overlap] = [steps.max(1), { overlap: true }];
    const operands = { k: keys, v: values(1) };
    const last = yield* pipeline(
      { from: 1, to: end, turns },
      operands,
      first,
      function* ({ weights, running }, { k, v }, step) {
        const rounded = yield* outputs.hold(weights, element);
        const products = yield* scores.multiply(queries, k.transposed, scores.zeros, overlap);
        const sums = yield* outputs.multiply(rounded, v, running.sums, overlap);
        return yield* softmax({ ...running, sums }, yield* scores.block(products), step);
      },
    );
    return yield* pipeline({ from: end, to: end.add(1) }, { v: values(1) }, last.running, function* (running, { v }) {
      return { ...running, sums: yield* outputs.multiply(last.weights, v, running.sums) };
    });
  });

/**
 * The order of the work. Under a causal mask the last queries have the most keys, so they start first, in each section of as
 * many heads as share the cache well.
 */
const placeOf = (sizes: SharedHandles['sizes'], rows: number, item: Index) =>
  Shader.gen(function* () {
    const { section } = sizes;
    const [tiles, heads] = [sizes.queries.add(rows - 1).div(rows), sizes.kvHeads.mul(sizes.group)];
    const firstHead = item.div(tiles.mul(section)).mul(section);
    const [within, count] = [item.sub(firstHead.mul(tiles)), sizes.batches.mul(heads).sub(firstHead).min(section)];
    const head = firstHead.add(within.rem(count));
    return {
      batch: yield* define(head.div(heads), { label: 'batch' }),
      head: yield* define(head.rem(heads), { label: 'head' }),
      firstQuery: yield* define(tiles.sub(1).sub(within.div(count)).mul(rows), { label: 'firstQuery' }),
    };
  });

/** A head's columns, padded for tiles. */
export const columnsFor = (headSize: number): number => Math.max(1, Math.ceil(headSize / 16)) * 16;

export const flashKernel = memoised((plan: FlashPlan) => {
  const { method, headSize, invocations, rows, keys, schedule } = plan;
  const elements = array(method.element);
  const bindings = {
    sizes: uniform(sizesType),
    q: input(elements),
    k: input(elements),
    v: input(elements),
    y: output(elements),
    ...optionalBindings(plan),
  };
  const [columns, width, stages] = [
    columnsFor(headSize),
    widthFor(headSize),
    plan.stages ?? (schedule === 'single' ? 1 : 2),
  ];
  const hints = { minWorkgroups: plan.resident };

  return kernel({ name: 'attention', workgroup: [invocations], bindings, hints }, function* ({ q, k, v, y, ...rest }) {
    const handles: SharedHandles = rest;
    const { sizes, logSumExp } = handles;
    const heads = sizes.kvHeads.mul(sizes.group);
    // Subgroup matrices want little workgroup memory, so there the queries stay in registers.
    const onFragments = method.kind === 'fragments';
    const queryTile = onFragments ? undefined : yield* workgroupTile(method, { rows, columns, label: 'queries' });
    const keyTile = yield* workgroupTile(method, { rows: keys, columns, stages, label: 'keys' });
    const valueTile = yield* workgroupTile(method, { rows: keys, columns, stages, label: 'values' });
    const scores = yield* accumulator(method, { rows, columns: keys, exchange: plan.exchange });
    const outputs = yield* accumulator(method, { rows, columns });

    function* attend(item: Index): Generator<Shader<unknown>, void> {
      const { batch, head, firstQuery } = yield* placeOf(sizes, rows, item);
      const matrixOf = <A>(data: A, tokens: Index, count: Index, index: Index) => {
        const stride = count.mul(headSize);
        const batches = [
          { index, count, stride: headSize },
          { index: batch, count: sizes.batches, stride: stride.mul(tokens) },
        ];
        return { data, stride, rows: tokens, columns: headSize, batches };
      };
      const ofQueries = <A>(data: A) => matrixOf(data, sizes.queries, heads, head);
      const ofKeys = <A>(data: A) => matrixOf(data, sizes.keys, sizes.kvHeads, head.div(sizes.group));
      const corner = { row: firstQuery, column: 0 };

      const sequence = yield* sequenceOf(plan, handles, batch, head);
      const span = yield* spanOf(plan, { sequence, firstQuery, scale: sizes.scale, scores });
      const scale = plan.mask === 'none' ? sizes.scale : make(f32, 1);
      const cornerAt = (step: Index) => ({ row: span.keyAt(step), column: 0 });
      const loop: Walk = {
        steps: span.steps,
        queries: yield* queryTile === undefined
          ? outputs.hold(outputs.load({ ...ofQueries(q), rows: sequence.queries }, corner, { width }), method.element)
          : staged(queryTile, ofQueries(q), corner),
        keys: copied(keyTile, ofKeys(k), cornerAt),
        values: (lag) => copied(valueTile, ofKeys(v), (step) => cornerAt(step.sub(lag))),
        scores,
        outputs,
        softmax: (before, products, step) =>
          Shader.gen(function* () {
            const masked = yield* span.masked(products, step);
            return yield* (onFragments ? weighLazily : weigh)(outputs, before, masked, scale, step);
          }),
      };
      const running = yield* schedule === 'ahead'
        ? walkAhead(loop, method.element, plan.turns ?? true)
        : walk(loop, plan.turns ?? false);

      const totals = yield* running.totals.rowSum();
      const queries = scores.rowIndex.add(firstQuery);
      const isLive = (): RowVector<'bool'> => queries.lt(sequence.queries).and(totals.lt(LEAST_TOTAL).not());
      const sums = yield* outputs.block(running.sums);
      let results = sums.mul(totals.map((total) => literal(1).div(total.max(LEAST_TOTAL))));
      const hidesKeys = plan.causal || plan.windowed || plan.mask !== 'none';
      if (hidesKeys) {
        const rowOf =
          <A extends typeof q>({ data, stride, batches }: ReturnType<typeof ofKeys<A>>) =>
          (token: Index) =>
            data.offset(batches.reduce((sum, axis) => sum.add(axis.index.mul(axis.stride)), token.mul(stride)));
        const own: Head = {
          sequence,
          span,
          outputs,
          headSize,
          queries,
          q: rowOf(ofQueries(q)),
          k: rowOf(ofKeys(k)),
          v: rowOf(ofKeys(v)),
        };
        // CUDA keeps NaNs, so the sums show the fault. WGSL need not, so there the values are searched.
        const isSpoiled =
          method.kind === 'products'
            ? sums.map(isFinite).not().and(isLive()).anyHeld()
            : yield* anyOf(yield* hasStrayValues(own, invocations), item.add(1));
        results = yield* choose(isSpoiled, outputsByKey(own, sizes.scale), results);
      }
      // A query that sees no key may still have met a hidden value.
      if (hidesKeys || plan.queryLengths || plan.keyLengths)
        results = isLive()
          .select(results, 0)
          .map((value) => unlessInvalid(sequence, value));
      yield* outputs.store(ofQueries(y), corner, results, { width });
      if (logSumExp === undefined) return;
      const logSums = running.maxima.mul(scale).zip(isLive().select(totals, 0), logSumOf);
      yield* logSums.forEachRow((value, row) => {
        const query = firstQuery.add(row);
        const place = logSumExp.at(batch.mul(sizes.queries).add(query).mul(heads).add(head));
        return when(query.lt(sizes.queries), place.store(unlessInvalid(sequence, value)));
      });
    }

    if (!plan.persistent) return yield* attend(workgroupId.x);
    // Workgroups take the items of every other round in reverse, which evens out a causal mask's falling costs.
    const [items, count] = [
      sizes.queries
        .add(rows - 1)
        .div(rows)
        .mul(heads)
        .mul(sizes.batches),
      workgroupCount.x,
    ];
    const itemOf = (round: Index): Index =>
      round.mul(count).add(round.and(1).eq(0).select(workgroupId.x, count.sub(1).sub(workgroupId.x)));
    const whole = items.div(count);
    yield* forRange({ to: whole.add(itemOf(whole).lt(items).to(u32)), label: 'round' }, (round) =>
      attend(itemOf(round)),
    );
  });
});

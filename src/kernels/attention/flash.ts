/**
 * Flash attention. A workgroup takes a tile of one head's queries, and walks its keys and values a tile at a time with an
 * online softmax, so the scores never leave the chip.
 */
import {
  accumulator,
  array,
  choose,
  copied,
  f32,
  input,
  kernel,
  literal,
  make,
  memoised,
  output,
  type RowVector,
  Shader,
  staged,
  type TileMethod,
  uniform,
  when,
  workgroupId,
  workgroupTile,
} from '../../index.js';
import { type Index, widthFor } from '../common/packet.js';
import { walkLazily } from './lazy.js';
import {
  type Features,
  hidesKeys,
  LEAST_TOTAL,
  logSumOf,
  optionalBindings,
  sequenceOf,
  type SharedHandles,
  sizesType,
  unlessInvalid,
} from './masks.js';
import { forEachItem, placeOf } from './order.js';
import { anyOf, hasStrayValues, type Head, isFinite, outputsByKey } from './repair.js';
import { spanOf } from './span.js';
import { type Walk, walk, walkAhead } from './walk.js';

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
  /** With 2, a persistent workgroup's next queries arrive while it works on these. */
  readonly queryStages: number;
  /** How many workgroups should share a multiprocessor. */
  readonly resident: number;
  /** How many workgroups share a head's outputs, along y. Each computes all of the scores. */
  readonly slices: number;
  /** How many columns of scores leave subgroup matrices at once, if not the fewest. */
  readonly exchange: number | undefined;
  /** Whether two subgroups share their rows there, and how many a workgroup has. */
  readonly paired: boolean;
  readonly subgroups: number;
}

/** A head's columns, padded for tiles. */
export const columnsFor = (headSize: number): number => Math.max(1, Math.ceil(headSize / 16)) * 16;

export const flashKernel = memoised((plan: FlashPlan) => {
  const { method, headSize, invocations, rows, keys, schedule, exchange, paired } = plan;
  const elements = array(method.element);
  const bindings = {
    sizes: uniform(sizesType),
    q: input(elements),
    k: input(elements),
    v: input(elements),
    y: output(elements),
    ...optionalBindings(plan),
  };
  const [columns, width, stages] = [columnsFor(headSize), widthFor(headSize), schedule === 'single' ? 1 : 2];
  const sliced = columnsFor(headSize / plan.slices);
  const hides = hidesKeys(plan);
  // On an H100, weighing before the vote is faster unless an invocation has several rows to mask.
  const lazily = { subgroups: plan.subgroups, speculates: !(hides && 2 * rows > invocations) };
  const hints = { minWorkgroups: plan.resident };

  return kernel({ name: 'attention', workgroup: [invocations], bindings, hints }, function* ({ q, k, v, y, ...rest }) {
    const handles: SharedHandles = rest;
    const { sizes, logSumExp } = handles;
    const heads = sizes.kvHeads.mul(sizes.group);
    // Subgroup matrices want little workgroup memory, so there the queries stay in registers.
    const onFragments = method.kind === 'fragments';
    const queryTile = onFragments
      ? undefined
      : yield* workgroupTile(method, { rows, columns, stages: plan.queryStages, label: 'queries' });
    const keyTile = yield* workgroupTile(method, { rows: keys, columns, stages, label: 'keys' });
    const valueTile = yield* workgroupTile(method, { rows: keys, columns: sliced, stages, label: 'values' });
    const scores = yield* accumulator(method, { rows, columns: keys, exchange, paired });
    const outputs = yield* accumulator(method, { rows, columns: sliced, ...(paired && { exchange, paired }) });
    const firstColumn = plan.slices === 1 ? 0 : workgroupId.y.mul(sliced);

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
      const ownQueries = { ...ofQueries(q), rows: sequence.queries };
      const loop: Walk = {
        element: method.element,
        steps: span.steps,
        queries: yield* queryTile === undefined
          ? outputs.hold(yield* outputs.load(ownQueries, corner, { width }).define(), method.element)
          : staged(queryTile, ofQueries(q), corner),
        keys: copied(keyTile, ofKeys(k), (step) => ({ row: span.keyAt(step), column: 0 })),
        values: (lag) =>
          copied(valueTile, ofKeys(v), (step) => ({ row: span.keyAt(step.sub(lag)), column: firstColumn })),
        scores,
        outputs,
        masked: span.masked,
        scale,
      };
      const running = yield* onFragments ? walkLazily(loop, lazily) : (schedule === 'ahead' ? walkAhead : walk)(loop);

      const totals = yield* running.totals.rowSum();
      const queries = scores.rowIndex.add(firstQuery);
      const isLive = (): RowVector<'bool'> => queries.lt(sequence.queries).and(totals.lt(LEAST_TOTAL).not());
      const sums = yield* outputs.block(running.sums);
      let results = sums.mul(totals.map((total) => literal(1).div(total.max(LEAST_TOTAL))));
      if (hides) {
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
          columns: outputs.columnIndex.add(firstColumn),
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
      if (hides || plan.queryLengths || plan.keyLengths)
        results = isLive()
          .select(results, 0)
          .map((value) => unlessInvalid(sequence, value));
      yield* outputs.store(ofQueries(y), { row: firstQuery, column: firstColumn }, results, { width });
      if (logSumExp === undefined) return;
      const logSums = running.maxima.mul(scale).zip(isLive().select(totals, 0), logSumOf);
      yield* logSums.forEachRow((value, row) => {
        const query = firstQuery.add(row);
        const place = logSumExp.at(batch.mul(sizes.queries).add(query).mul(heads).add(head));
        return when(query.lt(sizes.queries).and(workgroupId.y.eq(0)), place.store(unlessInvalid(sequence, value)));
      });
    }

    yield* plan.persistent ? forEachItem(sizes, rows, attend) : Shader.gen(() => attend(workgroupId.x));
  });
});

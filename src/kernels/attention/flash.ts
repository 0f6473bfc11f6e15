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
  workgroupCount,
  workgroupId,
  workgroupTile,
} from '../../index.js';
import { type Index, type Real, widthFor } from '../common/packet.js';
import { partBindings, type Parts, type Results } from './decoding/merge.js';
import { walkLazily } from './lazy.js';
import {
  type Features,
  hidesKeys,
  LEAST_TOTAL,
  logSumOf,
  NO_SCORE,
  optionalBindings,
  sequenceOf,
  type SharedHandles,
  sizesType,
  unlessInvalid,
} from './masks.js';
import { forEachItem } from './order.js';
import { anyOf, hasStrayValues, type Head, isFinite, outputsByKey } from './repair.js';
import { gathered, rowsOf } from './rows.js';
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
  /** Whether the heads of a group share tiles. */
  readonly packed: boolean;
  /** Whether workgroups share the keys, along z, and leave their parts to be merged. */
  readonly isSplit: boolean;
  /** How many entries of the additive mask one load takes. */
  readonly maskWidth: 1 | 2 | 4;
  /** Whether all rows of a tile have the same entries. */
  readonly isMaskShared: boolean;
}

/** A head's columns, padded for tiles. */
export const columnsFor = (headSize: number): number => Math.max(1, Math.ceil(headSize / 16)) * 16;

export const flashKernel = memoised((plan: FlashPlan) => {
  const { method, headSize, invocations, rows, keys, schedule, exchange, paired, packed } = plan;
  const elements = array(method.element);
  const bindings = {
    sizes: uniform(sizesType),
    q: input(elements),
    k: input(elements),
    v: input(elements),
    ...(plan.isSplit ? partBindings() : { y: output(elements) }),
    ...optionalBindings({ ...plan, logSumExp: plan.logSumExp && !plan.isSplit }),
  };
  const [columns, width, stages] = [columnsFor(headSize), widthFor(headSize), schedule === 'single' ? 1 : 2];
  const sliced = columnsFor(headSize / plan.slices);
  const hides = hidesKeys(plan);
  // On an H100, weighing before the vote is faster unless an invocation has several rows to mask.
  const lazily = { subgroups: plan.subgroups, speculates: !(hides && 2 * rows > invocations) };
  const hints = { minWorkgroups: plan.resident };

  return kernel({ name: 'attention', workgroup: [invocations], bindings, hints }, function* ({ q, k, v, ...rest }) {
    const handles = rest as SharedHandles & Partial<Results & Parts>;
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
      const own = yield* rowsOf(sizes, rows, packed, item);
      const { batch, head } = own;
      const matrixOf = <A>(data: A, tokens: Index, count: Index, index: Index) => {
        const stride = count.mul(headSize);
        const batches = [
          { index, count, stride: headSize },
          { index: batch, count: sizes.batches, stride: stride.mul(tokens) },
        ];
        return { data, stride, rows: tokens, columns: headSize, batches };
      };
      const ofQueries = <A>(data: A) => ({
        ...matrixOf(data, sizes.queries, heads, head),
        rows: own.countFor(sizes.queries),
      });
      const ofKeys = <A>(data: A) => matrixOf(data, sizes.keys, sizes.kvHeads, head.div(sizes.group));
      const corner = { row: own.first, column: 0 };
      /** A row's number among those of all sequences and heads. */
      const numberOf = (row: Index): Index =>
        own.startOf(row, heads, 1).add(batch.mul(sizes.queries).mul(heads).add(head));
      const queryStart = (row: Index): Index => numberOf(row).mul(headSize);
      const maskStart = (row: Index): Index => own.startOf(row, sizes.maskQuery, sizes.maskHead);
      const access = { width, rowStart: packed ? (row: Index) => own.startOf(row, heads, 1).mul(headSize) : undefined };

      const sequence = yield* sequenceOf(plan, handles, batch, head, plan.maskWidth);
      const span = yield* spanOf(plan, { sequence, own, maskStart, scale: sizes.scale.mul(Math.LN2), scores });
      const scale = plan.mask === 'none' ? sizes.scale : make(f32, Math.LOG2E);
      const ownQueries = { ...ofQueries(q), rows: own.countFor(sequence.queries) };
      const loop: Walk = {
        element: method.element,
        steps: span.steps,
        queries: yield* queryTile === undefined
          ? outputs.hold(yield* outputs.load(ownQueries, corner, access).define(), method.element)
          : packed
            ? gathered(queryTile, ownQueries, corner, queryStart)
            : staged(queryTile, ofQueries(q), corner),
        keys: copied(keyTile, ofKeys(k), (step) => ({ row: span.keyAt(step), column: 0 })),
        values: (lag) =>
          copied(valueTile, ofKeys(v), (step) => ({ row: span.keyAt(step.sub(lag)), column: firstColumn })),
        scores,
        outputs,
        masksAt: span.masksAt,
        scale,
      };
      const running = yield* onFragments ? walkLazily(loop, lazily) : (schedule === 'ahead' ? walkAhead : walk)(loop);

      const totals = yield* running.totals.rowSum();
      const tileRows = scores.rowIndex.add(own.first);
      const isLive = (): RowVector<'bool'> => tileRows.lt(ownQueries.rows).and(totals.lt(LEAST_TOTAL).not());
      const sums = yield* outputs.block(running.sums);
      let results = sums.mul(totals.map((total) => literal(1).div(total.max(LEAST_TOTAL))));
      if (hides) {
        const tokenOf =
          <A extends typeof q>({ data, stride, batches }: ReturnType<typeof ofKeys<A>>) =>
          (token: Index) =>
            data.offset(batches.reduce((sum, axis) => sum.add(axis.index.mul(axis.stride)), token.mul(stride)));
        const suspect: Head = {
          sequence,
          span,
          outputs,
          headSize,
          rows: tileRows.min(ownQueries.rows.sub(1)),
          maskStart,
          columns: outputs.columnIndex.add(firstColumn),
          q: (row) => q.offset(queryStart(row)),
          k: tokenOf(ofKeys(k)),
          v: tokenOf(ofKeys(v)),
        };
        // CUDA keeps NaNs, so the sums show the fault. WGSL need not, so there the values are searched.
        const isSpoiled =
          method.kind === 'products'
            ? sums.map(isFinite).not().and(isLive()).anyHeld()
            : yield* anyOf(yield* hasStrayValues(suspect, invocations), item.add(1));
        results = yield* choose(isSpoiled, outputsByKey(suspect, sizes.scale), results);
      }
      const checked = (value: Real): Real => unlessInvalid(sequence, value);
      // A query that sees no key may still have met a hidden value.
      if (hides || plan.queryLengths || plan.keyLengths) results = isLive().select(results, 0).map(checked);
      const [place, liveTotals] = [{ row: own.first, column: firstColumn }, isLive().select(totals, 0)];
      const forEachRow = (values: RowVector, store: (row: Index, value: Real) => Shader<unknown>): Shader<void> =>
        values.forEachRow((value, nth) => {
          const row = own.first.add(nth);
          return when(row.lt(own.countFor(sizes.queries)).and(workgroupId.y.eq(0)), store(row, checked(value)));
        });
      const maxima = running.maxima.mul(scale);
      if (handles.y === undefined) {
        const { sums: data, weights } = handles as Parts;
        const slotOf = (row: Index): Index => numberOf(row).mul(workgroupCount.z).add(workgroupId.z);
        const to = { ...ofQueries(data), batches: [] };
        yield* outputs.store(to, place, results.mul(liveTotals), {
          width,
          rowStart: (row) => slotOf(row).mul(headSize),
        });
        yield* forEachRow(isLive().select(maxima, NO_SCORE), (row, value) => weights.at(slotOf(row)).x.store(value));
        return yield* forEachRow(liveTotals, (row, value) => weights.at(slotOf(row)).y.store(value));
      }
      yield* outputs.store(ofQueries(handles.y), place, results, access);
      if (logSumExp !== undefined)
        yield* forEachRow(maxima.zip(liveTotals, logSumOf), (row, value) => logSumExp.at(numberOf(row)).store(value));
    }

    yield* plan.persistent ? forEachItem(sizes, rows, attend) : Shader.gen(() => attend(workgroupId.x));
  });
});

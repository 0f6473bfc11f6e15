/**
 * Flash decoding: attention a query at a time. A workgroup takes one part of a query's keys, for several heads that share
 * them. Each team of lanes streams its own keys with an online softmax, and the teams meet in workgroup memory.
 */
import {
  array,
  type ArrayType,
  assert,
  barrier,
  define,
  type Exp,
  f32,
  type Float,
  fold,
  forRange,
  input,
  kernel,
  laneId,
  localIndex,
  make,
  memoised,
  type Ref,
  Shader,
  subgroupId,
  subgroupReduce,
  subgroupSize,
  u32,
  uniform,
  unroll,
  vec,
  when,
  workgroupId,
  workgroupMemory,
} from '../../../index.js';
import { componentsOf, type Index, packet, packetAt, plus, type Real, times, widthFor } from '../../common/packet.js';
import {
  type Features,
  HIDDEN,
  MASKED,
  optionalBindings,
  type Sequence,
  sequenceOf,
  type SharedHandles,
  sizesType,
  unlessInvalid,
  withMask,
} from '../masks.js';
import {
  advanced,
  empty,
  hints,
  merged,
  partBindings,
  type Parts,
  resultBindings,
  type Results,
  storeResults,
} from './merge.js';

/** All that a kernel is specialised on. */
export interface DecodingPlan extends Features {
  readonly headSize: number;
  /** Of keys and values. */
  readonly element: Float;
  /** Whether those are a cache, of which each query sees as much as its position says. Queries and outputs are then f32. */
  readonly isCache: boolean;
  readonly invocations: number;
  /** A team's lanes, which share a key. */
  readonly lanes: number;
  readonly heads: number;
  /** The keys that a team loads together. */
  readonly atOnce: number;
  readonly split: number;
  /** Whether the additive mask differs between heads. */
  readonly maskHeads: boolean;
}

interface Handles extends SharedHandles, Parts {
  readonly positions?: Exp<ArrayType<'u32'>>;
}

const outputElement = ({ isCache, element }: DecodingPlan): Float => (isCache ? f32 : element);

/** How many neighbours in a key or a value one load takes: 16 bytes of them where the head's size allows. */
export const runOf = (headSize: number, element: Float): number =>
  [8, 4, 2].find((run) => headSize % run === 0 && (run < 8 || element !== f32)) ?? 1;

/** WGSL loads 16 bytes of halves only as words. */
export const keysType = ({ headSize, element }: DecodingPlan): ArrayType<'u32'> =>
  array(runOf(headSize, element) > 1 ? u32 : element) as ArrayType<'u32'>;

const wordsOf = ({ headSize, element }: DecodingPlan): number => runOf(headSize, element) / (element === f32 ? 1 : 2);

/** Starts the load of one run. */
const runAt = (plan: DecodingPlan, data: Exp<ArrayType<'u32'>>, index: Index): Shader<Exp> =>
  define((wordsOf(plan) > 1 ? data.wide(index.mul(wordsOf(plan)), wordsOf(plan) as 4) : data.at(index)) as Exp);

function valuesOf(plan: DecodingPlan, loaded: Exp): Real[] {
  const [{ headSize, element }, count] = [plan, wordsOf(plan)];
  if (runOf(headSize, element) === 1) return [(loaded as Real).to(f32)];
  return times(count, (i) => (count === 1 ? (loaded as Index) : (loaded as Exp<'vec4<u32>'>).at(i))).flatMap((word) => {
    if (element === f32) return [word.bitcast(f32)];
    if (element === 'bf16') return [word.shl(16).bitcast(f32), word.and(0xffff0000).bitcast(f32)];
    const pair = word.unpack2x16float();
    return [pair.x, pair.y];
  });
}

/** A cache as a query at that position sees it. */
const cacheAt = (position: Index, { queries, keys }: SharedHandles['sizes']): Shader<Sequence> =>
  Shader.gen(function* () {
    const isValid = position.lt(keys).or(keys.eq(0));
    yield* assert(isValid, 'a position is past the end of the cache. Give it a greater capacity');
    const end = (): Index => position.min(keys.sub(1)).add(1).min(keys);
    return { queries, keys, isValid, first: () => make(u32, 0), end, mask: undefined };
  });

/** Workgroup x takes a query's `heads` heads, and y a part of its keys. Several parts are left to be merged. */
export const decodingKernel = memoised((plan: DecodingPlan) => {
  const { headSize, element, invocations, lanes, heads, atOnce, split } = plan;
  const [run, width, teams] = [runOf(headSize, element), widthFor(headSize), invocations / lanes];
  const runs = headSize / run;
  const held = Math.ceil(runs / lanes);
  const bindings = {
    sizes: uniform(sizesType),
    q: input(array(outputElement(plan) as 'f32')),
    k: input(keysType(plan)),
    v: input(keysType(plan)),
    ...(plan.isCache && { positions: input(array(u32)) }),
    ...optionalBindings({ ...plan, logSumExp: false }),
    ...(split === 1 ? resultBindings(outputElement(plan), plan.logSumExp) : partBindings()),
  };
  const options = { name: 'attention_by_query', workgroup: [invocations] as const, bindings, hints };

  return kernel(options, function* ({ q, k, v, ...rest }) {
    const handles = rest as Handles & Results;
    const { sizes, positions } = handles;
    const { keys, kvHeads, group } = sizes;
    const member = subgroupId.mul(subgroupSize).add(laneId);
    const [team, lane] = [member.div(lanes).rem(teams), laneId.rem(lanes)];
    const firstRow = workgroupId.x.mul(heads);
    const [token, firstHead] = [firstRow.div(kvHeads.mul(group)), firstRow.rem(kvHeads.mul(group))];
    const [batch, query] = [token.div(sizes.queries), token.rem(sizes.queries)];

    // Lanes past the end of a head repeat its last run, against a query of zeros.
    const columns = times(held, (i) => plus(lane, i * lanes));
    const clamped = columns.map((column) => (held * lanes === runs ? column : column.min(runs - 1)));
    const packets = yield* unroll([heads, (held * run) / width], (head, nth) => {
      const [i, within] = [Math.floor((nth * width) / run), (nth * width) % run];
      const start = plus(firstRow, head)
        .mul(headSize)
        .add((clamped[i] as Index).mul(run));
      const own = packetAt(q, plus(start, within), width).to(f32).mul(sizes.scale);
      return define(held * lanes === runs ? own : (columns[i] as Index).lt(runs).select(own, 0));
    });
    const queries = packets.map((own) => own.flatMap(componentsOf));

    const sequence = yield* positions === undefined
      ? sequenceOf(plan, handles, batch, firstHead)
      : cacheAt(positions.at(token), sizes);
    const { mask } = sequence;
    const visible = query.lt(sequence.queries).select(sequence.end(query).sub(sequence.first(query)), 0);
    const share = visible.add(split - 1).div(split);
    const boundary = (part: Index): Index => part.mul(share).min(visible).add(sequence.first(query));
    const [first, end] = [boundary(workgroupId.y), yield* define(boundary(workgroupId.y.add(1)), { label: 'end' })];
    const origin = batch.mul(keys).mul(kvHeads).add(firstHead.div(group)).mul(runs);

    const steps = { from: first, to: end, step: teams * atOnce, label: 'firstKey' };
    const last = yield* fold(
      steps,
      times(heads, () => empty(held * run)),
      function* (running, firstKey) {
        const wanted = times(atOnce, (i) => plus(firstKey.add(team), i * teams));
        // Those past the end repeat the last.
        const taken = wanted.map((key) => key.min(end.sub(1)));
        const loads = yield* unroll([2 * atOnce, held], (i, j) =>
          runAt(
            plan,
            i < atOnce ? k : v,
            (taken[i % atOnce] as Index).mul(kvHeads.mul(runs)).add(origin.add(clamped[j] as Index)),
          ),
        );
        const rows = loads.map((row) => row.flatMap((load) => valuesOf(plan, load)));
        const seen = yield* unroll([heads, atOnce], function* (head, i) {
          const [own, key, values] = [queries[head], rows[i], rows[atOnce + i]] as [Real[], Real[], Real[]];
          const partial = own
            .slice(1)
            .reduce((sum, value, j) => value.fma(key[j + 1] as Real, sum), (own[0] as Real).mul(key[0] as Real));
          const [dot, exists] = [yield* subgroupReduce(partial, 'add', { width: lanes }), (wanted[i] as Index).lt(end)];
          if (mask === undefined) return { score: exists.select(dot, MASKED), values };
          const row = plus(query.mul(mask.stride), plan.maskHeads ? sizes.maskHead.mul(head) : 0);
          const added = mask.data.at(row.add(taken[i] as Index)).to(f32);
          // A hidden key's values may be anything, and a weight of 0 would not clear a NaN.
          const cleared = values.map((value) => added.le(HIDDEN).select(0, value));
          return { score: exists.select(withMask(dot, 1, added), MASKED), values: cleared };
        });
        return running.map((before, head) => {
          const own = seen[head] ?? [];
          return advanced(
            before,
            own.map(({ score }) => score),
            own.map(({ values }) => values),
          );
        });
      },
    );

    const [slots, uninitialized] = [heads * teams, true];
    const sums = yield* workgroupMemory(array(f32, slots * headSize), { label: 'teamSums', uninitialized });
    const weights = yield* workgroupMemory(array(vec(2, f32), slots), { label: 'teamWeights', uninitialized });
    const sumsAt = (slot: Index, column: Index): Ref<'f32'> => packetAt(sums, slot.mul(headSize).add(column), width);
    for (const [head, own] of last.entries()) {
      const slot = plus(team, head * teams);
      for (const [i, column] of columns.entries()) {
        const stores = unroll(run / width, (j) => {
          const values = own.sums.slice(i * run + j * width).slice(0, width);
          return sumsAt(slot, plus(column.mul(run), j * width)).store(packet(values) as Real);
        });
        yield* when(column.lt(runs), stores);
      }
      yield* when(lane.eq(0), weights.at(slot).store(make(vec(2, f32), own.maximum, own.total)));
    }
    yield* barrier();

    yield* forRange({ from: localIndex, to: (heads * headSize) / width, step: invocations }, function* (task) {
      const [head, column] = [task.div(headSize / width), task.rem(headSize / width).mul(width)];
      const all = yield* merged(teams, width, function* (own) {
        const slot = head.mul(teams).add(own);
        return [yield* weights.at(slot).load(), yield* sumsAt(slot, column).load()];
      });
      const checked = (value: Real): Real => unlessInvalid(sequence, value);
      const [row, part] = [firstRow.add(head), { ...all, total: checked(all.total), sums: all.sums.map(checked) }];
      if (split === 1) return yield* storeResults(handles, headSize, { row, column }, part);
      const slot = row.mul(split).add(workgroupId.y);
      yield* packetAt(handles.sums, slot.mul(headSize).add(column), width).store(packet(part.sums) as Real);
      yield* when(column.eq(0), handles.weights.at(slot).store(make(vec(2, f32), part.maximum, part.total)));
    });
  });
});

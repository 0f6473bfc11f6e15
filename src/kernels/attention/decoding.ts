/**
 * Flash decoding over a cache. A workgroup takes one part of a query's keys, for several heads that share them. Each
 * team of lanes streams its own keys with an online softmax, the teams meet in workgroup memory, and a second kernel
 * merges the parts.
 */
import {
  array,
  type ArrayType,
  assert,
  barrier,
  choose,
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
  output,
  type Ref,
  Shader,
  type ShaderBlock,
  struct,
  subgroupId,
  subgroupReduce,
  subgroupSize,
  u32,
  uniform,
  unroll,
  when,
  workgroupId,
  workgroupMemory,
} from '../../index.js';
import { nanFrom, plus, times } from '../common/packet.js';
import { arrived } from '../common/prefetch.js';
import { MASKED, NO_SCORE } from './masks.js';

type Index = Exp<'u32'>;
type Real = Exp<'f32'>;

/** All that a kernel is specialised on. */
export interface DecodingPlan {
  readonly headSize: number;
  readonly element: Float;
  readonly invocations: number;
  /** A team's lanes, which share a key. */
  readonly lanes: number;
  readonly heads: number;
  /** The keys that a team loads together. */
  readonly atOnce: number;
  readonly prefetch: boolean;
  readonly split: number;
}

/** `scale` includes the factor that makes `exp2` an `exp`. */
const sizesType = struct({ queries: u32, keys: u32, kvHeads: u32, group: u32, scale: f32 }, { label: 'Sizes' });

/** How many neighbours in a row of the cache one load takes: 16 bytes of them where the head's size allows. */
export const runOf = (headSize: number, element: Float): number =>
  [8, 4, 2].find((run) => headSize % run === 0 && (run < 8 || element !== f32)) ?? 1;

/** WGSL loads 16 bytes of halves only as words. */
export const cacheType = ({ headSize, element }: DecodingPlan): ArrayType<'u32'> =>
  array(runOf(headSize, element) > 1 ? u32 : element) as ArrayType<'u32'>;

/** A part's sums for one head, followed by its running maximum and its total weight. */
export const recordLength = (headSize: number): number => headSize + 2;

const wordsOf = ({ headSize, element }: DecodingPlan): number => runOf(headSize, element) / (element === f32 ? 1 : 2);

/** Starts the load of one run. */
const runAt = (plan: DecodingPlan, cache: Exp<ArrayType<'u32'>>, index: Index): Shader<Exp> =>
  define((wordsOf(plan) > 1 ? cache.wide(index.mul(wordsOf(plan)), wordsOf(plan) as 4) : cache.at(index)) as Exp);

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

type Softmax = { readonly maximum: Real; readonly total: Real; readonly sums: readonly Real[] };

/** Takes some keys' scores and values into an online softmax. */
function advanced(before: Softmax, scores: readonly Real[], values: readonly Real[][]): Softmax {
  const maximum = scores.reduce((a, b) => a.max(b), before.maximum);
  const [factor, ...powers] = [before.maximum, ...scores].map((score) => score.sub(maximum).exp2()) as [
    Real,
    ...Real[],
  ];
  return {
    maximum,
    total: powers.reduce((a, b) => a.add(b), before.total.mul(factor)),
    sums: before.sums.map((sum, j) =>
      powers.reduce((total, power, i) => (values[i]?.[j] as Real).fma(power, total), sum.mul(factor)),
    ),
  };
}

const empty = (length: number): Softmax => ({
  maximum: make(f32, NO_SCORE),
  total: make(f32, 0),
  sums: times(length, () => make(f32, 0)),
});

/** Merges one column of `count` records. `read` gives an entry of one of them. */
function* merged(
  headSize: number,
  count: number,
  column: Index,
  read: (record: Index, entry: Index | number) => Shader<Real>,
): ShaderBlock<Softmax> {
  const atOnce = Math.min(count, 16);
  return yield* fold(count / atOnce, empty(1), function* (before, pass) {
    const records = yield* unroll([atOnce, 3], (i, entry) =>
      read(plus(pass.mul(atOnce), i), entry === 0 ? column : headSize + entry - 1),
    );
    const maxima = records.map(([, maximum]) => maximum as Real);
    const values = records.map(([sum, , total]) => [sum, total] as Real[]);
    const { maximum, sums } = advanced({ ...before, sums: [...before.sums, before.total] }, maxima, values);
    return { maximum, total: sums[1] as Real, sums: sums.slice(0, 1) };
  });
}

/** A total is about 1 or more, unless the query sees no key. */
const normalised = ({ sums, total }: Softmax): Real => (sums[0] as Real).div(total.max(0.5));

/** Workgroup x takes a query's `heads` heads, and y a part of its keys. With one part `y` gets the result, and else a record for each. */
export const decodingKernel = memoised((plan: DecodingPlan) => {
  const { headSize, element, invocations, lanes, heads, atOnce, prefetch, split } = plan;
  const [run, teams, length] = [runOf(headSize, element), invocations / lanes, recordLength(headSize)];
  const runs = headSize / run;
  const held = Math.ceil(runs / lanes);
  const bindings = {
    sizes: uniform(sizesType),
    q: input(array(f32)),
    k: input(cacheType(plan)),
    v: input(cacheType(plan)),
    positions: input(array(u32)),
    y: output(array(f32)),
  };
  return kernel(
    { name: 'cached_attention', workgroup: [invocations], bindings },
    function* ({ sizes, q, k, v, positions, y }) {
      const { keys, kvHeads, group } = sizes;
      const member = subgroupId.mul(subgroupSize).add(laneId);
      const [team, lane] = [member.div(lanes).rem(teams), laneId.rem(lanes)];
      const firstHead = workgroupId.x.mul(heads);
      const token = firstHead.div(kvHeads.mul(group));
      const position = positions.at(token);
      const isCached = position.lt(keys).or(keys.eq(0));
      yield* assert(isCached, 'a position is past the end of the cache. Give it a greater capacity');
      const visible = position.min(keys.sub(1)).add(1).min(keys);
      const share = visible.add(split - 1).div(split);
      const first = workgroupId.y.mul(share).min(visible);
      const end = yield* define(first.add(share).min(visible), { label: 'end' });

      // Lanes past the end of a head repeat its last run, against a query of zeros.
      const columns = times(held, (i) => plus(lane, i * lanes));
      const clamped = columns.map((column) => (held * lanes === runs ? column : column.min(runs - 1)));
      const queries = yield* unroll([heads, held * run], (head, i) => {
        const own = Math.floor(i / run);
        const value = q
          .at(
            plus(
              plus(firstHead, head)
                .mul(headSize)
                .add((clamped[own] as Index).mul(run)),
              i % run,
            ),
          )
          .mul(sizes.scale);
        return define(held * lanes === runs ? value : (columns[own] as Index).lt(runs).select(value, 0));
      });
      const origin = token.div(sizes.queries).mul(keys).mul(kvHeads).add(firstHead.div(group).rem(kvHeads)).mul(runs);
      const keysOf = (pass: Index): Index[] =>
        times(atOnce, (i) => plus(first.add(pass.mul(teams * atOnce)).add(team), i * teams));
      /** A pass's keys, and then its values. Those past the end repeat the last. */
      const loadsOf = (pass: Index): Shader<Exp[][]> => {
        const starts = keysOf(pass).map((key) => key.min(end.max(1).sub(1)).mul(kvHeads.mul(runs)));
        return unroll([2 * atOnce, held], (i, j) =>
          runAt(plan, i < atOnce ? k : v, (starts[i % atOnce] as Index).add(origin.add(clamped[j] as Index))),
        );
      };

      const passes = end
        .sub(first)
        .add(teams * atOnce - 1)
        .div(teams * atOnce);
      const initial = {
        running: times(heads, () => empty(held * run)),
        loads: prefetch ? yield* arrived(yield* loadsOf(make(u32, 0)), first.lt(end)) : [],
      };
      const { running: last } = yield* fold(
        { to: passes, label: 'pass' },
        initial,
        function* ({ running, loads }, pass) {
          const [wanted, next] = [keysOf(pass), pass.add(1)];
          const ahead = prefetch ? yield* choose(next.lt(passes), () => loadsOf(next), loads) : [];
          const rows = (prefetch ? loads : yield* loadsOf(pass)).map((row) =>
            row.flatMap((load) => valuesOf(plan, load)),
          );
          const [keyRows, valueRows] = [rows.slice(0, atOnce), rows.slice(atOnce)];
          const scores = yield* unroll([heads, atOnce], function* (head, i) {
            const [query, key] = [queries[head] as Real[], keyRows[i] as Real[]];
            const own = query
              .slice(1)
              .reduce((sum, value, j) => value.fma(key[j + 1] as Real, sum), (query[0] as Real).mul(key[0] as Real));
            return (wanted[i] as Index).lt(end).select(yield* subgroupReduce(own, 'add', { width: lanes }), MASKED);
          });
          return {
            running: running.map((before, head) => advanced(before, scores[head] as Real[], valueRows)),
            loads: ahead,
          };
        },
      );

      const records = yield* workgroupMemory(array(f32, heads * teams * length), {
        label: 'records',
        uninitialized: true,
      });
      const entryOf = (record: Index, entry: Index | number): Ref<'f32'> => records.at(record.mul(length).add(entry));
      for (const [head, { maximum, total, sums }] of last.entries()) {
        const record = plus(team, head * teams);
        for (const [i, column] of columns.entries())
          yield* when(
            column.lt(runs),
            unroll(run, (j) => entryOf(record, plus(column.mul(run), j)).store(sums[i * run + j] as Real)),
          );
        yield* when(
          lane.eq(0),
          unroll(2, (i) => entryOf(record, headSize + i).store(i === 0 ? maximum : total)),
        );
      }
      yield* barrier();
      yield* forRange({ from: localIndex, to: heads * headSize, step: invocations }, function* (task) {
        const [head, column] = [task.div(headSize), task.rem(headSize)];
        const all = yield* merged(headSize, teams, column, (record, entry) =>
          entryOf(head.mul(teams).add(record), entry).load(),
        );
        const checked = (value: Real): Real => isCached.select(value, nanFrom(keys));
        if (split === 1) return yield* y.at(firstHead.mul(headSize).add(task)).store(checked(normalised(all)));
        const record = y.offset(firstHead.add(head).mul(split).add(workgroupId.y).mul(length));
        yield* record.at(column).store(checked(all.sums[0] as Real));
        yield* when(
          column.eq(0),
          unroll(2, (i) => record.at(headSize + i).store(i === 0 ? all.maximum : all.total)),
        );
      });
    },
  );
});

export const MERGING_INVOCATIONS = 32;

/** Workgroup x takes a head of a query, and y some of its columns. */
export const mergingKernel = memoised((headSize: number, split: number) => {
  const bindings = { records: input(array(f32)), y: output(array(f32)) };
  return kernel({ name: 'merge_attention', workgroup: [MERGING_INVOCATIONS], bindings }, ({ records, y }) => {
    const [head, column] = [workgroupId.x, workgroupId.y.mul(MERGING_INVOCATIONS).add(localIndex)];
    return when(column.lt(headSize), function* () {
      const all = yield* merged(headSize, split, column, (record, entry) =>
        define(records.at(head.mul(split).add(record).mul(recordLength(headSize)).add(entry))),
      );
      yield* y.at(head.mul(headSize).add(column)).store(normalised(all));
    });
  });
});

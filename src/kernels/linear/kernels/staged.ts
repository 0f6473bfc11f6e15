/**
 * The product of block weights with several tokens, on matrix fragments, which can be loaded only from memory. A step's
 * loads are under way during the step before. It passes through workgroup memory in phases, in each of which an invocation
 * decodes a portion of a row. With two stages, it does so while the last phase is multiplied. Subgroups divide the rows and the
 * tokens, and any that are left over divide the columns.
 */
import type { DecodedWeights } from '../../../formats/index.js';
import {
  array,
  type ArrayType,
  barrier,
  choose,
  define,
  type Exp,
  f16,
  f32,
  fold,
  forRange,
  fragment,
  type FragmentType,
  kernel,
  loadFragment,
  localIndex,
  make,
  memoised,
  multiplyFragments,
  type Ref,
  type Shader,
  type ShaderBlock,
  storeFragment,
  subgroupId,
  u32,
  unroll,
  vec,
  when,
  workgroupId,
  workgroupMemory,
} from '../../../index.js';
import { each, type Index, plus, times } from '../../common/packet.js';
import { arrived } from '../../common/prefetch.js';
import { rowsOf, rowsTogether } from '../hook.js';
import { finish, type Named, sumsTogether } from '../plan.js';
import { type Division, pitchOf, PORTION } from '../staging.js';
import { firstColumn, loaded, offsetAt } from './pieces.js';
import { piecesAt, productBindings, type ProductPlan, type Sizes, valueReader } from './products.js';

type Halves = Ref<ArrayType<'f16'>>;
type Words = Exp<'vec4<u32>'>;
type Stage = Readonly<Record<'wTile' | 'xTile', Halves>>;
/** A subgroup's fragments, by rows and then by tokens. */
type Sums = Exp<FragmentType<'result', 'f32'>>[][];

/** All that a kernel is specialised on. */
export interface StagedPlan extends ProductPlan, Division {
  /** The columns of a piece, from its first. */
  readonly offsets: readonly number[];
  /** How many invocations share a row. */
  readonly slices: number;
  /** The weights of a row that an invocation takes in a step. */
  readonly piece: number;
  readonly stages: 1 | 2;
}

const portionOf = ({ stages }: StagedPlan): number => PORTION / stages;

/** A fragment's rows and depth, and the activations in one load. */
const [SIDE, RUN] = [16, 8];

/**
 * Where half a run of a slice is in a tile, in the row at `start`. The order of a sum is free, so these are swizzled alike
 * in both tiles, which gives 16 neighbouring invocations' stores a bank each. Half portions have that as they lie.
 */
function placeOf({ slices, stages }: StagedPlan, start: Index, slice: Index, run: Index, half: number): Index {
  // A driver merges the halves of a run into one store, if it sees that they are neighbours.
  if (stages === 2) return plus(start.add(slice.mul(PORTION / 2).add(run.mul(RUN))), 4 * half);
  const swizzle =
    slices === 2
      ? slice
      : slice
          .div(2)
          .rem(2)
          .add(slice.div(4).mul(PORTION / slices));
  return start.add(slice.mul(PORTION).add(swizzle.xor(plus(run.mul(2), half)).mul(4)));
}

/** An invocation's share of the activations: how to load a phase's, and how to store them. */
function activationsOf(plan: StagedPlan, handles: Named) {
  const [{ invocations, tokens, offsets, slices }, portion] = [plan, portionOf(plan)];
  const [x, { k, n }] = [handles['x'] as Exp<ArrayType<'vec4<u32>'>>, handles['sizes'] as Sizes];
  const [inSlice, inPiece] = [portion / RUN, offsets.length / portion];
  const total = tokens * slices * inSlice;
  const shares = times(Math.ceil(total / invocations), (i) => {
    // With two stages many invocations are spare. They all load the last run, which costs one broadcast.
    const own = plus(localIndex, i * invocations);
    const position = (plan.stages === 2 ? own.min(total - 1) : own).rem(total);
    const line = position.div(slices * inSlice);
    // Two short rows are stored together, and only those that lie four apart use different banks.
    const token = slices > 2 ? line : line.div(8).mul(8).add(line.rem(8).div(2)).add(line.rem(2).mul(4));
    return { token, slice: position.div(inSlice).rem(slices), run: position.rem(inSlice) };
  });

  /** Tokens past the last repeat it. */
  const load = (step: Index, phase: number): Shader<Words[]> =>
    each(shares, ({ token, slice, run }) => {
      const piece = firstColumn(plus(slice, Math.floor(phase / inPiece) * slices), offsets);
      const within = piece.add(offsetAt(plus(run.mul(RUN), (phase % inPiece) * portion), offsets));
      const column = within.add(firstColumn(step.mul((plan.piece / offsets.length) * slices), offsets));
      const start = workgroupId.x.mul(tokens).add(token).min(n.sub(1)).mul(k.div(RUN));
      if (!plan.ragged) return define(x.at(start.add(column.div(RUN))));
      const isInside = column.lt(k);
      return define(isInside.select(x.at(start.add(isInside.select(column, 0).div(RUN))), make(vec(4, u32))));
    });
  const store = (runs: readonly Words[], tile: Halves): Shader<unknown> =>
    each(shares, ({ token, slice, run }, i): Shader<unknown> => {
      const stores = unroll(2, (half) => {
        const four = make(vec(2, u32), ...times(2, (word) => (runs[i] as Words).at(2 * half + word)));
        const at = placeOf(plan, token.mul(pitchOf(plan)), slice, run, half);
        return tile.wide(at, 4).store(four.bitcast(vec(4, f16)));
      });
      const left = total - i * invocations;
      return left < invocations ? when(localIndex.lt(left), stores) : stores;
    });
  return { load, store };
}

/** The remainder changes nothing, but lets a driver drop its bounds checks. */
const groupOf = ({ down, across, along }: StagedPlan): Index => subgroupId.rem(down * across * along);

/** Adds the subgroup's share of the product of the two tiles. */
function* multiplied(plan: StagedPlan, { wTile, xTile }: Stage, before: Sums): ShaderBlock<Sums> {
  const { rows, tokens, slices, down, across, along, width } = plan;
  const [group, stride, depth] = [groupOf(plan), pitchOf(plan), (slices * portionOf(plan)) / along];
  const cornerAt = (line: Index): Index => line.mul(stride).add(group.div(down * across).mul(depth));
  const ofW = cornerAt(group.rem(down).mul(rows / down));
  const ofX = cornerAt(
    group
      .div(down)
      .rem(across)
      .mul(tokens / across),
  );
  const sums = before.map((band) => [...band]);
  for (let column = 0; column < depth; column += SIDE) {
    const lefts = yield* unroll(sums.length, (band) =>
      loadFragment(fragment('left', f16, SIDE, SIDE), wTile.offset(plus(ofW, band * SIDE * stride + column)), {
        stride,
      }),
    );
    for (let block = 0; block < tokens / across / width; block++) {
      const from = xTile.offset(plus(ofX, block * width * stride + column));
      const right = yield* loadFragment(fragment('right', f16, SIDE, width), from, { stride, order: 'column-major' });
      for (const [i, band] of sums.entries())
        band[block] = yield* multiplyFragments(lefts[i] as (typeof lefts)[number], right, band[block] as Sums[0][0]);
    }
  }
  return sums;
}

/** Each subgroup's fragments pass through workgroup memory one at a time, where those of different columns are added. */
function* finishAll(plan: StagedPlan, handles: Named, sums: Sums): ShaderBlock<void> {
  const { invocations, rows, tokens, down, across, along, width, part } = plan;
  const [{ m, n }, together, matrices] = [handles['sizes'] as Sizes, sumsTogether(part), part.matrices.length];
  const [area, count] = [SIDE * width, m.div(rowsTogether(part.hook))];
  const layer = down * across * area;
  const exchange = yield* workgroupMemory(array(f32, along * layer), { label: 'exchange', uninitialized: true });
  yield* each(sums, (fragments, band) =>
    each(fragments, function* (own, block) {
      yield* barrier();
      yield* storeFragment(exchange.offset(groupOf(plan).mul(area)), own, { stride: SIDE, order: 'column-major' });
      yield* barrier();
      yield* forRange({ from: localIndex, to: layer / together, step: invocations }, (task) => {
        const at = task.mul(together);
        const column = at
          .div(down * area)
          .mul(tokens / across)
          .add(plus(at.div(SIDE).rem(width), block * width));
        const row = at
          .div(area)
          .rem(down)
          .mul(rows / down)
          .add(plus(at.rem(SIDE), band * SIDE));
        const token = workgroupId.x.mul(tokens).add(column);
        const group = workgroupId.y.mul(rows / together).add(row.div(together));
        return when(token.lt(n).and(group.lt(count)), function* () {
          const scale = (handles['scales'] as Exp<ArrayType<'f32'>> | undefined)?.at(token);
          const totals = yield* unroll([matrices, together / matrices], function* (matrix, i) {
            const parts = yield* unroll(along, (z) => exchange.at(plus(at, z * layer + i * matrices + matrix)).load());
            const total = parts.reduce((a, b) => a.add(b));
            return scale?.mul(total) ?? total;
          });
          const place = { token: workgroupId.z.mul(n).add(token), rows: rowsOf(part.hook, group), m };
          yield* finish(part, handles, totals.flat(), place);
        });
      });
    }),
  );
}

export const stagedKernel = memoised((plan: StagedPlan) => {
  const { invocations, rows, tokens, offsets, slices, stages, down, across, width, part } = plan;
  const [pitch, portion, matrices] = [pitchOf(plan), portionOf(plan), part.matrices.length];
  const [phases, inPiece] = [times(plan.piece / portion, (phase) => phase), offsets.length / portion];
  const bindings = productBindings(plan, array(vec(4, u32)));

  return kernel({ name: 'staged_matmul', workgroup: [invocations], bindings }, function* (handles: Named) {
    const sizes = handles['sizes'] as Sizes;
    const first = yield* define(workgroupId.z.mul(sizes.share), { label: 'first' });
    const end = yield* define(first.add(sizes.share).min(sizes.steps), { label: 'end' });
    // The second stage is multiplied once before it is filled, so it starts as zeros.
    const tiles = yield* unroll(stages, function* (stage): ShaderBlock<Stage> {
      const uninitialized = stage === 0;
      return {
        wTile: yield* workgroupMemory(array(f16, rows * pitch), { label: 'wTile', uninitialized }),
        xTile: yield* workgroupMemory(array(f16, tokens * pitch), { label: 'xTile', uninitialized }),
      };
    });
    const stageOf = (phase: number): Stage => tiles[phase % stages] as Stage;
    const valuesOf = yield* valueReader(plan, false);
    const activations = activationsOf(plan, handles);

    // The rows that a hook takes together are neighbours in the tile. Those past the last repeat it, and are not stored.
    const [slice, atOnce, paired] = [localIndex.rem(slices), invocations / slices, rowsTogether(part.hook)];
    const lines = times(rows / atOnce / matrices, (i) => plus(localIndex.div(slices), i * atOnce)).flatMap((line) => {
      const group = workgroupId.y.mul(rows / sumsTogether(part)).add(line.div(paired));
      const [even, odd] = rowsOf(part.hook, group.min(sizes.m.div(paired).sub(1)));
      const row = odd === undefined ? even : line.rem(2).eq(0).select(even, odd);
      return part.matrices.map(({ id }, matrix) => ({ id, row, start: plus(line.mul(matrices), matrix).mul(pitch) }));
    });
    const own = times(plan.piece / offsets.length, (i) => plus(slice, i * slices));
    const pieces = { lines, offsets, own, count: own.length * slices };
    // A step's loads are in groups: the weights, and then each phase's activations.
    const groups = [0, ...phases.map((phase) => phase + 1)];
    const loadsAt = (step: Index, which: readonly number[]): Shader<Exp[][][]> =>
      each(which, (group) =>
        group === 0
          ? loaded(piecesAt(plan, handles, pieces, step))
          : unroll(1, () => activations.load(step, group - 1) as Shader<Exp[]>),
      );
    // With two stages the loads are spread over the phases, since loads of fragments would queue behind a burst of them.
    const dueAt = (group: number): number => (stages === 1 ? 0 : group === 0 ? 1 : 2 * Math.floor((group - 1) / 2));
    const settled = (loads: Exp[][][]): Shader<Exp[][][]> => each(loads, (group) => arrived(group, sizes.n.gt(0)));

    const zero = make(fragment('result', f32, SIDE, width));
    const initial = {
      loads: yield* settled(yield* loadsAt(first, groups)),
      sums: times(rows / down / SIDE, () => times(tokens / across / width, () => zero)) as Sums,
    };
    const last = yield* fold({ from: first, to: end, label: 'step' }, initial, function* (before, step) {
      const [next, loads] = [step.add(1), [...before.loads]];
      const weights = piecesAt(plan, handles, pieces, step, before.loads[0]);
      let { sums } = before;
      for (const phase of phases) {
        const due = groups.filter((group) => dueAt(group) === phase);
        if (due.length > 0) {
          const kept = due.map((group) => before.loads[group] as Exp[][]);
          const started = yield* choose(next.lt(end), () => loadsAt(next, due), kept);
          due.forEach((group, i) => (loads[group] = started[i] as Exp[][]));
        }
        if (stages === 2) sums = yield* multiplied(plan, stageOf(phase + 1), sums);
        const halves = yield* unroll(lines.length, function* (line) {
          const piece = weights[line * own.length + Math.floor(phase / inPiece)] as DecodedWeights;
          const values = yield* valuesOf(piece, (member) => Math.floor(member / portion) === phase % inPiece);
          return yield* unroll(portion / 4, (i) =>
            define(make(vec(4, f32), ...values.slice(4 * i, 4 * i + 4)).to(f16)),
          );
        });
        const { wTile, xTile } = stageOf(phase);
        if (stages === 1) yield* barrier();
        yield* each(lines, ({ start }, line) =>
          each(halves[line] ?? [], (four, i) =>
            wTile.wide(placeOf(plan, start, slice, make(u32, i >> 1), i % 2), 4).store(four),
          ),
        );
        yield* activations.store(before.loads[phase + 1]?.[0] as Words[], xTile);
        yield* barrier();
        if (stages === 1) sums = yield* multiplied(plan, stageOf(phase), sums);
      }
      // A driver that unrolls the loop would else have the next step wait for these only after it has started its own.
      return { loads: stages === 2 ? yield* settled(loads) : loads, sums };
    });
    yield* finishAll(plan, handles, stages === 2 ? yield* multiplied(plan, stageOf(1), last.sums) : last.sums);
  });
});

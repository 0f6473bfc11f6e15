/**
 * The matrix-vector product, for one token a workgroup. Each invocation keeps the activations of one piece in registers
 * while the workgroup's rows stream past, and adds each row's dot product to a table in workgroup memory, which is
 * summed at the end. Several projections share a dispatch, each with a range of the workgroups.
 */
import { type BlockType, type DecodedWeights, weightRows, type WeightRows } from '../../../formats/index.js';
import {
  array,
  type ArrayType,
  barrier,
  choose,
  define,
  type Exp,
  f32,
  fold,
  forRange,
  input,
  kernel,
  localIndex,
  make,
  memoised,
  type Ref,
  Shader,
  type ShaderBlock,
  struct,
  u32,
  uniform,
  unroll,
  vec,
  when,
  workgroupId,
  workgroupMemory,
} from '../../../index.js';
import { type Packet, type PacketWidth, plus, times, widthFor } from '../../common/packet.js';
import { arrived } from '../../common/prefetch.js';
import { inverseRms, squares } from '../../model/norm.js';
import { loadOrderOf, readAt } from './activations.js';
import { type Dot, floatDot, INT8_GROUP, int8Dot } from './dots.js';
import { rowsOf, rowsTogether } from '../hook.js';
import { firstColumn, loaded, quantReader, type QuantReader } from './pieces.js';
import { finish, finishBindings, type Named, type PartPlan, sumsTogether } from '../plan.js';
import { type MatvecTiling, tableOf } from '../tiling.js';

type Index = Exp<'u32'>;
type Real = Exp<'f32'>;

/** All that a kernel is specialised on. */
export interface RowsPlan extends Required<Omit<MatvecTiling, 'piece'>> {
  readonly parts: readonly PartPlan[];
  /** For each type, the columns of a piece, from its first. */
  readonly offsets: Readonly<Partial<Record<BlockType, readonly number[]>>>;
  /** For each type, a power of two that divides the bytes of a row. */
  readonly alignments: Readonly<Partial<Record<BlockType, number>>>;
  /** Whether a row has exactly one piece for each invocation. */
  readonly isOnePass: boolean;
  readonly input: 'f32' | 'f16';
  readonly norm: boolean;
  readonly int8: boolean;
}

/** How many activations one load takes. */
export const xWidth = ({ offsets }: RowsPlan): PacketWidth =>
  widthFor(...Object.values(offsets).map(({ length }) => length));

export const packetsOf = (element: 'f32' | 'f16', width: PacketWidth): ArrayType<Packet> =>
  array(width === 1 ? element : vec(width, element)) as ArrayType<Packet>;

/** How many rows, or pairs of rows, a workgroup takes of each matrix. */
export const groupsOf = (rows: number, part: PartPlan): number => Math.ceil(rows / sumsTogether(part));

interface Context {
  readonly plan: RowsPlan;
  readonly handles: Named;
  readonly k: Index;
  readonly add: (line: Index | number, value: Real) => Shader<void>;
  /** The first of the norm's lines. */
  readonly normLine: number;
}

/** Loads a piece's activations, and does all the work on them that rows share. */
function* prepare(
  { plan, handles, k, add, normLine }: Context,
  weights: BlockType,
  column: Index,
  { rotation }: WeightRows,
  like: DecodedWeights,
  { quantsOf, sumsSquares }: { readonly quantsOf: QuantReader; readonly sumsSquares: boolean },
): ShaderBlock<Dot> {
  const [offsets, width] = [plan.offsets[weights] as readonly number[], xWidth(plan)];
  const { turn, arranged } = loadOrderOf(offsets, width, rotation);
  const [x, gain] = [handles['x'], handles['gain']] as [Exp<ArrayType<Packet>>, Exp<ArrayType<Packet>> | undefined];
  const start = workgroupId.y.mul(k).add(column);
  const [raw, gains] = [readAt(x, width, start, offsets, turn), gain && readAt(gain, width, column, offsets, turn)];
  const gained = arranged(raw.map((value, i) => gains?.[i]?.mul(value) ?? value));
  const xs = yield* unroll(raw.length, (i) => define(gained[i] as Real));
  if (sumsSquares)
    for (const [i, square] of squares.entries())
      yield* add(
        normLine + i,
        raw.map((value) => square(value) as Real).reduce((a, b) => a.add(b)),
      );
  if (!plan.int8) return yield* floatDot(xs, like.subBlocks, quantsOf);
  const groupOf = (member: number): Real[] =>
    offsets[INT8_GROUP - 1] === INT8_GROUP - 1
      ? xs.slice(member, member + INT8_GROUP)
      : readAt(
          x,
          width,
          start.sub(start.rem(INT8_GROUP)),
          times(INT8_GROUP, (i) => (offsets[member] as number) + i),
        );
  return yield* int8Dot({ weights, offsets }, xs, groupOf, like.subBlocks, quantsOf);
}

/** The most words of one round's loads. With the next round's and the activations, they fit 128 registers. */
const MOST_WORDS = 36;

const wordsIn = (loads: readonly Exp[]): number =>
  loads.reduce((sum, { type }) => sum + (type === vec(4, u32) ? 4 : type === vec(2, u32) ? 2 : 1), 0);

/** Adds to the table the products of those of a part's matrices that have one type. */
function* accumulate(
  context: Context,
  part: PartPlan,
  weights: BlockType,
  first: Index,
  count: Index,
): ShaderBlock<void> {
  const { plan, handles, k, add } = context;
  const [offsets, groups, together] = [
    plan.offsets[weights] as readonly number[],
    groupsOf(plan.rows, part),
    rowsTogether(part.hook),
  ];
  const matrices = [...part.matrices.entries()].filter(([, matrix]) => matrix.weights === weights);
  const options = {
    quantsOf: yield* quantReader(weights, plan.invocations),
    sumsSquares: plan.norm && weights === part.matrices[0]?.weights,
  };

  function* pass(piece: Index): ShaderBlock<void> {
    const column = yield* define(firstColumn(piece, offsets), { label: 'column' });
    const rows = weightRows(weights, { columns: k, alignment: plan.alignments[weights] as number }, column, offsets);
    const wordsOf = (id: number): Exp<ArrayType<'u32'>> => handles[`w${id}`] as Exp<ArrayType<'u32'>>;
    const like = rows.at(wordsOf(matrices[0]?.[1].id as number), first);
    const rowsAtOnce = Math.min(plan.atOnce, MOST_WORDS / wordsIn(like.loads));
    const most = Math.max(1, Math.floor(rowsAtOnce / together / matrices.length));
    const size = plan.unroll ? 1 : (times(most, (i) => i + 1).findLast((each) => groups % each === 0) as number);
    const [rounds, depth] = [groups / size, plan.unroll ? most : plan.prefetch ? 1 : 0];
    const linesAt = (round: Index): { id: number; row: Index; line: Index }[] =>
      times(size, (i) => plus(round.mul(size), i)).flatMap((group) => {
        // Rows past the last repeat it, and are not stored.
        const own = rowsOf(part.hook, first.add(group).min(count.sub(1)));
        return matrices.flatMap(([matrix, { id }]) =>
          own.map((row, i) => ({ id, row, line: plus(group.mul(sumsTogether(part)), matrix * together + i) })),
        );
      });
    const runsAt = (round: Index, loads?: readonly Exp[][]): DecodedWeights[] =>
      linesAt(round).map(({ id, row }, i) => rows.at(wordsOf(id), row, loads?.[i]));
    const load = (round: Index): Shader<Exp[][]> => loaded(runsAt(round));

    // The first weights are on their way while the activations are prepared.
    const ahead = yield* unroll(Math.min(depth, rounds), (round) => load(make(u32, round)));
    const dot = yield* prepare(context, weights, column, rows, like, options);
    function* multiply(round: Index, loads: readonly Exp[][]): ShaderBlock<void> {
      const runs = runsAt(round, loads);
      const dots = yield* unroll(runs.length, (i) => dot((runs[i] as DecodedWeights).subBlocks));
      for (const [i, { line }] of linesAt(round).entries()) yield* add(line, dots[i] as Real);
    }
    if (plan.unroll)
      return void (yield* unroll(rounds, function* (round) {
        yield* multiply(make(u32, round), ahead[round] as Exp[][]);
        if (round + depth < rounds) ahead.push(yield* load(make(u32, round + depth)));
      }));
    const initial = yield* arrived(ahead[0] ?? [], first.lt(count));
    yield* fold({ to: rounds, label: 'round' }, initial, function* (carried, round) {
      const next = plan.prefetch ? yield* choose(round.add(1).lt(rounds), () => load(round.add(1)), carried) : [];
      yield* multiply(round, plan.prefetch ? carried : yield* load(round));
      return next;
    });
  }

  const pieces = { from: localIndex, to: k.div(offsets.length), step: plan.invocations, label: 'piece' };
  yield* plan.isOnePass ? pass(localIndex) : forRange(pieces, pass);
}

const sumOf = (memory: Ref<ArrayType<'f32'>>, first: Index, count: number, stride: number): Shader<Real> =>
  Shader.gen(function* () {
    return (yield* unroll(count, (i) => memory.at(plus(first, i * stride)).load())).reduce((a, b) => a.add(b));
  });

export const byRowsKernel = memoised((plan: RowsPlan) => {
  const { invocations, parts, norm } = plan;
  const sumLines = parts.map((part) => groupsOf(plan.rows, part) * sumsTogether(part));
  const normLine = Math.max(...sumLines);
  const isWrittenOnce = plan.isOnePass && sumLines.every((count) => count === normLine);
  const lines = normLine + (norm ? squares.length : 0);
  const { segments, pitch } = tableOf(invocations, lines);
  const heights = Object.fromEntries(parts.map((_, i) => [`m${i}`, u32]));
  const bindings = {
    sizes: uniform(struct({ k: u32, epsilon: f32, ...heights }, { label: 'Sizes' })),
    x: input(packetsOf(plan.input, xWidth(plan))),
    ...(norm && { gain: input(packetsOf(f32, xWidth(plan))) }),
    ...Object.fromEntries(parts.flatMap(({ matrices }) => matrices.map(({ id }) => [`w${id}`, input(array(u32))]))),
    ...finishBindings(parts),
  };

  const hints = { early: Object.keys(bindings).filter((name) => /^(w\d+|gain)$/.test(name)) };

  return kernel({ name: 'matvec', workgroup: [invocations], bindings, hints }, function* (handles) {
    const { k, epsilon } = handles.sizes;
    const table = yield* workgroupMemory(array(f32, lines * pitch), {
      label: 'partials',
      uninitialized: isWrittenOnce,
    });
    const totals = yield* workgroupMemory(array(f32, lines * segments), { label: 'totals', uninitialized: true });
    const add: Context['add'] = (line, value) => {
      const place = table.at(localIndex.add(typeof line === 'number' ? line * pitch : line.mul(pitch)));
      return isWrittenOnce ? place.store(value) : place.addAssign(value);
    };

    function* project(part: PartPlan, m: Index, workgroup: Index): ShaderBlock<void> {
      const [groups, count] = [groupsOf(plan.rows, part), m.div(rowsTogether(part.hook))];
      const first = workgroup.mul(groups);
      for (const weights of new Set(part.matrices.map(({ weights }) => weights)))
        yield* accumulate({ plan, handles, k, add, normLine }, part, weights, first, count);
      yield* barrier();
      yield* forRange({ from: localIndex, to: lines * segments, step: invocations }, function* (task) {
        const start = task.div(segments).mul(pitch).add(task.rem(segments));
        yield* totals.at(task).store(yield* sumOf(table, start, invocations / segments, segments));
      });
      yield* barrier();
      yield* forRange({ from: localIndex, to: count.sub(first).min(groups), step: invocations }, function* (group) {
        const linesFrom = (line: Index, length: number): Shader<Real[]> =>
          unroll(length, (i) => sumOf(totals, plus(line, i).mul(segments), segments, 1));
        const sums = yield* linesFrom(group.mul(sumsTogether(part)), sumsTogether(part));
        const [clamped, scaled] = yield* linesFrom(make(u32, normLine), lines - normLine);
        const normalise = norm ? inverseRms(clamped as Real, scaled as Real, k.to(f32), epsilon) : undefined;
        const at = { token: workgroupId.y, rows: rowsOf(part.hook, first.add(group)), m };
        yield* finish(
          part,
          handles,
          sums.map((sum) => (normalise?.(sum) ?? sum) as Real),
          at,
        );
      });
    }

    function* from(position: number, workgroup: Index): ShaderBlock<void> {
      const [part, m] = [parts[position] as PartPlan, handles.sizes.field(`m${position}` as 'k')];
      if (position === parts.length - 1) return yield* project(part, m, workgroup);
      const perWorkgroup = groupsOf(plan.rows, part) * rowsTogether(part.hook);
      const count = m.add(perWorkgroup - 1).div(perWorkgroup);
      yield* when(
        workgroup.lt(count),
        () => project(part, m, workgroup),
        () => from(position + 1, workgroup.sub(count)),
      );
    }
    yield* from(0, workgroupId.x);
  });
});

/** The inner loops of the matrix-vector product: rows of one type stream past a piece's activations, round by round. */
import {
  blockLevels,
  type BlockType,
  type DecodedWeights,
  type SubBlock,
  weightRows,
  type WeightRows,
  workgroupWeights,
} from '../../../formats/index.js';
import {
  array,
  type ArrayType,
  barrier,
  choose,
  define,
  type Exp,
  fold,
  forRange,
  localIndex,
  make,
  type Ref,
  Shader,
  type ShaderBlock,
  u32,
  unroll,
  vec,
  workgroupId,
} from '../../../index.js';
import {
  each,
  type Index,
  type Packet,
  type PacketWidth,
  plus,
  type Real,
  times,
  widthFor,
} from '../../common/packet.js';
import { arrived } from '../../common/prefetch.js';
import { squares } from '../../model/norm.js';
import { loadOrderOf, readAt } from './activations.js';
import { hasSmallFloats, type Lookup, type QuantReader, smallFloatDot } from './codebook.js';
import { type Dot, floatDot, INT8_GROUP, int8Dot, subnormalDot } from './dots.js';
import { rowsOf, rowsTogether } from '../hook.js';
import { firstColumn, isUnderFourBits, loaded } from './pieces.js';
import { type Named, type PartPlan, sumsTogether } from '../plan.js';
import { drainRing, fillRing, ownPiece, skewOf } from './ring.js';
import { type Ring, STAGE_ROWS, STAGES } from '../ring.js';
import { type MatvecTiling } from '../tiling.js';

/** All that a kernel is specialised on. */
export interface RowsPlan extends Required<Omit<MatvecTiling, 'piece'>> {
  readonly parts: readonly PartPlan[];
  /** For each type, the columns of a piece, from its first. */
  readonly offsets: Readonly<Partial<Record<BlockType, readonly number[]>>>;
  /** For each type, a power of two that divides the bytes of a row. */
  readonly alignments: Readonly<Partial<Record<BlockType, number>>>;
  /** Whether a row has exactly one piece for each invocation. */
  readonly isOnePass: boolean;
  /** Present if the weights pass through workgroup memory. */
  readonly ring: Ring | undefined;
  /** Whether the last round follows the loop, so that the others prefetch without a branch, which Vulkan's compiler moves to their end. */
  readonly peels: boolean;
  /** The widest type whose subnormals the device is known to keep. */
  readonly subnormals: 'f32' | 'f16' | undefined;
  readonly lookup: Lookup;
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

/** Whether a type's codebook is done without. */
export const takesHalves = ({ int8, subnormals }: RowsPlan, weights: BlockType): boolean =>
  !int8 && subnormals !== undefined && hasSmallFloats(weights);

export interface Context {
  readonly plan: RowsPlan;
  readonly handles: Named;
  readonly k: Index;
  /** Which of each `period` rows of the ring the workgroup takes. */
  readonly phase: Index;
  readonly ring: Ref<ArrayType<'u32'>> | undefined;
  readonly readers: ReadonlyMap<BlockType, QuantReader>;
  readonly add: (line: Index | number, value: Real) => Shader<void>;
  /** The first of the norm's lines. */
  readonly normLine: number;
}

/** Loads a piece's activations, and does all the work on them that rows share. */
function* prepare(
  { plan, handles, k, add, normLine }: Context,
  weights: BlockType,
  column: Index,
  { rotation }: Pick<WeightRows, 'rotation'>,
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
  if (takesHalves(plan, weights)) return yield* smallFloatDot(xs, like.subBlocks);
  // Taking a zero out through the activations' sum costs accuracy, and is worth it only under four bits a weight.
  const { offset, zero } = like.subBlocks[0] as SubBlock;
  if (!plan.int8 && plan.subnormals !== undefined && (offset !== undefined || (zero > 0 && isUnderFourBits(weights))))
    return yield* subnormalDot(xs, like.subBlocks, plan.subnormals);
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
export function* accumulate(
  context: Context,
  part: PartPlan,
  weights: BlockType,
  first: Index,
  count: Index,
): ShaderBlock<void> {
  const { plan, handles, k, phase, add } = context;
  const [offsets, groups, together] = [
    plan.offsets[weights] as readonly number[],
    groupsOf(plan.rows, part),
    rowsTogether(part.hook),
  ];
  const matrices = [...part.matrices.entries()].filter(([, matrix]) => matrix.weights === weights);
  const options = {
    quantsOf: context.readers.get(weights) as QuantReader,
    sumsSquares: plan.norm && weights === part.matrices[0]?.weights,
  };

  const wordsOf = (id: number): Exp<ArrayType<'u32'>> => handles[`w${id}`] as Exp<ArrayType<'u32'>>;
  /** How many groups fit so many rows at once. */
  const groupsIn = (rows: number): number =>
    Math.max(1, Math.floor(Math.min(plan.atOnce, rows) / together / matrices.length));
  /** Groups past the last repeat it, and are not stored. */
  const rowsIn = (group: Index): { words: Exp<ArrayType<'u32'>>; row: Index; line: Index }[] =>
    matrices.flatMap(([matrix, { id }]) =>
      rowsOf(part.hook, first.add(group).min(count.sub(1))).map((row, i) => ({
        words: wordsOf(id),
        row,
        line: plus(group.mul(sumsTogether(part)), matrix * together + i),
      })),
    );
  /** The rows of each round, and what multiplies them. A round has at most `most` groups. */
  function roundsOf(most: number) {
    const size = times(most, (i) => i + 1).findLast((each) => groups % each === 0) as number;
    const rowsAt = (round: Index): ReturnType<typeof rowsIn> =>
      times(size, (i) => plus(round.mul(size), i)).flatMap(rowsIn);
    function* multiply(
      add: Context['add'],
      dot: Dot,
      round: Index,
      runs: readonly DecodedWeights[],
    ): ShaderBlock<void> {
      const dots = yield* unroll(runs.length, (i) => dot((runs[i] as DecodedWeights).subBlocks));
      for (const [i, { line }] of rowsAt(round).entries()) yield* add(line, dots[i] as Real);
    }
    return { rounds: groups / size, size, rowsAt, multiply };
  }

  function* throughRegisters(piece: Index): ShaderBlock<void> {
    const column = yield* define(firstColumn(piece, offsets), { label: 'column' });
    const rows = weightRows(weights, { columns: k, alignment: plan.alignments[weights] as number }, column, offsets);
    const like = rows.at(wordsOf(matrices[0]?.[1].id as number), first);
    yield* each(rows.rotation?.masks ?? [], (mask) => define(mask));
    const most = groupsIn(MOST_WORDS / wordsIn(like.loads));
    const { rounds, rowsAt, multiply } = roundsOf(plan.unroll ? 1 : most);
    // Vulkan's compiler moves a round's loads to its end, unless a barrier follows them. That pays for the longest pieces.
    const isFenced = plan.peels && plan.isOnePass && offsets.length > 32;
    const depth = plan.unroll ? most : plan.prefetch ? 1 : 0;
    const runsAt = (round: Index, loads?: readonly Exp[][]): DecodedWeights[] =>
      rowsAt(round).map(({ words, row }, i) => rows.at(words, row, loads?.[i]));
    const load = (round: Index): Shader<Exp[][]> => loaded(runsAt(round), isFenced ? 'ahead' : undefined);

    // The first weights are on their way while the activations are prepared.
    const ahead = yield* unroll(Math.min(depth, rounds), (round) => load(make(u32, round)));
    const dot = yield* prepare(context, weights, column, rows, like, options);
    if (plan.unroll)
      return void (yield* unroll(rounds, function* (round) {
        yield* multiply(add, dot, make(u32, round), runsAt(make(u32, round), ahead[round]));
        if (round + depth < rounds) ahead.push(yield* load(make(u32, round + depth)));
      }));
    const initial = yield* arrived(ahead[0] ?? [], first.lt(count));
    const looped = plan.peels ? rounds - 1 : rounds;
    const last = yield* fold({ to: looped, label: 'round' }, initial, function* (carried, round) {
      const following = (): Shader<Exp[][]> => load(round.add(1));
      const next = plan.prefetch
        ? yield* plan.peels ? following() : choose(round.add(1).lt(rounds), following, carried)
        : [];
      if (isFenced) yield* barrier();
      yield* multiply(add, dot, round, runsAt(round, plan.prefetch ? carried : yield* load(round)));
      return next;
    });
    if (plan.peels) yield* multiply(add, dot, make(u32, looped), runsAt(make(u32, looped), last));
  }

  const [{ invocations, isOnePass }, columns] = [plan, plan.invocations * offsets.length];
  function* throughRing(memory: Ref<ArrayType<'u32'>>, pass: Index): ShaderBlock<void> {
    const own = yield* define(firstColumn(ownPiece(weights, offsets.length, invocations), offsets), {
      label: 'column',
    });
    const [sizes, length] = [plan.ring as Ring, isOnePass ? make(u32, columns) : k];
    const place = { ring: sizes, weights, k: length, start: phase.mul(length).add(pass.mul(columns)) };
    const pieces = workgroupWeights(weights, skewOf(place).add(own), offsets);
    // Only one round is in registers.
    const { rounds, size, multiply } = roundsOf(
      groupsIn(Math.min(STAGE_ROWS, (2 * MOST_WORDS) / wordsIn(pieces.zeros.loads))),
    );
    const stream = { ...place, memory, invocations, rounds, groups: size, rowsIn };
    // Invocations past the row's end keep up with the barriers, and add nothing.
    const column = pass.mul(columns).add(own);
    const inside = <T extends 'u32' | 'f32'>(value: Exp<T>): Exp<T> =>
      isOnePass ? value : column.lt(k).select(value, make(value.type));
    const addInside: Context['add'] = (line, value) => add(line, inside(value));
    // The activations' loads queue behind the copies. Where arithmetic is the limit, it pays to start it a stage sooner.
    const isEager = offsets.length > 32 || blockLevels(weights) !== undefined || rounds <= STAGES;
    const before = isEager ? 1 : STAGES;
    yield* fillRing(stream, 0, before);
    const dot = yield* prepare({ ...context, add: addInside }, weights, inside(column), pieces, pieces.zeros, options);
    yield* fillRing(stream, before, STAGES);
    yield* drainRing(stream, pieces, (round, runs) => multiply(addInside, dot, round, runs));
  }

  const { ring } = context;
  if (ring === undefined) {
    const pieces = { from: localIndex, to: k.div(offsets.length), step: invocations, label: 'piece' };
    yield* isOnePass ? throughRegisters(localIndex) : forRange(pieces, throughRegisters);
  } else {
    const passes = { to: k.add(columns - 1).div(columns), label: 'pass' };
    yield* isOnePass ? throughRing(ring, make(u32, 0)) : forRange(passes, (pass) => throughRing(ring, pass));
  }
}

/**
 * Streams rows of weights through workgroup memory. The copies are whole and aligned whatever the block's size, hold no
 * registers while they are under way, and leave each invocation to read its piece at addresses that need no bounds checks.
 */
import { blockSize, type BlockType, type DecodedWeights, type WorkgroupWeights } from '../../../formats/index.js';
import {
  type ArrayType,
  barrier,
  commitCopies,
  copyAsync,
  type Exp,
  forRange,
  localIndex,
  make,
  type Ref,
  type ShaderBlock,
  u32,
  unroll,
  waitCopies,
  when,
} from '../../../index.js';
import { each, type Index, plus } from '../../common/packet.js';
import { pitchOf, STAGES, wordsOf } from '../ring.js';

/** One pass over some rows: the same `columns` of each. */
export interface Stream {
  readonly memory: Ref<ArrayType<'u32'>>;
  readonly invocations: number;
  readonly weights: BlockType;
  /** The words of one copy. */
  readonly unit: number;
  readonly columns: number;
  readonly k: Index;
  readonly pass: Index;
  readonly rounds: number;
  /** The rows that a round takes. */
  rowsAt(round: Index): readonly { readonly words: Exp<ArrayType<'u32'>>; readonly row: Index }[];
}

function stageOf({ memory, weights, columns }: Stream, round: Index, rows: number, row: number): Stream['memory'] {
  return memory.offset(plus(round.rem(STAGES).mul(rows), row).mul(pitchOf(weights, columns)));
}

/** Starts a round's copies, if there is such a round. Past a row's end, they repeat its last words. */
function* copy(stream: Stream, round: Index): ShaderBlock<void> {
  const { invocations, weights, unit, columns, k, pass, rounds } = stream;
  const [{ elements, bytes }, copies] = [blockSize(weights), pitchOf(weights, columns) / unit];
  const inRow = k
    .div(elements)
    .mul(bytes)
    .div(4 * unit);
  yield* unroll(Math.ceil(copies / invocations), (i) => {
    const [own, rows] = [plus(localIndex, i * invocations), stream.rowsAt(round)];
    const from = pass
      .mul(wordsOf(weights, columns) / unit)
      .add(own)
      .min(inRow.sub(1));
    return when(round.lt(rounds).and(own.lt(copies)), () =>
      each(rows, ({ words, row }, j) => {
        const to = stageOf(stream, round, rows.length, j).offset(own.min(copies - 1).mul(unit));
        return copyAsync(to, words.offset(row.mul(inRow).add(from).mul(unit)), { count: unit });
      }),
    );
  });
  yield* commitCopies();
}

/** Starts the copies of the first rounds. */
export const fillRing = (stream: Stream): ShaderBlock<unknown> =>
  unroll(STAGES, (round) => copy(stream, make(u32, round)));

/** Runs every round, on the pieces of its rows. The whole workgroup must reach it. */
export const drainRing = (
  stream: Stream,
  pieces: WorkgroupWeights,
  body: (round: Index, rows: readonly DecodedWeights[]) => ShaderBlock<void>,
): ShaderBlock<unknown> =>
  forRange({ to: stream.rounds, label: 'round' }, function* (round) {
    const { length } = stream.rowsAt(round);
    yield* waitCopies(STAGES - 1);
    yield* barrier();
    const rows = yield* unroll(length, (row) => pieces.load(stageOf(stream, round, length, row)));
    // The stage is now in registers, so it is filled again while they are multiplied.
    yield* barrier();
    yield* copy(stream, round.add(STAGES));
    yield* body(round, rows);
  });

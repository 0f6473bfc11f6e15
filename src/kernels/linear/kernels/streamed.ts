/**
 * Streams a tile product's weights through workgroup memory. Blocks that are not whole 16 bytes take many narrow loads, and
 * the L1 cache serves each a row at a time. Async copies bring the aligned 16-byte chunks that cover a step instead.
 * A subgroup copies only its own rows, so it never waits for another. Lengths are in words.
 */
import { blockSize, type DecodedWeights, workgroupWeights } from '../../../formats/index.js';
import {
  type Abilities,
  array,
  type ArrayType,
  barrier,
  commitCopies,
  copyAsync,
  type Exp,
  localIndex,
  type Shader,
  type ShaderBlock,
  u32,
  unroll,
  waitCopies,
  when,
  workgroupMemory,
} from '../../../index.js';
import { each, type Index, plus, times, widthFor } from '../../common/packet.js';
import type { Named } from '../plan.js';
import { wordsOf } from '../ring.js';
import type { LinearTiling, ProductShape } from '../tiling.js';
import { firstColumn } from './pieces.js';
import { type Line, type Pieces, type ProductPlan, type Sizes, weightsIn } from './products.js';

/** The piece that is streamed, and the stages of activations that leave room for it. More only take from the L1 cache. */
export const [STREAMED_PIECE, STREAMED_STAGES] = [128, 2];

/** The invocations of a subgroup, those that decode a row, and those that copy it. */
const [SUBGROUP, SHARERS, COPIERS] = [32, 4, 8];
const DEPTH = SHARERS * STREAMED_PIECE;

/** A row has a chunk to spare, since decoding may read the word after it. An odd number spreads the rows over the banks. */
const pitchOf = (chunks: number): number => 4 * ((chunks + 1) | 1);

/** The chunks that cover a step of a row, or undefined where the weights go straight to registers. */
export function chunksOf(
  { m, k, weights }: Pick<ProductShape, 'm' | 'k' | 'weights'>,
  { rows, tokens, piece }: Pick<LinearTiling, 'rows' | 'tokens' | 'piece'>,
  { tileInvocations, limits }: Abilities,
): number | undefined {
  const [inRow, inStep] = [wordsOf(weights, k), wordsOf(weights, DEPTH)];
  const chunks = Math.ceil((inStep + 4 - widthFor(inRow, inStep)) / 4);
  const gains = tileInvocations === 128 && piece === STREAMED_PIECE && blockSize(weights).bytes % 16 !== 0;
  const isWhole = inRow % 1 === 0 && (m * inRow) % 4 === 0 && m * inRow >= 4 * chunks;
  // The rest is for a codebook, barriers and alignment.
  const bytes = 4 * (rows + 2) * pitchOf(chunks) + 2 * STREAMED_STAGES * tokens * DEPTH + 4096;
  return gains && isWhole && bytes <= limits.workgroupMemory ? chunks : undefined;
}

export interface Stream {
  /** Starts a step's copies. */
  copy(step: Index): ShaderBlock<unknown>;
  /** Waits for them, and loads the step's pieces line by line. The next step's may then start. */
  take(step: Index): ShaderBlock<DecodedWeights[]>;
}

/** `linesAt` gives the lines of the invocations whose index, over those that share a row, is `rank`. */
export function* streamed(
  plan: ProductPlan,
  chunks: number,
  handles: Named,
  { lines, offsets, own }: Pieces,
  linesAt: (rank: Index) => readonly Line[],
): ShaderBlock<Stream> {
  const [weights, { m, k }, pitch] = [weightsIn(plan), handles['sizes'] as Sizes, pitchOf(chunks)];
  const { elements, bytes } = blockSize(weights);
  const [inRow, alignment] = [k.div(elements).mul(bytes).div(4), widthFor(bytes / 4)];
  // Two more rows show that no load is out of bounds.
  const memory = yield* workgroupMemory(array(u32, (plan.rows + 2) * pitch), { label: 'wRows', uninitialized: true });
  const slotOf = (rank: Index, line: number) =>
    memory.offset(plus(rank, (line * plan.invocations) / SHARERS).mul(pitch));

  /** A row's first chunk, and the words from there to the step. The matrix's last steps are copied from further back. */
  function coverOf(row: Index, step: Index): { first: Index; skipped: Index } {
    const start = row.mul(inRow).add(step.mul(wordsOf(weights, DEPTH)));
    const first = start.div(4).min(m.mul(inRow).div(4).sub(chunks));
    const skipped = start.sub(first.mul(4)).min(4 * chunks);
    return { first, skipped: skipped.div(alignment).mul(alignment) };
  }

  const [rank, copier] = [localIndex.div(SHARERS), localIndex.rem(COPIERS)];
  const firstRank = localIndex.div(SUBGROUP).mul(SUBGROUP / SHARERS);
  const copied = times(COPIERS / SHARERS, (i) =>
    plus(firstRank.add(localIndex.rem(SUBGROUP).div(COPIERS)), (i * SUBGROUP) / COPIERS),
  ).flatMap((other) => linesAt(other).map((line, i) => ({ ...line, slot: slotOf(other, i) })));
  yield* when(localIndex.rem(SHARERS).eq(0), () =>
    unroll(lines.length, (line) =>
      slotOf(rank, line)
        .at(4 * chunks)
        .store(0),
    ),
  );

  return {
    *copy(step) {
      yield* unroll(Math.ceil(chunks / COPIERS), (i): Shader<unknown> => {
        const [chunk, left] = [plus(copier, i * COPIERS), chunks - i * COPIERS];
        const copies = each(copied, ({ id, row, slot }) => {
          const from = (handles[`w${id}`] as Exp<ArrayType<'u32'>>).offset(coverOf(row, step).first.add(chunk).mul(4));
          return copyAsync(slot.offset(chunk.min(chunks - 1).mul(4)), from, { count: 4, cache: 'all' });
        });
        return left < COPIERS ? when(copier.lt(left), copies) : copies;
      });
      yield* commitCopies();
    },
    *take(step) {
      const pieces = own.map((piece) => {
        const column = firstColumn(piece, offsets);
        // Those past k read the step's first block, and meet zeros in `x`.
        const inside = plan.ragged ? step.mul(DEPTH).add(column).lt(k).select(column, column.rem(elements)) : column;
        return workgroupWeights(weights, inside, offsets, { inOrder: true });
      });
      yield* waitCopies();
      yield* barrier('subgroup');
      const loaded = yield* each(lines, ({ row }, line) =>
        each(pieces, (piece) => piece.load(slotOf(rank, line).offset(coverOf(row, step).skipped))),
      );
      yield* barrier('subgroup');
      return loaded.flat();
    },
  };
}

/** How the invocations share a step of one factor, which is a cache line of k: which runs of 16 bytes each loads, and where in the tile it stores them. */
import { type Exp, localIndex } from '../../index.js';
import { type Index, plus, times } from '../common/packet.js';
import type { Factor } from './factors.js';
import { lineLength } from './tiling.js';

export type Run = Exp<'vec4<u32>'>;

/** A run of a matrix as it is stored, from the corner of a step. `piece` counts runs along its row. */
export interface Source {
  readonly row: Index;
  readonly piece: Index;
}

/** `exists` is absent if every invocation has one. */
export interface Target extends Source {
  readonly stage: Index | number;
  readonly exists: Exp<'bool'> | undefined;
}

/** A tile of one stage takes the second half of a step `later`, between the step's two products. */
export interface Route {
  readonly sources: readonly Source[];
  readonly now: readonly Target[];
  readonly later: readonly Target[];
  /** The loaded runs, in the order of `now` and then `later`. */
  readonly deal: (loaded: readonly Run[]) => readonly Run[];
}

const piecesInLine = lineLength / 8;
const half = piecesInLine / 2;

/** Neighbouring invocations take neighbouring runs. Where their runs differ by whole rows, they share their arithmetic. */
function spread(rows: number, across: number, invocations: number): Omit<Target, 'stage'>[] {
  return times(Math.ceil((rows * across) / invocations), (round) => {
    const before = round * invocations;
    const position = plus(localIndex, before % across);
    const row = plus(position.div(across), Math.floor(before / across));
    const exists = before + invocations > rows * across ? row.lt(rows) : undefined;
    return { row, piece: position.rem(across), exists };
  });
}

/** Rows are along k, so each half of a step is whole rows. */
function byHalves({ tile, k }: Factor, isWhole: boolean, invocations: number): Route {
  const shares = spread(tile.rows, tile.columns / 8, invocations);
  const [first, second] = [0, 1].map((stage) => shares.map((share) => ({ ...share, stage }))) as [Target[], Target[]];
  const sources = [...first, ...second].map(({ row, piece, stage, exists }) => ({
    row: (exists?.select(row, 0) ?? row).add((stage as number) * tile.rows),
    piece,
  }));
  if (isWhole) return { sources, now: [...first, ...second], later: [], deal: (loaded) => loaded };
  // The select always gives the run itself. Without that use, NVIDIA's compiler waits for the run only as it is stored, and
  // then for the next step's loads too.
  const deal = (loaded: readonly Run[]): Run[] =>
    loaded.map((run, i) => (i < first.length ? run : k.ge(lineLength).select(run, loaded[i - first.length] as Run)));
  return { sources, now: first, later: second, deal };
}

function byWholeLines({ tile }: Factor, invocations: number): Route {
  const sources = spread(tile.rows, piecesInLine, invocations);
  const now = sources.map((source) => ({ ...source, piece: source.piece.rem(half), stage: source.piece.div(half) }));
  return { sources, now, later: [], deal: (loaded) => loaded };
}

/**
 * Eight invocations load the lines of two rows, the second with its halves swapped. So each has one run for either product,
 * and no access has a bank conflict: the rows are 4 apart, which is half the banks in a padded tile.
 */
function byPairsOfLines({ tile }: Factor, invocations: number): Route {
  const shares = spread(tile.rows / 2, piecesInLine, invocations);
  const { row: first, piece } = shares[0] as Source;
  const [upper, apart] = [piece.div(half), 4];
  const top = first
    .div(apart)
    .mul(2 * apart)
    .add(first.rem(apart));
  const rows = shares.map((_, round) => plus(top, (2 * round * invocations) / piecesInLine));
  const targets = (which: Index): Target[] =>
    rows.map((row, round) => ({
      row: row.add(which.mul(apart)),
      piece: piece.rem(half),
      stage: 0,
      exists: shares[round]?.exists,
    }));
  const picked = (loaded: readonly Run[], own: number): Run[] =>
    rows.map((_, round) => upper.eq(0).select(loaded[2 * round + own] as Run, loaded[2 * round + 1 - own] as Run));
  return {
    sources: rows.flatMap((row) => [
      { row, piece },
      { row: row.add(apart), piece: piece.xor(half) },
    ]),
    now: targets(upper),
    later: targets(upper.xor(1)),
    deal: (loaded) => [...picked(loaded, 0), ...picked(loaded, 1)],
  };
}

/** `isWhole` says whether the factor's tile has a stage for each half of a step. */
export const routeOf = (factor: Factor, isWhole: boolean, invocations: number): Route =>
  factor.transposed
    ? byHalves(factor, isWhole, invocations)
    : (isWhole ? byWholeLines : byPairsOfLines)(factor, invocations);

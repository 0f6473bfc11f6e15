/**
 * How the invocations of a workgroup share the copying of a tile: neighbours take neighbouring runs of a row. A fill starts
 * its loads, and gives what finishes it, so that other work can stand between the two.
 */
import { invocationsOf } from '../../../ir/kernel.js';
import { panelWidth } from '../../../ir/operations/tiles.js';
import type { Id, Place, TileLoad } from '../../../ir/statement.js';
import { numericOf, range } from '../../../types/inspect.js';
import { scalarInfo } from '../../../types/scalars.js';
import type { Float } from '../../../types/type.js';
import type { Emitter } from '../../emitter.js';
import { digit, into, sum, withU32 } from '../toolkit.js';
import { indexInTile, type Position, windowOf } from './layout.js';

/** Finishes a fill, once its stage is free. */
export type Finish = () => void;

/** A tile that has been stored with whatever lies past its matrix's edges, and what zeroes that. */
export interface Edges {
  readonly isInside: Id;
  readonly clear: () => void;
}

/** A run that this invocation copies. `index` counts from the tile's start, and `exists` is absent if everyone has one. */
interface Share extends Position {
  readonly index: Id;
  readonly exists?: Id;
}

/** The elements in 16 bytes. */
export const fullRun = (element: Float): number => 16 / scalarInfo[element].size;

function sharesOf(emit: Emitter, load: TileLoad, run: number): Share[] {
  const { sides, pitch } = load;
  const invocations = invocationsOf(emit.kernel);
  const [across, total] = [sides.columns / run, (sides.rows * sides.columns) / run];
  // Several short padded rows are stored at once. They fall in different banks if they are as many rows apart as a row has runs.
  const together = pitch === undefined ? 0 : 8 / across;
  const rowOf = (slot: Id): Id => {
    if (together !== 2 && together !== 4) return slot;
    const eight = withU32(emit, 'mul', withU32(emit, 'div', slot, 8), 8);
    return sum(emit, eight, digit(emit, slot, 1, together, across), digit(emit, slot, together, across));
  };
  const shareAt = (position: Id): Share => {
    const [row, column] = [rowOf(withU32(emit, 'div', position, across)), digit(emit, position, 1, across, run)];
    return { row, column, index: indexInTile(emit, load, row, column) };
  };
  const first = shareAt(emit.builtin('localIndex'));
  return range(Math.ceil(total / invocations)).map((round) => {
    const position = withU32(emit, 'add', emit.builtin('localIndex'), round * invocations);
    const down = (round * invocations) / across;
    if ((round + 1) * invocations > total)
      return { ...shareAt(withU32(emit, 'min', position, total - 1)), exists: withU32(emit, 'lt', position, total) };
    if (down % 8 !== 0) return shareAt(position);
    // Runs that differ by 8 whole rows share their arithmetic.
    const index = withU32(emit, 'add', first.index, down * (pitch ?? panelWidth(sides.columns)));
    return { row: withU32(emit, 'add', first.row, down), column: first.column, index };
  });
}

const onlyIf = (emit: Emitter, { exists }: Share, build: () => void): void =>
  exists === undefined ? build() : emit.if(exists, build);

const elementOf = (emit: Emitter, { to }: TileLoad): Float => emit.typeOf(into(to, { member: 0 })) as Float;

/** Starts async copies of `count` elements into the stage at `start`, which must be free. The caller commits them and waits. */
export function fillByCopies(emit: Emitter, load: TileLoad, start: Id, count: number): void {
  const window = windowOf(emit, load);
  for (const share of sharesOf(emit, load, count)) {
    const valid = emit.apply('select', emit.u32(0), window.columnsFrom(share.column), window.hasRow(share.row));
    const to = into(load.to, { index: sum(emit, start, share.index) });
    const from = into(window.array, { index: window.indexOf(share) });
    onlyIf(emit, share, () => emit.effect({ kind: 'copyAsync', to, from, count, valid }));
  }
}

/**
 * Loads into registers, `width` elements at a time; 8 halves come from an array that has been made one of words. What lies
 * outside the matrix is loaded too, with no branch, and dropped when it is stored.
 */
export function fillByRegisters(emit: Emitter, load: TileLoad, start: Id, width: number): () => Edges | undefined {
  const element = elementOf(emit, load);
  const [run, window] = [fullRun(element), windowOf(emit, load)];
  const type = width === 8 ? 'vec4<u32>' : numericOf(element, width);
  const read = (position: Position): Id => {
    const own = window.indexOf(position);
    const index =
      emit.kernel.unchecked === true ? emit.apply('select', emit.u32(0), own, window.isInside(position)) : own;
    const place: Place = into(window.array, { index: width === 8 ? withU32(emit, 'div', index, 2) : index });
    return emit.value({ kind: 'load', type, place, view: width > 1 ? 'wide' : undefined });
  };
  const quadsOf = (parts: readonly Id[]): Id[] =>
    range(run / 4).map((quad) => {
      if (width === 4) return parts[quad] as Id;
      if (width < 4)
        return emit.construct(numericOf(element, 4), parts.slice((4 * quad) / width, (4 * quad + 4) / width));
      const words = [0, 1].map((word) => emit.member(parts[0] as Id, 2 * quad + word));
      return emit.bitcast(numericOf(element, 4), emit.construct('vec2<u32>', words));
    });
  const loaded = sharesOf(emit, load, run).map((share) => {
    const positions = range(run / width).map((part) => ({
      row: share.row,
      column: withU32(emit, 'add', share.column, part * width),
    }));
    return { share, parts: positions.map((position) => ({ position, value: read(position) })) };
  });
  const storeQuads = (share: Share, column: number, quads: readonly Id[]): void => {
    const first = withU32(emit, 'add', sum(emit, start, share.index), column);
    for (const [quad, value] of quads.entries()) {
      const index = quad === 0 ? first : withU32(emit, 'add', first, 4 * quad);
      emit.effect({ kind: 'store', place: into(load.to, { index }), value, view: 'wide' });
    }
  };
  const storeAll = (kept: (position: Position, value: Id) => Id): void => {
    for (const { share, parts } of loaded) {
      const values = parts.map(({ position, value }) => kept(position, value));
      onlyIf(emit, share, () => storeQuads(share, 0, quadsOf(values)));
    }
  };
  if (width < 4)
    return () =>
      void storeAll((position, value) => emit.apply('select', emit.construct(type), value, window.isInside(position)));
  // A select on each load costs more than mending the few tiles at an edge afterwards.
  const clearOutside = (share: Share): void =>
    range(run / width).forEach((part) => {
      const isInside = window.isInside({ row: share.row, column: withU32(emit, 'add', share.column, part * width) });
      const zeros = (): Id[] => range(width / 4).map(() => emit.construct(numericOf(element, 4)));
      emit.if(emit.apply('not', isInside), () => storeQuads(share, part * width, zeros()));
    });
  return () => {
    storeAll((_, value) => value);
    const first = { row: emit.u32(0), column: emit.u32(0) };
    const last = { row: emit.u32(load.sides.rows - 1), column: emit.u32(load.sides.columns - 1) };
    return {
      isInside: emit.apply('and', window.isInside(first), window.isInside(last)),
      clear: () => sharesOf(emit, load, run).forEach((share) => onlyIf(emit, share, () => clearOutside(share))),
    };
  };
}

/** One branch, after all the stores: a compiler would move loads down past a branch that stood before their stores. */
export function clearPastEdges(emit: Emitter, stored: readonly (Edges | undefined)[]): void {
  const tiles = stored.filter((edges) => edges !== undefined);
  if (tiles.length === 0) return;
  const areInside = tiles.map(({ isInside }) => isInside).reduce((both, next) => emit.apply('and', both, next));
  emit.if(emit.apply('not', areInside), () => tiles.forEach(({ clear }) => clear()));
}

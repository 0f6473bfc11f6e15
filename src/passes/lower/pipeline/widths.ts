/** How many elements a tile load can move at once, from what range analysis proves of its matrix and corner. */
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { namesRoot } from '../../../ir/analysis/uses.js';
import type { Global, Kernel } from '../../../ir/kernel.js';
import type { Id, Statement, TileLoad } from '../../../ir/statement.js';
import { placeType } from '../../../ir/traversal/walk.js';
import { isArray } from '../../../types/inspect.js';
import { array, type Float } from '../../../types/type.js';
import { someStatement } from '../search.js';
import { multiplesIn } from '../toolkit.js';
import { fullRun } from './fill.js';
import { isTileLoad } from './steps.js';

export interface Widths {
  /** By the id of each load. */
  readonly widths: ReadonlyMap<Id, number>;
  readonly kernel: Kernel;
}

function widestIn(kernel: Kernel): (load: TileLoad, aligned: readonly Id[]) => number {
  const [isMultiple, { types }] = [multiplesIn(kernel), symbolsOf(kernel)];
  return ({ place }, aligned) =>
    [fullRun(placeType(types.get(place.root), place) as Float), 4, 2].find((width) =>
      aligned.every((id) => isMultiple(id, width)),
    ) ?? 1;
}

/** An async copy copes with any address and with the end of a row. It must only not straddle a row's start. */
export function copyWidths(kernel: Kernel, loads: readonly TileLoad[]): Widths {
  const widest = widestIn(kernel);
  return { kernel, widths: new Map(loads.map((load) => [load.id, widest(load, load.corner.slice(0, 1))])) };
}

/** A vector holds at most 4 halves. So where all its loads could take 8, a binding becomes an array of words. */
export function registerWidths(kernel: Kernel, loads: readonly TileLoad[]): Widths {
  const widest = widestIn(kernel);
  const widthOf = (load: TileLoad): number => {
    const start = (load.place.path.at(-1) as { readonly index: Id }).index;
    return widest(load, [start, ...load.strides, load.extents[0] as Id, load.corner[0] as Id]);
  };
  const takesWords = (statement: Statement): boolean =>
    isTileLoad(statement) && loads.includes(statement) && statement.place.path.length === 1 && widthOf(statement) === 8;
  const becomesWords = (global: Global): boolean =>
    global.space === 'storage' &&
    isArray(global.type) &&
    global.type.length === undefined &&
    loads.some(({ place }) => place.root === global.id) &&
    !someStatement(kernel, (each) => namesRoot(each, global.id) && !takesWords(each));
  const words = new Set(kernel.globals.filter(becomesWords).map(({ id }) => id));
  const globals = kernel.globals.map((global) => (words.has(global.id) ? { ...global, type: array('u32') } : global));
  const widths = new Map(loads.map((load) => [load.id, words.has(load.place.root) ? 8 : Math.min(4, widthOf(load))]));
  return { kernel: { ...kernel, globals }, widths };
}

/** What every lowering of tile loads needs to know about a step: where its tiles are used, and which products are in flight. */
import { cached } from '../../../ir/cached.js';
import type { Kernel } from '../../../ir/kernel.js';
import { tileLength } from '../../../ir/operations/tiles.js';
import type { Id, Statement, TileLoad } from '../../../ir/statement.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { placesOf } from '../../../ir/traversal/places.js';
import { holds } from '../../../ir/traversal/walk.js';
import type { ArrayType } from '../../../types/type.js';
import { statementsWhere } from '../toolkit.js';

type Body = readonly Statement[];

export const isTileLoad = (statement: Statement): statement is TileLoad => statement.kind === 'tileLoad';

export const tileLoadsOf = cached((kernel: Kernel) => statementsWhere(kernel, isTileLoad));

/** How many tiles the load's array has room for. */
export const stagesOf = (kernel: Kernel, load: TileLoad): number =>
  Math.floor(((symbolsOf(kernel).types.get(load.to.root) as ArrayType).length as number) / tileLength(load));

export const namesRoot = (statement: Statement, root: Id): boolean =>
  placesOf(statement).some((place) => place.root === root);

/** Calls hide their accesses from the analyses here, so such an array is loaded one tile at a time. */
export const isNamedInFunction = ({ functions }: Kernel, root: Id): boolean =>
  functions.some(({ body }) => holds(body, (statement) => namesRoot(statement, root)));

/** The positions of the statements of a list that access the array, at any depth. */
export const usesOf = (body: Body, root: Id): number[] =>
  body.flatMap((statement, position) =>
    holds([statement], (inner) => !isTileLoad(inner) && namesRoot(inner, root)) ? [position] : [],
  );

export const overlaps = (statement: Statement): boolean =>
  statement.kind === 'tileProduct' && statement.overlap === true;

/** Once it has run, every earlier product is done. */
export const endsProducts = ({ kind }: Statement): boolean => kind === 'tileProduct' || kind === 'tileWait';

/** Whether the statement at that position may leave a product in flight that nothing after it in the list ends. */
export const outlives = (body: Body, position: number): boolean =>
  holds(body.slice(position, position + 1), overlaps) && !body.slice(position + 1).some(endsProducts);

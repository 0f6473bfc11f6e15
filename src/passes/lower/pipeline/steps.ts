/** What every lowering of tile loads needs to know about a step: how many stages its tiles have, and which products are in flight. */
import { cached } from '../../../ir/cached.js';
import type { Kernel } from '../../../ir/kernel.js';
import { tileLength } from '../../../ir/operations/tiles.js';
import type { Statement, TileLoad } from '../../../ir/statement.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { holds } from '../../../ir/traversal/walk.js';
import type { ArrayType } from '../../../types/type.js';
import { statementsWhere } from '../toolkit.js';

type Body = readonly Statement[];

export const isTileLoad = (statement: Statement): statement is TileLoad => statement.kind === 'tileLoad';

export const tileLoadsOf = cached((kernel: Kernel) => statementsWhere(kernel, isTileLoad));

/** How many tiles the load's array has room for. */
export const stagesOf = (kernel: Kernel, load: TileLoad): number =>
  Math.floor(((symbolsOf(kernel).types.get(load.to.root) as ArrayType).length as number) / tileLength(load));

export const overlaps = (statement: Statement): boolean =>
  statement.kind === 'tileProduct' && statement.overlap === true;

/** Once it has run, every earlier product is done. */
export const endsProducts = ({ kind }: Statement): boolean => kind === 'tileProduct' || kind === 'tileWait';

/** Whether the statement at that position may leave a product in flight that nothing after it in the list ends. */
export const outlives = (body: Body, position: number): boolean =>
  holds(body.slice(position, position + 1), overlaps) && !body.slice(position + 1).some(endsProducts);

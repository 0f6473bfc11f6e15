/**
 * The definition of a tile load, which the evaluator runs: a barrier, plain loads and stores, and a barrier. Every tile
 * lies at the start of its array, but is given an index far past it that differs from the last one's. So an access that
 * does not come from the current step's index shows, and fails an assertion.
 */
import { remembered } from '../../../ir/cached.js';
import { invocationsOf, type Kernel } from '../../../ir/kernel.js';
import { tileLength } from '../../../ir/operations/tiles.js';
import type { Id, Place, Statement, TileLoad } from '../../../ir/statement.js';
import { mapBlocks } from '../../../ir/traversal/map.js';
import { placesOf } from '../../../ir/traversal/places.js';
import { blocksOf, fieldsOf } from '../../../ir/traversal/walk.js';
import type { Emitter } from '../../emitter.js';
import { placeAt, rewrite, type Rewriter } from '../../rewrite.js';
import { indexOfStep, into, withU32 } from '../toolkit.js';
import { indexInTile, windowOf } from './layout.js';
import { isTileLoad, tileLoadsOf } from './steps.js';

/** More elements than any workgroup memory has. */
const distance = 2 ** 24;

/** Private variables: the index that the last tile was given, and its length while its step lasts, or else 0. */
interface Current {
  readonly start: Place;
  readonly length: Place;
}

function copy(emit: Emitter, load: TileLoad): void {
  const { rows, columns } = load.sides;
  const window = windowOf(emit, load);
  const move = (element: Id): void => {
    const position = { row: withU32(emit, 'div', element, columns), column: withU32(emit, 'rem', element, columns) };
    const target = into(load.to, { index: indexInTile(emit, load, position.row, position.column) });
    emit.if(
      window.isInside(position),
      () => emit.store(target, emit.load(into(window.array, { index: window.indexOf(position) }))),
      () => emit.store(target, emit.construct(emit.typeOf(target))),
    );
  };
  emit.effect({ kind: 'barrier', scope: 'workgroup' });
  emit.for(emit.builtin('localIndex'), emit.u32(rows * columns), move, emit.u32(invocationsOf(emit.kernel)));
  emit.effect({ kind: 'barrier', scope: 'workgroup' });
}

function inStep(emit: Emitter, { root, path }: Place, { start, length }: Current): Place {
  const [step = { member: 0 }] = path;
  const index = emit.apply('sub', indexOfStep(emit, step), emit.load(start));
  emit.effect({
    kind: 'assert',
    condition: emit.apply('lt', index, emit.load(length)),
    message: 'a tile is used outside its step. Use the tile that the pipeline gives its body, and only there',
  });
  return path.length === 0 ? { root, path } : placeAt(root, withU32(emit, 'rem', index, distance));
}

export function defineTileLoads<B>(kernel: Kernel<B>): Kernel<B> {
  const roots = new Set(tileLoadsOf(kernel).map(({ to }) => to.root));
  if (roots.size === 0) return kernel;
  const states = new Map<Id, Current>();
  const currentOf = (emit: Emitter, root: Id): Current =>
    remembered(states, root, () => {
      const word = (): Place => placeAt(emit.global({ space: 'private', type: 'u32' }));
      return { start: word(), length: word() };
    });
  const endSteps = (emit: Emitter, body: readonly Statement[]): void => {
    for (const { to } of body.filter(isTileLoad)) emit.store(currentOf(emit, to.root).length, emit.u32(0));
  };

  return rewrite(kernel, (statement, emit: Rewriter) => {
    if (statement.kind === 'tileLoad') {
      const { start, length } = currentOf(emit, statement.to.root);
      copy(emit, statement);
      const index = withU32(emit, 'add', withU32(emit, 'rem', emit.load(start), 64 * distance), distance);
      emit.store(start, index);
      emit.store(length, emit.u32(tileLength(statement)));
      return index;
    }
    const blocks = blocksOf(statement);
    const staged = placesOf(statement).filter(({ root }) => roots.has(root));
    if (staged.length === 0 && !blocks.some((body) => body.some(isTileLoad))) return undefined;
    const checked = { ...statement };
    for (const [key, field] of Object.entries(fieldsOf(statement)))
      if (staged.includes(field as Place))
        fieldsOf(checked)[key] = inStep(emit, field as Place, currentOf(emit, (field as Place).root));
    emit.keep(mapBlocks(checked, (body) => [...body, ...emit.block(() => endSteps(emit, body))]));
    return null;
  });
}

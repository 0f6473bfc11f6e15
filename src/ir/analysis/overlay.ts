/** Sums that leave subgroup matrices only after a tile's last use can pass through that tile's memory, and need none of their own. */
import { isArray } from '../../types/inspect.js';
import { byteSize } from '../../types/layout.js';
import type { Kernel, Variable } from '../kernel.js';
import type { Statement } from '../statement.js';
import { holds } from '../traversal/walk.js';
import { isNamedInFunction, namesRoot, usesOf } from './uses.js';

/** The workgroup arrays with no first contents that the entry point alone names: in `fragment` statements, and in `others`. */
const arraysOf = (
  kernel: Kernel,
  element: 'f16' | 'f32',
  fragment: Statement['kind'],
  others: (statement: Statement) => boolean,
): Variable[] =>
  kernel.globals.filter(
    (global): global is Variable =>
      global.space === 'workgroup' &&
      global.uninitialized === true &&
      isArray(global.type) &&
      global.type.element === element &&
      byteSize(global.type) % 16 === 0 &&
      !isNamedInFunction(kernel, global.id) &&
      holds(kernel.body, (each) => namesRoot(each, global.id) && each.kind === fragment) &&
      !holds(kernel.body, (each) => namesRoot(each, global.id) && each.kind !== fragment && !others(each)),
  );

const isQuad = (each: Statement): boolean => each.kind === 'load' && each.view === 'wide' && each.type === 'vec4<f32>';

/** The array of such sums, and a tile that is large enough and is written only by statements that `fills` accepts. */
export function overlayOf(
  kernel: Kernel,
  fills: (statement: Statement) => boolean,
): Record<'sums' | 'tile', Variable> | undefined {
  const [sums] = arraysOf(kernel, 'f32', 'fragmentStore', isQuad);
  if (sums === undefined) return undefined;
  const isFree = ({ id }: Variable): boolean =>
    kernel.body
      .slice(usesOf(kernel.body, id).at(-1), usesOf(kernel.body, sums.id)[0])
      .some((each) => each.kind === 'barrier' && each.scope === 'workgroup');
  const tile = arraysOf(kernel, 'f16', 'fragmentLoad', fills).find(
    (each) => byteSize(each.type) >= byteSize(sums.type) && isFree(each),
  );
  return tile && { sums, tile };
}

/** For bindings that had to be padded, as an empty one must be on WebGPU: `length` leaves the padding out. */
import type { Kernel } from '../../ir/kernel.js';
import type { Id } from '../../ir/statement.js';
import { rewrite } from '../rewrite.js';
import { withU32 } from './toolkit.js';

/** `excess` counts the elements of padding in each binding. */
export function lowerLengths(kernel: Kernel, excess: ReadonlyMap<Id, number>): Kernel {
  if (excess.size === 0) return kernel;
  return rewrite(kernel, (statement, emit) => {
    const padding = statement.kind === 'length' ? (excess.get(statement.place.root) ?? 0) : 0;
    return statement.kind === 'length' && padding > 0
      ? withU32(emit, 'sub', emit.length(statement.place), padding)
      : undefined;
  });
}

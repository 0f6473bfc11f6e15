/** The passes that every GPU back end runs on a checked kernel. They keep its result, its globals and its uniformity. */
import { withVariables } from '../ir/traversal/carried.js';
import type { Kernel } from '../ir/kernel.js';
import { dropDeadCode } from './dead-code.js';
import { fold } from './fold.js';
import { hoist } from './hoist.js';
import { sharing } from './share.js';

/** Dead code goes before hoisting, so that it takes none of a loop's budget. */
export function optimise<B>(written: Kernel<B>): Kernel<B> {
  const kernel = withVariables(written);
  return hoist(dropDeadCode(fold(kernel, sharing(kernel))));
}

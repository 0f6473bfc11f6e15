/** For a tool that knows only scalars, vectors and ordinary memory. */
import type { Kernel } from '../../ir/kernel.js';
import { withVariables } from '../../ir/traversal/carried.js';
import { lowerFragments } from './collective/fragments.js';
import { lowerTiles } from './collective/tiles.js';
import { lowerAsyncCopies } from './memory/async-copy.js';

/** `withVariables`, and with tile products, fragments and async copies written out as loads, arithmetic and stores. */
export const withoutTiles = (kernel: Kernel): Kernel =>
  lowerFragments(lowerAsyncCopies(lowerTiles(withVariables(kernel))), { matrices: [], subgroupSize: undefined });

/** For a tool that knows only scalars, vectors and ordinary memory. */
import type { Kernel } from '../../ir/kernel.js';
import { withVariables } from '../../ir/traversal/carried.js';
import { lowerFragments } from './collective/fragments.js';
import { lowerTiles } from './collective/tiles.js';
import { lowerAsyncCopies } from './memory/async-copy.js';
import { defineTileLoads } from './pipeline/definition.js';
import { lowerTileStores } from './pipeline/stores.js';

/** `withVariables`, and with tiles, fragments and async copies written out as loads, arithmetic and stores. */
export const withoutTiles = (kernel: Kernel): Kernel =>
  lowerFragments(lowerAsyncCopies(lowerTiles(lowerTileStores(defineTileLoads(withVariables(kernel))))), {
    matrices: [],
    subgroupSize: undefined,
  });

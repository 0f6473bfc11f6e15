/** Whether a kernel's fragments may be WGSL's subgroup matrices, which ask more of it than the language does. */
import type { Kernel } from '../../src/ir/kernel.js';
import type { FragmentAddress } from '../../src/ir/statement.js';
import { symbolsOf } from '../../src/ir/analysis/symbols.js';
import { someStatement } from '../../src/passes/lower/search.js';
import { multiplesIn } from '../../src/passes/lower/toolkit.js';
import { isDense, matrixAlignment } from '../../src/passes/lower/memory/workgroup-block.js';
import { partType } from '../../src/types/inspect.js';
import { layoutOf, offsetOf } from '../../src/types/layout.js';
import type { Type } from '../../src/types/type.js';
import type { Target } from './legal.js';

/** Every subgroup must be full, which WGSL knows only from the workgroup's width. */
export const suitsMatrices = (kernel: Kernel, { subgroupSize, matrices }: Target['abilities']): boolean =>
  matrices.length > 0 && kernel.workgroup[0] % (subgroupSize?.max ?? Infinity) === 0 && alignsMatrices(kernel);

/** Whether each row or column of every fragment in memory provably starts where Vulkan wants it to. */
export function alignsMatrices(kernel: Kernel): boolean {
  const isMultiple = multiplesIn(kernel);
  const isAligned = ({ place: { root, path }, stride }: FragmentAddress): boolean => {
    const { globals, types } = symbolsOf(kernel);
    const global = globals.get(root);
    // Each buffer of an array starts aligned.
    const isCounted = global !== undefined && 'count' in global && global.count !== undefined;
    let type = (isCounted ? global.type : types.get(root)) as Type;
    if (global?.space === 'workgroup' && !isDense(type)) return false;
    let elements = 1;
    for (const step of path.slice(Number(isCounted))) {
      const bytes = layoutOf(type).stride;
      elements = matrixAlignment / Math.min(matrixAlignment, bytes & -bytes);
      if ('member' in step ? offsetOf(type, step.member) % matrixAlignment !== 0 : !isMultiple(step.index, elements))
        return false;
      type = partType(type, 'member' in step ? step.member : 0) as Type;
    }
    return isMultiple(stride, elements);
  };
  return !someStatement(kernel, (statement) => 'stride' in statement && !isAligned(statement));
}

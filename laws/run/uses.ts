/** What a program's kernels use that makes their results depend on the device or on the schedule. */
import { kernelOf, type Source } from '../../src/ir/source.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { cached } from '../../src/ir/cached.js';
import type { Kernel } from '../../src/ir/kernel.js';
import type { Statement } from '../../src/ir/statement.js';
import { someStatement } from '../../src/passes/lower/search.js';

function uses(test: (statement: Statement) => boolean): (sources: readonly Source[]) => boolean {
  const isIn = cached((kernel: Kernel) => someStatement(kernel, test));
  return (sources) => sources.map(kernelOf).some((kernel) => kernel !== undefined && isIn(kernel));
}

export const usesSubgroups = uses(
  (statement) =>
    statement.kind === 'subgroup' ||
    (statement.kind === 'builtin' && /^(lane|subgroup)/.test(statement.name)) ||
    (statement.kind === 'barrier' && statement.scope === 'subgroup'),
);

export const usesAtomics = uses(({ kind }) => kind === 'atomic');

export const usesAssertions = uses(({ kind }) => kind === 'assert');

export const atSubgroupSize = (abilities: Abilities, size: number): Abilities => ({
  ...abilities,
  subgroupSize: { min: size, max: size },
});

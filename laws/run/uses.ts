/** What a program's kernels use that makes their results depend on the device, the schedule or a threshold. */
import { kernelOf, type Source } from '../../src/ir/source.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { cached } from '../../src/ir/cached.js';
import type { Kernel } from '../../src/ir/kernel.js';
import type { Statement } from '../../src/ir/statement.js';
import { walkKernel } from '../../src/ir/traversal/walk.js';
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

const comparisons = new Set(['eq', 'ne', 'lt', 'le', 'gt', 'ge', 'step']);

/** The constants that are operands of comparisons, the greatest first: what a fuzzer calls a dictionary. */
export function comparedIn(sources: readonly Source[]): number[] {
  const compared = new Set<number>();
  for (const kernel of new Set(sources.flatMap((source) => kernelOf(source) ?? []))) {
    const constants = new Map<number, number>();
    walkKernel(kernel, (statement) => {
      if (statement.kind === 'constant') constants.set(statement.id, Number(statement.value));
      else if (statement.kind === 'apply' && comparisons.has(statement.op))
        for (const id of statement.args) compared.add(constants.get(id) ?? NaN);
    });
  }
  return [...compared].filter(Number.isFinite).sort((a, b) => b - a);
}

export const atSubgroupSize = (abilities: Abilities, size: number): Abilities => ({
  ...abilities,
  subgroupSize: { min: size, max: size },
});

/** What a program's kernels use that makes their results depend on the device or on the schedule. */
import { kernelOf, type Source } from '../../src/ir/source.js';
import type { Abilities } from '../../src/ir/abilities.js';
import type { Statement } from '../../src/ir/statement.js';
import { walkKernel } from '../../src/ir/walk.js';

function uses(test: (statement: Statement) => boolean): (sources: readonly Source[]) => boolean {
  const known = new WeakMap<Source, boolean>();
  return (sources) =>
    sources.some((source) => {
      const kernel = kernelOf(source);
      if (!known.has(source) && kernel !== undefined)
        walkKernel(kernel, (statement) => known.set(source, known.get(source) === true || test(statement)));
      return known.get(source) === true;
    });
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

/** What a kernel asks of a device that lacks subgroups or a language extension. */
import { roundUp } from '../../types/layout.js';
import { lacks, type Abilities } from '../abilities.js';
import { invocationsOf, type Kernel } from '../kernel.js';
import type { SourceLocation, Statement } from '../statement.js';
import { walkKernel } from '../walk.js';

function firstStatement(kernel: Kernel, test: (statement: Statement) => boolean): Statement | undefined {
  let found: Statement | undefined;
  walkKernel(kernel, (statement) => (found ??= test(statement) ? statement : undefined));
  return found;
}

export const readsSubgroupId = (statement: Statement): boolean =>
  statement.kind === 'builtin' && (statement.name === 'subgroupId' || statement.name === 'subgroupCount');

/** A tile product shuffles a factor that the invocations hold. */
const exchangesValues = (statement: Statement): boolean =>
  statement.kind === 'subgroup' || (statement.kind === 'tileProduct' && typeof statement.left === 'number');

/** The most workgroup memory that lower/subgroups.ts or lower/subgroup-ids.ts adds, and the first statement that needs it. */
export function emulationOf(
  kernel: Kernel,
  abilities: Abilities,
): { readonly of: string; readonly bytes: number; readonly at: SourceLocation | undefined } | undefined {
  const invocations = invocationsOf(kernel);
  if (abilities.subgroupSize === undefined) {
    const use = firstStatement(kernel, exchangesValues);
    return use && { of: 'subgroup operations', bytes: roundUp(4 * invocations, 16) + 32, at: use.at };
  }
  const use = lacks(abilities, 'subgroup_id') ? firstStatement(kernel, readsSubgroupId) : undefined;
  return use && { of: 'subgroupId', bytes: roundUp(invocations / 8, 16) + 16, at: use.at ?? kernel.at };
}

/** The first statement that reads a storage texture, or waits for writes to one. */
export const storageTextureRead = (kernel: Kernel): Statement | undefined =>
  firstStatement(kernel, (statement) =>
    statement.kind === 'textureLoad'
      ? kernel.globals.some(
          (global) => global.id === statement.texture && 'format' in global && global.format !== undefined,
        )
      : statement.kind === 'barrier' && statement.scope === 'texture',
  );

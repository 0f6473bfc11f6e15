/** Cuts an adjoint kernel's forward sweep down to what its reverse sweep needs, and its bindings to those that it uses. */
import type { Kernel } from '../../../src/index.js';
import {
  blocksOf,
  effectsOf,
  type Id,
  operandsOf,
  optimise,
  placesOf,
  rewrite,
  type Statement,
  symbolsOf,
  walk,
  walkKernel,
} from '../../ir/index.js';
import { withLeastAccess, writtenBy } from '../prepare/index.js';
import { isLoop } from '../prepare/structure.js';
import { refuse } from '../refusal.js';
import type { Block } from './outline.js';

function usedIn(kernel: Kernel): Set<Id> {
  const used = new Set<Id>();
  walkKernel(kernel, (statement) => operandsOf(statement).forEach((id) => used.add(id)));
  return used;
}

const memoryOf = (statement: Statement): Id | undefined =>
  'texture' in statement ? statement.texture : placesOf(statement)[0]?.root;

/** The accesses to the original's memory that nothing later can see. */
function unseen(kernel: Kernel, original: ReadonlySet<Id>): Set<Statement> {
  const [used, read, dead] = [usedIn(kernel), new Set<Id | undefined>(), new Set<Statement>()];
  const note = (statement: Statement): void => {
    if (effectsOf(statement).effect !== 'none' && 'id' in statement && used.has(statement.id as Id))
      read.add(memoryOf(statement));
  };
  const backwards = (block: Block): void => {
    for (const statement of block.toReversed()) {
      if (isLoop(statement)) walk([statement], note);
      blocksOf(statement).toReversed().forEach(backwards);
      note(statement);
      const [memory, { effect }] = [memoryOf(statement), effectsOf(statement)];
      const isUnseen = (effect === 'write' || effect === 'atomic') && original.has(memory as Id) && !read.has(memory);
      if (isUnseen || effect === 'report') dead.add(statement);
    }
  };
  backwards(kernel.body);
  return dead;
}

/** The forward sweep runs again, so nothing that it needs may come out differently the second time. */
function refuseUnrepeatable(kernel: Kernel, original: ReadonlySet<Id>): void {
  const [used, written, { globals }] = [usedIn(kernel), writtenBy(kernel), symbolsOf(kernel)];
  walk(kernel.body, (statement) => {
    const memory = memoryOf(statement) as Id;
    if (!original.has(memory)) return;
    if (statement.kind === 'textureStore')
      refuse(kernel, statement.at, 'Reverse mode cannot undo a store to a texture that is read again. Use a buffer.');
    if (statement.kind !== 'atomic' || !used.has(statement.id)) return;
    if (statement.op !== 'load' || (globals.get(memory)?.space === 'storage' && written.has(memory)))
      refuse(
        kernel,
        statement.at,
        `The gradient depends on what this atomic ${statement.op} returns, which depends on the order of invocations. Store that to a buffer in one kernel, and use it in the next.`,
      );
  });
}

/** `original` are the globals that the kernel had before it was differentiated. */
export function pruned(whole: Kernel, original: ReadonlySet<Id>): Kernel {
  let kernel = optimise(whole);
  for (let dead = unseen(kernel, original); dead.size > 0; dead = unseen(kernel, original)) {
    const gone = dead;
    kernel = optimise(rewrite(kernel, (statement) => (gone.has(statement) ? null : undefined)));
  }
  refuseUnrepeatable(kernel, original);
  const named = new Set<Id | undefined>();
  walkKernel(kernel, (statement) => {
    named.add(memoryOf(statement));
    if ('sampler' in statement) named.add(statement.sampler);
  });
  const least = new Map(withLeastAccess(kernel).globals.map((global) => [global.id, global]));
  const globals = kernel.globals.flatMap((global) => {
    if (!named.has(global.id)) return [];
    return original.has(global.id) ? (least.get(global.id) ?? []) : global;
  });
  return { ...kernel, globals };
}

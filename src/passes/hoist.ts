/**
 * Loop-invariant hoisting. Only what stands directly in a loop's body moves, so nothing leaves a branch, and a
 * read moves only if the loop is sure to do it. Each hoisted value holds registers for the whole loop, so a loop
 * gives up few, and keeps `base + constant`, which an address takes for free.
 */
import { Exit, exitsOf } from '../ir/analysis/exits.js';
import type { Kernel } from '../ir/kernel.js';
import { purityOf } from '../ir/analysis/purity.js';
import type { For, Id, Loop, Statement } from '../ir/statement.js';
import { mapBlocks, mapBodies } from '../ir/traversal/map.js';
import { operandsOf } from '../ir/traversal/walk.js';
import { layoutOf } from '../types/layout.js';

/** The most bytes of values that leave one loop. */
const budget = 64;

export function hoist<B>(kernel: Kernel<B>): Kernel<B> {
  const { isPure } = purityOf(kernel);
  const uniforms = new Set(kernel.globals.filter(({ space }) => space === 'uniform').map(({ id }) => id));
  const constants = new Map<Id, number | bigint>();

  /** Whether it is harmless to run when the kernel as written would not. */
  function needsNoGuard(statement: Statement): boolean {
    if (statement.kind === 'load')
      return uniforms.has(statement.place.root) && statement.place.path.every((step) => 'member' in step);
    if (statement.kind === 'length') return statement.place.path.every((step) => 'member' in step);
    return statement.kind === 'apply'
      ? statement.op !== 'index'
      : statement.kind === 'member' || statement.kind === 'builtin';
  }

  const isOffset = (statement: Statement): boolean =>
    statement.kind === 'apply' &&
    (statement.op === 'add' || statement.op === 'sub') &&
    (statement.type === 'u32' || statement.type === 'i32') &&
    statement.args.some((arg) => constants.has(arg));

  function split(loop: For | Loop, before: Statement[]): Statement {
    const inside = new Set<Id>(loop.kind === 'for' ? [loop.id] : []);
    let isSure = loop.kind === 'loop' || (constants.get(loop.from) ?? NaN) < (constants.get(loop.to) ?? NaN);
    let bytesLeft = budget;
    const moves = (statement: Statement): boolean => {
      if (statement.kind === 'constant') return true;
      if (!('type' in statement) || statement.type === undefined || !isPure(statement)) return false;
      const { size } = layoutOf(statement.type);
      if (size > bytesLeft || !(isSure || needsNoGuard(statement)) || isOffset(statement)) return false;
      if (operandsOf(statement).some((id) => inside.has(id))) return false;
      bytesLeft -= size;
      return true;
    };
    const body: Statement[] = [];
    for (const statement of loop.body) {
      const isMoved = moves(statement);
      (isMoved ? before : body).push(statement);
      if (!isMoved && 'id' in statement && statement.id !== undefined) inside.add(statement.id);
      isSure &&= exitsOf(statement) === Exit.next;
    }
    return { ...loop, body };
  }

  function hoisted(body: readonly Statement[]): Statement[] {
    const result: Statement[] = [];
    for (const original of body) {
      if (original.kind === 'constant') constants.set(original.id, original.value);
      const statement = mapBlocks(original, hoisted);
      result.push(statement.kind === 'for' || statement.kind === 'loop' ? split(statement, result) : statement);
    }
    return result;
  }

  return mapBodies(kernel, hoisted);
}

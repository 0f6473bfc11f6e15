/** What depends on the order of atomics that nothing orders. */
import type { AtomicOperator } from '../../../../src/ir/operations/effects.js';
import type { Memory } from '../../machine/memory.js';
import type { Workgroup } from '../../machine/workgroup.js';

/** Operators of one family leave the same contents in any order, except those that `replace` them. */
export const families: Record<AtomicOperator, string> = {
  load: 'load',
  add: 'add',
  sub: 'add',
  min: 'min',
  max: 'max',
  and: 'and',
  or: 'or',
  xor: 'xor',
  store: 'replace',
  exchange: 'replace',
  compareExchange: 'replace',
};

export const keyOf = (memory: Memory, family: string): string => `${family} ${memory.name}`;

/**
 * Logs an access and marks the families whose results depend on order because of it. Answers whether the
 * contents do too. `harmless` says that it replaces them by the same bits.
 */
export function contend(
  group: Workgroup,
  memory: Memory,
  cell: number,
  lane: number,
  family: string,
  harmless: boolean,
): boolean {
  const { clock, dispatch } = group;
  if (!memory.atomics.has(family)) memory.atomics.set(family, memory.newLog());
  let disputed = false;
  for (const [other, log] of memory.atomics) {
    if ((family !== 'load' || other !== 'load') && log.unordered(clock, cell, lane) >= 0) {
      dispatch.contested.add(keyOf(memory, family)).add(keyOf(memory, other));
      if (family !== 'load' && other !== 'load') disputed ||= family !== other || (family === 'replace' && !harmless);
    }
    if (other === family) log.add(clock, cell, lane, 0);
  }
  return disputed;
}

/** Where workgroups wait for each other, an atomic carries the stores before it, between two storage barriers. */
export function handOn({ clock }: Workgroup, memory: Memory, cell: number, op: AtomicOperator): void {
  const previous = op === 'store' ? undefined : memory.releases.get(cell);
  if (previous !== undefined) clock.observe(previous);
  if (op !== 'load') memory.releases.set(cell, clock.release(previous));
}

/**
 * Whether nothing but barriers can have put an access after another invocation's. One that has read an atomic may know
 * that its turn has come, as the holder of a lock or of the last ticket does.
 */
export const isBlind = (group: Workgroup, { space }: Memory): boolean =>
  group.readAtomicAt < group.barriers && (space === 'workgroup' || !group.hasReadStorageAtomic);

/** The builtin values, and the atomic operators. */
import type { Atomic } from '../../types/type.js';

/**
 * `subgroupCount` is the number of subgroups in the workgroup, and `subgroupId` lies below it.
 * Nothing ties `laneId` or `subgroupId` to `localIndex`.
 */
export const builtinTypes = {
  globalId: 'vec3<u32>',
  localId: 'vec3<u32>',
  localIndex: 'u32',
  workgroupId: 'vec3<u32>',
  workgroupCount: 'vec3<u32>',
  laneId: 'u32',
  subgroupId: 'u32',
  subgroupSize: 'u32',
  subgroupCount: 'u32',
} as const;

/** An id or a size of the dispatch. */
export type BuiltinName = keyof typeof builtinTypes;

/** How many operands each atomic operator takes, besides its place. */
export const atomicArity = {
  load: 0,
  store: 1,
  add: 1,
  sub: 1,
  min: 1,
  max: 1,
  and: 1,
  or: 1,
  xor: 1,
  exchange: 1,
  compareExchange: 2,
} as const;

/** What an atomic access does. */
export type AtomicOperator = keyof typeof atomicArity;

export const atomicAllows = (type: Atomic, op: AtomicOperator): boolean =>
  type !== 'atomic<f32>' || ['load', 'store', 'add', 'sub', 'exchange'].includes(op);

/** The builtin values, and the atomic and subgroup operators with their signatures. */
import { isScalar, isVector, scalarOf } from '../types/inspect.js';
import { floatTypes } from '../types/scalars.js';
import type { Atomic, Scalar, Type } from '../types/type.js';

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

export type AtomicOperator = keyof typeof atomicArity;

export const atomicAllows = (type: Atomic, op: AtomicOperator): boolean =>
  type !== 'atomic<f32>' || ['load', 'store', 'add', 'sub', 'exchange'].includes(op);

type Signature = (args: readonly Type[]) => Type | undefined;

const numbers: readonly Scalar[] = [...floatTypes, 'i32', 'u32'];
const integers: readonly Scalar[] = ['i32', 'u32'];

const over =
  (scalars: readonly Scalar[], withLane = false): Signature =>
  ([value, ...rest]) =>
    value !== undefined &&
    (isScalar(value) || isVector(value)) &&
    scalars.includes(scalarOf(value)) &&
    (withLane ? rest.length === 1 && rest[0] === 'u32' : rest.length === 0)
      ? value
      : undefined;

const vote =
  (result: Type): Signature =>
  (args) =>
    args.length === 1 && args[0] === 'bool' ? result : undefined;

/**
 * Each is WGSL's function of that name after `subgroup`, or for the quad ones of that very name. The lane of
 * `broadcast` and `quadBroadcast` is a constant. The mask or distance of a relative shuffle is the same across the subgroup.
 */
export const subgroupSignatures = {
  elect: (args) => (args.length === 0 ? 'bool' : undefined),
  all: vote('bool'),
  any: vote('bool'),
  ballot: vote('vec4<u32>'),
  add: over(numbers),
  mul: over(numbers),
  min: over(numbers),
  max: over(numbers),
  and: over(integers),
  or: over(integers),
  xor: over(integers),
  inclusiveAdd: over(numbers),
  inclusiveMul: over(numbers),
  exclusiveAdd: over(numbers),
  exclusiveMul: over(numbers),
  broadcastFirst: over(numbers),
  broadcast: over(numbers, true),
  shuffle: over(numbers, true),
  shuffleXor: over(numbers, true),
  shuffleUp: over(numbers, true),
  shuffleDown: over(numbers, true),
  quadBroadcast: over(numbers, true),
  quadSwapX: over(numbers),
  quadSwapY: over(numbers),
  quadSwapDiagonal: over(numbers),
} satisfies Record<string, Signature>;

export type SubgroupOperator = keyof typeof subgroupSignatures;

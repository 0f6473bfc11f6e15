/** The subgroup operators, with their signatures. */
import { isScalar, isVector, scalarOf } from '../../types/inspect.js';
import { floatTypes } from '../../types/scalars.js';
import type { Scalar, Type } from '../../types/type.js';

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

/** An operation over a subgroup's active invocations. */
export type SubgroupOperator = keyof typeof subgroupSignatures;

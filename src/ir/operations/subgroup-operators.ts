/** The subgroup operators, with their signatures. */
import { alike, fixed, numbers32, type Signature, words } from './operators.js';

const onNumbers = alike(1, numbers32);
const onWords = alike(1, words);
const fromLane = alike(1, numbers32, undefined, () => ['u32']);

/**
 * Each is WGSL's function of that name after `subgroup`, or for the quad ones of that very name. The lane of
 * `broadcast` and `quadBroadcast` is a constant. The mask or distance of a relative shuffle is the same across the subgroup.
 */
export const subgroupSignatures = {
  elect: fixed('bool'),
  all: fixed('bool', 'bool'),
  any: fixed('bool', 'bool'),
  ballot: fixed('vec4<u32>', 'bool'),
  add: onNumbers,
  mul: onNumbers,
  min: onNumbers,
  max: onNumbers,
  and: onWords,
  or: onWords,
  xor: onWords,
  inclusiveAdd: onNumbers,
  inclusiveMul: onNumbers,
  exclusiveAdd: onNumbers,
  exclusiveMul: onNumbers,
  broadcastFirst: onNumbers,
  broadcast: fromLane,
  shuffle: fromLane,
  shuffleXor: fromLane,
  shuffleUp: fromLane,
  shuffleDown: fromLane,
  quadBroadcast: fromLane,
  quadSwapX: onNumbers,
  quadSwapY: onNumbers,
  quadSwapDiagonal: onNumbers,
} satisfies Record<string, Signature>;

/** An operation over a subgroup's active invocations. */
export type SubgroupOperator = keyof typeof subgroupSignatures;

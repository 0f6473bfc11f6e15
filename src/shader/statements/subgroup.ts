/** Operations over the active invocations of a subgroup. Their values depend on where they run, so they are effects. */
import { type SubgroupOperator, subgroupSignatures } from '../../ir/operations/subgroup-operators.js';
import type { Exp, Operand } from '../expressions/exp-types.js';
import { effectResult, type Shader } from '../program.js';
import type { Numbers32, Words } from '../expressions/shapes.js';
import { siteOf } from '../site.js';
import { termOf } from '../term.js';

type Collective<C extends Numbers32> = <T extends C>(value: Exp<T>) => Shader<Exp<T>>;
type FromLane<L> = <T extends Numbers32>(value: Exp<T>, lane: L) => Shader<Exp<T>>;

/** WGSL's subgroup functions. Reading a lane that is not active is a finding. */
export interface SubgroupOperations {
  /** True in the lowest active lane alone. */
  readonly elect: () => Shader<Exp<'bool'>>;
  readonly all: (condition: Exp<'bool'>) => Shader<Exp<'bool'>>;
  readonly any: (condition: Exp<'bool'>) => Shader<Exp<'bool'>>;
  /** One bit for each lane where the condition holds. */
  readonly ballot: (condition: Exp<'bool'>) => Shader<Exp<'vec4<u32>'>>;
  readonly add: Collective<Numbers32>;
  readonly mul: Collective<Numbers32>;
  readonly min: Collective<Numbers32>;
  readonly max: Collective<Numbers32>;
  readonly and: Collective<Words>;
  readonly or: Collective<Words>;
  readonly xor: Collective<Words>;
  readonly inclusiveAdd: Collective<Numbers32>;
  readonly inclusiveMul: Collective<Numbers32>;
  readonly exclusiveAdd: Collective<Numbers32>;
  readonly exclusiveMul: Collective<Numbers32>;
  /** The lowest active lane's value. */
  readonly broadcastFirst: Collective<Numbers32>;
  readonly broadcast: FromLane<number>;
  readonly shuffle: FromLane<Operand<'u32'>>;
  /** The value of lane `laneId ^ mask`. The mask is the same in every lane, as are the distances below. */
  readonly shuffleXor: FromLane<Operand<'u32'>>;
  /** The value of lane `laneId - distance`. */
  readonly shuffleUp: FromLane<Operand<'u32'>>;
  /** The value of lane `laneId + distance`. */
  readonly shuffleDown: FromLane<Operand<'u32'>>;
  readonly quadBroadcast: FromLane<0 | 1 | 2 | 3>;
  readonly quadSwapX: Collective<Numbers32>;
  readonly quadSwapY: Collective<Numbers32>;
  readonly quadSwapDiagonal: Collective<Numbers32>;
}

const operationOf = (op: SubgroupOperator) =>
  function collective(...values: unknown[]): Shader<Exp> {
    const at = siteOf(collective);
    const args = values.map((value) => termOf(value, 'u32', at));
    const type = subgroupSignatures[op](args.map((arg) => arg.type)) ?? args[0]?.type ?? 'bool';
    return effectResult({ kind: 'subgroup', type, at, op, args });
  };

const operations = (): Record<string, unknown> =>
  Object.fromEntries((Object.keys(subgroupSignatures) as SubgroupOperator[]).map((op) => [op, operationOf(op)]));

/** Votes, shuffles, reductions and scans over a subgroup's active invocations. */
export const subgroup = /* @__PURE__ */ operations() as Record<SubgroupOperator, never> as SubgroupOperations;

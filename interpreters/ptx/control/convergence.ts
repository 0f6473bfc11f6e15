/**
 * Finds where the lanes of one warp may take different paths. This is finer than the checker's uniformity, which is
 * about the whole workgroup: a branch on `subgroupId` or on a vote keeps a warp together.
 *
 * It starts from "nothing varies" and repeats until it learns no more. A function has one answer for all its calls.
 */
import { caughtBy, Exit, jumpOf } from '../../../src/ir/analysis/exits.js';
import { cached } from '../../../src/ir/cached.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import { effectsOf } from '../../../src/ir/analysis/purity.js';
import { warpSize } from '../../../src/ir/operations/tiles.js';
import type { Apply, Id, Statement } from '../../../src/ir/statement.js';
import { symbolsOf } from '../../../src/ir/analysis/symbols.js';
import { Level, levelOf, memoryOf } from '../../../src/ir/analysis/uniform.js';
import { blocksOf, operandsOf } from '../../../src/ir/traversal/walk.js';
import { nth } from '../values.js';

export interface Convergence {
  /** Whether lanes that compute the value together may get different results. */
  readonly varies: (id: Id) => boolean;
  /** Whether lanes that enter a branch, a loop or a call together may part in it. */
  readonly parts: (statement: Statement) => boolean;
  /** Whether the statement is or holds a subgroup operation, in a called function too. */
  readonly usesLanes: (statement: Statement) => boolean;
}

/** The jumps that leave some statements, as bits: all of them, and those that only some lanes may take. */
interface Exits {
  readonly any: number;
  readonly partial: number;
}

function laneUsers(kernel: Kernel): Convergence['usesLanes'] {
  const { functions } = symbolsOf(kernel);
  const inBody = cached((body: readonly Statement[]): boolean => body.some(usesLanes));
  const usesLanes = (statement: Statement): boolean =>
    effectsOf(statement).scope === 'active' ||
    (statement.kind === 'call'
      ? inBody(functions.get(statement.callee)?.body ?? [])
      : blocksOf(statement).some(inBody));
  return usesLanes;
}

export function convergenceOf(kernel: Kernel): Convergence {
  const { definitions, functions, globals } = symbolsOf(kernel);
  const usesLanes = laneUsers(kernel);
  /** Values, variables, and functions whose result varies. */
  const varying = new Set<Id>();
  const parting = new Set<Statement | Id>();
  /** Functions that only a part of a warp may call. */
  const calledByPart = new Set<Id>();
  const varies = (id: Id | undefined): boolean => id !== undefined && varying.has(id);
  const readsVarying = (statement: Statement): boolean => operandsOf(statement).some(varies);

  /** Whether the value counts along the lanes of a warp from a multiple of its size. */
  function countsLanes(id: Id): boolean {
    const definition = definitions.get(id);
    if (definition?.kind === 'builtin') return definition.name === 'localIndex';
    if (definition?.kind !== 'member' || definition.index !== 0 || kernel.workgroup[0] % warpSize !== 0) return false;
    const vector = definitions.get(definition.of);
    return vector?.kind === 'builtin' && (vector.name === 'localId' || vector.name === 'globalId');
  }

  /** `localIndex / 32` and its like. */
  function dropsLane({ op, args: [left, right] }: Apply): boolean {
    const operand = right === undefined ? undefined : definitions.get(right);
    if (left === undefined || operand?.kind !== 'constant' || !countsLanes(left)) return false;
    const value = Number(operand.value);
    return op === 'shr'
      ? value % 32 >= Math.log2(warpSize)
      : ['div', 'lt', 'ge'].includes(op) && value > 0 && value % warpSize === 0;
  }

  function resultVaries(statement: Statement): boolean {
    if (statement.kind === 'apply') return readsVarying(statement) && !dropsLane(statement);
    if (statement.kind === 'call') return varies(statement.callee);
    if (statement.kind === 'for') return varies(statement.from) || varies(statement.step);
    const memory = memoryOf(statement);
    // No other invocation writes private memory, so it is followed like a variable.
    const global = memory === undefined ? undefined : globals.get(memory);
    const level = levelOf(statement, global?.space === 'private' ? undefined : global);
    return level === undefined ? varies(memory) || readsVarying(statement) : level === Level.invocation;
  }

  /** `whole` says that the whole warp comes here together. */
  function follow(statement: Statement, whole: boolean, owner: Id | undefined): Exits {
    if ('id' in statement && statement.id !== undefined && resultVaries(statement)) varying.add(statement.id);
    if (statement.kind === 'store' && (!whole || readsVarying(statement))) varying.add(statement.place.root);
    if (statement.kind === 'call') {
      if (!whole) calledByPart.add(statement.callee);
      functions.get(statement.callee)?.parameters.forEach(({ id }, position) => {
        if (varies(nth(statement.args, position))) varying.add(id);
      });
    }
    if (statement.kind === 'return' && owner !== undefined && varies(statement.value)) varying.add(owner);
    const blocks = blocksOf(statement);
    if (blocks.length === 0) return { any: jumpOf(statement), partial: 0 };

    const caught = caughtBy(statement);
    const repeats = (caught & Exit.continue) !== 0;
    const splits = readsVarying(statement) || (repeats && parting.has(statement));
    let [any, partial] = [0, 0];
    for (const block of blocks) {
      const exits = followBody(block, whole && !splits, owner);
      any |= exits.any;
      partial |= splits ? exits.any : exits.partial;
    }
    if (splits || partial !== 0) parting.add(statement);
    return { any: any & ~caught, partial: partial & ~caught };
  }

  function followBody(body: readonly Statement[], whole: boolean, owner?: Id): Exits {
    let [any, partial] = [0, 0];
    for (const statement of body) {
      const exits = follow(statement, whole && partial === 0, owner);
      any |= exits.any;
      partial |= partial === 0 ? exits.partial : exits.any;
    }
    return { any, partial };
  }

  const learnt = (): number => varying.size + parting.size + calledByPart.size;
  for (let before = -1; kernel.body.some(usesLanes) && before < learnt();) {
    before = learnt();
    followBody(kernel.body, true);
    for (const { id, body } of kernel.functions.toReversed()) {
      if (followBody(body, !calledByPart.has(id), id).partial === 0) continue;
      parting.add(id);
      varying.add(id);
    }
  }
  return {
    varies,
    parts: (statement) => parting.has(statement.kind === 'call' ? statement.callee : statement),
    usesLanes,
  };
}

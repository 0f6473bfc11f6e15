/**
 * Faults planted in a family's kernels. A mutant names one statement by its place in the source, so it is the same
 * fault in every tiling and at every shape that builds that statement. Carried values are made variables first, so that
 * one can lose its store too.
 */
import type { Family } from '../../src/family/family.js';
import { fromBody } from '../../src/free/free.js';
import { intercept, send } from '../../src/gpu/program.js';
import { withVariables } from '../../src/ir/traversal/carried.js';
import { isWgsl } from '../../src/ir/source.js';
import { showLocation } from '../../src/ir/finding.js';
import { invocationsOf, type Kernel } from '../../src/ir/kernel.js';
import type { Operator } from '../../src/ir/operations/operators.js';
import type { Id, Statement } from '../../src/ir/statement.js';
import { symbolsOf } from '../../src/ir/analysis/symbols.js';
import { walkKernel } from '../../src/ir/traversal/walk.js';
import { rewrite, type Rewriter } from '../../src/passes/rewrite.js';

/** How to plant a fault at a statement, as a rewriting rule answers; undefined where it does not apply. */
type Mutation = (statement: Statement, known: Known) => ((emit: Rewriter) => Id | null) | undefined;

/** The statements that define a kernel's values and local variables. */
type Known = ReadonlyMap<Id, Statement>;

const isInteger = (statement: Statement | undefined): boolean =>
  statement !== undefined && 'type' in statement && (statement.type === 'u32' || statement.type === 'i32');

const shifted = (emit: Rewriter, id: Id, op: 'add' | 'sub'): Id =>
  emit.apply(op, id, emit.constant(emit.typeOf(id) as 'u32', 1));

const instead =
  (make: (emit: Rewriter) => Statement) =>
  (emit: Rewriter): null => {
    emit.keep(make(emit));
    return null;
  };

const swapping =
  (pairs: Partial<Record<Operator, Operator>>): Mutation =>
  (statement, known) => {
    const op =
      statement.kind === 'apply' && isInteger(known.get(statement.args[0] as Id)) ? pairs[statement.op] : undefined;
    return op && instead(() => ({ ...statement, op }) as Statement);
  };

export const mutations = {
  'drop a barrier': ({ kind }) => (kind === 'barrier' || kind === 'waitCopies' ? () => null : undefined),
  'shift a comparison by one': swapping({ lt: 'le', le: 'lt', gt: 'ge', ge: 'gt' }),
  'run a loop one further': (loop) =>
    loop.kind === 'for' ? instead((emit) => ({ ...loop, to: shifted(emit, loop.to, 'add') })) : undefined,
  'start a loop one later': (loop) =>
    loop.kind === 'for' ? instead((emit) => ({ ...loop, from: shifted(emit, loop.from, 'add') })) : undefined,
  'shift an index by one'(access) {
    if (access.kind !== 'load' && access.kind !== 'store' && access.kind !== 'atomic') return undefined;
    const { root, path } = access.place;
    const last = path.at(-1);
    if (last === undefined || !('index' in last)) return undefined;
    return instead((emit) => ({
      ...access,
      place: { root, path: [...path.slice(0, -1), { index: shifted(emit, last.index, 'add') }] },
    }));
  },
  'swap a row and a column': swapping({ div: 'rem', rem: 'div' }),
  'swap x and y': (part, known) =>
    part.kind === 'member' && part.index < 2 && known.get(part.of)?.kind === 'builtin'
      ? instead(() => ({ ...part, index: 1 - part.index }))
      : undefined,
  'drop a guard'(guard) {
    if (guard.kind === 'if') return instead((emit) => ({ ...guard, condition: emit.constant('bool', 1) }));
    return guard.kind === 'apply' && guard.op === 'select' ? () => guard.args[1] as Id : undefined;
  },
  'drop half a guard': (both) =>
    both.kind === 'apply' && both.op === 'and' && both.type === 'bool' ? () => both.args[0] as Id : undefined,
  'drop a store': ({ kind }) => (kind === 'store' || kind === 'fragmentStore' ? () => null : undefined),
  'assume subgroups of 32'(builtin) {
    if (builtin.kind !== 'builtin') return undefined;
    const ofIndex = (op: Operator) => (emit: Rewriter) => emit.apply(op, emit.builtin('localIndex'), emit.u32(32));
    const assumed: Partial<Record<string, (emit: Rewriter) => Id>> = {
      subgroupSize: (emit) => emit.u32(32),
      subgroupCount: (emit) => emit.u32(Math.ceil(invocationsOf(emit.kernel) / 32)),
      subgroupId: ofIndex('div'),
      laneId: ofIndex('rem'),
    };
    return assumed[builtin.name];
  },
} satisfies Record<string, Mutation>;

export interface Mutant {
  readonly mutation: keyof typeof mutations;
  readonly site: string;
  /** Which of the statements from that site, counted round and round: unrolling makes many. */
  readonly occurrence: number;
}

const definitionsOf = (kernel: Kernel): Known => symbolsOf(withVariables(kernel)).definitions;

const siteOf = (kernel: Kernel, { at }: Statement): string => (at === undefined ? kernel.name : showLocation(at));

/** How many statements a mutation applies to, at each site. */
export function sitesIn(kernel: Kernel, mutation: Mutant['mutation']): Map<string, number> {
  const [known, counts] = [definitionsOf(kernel), new Map<string, number>()];
  walkKernel(withVariables(kernel), (statement) => {
    if (mutations[mutation](statement, known) === undefined) return;
    const site = siteOf(kernel, statement);
    counts.set(site, (counts.get(site) ?? 0) + 1);
  });
  return counts;
}

/** The kernel itself, if it has no such site. */
export function mutate(kernel: Kernel, { mutation, site, occurrence }: Mutant): Kernel {
  const count = sitesIn(kernel, mutation).get(site);
  if (count === undefined) return kernel;
  const known = definitionsOf(kernel);
  let seen = 0;
  return rewrite(withVariables(kernel), (statement, emit) => {
    const plant = mutations[mutation](statement, known);
    return plant !== undefined && siteOf(kernel, statement) === site && seen++ === occurrence % count
      ? plant(emit)
      : undefined;
  });
}

export function mutated(family: Family, mutant: Mutant): Family {
  const made = new WeakMap<Kernel, Kernel>();
  return {
    ...family,
    program: (...parameters) =>
      intercept(
        fromBody(() => family.program(...parameters)),
        (command) => {
          if (command.tag !== 'Load' || isWgsl(command.source)) return undefined;
          const source = made.get(command.source) ?? mutate(command.source, mutant);
          made.set(command.source, source);
          return send({ ...command, source });
        },
      ),
  };
}

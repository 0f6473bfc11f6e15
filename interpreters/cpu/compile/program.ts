/** Turns a checked kernel, as it is written, into instructions: once for each kernel and layout of subgroups. */
import { cached, remembered } from '../../../src/ir/cached.js';
import { withVariables } from '../../../src/ir/traversal/carried.js';
import type { BuiltinName } from '../../../src/ir/operations/effects.js';
import type { Finding } from '../../../src/ir/finding.js';
import type { Global, Kernel, Variable } from '../../../src/ir/kernel.js';
import { type Id, type Statement, type StatementTable, visit } from '../../../src/ir/statement.js';
import { lowerTiles } from '../../../src/passes/lower/collective/tiles.js';
import { defineTileLoads } from '../../../src/passes/lower/pipeline/definition.js';
import { lowerTileStores } from '../../../src/passes/lower/pipeline/stores.js';
import { invocationsByLane, type LaneOrder } from '../machine/lane-order.js';
import { taintOf } from '../machine/shadows.js';
import type { Program } from '../machine/workgroup.js';
import { accessStatements } from './memory/access.js';
import { pureStatements } from './arithmetic/arithmetic.js';
import { Label } from './assembler.js';
import { atomicStatements } from './atomics/atomics.js';
import { compileBuiltin } from './builtins.js';
import { Context, type Exits, type Value } from './context.js';
import { compileFunction, controlStatements } from './control/control.js';
import { copyStatements } from './memory/copies.js';
import { debugStatements } from './debug.js';
import { fastMathIn } from './arithmetic/fast-math.js';
import { fragmentStatements } from './fragments.js';
import { initialise } from './memory/locals.js';
import { subgroupStatements } from './subgroups.js';
import { textureStatements } from './memory/textures.js';
import { traitsOf } from './traits.js';

const statements: StatementTable<void, [Context, Exits]> = {
  ...pureStatements,
  ...accessStatements,
  ...controlStatements,
  ...atomicStatements,
  ...subgroupStatements,
  ...fragmentStatements,
  ...copyStatements,
  ...textureStatements,
  ...debugStatements,
  /** A weak exchange has already set its `exchanged`. */
  apply: (statement, context, exits) =>
    context.isDefined(statement.id) ? undefined : pureStatements.apply(statement, context, exits),
  /** The prologue has set it. */
  builtin: () => undefined,
  /** These have become the loops that define them. */
  tileLoad: () => undefined,
  tileStore: () => undefined,
  tileProduct: () => undefined,
  tileWait: () => undefined,
};

/** How many entries a global has in a workgroup's list of memories, which follows the order of the globals. */
const memoryCount = (global: Global): number =>
  global.space === 'private' ? 0 : (('count' in global ? global.count : 1) ?? 1);

function declarePrivate(context: Context, variable: Variable): void {
  const { assembler } = context;
  const name = context.nameOf(variable.id);
  const zeros = context.zeros(variable.type);
  const local = { name, registers: zeros.map(() => assembler.fixed()), owners: assembler.fixed() };
  context.locals.set(variable.id, local);
  initialise(assembler, local, zeros);
  if (variable.uninitialized !== true) return;
  const site = assembler.site(variable, name);
  assembler.emit([], () => ({ registers, dispatch }) => {
    if (dispatch.checks)
      local.registers.forEach(({ slot }, i) => registers.setShadow(slot, 0, taintOf('uninitialized', site, i)));
  });
}

/** A finding that the text alone shows, reported if the statement is reached. */
function warnAt({ assembler }: Context, statement: Statement, finding: Finding): void {
  const site = assembler.site(statement);
  assembler.emit([], () => (group) => group.blameOnce(site, group.lanes.low, finding));
}

function compile(kernel: Kernel, subgroupSize: number, laneOrder: LaneOrder): Program {
  const indices = invocationsByLane(kernel.workgroup, laneOrder);
  const memories = new Map<Id, number>();
  kernel.globals.reduce((position, global) => {
    memories.set(global.id, position);
    return position + memoryCount(global);
  }, 0);
  const erasable = fastMathIn(kernel);
  const context: Context = new Context(kernel, subgroupSize, memories, (body, exits) => {
    for (const statement of body) {
      visit(statements, statement, context, exits);
      const finding = statement.kind === 'apply' ? erasable.get(statement.id) : undefined;
      if (finding !== undefined) warnAt(context, statement, finding);
    }
  });
  const { assembler } = context;

  const entry = assembler.beginFunction();
  const builtins = new Map<BuiltinName, Value>();
  for (const statement of context.symbols.definitions.values()) {
    if (statement.kind !== 'builtin') continue;
    const { id, name } = statement;
    const value = remembered(builtins, name, () => compileBuiltin(context, indices, name));
    context.define(id, value);
  }
  for (const global of kernel.globals) if (global.space === 'private') declarePrivate(context, global);
  const [main, end] = [new Label(), new Label()];
  assembler.emit([], () => (group) => group.jump(main.position));

  for (const definition of kernel.functions) compileFunction(context, definition);
  assembler.beginFunction();
  assembler.place(main);
  context.compile(kernel.body, { return: end });
  assembler.place(end);
  assembler.emit([], () => (group) => (group.status = 'finished'));
  return { ...assembler.finish(), ...traitsOf(kernel), entry: entry.position, indices, subgroupSize };
}

const programsOf = cached<Kernel, Map<string, Program>>(() => new Map());

export function programOf(kernel: Kernel, subgroupSize: number, laneOrder: LaneOrder = 'rows'): Program {
  const hasPlanes = kernel.workgroup.filter((length) => length > 1).length > 1;
  const order = hasPlanes && traitsOf(kernel).seesSubgroups ? laneOrder : 'rows';
  return remembered(programsOf(kernel), `${subgroupSize} ${order}`, () =>
    compile(lowerTiles(lowerTileStores(defineTileLoads(withVariables(kernel))), { watch: true }), subgroupSize, order),
  );
}

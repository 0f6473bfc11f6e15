/** Turns a checked kernel, as it is written, into instructions: once for each kernel and subgroup size. */
import type { BuiltinName } from '../../../src/ir/effects.js';
import type { Global, Kernel, Variable } from '../../../src/ir/kernel.js';
import { invocationsOf } from '../../../src/ir/kernel.js';
import type { Id, StatementTable } from '../../../src/ir/statement.js';
import { visit } from '../../../src/ir/statement.js';
import { walkKernel } from '../../../src/ir/walk.js';
import { lowerTiles } from '../../../src/passes/lower/tiles.js';
import { taintOf } from '../machine/notes.js';
import type { Program } from '../machine/workgroup.js';
import { accessStatements } from './access.js';
import { pureStatements } from './arithmetic.js';
import { Label } from './assembler.js';
import { atomicStatements } from './atomics.js';
import { compileBuiltin } from './builtins.js';
import type { Exits, Value } from './context.js';
import { Context } from './context.js';
import { compileFunction, controlStatements } from './control.js';
import { copyStatements } from './copies.js';
import { debugStatements } from './debug.js';
import { fragmentStatements } from './fragments.js';
import { initialise } from './locals.js';
import { subgroupStatements } from './subgroups.js';
import { textureStatements } from './textures.js';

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
  /** The prologue has set it. */
  builtin: () => undefined,
  /** These two have become the loops that define them. */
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
      local.registers.forEach(({ slot }, i) => registers.setNote(slot, 0, taintOf('uninitialized', site, i)));
  });
}

function compile(kernel: Kernel, subgroupSize: number): Program {
  const memories = new Map<Id, number>();
  kernel.globals.reduce((position, global) => {
    memories.set(global.id, position);
    return position + memoryCount(global);
  }, 0);
  const context: Context = new Context(kernel, subgroupSize, memories, (body, exits) => {
    for (const statement of body) visit(statements, statement, context, exits);
  });
  const { assembler } = context;

  const entry = assembler.beginFunction();
  const builtins = new Map<BuiltinName, Value>();
  let hasSubgroupBarriers = false;
  walkKernel(kernel, (statement) => {
    if (statement.kind === 'barrier' && statement.scope === 'subgroup') hasSubgroupBarriers = true;
    if (statement.kind !== 'builtin') return;
    const { id, name } = statement;
    builtins.set(name, context.define(id, builtins.get(name) ?? compileBuiltin(context, name)));
  });
  for (const global of kernel.globals) if (global.space === 'private') declarePrivate(context, global);
  const [main, end] = [new Label(), new Label()];
  assembler.emit([], () => (group) => group.jump(main.position));

  for (const definition of kernel.functions) compileFunction(context, definition);
  assembler.beginFunction();
  assembler.place(main);
  context.compile(kernel.body, { return: end });
  assembler.place(end);
  assembler.emit([], () => (group) => (group.status = 'finished'));
  const invocations = invocationsOf(kernel);
  return { ...assembler.finish(), entry: entry.position, invocations, subgroupSize, hasSubgroupBarriers };
}

const programs = new WeakMap<Kernel, Map<number, Program>>();

export function programOf(kernel: Kernel, subgroupSize: number): Program {
  const bySize = programs.get(kernel) ?? new Map<number, Program>();
  const program = bySize.get(subgroupSize) ?? compile(lowerTiles(kernel, { watch: true }), subgroupSize);
  programs.set(kernel, bySize.set(subgroupSize, program));
  return program;
}

/** Control flow as jumps. A branch on a shared value moves the whole workgroup; any other parks those that leave. */
import type { FunctionDefinition } from '../../../../src/ir/kernel.js';
import type { Barrier, For, Loop, SourceLocation } from '../../../../src/ir/statement.js';
import type { Scalar } from '../../../../src/types/type.js';
import { type LoopState, LoopWatch } from '../../machine/stall.js';
import type { Workgroup } from '../../machine/workgroup.js';
import { compute } from '../arithmetic/arithmetic.js';
import { Label, Register } from '../assembler.js';
import type { Callee, Compilers, Context, Local, Value } from '../context.js';
import { assign, initialise, move } from '../memory/locals.js';
import { stateOf } from './steering.js';

interface Located {
  readonly at?: SourceLocation;
}

function jump({ assembler }: Context, label: Label): void {
  assembler.emit([], () => {
    const target = label.position;
    return (group) => group.jump(target);
  });
}

/** Sends forward the invocations whose condition is `flag`. */
function branch({ assembler }: Context, source: Located, condition: Register, flag: 0 | 1, label: Label): void {
  const site = assembler.site(source);
  assembler.emit([condition], () => {
    const { slot } = condition;
    const target = label.position;
    return (group) => {
      const { registers, lanes } = group;
      if (group.use(slot, site, 'branches on')) group.undecide(site, 'the branch');
      if (registers.spread(slot) === 0) {
        if (registers.ints[slot] === flag) group.jump(target);
        return;
      }
      lanes.parkWhere(registers.ints, registers.start(slot), flag, target);
      if (lanes.count === 0) group.next = lanes.nextStop;
    };
  });
}

/** `state` is that of the loop, if this is one. */
function enforceStepLimit(group: Workgroup, site: number, state?: () => LoopState): void {
  const { stepLimit, report } = group.dispatch;
  if (group.steps <= stepLimit) return;
  const hint = state?.().polls === undefined ? '' : ' If it spin-waits on its atomic, nothing may ever release it.';
  const message = `is still running after its workgroup's ${stepLimit} steps. If it does end, raise \`stepLimit\`.${hint}`;
  report.blame(site, group.index, group.lanes.low, { kind: 'step-limit', message }, true);
  report.undecided ??= 'the dispatch did not end';
  group.status = 'abandoned';
}

/** A loop that polls no atomic is looked at once in this many passes, which costs next to nothing. */
const passesPerLook = 64;

/** With no promise of forward progress, a workgroup that polls keeps its turn for this many passes. */
const unfairPasses = 1000;

/** Repeats `body`, which is given the label after the loop. `counter` is that of a `for`. */
function repeat(context: Context, loop: Loop | For, counter: Value, body: (end: Label) => void): void {
  const { assembler, symbols, locals } = context;
  const end = new Label();
  const site = assembler.site(loop);
  let known: LoopState | undefined;
  const state = (): LoopState => (known ??= stateOf(loop, counter, symbols, locals));
  const step = loop.kind === 'for' ? symbols.definitions.get(loop.step) : undefined;
  const canStall = step?.kind !== 'constant' || step.value === 0;
  const watch = canStall ? context.watchedLoops++ : -1;
  if (canStall) assembler.emit([], () => (group) => (group.watches[watch] = new LoopWatch()));
  assembler.loop(end, ({ position }) => {
    body(end);
    assembler.emit([], () => (group) => {
      group.next = position;
      if (canStall) {
        const own = group.watches[watch] as LoopWatch;
        const polls = loop.kind === 'loop' && group.dispatch.program.hasAtomics && state().polls !== undefined;
        own.passes++;
        if (polls)
          group.keepsTurnAt = !group.dispatch.handsOn && own.passes < unfairPasses ? group.dispatch.changes : -1;
        if (polls || own.passes % passesPerLook === 0) group.stallIf(own.stallOf(group, site, state()));
      }
      enforceStepLimit(group, site, state);
    });
  });
  assembler.place(end);
}

export function barrier({ assembler }: Context, source: Located, scope: Barrier['scope']): void {
  const site = assembler.site(source);
  assembler.emit([], () => (group) => group.reachBarrier(site, scope));
}

export function compileFunction(context: Context, { id, parameters, result, body }: FunctionDefinition): void {
  const { assembler } = context;
  const fixed = (registers: readonly Register[]): Register[] => registers.map(() => assembler.fixed());
  const zeros = result === undefined ? [] : context.zeros(result);
  const callee: Callee = {
    start: assembler.beginFunction(),
    parameters: parameters.flatMap((parameter) => context.define(parameter.id, fixed(context.zeros(parameter.type)))),
    result: { name: 'the result', registers: fixed(zeros), owners: assembler.fixed() },
  };
  context.callees.set(id, callee);
  const end = new Label();
  initialise(assembler, callee.result, zeros);
  context.compile(body, { return: end, result: callee.result });
  assembler.place(end);
  assembler.emit([], () => (group) => (group.next = group.returns.pop() as number));
}

export const controlStatements: Compilers<
  'if' | 'switch' | 'loop' | 'for' | 'block' | 'break' | 'continue' | 'return' | 'call' | 'barrier'
> = {
  if(statement, context, exits) {
    const [otherwise, end] = [new Label(), new Label()];
    branch(context, statement, context.scalar(statement.condition), 0, otherwise);
    context.compile(statement.then, exits);
    if (statement.otherwise.length > 0) jump(context, end);
    context.assembler.place(otherwise);
    context.compile(statement.otherwise, exits);
    context.assembler.place(end);
  },
  switch(statement, context, exits) {
    const { assembler } = context;
    const selector = context.scalar(statement.selector);
    const end = new Label();
    const arms = statement.cases.map(({ values, body }) => {
      const start = new Label();
      for (const value of values) {
        const matches = compute(assembler, 'eq', 'u32', [selector, assembler.constant(value)], 'bool');
        branch(context, statement, matches, 1, start);
      }
      return { start, body };
    });
    for (const { start, body } of [{ start: new Label(), body: statement.otherwise }, ...arms]) {
      assembler.place(start);
      context.compile(body, { ...exits, break: end });
      jump(context, end);
    }
    assembler.place(end);
  },
  loop(statement, context, exits) {
    repeat(context, statement, [], (end) => {
      const next = new Label();
      context.compile(statement.body, { ...exits, break: end, continue: next });
      context.assembler.place(next);
      context.compile(statement.continuing, { ...exits, break: end });
      if (statement.breakIf !== undefined) branch(context, statement, context.scalar(statement.breakIf), 1, end);
    });
  },
  for(statement, context, exits) {
    const { assembler } = context;
    const type = statement.type as Scalar;
    const counter = context.define(statement.id, move(assembler, [new Register()], context.value(statement.from)));
    repeat(context, statement, counter, (end) => {
      const next = new Label();
      const goesOn = compute(assembler, 'lt', type, [...counter, context.scalar(statement.to)], 'bool');
      branch(context, statement, goesOn, 0, end);
      context.compile(statement.body, { ...exits, break: end, continue: next });
      assembler.place(next);
      move(assembler, counter, [compute(assembler, 'add', type, [...counter, context.scalar(statement.step)])]);
    });
  },
  block: ({ body }, context, exits) => context.compile(body, exits),
  break: (_, context, exits) => jump(context, exits.break as Label),
  continue: (_, context, exits) => jump(context, exits.continue as Label),
  return({ value }, context, exits) {
    if (value !== undefined) {
      const { owners, registers } = exits.result as Local;
      assign(context.assembler, owners, registers, context.value(value));
    }
    jump(context, exits.return);
  },
  call(statement, context) {
    const { assembler } = context;
    const { start, parameters, result } = context.callees.get(statement.callee) as Callee;
    const args = statement.args.flatMap((id) => context.value(id));
    const site = assembler.site(statement);
    move(assembler, parameters, args);
    assembler.emit([], () => (group) => {
      group.returns.push(group.next);
      group.next = start.position;
      enforceStepLimit(group, site);
    });
    if (statement.id !== undefined)
      context.define(statement.id, move(assembler, context.fresh(context.typeOf(statement.id)), result.registers));
  },
  barrier: (statement, context) => barrier(context, statement, statement.scope),
};

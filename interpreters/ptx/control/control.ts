/** Branches, loops and calls. Where lanes may part, each works out the masks that `Flow` keeps. */
import type { Operator } from '../../../src/ir/operations/operators.js';
import type { Call, For, If, Loop, Return, Statement, Switch } from '../../../src/ir/statement.js';
import { symbolsOf } from '../../../src/ir/analysis/symbols.js';
import { outlives } from '../../../src/passes/lower/pipeline/steps.js';
import { type Operand, unless } from '../code.js';
import type { Printer } from '../printer.js';
import { hasWarpgroups } from '../target.js';
import { allocate, assign, nth, snapshot, suffixes, type Value } from '../values.js';

/** Prints a construct. `print` is told whether it must work out masks for the code inside. */
function construct({ flow, convergence }: Printer, statement: Statement, print: (masked: boolean) => void): void {
  const { mask } = flow;
  if (flow.tracking && convergence.parts(statement)) {
    const masked = convergence.usesLanes(statement);
    flow.meeting(masked, () => print(masked));
  } else {
    print(false);
    flow.mask = mask;
  }
}

interface Arm {
  readonly test: Operand;
  readonly body: readonly Statement[];
}

/** Runs the first arm whose test holds, or else `otherwise`. `masked` says that lanes may pick differently. */
function branch(printer: Printer, arms: readonly Arm[], otherwise: readonly Statement[], masked: boolean): void {
  const { code, flow } = printer;
  const end = code.label('end');
  for (const { test, body } of arms) {
    const [next, waiting] = [code.label('else'), flow.mask];
    const taking = masked ? flow.vote(test) : waiting;
    code.when(unless(test), 'bra', next);
    flow.mask = taking;
    printer.block(body);
    if (arms.length > 1 || otherwise.length > 0) code.emit('bra', end);
    code.mark(next);
    flow.mask = masked ? code.fresh('b32', 'xor.b32', waiting, taking) : waiting;
  }
  printer.block(otherwise);
  code.mark(end);
}

const cheapOperators = new Set<Operator>([
  'add',
  'sub',
  'mul',
  'shl',
  'shr',
  'and',
  'or',
  'construct',
  'convert',
  'bitcast',
  'select',
]);
const mostPredicated = 16;

/** Whether it is a little arithmetic and then one wide store. ptxas would branch round it, and so never overlap two of them. */
function isLoneStore({ then, otherwise }: If, { kernel }: Printer): boolean {
  const last = then.at(-1);
  const before = then.slice(0, -1).filter(({ kind }) => kind !== 'constant' && kind !== 'member' && kind !== 'builtin');
  const isCheap = (statement: Statement): boolean =>
    statement.kind === 'apply'
      ? cheapOperators.has(statement.op)
      : statement.kind === 'load' && symbolsOf(kernel).globals.get(statement.place.root)?.space === 'uniform';
  return (
    otherwise.length === 0 &&
    last?.kind === 'store' &&
    last.view === 'wide' &&
    before.length <= mostPredicated &&
    before.every(isCheap)
  );
}

export function printIf(statement: If, printer: Printer): void {
  const { condition, then, otherwise } = statement;
  if (isLoneStore(statement, printer)) {
    printer.predicate = printer.scalar(condition);
    printer.statements(then);
    printer.predicate = undefined;
    return;
  }
  const arms = [{ test: printer.scalar(condition), body: then }];
  construct(printer, statement, (masked) =>
    branch(printer, arms, otherwise, masked && printer.convergence.varies(condition)),
  );
}

export function printSwitch(statement: Switch, printer: Printer): void {
  const { code, flow, convergence } = printer;
  const { selector, cases, otherwise } = statement;
  const arms = cases.map(({ values, body }) => ({
    body,
    test: values
      .map((value) => code.pure('pred', 'setp.eq.u32', printer.scalar(selector), `${value | 0}`))
      .reduce((any, test) => code.pure('pred', 'or.pred', any, test)),
  }));
  construct(printer, statement, (masked) =>
    flow.catching('break', () => branch(printer, arms, otherwise, masked && convergence.varies(selector))),
  );
}

interface Repetition {
  /** Whether the first pass runs, if that is in doubt. */
  readonly enters?: Operand;
  readonly body: () => void;
  /** Prints what follows each pass, and answers whether another runs, if that is in doubt. */
  readonly next: () => Operand | undefined;
  /** Prints what follows the last pass, if any ran. */
  readonly leave?: () => void;
}

function repeat(printer: Printer, statement: Statement, { enters, body, next, leave }: Repetition): void {
  const { code, flow } = printer;
  construct(printer, statement, (masked) =>
    flow.catching('break', () => {
      const [head, looping] = [code.label('loop'), masked ? code.register('b32') : undefined];
      const admit = (test: Operand | undefined): void => {
        if (looping !== undefined) code.emit('mov.b32', looping, test === undefined ? flow.mask : flow.vote(test));
      };
      admit(enters);
      if (enters !== undefined) flow.jump('break', unless(enters));
      code.mark(head);
      if (looping === undefined) flow.catching('continue', body);
      else {
        flow.mask = code.fresh('b32', 'mov.b32', looping);
        flow.meeting(true, () => flow.catching('continue', body));
      }
      const again = next();
      admit(again);
      code.when(again, 'bra', head);
      leave?.();
    }),
  );
}

export function printLoop(statement: Loop, printer: Printer): void {
  const { body, continuing, breakIf } = statement;
  repeat(printer, statement, {
    body: () => printer.statements(body),
    next: () => {
      printer.statements(continuing);
      return breakIf === undefined ? undefined : printer.code.pure('pred', 'not.pred', printer.scalar(breakIf));
    },
  });
}

/** The test is at the bottom, where ptxas unrolls best. */
export function printFor(statement: For, printer: Printer): void {
  const { code } = printer;
  const [from, to] = [printer.scalar(statement.from), printer.scalar(statement.to)];
  const step = printer.scalar(statement.step);
  const less = `setp.lt.${suffixes[statement.type as 'i32' | 'u32']}`;
  const isSigned = statement.type === 'i32';
  const [end = NaN, stride = NaN] = [to, step].map((operand) => printer.integers.constant(operand));
  const wraps = isSigned ? (stride | 0) < 0 || (end | 0) - 1 + stride >= 2 ** 31 : end - 1 + stride >= 2 ** 32;
  const counter = code.register('b32');
  code.emit('mov.b32', counter, from);
  repeat(printer, statement, {
    enters: code.pure('pred', less, from, to),
    body: () => {
      printer.values.set(statement.id, snapshot(code, statement.type, [counter]));
      printer.statements(statement.body);
    },
    leave: () => {
      // Where this path meets the one that skips the loop, ptxas may copy the sums. In flight, that would serialise `wgmma`.
      if (hasWarpgroups(printer.target, printer.kernel) && statement.body.some((_, at) => outlives(statement.body, at)))
        code.emit('wgmma.wait_group.sync.aligned', '0');
    },
    next: () => {
      code.emit('add.s32', counter, counter, step);
      if (!wraps) return code.fresh('pred', less, counter, to);
      // ptxas counts the passes of a constant loop as if it never wrapped. The same test in the other signedness hides them.
      const flipped = [counter, to].map((operand) => code.fresh('b32', 'xor.b32', operand, `${-(2 ** 31)}`));
      return code.fresh('pred', `setp.lt.${isSigned ? 'u32' : 's32'}`, ...flipped);
    },
  });
}

/** A call is the function's body in place, so that bindings, private variables and masks need no passing. */
export function printCall(statement: Call, printer: Printer): Value | undefined {
  const { code, flow } = printer;
  const { parameters, result, body } = printer.functionOf(statement.callee);
  parameters.forEach(({ id }, position) => printer.values.set(id, printer.value(nth(statement.args, position))));
  const [outer, registers] = [flow.result, result === undefined ? [] : allocate(code, result)];
  flow.result = registers;
  construct(printer, statement, () => flow.catching('return', () => printer.statements(body)));
  flow.result = outer;
  return result === undefined ? undefined : registers;
}

export function printReturn({ value }: Return, printer: Printer): void {
  if (value !== undefined) assign(printer.code, printer.typeOf(value), printer.flow.result, printer.value(value));
  printer.flow.jump('return');
}

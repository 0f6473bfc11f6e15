/**
 * Branches, loops and calls, and the mask of the lanes that run together.
 *
 * The hardware does not promise that lanes which parted meet again, so `activemask` cannot stand for WGSL's active
 * invocations. Instead, a construct where lanes may part ends at a meeting point that all of them pass. A lane that
 * jumps out goes there first, the others learn by a vote who is left, and then it goes on. Votes that no subgroup
 * operation needs are left out, and where lanes provably stay together the mask is a constant.
 */
import type { Call, For, If, Loop, Return, Statement, Switch } from '../../src/ir/statement.js';
import type { Code, Operand } from './code.js';
import { unless } from './code.js';
import type { Printer } from './printer.js';
import type { Value } from './values.js';
import { allocate, assign, nth, snapshot, suffixes } from './values.js';

const jumpKinds = ['break', 'continue', 'return'] as const;
type JumpKind = (typeof jumpKinds)[number];

/** Where jumps of one kind land, or a meeting point, which takes them all. */
type Frame =
  | { readonly label: string; readonly catches: JumpKind }
  | { readonly label: string; readonly catches?: undefined; readonly reason: Operand; readonly taken: Set<JumpKind> };

export class Flow {
  /** The registers for the result of the function being printed. */
  result: Value = [];
  private readonly frames: Frame[] = [];

  /** `mask` is kept right only while `tracking`, which is off in code that no subgroup operation is in. */
  constructor(
    private readonly code: Code,
    public mask: Operand,
    public tracking: boolean,
  ) {}

  jump(kind: JumpKind, guard?: Operand): void {
    const frame = this.frames.findLast(({ catches }) => catches === undefined || catches === kind);
    if (frame === undefined) throw new Error(`The PTX printer met a ${kind} with nowhere to go.`);
    if (frame.catches === undefined) {
      frame.taken.add(kind);
      this.code.when(guard, 'mov.u32', frame.reason, `${jumpKinds.indexOf(kind) + 1}`);
    }
    this.code.when(guard, 'bra', frame.label);
  }

  /** Prints code whose jumps of that kind land just after it. */
  catching(catches: JumpKind, print: () => void): void {
    this.framed({ label: this.code.label(catches), catches }, print);
  }

  /** The lanes here for which the test holds. */
  vote(test: Operand): Operand {
    return this.code.fresh('b32', 'vote.sync.ballot.b32', test, this.mask);
  }

  /** Prints code in which lanes may part, and then the point where they meet. */
  meeting(tracking: boolean, print: () => void): void {
    const { code, mask } = this;
    const frame = { label: code.label('meet'), reason: code.fresh('b32', 'mov.u32', '0'), taken: new Set<JumpKind>() };
    this.tracking = tracking;
    this.framed(frame, print);
    this.tracking = true;
    this.mask = mask;
    if (frame.taken.size === 0) return;
    const came = (reason: number): Operand => code.fresh('pred', 'setp.eq.u32', frame.reason, `${reason}`);
    this.mask = this.vote(came(0));
    for (const kind of frame.taken) this.jump(kind, came(jumpKinds.indexOf(kind) + 1));
  }

  private framed(frame: Frame, print: () => void): void {
    this.frames.push(frame);
    this.code.scoped(print);
    this.frames.pop();
    this.code.mark(frame.label);
  }
}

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

export function printIf(statement: If, printer: Printer): void {
  const { condition, then, otherwise } = statement;
  construct(printer, statement, (masked) =>
    branch(
      printer,
      [{ test: printer.scalar(condition), body: then }],
      otherwise,
      masked && printer.convergence.varies(condition),
    ),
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
}

function repeat(printer: Printer, statement: Statement, { enters, body, next }: Repetition): void {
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
  const [from, to, step] = [statement.from, statement.to, statement.step].map((id) => printer.scalar(id)) as [
    Operand,
    Operand,
    Operand,
  ];
  const less = `setp.lt.${suffixes[statement.type as 'i32' | 'u32']}`;
  const counter = code.register('b32');
  code.emit('mov.b32', counter, from);
  repeat(printer, statement, {
    enters: code.pure('pred', less, from, to),
    body: () => {
      printer.values.set(statement.id, snapshot(code, statement.type, [counter]));
      printer.statements(statement.body);
    },
    next: () => {
      code.emit('add.s32', counter, counter, step);
      return code.fresh('pred', less, counter, to);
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

/**
 * Brings a kernel to the few constructs that the two modes know. Functions are inlined, switches become branches, private
 * memory becomes local, and jumps become flags, so that every block runs to its end. The one jump left is a loop's exit,
 * which is its last statement. The calls left are to the marks.
 */
import { type Kernel, sameType, type Type } from '../../../src/index.js';
import {
  Emitter,
  Exit,
  exitsOf,
  exitsOfBody,
  type FunctionDefinition,
  type Id,
  mapOperands,
  type Place,
  placeAt,
  showType,
  type Statement,
  type StatementOf,
  symbolsOf,
} from '../../ir/index.js';
import { markNames } from '../marks.js';
import { refuse } from '../refusal.js';

/** Inlining can double a kernel at each level of calls. */
const mostStatements = 200_000;

/** One inlined call, at one depth of loops. */
interface Scope {
  readonly names: Map<Id, Id>;
  readonly result: Place | undefined;
  readonly break?: Place;
  readonly continue?: Place;
  /** What a return sets: the function's flag, and that of each loop that it leaves, the innermost last. */
  readonly return: readonly Place[];
}

class Structurer {
  readonly emit: Emitter;
  private readonly privates = new Map<Id, Id>();
  private readonly marks = new Map<string, FunctionDefinition>();
  private written = 0;

  constructor(private readonly kernel: Kernel) {
    this.emit = new Emitter(kernel);
  }

  entry(): void {
    for (const global of this.kernel.globals)
      if (global.space === 'private')
        this.privates.set(global.id, this.emit.variable(global.type, undefined, global.label).root);
    this.statements(this.kernel.body, { names: new Map(), result: undefined, return: [this.flag('returned')] });
  }

  private flag(label: string): Place {
    return this.emit.variable('bool', this.emit.constant('bool', 0), label);
  }

  private unless(flags: readonly (Place | undefined)[], write: () => void): void {
    const { emit } = this;
    const set = [...new Set(flags)].flatMap((flag) => (flag === undefined ? [] : [emit.load(flag)]));
    if (set.length === 0) return write();
    const any = set.reduce((a, b) => emit.apply('or', a, b));
    emit.if(emit.apply('not', any), write);
  }

  private statements(body: readonly Statement[], scope: Scope): void {
    const { emit } = this;
    for (const [index, statement] of body.entries()) {
      emit.at = statement.at;
      if (++this.written > mostStatements)
        refuse(
          this.kernel,
          statement.at,
          `With its functions inlined it has over ${mostStatements} statements, too many to differentiate.`,
        );
      const exits = exitsOf(statement);
      if (exits === Exit.next || (exits & Exit.next) === 0) {
        this.statement(statement, scope);
        if (exits === Exit.next) continue;
        return;
      }
      const rest = body.slice(index + 1);
      const goesOn = (arm: readonly Statement[]): boolean => (exitsOfBody(arm) & Exit.next) !== 0;
      if (statement.kind === 'block') return this.statements([...statement.body, ...rest], scope);
      // Where one arm always jumps, what follows belongs to the other, and needs no flag.
      if (statement.kind === 'if' && !(goesOn(statement.then) && goesOn(statement.otherwise))) {
        const { then, otherwise } = statement;
        return this.statement(
          {
            ...statement,
            then: [...then, ...(goesOn(then) ? rest : [])],
            otherwise: [...otherwise, ...(goesOn(otherwise) ? rest : [])],
          },
          scope,
        );
      }
      this.statement(statement, scope);
      const flags = { break: scope.break, continue: scope.continue, return: scope.return.at(-1) };
      const taken = (['break', 'continue', 'return'] as const).filter((jump) => (exits & Exit[jump]) !== 0);
      return this.unless(
        taken.map((jump) => flags[jump]),
        () => this.statements(rest, scope),
      );
    }
  }

  private statement(original: Statement, scope: Scope): void {
    const { emit } = this;
    const { names } = scope;
    const name = (id: Id): Id => names.get(id) ?? this.privates.get(id) ?? id;
    const raise = (flag: Place | undefined): void => emit.store(flag as Place, emit.constant('bool', 1));
    const statement = original.kind === 'loop' ? original : mapOperands(original, name);
    switch (statement.kind) {
      case 'block':
        return this.statements(statement.body, scope);
      case 'if':
        return emit.if(
          statement.condition,
          () => this.statements(statement.then, scope),
          () => this.statements(statement.otherwise, scope),
        );
      case 'switch':
        return this.cases(statement, { ...scope, break: this.flag('left') });
      case 'for':
      case 'loop':
        return this.loop(statement, scope);
      case 'break':
      case 'continue':
        return raise(scope[statement.kind]);
      case 'return':
        if (statement.value !== undefined) emit.store(scope.result as Place, statement.value);
        return scope.return.forEach(raise);
      case 'call':
        return this.call(statement, scope);
    }
    if (statement.kind === 'apply' && statement.op === 'index') {
      const [of, index] = statement.args as [Id, Id];
      names.set(statement.id, emit.load(placeAt(emit.variable(emit.typeOf(of), of).root, index)));
      return;
    }
    const placed: Statement =
      'place' in statement
        ? { ...statement, place: { ...statement.place, root: name(statement.place.root) } }
        : statement;
    if ('id' in placed && placed.id !== undefined) {
      const id = emit.fresh();
      names.set(placed.id, id);
      emit.push({ ...placed, id });
    } else emit.push({ ...placed });
  }

  /** A tree of branches, so that many cases do not nest deeply. */
  private cases({ selector, cases, otherwise }: StatementOf<'switch'>, scope: Scope): void {
    const { emit } = this;
    const arms = [...cases, { values: [], body: otherwise }];
    const pick = (from: number, to: number): void => {
      if (to - from === 1) return this.statements(arms[from]?.body ?? [], scope);
      const middle = (from + to) >> 1;
      const tests = arms
        .slice(from, middle)
        .flatMap(({ values }) => values)
        .map((value) => emit.apply('eq', selector, emit.constant(emit.typeOf(selector) as 'u32', value)));
      emit.if(
        tests.reduce((a, b) => emit.apply('or', a, b)),
        () => pick(from, middle),
        () => pick(middle, to),
      );
    };
    pick(0, arms.length);
  }

  private loop(statement: StatementOf<'for' | 'loop'>, outer: Scope): void {
    const { emit } = this;
    const isLeft = (exitsOfBody(statement.body) & (Exit.break | Exit.return)) !== 0;
    const pass = (): void => {
      const done = this.flag('done');
      const scope = { ...outer, break: done, continue: this.flag('skipped'), return: [...outer.return, done] };
      this.statements(statement.body, scope);
      emit.at = statement.at;
      if (statement.kind === 'loop')
        this.unless(isLeft ? [done] : [], () => {
          this.statements(statement.continuing, scope);
          if (statement.breakIf !== undefined) emit.store(done, scope.names.get(statement.breakIf) as Id);
        });
      if (isLeft || statement.kind === 'loop') emit.if(emit.load(done), () => emit.effect({ kind: 'break' }));
    };
    if (statement.kind === 'loop') return emit.loop(pass);
    const id = emit.declare(emit.fresh(), statement.type);
    outer.names.set(statement.id, id);
    emit.push({ ...statement, id, body: emit.block(pass) });
  }

  private call({ callee, args, id, at }: StatementOf<'call'>, outer: Scope): void {
    const { emit } = this;
    const definition = symbolsOf(this.kernel).functions.get(callee) as FunctionDefinition;
    const names = new Map(definition.parameters.map(({ id }, index) => [id, args[index] as Id]));
    const result = definition.result === undefined ? undefined : emit.variable(definition.result, undefined, 'result');
    this.statements(definition.body, { names, result, return: [this.flag('returned')] });
    emit.at = at;
    const value = result && emit.load(result);
    const label = Object.values(markNames).find((prefix) => definition.label?.startsWith(prefix) === true);
    const marked = label === undefined ? value : this.mark(label, definition, value, args);
    if (id !== undefined) outer.names.set(id, marked as Id);
  }

  private mark(label: string, definition: FunctionDefinition, value: Id | undefined, args: readonly Id[]): Id {
    const { parameters, result } = definition;
    const count = label === markNames.stop ? 1 : 2;
    if (
      value === undefined ||
      parameters.length !== count ||
      !parameters.every(({ type }) => sameType(type, result as Type))
    )
      refuse(
        this.kernel,
        definition.at,
        `A function whose name starts with ${label} must take ${count === 1 ? 'one value' : 'two values'} of the type that it returns.`,
      );
    const key = `${label} ${showType(result as Type)}`;
    const types = parameters.map(({ type }) => type);
    const identity = this.marks.get(key) ?? this.emit.function(label, types, (first) => first);
    this.marks.set(key, identity);
    return this.emit.call(identity, value, ...args.slice(1));
  }
}

/** The kernel must have no carried values. */
export function structured(kernel: Kernel): Kernel {
  const structurer = new Structurer(kernel);
  const { emit } = structurer;
  const body = emit.block(() => structurer.entry());
  return {
    ...kernel,
    globals: kernel.globals.filter(({ space }) => space !== 'private'),
    functions: emit.functions,
    body,
  };
}

/** Whether a statement is a loop's exit, which folding may have made unconditional. */
export const isExit = (statement: Statement | undefined): boolean =>
  statement?.kind === 'break' || (statement?.kind === 'if' && statement.then[0]?.kind === 'break');

export const isLoop = (statement: Statement | undefined): statement is StatementOf<'for' | 'loop'> =>
  statement?.kind === 'for' || statement?.kind === 'loop';

/**
 * Folds a `Shader` into statements. A term is computed where it is first needed, and reused for as long as that
 * scope lasts, so a shared expression costs its size once and no load rises above the branch that guards it.
 */
import { Cursor } from '../free/cursor.js';
import { callback, pure } from '../free/free.js';
import type { FunctionDefinition, Global, Kernel } from '../ir/kernel.js';
import type { Id, SourceLocation, Statement } from '../ir/statement.js';
import type { Type } from '../types/type.js';
import type { Shader, ShaderBlock, ShaderF } from './program.js';
import {
  broadcast,
  type Defined,
  type Draft,
  type FunctionTerm,
  type Operands,
  type TableTerm,
  type Term,
} from './term.js';
import { noteUse, type Watch } from './slips/watch.js';

interface Scope {
  readonly statements: Statement[];
  open: boolean;
}

/** The entry point, or a function, while its body is built. */
interface Routine {
  readonly result?: Type;
  /** Keyed by term; a constant by its type and value. */
  readonly computed: Map<Term | string, { readonly id: Id; readonly scope: Scope }>;
}

function termsIn(operands: Operands = {}): Term[] {
  const terms: Term[] = [];
  for (const key in operands) {
    const operand = operands[key];
    if (operand === undefined) continue;
    if ('kind' in operand) terms.push(operand);
    else if (!('root' in operand)) for (const term of operand) terms.push(term);
    else {
      terms.push(operand.root);
      for (const step of operand.path) if ('index' in step) terms.push(step.index);
    }
  }
  return terms;
}

function keyOf(term: Term): Term | string {
  if (term.kind !== 'constant') return term;
  const value = term.fields?.['value'];
  return `${term.type as string} ${Object.is(value, -0) ? '-0' : String(value)}`;
}

export class Builder {
  readonly globals: Global[] = [];
  readonly functions: FunctionDefinition[] = [];
  private nextId = 0;
  private scope: Scope = { statements: [], open: true };
  private routine: Routine = { computed: new Map() };
  /** Where the operation being built was written. */
  private at: SourceLocation | undefined;
  private readonly declared = new Map<TableTerm | FunctionTerm | Defined, Id>();

  constructor(
    private readonly workgroup: Kernel['workgroup'],
    private readonly watch: Watch,
  ) {}

  /** Adds a global, and gives the term that names it. */
  declare(global: object, type: Type): Term {
    const term = this.fresh(type);
    this.globals.push({ ...global, id: term.id } as Global);
    return term;
  }

  /** The statements of a program, in a scope of their own. `finish` may add to them. */
  block<A>(program: Shader<A>, finish?: (result: A) => void): Statement[] {
    const outer = this.scope;
    const scope: Scope = (this.scope = { statements: [], open: true });
    const result = this.run(program);
    finish?.(result);
    scope.open = false;
    this.scope = outer;
    return scope.statements;
  }

  /** A block that the device may skip or repeat. `make` runs inside it. */
  private body<A>(make: () => Shader<A>, finish?: (result: A) => void): Statement[] {
    return this.watch.within(this.at, () => this.block(make(), finish));
  }

  private run<A>(program: Shader<A>): A {
    const cursor = new Cursor(program, this.watch);
    const enclosing = this.at;
    let position = cursor.advance();
    while (position.tag === 'operation') {
      this.at = position.operation.at?.or(enclosing) ?? enclosing;
      noteUse(position.operation.madeIn, position.operation.at);
      const answer = this.perform(position.operation, this.at);
      this.at = enclosing;
      position = cursor.advance(answer);
    }
    return position.value as A;
  }

  private perform(op: ShaderF, at: SourceLocation | undefined): unknown {
    switch (op.tag) {
      case 'statement':
        return this.emit(op.draft);
      case 'let':
        return this.named(op.value, op.label);
      case 'global':
        return this.declare({ ...op.variable, at }, op.variable.type);
      case 'if':
        return this.branch(op, at);
      case 'switch': {
        const selector = this.idOf(op.selector);
        const cases = op.cases.map(({ values, body }) => ({ values, body: this.body(() => body) }));
        return this.push({ kind: 'switch', at, selector, cases, otherwise: this.body(() => op.otherwise) });
      }
      case 'loop':
        return this.push({ kind: 'loop', at, body: this.body(() => op.body), continuing: [] });
      case 'block':
        return this.push({ kind: 'block', at, body: this.block(op.body) });
      case 'for': {
        const [from, to, step] = [this.idOf(op.from), this.idOf(op.to), this.idOf(op.step)];
        const index = this.fresh(op.to.type);
        const label = op.label === undefined ? {} : { label: op.label };
        return this.push({
          kind: 'for',
          at,
          id: index.id,
          type: index.type,
          ...label,
          from,
          to,
          step,
          body: this.body(() => op.body(index)),
        });
      }
      case 'return':
        return this.emitReturn(op.value);
      case 'located':
        return this.run(op.body);
      case 'workgroupSize':
        return this.workgroup;
      default:
        throw new TypeError('A kernel ran an operation that is no Shader. Gpu programs belong outside kernels.');
    }
  }

  private fresh(type: Type): Defined {
    return { kind: 'defined', type, id: this.nextId++, owner: this };
  }

  private push(statement: Statement): undefined {
    this.scope.statements.push(statement);
    return undefined;
  }

  private emitReturn(value: unknown): undefined {
    this.emit({
      kind: 'return',
      operands: { value: value === undefined ? undefined : broadcast(value, this.routine.result ?? 'f32') },
    });
    return undefined;
  }

  private named(value: Term, label: string | undefined): Term {
    const id = this.idOf(value);
    const { statements } = this.scope;
    const last = statements.at(-1);
    if (label !== undefined && last !== undefined && 'id' in last && last.id === id && last.kind !== 'constant')
      statements[statements.length - 1] = { ...last, label };
    return { kind: 'defined', type: value.type, id, owner: this };
  }

  /** Values leave a branch through variables, which are declared once the first arm has shown their types. */
  private branch(op: Extract<ShaderF, { tag: 'if' }>, at: SourceLocation | undefined): Term[] {
    const condition = this.idOf(op.condition);
    const results: Defined[] = [];
    const arm = (program: Shader<readonly Term[]>): Statement[] =>
      this.body(
        () => program,
        (values) => {
          values.forEach((value, i) => {
            const root = (results[i] ??= this.fresh(value.type));
            this.emit({ kind: 'store', operands: { place: { root, path: [] }, value } });
          });
        },
      );
    const [then, otherwise] = [arm(op.then), arm(op.otherwise)];
    for (const { id, type } of results) this.push({ kind: 'variable', at, id, type });
    this.push({ kind: 'if', at, condition, then, otherwise });
    return results.map(
      (root) => this.emit({ kind: 'load', type: root.type, operands: { place: { root, path: [] } } }) as Term,
    );
  }

  private emit({ kind, type, at, operands = {}, fields }: Draft): Defined | undefined {
    const statement: Record<string, unknown> = { kind };
    for (const key in operands) {
      const operand = operands[key];
      if (operand === undefined) continue;
      statement[key] =
        'kind' in operand
          ? this.idOf(operand)
          : 'root' in operand
            ? {
                root: this.idOf(operand.root),
                path: operand.path.map((step) => ('index' in step ? { index: this.idOf(step.index) } : step)),
              }
            : operand.map((term) => this.idOf(term));
    }
    for (const key in fields) if (fields[key] !== undefined) statement[key] = fields[key];
    const defined = type === undefined ? undefined : this.fresh(type);
    if (defined !== undefined) [statement['id'], statement['type']] = [defined.id, type];
    statement['at'] = at?.or(this.at) ?? this.at;
    this.push(statement as unknown as Statement);
    return defined;
  }

  private known(term: Term): Id | undefined {
    if (term.kind === 'defined' && term.owner === this) return term.id;
    if (term.kind === 'defined' || term.kind === 'table' || term.kind === 'function')
      return this.declared.get(term) ?? this.adopt(term);
    const entry = this.routine.computed.get(keyOf(term));
    return entry?.scope.open === true ? entry.id : undefined;
  }

  /** Computes a term and whatever it needs. The stack is explicit, since a chain of terms can be of any length. */
  private idOf(root: Term): Id {
    const id = this.known(root);
    if (id !== undefined) return id;
    const pending = [root];
    for (let term = pending.at(-1); term !== undefined; term = pending.at(-1)) {
      const before = pending.length;
      if (this.known(term) === undefined) {
        const draft = term as Draft;
        for (const operand of termsIn(draft.operands).reverse())
          if (this.known(operand) === undefined) pending.push(operand);
        if (pending.length > before) continue;
        this.routine.computed.set(keyOf(term), { id: (this.emit(draft) as Defined).id, scope: this.scope });
      }
      pending.pop();
    }
    return this.known(root) as Id;
  }

  /** Declares a table or a function at its first use. Another kernel's value gets an id that nothing defines, for the checker to refuse. */
  private adopt(term: TableTerm | FunctionTerm | Defined): Id {
    const id = this.nextId++;
    this.declared.set(term, id);
    if (term.kind === 'defined') return id;
    const common = { id, at: term.at, ...(term.label === undefined ? {} : { label: term.label }) };
    if (term.kind === 'table')
      this.globals.push({ ...common, space: 'constant', type: term.type, values: term.values });
    else this.functions.push({ ...common, ...this.functionOf(term) });
    return id;
  }

  private functionOf(term: FunctionTerm): Pick<FunctionDefinition, 'parameters' | 'result' | 'body'> {
    const { routine, at } = this;
    const { result } = term;
    this.routine = { result, computed: new Map() };
    this.at = term.at;
    const parameters = term.parameters.map((type) => this.fresh(type));
    const program = callback<ShaderF, unknown>(() => {
      const body = term.body(parameters);
      return term.pure ? pure(body) : (body as ShaderBlock<unknown>);
    });
    const body = this.body(
      () => program,
      (value) => {
        if (result !== undefined && value !== undefined) this.emitReturn(value);
      },
    );
    [this.routine, this.at] = [routine, at];
    return {
      parameters: parameters.map(({ id, type }) => ({ id, type })),
      ...(result === undefined ? {} : { result }),
      body,
    };
  }
}

/**
 * Folds a `Shader` into statements. A term is computed where it is first needed, and reused for as long as that
 * scope lasts, so a shared expression costs its size once and no load rises above the branch that guards it.
 */
import { Cursor } from '../free/cursor.js';
import { pure } from '../free/free.js';
import type { FunctionDefinition, Global, Kernel } from '../ir/kernel.js';
import type { Id, SourceLocation, Statement } from '../ir/statement.js';
import type { Type } from '../types/type.js';
import { programOf, type Shader, type ShaderF, type ShaderOperation } from './program.js';
import {
  broadcast,
  type Defined,
  type Draft,
  type FunctionTerm,
  isDraft,
  type Linker,
  mapTerms,
  type ShortCircuit,
  type Term,
} from './term.js';
import { noteUse, type Watch } from './slips/watch.js';

/**
 * Tuning files key a winner by the hash of its kernels as version 1 of the IR has them, with a variable for each carried
 * value. Ids and the order of statements are part of that hash, so each list that differs in that form is kept here.
 */
export const storedForms = new WeakMap<readonly Statement[], readonly Statement[]>();

interface Scope {
  readonly statements: Statement[];
  stored?: Statement[];
  open: boolean;
}

/** The entry point, or a function, while its body is built. */
interface Routine {
  readonly result?: Type;
  /** Keyed by term; a constant by its type and value. */
  readonly computed: Map<Term | string, { readonly id: Id; readonly scope: Scope }>;
}

const keyOf = (term: Term): Term | string =>
  term.kind === 'constant' ? `${term.type} ${Object.is(term.value, -0) ? '-0' : term.value}` : term;

export class Builder implements Linker {
  readonly globals: Global[] = [];
  readonly functions: FunctionDefinition[] = [];
  readonly prologue: Statement[] = [];
  nextId = 0;
  #scope: Scope = { statements: [], open: true };
  #routine: Routine = { computed: new Map() };
  /** Where the operation being built was written. */
  #at: SourceLocation | undefined;
  readonly #declared = new Map<Term, Id>();

  constructor(
    private readonly workgroup: Kernel['workgroup'],
    private readonly watch: Watch,
  ) {}

  /** Adds a global, and gives the term that names it. */
  declare(global: object, type: Type): Term {
    const term = this.#fresh(type);
    this.globals.push({ ...global, id: term.id } as Global);
    return term;
  }

  /** The statements of a program, in a scope of their own. `make` runs inside it, and `finish` may add to them. */
  block<A>(make: () => Shader<A>, finish?: (result: A) => void): Statement[] {
    const outer = this.#scope;
    const scope: Scope = (this.#scope = { statements: [], open: true });
    const result = this.#run(make());
    finish?.(result);
    scope.open = false;
    this.#scope = outer;
    return scope.statements;
  }

  /** A block that the device may skip or repeat. */
  #body<A>(make: () => Shader<A>, finish?: (result: A) => void): Statement[] {
    return this.watch.within(this.#at, () => this.block(make, finish));
  }

  #run<A>(program: Shader<A>): A {
    const cursor = new Cursor(program, this.watch);
    const enclosing = this.#at;
    let position = cursor.advance();
    while (position.tag === 'operation') {
      this.#at = position.operation.at?.or(enclosing) ?? enclosing;
      noteUse(position.operation.madeIn, position.operation.at);
      const answer = this.#perform(position.operation, this.#at);
      this.#at = enclosing;
      position = cursor.advance(answer);
    }
    return position.value as A;
  }

  #perform(op: ShaderF, at: SourceLocation | undefined): unknown {
    switch (op.kind) {
      case 'let':
        return this.#named(op.value, op.label);
      case 'global':
        return this.declare({ ...op.variable, at }, op.variable.type);
      case 'if':
        return this.#branch(op, at);
      case 'switch': {
        const selector = this.#idOf(op.selector);
        const cases = op.cases.map(({ values, body }) => ({ values, body: this.#body(() => body) }));
        return this.#push({ kind: 'switch', at, selector, cases, otherwise: this.#body(() => op.otherwise) });
      }
      case 'loop':
        return this.#push({ kind: 'loop', at, body: this.#body(() => op.body), continuing: [] });
      case 'block':
        return this.#push({ kind: 'block', at, body: this.block(() => op.body) });
      case 'for':
        return this.#counted(op, at);
      case 'return':
        return this.#emitReturn(
          op.value === undefined ? undefined : broadcast(op.value, this.#routine.result ?? 'f32'),
        );
      case 'located':
        return this.#run(op.body);
      case 'workgroupSize':
        return this.workgroup;
      default:
        if ('kind' in op) return this.#emit(op);
        throw new TypeError('A kernel ran an operation that is no Shader. Gpu programs belong outside kernels.');
    }
  }

  #fresh(type: Type): Defined {
    return { kind: 'defined', type, id: this.nextId++, owner: this };
  }

  #push(statement: Statement): undefined {
    this.#scope.statements.push(statement);
    this.#scope.stored?.push(statement);
    return undefined;
  }

  #emitReturn(value: Term | undefined): undefined {
    return this.#push({ kind: 'return', at: this.#at, ...(value && { value: this.#idOf(value) }) });
  }

  #named(value: Term, label: string | undefined): Term {
    const id = this.#idOf(value);
    const { statements } = this.#scope;
    const last = statements.at(-1);
    if (label !== undefined && last !== undefined && 'id' in last && last.id === id && last.kind !== 'constant')
      statements[statements.length - 1] = { ...last, label };
    return { kind: 'defined', type: value.type, id, owner: this };
  }

  #branch(op: ShaderOperation<'if'>, at: SourceLocation | undefined): Term[] {
    const condition = this.#idOf(op.condition);
    const variables: Defined[] = [];
    const given: Id[][] = [];
    const [then, otherwise] = [op.then, op.otherwise].map((arm) =>
      this.#body(
        () => arm,
        (values) => given.push(values.map((value, i) => this.#give((variables[i] ??= this.#fresh(value.type)), value))),
      ),
    ) as [Statement[], Statement[]];
    for (const { id, type } of variables) this.#imply({ kind: 'variable', id, type });
    const terms = variables.map(({ type }) => this.#fresh(type));
    const results = terms.map(({ id, type }, i) => ({
      id,
      type,
      then: given[0]?.[i] as Id,
      otherwise: given[1]?.[i] as Id,
    }));
    this.#push({ kind: 'if', at, condition, then, otherwise, ...(terms.length > 0 && { results }) });
    return this.#take(variables, terms);
  }

  #shortCircuit({ op, args }: ShortCircuit): Term | undefined {
    const arm = (takesSecond: boolean): Shader<Term[]> => pure([args[Number(takesSecond)] as Term]);
    return this.#branch(
      { kind: 'if', condition: args[0] as Term, then: arm(op === 'and'), otherwise: arm(op === 'or') },
      this.#at,
    )[0];
  }

  #counted({ carried: values, label, ...op }: ShaderOperation<'for'>, at: SourceLocation | undefined): Term[] {
    const variables = values.map((value) => {
      const [initial, variable] = [this.#idOf(value.initial), this.#fresh(value.initial.type)];
      this.#imply({ kind: 'variable', id: variable.id, type: variable.type, initial });
      return variable;
    });
    const [from, to, step] = [this.#idOf(op.from), this.#idOf(op.to), this.#idOf(op.step)];
    const counter = this.#fresh(op.to.type);
    const terms = variables.map(({ type }) => this.#fresh(type));
    let next: Id[] = [];
    const body = this.#body(
      () => op.body(counter, this.#take(variables, terms)),
      (given) =>
        (next = given.map((term, i) => (term === terms[i] ? term.id : this.#give(variables[i] as Defined, term)))),
    );
    const results = variables.map(({ type }) => this.#fresh(type));
    const carried = values.map(({ initial, label }, i) => {
      const { id, type } = terms[i] as Defined;
      return { id, type, label, initial: this.#idOf(initial), next: next[i] as Id, result: results[i]?.id as Id };
    });
    const { id, type } = counter;
    this.#push({ kind: 'for', at, id, type, label, from, to, step, body, ...(terms.length > 0 && { carried }) });
    return this.#take(variables, results);
  }

  /** Adds a statement to the scope's `storedForms` alone. */
  #imply(statement: Statement): void {
    (this.#scope.stored ??= [...this.#scope.statements]).push(statement);
    storedForms.set(this.#scope.statements, this.#scope.stored);
  }

  #give(variable: Defined, term: Term): Id {
    const value = this.#idOf(term);
    this.#imply({ kind: 'store', place: { root: variable.id, path: [] }, value });
    return value;
  }

  #take(variables: readonly Defined[], terms: Defined[]): Defined[] {
    for (const [i, { id, type }] of terms.entries())
      this.#imply({ kind: 'load', id, type, place: { root: variables[i]?.id as Id, path: [] } });
    return terms;
  }

  #emit(draft: Draft): Defined | undefined {
    // Nearly all terms are operators, for which the general way is slow.
    const statement: Record<string, unknown> =
      draft.kind === 'apply'
        ? {
            kind: 'apply',
            type: draft.type,
            at: draft.at,
            op: draft.op,
            args: draft.args.map((term) => this.#idOf(term)),
          }
        : mapTerms(draft, (term) => this.#idOf(term));
    const defined = 'type' in draft && draft.type !== undefined ? this.#fresh(draft.type) : undefined;
    if (defined !== undefined) statement['id'] = defined.id;
    statement['at'] = draft.at?.or(this.#at) ?? this.#at;
    this.#push(statement as unknown as Statement);
    return defined;
  }

  #known(term: Term): Id | undefined {
    if (term.kind === 'defined' && term.owner === this) return term.id;
    if (!isDraft(term)) return this.#declared.get(term) ?? this.#adopt(term);
    const entry = this.#routine.computed.get(keyOf(term));
    return entry?.scope.open === true ? entry.id : undefined;
  }

  /** Computes a term and whatever it needs. The stack is explicit, since a chain of terms can be of any length. */
  #idOf(root: Term): Id {
    const id = this.#known(root);
    if (id !== undefined) return id;
    const pending = [root];
    for (let term = pending.at(-1); term !== undefined; term = pending.at(-1)) {
      const before = pending.length;
      if (this.#known(term) === undefined) {
        const draft = term as Draft;
        const operands: Term[] = draft.kind === 'apply' ? [...draft.args] : [];
        if (draft.kind !== 'apply') mapTerms(draft, (operand) => operands.push(operand));
        if ('isLazy' in term) operands.pop();
        for (const operand of operands.reverse()) if (this.#known(operand) === undefined) pending.push(operand);
        if (pending.length > before) continue;
        const { id } = ('isLazy' in term ? this.#shortCircuit(term) : this.#emit(draft)) as Defined;
        this.#routine.computed.set(keyOf(term), { id, scope: this.#scope });
      }
      pending.pop();
    }
    return this.#known(root) as Id;
  }

  /** Declares a table or a function at its first use. Another kernel's value gets an id that nothing defines, for the checker to refuse. */
  #adopt(term: Exclude<Term, Draft>): Id {
    const id = term.kind === 'linked' ? term.link(this) : this.nextId++;
    this.#declared.set(term, id);
    if (term.kind === 'defined' || term.kind === 'linked') return id;
    const common = { id, at: term.at, ...(term.label !== undefined && { label: term.label }) };
    if (term.kind === 'table')
      this.globals.push({ ...common, space: 'constant', type: term.type, values: term.values });
    else this.functions.push({ ...common, ...this.#functionOf(term) });
    return id;
  }

  #functionOf(term: FunctionTerm): Pick<FunctionDefinition, 'parameters' | 'result' | 'body'> {
    const [routine, at] = [this.#routine, this.#at];
    const { result } = term;
    this.#routine = { result, computed: new Map() };
    this.#at = term.at;
    const parameters = term.parameters.map((type) => this.#fresh(type));
    const body = this.#body(
      () => programOf(term, parameters),
      (value) => value && this.#emitReturn(value),
    );
    [this.#routine, this.#at] = [routine, at];
    return {
      parameters: parameters.map(({ id, type }) => ({ id, type })),
      ...(result !== undefined && { result }),
      body,
    };
  }
}

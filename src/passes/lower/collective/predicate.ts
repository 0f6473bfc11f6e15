/**
 * If-conversion: makes the whole workgroup reach every subgroup operation together, so that one may use barriers.
 *
 * A branch that holds such an operation, a barrier or a jump becomes straight-line code under a mask: a variable that
 * says whether this invocation would be there. Effects are guarded by the mask, a jump clears the masks that it leaves,
 * and a loop goes on until a vote finds no invocation left in it. All other statements keep their own control flow.
 */
import { Exit, exitsOf } from '../../../ir/analysis/exits.js';
import type { FunctionDefinition, Kernel } from '../../../ir/kernel.js';
import type { For, Id, Loop, Place, Statement, StatementOf, Switch } from '../../../ir/statement.js';
import { effectsOf } from '../../../ir/analysis/purity.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { mapBlocks, mapOperands } from '../../../ir/traversal/map.js';
import { blocksOf } from '../../../ir/traversal/walk.js';
import { placeAt, rewrite, type Rewriter } from '../../rewrite.js';
import { withU32 } from '../toolkit.js';

export interface Predicated {
  readonly kernel: Kernel;
  /** A private bool, set before each subgroup operation and call: whether this invocation only keeps the others company. */
  readonly idle: Place;
}

/** A block in straight-line form. `ends` is the jump that leaves it. */
interface Scope {
  readonly mask: Place;
  readonly ends: Statement['kind'] | undefined;
}

/** Whether any invocation's argument is true, as a value that WGSL knows to be uniform. */
function vote(emit: Rewriter): FunctionDefinition {
  const ballots = placeAt(emit.global({ space: 'workgroup', type: 'atomic<u32>', label: 'ballots' }));
  const outcome = placeAt(emit.global({ space: 'workgroup', type: 'u32', label: 'outcome' }));
  const swap = (value: number): Id =>
    emit.value({ kind: 'atomic', type: 'u32', op: 'exchange', place: ballots, args: [emit.u32(value)] });
  return emit.function('workgroup_any', ['bool'], (condition) => {
    emit.if(condition as Id, () => swap(1));
    emit.effect({ kind: 'barrier', scope: 'workgroup' });
    emit.if(withU32(emit, 'eq', emit.builtin('localIndex'), 0), () => emit.store(outcome, swap(0)));
    return withU32(emit, 'ne', emit.value({ kind: 'uniformLoad', type: 'u32', place: outcome }), 0);
  });
}

class Flattener {
  /** The functions that the whole workgroup must enter together. */
  private readonly collective = new Set<Id>();
  private readonly scopes: Scope[] = [];
  private result: Place | undefined;
  private any: FunctionDefinition | undefined;

  constructor(
    private readonly emit: Rewriter,
    private readonly idle: Place,
  ) {}

  /** Writes the body of a function or, with no `definition`, of the entry point. */
  function(body: readonly Statement[], definition?: FunctionDefinition): void {
    const { emit } = this;
    if (!body.some(this.isCollective)) return body.forEach((statement) => emit.push(statement));
    if (definition !== undefined) this.collective.add(definition.id);
    this.result = definition?.result === undefined ? undefined : emit.variable(definition.result, undefined, 'result');
    this.under(emit.apply('not', emit.load(this.idle)), () => this.statements(body), 'return');
    if (this.result !== undefined) emit.effect({ kind: 'return', value: emit.load(this.result) });
  }

  private readonly isCollective = (statement: Statement): boolean =>
    statement.kind === 'call'
      ? this.collective.has(statement.callee)
      : effectsOf(statement).scope !== undefined || blocksOf(statement).some((block) => block.some(this.isCollective));

  /** Whether it needs no guard: no other invocation can tell that it ran. */
  private isHarmless(statement: Statement): boolean {
    return statement.kind === 'load'
      ? !symbolsOf(this.emit.kernel).globals.has(statement.place.root)
      : statement.kind === 'variable' || effectsOf(statement).effect === 'none';
  }

  private active(): Id {
    return this.emit.load((this.scopes.at(-1) as Scope).mask);
  }

  private and(condition: Id): Id {
    return this.emit.apply('and', this.active(), condition);
  }

  private under(condition: Id, write: () => void, ends?: Scope['ends']): void {
    this.scopes.push({ mask: this.emit.variable('bool', condition, 'live'), ends });
    write();
    this.scopes.pop();
  }

  private statements(body: readonly Statement[]): void {
    for (const statement of body) {
      this.emit.at = statement.at;
      if (this.isCollective(statement) || exitsOf(statement) !== Exit.next) this.flatten(statement);
      else if (this.isHarmless(statement)) this.emit.push(this.resolved(statement));
      else this.guard(this.resolved(statement));
    }
  }

  private readonly resolved = <S extends Statement>(statement: S): S =>
    mapBlocks(mapOperands(statement, this.emit.resolve), (block) => block.map(this.resolved)) as S;

  /** A value that is made under the guard leaves it through a variable. */
  private guard(statement: Statement): void {
    const { emit } = this;
    const isStore = statement.kind === 'atomic' && statement.op === 'store';
    const { id, type } = statement.kind === 'for' || isStore ? {} : (statement as Partial<StatementOf<'call'>>);
    if (id === undefined || type === undefined) return emit.if(this.active(), () => emit.push(statement));
    const kept = emit.variable(type);
    emit.if(this.active(), () => {
      emit.push(statement);
      emit.store(kept, id);
    });
    emit.substitute(id, emit.load(kept));
  }

  private flatten(statement: Statement): void {
    const { emit } = this;
    if (statement.kind === 'block') this.statements(statement.body);
    else if (statement.kind === 'if') {
      const condition = emit.resolve(statement.condition);
      const [yes, no] = [this.and(condition), this.and(emit.apply('not', condition))];
      this.under(yes, () => this.statements(statement.then));
      this.under(no, () => this.statements(statement.otherwise));
    } else if (statement.kind === 'switch') this.switch(statement);
    else if (statement.kind === 'loop' || statement.kind === 'for')
      this.under(this.active(), () => this.loop(statement), 'break');
    else if (statement.kind === 'break' || statement.kind === 'continue' || statement.kind === 'return')
      this.jump(statement);
    else if (statement.kind === 'uniformLoad') this.uniformLoad(this.resolved(statement));
    else {
      if (statement.kind !== 'barrier') emit.store(this.idle, emit.apply('not', this.active()));
      emit.push(this.resolved(statement));
    }
  }

  private jump(statement: StatementOf<'break' | 'continue' | 'return'>): void {
    const { emit, scopes, result } = this;
    emit.if(this.active(), () => {
      if (statement.kind === 'return' && result !== undefined) emit.store(result, emit.resolve(statement.value as Id));
      const left = scopes.slice(scopes.findLastIndex(({ ends }) => ends === statement.kind));
      for (const { mask } of left) emit.store(mask, emit.constant('bool', 0));
    });
  }

  private switch({ selector, cases, otherwise }: Switch): void {
    const { emit } = this;
    const value = emit.resolve(selector);
    const equals = (each: number): Id => emit.apply('eq', value, emit.constant(emit.typeOf(value) as 'u32', each));
    const isAmong = (values: readonly number[]): Id =>
      values.reduce((found, each) => emit.apply('or', found, equals(each)), emit.constant('bool', 0));
    for (const { values, body } of cases) this.under(this.and(isAmong(values)), () => this.statements(body), 'break');
    const isOther = emit.apply('not', isAmong(cases.flatMap(({ values }) => values)));
    this.under(this.and(isOther), () => this.statements(otherwise), 'break');
  }

  private loop(statement: Loop | For): void {
    const { emit } = this;
    const { mask } = this.scopes.at(-1) as Scope;
    const passes = (enter: () => void, leave: () => void): void =>
      emit.loop(() => {
        enter();
        const goesOn = this.isCollective(statement)
          ? emit.call((this.any ??= vote(emit)), this.active())
          : this.active();
        emit.if(emit.apply('not', goesOn), () => emit.effect({ kind: 'break' }));
        this.under(this.active(), () => this.statements(statement.body), 'continue');
        leave();
      });
    if (statement.kind === 'loop') {
      const { continuing, breakIf } = statement;
      return passes(
        () => undefined,
        () => {
          this.statements(continuing);
          if (breakIf !== undefined) emit.store(mask, this.and(emit.apply('not', emit.resolve(breakIf))));
        },
      );
    }
    const counter = emit.variable(statement.type, emit.resolve(statement.from), statement.label);
    passes(
      () => {
        emit.substitute(statement.id, emit.load(counter));
        emit.store(mask, this.and(emit.apply('lt', emit.resolve(statement.id), emit.resolve(statement.to))));
      },
      () => emit.store(counter, emit.apply('add', emit.load(counter), emit.resolve(statement.step))),
    );
  }

  /** Its place may rest on guarded values, which WGSL does not take for uniform. Nothing needs its own value to be. */
  private uniformLoad(statement: StatementOf<'uniformLoad'>): void {
    const { id, type, place } = statement;
    this.emit.effect({ kind: 'barrier', scope: 'workgroup' });
    if (this.emit.typeOf(place) === type) this.guard({ kind: 'load', id, type, place });
    else this.guard({ kind: 'atomic', id, type, place, op: 'load', args: [] });
    this.emit.effect({ kind: 'barrier', scope: 'workgroup' });
  }
}

/** Fragments, tiles and async copies must have been lowered. */
export function predicate(original: Kernel): Predicated {
  const id = symbolsOf(original).nextId;
  const globals = [...original.globals, { id, space: 'private', type: 'bool', label: 'idle' } as const];
  let flattener: Flattener | undefined;
  // Each body is written whole on entry, so the rule has only to drop the original.
  const kernel = rewrite({ ...original, globals }, () => null, {
    enter: (emit, definition) =>
      (flattener ??= new Flattener(emit, placeAt(id))).function((definition ?? original).body, definition),
  });
  return { kernel, idle: placeAt(id) };
}

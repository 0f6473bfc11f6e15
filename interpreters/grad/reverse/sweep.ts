/**
 * The reverse sweep: each block's statements, last first. The adjoint of a load adds to shadow memory, that of a store takes
 * from it, and a barrier is its own. A kernel without races therefore has an adjoint without races, once the additions to
 * shared memory are atomic.
 */
import type { Type } from '../../../src/index.js';
import {
  blocksOf,
  effectsOf,
  type Emitter,
  type Id,
  type Place,
  placeAt,
  type Statement,
  type StatementOf,
} from '../../ir/index.js';
import { type Derivatives, floatCount, sum } from '../floats.js';
import { isExit, isLoop } from '../prepare/structure.js';
import { termsOf } from '../rules/index.js';
import { localShadow, type Shadow, shadowLabel } from '../shadow.js';
import type { Block, Outline } from './outline.js';
import type { Restorer } from './restore.js';

export const holds = (body: Block, test: (statement: Statement) => boolean): boolean =>
  body.some((statement) => test(statement) || blocksOf(statement).some((block) => holds(block, test)));

export const isBarrier = (statement: Statement): boolean => effectsOf(statement).scope === 'workgroup';

/** The adjoint of one value so far: what its own block added, and variables for what inner blocks add. */
interface Adjoint {
  readonly sums: (Id | undefined)[];
  readonly cells: (Place | undefined)[];
}

export class Sweep {
  private readonly adjoints = new Map<Id, Adjoint>();
  /** For each open block, the variables to declare at the start of its reverse. */
  private readonly declarations = new Map<Block, Statement[]>();
  private current: Block = [];
  private post: Place | undefined;

  constructor(
    private readonly emit: Emitter,
    private readonly outline: Outline,
    private readonly restorer: Restorer,
    private readonly active: ReadonlySet<Id>,
    private readonly shadows: Map<Id, Shadow>,
  ) {}

  private add(id: Id, index: number, d: Id | undefined): void {
    const { emit } = this;
    if (d === undefined || !this.active.has(id)) return;
    const adjoint = this.adjoints.get(id) ?? { sums: [], cells: [] };
    this.adjoints.set(id, adjoint);
    const home = this.outline.homeOf.get(id) as Block;
    if (home === this.current) return void (adjoint.sums[index] = sum(emit, adjoint.sums[index], d));
    if (adjoint.cells[index] === undefined) {
      const { label } = this.outline.definitionOf(id) as { readonly label?: string };
      const declared = emit.block(() => (adjoint.cells[index] = emit.variable('f32', undefined, shadowLabel(label))));
      this.declarations.get(home)?.push(...declared);
    }
    const cell = adjoint.cells[index] as Place;
    emit.store(cell, emit.apply('add', emit.load(cell), d));
  }

  private addAll(id: Id | undefined, all: Derivatives = []): void {
    if (id !== undefined) all.forEach((d, index) => this.add(id, index, d));
  }

  /** The whole adjoint of a value, once all its uses have been reversed; empty if nothing was added. */
  private adjointOf(id: Id | undefined, type: Type | undefined): Derivatives {
    const { sums, cells } = this.adjoints.get(id as Id) ?? {};
    if (sums === undefined || cells === undefined) return [];
    return Array.from({ length: floatCount(type as Type) }, (_, index) => {
      const cell = cells[index];
      return sum(this.emit, sums[index], cell && this.emit.load(cell));
    });
  }

  block(block: Block): void {
    const { emit, current } = this;
    const declarations: Statement[] = [];
    this.declarations.set(block, declarations);
    this.current = block;
    for (const statement of block)
      if (statement.kind === 'variable' && this.active.has(statement.id))
        this.shadows.set(statement.id, localShadow(emit, statement.type, statement.label));
    const body = emit.block(() => {
      for (const statement of block.toReversed()) {
        emit.at = statement.at;
        this.statement(statement);
      }
    });
    for (const statement of [...declarations, ...body]) emit.push(statement);
    this.current = current;
  }

  private statement(statement: Statement): void {
    const { emit } = this;
    const { primal } = this.restorer;
    const shadow = 'place' in statement ? this.shadows.get(statement.place.root) : undefined;
    const loaded = (load: StatementOf<'load' | 'uniformLoad' | 'atomic'>): void => {
      const all = this.adjointOf(load.id, load.type);
      if (all.length > 0) shadow?.each(load, load.type, primal, (cell, index) => shadow.add(cell, all[index]));
    };
    switch (statement.kind) {
      case 'apply':
      case 'member':
      case 'subgroup':
      case 'call': {
        const all = this.adjointOf(statement.id, statement.type);
        if (all.length === 0) return;
        for (const { operand, from, to, map } of termsOf(emit, statement, 'reverse', primal)) {
          const d = all[to];
          if (d !== undefined && this.active.has(operand)) this.add(operand, from, map?.(d) ?? d);
        }
        return;
      }
      case 'load':
        return loaded(statement);
      case 'uniformLoad':
        emit.effect({ kind: 'barrier', scope: 'workgroup' });
        loaded(statement);
        return emit.effect({ kind: 'barrier', scope: 'workgroup' });
      case 'store': {
        const { value } = statement;
        return this.addAll(value, shadow?.each(statement, emit.typeOf(value), primal, shadow.take));
      }
      case 'variable': {
        const { id, type, initial } = statement;
        const own = this.active.has(initial as Id) ? this.shadows.get(id) : undefined;
        return this.addAll(initial, own?.each({ place: placeAt(id) }, type, primal, own.get));
      }
      case 'atomic': {
        const { op, type, args } = statement;
        if (op === 'load') return loaded(statement);
        const isSum = op === 'add' || op === 'sub';
        if (shadow === undefined || (isSum && !this.active.has(args[0] as Id))) return;
        const [d] = shadow.each(statement, type, primal, isSum ? shadow.get : shadow.take);
        return this.add(args[0] as Id, 0, op === 'sub' && d !== undefined ? emit.apply('neg', d) : d);
      }
      case 'barrier':
        return emit.effect(statement);
    }
    if (isExit(statement) || !holds([statement], (inner) => this.matters(inner))) return;
    if (statement.kind === 'if') this.branch(statement);
    else if (isLoop(statement)) this.loop(statement);
  }

  private matters(statement: Statement): boolean {
    if (isBarrier(statement)) return true;
    const changes = 'place' in statement && statement.kind !== 'length' && statement.kind !== 'load';
    return (
      (changes && this.active.has(statement.place.root)) || ('id' in statement && this.active.has(statement.id as Id))
    );
  }

  /** The value that steers a branch or a loop, whose reverse has been written. */
  private steering(statement: Statement, id: Id): Id {
    const { restorer, current } = this;
    const isCollective = holds([statement], isBarrier);
    // Pops must match pushes, and WGSL must see that the way to a barrier is uniform.
    if (restorer.isSteady(id) || !(isCollective || restorer.pushesOf(statement) > 0)) return restorer.primal(id);
    const kept = restorer.keep(current, id);
    return isCollective && this.outline.repeats(current)
      ? this.emit.convert(this.emit.typeOf(kept), this.uniform(kept))
      : kept;
  }

  /** The first invocation's value, as a u32 that WGSL knows to be uniform. */
  private uniform(value: Id): Id {
    const { emit } = this;
    const place = (this.post ??= placeAt(emit.global({ space: 'workgroup', type: 'u32', label: 'steering' })));
    emit.if(emit.apply('eq', emit.builtin('localIndex'), emit.u32(0)), () =>
      emit.store(place, emit.convert('u32', value)),
    );
    return emit.value({ kind: 'uniformLoad', type: 'u32', place });
  }

  private reversed(block: Block, counter?: () => Id): Statement[] {
    return this.emit.block(() => this.restorer.reversed(block, () => this.block(block), counter));
  }

  private branch(statement: StatementOf<'if'>): void {
    const [then = [], otherwise = []] = blocksOf(statement).map((block) => this.reversed(block));
    this.emit.effect({ kind: 'if', condition: this.steering(statement, statement.condition), then, otherwise });
  }

  private loop(statement: StatementOf<'for' | 'loop'>): void {
    const { emit, restorer } = this;
    /** Which pass of the loop this is the reverse of. */
    const pass = emit.declare(emit.fresh(), 'u32');
    const body = this.reversed(statement.body, () => {
      const { from, step, type } = statement as StatementOf<'for'>;
      const first = restorer.primal(from);
      return emit.apply('add', first, emit.apply('mul', emit.bitcast(type, pass), restorer.primal(step)));
    });
    const passes = this.steering(statement, this.outline.passes.get(statement) as Id);
    // Lanes that met in a pass must meet in its reverse, so those that left early wait for the others to come back to it.
    const meets = holds(body, ({ kind }) => kind === 'subgroup') && !holds(body, isBarrier);
    const most = meets ? emit.value({ kind: 'subgroup', op: 'max', type: 'u32', args: [passes] }) : passes;
    const last = emit.apply('sub', most, emit.u32(1));
    emit.for(emit.u32(0), most, (done) => {
      emit.push({ kind: 'apply', id: pass, type: 'u32', op: 'sub', args: [last, done], label: 'pass' });
      const write = (): void => body.forEach((inner) => emit.push(inner));
      if (meets) emit.if(emit.apply('lt', pass, passes), write);
      else write();
    });
  }
}

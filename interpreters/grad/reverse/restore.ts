/**
 * Brings back, for the reverse of a block, the values that the block had when it ran.
 *
 * A value is computed again if that needs only read-only memory, values of outer blocks and the block's own variables, inner
 * loops included. Any other is saved at the block's end: on the tape inside a loop, and in a variable elsewhere. So
 * nothing that may since have changed is ever read again.
 */
import {
  blocksOf,
  type Emitter,
  type Id,
  mapBlocks,
  mapOperands,
  operandsOf,
  type Place,
  placeAt,
  purityOf,
  type Statement,
  walk,
} from '../../ir/index.js';
import { hasFloats } from '../floats.js';
import { isExit, isLoop } from '../prepare/structure.js';
import type { Block, Outline } from './outline.js';
import { type Tape, wordsOf } from './tape.js';

/** The reverse of one block, while it is being written. */
interface Frame {
  /** What the reverse calls each id of the block, at any depth. */
  readonly names: Map<Id, Id>;
  readonly wanted: Set<Id>;
  /** Values that must be the very ones that the forward sweep had, with their names. */
  readonly kept: Map<Id, Id>;
}

interface Save {
  readonly id: Id;
  /** Absent if it is on the tape. */
  readonly variable: Place | undefined;
}

export class Restorer {
  /** The declarations of the variables that hold saved values. */
  readonly variables: Statement[] = [];
  private readonly saves = new Map<Block, Save[]>();
  private readonly frames = new Map<Block, Frame>();
  private readonly steady = new Map<Id, boolean>();

  constructor(
    private readonly emit: Emitter,
    private readonly outline: Outline,
    private readonly tape: Tape,
  ) {}

  private nameIn(names: Map<Id, Id>, id: Id): Id {
    const name = names.get(id) ?? this.emit.declare(this.emit.fresh(), this.emit.typeOf(id));
    names.set(id, name);
    return name;
  }

  /** A value as it was. Those of the entry point's own block are still in scope. */
  readonly primal = (id: Id): Id => {
    const frame = this.frames.get(this.outline.homeOf.get(id) as Block);
    if (frame === undefined) return id;
    const constant = this.outline.definitionOf(id);
    if (constant.kind === 'constant') return this.emit.constant(constant.type, constant.value);
    frame.wanted.add(id);
    return this.nameIn(frame.names, id);
  };

  /** Whether computing it again is sure to give the same bits, and a value that is as uniform. Float arithmetic may be fused another way. */
  isSteady(id: Id): boolean {
    const { outline } = this;
    if (!this.steady.has(id)) {
      const statement = outline.definitionOf(id);
      const operands = statement.kind === 'for' ? [statement.from, statement.step] : operandsOf(statement);
      const isExact =
        statement.kind === 'for' ||
        (purityOf(outline.kernel).isPure(statement) &&
          !(statement.kind === 'apply' && hasFloats(statement.type)) &&
          statement.kind !== 'textureSample');
      this.steady.set(
        id,
        outline.homeOf.get(id) === outline.kernel.body ||
          (isExact && operands.every((operand) => this.isSteady(operand))),
      );
    }
    return this.steady.get(id) as boolean;
  }

  /** The very value that the forward sweep had in a block, which must be open. */
  keep(block: Block, id: Id): Id {
    return this.nameIn((this.frames.get(block) as Frame).kept, id);
  }

  /** The statements that a statement needs if it is to run again. */
  private needsOf(statement: Statement, block: Block): Statement[] {
    const { outline } = this;
    const inner = operandsOf(statement).filter((id) => outline.isWithin(outline.homeOf.get(id), block));
    const needs = inner.map((id) => outline.definitionOf(id)).filter((each) => each !== outline.ownerOf.get(block));
    const own = outline.blockOf.get(statement) as Block;
    if (own !== block) needs.push(outline.ownerOf.get(own) as Statement);
    if (statement.kind === 'load') needs.push(...(outline.writersOf.get(statement.place.root) ?? []));
    if (isLoop(statement) && isExit(statement.body.at(-1))) walk(statement.body.slice(-1), (exit) => needs.push(exit));
    return needs;
  }

  /** Whether running it again could give something else. A subgroup operation meets the same lanes again. */
  private isVolatile(statement: Statement, block: Block): boolean {
    const { outline } = this;
    if (statement.kind === 'load' && outline.isWithin(outline.homeOf.get(statement.place.root), block)) return false;
    if (['for', 'variable', 'subgroup'].includes(statement.kind) || !('id' in statement)) return false;
    return !purityOf(outline.kernel).isPure(statement);
  }

  /** Whether a statement of the block itself gives a value that must be saved. */
  private mustSave(statement: Statement, block: Block): boolean {
    if (this.isVolatile(statement, block)) return true;
    if (statement.kind !== 'load' || !this.outline.writersOf.has(statement.place.root)) return false;
    if (!this.outline.repeats(block)) return true;
    // It loads a variable of the block's own, so it can run again if all that stores to that can.
    const reached = new Set<Statement>([statement]);
    for (const each of reached) {
      const isOuter = this.outline.blockOf.get(each) === block;
      if (!isOuter && this.isVolatile(each, block)) return true;
      if (isOuter && each !== statement && 'id' in each && each.kind !== 'for' && each.kind !== 'variable') continue;
      for (const need of this.needsOf(each, block)) reached.add(need);
    }
    return false;
  }

  /** Writes the reverse of a block: what restores its values, and then what `write` writes. */
  reversed(block: Block, write: () => void, counter?: () => Id): void {
    const { emit, outline } = this;
    const frame: Frame = { names: new Map(), wanted: new Set(), kept: new Map() };
    this.frames.set(block, frame);
    const body = emit.block(write);
    this.frames.delete(block);

    const owner = outline.ownerOf.get(block);
    const needed = new Set([...frame.wanted].map((id) => outline.definitionOf(id)).filter((each) => each !== owner));
    const saved: [id: Id, name: Id][] = [...frame.kept];
    const again = new Set<Statement>();
    for (const statement of needed)
      if (outline.blockOf.get(statement) === block && 'id' in statement && this.mustSave(statement, block))
        saved.push([statement.id as Id, this.nameIn(frame.names, statement.id as Id)]);
      else {
        again.add(statement);
        for (const need of this.needsOf(statement, block)) needed.add(need);
      }

    const repeats = outline.repeats(block);
    const saves = saved.map(([id, name]) => ({ id, name, variable: repeats ? undefined : this.variableFor(id) }));
    this.saves.set(block, saves);
    for (const { id, name, variable } of saves.toReversed())
      this.define(name, variable === undefined ? this.tape.pop(emit.typeOf(id)) : emit.load(variable));
    const copies = emit.block(() => this.copy(block, again, block, frame));
    const counted = owner?.kind === 'for' ? frame.names.get(owner.id) : undefined;
    if (counted !== undefined && counter !== undefined) this.define(counted, counter());
    for (const statement of [...copies, ...body]) emit.push(statement);
  }

  private variableFor(id: Id): Place {
    const root = this.emit.declare(this.emit.fresh(), this.emit.typeOf(id));
    this.variables.push({ kind: 'variable', id: root, type: this.emit.typeOf(id), label: 'saved' });
    return placeAt(root);
  }

  /** Gives a value a name that is in use already. The IR has no copy, but folding takes this one away. */
  private define(id: Id, value: Id): void {
    const type = this.emit.typeOf(value);
    const of = this.emit.construct({ kind: 'array', element: type, length: 1 }, [value]);
    this.emit.push({ kind: 'member', id, type, of, index: 0 });
  }

  private copy(body: Block, again: ReadonlySet<Statement>, block: Block, frame: Frame): void {
    const { emit, outline } = this;
    const name = (id: Id): Id =>
      outline.isWithin(outline.homeOf.get(id), block) ? this.nameIn(frame.names, id) : this.primal(id);
    for (const original of body) {
      if (!again.has(original)) continue;
      let statement = mapBlocks(mapOperands(original, name), (inner) =>
        emit.block(() => this.copy(inner, again, block, frame)),
      );
      if ('id' in statement && statement.id !== undefined) statement = { ...statement, id: name(statement.id) };
      if ('place' in statement && outline.writersOf.has(statement.place.root))
        statement = { ...statement, place: { ...statement.place, root: name(statement.place.root) } };
      emit.push(statement);
    }
  }

  /** The most floats that a statement can push, once its reverse has been written. */
  pushesOf(statement: Statement): number {
    const pushesIn = (block: Block): number => {
      const taped = (this.saves.get(block) ?? []).filter(({ variable }) => variable === undefined);
      const own = taped.reduce((sum, { id }) => sum + wordsOf(this.emit.typeOf(id)), 0);
      return block.reduce((sum, inner) => sum + this.pushesOf(inner), own);
    };
    const most = Math.max(0, ...blocksOf(statement).map(pushesIn));
    if (most === 0 || !isLoop(statement)) return most;
    if (statement.kind === 'loop') return Infinity;
    const constant = (id: Id): number => Number(this.emit.constantOf(id));
    const [from, to, step] = [constant(statement.from), constant(statement.to), constant(statement.step)];
    const passes = Math.ceil(Math.max(0, to - from) / step);
    return step > 0 && to + step <= 2 ** 31 && passes >= 0 ? passes * most : Infinity;
  }

  /** The forward sweep of a block: itself, and then its saves. */
  forward(block: Block): Block {
    const { emit } = this;
    const exit = isExit(block.at(-1)) ? block.slice(-1) : [];
    return emit.block(() => {
      for (const statement of block.slice(0, block.length - exit.length))
        emit.push(mapBlocks(statement, (inner) => this.forward(inner)));
      emit.at = this.outline.ownerOf.get(block)?.at;
      for (const { id, variable } of this.saves.get(block) ?? [])
        if (variable === undefined) this.tape.push(id);
        else emit.store(variable, id);
      for (const statement of exit) emit.push(statement);
    });
  }
}

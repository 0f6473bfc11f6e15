/**
 * Range analysis of a checked kernel, in one sweep: bounds and alignment of scalar u32, i32 and bool values, from
 * builtins, counted loops, arithmetic and the conditions that control has passed. Nothing is assumed of memory.
 */
import { Exit, exitsOfBody } from '../ir/analysis/exits.js';
import { invocationsOf, type Kernel } from '../ir/kernel.js';
import type { For, Id, Place, Statement } from '../ir/statement.js';
import { blocksOf, carriedBy, operandsOf } from '../ir/traversal/walk.js';
import type { Type } from '../types/type.js';
import { between, exactly, rangeRules, union, wholeRanges, type Range } from './intervals.js';

export type { Range } from './intervals.js';

export interface Ranges {
  /** Of a value wherever it is used, or more closely as an operand of a `statement` that names memory. */
  readonly of: (id: Id, statement?: Statement) => Range | undefined;
  /** Whether an index in that statement is below the length of a run-time-sized array. */
  readonly isWithin: (id: Id, array: Place, statement: Statement) => boolean;
}

const keyOf = (place: Place): string => JSON.stringify([place.root, place.path]);
const u32 = wholeRanges.get('u32') as Range;

/** How far into `and`, `or` and `not` a condition is followed. */
const deepestCondition = 4;

class Analysis {
  readonly ranges = new Map<Id, Range>();
  readonly definitions = new Map<Id, Statement>();
  /** For statements that name memory: the operands that conditions narrow there. */
  readonly narrowedAt = new Map<Statement, Map<Id, Range>>();
  private readonly types = new Map<Id, Type | undefined>();
  private readonly narrowed = new Map<Id, Range | undefined>();
  private readonly undo: [Id, Range | undefined][] = [];

  constructor(
    private readonly kernel: Kernel,
    private readonly subgroupSize: number | undefined,
  ) {}

  private here(id: Id): Range | undefined {
    return this.narrowed.get(id) ?? this.ranges.get(id);
  }

  define(id: Id, type: Type | undefined, rule?: (whole: Range) => Range | undefined): void {
    const whole = wholeRanges.get(type);
    if (whole === undefined) return;
    this.types.set(id, type);
    this.ranges.set(id, rule?.(whole) ?? whole);
  }

  private narrow(id: Id, min: number, max: number, under?: readonly Id[]): void {
    const known = this.here(id) as Range;
    const type = this.types.get(id);
    const below = under === undefined || type !== 'u32' ? known.below : union(under, known.below);
    this.undo.push([id, this.narrowed.get(id)]);
    const whole = wholeRanges.get(type) as Range;
    const high = Math.max(whole.min, Math.min(known.max, max));
    this.narrowed.set(id, between(whole, Math.min(high, Math.max(known.min, min)), high, known.multiple, below));
  }

  /** Takes `left <= right`, or `left < right`, as true from here on. */
  private order(left: Id, right: Id, isStrict: boolean): void {
    const [a, b] = [this.here(left), this.here(right)];
    if (a === undefined || b === undefined) return;
    const gap = isStrict ? 1 : 0;
    this.narrow(left, a.min, b.max - gap, isStrict ? union([right], b.below) : b.below);
    this.narrow(right, a.min + gap, b.max);
  }

  private assume(condition: Id, holds: boolean, depth = 0): void {
    this.narrow(condition, Number(holds), Number(holds));
    const definition = this.definitions.get(condition);
    if (definition?.kind !== 'apply' || depth > deepestCondition) return;
    const { op, args } = definition;
    const [a, b] = args as [Id, Id];
    if (op === 'not') this.assume(a, !holds, depth + 1);
    else if (op === (holds ? 'and' : 'or')) for (const arg of args) this.assume(arg, holds, depth + 1);
    else if (op === 'lt' || op === 'le' || op === 'gt' || op === 'ge') {
      const isStrict = op.endsWith('t') === holds;
      if (op.startsWith('l') === holds) this.order(a, b, isStrict);
      else this.order(b, a, isStrict);
    } else if (op === (holds ? 'eq' : 'ne')) {
      this.order(a, b, false);
      this.order(b, a, false);
    }
  }

  private counter({ from, to, step }: For, whole: Range): Range {
    const [first, end, stride] = [from, to, step].map((id) => this.here(id)) as [Range, Range, Range];
    const rises = stride.min >= 0 && end.max - 1 + stride.max <= whole.max;
    const below = whole === u32 ? union([to], end.below) : undefined;
    return between(whole, rises ? first.min : whole.min, end.max - 1, Math.min(first.multiple, stride.multiple), below);
  }

  private builtin(name: string, axis = 0): Range | undefined {
    const { kernel, subgroupSize } = this;
    const invocations = invocationsOf(kernel);
    const subgroups = Math.ceil(invocations / (subgroupSize ?? 1));
    if (name === 'subgroupSize') return subgroupSize === undefined ? between(u32, 1, 128) : exactly(subgroupSize);
    if (name === 'subgroupCount') return between(u32, 1, subgroups);
    const count = {
      localId: kernel.workgroup[axis],
      localIndex: invocations,
      laneId: subgroupSize ?? 128,
      subgroupId: subgroups,
    }[name];
    return count === undefined ? undefined : between(u32, 0, count - 1);
  }

  private rangeOf(statement: Statement, whole: Range): Range | undefined {
    switch (statement.kind) {
      case 'constant':
        return exactly(Number(statement.value) + 0);
      case 'builtin':
        return this.builtin(statement.name);
      case 'member': {
        const of = this.definitions.get(statement.of);
        return of?.kind === 'builtin' ? this.builtin(of.name, statement.index) : undefined;
      }
      case 'load':
        return statement.view === undefined ? undefined : between(whole, 0, statement.view === 'u8' ? 0xff : 0xffff);
      case 'for':
        return this.counter(statement, whole);
      case 'apply': {
        const rule = rangeRules[statement.op];
        const operands = rule === undefined ? [] : statement.args.map((id) => this.here(id));
        const [a, b, c] = operands as [Range, Range, Range];
        return operands.includes(undefined) ? undefined : rule?.(whole, a, b, c, statement.args);
      }
      default:
        return undefined;
    }
  }

  private noteAccess(statement: Statement): void {
    // A statement with no id can stand in two places, and then neither place's conditions count.
    const isRepeated = this.narrowedAt.has(statement);
    let narrowed = nothing;
    if (!isRepeated && this.undo.length > 0)
      narrowed = new Map(operandsOf(statement).map((id) => [id, this.here(id) as Range]));
    this.narrowedAt.set(statement, narrowed);
  }

  body(body: readonly Statement[], condition?: Id, holds = true): void {
    const mark = this.undo.length;
    if (condition !== undefined) this.assume(condition, holds);
    for (const statement of body) {
      const { kind } = statement;
      if ('place' in statement || kind === 'copyAsync') this.noteAccess(statement);
      if ('id' in statement && statement.id !== undefined && kind !== 'variable') {
        this.definitions.set(statement.id, statement);
        this.define(statement.id, statement.type, (whole) => this.rangeOf(statement, whole));
      }
      for (const value of carriedBy(statement)) {
        this.define(value.id, value.type);
        if ('result' in value) this.define(value.result, value.type);
      }
      if (kind === 'if') {
        this.body(statement.then, statement.condition, true);
        this.body(statement.otherwise, statement.condition, false);
        if ((exitsOfBody(statement.then) & Exit.next) === 0) this.assume(statement.condition, false);
        else if ((exitsOfBody(statement.otherwise) & Exit.next) === 0) this.assume(statement.condition, true);
      } else for (const block of blocksOf(statement)) this.body(block);
    }
    for (const [id, before] of this.undo.splice(mark).reverse()) this.narrowed.set(id, before);
  }
}

const nothing = new Map<Id, Range>();

/** With a `subgroupSize`, every subgroup but a workgroup's last is taken to be full and of that size. */
export function rangesOf(kernel: Kernel, subgroupSize?: number): Ranges {
  const analysis = new Analysis(kernel, subgroupSize);
  for (const { parameters, body } of kernel.functions) {
    for (const { id, type } of parameters) analysis.define(id, type);
    analysis.body(body);
  }
  analysis.body(kernel.body);
  const { ranges, narrowedAt, definitions } = analysis;
  const of: Ranges['of'] = (id, statement) => narrowedAt.get(statement as Statement)?.get(id) ?? ranges.get(id);
  const measures = (bound: Id, array: Place): boolean => {
    const definition = definitions.get(bound);
    return definition?.kind === 'length' && keyOf(definition.place) === keyOf(array);
  };
  return {
    of,
    isWithin: (id, array, statement) => of(id, statement)?.below?.some((bound) => measures(bound, array)) ?? false,
  };
}

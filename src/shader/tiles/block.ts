/**
 * A matrix that is spread over the invocations of a workgroup, as one value. It exists only while the kernel is built:
 * each operation is that of `Exp`, on every element that an invocation holds.
 */
import { defer, each, mapResult } from '../../free/free.js';
import { type Callee, misuse } from '../../free/trace.js';
import type { Component, Float } from '../../types/type.js';
import { Container } from '../expressions/bundle.js';
import type { Exp } from '../expressions/exp-types.js';
import { isExp } from '../expressions/exp.js';
import { located, type Shader } from '../program.js';
import { siteOf } from '../site.js';
import { when } from '../statements/control.js';
import { define } from '../statements/memory.js';
import type { SumLayout } from './strategy.js';

/** The axes along which a block's elements differ. Along any other it is broadcast. */
export type Axis = 'row' | 'column';

/** One value for each row of a block. */
export type RowVector<T extends Component = 'f32'> = Block<T, 'row'>;

/** What can stand beside a block: another, or one value for all of its elements. */
export type BlockOperand<T extends Component, A extends Axis> = Block<T, A> | Exp<T> | number;

type Numeric = Exclude<Component, 'bool'>;
type Reduction = 'add' | 'max' | 'min';

/** A block's length along an axis, and the accumulator's layout that deals it out. Partial sums have no length of their own. */
export interface Extent {
  readonly length: number | 'partial sums';
  readonly layout: SumLayout;
}

type Extents = Readonly<Partial<Record<Axis, Extent>>>;
type Held<T extends Component> = readonly (readonly Exp<T>[])[];

/** A tree, whose steps are independent of each other. */
const reduced = <T extends Component>(values: readonly Exp<T>[], op: Reduction | 'or'): Exp<T> => {
  if (values.length === 1) return values[0] as Exp<T>;
  const [first, second] = [values.slice(0, values.length >> 1), values.slice(values.length >> 1)];
  return (reduced(first, op) as Exp<'f32'>)[op as 'add'](reduced(second, op) as Exp<'f32'>) as Exp<T>;
};

/** The extents of the result of an operation on these, which must agree along each axis that they share. */
export function broadcastExtents(callee: Callee, all: readonly Extents[]): Extents {
  const along = (axis: Axis): Extent | undefined => {
    const [first, ...others] = all.flatMap((extents) => extents[axis] ?? []);
    for (const { length, layout } of others) {
      if (layout.kind !== first?.layout.kind)
        throw misuse(
          callee,
          'These blocks are from accumulators of different methods or options, which spread them differently.',
        );
      if (length !== first.length)
        throw misuse(callee, `A block of ${first.length} ${axis}s does not go with one of ${length} ${axis}s.`);
    }
    return first;
  };
  return { row: along('row'), column: along('column') };
}

/**
 * A block of `T`, such as an accumulator's sums. With the one axis `row` it has a value for each row, and with `column`
 * one for each column; beside a larger block, those are broadcast. Loops and branches can carry blocks.
 */
// eslint-disable-next-line @typescript-eslint/no-unsafe-declaration-merging -- The constructor defines the interface's methods.
export class Block<T extends Component = 'f32', in out A extends Axis = Axis> extends Container {
  /** @internal */
  constructor(
    /** @internal By own row, then by own column. There is one along an axis that it lacks. */
    override readonly held: Held<T>,
    /** @internal */
    readonly extents: Extents,
  ) {
    super();
    defineOperators();
  }

  /** The type of its elements. */
  get element(): T {
    return this.heldAt(0, 0).type;
  }

  /** Any function of each element. */
  map<U extends Component>(f: (value: Exp<T>) => Exp<U>): Block<U, A> {
    return this.combine(this.map, [], (value) => f(value as Exp<T>));
  }

  /** Any function of each element and of its position. */
  mapAt<U extends Component>(
    this: Block<T>,
    f: (value: Exp<T>, row: Exp<'u32'>, column: Exp<'u32'>) => Exp<U>,
  ): Block<U> {
    const [{ rows, columns }, { row, column }] = [this.positions(this.mapAt), this.extents];
    const positions = [
      new Block(
        rows.map((index) => [index]),
        { row },
      ),
      new Block([columns], { column }),
    ];
    return this.combine(this.mapAt, positions, f as (...operands: unknown[]) => unknown);
  }

  /** Any function of each element and of that of another block. */
  zip<S extends Component, U extends Component, B extends Axis>(
    other: Block<S, B>,
    f: (value: Exp<T>, other: Exp<S>) => Exp<U>,
  ): Block<U, A | B> {
    return this.combine(this.zip, [other], (value, beside) => f(value as Exp<T>, beside as Exp<S>));
  }

  /** Converted to another scalar type. */
  to<const U extends Component>(element: U): Block<U, A> {
    return this.apply('to', element);
  }

  /** `this ? ifTrue : ifFalse`, which masks a block. Two numbers are f32. */
  select<U extends Component = 'f32', B extends Axis = never, C extends Axis = never>(
    this: Block<'bool', A>,
    ifTrue: BlockOperand<U, B>,
    ifFalse: BlockOperand<U, C>,
  ): Block<U, A | B | C> {
    return this.apply('select', ifTrue, ifFalse);
  }

  /** The sum of each row. The whole workgroup must reach this, as it must the next two. */
  rowSum(this: Block): Shader<RowVector> {
    return this.reduce(this.rowSum, 'add');
  }

  /** The greatest of each row. */
  rowMax(this: Block): Shader<RowVector> {
    return this.reduce(this.rowMax, 'max');
  }

  /** The least of each row. */
  rowMin(this: Block): Shader<RowVector> {
    return this.reduce(this.rowMin, 'min');
  }

  /** A narrower block with the same `rowSum`, for which no invocation needs another. A loop can add these, and reduce once. */
  partialSums(this: Block): Block {
    const { row, column } = this.wholeExtents(this.partialSums);
    const held = this.held.map((line) => [reduced(line, 'add')]);
    return new Block(held, { row, column: { ...column, length: 'partial sums' } });
  }

  /** Whether any element that this invocation holds is true. */
  anyHeld(this: Block<'bool', A>): Exp<'bool'> {
    return reduced(this.held.flat(), 'or');
  }

  /** Computes the elements here, rather than where each is first needed. */
  define(): Shader<Block<T, A>> {
    const held = each(this.held, (line) => each(line, (value) => define(value)));
    const program = mapResult(held, (values) => this.holding(values));
    return located(siteOf(this.define), program);
  }

  /** Runs `body` once for each element, on the invocation that holds it. */
  forEachElement(
    this: Block<T>,
    body: (value: Exp<T>, row: Exp<'u32'>, column: Exp<'u32'>) => Shader<unknown>,
  ): Shader<unknown> {
    const { rows, columns } = this.positions(this.forEachElement);
    const program = each(rows, (row, i) => each(columns, (column, j) => body(this.heldAt(i, j), row, column)));
    return located(siteOf(this.forEachElement), program);
  }

  /** Runs `body` once for each row, on one of the invocations that hold it. */
  forEachRow(this: RowVector<T>, body: (value: Exp<T>, row: Exp<'u32'>) => Shader<unknown>): Shader<void> {
    const { row, column } = this.extents;
    if (row === undefined || column !== undefined)
      throw misuse(this.forEachRow, 'forEachRow takes one value for each row, such as a rowSum().');
    const { rows, columns } = row.layout;
    const program = when((columns[0] as Exp<'u32'>).eq(0), () =>
      each(rows, (index, own) => body(this.heldAt(own, 0), index)),
    );
    return located(siteOf(this.forEachRow), program);
  }

  /** @internal */
  override holding(held: unknown): this {
    return new Block(held as Held<T>, this.extents) as this;
  }

  /** @internal The element at an own row and an own column. */
  heldAt(row: number, column: number): Exp<T> {
    const line = this.held[this.extents.row === undefined ? 0 : row];
    return line?.[this.extents.column === undefined ? 0 : column] as Exp<T>;
  }

  /** @internal */
  wholeExtents(callee: Callee): Record<Axis, Extent> {
    const { row, column } = this.extents;
    if (row !== undefined && column !== undefined) return { row, column };
    throw misuse(callee, `This has one value for each ${row === undefined ? 'column' : 'row'}, and no whole block.`);
  }

  /** @internal Calls the method of `Exp` that has that name. */
  apply<U extends Component, B extends Axis>(name: string, ...operands: unknown[]): Block<U, B> {
    const callee = (this as Block<T, A>)[name as 'to'];
    return this.combine(callee, operands, (value, ...others) => Reflect.apply(value[name as 'to'], value, others));
  }

  private positions(callee: Callee): Pick<SumLayout, 'rows' | 'columns'> {
    const { row, column } = this.wholeExtents(callee);
    if (column.length === 'partial sums') throw misuse(callee, 'Partial sums have no columns.');
    return { rows: row.layout.rows, columns: column.layout.columns };
  }

  private combine<U extends Component, B extends Axis>(
    callee: Callee,
    operands: readonly unknown[],
    f: (value: Exp, ...others: unknown[]) => unknown,
  ): Block<U, B> {
    const blocks = [this, ...operands].filter((operand): operand is Block => operand instanceof Block);
    const extents = broadcastExtents(
      callee,
      blocks.map((block) => block.extents),
    );
    const [lines, [line = []]] = (['row', 'column'] as const).map(
      (axis) => (blocks.find((block) => block.extents[axis] !== undefined) ?? this).held,
    ) as [Held<T>, Held<T>];
    const elementAt = (row: number, column: number): Exp<U> => {
      const others = operands.map((operand) => (operand instanceof Block ? operand.heldAt(row, column) : operand));
      const element = f(this.heldAt(row, column), ...others);
      if (isExp(element)) return element as Exp<U>;
      throw misuse(callee, `${callee.name} must return an expression. For a literal, use make(f32, 0).`);
    };
    const held = lines.map((_, row) => line.map((_, column) => elementAt(row, column)));
    return new Block(held, extents);
  }

  private reduce(this: Block, callee: Callee, op: Reduction): Shader<RowVector> {
    const { row, column } = this.wholeExtents(callee);
    if (this.element !== 'f32') throw misuse(callee, `${callee.name} takes a block of f32. Convert it with to(f32).`);
    const partials = this.held.map((line) => reduced(line, op));
    const program = defer(function* () {
      const held = (yield* column.layout.acrossRows(partials, op)).map((value) => [value]);
      return new Block<'f32', 'row'>(held, { row });
    });
    return located(siteOf(callee), program);
  }
}

type Unary<A extends Axis, Takes extends Component> = <T extends Takes>(this: Block<T, A>) => Block<T, A>;

type Binary<A extends Axis, Takes extends Component, Gives extends Component = never> = <
  T extends Takes,
  B extends Axis = never,
>(
  this: Block<T, A>,
  other: BlockOperand<NoInfer<T>, B>,
) => Block<[Gives] extends [never] ? T : Gives, A | B>;

const operators = {
  numeric: ['add', 'sub', 'mul', 'div', 'min', 'max'],
  comparing: ['eq', 'ne', 'lt', 'le', 'gt', 'ge'],
  logical: ['and', 'or'],
  float: ['neg', 'abs', 'sqrt', 'exp', 'exp2', 'log', 'log2', 'tanh'],
} as const;

type Named<K extends keyof typeof operators, F> = Readonly<Record<(typeof operators)[K][number], F>>;

/** The operators of `Exp` that blocks have too. `map` and `zip` reach the others. */
// eslint-disable-next-line @typescript-eslint/no-unused-vars -- It merges with the class, whose parameters it must repeat.
export interface Block<T extends Component = 'f32', in out A extends Axis = Axis>
  extends
    Named<'numeric', Binary<A, Numeric>>,
    Named<'comparing', Binary<A, Numeric, 'bool'>>,
    Named<'logical', Binary<A, 'bool'>>,
    Named<'float', Unary<A, Float>> {
  /** `!`. */
  not(this: Block<'bool', A>): Block<'bool', A>;
  /** `this * factor + addend`, perhaps with one rounding. */
  fma<U extends Float, B extends Axis = never, C extends Axis = never>(
    this: Block<U, A>,
    factor: BlockOperand<NoInfer<U>, B>,
    addend: BlockOperand<NoInfer<U>, C>,
  ): Block<U, A | B | C>;
}

/** Called for the first block, so that a page which has none does not load them. */
function defineOperators(): void {
  if ('add' in Block.prototype) return;
  for (const name of [...Object.values(operators).flat(), 'not', 'fma']) {
    Object.defineProperty(Block.prototype, name, {
      value(this: Block, ...operands: unknown[]): Block {
        return this.apply(name, ...operands);
      },
    });
  }
}

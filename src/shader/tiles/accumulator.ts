/** Sums of tile products, distributed over the invocations of a workgroup, and the blocks that are spread as they are. */
import { defer, each, mapResult } from '../../free/free.js';
import { type Callee, misuse } from '../../free/trace.js';
import type { ArrayType, Component, Float } from '../../types/type.js';
import type { Bundle } from '../expressions/bundle.js';
import type { Exp } from '../expressions/exp-types.js';
import { make } from '../expressions/make.js';
import { located, type Shader } from '../program.js';
import { barrier } from '../statements/memory.js';
import type { Ref } from '../statements/ref.js';
import { siteOf } from '../site.js';
import { type Axis, Block, broadcastExtents, type Extent, type RowVector } from './block.js';
import { assertWidth, expectAccess, loadValues, storeValues, type TransferOptions } from './transfer.js';
import type { HeldValues, MultiplyOptions, SumLayout } from './strategy.js';
import { type TileCorner, type MatrixView, type Sides, Tile } from './tile.js';

/**
 * An accumulator's contents, in its method's own form. Loops can carry them. They are a record with one key, which names
 * their sides, so that neither values nor the sums of another size can pass for them on any method.
 */
export type TileSums = { readonly [sides: `sums of ${string}`]: Bundle };

/** A block that has been made ready as the left factor of any number of products. */
export class HeldFactor<S extends Float = Float> {
  /** @internal */
  constructor(
    readonly element: S,
    /** @internal */
    readonly extents: Record<Axis, Extent>,
    /** @internal */
    readonly contents: Tile | Bundle,
  ) {}
}

/**
 * Describes a matrix of f32 sums, of which each invocation holds some `rows` by some `columns`. The sums themselves are
 * values that its methods take and give. The whole workgroup must reach each method that gives a `Shader`.
 */
export class Accumulator {
  /** This invocation's own rows. They are the same in all accumulators with as many rows. */
  readonly rows: readonly Exp<'u32'>[];
  /** This invocation's own columns. */
  readonly columns: readonly Exp<'u32'>[];
  /** Its own columns come in aligned runs of this many neighbours, which are dealt in turn to those that share a row. */
  readonly run: number;
  /** The number of each row, from 0. */
  readonly rowIndex: RowVector<'u32'>;
  /** The number of each column, from 0. */
  readonly columnIndex: Block<'u32', 'column'>;
  /** Sums that are all zero. */
  readonly zeros: TileSums;
  private readonly key: `sums of ${string}`;
  private readonly extents: Record<Axis, Extent>;

  /** @internal */
  constructor(
    private readonly sides: Sides,
    private readonly layout: SumLayout,
  ) {
    ({ rows: this.rows, columns: this.columns, run: this.run } = layout);
    this.key = `sums of ${sides.rows} by ${sides.columns}`;
    this.zeros = { [this.key]: layout.zeros };
    this.extents = { row: { length: sides.rows, layout }, column: { length: sides.columns, layout } };
    this.rowIndex = new Block(
      this.rows.map((row) => [row]),
      { row: this.extents.row },
    );
    this.columnIndex = new Block([this.columns], { column: this.extents.column });
  }

  /** `sums + left * right`. `left` may be a block with as many rows, which is rounded to `right`'s element type. */
  multiply<S extends Float>(
    left: Tile<S> | HeldFactor<S> | Block<'f32' | S> | Block | HeldValues,
    right: Tile<S>,
    sums: TileSums = this.zeros,
    options: MultiplyOptions = {},
  ): Shader<TileSums> {
    const [layout, multiply, { rows, columns }, { element }] = [this.layout, this.multiply, this.sides, right.memory];
    const factor = left instanceof Tile || left instanceof HeldFactor ? left : this.factorOf(left as Block, multiply);
    if (!(factor instanceof Tile)) broadcastExtents(multiply, [{ row: this.extents.row }, factor.extents]);
    const [height, depth] =
      factor instanceof Tile ? [factor.rows, factor.columns] : [rows, factor.extents.column?.length];
    if (height !== rows || depth !== right.rows || right.columns !== columns)
      throw new TypeError(
        `A product of ${height} by ${depth} and ${right.rows} by ${right.columns} does not give ${rows} by ${columns} sums.`,
      );
    if (factor instanceof HeldFactor && factor.element !== element)
      throw misuse(multiply, `A factor of ${factor.element} cannot multiply a tile of ${element}.`);
    const addend = this.contents(sums, multiply);
    const program = defer(function* () {
      const held = factor instanceof Block ? yield* layout.hold(factor.held, right.rows, element) : factor;
      const ready = held instanceof HeldFactor ? held.contents : held;
      if (options.refill === undefined) return yield* layout.multiply(ready, right, addend, options);
      const refill = each([barrier(), options.refill], (part) => part);
      const product = yield* layout.multiply(ready, right, addend, { refill });
      if (layout.refills === true) return product;
      yield* refill;
      yield* barrier();
      return product;
    });
    return located(siteOf(multiply), this.asSums(program));
  }

  /** Rounds a block with as many rows to `element`, and keeps it as a left factor: in registers, on matrix hardware. */
  hold<const S extends Float, T extends Float>(block: Block<T>, element: S): Shader<HeldFactor<S>> {
    const { extents, held } = this.factorOf(block as unknown as Block, this.hold);
    broadcastExtents(this.hold, [{ row: this.extents.row }, extents]);
    const depth = extents.column?.length;
    if (typeof depth !== 'number') throw misuse(this.hold, 'Partial sums cannot be a factor.');
    const program = mapResult(
      this.layout.hold(held, depth, element),
      (contents) => new HeldFactor(element, extents as Record<Axis, Extent>, contents),
    );
    return located(siteOf(this.hold), program);
  }

  /** The sums as a block, to compute with. It waits for their product, if that is overlapped. */
  block(sums: TileSums): Shader<Block> {
    const values = this.layout.values(this.contents(sums, this.block));
    const program = mapResult(values, (held) => new Block(held, this.extents));
    return located(siteOf(this.block), program);
  }

  /** A block with one value in every element. A number is f32. */
  full<T extends Component = 'f32'>(value: Exp<T> | number): Block<T> {
    const element = (typeof value === 'number' ? make('f32', value) : value) as Exp<T>;
    return this.rowIndex.zip(this.columnIndex, () => element);
  }

  /** This invocation's share of the sums. */
  values(sums: TileSums): Shader<HeldValues> {
    return located(siteOf(this.values), this.layout.values(this.contents(sums, this.values)));
  }

  /** The sums that have these values. */
  from<A extends Axis>(values: Block<'f32', A> | HeldValues): Shader<TileSums> {
    return located(siteOf(this.from), this.asSums(this.layout.from(this.heldOf(values, this.from))));
  }

  /** Takes one value for each own row, and combines it with those of the other invocations that share the row. */
  acrossRows(partials: readonly Exp<'f32'>[], op: 'add' | 'max' | 'min'): Shader<Exp<'f32'>[]> {
    return located(siteOf(this.acrossRows), this.layout.acrossRows(partials, op));
  }

  /** A piece of a read-only matrix, with zeros past its edges. */
  load<S extends Float>(
    from: MatrixView<Exp<ArrayType<S>>>,
    corner: TileCorner,
    { width = 1, rowStart }: TransferOptions = {},
  ): Block<S> {
    expectAccess(this.load, from, corner, width);
    return new Block(loadValues(this.layout, from, corner, { width, rowStart }), this.extents);
  }

  /** Writes a block to a piece of a matrix, converted to its element type, and leaves out what is past its edges. */
  store<S extends Float, A extends Axis>(
    to: MatrixView<Ref<ArrayType<S>>>,
    corner: TileCorner,
    values: Block<'f32', A> | HeldValues,
    { width = 1, rowStart }: TransferOptions = {},
  ): Shader<unknown> {
    const held = this.heldOf(values, this.store);
    expectAccess(this.store, to, corner, width);
    const stores = storeValues(this.layout, to, corner, held, { width, rowStart });
    const program = defer(function* () {
      yield* assertWidth(to, width);
      yield* stores;
    });
    return located(siteOf(this.store), program);
  }

  private asSums(program: Shader<Bundle>): Shader<TileSums> {
    return mapResult(program, (contents) => ({ [this.key]: contents }));
  }

  private contents(sums: TileSums, callee: Callee): Bundle {
    const contents = (sums as TileSums | undefined)?.[this.key];
    if (contents !== undefined) return contents;
    const remedy =
      Array.isArray(sums) || sums instanceof Block
        ? 'These are values: make sums of them with from()'
        : 'Get them from its zeros, multiply() or from()';
    throw misuse(callee, `Expected this accumulator's ${this.key}. ${remedy}.`);
  }

  /** A left factor may have any number of columns. */
  private factorOf(left: Block | HeldValues, callee: Callee): Block {
    if (left instanceof Block) return new Block(left.held, left.wholeExtents(callee));
    const own = left[0]?.length ?? 0;
    const column = { length: (own * this.sides.columns) / this.columns.length, layout: this.layout };
    return new Block(this.heldOf(left, callee, own), { ...this.extents, column });
  }

  private heldOf<A extends Axis>(
    values: Block<'f32', A> | HeldValues,
    callee: Callee,
    length = this.columns.length,
  ): HeldValues {
    if (values instanceof Block) {
      broadcastExtents(callee, [this.extents, values.extents]);
      return this.rows.map((_, row) => this.columns.map((_, column) => values.heldAt(row, column)));
    }
    const isLine = (line: unknown): boolean => Array.isArray(line) && line.length === length;
    if (Array.isArray(values) && values.length === this.rows.length && values.every(isLine))
      return values as HeldValues;
    throw misuse(
      callee,
      "Expected a block, or a value for each of the accumulator's own rows and columns. Get them from its sums with block() or values().",
    );
  }
}

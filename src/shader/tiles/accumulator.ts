/** Sums of tile products, distributed over the invocations of a workgroup; and what a method must give to hold them. */
import { defer, each, mapResult } from '../../free/free.js';
import { type Callee, misuse } from '../../free/trace.js';
import { range } from '../../types/inspect.js';
import { type ArrayType, type Float, vec } from '../../types/type.js';
import type { Bundle } from '../expressions/bundle.js';
import { when } from '../statements/control.js';
import type { Exp } from '../expressions/exp-types.js';
import { make } from '../expressions/make.js';
import { located, type Shader } from '../program.js';
import type { Ref } from '../statements/ref.js';
import { siteOf } from '../site.js';
import { expectCounts, type TileCorner, type MatrixView, plus, type Sides, Tile, type TileLayout } from './tile.js';

/**
 * An accumulator's contents, in its method's own form. Loops can carry them. They are a record with one key, which names
 * their sides, so that neither values nor the sums of another size can pass for them on any method.
 */
export type TileSums = { readonly [sides: `sums of ${string}`]: Bundle };

/** An invocation's share of a matrix: for each of its own `rows`, a value at each of its own `columns`. */
export type HeldValues = readonly (readonly Exp<'f32'>[])[];

/** Options for a product. */
export interface MultiplyOptions {
  /**
   * Lets the product go on in the background. Its tiles are then being read until this invocation has finished another
   * product or has taken the `values`, and only after a further barrier may they be filled again.
   */
  readonly overlap?: boolean;
}

/** Neighbours in a row, from `column` on. */
export interface RowSegment<S extends Float> {
  readonly column: Exp<'u32'>;
  readonly values: readonly Exp<S>[];
}

/** A register layout: which sums each invocation holds. Accumulators of as many rows give an invocation the same ones. */
export interface SumLayout {
  readonly rows: readonly Exp<'u32'>[];
  readonly columns: readonly Exp<'u32'>[];
  readonly zeros: Bundle;
  multiply(left: Tile | HeldValues, right: Tile, sums: Bundle, options: MultiplyOptions): Shader<Bundle>;
  values(sums: Bundle): Shader<HeldValues>;
  from(values: HeldValues): Shader<Bundle>;
  acrossRows(partials: readonly Exp<'f32'>[], op: 'add' | 'max' | 'min'): Shader<Exp<'f32'>[]>;
  /** One own row's values as aligned runs of 1, 2 or 4, up to `width`. Invocations may trade values to make them. */
  runs<S extends Float>(values: readonly Exp<S>[], width: number): Shader<RowSegment<S>[]>;
}

/** A way to multiply tiles. */
export interface Strategy {
  layout(sides: Sides, element: Float): TileLayout;
  sums(sides: Sides, invocations: number): Shader<SumLayout>;
}

/** An invocation's own values, cut into runs of `length`. */
export const runsOf = <S extends Float>(
  columns: SumLayout['columns'],
  values: readonly Exp<S>[],
  length: number,
): RowSegment<S>[] =>
  range(values.length / length).map((run) => ({
    column: columns[run * length] as Exp<'u32'>,
    values: values.slice(run * length, (run + 1) * length),
  }));

/**
 * Describes a matrix of f32 sums, of which each invocation holds some `rows` by some `columns`. The sums themselves are
 * values that its methods take and give. The whole workgroup must reach each method.
 */
export class Accumulator {
  /** This invocation's own rows. They are the same in all accumulators with as many rows. */
  readonly rows: readonly Exp<'u32'>[];
  /** This invocation's own columns. */
  readonly columns: readonly Exp<'u32'>[];
  /** Sums that are all zero. */
  readonly zeros: TileSums;
  private readonly key: `sums of ${string}`;

  /** @internal */
  constructor(
    private readonly sides: Sides,
    private readonly layout: SumLayout,
  ) {
    ({ rows: this.rows, columns: this.columns } = layout);
    this.key = `sums of ${sides.rows} by ${sides.columns}`;
    this.zeros = { [this.key]: layout.zeros };
  }

  /** `sums + left * right`. `left` may be the values of an accumulator with as many rows, rounded to `right`'s element type. */
  multiply<S extends Float>(
    left: Tile<S> | HeldValues,
    right: Tile<S>,
    sums: TileSums = this.zeros,
    options: MultiplyOptions = {},
  ): Shader<TileSums> {
    const { rows, columns } = this.sides;
    if (!(left instanceof Tile)) this.expectValues(left, this.multiply, left[0]?.length);
    const depth = left instanceof Tile ? left.columns : ((left[0]?.length ?? 0) * columns) / this.columns.length;
    const height = left instanceof Tile ? left.rows : (left.length * rows) / this.rows.length;
    if (height !== rows || depth !== right.rows || right.columns !== columns)
      throw new TypeError(
        `A product of ${height} by ${depth} and ${right.rows} by ${right.columns} does not give ${rows} by ${columns} sums.`,
      );
    return located(
      siteOf(this.multiply),
      this.asSums(this.layout.multiply(left, right, this.contents(sums, this.multiply), options)),
    );
  }

  /** This invocation's share of the sums, to compute with. */
  values(sums: TileSums): Shader<HeldValues> {
    return located(siteOf(this.values), this.layout.values(this.contents(sums, this.values)));
  }

  /** The sums that have these values. */
  from(values: HeldValues): Shader<TileSums> {
    this.expectValues(values, this.from);
    return located(siteOf(this.from), this.asSums(this.layout.from(values)));
  }

  /** Takes one value for each own row, and combines it with those of the other invocations that share the row. */
  acrossRows(partials: readonly Exp<'f32'>[], op: 'add' | 'max' | 'min'): Shader<Exp<'f32'>[]> {
    return located(siteOf(this.acrossRows), this.layout.acrossRows(partials, op));
  }

  /**
   * Writes values to a piece of a matrix, converted to its element type, and leaves out what is past its edges. `width`
   * must divide the matrix's start, stride and columns, and the corner's column; the wider, the faster.
   */
  store<S extends Float>(
    to: MatrixView<Ref<ArrayType<S>>>,
    corner: TileCorner,
    values: HeldValues,
    { width = 1 }: { readonly width?: 1 | 2 | 4 } = {},
  ): Shader<unknown> {
    this.expectValues(values, this.store);
    const across = { stride: to.stride, columns: to.columns, column: corner.column };
    expectCounts(this.store, { ...across, rows: to.rows, row: corner.row });
    // One row has no use for its stride.
    for (const [name, count] of Object.entries(to.rows === 1 ? { ...across, stride: 0 } : across))
      if (typeof count === 'number' && count % width !== 0)
        throw misuse(this.store, `A width of ${width} does not divide the ${name}, ${count}. Give a smaller width.`);
    const { layout } = this;
    const data = to.data as unknown as Ref<ArrayType<'f32'>>;
    const { element } = data.type;
    const storeRow = (own: Exp<'u32'>, position: number): Shader<unknown> =>
      defer(function* () {
        const row = plus(own, corner.row);
        const runs = yield* layout.runs(
          (values[position] ?? []).map((value) => value.to(element)),
          width,
        );
        const storeRun = ({ column: start, values: run }: RowSegment<'f32'>): Shader<void> => {
          const column = plus(start, corner.column);
          const [index, length] = [row.mul(to.stride).add(column), run.length as 2 | 4];
          const store =
            run.length === 1
              ? data.at(index).store(run[0] as Exp<'f32'>)
              : data.wide(index, length).store(make(vec(length, element), ...run));
          return when(column.lt(to.columns), store);
        };
        yield* when(row.lt(to.rows), each(runs, storeRun));
      });
    return located(siteOf(this.store), each(this.rows, storeRow));
  }

  private asSums(program: Shader<Bundle>): Shader<TileSums> {
    return mapResult(program, (contents) => ({ [this.key]: contents }));
  }

  private contents(sums: TileSums, callee: Callee): Bundle {
    const contents = (sums as TileSums | undefined)?.[this.key];
    if (contents !== undefined) return contents;
    const remedy = Array.isArray(sums)
      ? 'These are values: make sums of them with from()'
      : 'Get them from its zeros, multiply() or from()';
    throw misuse(callee, `Expected this accumulator's ${this.key}. ${remedy}.`);
  }

  private expectValues(values: HeldValues, callee: Callee, length = this.columns.length): void {
    const isLine = (line: unknown): boolean => Array.isArray(line) && line.length === length;
    if (!Array.isArray(values) || values.length !== this.rows.length || !values.every(isLine))
      throw misuse(
        callee,
        "Expected values, one for each of the accumulator's own rows and columns. Get them from its sums with values().",
      );
  }
}

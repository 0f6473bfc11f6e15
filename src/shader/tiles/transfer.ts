/** Moves an invocation's share of a block between its registers and a matrix in a buffer. */
import { each, pure } from '../../free/free.js';
import { type Callee, misuse } from '../../free/trace.js';
import { range } from '../../types/inspect.js';
import { type ArrayType, type Float, vec } from '../../types/type.js';
import type { Exp } from '../expressions/exp-types.js';
import { make } from '../expressions/make.js';
import { effect, type Shader } from '../program.js';
import { when } from '../statements/control.js';
import type { Ref } from '../statements/ref.js';
import type { HeldValues, SumLayout } from './strategy.js';
import { batchOf, type Count, expectCounts, type MatrixView, plus, type TileCorner, word } from './tile.js';

/** Options for loading or storing a block. */
export interface TransferOptions {
  /** Elements in one access. It must divide the matrix's start, strides and columns, and the corner's column. */
  readonly width?: 1 | 2 | 4;
  /** Gathers or scatters rows: the element of the matrix at which each starts, in place of `row * stride`. `width` must divide it. */
  readonly rowStart?: ((row: Exp<'u32'>) => Exp<'u32'>) | undefined;
}

export function expectAccess(callee: Callee, matrix: MatrixView<unknown>, corner: TileCorner, width: number): void {
  if (![1, 2, 4].includes(width)) throw misuse(callee, `A width is 1, 2 or 4; got ${width}.`);
  const across = { stride: matrix.stride, columns: matrix.columns, column: corner.column };
  expectCounts(callee, { ...across, rows: matrix.rows, row: corner.row });
  const counts = [
    // One row has no use for its stride.
    ...Object.entries(matrix.rows === 1 ? { ...across, stride: 0 } : across),
    ...(matrix.batches ?? []).map(({ count, stride }) => ['stride of the batches', count === 1 ? 0 : stride] as const),
  ];
  for (const [name, count] of counts)
    if (typeof count === 'number' && count % width !== 0)
      throw misuse(callee, `A width of ${width} does not divide the ${name}, ${count}. Give a smaller width.`);
}

/**
 * Asserts that a width divides columns that are counted only at run time. Otherwise a row's last access is aligned and within
 * its array, so that nothing else would report what it writes past the edge.
 */
export function assertWidth({ columns }: MatrixView<unknown>, width: number): Shader<unknown> {
  if (typeof columns === 'number' || width === 1) return pure(undefined);
  const message = `a width of ${width} does not divide the matrix's columns. Give a smaller width`;
  return effect({ kind: 'assert', message, condition: columns.rem(width).eq(0).term });
}

export function loadValues<S extends Float>(
  layout: SumLayout,
  from: MatrixView<Exp<ArrayType<S>>>,
  corner: TileCorner,
  { width = 1, rowStart = (row) => row.mul(from.stride) }: TransferOptions,
): Exp<S>[][] {
  const [data, length] = [from.data as Exp<ArrayType<'f32'>>, Math.min(width, layout.run)];
  const { start, rows } = batchOf(from);
  const firsts = layout.columns.filter((_, own) => own % length === 0).map((own) => plus(own, corner.column));
  return layout.rows.map((own) => {
    const row = plus(own, corner.row);
    const [line, exists] = [plus(rowStart(row), start), row.lt(rows)];
    return firsts.flatMap((column) => {
      // What is past an edge reads element 0, and is dropped.
      const inside = exists.and(column.lt(from.columns));
      const index = inside.select(line.add(column), 0);
      if (length === 1) return inside.select(data.at(index), 0) as Exp<S>;
      const run = inside.select(data.wide(index, length as 4), 0);
      // A load is a value, and cannot assert that its width divides columns that are counted at run time.
      const isWhole = (part: number): boolean => part === 0 || typeof from.columns === 'number';
      return range(length).map(
        (part) => (isWhole(part) ? run.at(part) : column.add(part).lt(from.columns).select(run.at(part), 0)) as Exp<S>,
      );
    });
  });
}

export function storeValues<S extends Float>(
  layout: SumLayout,
  to: MatrixView<Ref<ArrayType<S>>>,
  corner: TileCorner,
  values: HeldValues,
  { width = 1, rowStart }: TransferOptions,
): Shader<unknown> {
  if (layout.store !== undefined && rowStart === undefined) return layout.store(to, corner, values, width);
  const data = to.data as unknown as Ref<ArrayType<'f32'>>;
  const [{ element }, { start, rows }] = [data.type, batchOf(to)];
  const converted = values.map((line) => line.map((value) => value.to(element)));
  const length = Math.min(width, layout.run) as 2 | 4;
  const firsts = range(layout.columns.length / length).map((run) => run * length);
  const storeAll = (isGuarded: boolean): Shader<unknown> =>
    each(layout.rows, (own, position): Shader<unknown> => {
      const row = plus(own, corner.row);
      const line = plus(rowStart?.(row) ?? row.mul(to.stride), start);
      const storeRun = (first: number): Shader<unknown> => {
        const run = converted[position]?.slice(first, first + length) ?? [];
        const column = plus(layout.columns[first] as Exp<'u32'>, corner.column);
        const index = line.add(column);
        const store =
          run.length === 1
            ? data.at(index).store(run[0] as Exp<'f32'>)
            : data.wide(index, length).store(make(vec(length, element), ...run));
        return isGuarded ? when(column.lt(to.columns), store) : store;
      };
      return isGuarded ? when(row.lt(rows), each(firsts, storeRun)) : each(firsts, storeRun);
    });
  if (layout.coalesced !== true) return storeAll(true);
  // A branch round each store makes it wait for the one before, so a share that is wholly inside has none.
  const hasAll = (own: readonly Exp<'u32'>[], first: Count, count: Count): Exp<'bool'> =>
    word(first)
      .lt(count)
      .and(plus(own.at(-1) as Exp<'u32'>, first).lt(count));
  const isInside = hasAll(layout.rows, corner.row, rows).and(hasAll(layout.columns, corner.column, to.columns));
  return when(isInside, storeAll(false), storeAll(true));
}

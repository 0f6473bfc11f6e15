/** A matrix in workgroup memory, whose layout is its method's own. The whole workgroup fills it together. */
import { defer, each } from '../../free/free.js';
import { type Callee, misuse } from '../../free/trace.js';
import { range } from '../../types/inspect.js';
import { array, type ArrayType, type Float, vec } from '../../types/type.js';
import { when } from '../statements/control.js';
import type { Exp } from '../expressions/exp-types.js';
import { localIndex } from '../expressions/ids.js';
import { make } from '../expressions/make.js';
import { copyAsync, define } from '../statements/memory.js';
import { located, type Shader } from '../program.js';
import type { Ref } from '../statements/ref.js';
import { siteOf } from '../site.js';

/** A position or a count. */
export type Count = Exp<'u32'> | number;

/** A matrix that lies row by row in an array, from its element 0. */
export interface MatrixView<A> {
  readonly data: A;
  /** Elements from one row to the next. */
  readonly stride: Count;
  readonly rows: Count;
  readonly columns: Count;
  /** Makes it one of many matrices in the array, along up to three axes. Past an axis's `count` it is empty. */
  readonly batches?: readonly BatchAxis[];
}

/** Which of `count` matrices, that start `stride` elements apart. */
export interface BatchAxis {
  readonly index: Count;
  readonly count: Count;
  readonly stride: Count;
}

/** Where a tile's first element is in a matrix. */
export interface TileCorner {
  readonly row: Count;
  readonly column: Count;
}

/** The sides of a tile or of an accumulator: multiples of 16. */
export interface Sides {
  readonly rows: number;
  readonly columns: number;
}

/** The layout of one stage of a tile in its array. Each 16 aligned bytes of a row stay together. */
export interface TileLayout {
  readonly length: number;
  /** Going down a multiple of 8 rows adds that many of this to an index. */
  readonly pitch: number;
  readonly indexOf: (row: Exp<'u32'>, column: Exp<'u32'>) => Exp<'u32'>;
  /** The row that is filled in a given slot: a permutation within each 8 rows, which avoids bank conflicts. */
  readonly rowOf: (slot: Exp<'u32'>) => Exp<'u32'>;
}

export interface TileMemory<S extends Float> extends Sides {
  readonly element: S;
  readonly array: Ref<ArrayType<S>>;
  readonly layout: TileLayout;
  readonly stages: number;
  /** Elements from the start of one stage to that of the next. */
  readonly stageStride: number;
  readonly invocations: number;
}

export const word = (count: Count): Exp<'u32'> => (typeof count === 'number' ? make('u32', count) : count);
export const plus = (value: Exp<'u32'>, more: Count): Exp<'u32'> => (more === 0 ? value : value.add(more));

/** The element at which a matrix starts, and how many rows it has: none, if it is past the last of its batches. */
export function batchOf({ rows, batches = [] }: Pick<MatrixView<unknown>, 'rows' | 'batches'>): {
  start: Count;
  rows: Count;
} {
  return batches.reduce<{ start: Count; rows: Count }>(
    (outer, { index, count, stride }) => ({
      start: plus(word(index).mul(stride), outer.start),
      rows: word(index).lt(count).select(word(outer.rows), 0),
    }),
    { start: 0, rows },
  );
}

export const arrayOf = <S extends Float>(element: S, { length }: TileLayout, stages: number): ArrayType<S> =>
  array(element, length * stages);

/** Refuses a matrix or a corner that lacks a count, such as one whose name is misspelt. */
export function expectCounts(callee: Callee, counts: Readonly<Record<string, Count | undefined>>): void {
  const missing = Object.keys(counts).find((name) => counts[name] === undefined);
  if (missing !== undefined)
    throw misuse(
      callee,
      `A matrix is { data, stride, rows, columns }, and a corner is { row, column }. Give ${missing}.`,
    );
}

/** A run of a row that one invocation fills. */
interface Share {
  readonly row: Exp<'u32'>;
  readonly column: Exp<'u32'>;
  readonly index: Exp<'u32'>;
  /** Absent if every invocation has one. */
  readonly exists?: () => Exp<'bool'>;
}

const onlyIf = ({ exists }: Share, program: Shader<unknown>): Shader<unknown> =>
  exists === undefined ? program : when(exists(), program);

/** A matrix in workgroup memory, as a factor of products. What fills it needs a barrier before it is multiplied. */
export class Tile<S extends Float = Float> {
  /** @internal */
  constructor(
    /** @internal */
    readonly memory: TileMemory<S>,
    /** @internal */
    readonly start: Exp<'u32'> = word(0),
    /** @internal */
    readonly isTransposed = false,
  ) {}

  get rows(): number {
    return this.isTransposed ? this.memory.columns : this.memory.rows;
  }

  get columns(): number {
    return this.isTransposed ? this.memory.rows : this.memory.columns;
  }

  /** The same memory with rows as columns, to multiply by. Fill the tile itself. */
  get transposed(): Tile<S> {
    return new Tile(this.memory, this.start, !this.isTransposed);
  }

  /** One of its copies. `step` is taken modulo their number. Except for `storeRun`, it is the same across the workgroup. */
  stage(step: Count): Tile<S> {
    const { stages, stageStride } = this.memory;
    return new Tile(this.memory, word(step).rem(stages).mul(stageStride), this.isTransposed);
  }

  /**
   * Starts to copy a piece of a matrix, with zeros past the matrix's edges. These are async copies: commit them and wait
   * for them. Without `rows`, those past the matrix's last are whatever follows it, which is faster where their sums are
   * never stored. It is fastest when the matrix's start, its stride and the corner's column are provably multiples of 16 bytes.
   */
  fill(
    { data, stride, rows, columns, batches }: Omit<MatrixView<Exp<ArrayType<S>>>, 'rows'> & { readonly rows?: Count },
    corner: TileCorner,
  ): Shader<unknown> {
    expectCounts(this.fill, { stride, columns, row: corner.row, column: corner.column });
    const count = this.memory.element === 'f32' ? 4 : 8;
    // With no `rows`, the batch has one, or none if it is past the last.
    const batch = batchOf({ rows: rows ?? 1, batches });
    const origin = plus(word(corner.row).mul(stride).add(corner.column), batch.start);
    const copies = each(this.shares(count), (share) => {
      const [row, column] = [plus(share.row, corner.row), plus(share.column, corner.column)];
      const inRow = word(columns).sub(column.min(columns));
      const valid =
        rows === undefined && batches === undefined
          ? inRow
          : (rows === undefined ? word(0) : row).lt(batch.rows).select(inRow, 0);
      // The part that changes from tile to tile is the same for all of an invocation's shares.
      const from = data.offset(share.row.mul(stride).add(share.column).add(origin));
      return onlyIf(share, copyAsync(this.memory.array.offset(share.index), from, { count, valid }));
    });
    return located(siteOf(this.fill), copies);
  }

  /** Where this invocation's own runs of 8 neighbours in a row start, for `store`. Columns are multiples of 8. */
  get runs(): readonly { readonly row: Exp<'u32'>; readonly column: Exp<'u32'> }[] {
    return this.shares(8).map(({ row, column }) => ({ row, column }));
  }

  /**
   * Stores 8 values for each of `runs`, converted to the tile's element type. All are computed before any is stored, so
   * their loads overlap.
   */
  store(values: readonly (readonly Exp<Float>[])[]): Shader<unknown> {
    const { element } = this.memory;
    const shares = this.shares(8);
    if (values.length !== shares.length || values.some(({ length }) => length !== 8))
      throw new TypeError(`A tile stores 8 values for each of its runs, and here it has ${shares.length} runs.`);
    const storeAt = this.storeAt.bind(this);
    const program = defer(function* () {
      const runs = yield* each(values, (run) => {
        const converted = run.map((value) => value.to(element as 'f32'));
        return each([0, 4], (first) => define(make(vec(4, element as 'f32'), ...converted.slice(first, first + 4))));
      });
      yield* each(shares, (share, position) => onlyIf(share, storeAt(share.index, runs[position] ?? [])));
    });
    return located(siteOf(this.store), program);
  }

  /** Stores 8 neighbours anywhere in a row, from a column that is a multiple of 8. */
  storeRun({ row, column }: TileCorner, first: Exp<`vec4<${S}>`>, second: Exp<`vec4<${S}>`>): Shader<unknown> {
    if (this.isTransposed) throw misuse(this.storeRun, 'A transposed tile cannot be filled. Fill the tile itself.');
    return located(siteOf(this.storeRun), this.storeAt(this.indexOf(word(row), word(column)), [first, second]));
  }

  /** @internal The index of an element of the tile as it was declared. */
  indexOf(row: Exp<'u32'>, column: Exp<'u32'>): Exp<'u32'> {
    return this.memory.layout.indexOf(row, column).add(this.start);
  }

  private storeAt(index: Exp<'u32'>, halves: readonly Exp[]): Shader<unknown> {
    return each(halves, (half, which) => this.memory.array.wide(plus(index, 4 * which), 4).store(half as never));
  }

  /** Neighbouring invocations take neighbouring runs. Where their shares differ by whole rows, they share their index. */
  private shares(run: number): Share[] {
    if (this.isTransposed) throw new TypeError('A transposed tile cannot be filled. Fill the tile itself.');
    const { rows, columns, invocations, layout } = this.memory;
    const [across, total] = [columns / run, (rows * columns) / run];
    const shareAt = (position: Exp<'u32'>): Share => {
      const [row, column] = [layout.rowOf(position.div(across)), position.rem(across).mul(run)];
      return { row, column, index: this.indexOf(row, column) };
    };
    const first = shareAt(localIndex);
    return range(Math.ceil(total / invocations)).map((round) => {
      const [position, down] = [plus(localIndex, round * invocations), (round * invocations) / across];
      if ((round + 1) * invocations > total)
        return { ...shareAt(position.min(total - 1)), exists: () => position.lt(total) };
      if (down % 8 !== 0) return shareAt(position);
      return { row: plus(first.row, down), column: first.column, index: plus(first.index, down * layout.pitch) };
    });
  }
}

/** What each method of multiplying tiles must give: a layout for tiles, and one for sums with the operations on them. */
import { each } from '../../free/free.js';
import type { ArrayType, Float } from '../../types/type.js';
import type { Bundle } from '../expressions/bundle.js';
import type { Exp } from '../expressions/exp-types.js';
import type { Shader } from '../program.js';
import type { Ref } from '../statements/ref.js';
import { subgroup } from '../statements/subgroup.js';
import type { MatrixView, Sides, Tile, TileCorner, TileLayout } from './tile.js';

/** An invocation's share of a matrix: for each of its own `rows`, a value at each of its own `columns`. */
export type HeldValues = readonly (readonly Exp<'f32'>[])[];

/** Options for a product. */
export interface MultiplyOptions {
  /**
   * Lets the product go on in the background. Its tiles are then being read until this invocation has finished another
   * product or has taken the `values`, and only after a further barrier may they be filled again.
   */
  readonly overlap?: boolean;
  /**
   * Stores the next contents of the factors' tiles. It runs between two barriers, once the tiles have been read: on subgroup
   * matrices, that is while the product ends. Such a product does not `overlap`.
   */
  readonly refill?: Shader<unknown>;
}

/** Options for an accumulator. */
export interface SumOptions {
  /**
   * How many columns pass through workgroup memory between two barriers, on subgroup matrices. More than the default of 16
   * take more memory, and suit sums that are read in a loop.
   */
  readonly exchange?: number | undefined;
  /**
   * On subgroup matrices, each two subgroups of 32 share their rows and halve the columns, which saves loads where the sums are
   * much wider than a subgroup's rows. Twice as many columns are exchanged at a time, and a held factor takes twice the registers.
   */
  readonly paired?: boolean | undefined;
  /**
   * On subgroup matrices, 4 invocations share a row, or 8 if it is paired, so that `store` writes whole sectors of memory. It
   * suits sums that are only stored: their blocks go only with others that are spread in the same way.
   */
  readonly coalesced?: boolean | undefined;
}

/** A register layout: which sums each invocation holds. Accumulators of as many rows give an invocation the same ones. */
export interface SumLayout {
  /** The method. Those of another kind deal out rows and columns in another way. */
  readonly kind: string;
  readonly rows: readonly Exp<'u32'>[];
  readonly columns: readonly Exp<'u32'>[];
  /** Its own columns come in aligned runs of this many neighbours. */
  readonly run: number;
  /** Whether it suits sums that are only stored. */
  readonly coalesced?: boolean | undefined;
  readonly zeros: Bundle;
  /** Values of `depth` columns, in the form in which `multiply` takes a left factor. */
  hold(values: HeldValues, depth: number, element: Float): Shader<Tile | Bundle>;
  multiply(left: Tile | Bundle, right: Tile, sums: Bundle, options: MultiplyOptions): Shader<Bundle>;
  /** Whether `multiply` runs its `refill` itself, as soon as this invocation has read the tiles, and then a barrier. */
  readonly refills?: boolean;
  values(sums: Bundle): Shader<HeldValues>;
  from(values: HeldValues): Shader<Bundle>;
  acrossRows(partials: readonly Exp<'f32'>[], op: 'add' | 'max' | 'min'): Shader<Exp<'f32'>[]>;
  /** Present if the IR has a statement for storing this layout. */
  store?<S extends Float>(
    to: MatrixView<Ref<ArrayType<S>>>,
    corner: TileCorner,
    values: HeldValues,
    width: number,
  ): Shader<unknown>;
}

/** A way to multiply tiles. */
export interface Strategy {
  layout(sides: Sides, element: Float): TileLayout;
  /** The most workgroup memory that the values of such sums pass through. */
  scratchBytes(sides: Sides, invocations: number, options: SumOptions): number;
  sums(sides: Sides, invocations: number, options: SumOptions): Shader<SumLayout>;
}

/** `acrossRows` for a layout in which `sharers` neighbouring lanes hold each row: a butterfly reduction. */
export function acrossLanes(sharers: number): SumLayout['acrossRows'] {
  return (partials, op) =>
    each(partials, function* (partial) {
      let total = partial;
      for (let distance = 1; distance < sharers; distance *= 2)
        total = total[op as 'add'](yield* subgroup.shuffleXor(total, distance));
      return total;
    });
}

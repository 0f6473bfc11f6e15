/**
 * Tiles as matrix fragments, for WebGPU's subgroup matrices. Bands of 16 rows are dealt to warps of 32 invocations, and a
 * warp's subgroups split each 16 by 16 block of a band. No invocation can see into a fragment, so values pass through
 * workgroup memory a few blocks at a time. There, neighbouring lanes share a row, and take turns at runs of 4 columns.
 */
import { defer, each, pure } from '../../free/free.js';
import type { Abilities } from '../../ir/abilities.js';
import { bandRows, warpSize } from '../../ir/operations/tiles.js';
import { range } from '../../types/inspect.js';
import { type ArrayType, type Float, fragment, type FragmentType, vec } from '../../types/type.js';
import type { Exp } from '../expressions/exp-types.js';
import { loadFragment, multiplyFragments, storeFragment } from '../statements/fragments.js';
import { laneId, subgroupId } from '../expressions/ids.js';
import { make } from '../expressions/make.js';
import { barrier } from '../statements/memory.js';
import type { Shader } from '../program.js';
import type { Ref } from '../statements/ref.js';
import { paddedLayout } from './plain.js';
import { scratch } from './scratch.js';
import { acrossLanes, type HeldValues, type Strategy, type SumLayout, type SumOptions } from './strategy.js';
import { plus, type Sides, Tile } from './tile.js';

type Result = Exp<FragmentType<'result', 'f32'>>;
type Left = Exp<FragmentType<'left', 'f16'>>;
/** By band, then by block, and for a pair of subgroups then by its upper and lower rows. */
type Fragments<F = Result> = readonly (readonly F[])[];

const side = 16;
const run = 4;
/** The columns of a left factor that pass through workgroup memory at once. */
const heldAtOnce = 32;
const heldStride = heldAtOnce + 8;

/** How many warps work `abreast` on the same rows, how many columns are exchanged at a time, and their stride. */
function exchangeOf(lanes: number, columns: number, invocations: number, { exchange, paired = false }: SumOptions) {
  const abreast =
    paired && lanes === warpSize && invocations % (2 * warpSize) === 0 && columns % (2 * side) === 0 ? 2 : 1;
  const width = Math.min(columns, abreast * (exchange ?? side));
  // Padding frees the exchange of bank conflicts, which is worth its memory only for sums that are read often.
  return { abreast, width, stride: exchange === undefined ? width : width + 8 };
}

/** The part of a block that one subgroup holds. */
const pieceOf = (lanes: number): Sides => ({ rows: lanes < 32 ? 8 : side, columns: lanes < 16 ? 8 : side });

/** The size of the device's subgroups, if it is fixed and they can multiply such pieces of f16 tiles. */
export function fragmentLanes({ subgroupSize, matrices, software }: Abilities): number | undefined {
  // Emulated matrices are no faster than plain tiles, and take many times as long to compile.
  if (software) return undefined;
  const lanes = subgroupSize?.min ?? 0;
  const { rows, columns } = pieceOf(lanes);
  const fits = matrices.some(
    ({ input, result, m, n, k }) =>
      input === 'f16' && result === 'f32' && rows % m === 0 && columns % n === 0 && side % k === 0,
  );
  return fits && lanes === subgroupSize?.max && lanes >= 8 && lanes <= warpSize ? lanes : undefined;
}

const chunksOf = <A>(items: readonly A[], length: number): A[][] =>
  range(Math.ceil(items.length / length)).map((chunk) => items.slice(chunk * length, (chunk + 1) * length));

function sumLayout(lanes: number, sides: Sides, invocations: number, options: SumOptions): SumLayout {
  const { abreast, width, stride } = exchangeOf(lanes, sides.columns, invocations, options);
  const [piece, warps] = [pieceOf(lanes), invocations / warpSize];
  const [bands, blocks] = [range(sides.rows / warps / bandRows), range(sides.columns / side)];
  const ownBlocks = blocks.filter((nth) => nth % abreast === 0);
  const type = fragment('result', 'f32', piece.rows, piece.columns);
  const leftType = fragment('left', 'f16', piece.rows, side);
  const piecesAcross = (abreast * side) / piece.columns;
  // The remainder changes nothing, but lets a driver drop its bounds checks.
  const group = subgroupId.rem(invocations / lanes);
  const corner = {
    row: group.div(piecesAcross).mul(abreast * piece.rows),
    column: group.rem(piecesAcross).mul(piece.columns),
  };
  const sharers = options.coalesced === true ? 4 * abreast : 2;
  /** How many rows the workgroup takes at once, and so how many of a band each invocation has. */
  const [height, perBand] = [invocations / sharers, sharers / 2];
  const member = group.mul(lanes).add(laneId.rem(lanes));
  const own = { row: member.div(sharers), column: member.rem(sharers).mul(run) };
  const rows = range(sides.rows / height).map((line) => plus(own.row, line * height));
  const columns = range(sides.columns / sharers).map((nth) =>
    plus(own.column, sharers * (nth - (nth % run)) + (nth % run)),
  );

  const factor = <U extends 'left' | 'right'>(
    use: U,
    tile: Tile,
    row: Exp<'u32'>,
    column: Exp<'u32'>,
  ): Shader<Exp<FragmentType<U, 'f16'>>> => {
    const { array: memory, layout } = (tile as Tile<'f16'>).memory;
    const start = memory.offset(tile.isTransposed ? tile.indexOf(column, row) : tile.indexOf(row, column));
    const loaded = use === 'left' ? leftType : fragment(use, 'f16', side, piece.columns);
    return loadFragment(loaded as FragmentType<U, 'f16'>, start, {
      stride: layout.pitch,
      order: tile.isTransposed ? 'column-major' : 'row-major',
    });
  };

  const ownRun = (stride: number, line: number, nth: number): Exp<'u32'> =>
    plus(own.row.mul(stride).add(own.column), line * height * stride + sharers * run * nth);
  /** Where a band's `nth` fragment is. A subgroup has all columns of a left factor, and its own share of the sums'. */
  const fragmentAt = <S extends Float>(memory: Ref<ArrayType<S>>, stride: number, nth: number, isLeft = false) => {
    const [down, across] = [(nth % abreast) * side * stride, Math.floor(nth / abreast) * side * (isLeft ? 1 : abreast)];
    return memory.offset(plus(plus(corner.row.mul(stride), isLeft ? 0 : corner.column), down + across));
  };

  /** Each band's values as fragments, `width` columns at a time. */
  const asFragments = <F extends FragmentType>(values: HeldValues, as: F, width: number, stride: number) =>
    each(chunksOf(values, perBand), function* (band) {
      const element = as.element as 'f32';
      const memory = yield* as.use === 'left'
        ? scratch(element, warps * bandRows * heldStride, 'factors')
        : scratch(element, warps * bandRows * stride, 'exchange');
      const chunks = yield* each(chunksOf(range(band[0]?.length ?? 0), width / sharers), function* (chunk) {
        // Other invocations may still be reading what was there before.
        yield* barrier();
        for (const [line, held] of band.entries())
          yield* each(chunksOf(chunk, run), (four, nth) => {
            const converted = four.map((column) => (held[column] as Exp<'f32'>).to(element));
            return memory.wide(ownRun(stride, line, nth), run).store(make(vec(run, element), ...converted));
          });
        yield* barrier();
        const isLeft = as.use === 'left';
        return yield* each(range(((isLeft ? abreast : 1) * sharers * chunk.length) / side), (nth) =>
          loadFragment(as, fragmentAt(memory, stride, nth, isLeft) as never, { stride }),
        );
      });
      return chunks.flat();
    });

  return {
    kind: `fragments with ${sharers} lanes to a row`,
    rows,
    columns,
    run,
    coalesced: options.coalesced,
    zeros: bands.map(() => blocks.map(() => make(type))),
    hold(values, depth) {
      const atOnce = Math.min(depth, heldAtOnce);
      return asFragments(values, leftType, atOnce, atOnce + 8);
    },
    refills: true,
    multiply: (left, right, addend, { refill }) =>
      defer(function* () {
        if (!(left instanceof Tile) && (left as Fragments<Left>)[0]?.length !== (abreast * right.rows) / side)
          throw new TypeError(
            'This factor is held for an accumulator that is paired otherwise. Hold it with this one.',
          );
        const sums = (addend as Fragments).map((line) => [...line]);
        for (const step of range(right.rows / side)) {
          const depth = make('u32', step * side);
          const lefts = yield* each(bands, (band) =>
            each(range(abreast), (half): Shader<Left> =>
              left instanceof Tile
                ? factor('left', left, plus(corner.row, (band * warps + half) * bandRows), depth)
                : pure((left as Fragments<Left>)[band]?.[abreast * step + half] as Left),
            ),
          );
          const rightAt = (block: number) => factor('right', right, depth, plus(corner.column, block * side));
          const refills = refill !== undefined && step === right.rows / side - 1;
          const rights = refills ? yield* each(ownBlocks, rightAt) : [];
          if (refills) yield* refill;
          for (const [nth, block] of ownBlocks.entries()) {
            const loaded = rights[nth] ?? (yield* rightAt(block));
            for (const [band, line] of sums.entries())
              for (const [half, own] of (lefts[band] as Left[]).entries())
                line[block + half] = yield* multiplyFragments(own, loaded, line[block + half] as Result);
            // Products that follow the barrier hide the next ones' loads.
            if (refills && nth === Math.ceil(ownBlocks.length / 2) - 1) yield* barrier();
          }
        }
        return sums;
      }),
    values: (sums) =>
      defer(function* () {
        const memory = yield* scratch('f32', warps * bandRows * stride, 'exchange');
        const values = rows.map((): Exp<'f32'>[] => []);
        for (const [band, lines] of chunksOf(values, perBand).entries())
          for (const chunk of chunksOf((sums as Fragments)[band] ?? [], width / side)) {
            yield* barrier();
            yield* each(chunk, (sum, nth) => storeFragment(fragmentAt(memory, stride, nth), sum, { stride }));
            yield* barrier();
            for (const [line, held] of lines.entries())
              for (const nth of range((chunk.length * side) / run / sharers)) {
                const four = yield* memory.wide(ownRun(stride, line, nth), run).load();
                held.push(four.x, four.y, four.z, four.w);
              }
          }
        return values;
      }),
    from: (values) => asFragments(values, type, width, stride),
    acrossRows: acrossLanes(sharers),
  };
}

export const fragments = (lanes: number): Strategy => ({
  layout: paddedLayout,
  scratchBytes: ({ columns }, invocations, options) =>
    (invocations / 2) * (4 * exchangeOf(lanes, columns, invocations, options).stride + 2 * heldStride),
  sums: (sides, invocations, options) => pure(sumLayout(lanes, sides, invocations, options)),
});

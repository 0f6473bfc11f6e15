/**
 * Tile products as loops over plain loads. This is also their definition: the evaluator runs it. With `watch`, an
 * overlapped product reads its tiles once more when it must have finished, so that filling them early is a race.
 */
import { invocationsOf, type Kernel } from '../../../ir/kernel.js';
import type { Id, Place, TileProduct } from '../../../ir/statement.js';
import { heldAt, heldRow, type Side, storedSides, warpSize } from '../../../ir/operations/tiles.js';
import { range } from '../../../types/inspect.js';
import type { Emitter } from '../../emitter.js';
import { placeAt, rewrite } from '../../rewrite.js';
import { firstHeld, indexInTile } from '../pipeline/layout.js';
import { someStatement } from '../search.js';
import { digit, into, splitPlace, statementsWhere, sum, withU32 } from '../toolkit.js';

/** Loads a factor's element by its position along the depth and across it. */
function elementOf(emit: Emitter, product: TileProduct, side: Side, depth: Id, across: Id): Id {
  const [array, start] = splitPlace(emit, product[side] as Place);
  const [row, column] = (side === 'left') === product.transposed[side] ? [depth, across] : [across, depth];
  const index = sum(emit, start, indexInTile(emit, { sides: storedSides(product, side) }, row, column));
  return emit.convert('f32', emit.load(into(array, { index })));
}

/**
 * Tensor cores give NaN for 0 times an infinity, and attention counts on that to find one in a hidden value. Putting a NaN in the
 * infinity's place gives the same sum, which the evaluator then does not take for a fault.
 */
function besideZero(emit: Emitter, right: Id): (factor: Id) => Id {
  const isInfinite = emit.apply('eq', emit.apply('abs', right), emit.bitcast('f32', emit.u32(0x7f800000)));
  const [nan, zero] = [emit.bitcast('f32', emit.u32(0x7fc00000)), emit.constant('f32', 0)];
  return (factor) => emit.apply('select', right, nan, emit.apply('and', isInfinite, emit.apply('eq', factor, zero)));
}

function expand(emit: Emitter, product: TileProduct, watch: boolean): Id {
  const { shape, left, addend, type } = product;
  const warps = invocationsOf(emit.kernel) / warpSize;
  const sums = emit.variable(type, addend, 'sums');
  const held = typeof left === 'number' ? emit.variable(emit.typeOf(left), left, 'factors') : undefined;
  /** `heldAt`, for the own column that is `2 * pair + odd`. */
  const heldIn = (array: Place, columns: number, row: number, pair: Id, odd: Id): Place => {
    const inRow = sum(emit, withU32(emit, 'mul', pair, 4), odd);
    return into(array, { index: withU32(emit, 'add', inRow, heldAt(row, 0, columns / 4)) });
  };
  const { row: firstRow, column: firstColumn } = firstHeld(emit);

  emit.for(emit.u32(0), emit.u32(shape.depth), (depth) => {
    const factors = range(shape.rows / warps / 8).map((row) => {
      if (held === undefined)
        return elementOf(emit, product, 'left', depth, withU32(emit, 'add', firstRow, heldRow(row, warps)));
      const place = heldIn(held, shape.depth, row, withU32(emit, 'div', depth, 8), digit(emit, depth, 1, 2));
      const own = emit.convert('f32', emit.load(place));
      const owner = sum(emit, withU32(emit, 'and', emit.builtin('laneId'), 0xfffffffc), digit(emit, depth, 2, 4));
      return emit.value({ kind: 'subgroup', type: 'f32', op: 'shuffle', args: [own, owner] });
    });
    emit.for(emit.u32(0), emit.u32(shape.columns / 4), (own) => {
      const [pair, odd] = [withU32(emit, 'div', own, 2), withU32(emit, 'rem', own, 2)];
      const column = sum(emit, firstColumn, sum(emit, withU32(emit, 'mul', pair, 8), odd));
      const right = elementOf(emit, product, 'right', depth, column);
      const rightFor = watch ? besideZero(emit, right) : (): Id => right;
      factors.forEach((factor, row) => {
        const place = heldIn(sums, shape.columns, row, pair, odd);
        emit.store(place, emit.apply('fma', factor, rightFor(factor), emit.load(place)));
      });
    });
  });
  return emit.load(sums);
}

/** A tile that an overlapped product may still be reading. */
interface Watched {
  readonly array: Place;
  readonly length: number;
  /** A private variable: one more than the tile's start, or 0. */
  readonly pending: Place;
}

/** Each piece is read by another invocation than the one that would fill it. */
function touch(emit: Emitter, { array, length, pending }: Watched): void {
  const [start, invocations] = [emit.load(pending), invocationsOf(emit.kernel)];
  emit.if(withU32(emit, 'ne', start, 0), () => {
    const other = withU32(emit, 'rem', withU32(emit, 'add', emit.builtin('localIndex'), 17), invocations);
    const first = withU32(emit, 'mul', other, 8);
    const read = (offset: Id): void =>
      void emit.load(into(array, { index: sum(emit, withU32(emit, 'sub', start, 1), offset) }));
    emit.for(first, emit.u32(length), read, emit.u32(8 * invocations));
    emit.store(pending, emit.u32(0));
  });
}

export function lowerTiles<B>(kernel: Kernel<B>, { watch = false } = {}): Kernel<B> {
  const products = statementsWhere(kernel, (statement) => statement.kind === 'tileProduct');
  if (products.length === 0 && !someStatement(kernel, ({ kind }) => kind === 'tileWait')) return kernel;
  const sidesOf = (product: TileProduct): Side[] =>
    watch && product.overlap === true ? (typeof product.left === 'number' ? ['right'] : ['left', 'right']) : [];
  let watched: Map<string, Watched> | undefined;
  return rewrite(kernel, (statement, emit) => {
    if (statement.kind !== 'tileProduct' && statement.kind !== 'tileWait') return undefined;
    watched ??= new Map(
      products.flatMap((product) =>
        sidesOf(product).map((side): [string, Watched] => {
          const { rows, columns } = storedSides(product, side);
          const pending = placeAt(emit.global({ space: 'private', type: 'u32' }));
          const array = placeAt((product[side] as Place).root);
          return [`${product.id} ${side}`, { array, length: rows * columns, pending }];
        }),
      ),
    );
    for (const tile of watched.values()) touch(emit, tile);
    if (statement.kind === 'tileWait') return statement.sums;
    for (const side of sidesOf(statement)) {
      const [, start] = splitPlace(emit, statement[side] as Place);
      emit.store((watched.get(`${statement.id} ${side}`) as Watched).pending, withU32(emit, 'add', start, 1));
    }
    return expand(emit, statement, watch);
  });
}

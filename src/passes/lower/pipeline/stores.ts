/** Tile stores as plain ones. This is also their definition: the evaluator runs it. */
import { invocationsOf, type Kernel } from '../../../ir/kernel.js';
import { heldAt, heldColumn, heldRow, warpSize } from '../../../ir/operations/tiles.js';
import type { Id, Statement, TileStore } from '../../../ir/statement.js';
import { numericOf, range } from '../../../types/inspect.js';
import { isHalf } from '../../../types/scalars.js';
import type { ArrayType, Float } from '../../../types/type.js';
import type { Emitter } from '../../emitter.js';
import { digit, into, lowerEach, sum, withU32 } from '../toolkit.js';
import { firstHeld, windowOf } from './layout.js';

export interface TileStoreOptions {
  /** Whether neighbours by `localIndex` are neighbouring lanes of a subgroup, and so can trade values. */
  readonly shuffles?: boolean;
  /** The bindings whose stores the target does itself. */
  readonly except?: ReadonlySet<Id>;
}

/** Neighbouring lanes swap a pair of halves each, so that two pairs 8 columns apart become four neighbours. */
function traded(emit: Emitter, element: Float, four: readonly Id[]): Id {
  const isOdd = withU32(emit, 'eq', digit(emit, emit.builtin('localIndex'), 1, 2), 1);
  const [near, far] = [0, 2].map((first) =>
    emit.bitcast('u32', emit.construct(numericOf(element, 2), four.slice(first, first + 2))),
  ) as [Id, Id];
  const given = emit.apply('select', far, near, isOdd);
  const taken = emit.value({ kind: 'subgroup', type: 'u32', op: 'shuffleXor', args: [given, emit.u32(1)] });
  const words = [emit.apply('select', near, taken, isOdd), emit.apply('select', taken, far, isOdd)];
  return emit.bitcast(numericOf(element, 4), emit.construct('vec2<u32>', words));
}

function expand(emit: Emitter, store: TileStore, shuffles: boolean): void {
  const { sides, values } = store;
  const element = (emit.typeOf(values) as ArrayType).element as Float;
  const [window, first, warps] = [windowOf(emit, store), firstHeld(emit), invocationsOf(emit.kernel) / warpSize];
  // Four lanes' pairs of f32 already fill a 32-byte sector of memory.
  const width = store.width === 4 && shuffles && isHalf(element) ? 4 : Math.min(store.width, 2);
  const firstColumn =
    width === 4 ? sum(emit, first.column, digit(emit, emit.builtin('localIndex'), 1, 2, 6)) : first.column;
  const ownColumns = sides.columns / 4;
  for (const own of range(sides.rows / warps / 8)) {
    const row = withU32(emit, 'add', first.row, heldRow(own, warps));
    const runs = range(ownColumns / width).map((run) => {
      const start = run * width;
      const parts = range(width).map((part) => emit.member(values, heldAt(own, start + part, ownColumns)));
      const plain = (): Id => (width === 2 ? emit.construct(numericOf(element, 2), parts) : (parts[0] as Id));
      const value = width === 4 ? traded(emit, element, parts) : plain();
      return { value, further: heldColumn(start) };
    });
    emit.if(window.hasRow(row), () => {
      const origin = window.indexOf({ row, column: firstColumn });
      for (const { value, further } of runs)
        emit.if(window.hasColumn(withU32(emit, 'add', firstColumn, further)), () => {
          const place = into(window.array, { index: withU32(emit, 'add', origin, further) });
          emit.effect({ kind: 'store', place, value, view: width > 1 ? 'wide' : undefined });
        });
    });
  }
}

export function lowerTileStores<B>(kernel: Kernel<B>, { shuffles = false, except }: TileStoreOptions = {}): Kernel<B> {
  const isOurs = (statement: Statement): statement is TileStore =>
    statement.kind === 'tileStore' && except?.has(statement.place.root) !== true;
  return lowerEach(kernel, isOurs, (store, emit) => (expand(emit, store, shuffles), null));
}

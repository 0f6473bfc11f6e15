/** The sum of each column of a matrix, which is the gradient of whatever was broadcast over its rows, such as a bias. */
import {
  array,
  barrier,
  type Bindings,
  type Device,
  type Exp,
  f32,
  fold,
  type GpuBlock,
  type Handles,
  input,
  kernel,
  type Kernel,
  localId,
  make,
  memoised,
  output,
  struct,
  u32,
  uniform,
  unroll,
  when,
  workgroupId,
  workgroupMemory,
} from '../../index.js';
import type { Floats } from '../common/arguments.js';
import { type Index, plus, times } from '../common/packet.js';

type Sides = Readonly<Record<'rows' | 'columns', number>>;
type Sum<Others> = (
  device: Device,
  buffers: Readonly<Record<'values' | 'sums', Floats>> & Others,
  sides: Sides,
) => GpuBlock<void>;

/** A workgroup takes 32 bytes of each of `BAND` rows, so that a thousand columns fill a card. `IN_FLIGHT` loads hide each other's latency. */
const [ACROSS, DOWN, IN_FLIGHT, BAND] = [8, 16, 16, 1024];

/** The same, with each value first multiplied by a weight that is computed from other bindings, for its row and its index. */
export function weightedColumnSums<const Others extends Bindings>(
  name: string,
  others: Others,
  weight?: (handles: Handles<Others>, row: Index, index: Index) => Exp<'f32'>,
): Sum<Record<keyof Others, unknown>> {
  const build = memoised((): Kernel => {
    const own = {
      sides: uniform(struct({ rows: u32, columns: u32 })),
      values: input(array(f32)),
      sums: output(array(f32)),
    };
    return kernel(
      { name, workgroup: [ACROSS, DOWN], bindings: { ...(others as object), ...own } },
      function* (handles) {
        const [{ rows, columns }, { values, sums }] = [handles.sides, handles];
        const [column, top] = [workgroupId.x.mul(ACROSS).add(localId.x), workgroupId.y.mul(BAND)];
        function termAt(wanted: Index): Exp<'f32'> {
          const row = wanted.min(rows.sub(1));
          const index = row.mul(columns).add(column.min(columns.sub(1)));
          const value = values.at(index);
          return wanted.lt(rows).select(weight?.(handles as never, row, index).mul(value) ?? value, 0);
        }
        const passes = { from: top.add(localId.y), to: top.add(BAND).min(rows), step: DOWN * IN_FLIGHT };
        const partial = yield* fold(passes, make(f32, 0), (sum, row) =>
          times(IN_FLIGHT, (i) => termAt(plus(row, i * DOWN))).reduce((a, b) => a.add(b), sum),
        );
        const partials = yield* workgroupMemory(array(f32, ACROSS * DOWN), { label: 'partials', uninitialized: true });
        yield* partials.at(localId.y.mul(ACROSS).add(localId.x)).store(partial);
        yield* barrier();
        yield* when(localId.y.eq(0).and(column.lt(columns)), function* () {
          const all = yield* unroll(DOWN, (i) => partials.at(plus(localId.x, i * ACROSS)).load());
          yield* sums.at(workgroupId.y.mul(columns).add(column)).store(all.reduce((a, b) => a.add(b)));
        });
      },
    );
  });
  return function* (device, buffers, { rows, columns }) {
    if (rows * columns === 0) return;
    const bands = Math.ceil(rows / BAND);
    const sums =
      bands === 1 ? buffers.sums : yield* device.scratch(array(f32), bands * columns, { label: 'partial sums' });
    const workgroups = [Math.ceil(columns / ACROSS), bands] as const;
    yield* device.dispatch(build(), { ...buffers, sides: { rows, columns }, sums }, { workgroups });
    if (bands > 1) yield* columnSums(device, { values: sums, sums: buffers.sums }, { rows: bands, columns });
  };
}

/** With no rows, `sums` is left as it is. */
export const columnSums: Sum<object> = /* @__PURE__ */ weightedColumnSums('column_sums', {});

/**
 * The matrix-vector product. A workgroup takes a few rows, and its invocations stride along them. Each takes a piece of
 * a block at a time, chosen so that it uses every bit that it loads, and multiplies it into all the rows with one load of `x`.
 */
import { type BlockType, decodeWeights } from '../../formats/index.js';
import {
  array,
  define,
  type Exp,
  f32,
  fold,
  inout,
  input,
  kernel,
  localIndex,
  make,
  memoised,
  output,
  struct,
  u32,
  uniform,
  unroll,
  when,
  workgroupId,
  workgroupReduce,
} from '../../index.js';
import { componentsOf, packet, packetType, type PacketWidth, plus, times, widthFor } from '../common/packet.js';

/** All that a kernel is specialised on. */
export interface MatvecPlan {
  readonly invocations: number;
  readonly rows: number;
  readonly weights: BlockType;
  /** The columns of an invocation's piece, from its first. */
  readonly offsets: readonly number[];
  readonly accumulate: boolean;
}

/** The first column of a piece: its number's bits, deposited around those of `mask`, which vary within a piece. */
function firstColumn(piece: Exp<'u32'>, mask: number): Exp<'u32'> {
  let column = piece;
  for (let bit = 1; bit <= mask; bit *= 2)
    if ((mask & bit) !== 0)
      column = (mask & (bit - 1)) === bit - 1 ? column.mul(2) : column.add(column.and(~(bit - 1) >>> 0));
  return column;
}

/** How many of a piece's `x` one load takes. */
export const xWidth = (offsets: readonly number[]): PacketWidth => widthFor(offsets.length);

const sizes = struct({ m: u32, k: u32 }, { label: 'Sizes' });

export const matvecKernel = memoised(({ invocations, rows, weights, offsets, accumulate }: MatvecPlan) => {
  const [mask, width] = [offsets.at(-1) ?? 0, xWidth(offsets)];
  const y = accumulate ? inout(array(f32)) : output(array(f32));
  const bindings = { sizes: uniform(sizes), w: input(array(u32)), x: input(array(packetType(width))), y };

  return kernel({ name: 'matvec', workgroup: [invocations], bindings }, function* ({ sizes, w, x, y }) {
    const { m, k } = sizes;
    const firstRow = workgroupId.x.mul(rows);
    // Rows past the last repeat it, and are not stored.
    const starts = yield* unroll(rows, (row) => define(plus(firstRow, row).min(m.sub(1)).mul(k)));
    const strides = k
      .div(offsets.length)
      .add(invocations - 1)
      .sub(localIndex)
      .div(invocations);

    const sums = yield* fold(
      { to: strides, label: 'stride' },
      times(rows, () => make(f32, 0)),
      function* (before, stride) {
        const column = yield* define(firstColumn(stride.mul(invocations).add(localIndex), mask), { label: 'column' });
        const runs = starts.map((start) => decodeWeights(w, weights, start, column, offsets));
        // All loads start before the first is needed.
        for (const load of runs.flatMap(({ loads }) => loads)) yield* define(load);
        const packets = yield* unroll(offsets.length / width, (i) =>
          define(x.at(plus(column.div(width), (offsets[i * width] as number) / width))),
        );
        const factors = packets.flatMap(componentsOf);
        return runs.map(({ values }, row) =>
          values.reduce((sum, value, i) => value.fma(factors[i] as Exp<'f32'>, sum), before[row] as Exp<'f32'>),
        );
      },
      { label: 'sum' },
    );

    const together = widthFor(rows);
    const totals = yield* unroll(rows / together, (i) =>
      workgroupReduce(packet(sums.slice(i * together, (i + 1) * together)), 'add'),
    );
    const own = totals.flatMap(componentsOf).reduce((chosen, total, row) => localIndex.eq(row).select(total, chosen));
    const row = firstRow.add(localIndex);
    yield* when(localIndex.lt(rows).and(row.lt(m)), accumulate ? y.at(row).addAssign(own) : y.at(row).store(own));
  });
});

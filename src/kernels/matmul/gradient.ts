/**
 * The gradient rule of both matmuls: two more products, and the sums of columns for the bias. An epilogue and strides are
 * split off into small kernels whose gradients are derived, which keeps the sums from before the epilogue.
 */
import type { BlockType } from '../../formats/index.js';
import {
  array,
  type Device,
  type DeviceBuffer,
  f32,
  type Float,
  globalId,
  type Gpu,
  type GpuBlock,
  input,
  kernel,
  memoised,
  output,
  struct,
  u32,
  uniform,
  when,
  withRule,
} from '../../index.js';
import { type DeviceArray, floatOf, type Floats } from '../common/arguments.js';
import { type Flat, flatWorkgroup } from '../common/limits.js';
import { columnSums } from '../training/column-sums.js';
import { converted, decoded, narrowed } from '../training/convert.js';
import { type KeyedEpilogue, rectified, unchanged } from './epilogue.js';

interface Buffers {
  readonly w: DeviceBuffer;
  readonly x: DeviceArray<Float>;
  readonly y: DeviceArray<Float>;
  readonly bias?: Floats | undefined;
}

interface Sizes extends Readonly<Record<'m' | 'k' | 'n', number>> {
  readonly batches?: number;
  readonly wTransposed?: boolean;
  readonly xTransposed?: boolean;
}

type Shape = Sizes & { readonly weights: BlockType; readonly xPadding?: number; readonly yPadding?: number };
type Multiply = (device: Device, buffers: never, sizes: Sizes) => Gpu<void>;

/** What tells the two matmuls apart. */
export interface Multiplier {
  readonly name: string;
  /** The type of its factors, and its call. */
  readonly element: Float;
  readonly multiply: Multiply;
  /** The call of the matmul in f32, from whose kernel forward mode is derived. */
  readonly inF32: Multiply;
}

/** A factor, with the side that it gives to the product. It is transposed if that side runs along its rows. */
interface Factor {
  readonly data: DeviceBuffer;
  readonly side: number;
  readonly isTransposed: boolean;
}

const finishKernel = memoised((workgroup: Flat, element: Float, isDense: boolean, epilogue: KeyedEpilogue) => {
  const sizes = uniform(struct({ m: u32, n: u32, count: u32, yStride: u32 }, { label: 'Sizes' }));
  const bindings = { sizes, sums: input(array(f32)), y: output(array(element)) };
  return kernel({ name: 'matmul_epilogue', workgroup, bindings }, ({ sizes: { m, n, count, yStride }, sums, y }) => {
    const [i, line, column] = [globalId.x, globalId.x.div(m), globalId.x.rem(m)];
    const value = epilogue(sums.at(i), { batch: line.div(n), row: line.rem(n), column });
    return when(i.lt(count), y.at(isDense ? i : line.mul(yStride).add(column)).store(value.to(element)));
  });
});

/** The rule for a product with no epilogue and no padding. */
function dense(
  device: Device,
  own: Multiplier,
  buffers: Buffers,
  shape: Shape,
  program: () => GpuBlock<unknown>,
): Gpu<void> {
  const { m, k, n, weights, batches = 1, wTransposed = false, xTransposed = false } = shape;
  const [{ x, y, bias }, { element }, stored] = [buffers, own, floatOf(weights)];
  const w = stored === undefined ? buffers.w : buffers.w.as(array(stored));
  const product = (out: Floats, rows: Factor, columns: Factor, depth: number): Gpu<void> => {
    const sizes = { m: columns.side, k: depth, n: rows.side, batches };
    const sides = { wTransposed: columns.isTransposed, xTransposed: rows.isTransposed };
    return own.multiply(device, { w: columns.data, x: rows.data, y: out } as never, { ...sizes, ...sides });
  };
  return withRule(program, () => ({
    name: own.name,
    inputs: { w, x, bias },
    outputs: { y: y.slice(0, batches * n * m) },
    needs: (needsGradient) => [needsGradient(x) ? w : undefined, needsGradient(w) ? x : undefined],
    *reverse(d) {
      if (d.bias !== undefined)
        yield* columnSums(device, { values: d.y, sums: d.bias }, { rows: batches * n, columns: m });
      if (k === 0) return;
      const { values: dy, unscale } = yield* narrowed(device, d.y, batches * n * m, element);
      if (d.x !== undefined) {
        const data = yield* decoded(device, w, weights, batches * m * k, element);
        const a = { data: dy, side: n, isTransposed: false };
        const b = { data, side: k, isTransposed: !wTransposed };
        yield* xTransposed ? product(d.x, b, a, m) : product(d.x, a, b, m);
        yield* unscale(d.x, batches * n * k);
      }
      if (d.w !== undefined) {
        const a = { data: dy, side: m, isTransposed: true };
        const b = { data: x, side: k, isTransposed: !xTransposed };
        yield* wTransposed ? product(d.w as Floats, b, a, n) : product(d.w as Floats, a, b, n);
        yield* unscale(d.w as Floats, batches * m * k);
      }
    },
    derivable:
      weights === 'F32' && element === f32
        ? undefined
        : function* () {
            const factor = yield* decoded(device, w, weights, batches * m * k, element);
            const wide = { ...buffers, w: yield* converted(device, factor, batches * m * k, f32) };
            yield* own.inF32(device, wide as never, { m, k, n, batches, wTransposed, xTransposed });
          },
  }));
}

function withProductRule<B extends Buffers, S extends Shape>(
  device: Device,
  own: Multiplier,
  { buffers, shape, epilogue }: { readonly buffers: B; readonly shape: S; readonly epilogue: KeyedEpilogue },
  program: (buffers: B, shape: S, epilogue: KeyedEpilogue) => GpuBlock<unknown>,
): Gpu<void> {
  const { m, k, n, batches = 1, xPadding = 0, yPadding = 0 } = shape;
  const whole = (): GpuBlock<unknown> => program(buffers, shape, epilogue);
  const count = batches * n * m;
  if (count === 0 || (epilogue === unchanged && xPadding + yPadding === 0))
    return dense(device, own, buffers, shape, whole);
  const { w, x, y, bias } = buffers;
  return withRule(whole, () => ({
    name: own.name,
    inputs: { w, x, bias },
    inouts: { y },
    *derivable() {
      const rows = [shape.xTransposed === true ? n : k, xPadding] as [number, number];
      const sums = yield* device.scratch(array(f32), count, { label: 'sums' });
      const plain = { ...buffers, x: yield* converted(device, x, batches * n * k, x.type.element, rows), y: sums };
      const unpadded = { ...shape, ...('xPadding' in shape && { xPadding: 0, yPadding: 0 }), output: f32, relu: false };
      yield* dense(device, own, plain, unpadded, () => program(plain, unpadded, unchanged));
      const sizes = { m, n, count, yStride: m + yPadding };
      yield* device.dispatch(
        finishKernel(flatWorkgroup(device), y.type.element, yPadding === 0, epilogue),
        { sizes, sums, y },
        { invocations: count },
      );
    },
  }));
}

/** A matmul's program, with its rule. Without an `epilogue`, the shape says whether it has the family's own. */
export const productProgram =
  <B extends Buffers, S extends Shape & { readonly relu?: boolean }, T>(
    multiplierOf: (buffers: B) => Multiplier,
    multiply: (device: Device, buffers: B, shape: S, tiling: T, epilogue: KeyedEpilogue) => GpuBlock<unknown>,
  ) =>
  (
    device: Device,
    buffers: B,
    shape: S,
    tiling: T,
    epilogue = shape.relu === true ? rectified : unchanged,
  ): Gpu<void> =>
    withProductRule(device, multiplierOf(buffers), { buffers, shape, epilogue }, (own, sizes, fused) =>
      multiply(device, own, sizes, tiling, fused),
    );

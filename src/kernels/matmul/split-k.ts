/** Split-k, for both matmuls: workgroups write partial sums, and a second dispatch adds those and applies the epilogue. */
import {
  array,
  type ArrayType,
  type Device,
  type DeviceBuffer,
  f32,
  type Float,
  fold,
  globalId,
  type Gpu,
  type GpuBlock,
  input,
  kernel,
  make,
  memoised,
  output,
  struct,
  u32,
  uniform,
  when,
} from '../../index.js';
import { biasBinding, type KeyedEpilogue, unchanged, withBias } from './epilogue.js';

const sizesType = struct({ m: u32, n: u32, count: u32, yStride: u32, parts: u32 }, { label: 'Sizes' });

const reduction = memoised((element: Float, hasBias: boolean, epilogue: KeyedEpilogue) => {
  const bindings = {
    sizes: uniform(sizesType),
    partials: input(array(f32)),
    y: output(array(element)),
    ...biasBinding(hasBias),
  };
  return kernel({ name: 'matmul_split_k', workgroup: [128], bindings }, ({ sizes, partials, y, ...rest }) => {
    const [index, { m, n, count }] = [globalId.x, sizes];
    return when(index.lt(count), function* () {
      const sum = yield* fold(sizes.parts, make(f32, 0), (total, part) =>
        total.add(partials.at(part.mul(count).add(index))),
      );
      const [line, column] = [index.div(m), index.rem(m)];
      const value = withBias(rest, epilogue)(sum, { batch: line.div(n), row: line.rem(n), column });
      yield* y.at(line.mul(sizes.yStride).add(column)).store(value.to(element));
    });
  });
});

/** Where a product's sums go: `batches` times `n` rows of `m`, `yStride` apart. */
export interface Destination {
  readonly y: DeviceBuffer<ArrayType<Float>>;
  readonly bias?: DeviceBuffer<ArrayType<'f32'>> | undefined;
  readonly yStride: number;
  readonly epilogue: KeyedEpilogue;
}

/**
 * Runs a product in `parts` along k. With one, `multiply` gets the destination itself. With more, it gets one for f32 partial
 * sums, in which each part's rows follow those of the part before. With none, every sum is zero.
 */
export function* splitK(
  device: Device,
  { m, n, batches, parts }: Readonly<Record<'m' | 'n' | 'batches' | 'parts', number>>,
  destination: Destination,
  multiply: (destination: Destination) => Gpu<unknown>,
): GpuBlock<unknown> {
  if (parts === 1) return yield* multiply(destination);
  const [{ y, bias, yStride, epilogue }, count] = [destination, batches * n * m];
  const partials = yield* device.scratch(array(f32), Math.max(1, parts * count), { label: 'partial sums' });
  if (parts > 0) yield* multiply({ y: partials, yStride: m, epilogue: unchanged });
  return yield* device.dispatch(
    reduction(y.type.element, bias !== undefined, epilogue),
    { sizes: { m, n, count, yStride, parts }, partials, y, ...(bias && { bias }) },
    { invocations: count },
  );
}

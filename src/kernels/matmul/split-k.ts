/** Split-k, for both matmuls: workgroups write partial sums, and a second dispatch adds those and applies the epilogue. */
import {
  array,
  type Device,
  type Exp,
  f32,
  type Float,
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
import type { DeviceArray, Floats } from '../common/arguments.js';
import {
  componentsOf,
  packet,
  packetAt,
  packetType,
  type PacketWidth,
  plus,
  times,
  widthFor,
} from '../common/packet.js';
import { biasBinding, type KeyedEpilogue, unchanged, withBias } from './epilogue.js';

const sizesType = struct({ m: u32, n: u32, count: u32, yStride: u32 }, { label: 'Sizes' });

interface Reduction {
  readonly element: Float;
  readonly hasBias: boolean;
  /** The loop over them is unrolled, so that all their loads are in flight at once. */
  readonly parts: number;
  /** How many sums an invocation takes. */
  readonly width: PacketWidth;
}

const reduction = memoised(({ element, hasBias, parts, width }: Reduction, epilogue: KeyedEpilogue) => {
  const bindings = {
    sizes: uniform(sizesType),
    partials: input(array(f32)),
    y: output(array(element as 'f32')),
    ...biasBinding(hasBias),
  };
  const options = { name: 'matmul_split_k', workgroup: [128] as const, bindings, hints: { early: [] } };
  return kernel(options, ({ sizes, partials, y, ...rest }) => {
    const [index, { m, n, count }] = [globalId.x.mul(width), sizes];
    const sums = times(parts, (part) => packetAt(partials, count.mul(part).add(index), width)).reduce(
      (total, partial) => total.add(partial),
      make(packetType(width) as 'f32'),
    );
    const [line, first] = [index.div(m), index.rem(m)];
    const finished = componentsOf(sums).map((sum, own) =>
      withBias(rest, epilogue)(sum, { batch: line.div(n), row: line.rem(n), column: plus(first, own) }),
    );
    const [at, value] = [line.mul(sizes.yStride).add(first), packet(finished).to(element as 'f32')];
    return when(index.lt(count), packetAt(y, at, width).store(value as Exp<'f32'>));
  });
});

/** Where a product's sums go: `batches` times `n` rows of `m`, `yStride` apart. */
export interface Destination {
  readonly y: DeviceArray<Float>;
  readonly bias?: Floats | undefined;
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
  const width = widthFor(m, yStride);
  return yield* device.dispatch(
    reduction({ element: y.type.element, hasBias: bias !== undefined, parts, width }, epilogue),
    { sizes: { m, n, count, yStride }, partials, y: y as Floats, ...(bias && { bias }) },
    { invocations: count / width },
  );
}

/** Copies a matrix of f16 so that each row starts at a multiple of 16 bytes, as async copies need. */
import {
  array,
  type ArrayType,
  type Device,
  type DeviceBuffer,
  f16,
  globalId,
  type GpuBlock,
  input,
  kernel,
  make,
  memoised,
  output,
  struct,
  u32,
  uniform,
  vec,
  when,
} from '../../index.js';
import { plus, times } from '../common/packet.js';
import { paddedLength } from './tiling.js';

type Halves = DeviceBuffer<ArrayType<'f16'>>;

const padKernel = memoised((invocations: number) => {
  const sizes = struct({ length: u32, packets: u32 }, { label: 'Sizes' });
  const bindings = { sizes: uniform(sizes), from: input(array(f16)), to: output(array(vec(4, f16))) };
  return kernel({ name: 'pad_rows', workgroup: [invocations], bindings }, ({ sizes, from, to }) => {
    const { length, packets } = sizes;
    const [start, first] = [globalId.x.div(packets).mul(length), globalId.x.rem(packets).mul(4)];
    const values = times(4, (part) =>
      plus(first, part)
        .lt(length)
        .select(from.at(start.add(plus(first, part))), 0),
    );
    return when(globalId.x.lt(to.length), to.at(globalId.x).store(make(vec(4, f16), ...values)));
  });
});

/** The matrix itself, if its rows need no padding. */
export function* padded(device: Device, from: Halves, rows: number, length: number): GpuBlock<Halves> {
  if (length === paddedLength(length) || rows === 0) return from;
  const packets = paddedLength(length) / 4;
  const to = yield* device.zeros(array(vec(4, f16)), rows * packets, { label: 'padded rows' });
  yield* device.dispatch(padKernel(256), { sizes: { length, packets }, from, to }, { invocations: rows * packets });
  return to.as(array(f16));
}

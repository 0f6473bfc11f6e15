/** Copies a matrix of halves so that each row starts at a multiple of 16 bytes, as async copies need. */
import {
  array,
  type Device,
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
  type Half,
} from '../../index.js';
import type { DeviceArray } from '../common/arguments.js';
import { plus, times } from '../common/packet.js';
import { paddedLength } from './tiling.js';

type Halves = DeviceArray<Half>;

const padKernel = memoised((half: Half) => {
  const element = half as 'f16';
  const sizes = struct({ length: u32, packets: u32 }, { label: 'Sizes' });
  const bindings = { sizes: uniform(sizes), from: input(array(element)), to: output(array(vec(4, element))) };
  return kernel({ name: 'pad_rows', workgroup: [128], bindings }, ({ sizes, from, to }) => {
    const { length, packets } = sizes;
    const [start, first] = [globalId.x.div(packets).mul(length), globalId.x.rem(packets).mul(4)];
    const values = times(4, (part) =>
      plus(first, part)
        .lt(length)
        .select(from.at(start.add(plus(first, part))), 0),
    );
    return when(globalId.x.lt(to.length), to.at(globalId.x).store(make(vec(4, element), ...values)));
  });
});

/** The matrix itself, if its rows need no padding. */
export function* padded(device: Device, from: Halves, rows: number, length: number): GpuBlock<Halves> {
  if (length === paddedLength(length) || rows === 0) return from;
  const [{ element }, packets] = [from.type, paddedLength(length) / 4];
  const to = yield* device.scratch(array(vec(4, element)), rows * packets, { label: 'padded rows' });
  yield* device.dispatch(padKernel(element), { sizes: { length, packets }, from, to } as never, {
    invocations: rows * packets,
  });
  return to.as(array(element));
}

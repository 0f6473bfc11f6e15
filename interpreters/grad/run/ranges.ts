/** Small programs on ranges of buffers, which is how commands name memory. */
import {
  array,
  assert,
  type BindingSlot,
  type BufferRange,
  type Device,
  f32,
  globalId,
  Gpu,
  type GpuBlock,
  inout,
  input,
  kernel,
  type Source,
  u32,
  uniform,
  when,
  workgroupCount,
  forRange,
  type Command,
} from '../../../src/index.js';
import type { Bound } from '../../ir/index.js';

export type Workgroups = Command<'Dispatch'>['workgroups'];

export const rangesIn = (bound: Bound | undefined): readonly BufferRange[] =>
  bound?.kind === 'range' ? [bound] : bound?.kind === 'ranges' ? bound.ranges : [];

/** Whether a kernel may write to a binding. */
export const isWritable = (slot: BindingSlot): boolean => 'access' in slot && slot.access !== 'read';

/** A binding like the first, of other ranges. */
export const boundLike = (bound: Bound, ranges: readonly BufferRange[]): Bound =>
  bound.kind === 'ranges' ? { kind: 'ranges', ranges } : (ranges[0] ?? bound);

export const overlap = (a: BufferRange, b: BufferRange): boolean =>
  a.buffer === b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;

export const words = (...values: number[]): Bound => ({
  kind: 'inline',
  bytes: new Uint8Array(Uint32Array.from(values).buffer),
});

export function* zeros(device: Device, bytes: number): GpuBlock<BufferRange> {
  return (yield* device.zeros(array(u32), Math.ceil(bytes / 4))).range;
}

export const copy = (from: BufferRange, to: BufferRange): Gpu<void> => Gpu.command({ tag: 'CopyBuffer', from, to });

/** A binding with what that one holds now, which later commands leave alone. */
export function* snapshot(device: Device, bound: Bound): GpuBlock<Bound> {
  const ranges: BufferRange[] = [];
  for (const range of rangesIn(bound)) {
    const to = { ...(yield* zeros(device, range.size)), padding: range.padding };
    yield* copy(range, to);
    ranges.push(to);
  }
  return bound.kind === 'inline' ? { ...bound, bytes: bound.bytes.slice() } : boundLike(bound, ranges);
}

export const readWords = ({ buffer, offset }: BufferRange, count: number): Gpu<number[]> =>
  Gpu.gen(function* () {
    const bytes = yield* Gpu.command({ tag: 'ReadBuffer', buffer, offset, size: 4 * count });
    return [...new Uint32Array(bytes.slice().buffer)];
  });

export const launch = (device: Device, source: Source, bindings: readonly Bound[], workgroups: Workgroups): Gpu<void> =>
  Gpu.gen(function* () {
    const pipeline = yield* Gpu.command({ tag: 'Load', device: device.handle, source });
    yield* Gpu.command({ tag: 'Dispatch', pipeline, bindings, workgroups });
  });

const size = 128;
/** Four floats to an invocation. */
const gridFor = (range: BufferRange): Workgroups => [Math.min(Math.ceil(range.size / 16 / size), 65535), 1, 1];
const strided = { from: globalId.x, step: workgroupCount.x.mul(size) };

/** A binding starts at a multiple of 256 bytes, so a range is bound from there, and its first float is given apart. */
const leadOf = ({ offset }: BufferRange): number => (offset % 256) / 4;
const bindable = (range: BufferRange): BufferRange => ({
  ...range,
  offset: range.offset - 4 * leadOf(range),
  size: range.size + 4 * leadOf(range),
});

const adding = kernel(
  {
    name: 'add_gradients',
    workgroup: [size],
    bindings: { starts: uniform('vec2<u32>'), from: input(array(f32)), to: inout(array(f32)) },
  },
  ({ starts, from, to }) =>
    forRange({ ...strided, to: from.length.sub(starts.x).min(to.length.sub(starts.y)) }, (i) =>
      to.at(starts.y.add(i)).addAssign(from.at(starts.x.add(i))),
    ),
);

/** Adds the floats of one range to those of another buffer's. */
export const addInto = (device: Device, from: BufferRange, to: BufferRange): Gpu<void> =>
  launch(device, adding, [words(leadOf(from), leadOf(to)), bindable(from), bindable(to)], gridFor(to));

const filling = kernel(
  {
    name: 'fill_gradient',
    workgroup: [size],
    bindings: { lead: uniform(u32), filler: uniform(f32), to: inout(array(f32)) },
  },
  ({ lead, filler, to }) => forRange({ ...strided, to: to.length.sub(lead) }, (i) => to.at(lead.add(i)).store(filler)),
);

/** A `ClearBuffer` ends WebGPU's compute pass, which costs more than a dispatch. Past this many bytes that no longer matters. */
const mostFilled = 2 ** 24;

export function fill(device: Device, range: BufferRange, value: 0 | 1): Gpu<void> {
  if (range.size === 0 || (value === 0 && range.size > mostFilled)) return Gpu.command({ tag: 'ClearBuffer', range });
  const filler: Bound = { kind: 'inline', bytes: new Uint8Array(Float32Array.of(value).buffer) };
  return launch(device, filling, [words(leadOf(range)), filler, bindable(range)], gridFor(range));
}

const voiding = kernel(
  {
    name: 'void_gradients',
    workgroup: [size],
    bindings: { capacity: uniform(u32), needed: input(u32), bits: inout(array(u32)) },
  },
  function* ({ capacity, needed, bits }) {
    yield* assert(needed.le(capacity), 'The tape was too short, so the gradients are NaN. Raise the tape option.');
    yield* when(
      needed.gt(capacity),
      forRange({ ...strided, to: bits.length }, (i) => bits.at(i).store(0x7fc00000)),
    );
  },
);

/** Fills a range with NaN if the u32 in `needed` is over the capacity. */
export const voidIfOver = (device: Device, needed: BufferRange, capacity: number, range: BufferRange): Gpu<void> =>
  launch(device, voiding, [words(capacity), needed, range], gridFor(range));

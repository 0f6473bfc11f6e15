/** A typed view of a range of a buffer. Its methods build programs; none of them touches the device. */
import type { either as E } from 'fp-ts';
import { defer, mapResult } from '../../free/free.js';
import { type Callee, callerIn, capture, placed } from '../../free/trace.js';
import { siteOf } from '../../shader/site.js';
import type { Host, HostInput } from '../../types/host.js';
import { isArray, isMatrix, scalarIn, showType } from '../../types/inspect.js';
import { byteSize, layoutOf, roundUp, runtimeLength } from '../../types/layout.js';
import { adopt, detachedFault, pack } from '../../types/pack.js';
import type { ArrayType, Type } from '../../types/type.js';
import { owned } from './borrow.js';
import type { BufferHandle, BufferRange } from '../command.js';
import { blaming, type GpuError, gpuError, invalidArgument, type PlainErrorTag } from '../error.js';
import { noteWrite } from './last-written.js';
import { type Gpu, onDemand, raise, send } from '../program.js';

/** The bytes of a host value, marked as `owned` unless they are a view of it. */
export const packedFrom = (value: unknown, bytes: Uint8Array): Uint8Array =>
  ArrayBuffer.isView(value) && value.buffer === bytes.buffer ? bytes : owned(bytes);

/** The result of packing or unpacking, or a thrown error that the runner turns into a failure. */
export function orInvalid<A>(result: E.Either<string, A>, what: string): A {
  if (result._tag === 'Left') throw invalidArgument(`${what}: ${result.left}.`);
  return result.right;
}

/** The bytes of any view, with zeros added up to a multiple of 4 if `padded`. */
export function bytesOf(view: ArrayBufferView, padded = false): Uint8Array {
  if (!ArrayBuffer.isView(view)) throw invalidArgument('Expected a typed array, a Buffer or a DataView.');
  const detached = detachedFault(view);
  if (detached !== undefined) throw invalidArgument(`Cannot take the bytes: ${detached}.`);
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  if (!padded || bytes.length % 4 === 0) return bytes;
  const longer = new Uint8Array(roundUp(bytes.length, 4));
  longer.set(bytes);
  return longer;
}

/** Refuses bytes that end inside an element, which means that they have another layout. */
export function assertWhole(type: Type, bytes: number): void {
  const { align, runtimeStride } = layoutOf(type);
  const used = byteSize(type, runtimeLength(type, bytes));
  // Words are what holds raw data of any length, and what is no array may come with its padding.
  const isWhole = isArray(type)
    ? used === bytes || (type.element === 'u32' && runtimeStride === 4)
    : [1, align, runtimeStride > 0 ? 1 : 16].some((multiple) => roundUp(used, multiple) === bytes);
  if (isWhole || bytes < used) return;
  const sizes = runtimeStride > 0 ? `whose elements are ${runtimeStride} bytes apart` : `which takes ${used}`;
  throw invalidArgument(
    `${bytes} bytes are not a whole ${showType(type)}, ${sizes}. Lay them out as layoutOf says (a vec3 is padded to four components), or give values to device.buffer.`,
  );
}

/** The scalar that fills an array of numbers. */
const elementScalar = (type: Type): string | undefined => (isArray(type) ? scalarIn(type.element) : undefined);

/** Refuses floats whose bytes would be read as other numbers. Words hold raw data of any kind. */
export function assertBits(type: Type, view: ArrayBufferView): void {
  const bits = /^Float(\d+)Array$/.exec(view.constructor.name)?.[1];
  if (bits !== undefined && ![undefined, 'u32', `f${bits}`].includes(elementScalar(type)))
    throw invalidArgument(
      `The bytes of a Float${bits}Array are not those of ${showType(type)}. Use buffer or write, or give a Uint8Array.`,
    );
}

/** An error for a method that is running, with the line that called it. */
const atCall = (callee: Callee, tag: PlainErrorTag, message: string): GpuError =>
  gpuError(tag, placed(callerIn(capture(callee, 6)), message));

/** Refuses an offset or a range, which would be dropped. */
function assertArity(callee: Callee, given: number): void {
  if (given > callee.length)
    throw atCall(
      callee,
      'invalid-argument',
      `${callee.name} has an argument too many. For a part, use slice(start, end).`,
    );
}

/** An array of scalars or unpadded vectors. A view as one may leave a tail out, and still sees each value where it is. */
const isDense = (type: Type): boolean =>
  isArray(type) &&
  typeof type.element === 'string' &&
  !isMatrix(type.element) &&
  layoutOf(type.element).size === layoutOf(type).stride;

const withReading = /* @__PURE__ */ onDemand(() => import('./read-into.js'));

interface Allocation {
  readonly handle: BufferHandle;
  /** The bytes asked for. The handle has up to 3 more. */
  readonly size: number;
  readonly release: Gpu<void>;
}

/** Device memory that holds a `T`. It is freed when the region that made it ends. */
export class DeviceBuffer<out T extends Type = Type> {
  /** What a command takes to name this view. It includes the padding at a buffer's end. */
  readonly range: BufferRange;

  /** @internal */
  constructor(
    /** @internal */
    readonly allocation: Allocation,
    readonly type: T,
    offset = 0,
    /** In bytes. */
    readonly size: number = allocation.size,
  ) {
    const padding = offset + size === allocation.size ? allocation.handle.size - allocation.size : 0;
    this.range = { kind: 'range', buffer: allocation.handle, offset, size: size + padding, padding };
  }

  /** The number of elements of the array that this is, or of the run-time-sized one that ends it. */
  get length(): number {
    const type: Type = this.type;
    return (isArray(type) ? type.length : undefined) ?? runtimeLength(type, this.size);
  }

  /** The contents, once all earlier commands are done. */
  read<U extends Type>(this: DeviceBuffer<U>): Gpu<Host<U>> {
    assertArity(this.read, arguments.length);
    return mapResult(this.readBytes(), (bytes) => orInvalid(adopt(this.type, bytes), 'Cannot read the buffer'));
  }

  /**
   * Reads into the start of an array that you already have, which is several times as fast as making a large one. It is a
   * typed array of the buffer's own numbers, or for the bytes a `Uint8Array` or a `DataView`.
   */
  readInto(target: ArrayBufferView): Gpu<void> {
    assertArity(this.readInto, arguments.length);
    const site = siteOf(this.readInto);
    return withReading(({ readInto }) => readInto(this, target, site));
  }

  /** Overwrites the contents. A shorter run-time-sized array overwrites their start. */
  write<U extends Type>(this: DeviceBuffer<U>, value: NoInfer<HostInput<U>>): Gpu<void> {
    assertArity(this.write, arguments.length);
    const site = siteOf(this.write);
    return defer(() =>
      this.writeBytes(blaming(site, () => orInvalid(pack(this.type, value), 'Cannot write the buffer'))),
    );
  }

  /** The contents as bytes. */
  readBytes(): Gpu<Uint8Array> {
    assertArity(this.readBytes, arguments.length);
    // Devices read whole words, and a view of f16 may start or end inside one.
    const { buffer, offset } = this.range;
    const lead = offset % 4;
    return mapResult(
      send({ tag: 'ReadBuffer', buffer, offset: offset - lead, size: roundUp(lead + this.size, 4) }),
      (bytes) => (bytes.length === this.size ? bytes : bytes.slice(lead, lead + this.size)),
    );
  }

  /** Overwrites bytes from `offset` on with exactly those of `view`. */
  writeBytes(view: ArrayBufferView, offset = 0): Gpu<void> {
    return defer(() => {
      const end = offset + bytesOf(view).length;
      assertBits(this.type, view);
      if (offset < 0 || end > this.size)
        throw gpuError('out-of-range', `${view.byteLength} bytes at offset ${offset} do not fit in ${this.size}.`);
      const bytes = bytesOf(view, end === this.size && this.range.size > this.size);
      noteWrite(this.range.buffer, this.range.offset + offset, bytes);
      return send({ tag: 'WriteBuffer', buffer: this.range.buffer, offset: this.range.offset + offset, bytes });
    });
  }

  /** A view of the elements from `start` up to `end`. To be bound, it must start at a multiple of 256 bytes. */
  slice<E extends Type>(
    this: DeviceBuffer<ArrayType<E>>,
    start: number,
    end: number = this.length,
  ): DeviceBuffer<ArrayType<E>> {
    if (
      !isArray(this.type) ||
      !Number.isInteger(start) ||
      !Number.isInteger(end) ||
      start < 0 ||
      start > end ||
      end > this.length
    )
      throw atCall(
        this.slice,
        'out-of-range',
        `Cannot take elements ${start} to ${end} of ${showType(this.type)} with ${this.length} elements.`,
      );
    const { stride } = layoutOf(this.type);
    const { length: _, ...unsized } = this.type;
    return new DeviceBuffer(this.allocation, unsized, this.range.offset + start * stride, (end - start) * stride);
  }

  /** The same bytes as another type. */
  as<const U extends Type>(type: U): DeviceBuffer<U> {
    if (this.range.size < byteSize(type))
      throw atCall(
        this.as,
        'out-of-range',
        `${showType(type)} needs ${byteSize(type)} bytes, and the buffer has ${this.size}.`,
      );
    if ((type as Type) !== this.type && layoutOf(type).runtimeStride > 0 && !isDense(type))
      assertWhole(type, this.size);
    // Whole words are taken with the padding, so that the last bytes of odd-sized data stay within reach.
    const inWords = layoutOf(type).align >= 4 && this.range.size > this.size;
    const allocation = inWords ? { ...this.allocation, size: this.allocation.handle.size } : this.allocation;
    return new DeviceBuffer(allocation, type, this.range.offset, inWords ? this.range.size : this.size);
  }

  /** Copies the contents, on the device, to a view of the same size in another buffer. */
  copyTo(target: DeviceBuffer): Gpu<void> {
    assertArity(this.copyTo, arguments.length);
    const from = elementScalar(this.type);
    if (from !== undefined && from !== (elementScalar(target.type) ?? from))
      return raise(
        invalidArgument(
          `A copy does not convert ${from} to ${showType(target.type)}. Use elements, or as(type) for the bits.`,
        ),
      );
    // The executor sees sizes with their padding, and would pass two that differ by that alone.
    if (target.size !== this.size)
      return raise(gpuError('out-of-range', `Cannot copy ${this.size} bytes to a range of ${target.size}.`));
    return send({ tag: 'CopyBuffer', from: this.range, to: target.range });
  }

  /** Sets every byte to zero. */
  clear(): Gpu<void> {
    assertArity(this.clear, arguments.length);
    return send({ tag: 'ClearBuffer', range: this.range });
  }

  /**
   * The back end's own buffer, such as a `GPUBuffer`, with all earlier work submitted. Nothing is copied, and it
   * stays ours to free. A view starts `range.offset` bytes into it.
   */
  expose<Native = unknown>(): Gpu<Native> {
    return send({ tag: 'ExposeBuffer', buffer: this.range.buffer }) as Gpu<Native>;
  }

  /** Frees the whole buffer now, ahead of its region. */
  free(): Gpu<void> {
    return defer(() => this.allocation.release);
  }
}

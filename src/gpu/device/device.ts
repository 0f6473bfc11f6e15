/** The typed face of an open device. Its methods build programs; none of them touches the device. */
import { andThen, asVoid, type Body, defer, fromBody, mapResult, taken } from '../../free/free.js';
import type { Abilities } from '../../ir/abilities.js';
import type { TextureFormat } from '../../ir/operations/texture.js';
import { siteOf } from '../../shader/site.js';
import type { HostInput } from '../../types/host.js';
import { isHostShareable, isRuntimeSized, partCount, showType } from '../../types/inspect.js';
import { byteSize, roundUp } from '../../types/layout.js';
import { pack } from '../../types/pack.js';
import type { Type } from '../../types/type.js';
import type { Arguments } from './arguments.js';
import { borrowing } from './borrow.js';
import { assertBits, assertWhole, bytesOf, DeviceBuffer, orInvalid, packedFrom } from './buffer.js';
import type {
  BufferHandle,
  BufferUsage,
  DeviceHandle,
  MemoryUsage,
  TextureDescription,
  TextureHandle,
} from '../command.js';
import { Dispatcher, type Grid } from './dispatch.js';
import { blaming, invalidArgument } from '../error.js';
import { type Gpu, type GpuOperation, onDemand, onExit, region, send } from '../program.js';
import type { Recording } from './recording.js';
import type { Source } from '../../ir/source.js';
import { DeviceTexture } from './texture.js';
import { assertCount } from '../executor/validate.js';

/** Options for a new buffer. */
export interface BufferOptions {
  /** A name for messages. */
  readonly label?: string;
  readonly usage?: readonly BufferUsage[];
}

type Allocation = BufferOptions & { readonly uninitialized?: boolean };

const withRecording = /* @__PURE__ */ onDemand(() => import('./recording.js'));

/** Gives the innermost region the buffer that `acquire` makes, and views its first `size` bytes as a `T`. */
const own = <T extends Type>(type: T, acquire: Gpu<BufferHandle>, size?: number): Gpu<DeviceBuffer<T>> =>
  defer(function* () {
    if (!isHostShareable(type)) throw invalidArgument(`${showType(type)} cannot be in a buffer.`);
    const handle = yield* acquire;
    const release = yield* onExit(send({ tag: 'FreeBuffer', buffer: handle }));
    return new DeviceBuffer({ handle, size: size ?? handle.size, release }, type);
  });

/** An open device. Whatever its methods make belongs to the innermost region, and is freed when that ends. */
export class Device {
  private readonly dispatcher: Dispatcher;

  /** @internal */
  constructor(
    /** What commands take to name it, with its `backend`, `name` and `driver`. */
    readonly handle: DeviceHandle,
  ) {
    this.dispatcher = new Dispatcher(handle);
  }

  /** What it can do, for a kernel's builder to read. */
  get abilities(): Abilities {
    return this.handle.abilities;
  }

  /** A buffer that holds `value`. */
  buffer<const T extends Type>(type: T, value: NoInfer<HostInput<T>>, options?: BufferOptions): Gpu<DeviceBuffer<T>> {
    const site = siteOf(this.buffer);
    const packed = (): Uint8Array => packedFrom(value, orInvalid(pack(type, value), 'Cannot make the buffer'));
    return defer(() => this.upload(type, blaming(site, packed), options));
  }

  /** A buffer of zeros, with `length` elements in its run-time-sized array, if it has one. */
  zeros<const T extends Type>(type: T, length?: number, options?: BufferOptions): Gpu<DeviceBuffer<T>> {
    return defer(() => {
      assertCount(length ?? 0, "A buffer's length");
      const isSized = !isRuntimeSized(type);
      if (isSized ? ![0, partCount(type)].includes(length ?? 0) : length === undefined)
        throw invalidArgument(`Zeros of ${showType(type)} ${isSized ? 'take no' : 'need a'} length.`);
      return this.allocate(type, byteSize(type, length), options);
    });
  }

  /** Like `zeros`, but it may hold any bytes, which saves clearing it. Write each element before you read it. */
  scratch<const T extends Type>(type: T, length?: number, options?: BufferOptions): Gpu<DeviceBuffer<T>> {
    return this.zeros(type, length, { ...options, uninitialized: true } as Allocation);
  }

  /** A buffer that holds exactly the bytes of `view`, which already have the type's layout. */
  fromBytes<const T extends Type>(type: T, view: ArrayBufferView, options?: BufferOptions): Gpu<DeviceBuffer<T>> {
    const site = siteOf(this.fromBytes);
    return defer(() => {
      blaming(site, () => {
        assertWhole(type, bytesOf(view).length);
        assertBits(type, view);
      });
      return this.upload(type, bytesOf(view), options);
    });
  }

  /** The caller's own buffer, such as a `GPUBuffer`, as a `T`. Nothing is copied, and it is never destroyed here. */
  adopt<const T extends Type>(type: T, native: unknown): Gpu<DeviceBuffer<T>> {
    return mapResult(own(type, send({ tag: 'AdoptBuffer', device: this.handle, native })), (buffer) => buffer.as(type));
  }

  /** The back end's own device, such as a `GPUDevice`, with all earlier work submitted. */
  expose<Native = unknown>(): Gpu<Native> {
    return send({ tag: 'ExposeDevice', device: this.handle }) as Gpu<Native>;
  }

  /** A texture of zeros. */
  texture<const F extends TextureFormat>(
    description: TextureDescription & { readonly format: F },
  ): Gpu<DeviceTexture<F>> {
    return andThen(send({ ...description, tag: 'NewTexture', device: this.handle }), (texture) =>
      mapResult(
        onExit(send({ tag: 'FreeTexture', texture })),
        (release) => new DeviceTexture(texture as TextureHandle & { format: F }, release),
      ),
    );
  }

  /** Checks and compiles a kernel now, so that its first dispatch need not. */
  load(source: Source): Gpu<void> {
    return asVoid(defer(() => this.dispatcher.load(source)));
  }

  /** Runs a kernel over a grid, compiling it if this device has not met it. */
  dispatch<B>(source: Source<B>, args: NoInfer<Arguments<B>>, grid: Grid): Gpu<void> {
    return this.dispatcher.dispatch(source, args, grid);
  }

  /** Records a program's dispatches, copies and writes without running them. It cannot read. */
  record(program: Body<GpuOperation, unknown>): Gpu<Recording> {
    const body = taken(fromBody(program));
    return withRecording(({ record }) => record(this.handle, body));
  }

  /** Runs a program that could be recorded, and gives the milliseconds that the device took. */
  time(program: Body<GpuOperation, unknown>): Gpu<number> {
    return region(andThen(this.record(program), (recording) => recording.time()));
  }

  /** Submits all work so far, and waits for it unless `wait` is false. Reads do this by themselves. */
  flush({ wait = true }: { readonly wait?: boolean } = {}): Gpu<void> {
    return send({ tag: 'Flush', device: this.handle, wait });
  }

  /** The live buffers, textures and recordings, and their bytes. */
  memoryUsage(): Gpu<MemoryUsage> {
    return send({ tag: 'MemoryUsage', device: this.handle });
  }

  private upload<T extends Type>(type: T, bytes: Uint8Array, options?: BufferOptions): Gpu<DeviceBuffer<T>> {
    return borrowing((borrow) => {
      const loan = borrow(bytes);
      return andThen(this.allocate(type, bytes.length, options), (buffer) =>
        mapResult(buffer.writeBytes(loan.end()), () => buffer.as(type)),
      );
    });
  }

  private allocate<T extends Type>(
    type: T,
    size: number,
    { label, usage, uninitialized }: Allocation = {},
  ): Gpu<DeviceBuffer<T>> {
    return own(
      type,
      send({ tag: 'NewBuffer', device: this.handle, size: roundUp(size, 4), label, usage, uninitialized }),
      size,
    );
  }
}

/** The `Gpu` namespace: the monad, regions, failure and host effects. */
import type { either as E, taskEither as TE } from 'fp-ts';
import { andThen, type Body, callback, composed, defer, fromBody, pure } from '../free/free.js';
import { type FreeMonad, freeMonad } from '../free/monad.js';
import type { HostInput } from '../types/host.js';
import type { Type } from '../types/type.js';
import type { DeviceBuffer } from './device/buffer.js';
import { Device } from './device/device.js';
import { asGpuError, type GpuError } from './error.js';
import {
  attempt,
  fromPromise,
  type Gpu as Program,
  type GpuBlock,
  type GpuOperation,
  onExit,
  raise,
  region,
  send,
} from './program.js';
import type { Recording } from './device/recording.js';
import type { DeviceTexture } from './device/texture.js';

/** A program for a device, as a value. Nothing happens until `run` gives it an executor. */
export type Gpu<A> = Program<A>;

type Handle = Device | DeviceBuffer | DeviceTexture | Recording;

/** The handles inside `A`, looking four levels deep. */
type HandlesIn<A, Depth extends unknown[] = []> = Depth['length'] extends 4
  ? never
  : A extends Handle
    ? A
    : A extends ArrayBufferView | ((...args: never) => unknown)
      ? never
      : A extends Iterable<infer E> & object
        ? HandlesIn<E, [...Depth, 0]>
        : A extends object
          ? { [K in keyof A]-?: HandlesIn<A[K], [...Depth, 0]> }[keyof A]
          : never;

interface HandleEscapesItsRegion {
  readonly 'a handle cannot be returned from its region: read it first': never;
}

/** `R`, the outcome of a region that gives an `A`, or no outcome at all if that holds a handle. `any` passes. */
export type Contained<A, R = Gpu<A>> = 0 extends 1 & A
  ? R
  : [HandlesIn<A>] extends [never]
    ? R
    : HandleEscapesItsRegion;

/** Options for opening a device. */
export interface DeviceOptions {
  /** Which of the back end's devices; 0, the best, by default. */
  readonly ordinal?: number;
}

/** Opens a device for `body`. Unlike `Gpu.withDevice`, it takes a result type that is still generic. */
export const withDevice = <A>(body: (device: Device) => GpuBlock<A>, { ordinal = 0 }: DeviceOptions = {}): Gpu<A> =>
  region(
    defer(function* () {
      const device = yield* send({ tag: 'Open', ordinal });
      yield* onExit(send({ tag: 'Close', device }));
      return yield* callback(() => body(new Device(device)), body);
    }),
  );

/** A region on `device` or, without one, on a device of its own. */
export const inDevice = <A>(device: Device | undefined, body: (device: Device) => GpuBlock<A>): Gpu<A> =>
  device === undefined ? withDevice(body) : region(callback(() => body(device), body));

const fail = (reason: unknown): Gpu<never> => raise(asGpuError('failed', reason));
const fromEither = <A>(either: E.Either<unknown, A>): Gpu<A> =>
  either._tag === 'Left' ? fail(either.left) : pure(either.right);

/** The functions of the `Gpu` namespace. */
export interface GpuNamespace extends FreeMonad<GpuOperation, 'isokernel/Gpu'> {
  /** Opens a device for `body`, a region: when it ends, however it ends, all that it made is freed and the device closed. */
  readonly withDevice: <A>(body: (device: Device) => GpuBlock<A>, options?: DeviceOptions) => Contained<A>;
  /** A region that starts with one buffer. */
  readonly withBuffer: <const T extends Type, A>(
    device: Device,
    type: T,
    value: NoInfer<HostInput<T>>,
    body: (buffer: DeviceBuffer<T>) => GpuBlock<A>,
  ) => Contained<A>;
  /** Frees whatever `body` makes when it ends: the place for scratch buffers. */
  readonly region: <A>(body: Body<GpuOperation, A>) => Contained<A>;
  /** Fails with a `GpuError` as it is, or with any other reason as the `cause` of one tagged `failed`. */
  readonly fail: (reason: unknown) => Gpu<never>;
  /** Gives the program's failure as a `Left`, and goes on, as `catch` does in a generator. Neither catches an abort. */
  readonly attempt: <A>(program: Body<GpuOperation, A>) => Gpu<E.Either<GpuError, A>>;
  /** Goes on with the program that `recover` makes from a failure. It does not catch an abort. */
  readonly orElse: <B>(recover: (error: GpuError) => GpuBlock<B>) => <A>(program: Gpu<A>) => Gpu<A | B>;
  /** Gives a `Right`'s value, or fails with the `Left`'s. */
  readonly fromEither: <A>(either: E.Either<unknown, A>) => Gpu<A>;
  /** Runs a host effect each time the program gets here. */
  readonly fromTaskEither: <A>(task: TE.TaskEither<unknown, A>) => Gpu<A>;
  /** Likewise for a promise. A rejection is a failure tagged `thrown`. */
  readonly fromPromise: <A>(task: () => Promise<A>) => Gpu<A>;
  /** One raw command. Nothing frees what it makes until its device closes. */
  readonly command: typeof send;
}

/** Builds and combines `Gpu` programs. */
export const Gpu: GpuNamespace = {
  ...freeMonad<GpuOperation, 'isokernel/Gpu'>('isokernel/Gpu', composed),
  withDevice: (body, options) => withDevice(body, options) as never,
  withBuffer: (device, type, value, body) =>
    region(andThen(device.buffer(type, value), (buffer) => callback(() => body(buffer), body))) as never,
  region: (body) => region(fromBody(body)) as never,
  fail,
  attempt: (program) => attempt(fromBody(program)),
  orElse: (recover) => (program) =>
    composed(
      andThen(attempt(program), (outcome) =>
        outcome._tag === 'Right'
          ? pure<GpuOperation, never>(outcome.right as never)
          : callback(() => recover(outcome.left), recover),
      ),
    ),
  fromEither,
  fromTaskEither: (task) => andThen(fromPromise(task), fromEither),
  fromPromise,
  command: send,
};

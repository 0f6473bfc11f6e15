/** Arrays described element by element. Chained maps and zips are one expression, so they run as one kernel. */
import { andThen, defer } from '../../free/free.js';
import type { Kernel } from '../../ir/kernel.js';
import type { SourceLocation } from '../../ir/statement.js';
import type { Exp } from '../../shader/expressions/exp-types.js';
import { siteOf } from '../../shader/site.js';
import type { HostArray } from '../../types/host.js';
import { sameType } from '../../types/inspect.js';
import { layoutOf, roundUp } from '../../types/layout.js';
import { adopt } from '../../types/pack.js';
import { array, type ArrayType, type Type } from '../../types/type.js';
import { borrowing, type Loan } from '../device/borrow.js';
import { bytesOf, DeviceBuffer, orInvalid } from '../device/buffer.js';
import type { Device } from '../device/device.js';
import type { Grid } from '../device/dispatch.js';
import { readInto } from '../device/read-into.js';
import { blamed, eagerly, gpuError, invalidArgument } from '../error.js';
import { inDevice } from '../gpu.js';
import { type Gpu, type GpuBlock, region } from '../program.js';
import { withRule } from '../rule.js';
import { fusedKernel, type Fusion, pieceOf, workgroupSize } from './fused.js';
import { type Data, type Derivation, elementIn, fuse, resultOf, stepOver, stepsTo, typeOf } from './steps.js';

type ElementOf<D> =
  D extends Elements<infer E>
    ? E
    : D extends DeviceBuffer<ArrayType<infer E>>
      ? E
      : D extends Float32Array
        ? 'f32'
        : D extends Int32Array
          ? 'i32'
          : D extends Uint32Array
            ? 'u32'
            : 'u64';

interface Plan extends Fusion {
  readonly inputs: readonly Data[];
  readonly length: number;
  readonly result: ArrayType;
  /** Its kernel, if the device is known to have it. */
  readonly kernel: Kernel | undefined;
}

/** Gives the user's line. A stack trace costs more than a dispatch, so a call takes one only if it must. */
type Caller = () => SourceLocation;

/** For each input, the buffer or what the host's array held. */
type Contents = readonly (DeviceBuffer<ArrayType> | Loan)[];

/** How many elements an invocation takes. A long chain of steps is bound by its arithmetic, and is not worth repeating. */
const shareOf = (steps: readonly Derivation[]): number => (steps.length <= 32 ? 4 : 1);

/** Whether an input is the target's own elements, each of which is read before it is written. */
function isTarget(data: Data, target: DeviceBuffer<ArrayType> | undefined): boolean {
  if (!(data instanceof DeviceBuffer) || data.range.buffer !== target?.range.buffer) return false;
  if (data.range.offset === target.range.offset && sameType(typeOf(data), typeOf(target))) return true;
  throw gpuError(
    'aliasing',
    "An input is another part of the target's buffer, or the same part as another type. Use another buffer.",
  );
}

const kernelsKept = 256;
const kernels = new WeakMap<Device, Map<string, Kernel>>();

const keyOf = ({ share, inPlace, formula }: Fusion): string => `${share} ${inPlace.join()} ${formula.key}`;

function planOf(last: Derivation, caller: Caller, device?: Device, target?: DeviceBuffer<ArrayType>): Plan {
  // A fault in a function is told at the line of its own map.
  const element = resultOf(last);
  try {
    const steps = stepsTo(last);
    const { inputs, formula } = fuse(steps);
    for (const data of inputs) if (!(data instanceof DeviceBuffer)) bytesOf(data);
    const { length } = inputs[0] as Data;
    const other = inputs.find((data) => data.length !== length);
    if (other !== undefined) throw invalidArgument(`Cannot zip arrays of lengths ${length} and ${other.length}.`);
    if (target !== undefined && target.length < length)
      throw gpuError('out-of-range', `${length} elements do not fit in a buffer of ${target.length}.`);
    const [inPlace, share] = [inputs.map((data) => isTarget(data, target)), shareOf(steps)];
    const kernel = device && kernels.get(device)?.get(keyOf({ formula, inPlace, share }));
    if (kernel === undefined) for (const step of steps) step.site?.settle(caller());
    return { formula, inPlace, share, inputs, length, result: array(element), kernel };
  } catch (error) {
    throw blamed(caller(), error);
  }
}

/** Building a kernel costs a hundred dispatches, so one that the device has accepted is kept under its formula's key. */
function withKernel<A>(device: Device, plan: Plan, use: (kernel: Kernel) => Gpu<A>): Gpu<A> {
  const known = plan.kernel ?? kernels.get(device)?.get(keyOf(plan));
  if (known !== undefined) return use(known);
  const built = fusedKernel(plan);
  return andThen(device.load(built), () => {
    const kept = kernels.get(device) ?? new Map<string, Kernel>();
    if (kept.size === kernelsKept) kept.clear();
    // The evaluator's findings name lines, which the key leaves out.
    if (plan.formula.key !== undefined && device.handle.backend !== 'cpu')
      kernels.set(device, kept.set(keyOf(plan), built));
    return use(built);
  });
}

const strideOf = (element: Type): number => roundUp(layoutOf(element).size, layoutOf(element).align);

/** The length of a piece that fits one binding, and starts at a multiple of 256 bytes, in every array. */
function longestPiece({ abilities }: Device, { result, inputs }: Plan): number {
  const { storageBindingSize, bufferSize } = abilities.limits;
  const stride = inputs.reduce((most, data) => Math.max(most, strideOf(elementIn(data))), strideOf(result.element));
  return 256 * Math.max(1, Math.floor(Math.min(storageBindingSize, bufferSize, 2 ** 30) / stride / 256));
}

const gridOf = (count: number, share: number): Grid => ({ workgroups: Math.ceil(count / (workgroupSize * share)) });

/** `buffers` are the target's piece and then each input's. */
function dispatchPiece(
  device: Device,
  plan: Plan,
  kernel: Kernel,
  from: number,
  to: number,
  buffers: readonly DeviceBuffer[],
): Gpu<void> {
  const args = [pieceOf(plan.formula, from, to - from), ...buffers.filter((_, i) => plan.inPlace[i - 1] !== true)];
  // With one element to an invocation, differentiation sees that no two share it, and the adjoint needs no atomics.
  return withRule(device.dispatch(kernel, args, gridOf(to - from, plan.share)), () => ({
    name: 'elements',
    inouts: Object.fromEntries(buffers.entries()),
    derivable: () =>
      withKernel(device, { ...plan, share: 1, kernel: undefined }, (single) =>
        device.dispatch(single, args, gridOf(to - from, 1)),
      ),
  }));
}

/** A program that takes the host's arrays as its first step. */
const withContents = <A>({ inputs }: Plan, body: (contents: Contents) => GpuBlock<A>): Gpu<A> =>
  borrowing((borrow) => body(inputs.map((data) => (data instanceof DeviceBuffer ? data : borrow(bytesOf(data))))));

const inPieces = (
  device: Device,
  plan: Plan,
  contents: Contents,
  fill: (dispatch: (target: DeviceBuffer) => Gpu<void>, from: number, to: number) => Gpu<unknown>,
): Gpu<void> =>
  withKernel(device, plan, (kernel) =>
    defer(function* () {
      const most = longestPiece(device, plan);
      for (let from = 0; from < plan.length; from += most) {
        const to = Math.min(from + most, plan.length);
        const dispatch = (target: DeviceBuffer): Gpu<void> =>
          defer(function* () {
            const buffers = [target];
            for (const [i, held] of contents.entries()) {
              if (held instanceof DeviceBuffer) {
                buffers.push(held.slice(from, to));
                continue;
              }
              const type = typeOf(plan.inputs[i] as Data);
              const [bytes, size] = [to === plan.length ? held.end() : held.bytes, layoutOf(type).stride];
              buffers.push(yield* device.fromBytes(type, bytes.subarray(from * size, to * size)));
            }
            yield* dispatchPiece(device, plan, kernel, from, to, buffers);
          });
        yield* region(fill(dispatch, from, to));
      }
    }),
  );

function computeInto(device: Device, plan: Plan, target: DeviceBuffer<ArrayType>): Gpu<void> {
  const { inputs, length } = plan;
  // One piece, of buffers alone, needs no region, which costs more than a dispatch.
  if (inputs.every((data) => data instanceof DeviceBuffer) && length <= longestPiece(device, plan))
    return withKernel(device, plan, (kernel) =>
      dispatchPiece(device, plan, kernel, 0, length, [
        target.length === length ? target : target.slice(0, length),
        ...inputs,
      ]),
    );
  return withContents(plan, (contents) =>
    inPieces(device, plan, contents, (dispatch, from, to) => dispatch(target.slice(from, to))),
  );
}

/** An array of `E` that is yet to be computed. Make one with `elements`. */
export class Elements<out E extends Type> {
  /** @internal */
  constructor(private readonly step: Derivation) {}

  /** Applies an expression function to each element and its index. */
  map<R extends Type>(f: (element: Exp<E>, index: Exp<'u32'>) => Exp<R>): Elements<R> {
    return new Elements(stepOver([this.step], f, this.map));
  }

  /** Combines each element with the one at its index in another array of the same length. */
  zip<D extends Data | Elements<Type>, R extends Type>(
    other: D,
    f: (element: Exp<E>, other: Exp<ElementOf<D>>, index: Exp<'u32'>) => Exp<R>,
  ): Elements<R> {
    const { step } = other instanceof Elements ? other : elements(other as Data);
    return new Elements(stepOver([this.step, step], f, this.zip));
  }

  /** Computes it on `device`, or else on one opened for the purpose, and reads it. It may be larger than any buffer. */
  read<U extends Type>(this: Elements<U>, { device }: { readonly device?: Device } = {}): Gpu<HostArray<U>> {
    const site = siteOf(this.read);
    return defer(() => {
      const plan = planOf(this.step, () => site);
      return withContents(plan, (contents) =>
        inDevice(device, function* (on) {
          const { stride } = layoutOf(plan.result);
          const bytes = new Uint8Array(plan.length * stride);
          yield* inPieces(on, plan, contents, (dispatch, from, to) =>
            defer(function* () {
              const piece = yield* on.zeros(plan.result, to - from);
              yield* dispatch(piece);
              yield* readInto(piece, bytes.subarray(from * stride), site);
            }),
          );
          return orInvalid(adopt(plan.result, bytes), 'Cannot read the elements') as HostArray<U>;
        }),
      );
    });
  }

  /** Computes it into a new buffer. */
  toBuffer(device: Device): Gpu<DeviceBuffer<ArrayType<E>>> {
    const site = siteOf(this.toBuffer);
    return defer(() => {
      const plan = planOf(this.step, () => site);
      return withContents(plan, function* (contents) {
        const buffer = yield* device.zeros(plan.result as ArrayType<E>, plan.length);
        yield* inPieces(device, plan, contents, (dispatch, from, to) => dispatch(buffer.slice(from, to)));
        return buffer;
      });
    });
  }

  /** Computes it into the start of a buffer, which may be one of its inputs. */
  into<U extends Type>(this: Elements<U>, device: Device, target: NoInfer<DeviceBuffer<ArrayType<U>>>): Gpu<void> {
    // Buffers keep their lengths, so the usual call in a loop is planned at once.
    const early = this.step.isOnDevice
      ? eagerly(() => planOf(this.step, () => siteOf(this.into), device, target))
      : undefined;
    const site = early === undefined ? siteOf(this.into) : undefined;
    return defer(() => {
      const plan = early?.() ?? planOf(this.step, () => site as SourceLocation, device, target);
      return computeInto(device, plan, target);
    });
  }
}

/** The elements of a typed array or a buffer, to map and zip: `elements(x).map((x) => x.mul(2)).read()`. */
export const elements = <D extends Data>(data: D): Elements<ElementOf<D>> =>
  new Elements({ data, depth: 0, isOnDevice: data instanceof DeviceBuffer });

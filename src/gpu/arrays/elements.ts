/** Arrays described element by element. Chained maps and zips are one expression, so they run as one kernel. */
import { defer, each } from '../../free/free.js';
import type { Kernel } from '../../ir/kernel.js';
import type { SourceLocation } from '../../ir/statement.js';
import { input, output, uniform } from '../../shader/bindings.js';
import { capture, type Captured } from '../../shader/expressions/capture.js';
import { forRange, when } from '../../shader/statements/control.js';
import type { Exp } from '../../shader/expressions/exp-types.js';
import { localIndex, workgroupId } from '../../shader/expressions/ids.js';
import { kernel } from '../../shader/kernel.js';
import { define } from '../../shader/statements/memory.js';
import type { Ref } from '../../shader/statements/ref.js';
import { siteOf } from '../../shader/site.js';
import type { HostArray } from '../../types/host.js';
import { isArray } from '../../types/inspect.js';
import { layoutOf } from '../../types/layout.js';
import { unpack } from '../../types/pack.js';
import { array, type ArrayType, type Type, u32 } from '../../types/type.js';
import { borrowing, type Loan } from '../device/borrow.js';
import { bytesOf, DeviceBuffer, orInvalid } from '../device/buffer.js';
import type { Device } from '../device/device.js';
import { blaming, eagerly, gpuError } from '../error.js';
import { inDevice } from '../gpu.js';
import { elementOf, type TypedArray } from './host-arrays.js';
import { type Gpu, type GpuBlock, region } from '../program.js';

type Data = TypedArray | DeviceBuffer<ArrayType>;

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

/** `type` and `apply` throw what was wrong with the step, or with one before it. */
type Derivation = { readonly depth: number; readonly type: () => Type } & (
  { readonly data: Data } | { readonly operands: readonly Derivation[]; readonly apply: () => Captured }
);

interface Plan {
  readonly inputs: readonly Data[];
  /** For each input, the buffer or what the host's array held. */
  readonly contents: readonly (DeviceBuffer<ArrayType> | Loan)[];
  readonly length: number;
  readonly result: ArrayType;
  readonly share: number;
  readonly kernel: Kernel;
}

function typeOf(data: Data): ArrayType {
  const element = data instanceof DeviceBuffer ? (isArray(data.type) ? data.type.element : undefined) : elementOf(data);
  if (element !== undefined) return array(element);
  throw gpuError(
    'invalid-argument',
    'Elements come from a Float32Array, an Int32Array, a Uint32Array, a BigUint64Array or a buffer of an array.',
  );
}

/** Every step that `last` depends on, once, each after its operands. */
function stepsTo(last: Derivation): Derivation[] {
  const steps = new Set([last]);
  for (const step of steps) if ('operands' in step) for (const operand of step.operands) steps.add(operand);
  return [...steps].sort((a, b) => a.depth - b.depth);
}

/** The user's function is called here, once. */
function stepOver(
  operands: readonly Derivation[],
  f: (...values: never[]) => unknown,
  site: SourceLocation,
): Derivation {
  const apply = eagerly(() => {
    const types = [...operands.map(({ type }) => type()), u32] as const;
    return blaming(site, () => {
      const captured = capture(types, f);
      if (captured !== undefined) return captured;
      throw gpuError('invalid-argument', 'A map or a zip must return an expression, such as x.mul(2).');
    });
  });
  return { operands, apply, type: () => apply().type, depth: Math.max(...operands.map(({ depth }) => depth)) + 1 };
}

function evaluate(steps: readonly Derivation[], load: (data: Data) => Exp, index: Exp<'u32'>): Exp {
  const values = new Map<Derivation, Exp>();
  for (const step of steps)
    values.set(
      step,
      'data' in step ? load(step.data) : step.apply()(...step.operands.map((each) => values.get(each) as Exp), index),
    );
  return values.get(steps.at(-1) as Derivation) as Exp;
}

const workgroupSize = 256;

/** How many elements an invocation takes. A long chain of steps is bound by its arithmetic, and is not worth repeating. */
const shareOf = (steps: readonly Derivation[]): number => (steps.length <= 32 ? 4 : 1);

function planOf(last: Derivation, borrow: (bytes: Uint8Array) => Loan): Plan {
  const steps = stepsTo(last);
  const inputs = [...new Set(steps.flatMap((step) => ('data' in step ? [step.data] : [])))];
  const type = last.type();
  const contents = inputs.map((data) => (data instanceof DeviceBuffer ? data : borrow(bytesOf(data))));
  const lengths = [...new Set(inputs.map((data) => data.length))];
  if (lengths.length > 1) throw gpuError('invalid-argument', `Cannot zip arrays of lengths ${lengths.join(' and ')}.`);
  const result = array(type);
  const share = shareOf(steps);
  const bindings = {
    // The index of the piece's first element, and how many it has.
    piece: uniform('vec2<u32>'),
    result: output(result),
    ...Object.fromEntries(inputs.map((data, i) => [`input${i}`, input(typeOf(data))])),
  };
  const fused = kernel({ name: 'elements', workgroup: [workgroupSize], bindings }, function* (handles) {
    const target: Ref<ArrayType> = handles.result;
    const first = workgroupId.x.mul(workgroupSize * share).add(localIndex);
    const positions = Array.from({ length: share }, (_, round) => first.add(round * workgroupSize));
    const valueAt = (index: Exp<'u32'>): Exp => {
      const load = (data: Data): Exp =>
        (Reflect.get(handles, `input${inputs.indexOf(data)}`) as Exp<ArrayType>).at(index);
      return evaluate(steps, load, handles.piece.x.add(index));
    };
    yield* when(
      (positions.at(-1) as Exp<'u32'>).lt(handles.piece.y),
      function* () {
        // All loads come before any store, so that they are in flight together.
        const values = yield* each(positions, (position) => define(valueAt(position)));
        yield* each(positions, (position, i) => target.at(position).store(values[i] as Exp));
      },
      share === 1
        ? undefined
        : forRange({ from: first, to: handles.piece.y, step: workgroupSize }, (index) =>
            target.at(index).store(valueAt(index)),
          ),
    );
  });
  return { inputs, contents, length: lengths[0] ?? 0, result, share, kernel: fused };
}

/** A program that takes the host's arrays as its first step. */
const planned = <A>(last: Derivation, site: SourceLocation, body: (plan: Plan) => GpuBlock<A>): Gpu<A> =>
  borrowing((borrow) => {
    // A fault in a function is told at the line of its own map.
    last.type();
    return body(blaming(site, () => planOf(last, borrow)));
  });

/** Runs over pieces that each fit one binding, and start at a multiple of 256 bytes in every array. */
const inPieces = (
  device: Device,
  plan: Plan,
  fill: (dispatch: (target: DeviceBuffer) => Gpu<void>, from: number, to: number) => Gpu<unknown>,
): Gpu<void> =>
  defer(function* () {
    const source = plan.kernel;
    const { storageBindingSize, bufferSize } = device.abilities.limits;
    const stride = Math.max(...[plan.result, ...plan.inputs.map(typeOf)].map((type) => layoutOf(type).stride));
    const most = 256 * Math.max(1, Math.floor(Math.min(storageBindingSize, bufferSize, 2 ** 30) / stride / 256));
    yield* device.load(source);
    for (let from = 0; from < plan.length; from += most) {
      const to = Math.min(from + most, plan.length);
      const dispatch = (target: DeviceBuffer): Gpu<void> =>
        defer(function* () {
          const args: unknown[] = [[from, to - from], target];
          for (const [i, held] of plan.contents.entries()) {
            if (held instanceof DeviceBuffer) {
              args.push(held.slice(from, to));
              continue;
            }
            const type = typeOf(plan.inputs[i] as Data);
            const [bytes, size] = [to === plan.length ? held.end() : held.bytes, layoutOf(type).stride];
            args.push(yield* device.fromBytes(type, bytes.subarray(from * size, to * size)));
          }
          yield* device.dispatch(source, args, { workgroups: Math.ceil((to - from) / (workgroupSize * plan.share)) });
        });
      yield* region(fill(dispatch, from, to));
    }
  });

/** An array of `E` that is yet to be computed. Make one with `elements`. */
export class Elements<out E extends Type> {
  /** @internal */
  constructor(private readonly step: Derivation) {}

  /** Applies an expression function to each element and its index. */
  map<R extends Type>(f: (element: Exp<E>, index: Exp<'u32'>) => Exp<R>): Elements<R> {
    return new Elements(stepOver([this.step], f, siteOf(this.map)));
  }

  /** Combines each element with the one at its index in another array of the same length. */
  zip<D extends Data | Elements<Type>, R extends Type>(
    other: D,
    f: (element: Exp<E>, other: Exp<ElementOf<D>>, index: Exp<'u32'>) => Exp<R>,
  ): Elements<R> {
    const { step } = other instanceof Elements ? other : elements(other as Data);
    return new Elements(stepOver([this.step, step], f, siteOf(this.zip)));
  }

  /** Computes it on `device`, or else on one opened for the purpose, and reads it. It may be larger than any buffer. */
  read<U extends Type>(this: Elements<U>, { device }: { readonly device?: Device } = {}): Gpu<HostArray<U>> {
    return planned(this.step, siteOf(this.read), (plan) =>
      inDevice(device, function* (on) {
        const { stride } = layoutOf(plan.result);
        const bytes = new Uint8Array(plan.length * stride);
        yield* inPieces(on, plan, (dispatch, from, to) =>
          defer(function* () {
            const piece = yield* on.zeros(plan.result, to - from);
            yield* dispatch(piece);
            bytes.set(yield* piece.readBytes(), from * stride);
          }),
        );
        return orInvalid(unpack(plan.result, bytes), 'Cannot read the elements') as HostArray<U>;
      }),
    );
  }

  /** Computes it into a new buffer. */
  toBuffer(device: Device): Gpu<DeviceBuffer<ArrayType<E>>> {
    return planned(this.step, siteOf(this.toBuffer), function* (plan) {
      const buffer = yield* device.zeros(plan.result as ArrayType<E>, plan.length);
      yield* inPieces(device, plan, (dispatch, from, to) => dispatch(buffer.slice(from, to)));
      return buffer;
    });
  }

  /** Computes it into the start of a buffer that is not one of its inputs. */
  into<U extends Type>(this: Elements<U>, device: Device, target: NoInfer<DeviceBuffer<ArrayType<U>>>): Gpu<void> {
    return planned(this.step, siteOf(this.into), (plan) => {
      if (plan.inputs.some((data) => data instanceof DeviceBuffer && data.range.buffer === target.range.buffer))
        throw gpuError('aliasing', 'Elements cannot be computed into one of their own inputs. Use another buffer.');
      return inPieces(device, plan, (dispatch, from, to) => dispatch(target.slice(from, to)));
    });
  }
}

/** The elements of a typed array or a buffer, to map and zip: `elements(x).map((x) => x.mul(2)).read()`. */
export const elements = <D extends Data>(data: D): Elements<ElementOf<D>> =>
  new Elements({ data, depth: 0, type: () => typeOf(data).element });

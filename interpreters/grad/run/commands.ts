/** The derivatives of one `Dispatch` command, on ranges of buffers: what an interpreter of programs is built from. */
import { bindingsOf, type BufferRange, type Command, type Device, Gpu, gpuError } from '../../../src/index.js';
import { type Bound, filledSize } from '../../ir/index.js';
import { scaleOf } from '../floats.js';
import type { Derivative } from '../forward.js';
import { forwardKernel, reverseKernel } from '../kernels.js';
import type { Adjoint } from '../reverse/index.js';
import type { TapeBindings } from '../reverse/tape.js';
import {
  addInto,
  boundLike,
  launch,
  overlap,
  rangesIn,
  readWords,
  snapshot,
  voidIfOver,
  words,
  zeros,
} from './ranges.js';

/** For some of a dispatch's bindings, by name, where their derivatives lie: one range, or one for each of a buffer array. */
export type DerivativeRanges = Readonly<Record<string, readonly BufferRange[]>>;

/** Options for reverse mode. */
export interface TapeOptions {
  /**
   * How many floats each invocation may save, if its loops have bounds known only at run time. By default that is measured,
   * which takes a read and so cannot be recorded. If this many are too few, every gradient becomes NaN.
   */
  readonly tape?: number;
}

/** The most that a tape takes at once. A grid that needs more runs in parts. */
const mostTapeBytes = 2 ** 28;

type Dispatch = Command<'Dispatch'>;
type Named = Map<string, Bound>;

const boundsOf = ({ pipeline, bindings }: Dispatch): Named =>
  new Map(bindings.map((bound, index) => [pipeline.bindings?.[index]?.name ?? '', bound]));

function launchWith(device: Device, { workgroups }: Dispatch, { kernel }: Derivative, named: Named): Gpu<void> {
  const bindings = bindingsOf(kernel).map(({ name }) => named.get(name) as Bound);
  return launch(device, kernel, bindings, workgroups);
}

/** The bindings of the derivatives. One that was not given is for a buffer that the kernel only passes values through. */
function* withDerivatives(device: Device, command: Dispatch, { derivatives }: Derivative, given: DerivativeRanges) {
  const named = boundsOf(command);
  for (const slot of command.pipeline.bindings ?? []) {
    if (!Object.hasOwn(derivatives, slot.name) || !('type' in slot)) continue;
    const bound = named.get(slot.name) as Bound;
    const ranges = Object.hasOwn(given, slot.name) ? [...(given[slot.name] ?? [])] : [];
    for (const range of rangesIn(bound).slice(ranges.length))
      ranges.push(yield* zeros(device, scaleOf(slot.type) * filledSize(range)));
    named.set(derivatives[slot.name] as string, boundLike(bound, ranges));
  }
  return named;
}

/** Runs a dispatch in forward mode. It changes its buffers as it would have, and their tangents with them. */
export const forwardCommand = (device: Device, command: Dispatch, tangents: DerivativeRanges): Gpu<void> =>
  Gpu.region(function* () {
    const derivative = yield* Gpu.fromEither(forwardKernel(command.pipeline.source, Object.keys(tangents)));
    const named = yield* withDerivatives(device, command, derivative, tangents);
    yield* launchWith(device, command, derivative, named);
  });

/** The adjoint kernel that `reverseCommand` runs. Its bindings say which of the dispatch's buffers must be kept for it. */
export const adjointOf = ({ pipeline, workgroups }: Dispatch, names: readonly string[]): Gpu<Adjoint> =>
  Gpu.fromEither(
    reverseKernel(pipeline.source, names, { flat: !('buffer' in workgroups) && workgroups[1] * workgroups[2] === 1 }),
  );

/** The bindings, with a copy of each of the original's buffers that the forward sweep writes. */
function* withCopies(device: Device, command: Dispatch, { kernel }: Adjoint, given: Named) {
  const [named, original] = [new Map(given), boundsOf(command)];
  for (const slot of bindingsOf(kernel)) {
    const bound = original.get(slot.name);
    if (bound !== undefined && slot.space === 'storage' && slot.access !== 'read')
      named.set(slot.name, yield* snapshot(device, bound));
  }
  return named;
}

function* runWithTape(device: Device, command: Dispatch, adjoint: Adjoint, given: Named, { tape: fixed }: TapeOptions) {
  const { workgroups } = command;
  const { name, workgroup } = adjoint.kernel;
  const tape = adjoint.tape as TapeBindings;
  const read = (range: BufferRange, count: number): Gpu<number[]> =>
    Gpu.orElse((error) =>
      Gpu.fail(
        error.tag !== 'unsupported'
          ? error
          : gpuError(
              'unsupported',
              `The tape of "${name}" is measured as it runs, which cannot be recorded. Give the tape option and a grid that is not indirect, or give its loops constant bounds.`,
            ),
      ),
    )(readWords(range, count));
  const groups = ('buffer' in workgroups ? yield* read(workgroups, 3) : [...workgroups]).reduce((a, b) => a * b);
  if (groups === 0) return;
  const needed = yield* zeros(device, 4);
  const run = (capacity: number, count: number, bytes: number): Gpu<void> =>
    Gpu.region(function* () {
      const named = (yield* withCopies(device, command, adjoint, given)).set(tape.needed, needed);
      named.set(tape.values, yield* zeros(device, bytes));
      for (let first = 0; first < groups; first += count)
        yield* launchWith(device, command, adjoint, named.set(tape.window, words(first, count, capacity)));
    });
  if (fixed === undefined) yield* run(0, groups, 4);
  const capacity = fixed ?? ((yield* read(needed, 1))[0] as number);
  const { storageBindingSize, bufferSize } = device.abilities.limits;
  const [each, room] = [4 * capacity * workgroup.reduce((a, b) => a * b), Math.min(storageBindingSize, bufferSize)];
  if (each > room)
    throw gpuError(
      'limit',
      `One workgroup of "${name}" needs a tape of ${each} bytes, and this device can bind ${room}. Use a smaller workgroup, or split its loop over several dispatches.`,
    );
  const count = Math.min(groups, Math.max(1, Math.floor(Math.min(room, mostTapeBytes) / each)));
  yield* run(capacity, count, count * each);
  if (fixed !== undefined)
    for (const derivative of Object.values(adjoint.derivatives))
      for (const range of rangesIn(given.get(derivative))) yield* voidIfOver(device, needed, capacity, range);
  else if (((yield* read(needed, 1))[0] as number) > capacity)
    throw gpuError(
      'limit',
      `"${name}" ran longer than when its tape was measured, so its gradients are void. Its loops must not depend on the order of atomics.`,
    );
}

/**
 * Takes gradients from after a dispatch to before it. The command's buffers must hold what they did before it ran, and are
 * left so. A buffer that it reads has its gradient added to, and one that it overwrites has it replaced.
 */
export const reverseCommand = (
  device: Device,
  command: Dispatch,
  gradients: DerivativeRanges,
  options: TapeOptions = {},
): Gpu<void> =>
  Gpu.region(function* () {
    const { tape = 1 } = options;
    if (!Number.isInteger(tape) || tape < 1)
      throw gpuError('invalid-argument', `The tape option must be a whole number, 1 or more, and is ${tape}.`);
    const adjoint = yield* adjointOf(command, Object.keys(gradients));
    // A buffer may be read under two names, but its gradient cannot be written under two.
    const seen: BufferRange[] = [];
    const apart: [from: BufferRange, to: BufferRange][] = [];
    const distinct: [string, BufferRange[]][] = [];
    for (const [name, ranges] of Object.entries(gradients)) {
      const own: BufferRange[] = [];
      for (const range of ranges) {
        const stand = seen.some((other) => overlap(other, range)) ? yield* zeros(device, range.size) : range;
        if (stand !== range) apart.push([stand, range]);
        own.push(stand);
        seen.push(stand);
      }
      distinct.push([name, own]);
    }
    const named = yield* withDerivatives(device, command, adjoint, Object.fromEntries(distinct));
    if (adjoint.tape !== undefined) yield* runWithTape(device, command, adjoint, named, options);
    else if (Object.keys(adjoint.derivatives).length > 0)
      yield* launchWith(device, command, adjoint, yield* withCopies(device, command, adjoint, named));
    for (const [from, to] of apart) yield* addInto(device, from, to);
  });

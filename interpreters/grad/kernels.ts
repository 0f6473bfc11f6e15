/** The two modes as functions from a kernel to a kernel. Each result is kept with its source, since a program asks at every dispatch. */
import type { either as E } from 'fp-ts';
import { bindingsOf, type GpuError, type Source } from '../../src/index.js';
import { type Derivative, differentiateForward } from './forward.js';
import { activityOf } from './prepare/activity.js';
import { rootsNamed, simplify, writtenBy } from './prepare/index.js';
import { caught } from './refusal.js';
import { type Adjoint, differentiateReverse } from './reverse/index.js';

const made = new WeakMap<Source, Map<string, unknown>>();

function once<A>(source: Source, kind: string, names: readonly string[], make: () => A): E.Either<GpuError, A> {
  const known = made.get(source) ?? new Map<string, unknown>();
  const key = JSON.stringify([kind, ...names.toSorted()]);
  if (!known.has(key)) made.set(source, known.set(key, caught(make)));
  return known.get(key) as E.Either<GpuError, A>;
}

/**
 * Forward mode: a kernel that does what the source does, and takes the tangents of the named buffers from what they were
 * before it to what they are after. Name the inputs that vary and the outputs that matter.
 */
export const forwardKernel = (source: Source, names: readonly string[]): E.Either<GpuError, Derivative> =>
  once(source, 'forward', names, () => differentiateForward(source, names));

/** Options for `reverseKernel`. */
export interface ReverseOptions {
  /** Promises a grid of one dimension, so that a buffer that is indexed by `globalId.x` alone needs no atomics. */
  readonly flat?: boolean;
}

/**
 * Reverse mode: a kernel for the same grid that takes the gradients of the named buffers from after the source's dispatch to
 * before it. It wants buffers as they were before that dispatch, and copies of those that it declares writable.
 */
export const reverseKernel = (
  source: Source,
  names: readonly string[],
  { flat = false }: ReverseOptions = {},
): E.Either<GpuError, Adjoint> =>
  once(source, flat ? 'flat' : 'reverse', names, () => differentiateReverse(source, names, flat));

/** The buffers that a kernel writes. With `names`, only those to which it may write floats that depend on the named ones. */
export const outputsOf = (source: Source, names?: readonly string[]): E.Either<GpuError, string[]> =>
  once(source, names === undefined ? 'written' : 'varied', names ?? [], () => {
    const kernel = simplify(source);
    const varied = names && activityOf(kernel, rootsNamed(kernel, names)).varied;
    const written = writtenBy(kernel);
    return bindingsOf(kernel).flatMap(({ id, name }) => (written.has(id) && varied?.has(id) !== false ? name : []));
  });

/**
 * One dispatch with an error bound on every float, so that a device's results can be held to the evaluator's with no
 * hand-picked tolerance. The laws and the sanitizer use it; no entry point exports it.
 */
import type { Workgroups } from '../../src/gpu/command.js';
import type { Finding } from '../../src/ir/finding.js';
import { type Binding, bindingsOf, type Kernel } from '../../src/ir/kernel.js';
import type { Sampler } from '../../src/ir/operations/texture.js';
import { isAtomic, isScalar, partType, scalarOf } from '../../src/types/inspect.js';
import { offsetOf, partAt } from '../../src/types/layout.js';
import { readScalar, viewOf } from '../../src/types/pack.js';
import { isFloat } from '../../src/types/scalars.js';
import type { Scalar, Type } from '../../src/types/type.js';
import { families, keyOf } from './compile/atomics/atomic-order.js';
import { evaluate, memoryFor } from './evaluate.js';
import type { ByteRange } from './machine/coverage.js';
import type { Memory, Texture } from './machine/memory.js';
import { asRadius, eitherOf, isEither, otherWordOf, undecided } from './machine/shadows.js';
import type { Site } from './machine/report.js';
import { type EvaluatorOptions, settingsOf } from './settings.js';

/** The bytes of a buffer or a texture, and how far another device's may be from them. */
export interface BoundedBytes {
  readonly bytes: Uint8Array;
  /**
   * For the scalar, or the channel of a texel, that starts at this byte. 0 means equal, though a zero may have
   * either sign, and Infinity means undecided. An integer has one of those two. If absent, all are 0.
   */
  readonly radiusAt?: (offset: number) => number;
  /** For a scalar that can have only one other value: that value's bits, as an f32's if it is an f16. */
  readonly otherAt?: (offset: number) => number | undefined;
}

export type BoundedResource = BoundedBytes | (Texture & BoundedBytes) | Sampler;

export interface BoundedDispatch extends EvaluatorOptions {
  /** The checker has accepted it. */
  readonly kernel: Kernel;
  readonly workgroups: Workgroups;
  /** For each binding in order; a list for a buffer array. They are not changed. */
  readonly bindings: readonly (BoundedResource | readonly BoundedBytes[])[];
  /** Takes each rounding whose epsilon is over this as an exact function, so that the bounds leave out what it loses. */
  readonly exactBeyond?: number | undefined;
}

/** What a writable buffer or texture holds afterwards. */
export interface BoundedOutput extends Required<BoundedBytes> {
  /** Its position in `bindings`, and in that buffer array or else 0. */
  readonly binding: number;
  readonly element: number;
  readonly name: string;
  /** The radius on a device that takes the evaluator's branches and indices. It is `radiusAt` unless those are undecided. */
  readonly radiusOnPathAt: (offset: number) => number;
  /** With `sample`: the bytes that were written with what a whole run would leave. */
  readonly written: () => readonly ByteRange[];
}

export interface BoundedResult {
  readonly outputs: readonly BoundedOutput[];
  readonly findings: readonly Finding[];
  /** Why nothing can be compared, such as a bound that straddles a branch. Every radius is then Infinity. */
  readonly undecided?: string;
  /** How many results rounding could move by any amount, and the operation that widened most bounds. */
  readonly jumps: number;
  readonly widest: Site | undefined;
  readonly hasProductOverflow: boolean;
  /** The epsilon of the coarsest rounding, or 0 if none was coarser than f32's. */
  readonly coarsest: number;
  /** Operations, summed over invocations. */
  readonly steps: number;
  /** The float operations among them. */
  readonly roundings: number;
  /** How many workgroups ran to their end. */
  readonly finished: number;
}

function copyOf(binding: Binding, resource: BoundedResource): Memory {
  if ('filter' in resource) return memoryFor(binding, resource, true);
  const memory = memoryFor(binding, { ...resource, bytes: new Uint8Array(resource.bytes) }, true);
  const { radiusAt, otherAt } = resource;
  for (let offset = 0; radiusAt !== undefined && offset < memory.bytes.length; offset += 1 << memory.shift) {
    const radius = radiusAt(offset);
    const other = radius === 0 ? undefined : otherAt?.(offset);
    memory.setShadow(offset, other !== undefined ? eitherOf(other) : radius < Infinity ? radius : undecided);
  }
  return memory;
}

function scalarAt(type: Type | undefined, offset: number): Scalar | undefined {
  if (type === undefined) return undefined;
  if (isScalar(type) || isAtomic(type)) return scalarOf(type);
  const index = partAt(type, offset);
  return scalarAt(partType(type, index), offset - offsetOf(type, index));
}

/** The float at an offset of a buffer, or NaN if an integer is there. */
function floatAt({ type, bytes }: Memory, offset: number): number {
  const scalar = scalarAt(type, offset);
  return isFloat(scalar) ? Number(readScalar(viewOf(bytes), offset, scalar)) : NaN;
}

function radiusIn(memory: Memory): (offset: number) => number {
  return (offset) => {
    const shadow = memory.shadows?.get(offset >> memory.shift) ?? 0;
    const radius = isEither(shadow) ? asRadius(shadow, floatAt(memory, offset)) : shadow;
    return radius < 0 ? Infinity : radius;
  };
}

export function evaluateBounded(dispatch: BoundedDispatch): BoundedResult {
  const { kernel, workgroups: grid, bindings, exactBeyond } = dispatch;
  const settings = settingsOf(dispatch);
  const contested = new Set<string>();
  for (let steps = 0; ;) {
    const memories = bindingsOf(kernel).map((binding, i) =>
      [bindings[i] ?? []].flat().map((resource) => copyOf(binding, resource)),
    );
    // A workgroup that is skipped may be the rival of any atomic in a buffer.
    if ((settings.sample ?? Infinity) < grid[0] * grid[1] * grid[2])
      for (const memory of memories.flat().filter(({ space }) => space === 'storage'))
        for (const family of Object.values(families)) contested.add(keyOf(memory, family));
    const run = evaluate({ kernel, grid, memories, settings, contested, exactBeyond, print: () => undefined });
    steps += run.steps;
    // An atomic's result is known to depend on order only once a rival has come. Then the run starts again, knowing it.
    if ([...run.trusted].some((family) => contested.has(family))) continue;
    const reread = memories.flat().find(({ scrambled, wasRead }) => scrambled && wasRead);
    const reason =
      run.undecided ??
      (reread === undefined
        ? undefined
        : `where ${reread.name} is written depends on rounding, or on the order of atomics`);
    const outputs = memories.flatMap((list, binding) =>
      list.flatMap((memory, element): BoundedOutput[] => {
        const { name, bytes, space, scrambled } = memory;
        const isSure = reason === undefined && !scrambled;
        const radiusOnPathAt = radiusIn(memory);
        const radiusAt = isSure ? radiusOnPathAt : (): number => Infinity;
        const otherAt = (offset: number): number | undefined => {
          const shadow = memory.shadows?.get(offset >> memory.shift) ?? 0;
          return isSure && isEither(shadow) ? otherWordOf(shadow) : undefined;
        };
        const written = (): readonly ByteRange[] => memory.coverage?.ranges().exact ?? [];
        return space === undefined
          ? []
          : [{ binding, element, name, bytes, radiusAt, radiusOnPathAt, otherAt, written }];
      }),
    );
    const { findings, jumps, widest, hasProductOverflow, coarsest, finished } = run;
    return {
      outputs,
      findings,
      jumps,
      widest,
      hasProductOverflow,
      coarsest,
      steps,
      roundings: run.roundings,
      finished,
      ...(reason === undefined ? {} : { undecided: reason }),
    };
  }
}

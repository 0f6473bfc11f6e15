/** Evaluates a logged dispatch again with an error bound on every float, and compares bytes within such bounds. */
import { type BoundedBytes, type BoundedResult, evaluateBounded } from '../../interpreters/cpu/bounded.js';
import type { EvaluatorOptions } from '../../interpreters/cpu/settings.js';
import type { BufferRange } from '../../src/gpu/command.js';
import { kernelOf } from '../../src/gpu/source.js';
import type { Kernel } from '../../src/ir/kernel.js';
import { runtimeLength } from '../../src/types/layout.js';
import { readScalar } from '../../src/types/pack.js';
import { type Compared, Comparison } from '../compare/comparison.js';
import { eachLeaf, viewOf } from '../compare/leaves.js';
import { type LoggedDispatch, rangesOf } from '../run/log.js';
import { type Verdict, verdictOf } from './verdict.js';

export type RadiusAt = (offset: number) => number;

/** `radiiOf` gives the bounds that earlier dispatches left in a range. The evaluator has already accepted the kernel. */
export const evaluateAgain = (
  { source, workgroups, bindings }: LoggedDispatch,
  options: EvaluatorOptions,
  radiiOf: (range: BufferRange) => RadiusAt | undefined = () => undefined,
): BoundedResult =>
  evaluateBounded({
    ...options,
    kernel: kernelOf(source) as Kernel,
    workgroups,
    bindings: bindings.map(({ bound, before }) => {
      if (bound.kind === 'sampler') return bound.sampler;
      const held = before.map((bytes, element): BoundedBytes => {
        const range = rangesOf(bound)[element];
        return { bytes, radiusAt: range && radiiOf(range) };
      });
      return bound.kind === 'texture' ? { ...bound.texture, ...(held[0] as BoundedBytes) } : held;
    }),
  });

/** Holds `buffer.after` to within `radiusAt` of `expected`. What neither side changed is left out, sentinels above all. */
export function compareWithin(buffer: Compared, expected: Uint8Array, radiusAt: RadiusAt, authority: string): Verdict {
  const comparison = new Comparison(buffer);
  const [wanted, before] = [viewOf(expected), viewOf(buffer.before)];
  eachLeaf(buffer.type, runtimeLength(buffer.type, expected.length), (offset, scalar) => {
    const [value, radius] = [readScalar(wanted, offset, scalar), radiusAt(offset)];
    if (radius > 0 || !Object.is(value, readScalar(before, offset, scalar)))
      comparison.expect(offset, scalar, value, radius);
    else comparison.expectUntouched(offset, scalar);
  });
  return verdictOf(comparison, authority);
}

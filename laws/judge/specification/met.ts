/** A fast path for long lists of expected values, whose table of targets would take ten times their memory. */
import type { BufferDescription } from '../../../src/family/buffers.js';
import { runtimeLength } from '../../../src/types/layout.js';
import { readScalar } from '../../../src/types/pack.js';
import { Interval } from '../../bounds/interval.js';
import { type Compared, Comparison } from '../../compare/comparison.js';
import { walkExpected } from '../../compare/expected.js';
import { viewOf } from '../../compare/leaves.js';
import { Targets } from '../../compare/targets.js';
import { claimed, ulpsOf } from '../claims.js';
import { type Verdict, verdictOf } from '../verdict.js';
import { storedAs } from './reading.js';

const longBytes = 2 ** 20;

/** A pass, if every scalar has its very value or is within an error that the user stated. Otherwise it says nothing. */
export function plainlyMet(buffer: Compared, description: BufferDescription, expected: unknown): Verdict | undefined {
  const { name, type, after } = buffer;
  if (after.length < longBytes || !(Array.isArray(expected) || ArrayBuffer.isView(expected))) return undefined;
  const [comparison, view, ulps] = [new Comparison(buffer, new Targets()), viewOf(after), ulpsOf(description)];
  let isMet = true as boolean;
  walkExpected(
    { name, type, length: runtimeLength(type, after.length) },
    expected,
    { samples: Infinity, seed: 0 },
    {
      expect(offset, scalar, given) {
        isMet &&= typeof given !== 'bigint' && !(given instanceof Interval);
        if (!isMet) return;
        const { value, low, high } = claimed(storedAs(scalar, given), scalar, ulps);
        const got = readScalar(view, offset, scalar);
        isMet = got === value || (typeof given === 'object' && got >= low && got <= high && high - low < Infinity);
        if (low < high) comparison.targets.isExact = false;
        comparison.decided++;
      },
      expectUntouched: () => void (isMet = false),
    },
  );
  return isMet ? verdictOf(comparison, 'the specification') : undefined;
}

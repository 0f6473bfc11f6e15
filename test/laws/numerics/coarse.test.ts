import { check } from 'isokernel/laws';
import { expect, test } from 'vitest';
import { isCaught } from '../../../scripts/mutants/caught.js';
import { right, wrong } from './coarse.js';

test.each(Object.entries(right))('%s is right', async (_, subject) => {
  const { failures, laws } = await check(subject, { on: [], seed: 1, cases: 24 });
  expect(failures).toEqual([]);
  expect(laws.specification.passed).toBeGreaterThan(2 * laws.specification.undecided);
});

test.each(Object.entries(wrong))('%s is wrong', async (_, subject) => expect(await isCaught(subject, 1)).toBe(true));

test('a count that is rounded to f16 beside an exact sum is blamed on the precision', async () => {
  const at = { shape: { n: 2049 }, inputs: { x: new Float32Array(2049).fill(1) } };
  const { verdict, failures } = await check(wrong.halfCount, { on: [], seed: 1, cases: 1, shape: { n: 2049 }, at });
  expect(verdict).toBe('broken');
  expect(JSON.stringify(failures[0])).toContain('a precision that loses less');
});

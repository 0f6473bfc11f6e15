import { tensorMatmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { atRandom, schedules } from './tilings.js';

test.each(schedules)('tensorMatmul holds parity on Q4_0 weights with $tiling', ({ options }) =>
  expect(tensorMatmul.family).toHoldParity(options({ weights: 'Q4_0', input: 'f16', wTransposed: false })),
);

test('tensorMatmul holds parity on any weights, over random tilings that split k', () =>
  expect(tensorMatmul.family).toHoldParity({ ...atRandom, tiling: { split: [2, 4, 8, 16] } }));

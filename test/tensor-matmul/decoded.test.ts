import { tensorMatmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { atRandom, schedules } from './tilings.js';

test('tensorMatmul holds parity on Q4_0 weights', () =>
  expect(tensorMatmul.family).toHoldParity({ ...schedules, shape: { weights: 'Q4_0' } }));

test('tensorMatmul holds parity on any weights, over random tilings that split k', () =>
  expect(tensorMatmul.family).toHoldParity({ ...atRandom, tiling: { split: [2, 4, 8, 16] } }));

import { tensorMatmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { atRandom, schedules } from './tilings.js';

test('tensorMatmul holds parity on Q4_0 weights', () =>
  expect(tensorMatmul.family).toHoldParity({ ...schedules, shape: { weights: 'Q4_0' } }));

test('tensorMatmul holds parity over random shapes and tilings', () =>
  expect(tensorMatmul.family).toHoldParity(atRandom(4, 3)));

import { tensorMatmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { atRandom, schedules } from './tilings.js';

test('tensorMatmul holds parity on f16', () =>
  expect(tensorMatmul.family).toHoldParity({ ...schedules, shape: { weights: 'F16', input: 'f16' } }));

test('tensorMatmul holds parity on bf16, over random tilings', () =>
  expect(tensorMatmul.family).toHoldParity({ ...atRandom(3, 1), shape: { weights: 'BF16', input: 'bf16' } }));

import { tensorMatmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { atRandom } from './tilings.js';

test('tensorMatmul holds parity on bf16, over random tilings', () =>
  expect(tensorMatmul.family).toHoldParity({ ...atRandom, shape: { weights: 'BF16', input: 'bf16' } }));

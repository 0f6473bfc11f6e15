import { tensorMatmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { atRandom } from './tilings.js';

test('tensorMatmul holds parity over random shapes and tilings', () =>
  expect(tensorMatmul.family).toHoldParity(atRandom));

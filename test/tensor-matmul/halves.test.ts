import { tensorMatmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { atRandom, schedules } from './tilings.js';

const shape = { weights: 'F16', input: 'f16' } as const;

test('tensorMatmul holds parity on f16', () => expect(tensorMatmul.family).toHoldParity({ ...schedules, shape }));

test('tensorMatmul holds parity on f16, over random tilings of single warps', () =>
  expect(tensorMatmul.family).toHoldParity({ ...atRandom, shape, tiling: { invocations: [32, 64] } }));

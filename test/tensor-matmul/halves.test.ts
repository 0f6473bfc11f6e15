import { tensorMatmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { atRandom, schedules } from './tilings.js';

const shape = { weights: 'F16', input: 'f16' } as const;

test.each(schedules)('tensorMatmul holds parity on f16 with $tiling', ({ options }) =>
  expect(tensorMatmul.family).toHoldParity(options(shape)),
);

test('tensorMatmul holds parity on f16, over random tilings of single warps', () =>
  expect(tensorMatmul.family).toHoldParity({ ...atRandom, shape, tiling: { invocations: [32, 64] } }));

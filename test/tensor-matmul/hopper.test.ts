import { tensorMatmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { standIn } from '../cuda/stand-in.js';
import { onNvidia } from '../support/backends.js';
import { atRandom, on, pipelined } from './tilings.js';

const shape = { weights: 'F16', input: 'f16' } as const;

test("tensorMatmul holds parity with Hopper's products", () =>
  expect(tensorMatmul.family).toHoldParity({
    on: onNvidia ? on : [standIn().executor()],
    shape,
    tilings: [{ ...pipelined, invocations: 128, rows: 64, depth: 32 }],
    cases: 2,
    budget: 5e4,
  }));

if (onNvidia)
  test('tensorMatmul holds parity over random tilings of whole warpgroups', () =>
    expect(tensorMatmul.family).toHoldParity({
      ...atRandom(3, 0),
      shape,
      tiling: { invocations: [128, 256], prefetch: false },
    }));

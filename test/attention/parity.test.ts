import { bf16, f16, f32 } from 'isokernel';
import { attention } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { gpus, onNvidia } from '../support/backends.js';
import { few, streaming, tiled } from './problem.js';

// A software GPU takes seconds to compile each tiled kernel, so here the evaluator runs alone. matrices.test.ts has Dawn.
test.each([f16, f32, bf16])('attention in %s holds parity', (element) =>
  expect(attention.family).toHoldParity({
    on: onNvidia ? gpus.map(({ executor }) => executor()) : [],
    shape: { ...few, element, headSize: { max: 40 } },
    tilings: [tiled(32, 16, 16), tiled(64, 32, 32, 'double'), tiled(32, 32, 16, 'ahead'), streaming(1), streaming(4)],
    cases: onNvidia ? 5 : element === bf16 ? 1 : 3,
    budget: 4e6,
    subgroupSizes: [32],
  }),
);

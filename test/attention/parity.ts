/** Attention's parity at several tilings. Each element type has a file, since on a card nearly every case is a kernel to compile. */
import { attention } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect } from 'vitest';
import { gpus, onNvidia } from '../support/backends.js';
import { few, streaming, tiled } from './problem.js';

// A software GPU takes seconds to compile each tiled kernel, so here the evaluator runs alone. matrices.test.ts has Dawn.
export const holdsParity = (element, cases) =>
  expect(attention.family).toHoldParity({
    on: onNvidia ? gpus.map(({ executor }) => executor()) : [],
    shape: { ...few, element, headSize: { max: 40 } },
    tilings: [
      tiled(32, 16, 16),
      tiled(64, 32, 32, 'double'),
      tiled(32, 32, 16, 'ahead'),
      tiled(32, 16, 16, 'double', 3),
      streaming(1),
      streaming(4),
    ],
    cases: onNvidia ? cases + 2 : cases,
    budget: 4e6,
    subgroupSizes: [32],
  });

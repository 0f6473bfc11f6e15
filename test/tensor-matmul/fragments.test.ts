import { f16, f32, Gpu, pickTiling, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { dawn } from 'isokernel/dawn';
import { tensorMatmul } from 'isokernel/kernels';
import { expect, test } from 'vitest';
import { fillBuffers } from '../../laws/sampled.js';
import { onNvidia } from '../support/backends.js';

const abilities = {
  software: false,
  subgroupSize: { min: 32, max: 32 },
  matrices: [{ input: f16, result: f32, m: 16, n: 16, k: 16 }],
};

// The evaluator takes seconds for a tile of the usual size.
const cases = onNvidia
  ? [
      [
        { m: 330, k: 104, n: 130, batches: 2 },
        { rows: 128, columns: 160, depth: 32, split: 1 },
      ],
      [
        { m: 101, k: 75, n: 130, wTransposed: true, output: f32 },
        { rows: 128, columns: 96, depth: 32, split: 2 },
      ],
      [
        { m: 260, k: 192, n: 130, batches: 2 },
        { rows: 128, columns: 128, depth: 32, split: 2 },
      ],
      [
        { m: 201, k: 519, n: 131 },
        { rows: 128, columns: 96, depth: 32, split: 1 },
      ],
    ]
  : [
      [
        { m: 68, k: 40, n: 35 },
        { invocations: 64, rows: 32, columns: 64, depth: 32, split: 1 },
      ],
      // Rows of whole cache lines: parts of two lines and of one, and a turned tile whose workgroups take several.
      [
        { m: 20, k: 192, n: 17, batches: 2 },
        { invocations: 32, rows: 16, columns: 32, depth: 32, split: 2 },
      ],
      [
        { m: 67, k: 57, n: 3, batches: 2 },
        { invocations: 32, rows: 32, columns: 16, depth: 32, split: 1, persistent: true },
      ],
    ];

test.each(cases)('tensorMatmul is right on subgroup matrices at %o with %o', async (sizes, forced) => {
  const { family } = tensorMatmul;
  const program = Gpu.withDevice(function* (device) {
    const shape = { ...family.typical!(device.abilities), bias: true, ...sizes };
    const { buffers, verify } = yield* fillBuffers(device, family, shape, { exact: true, samples: 2048 });
    yield* family.program(device, buffers, shape, pickTiling(family, shape, device.abilities, forced));
    return yield* verify;
  });
  expect(await runPromise(onNvidia ? dawn() : cpu({ abilities }), program)).toMatchObject({ outcome: 'passed' });
});

import { f16, f32, Gpu, pickTiling, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { dawn } from 'isokernel/dawn';
import { tensorMatmul } from 'isokernel/kernels';
import { expect, test } from 'vitest';
import { fillBuffers } from '../../laws/sampled.js';
import { onNvidia } from '../support/backends.js';

const abilities = {
  software: false,
  limits: { workgroupMemory: 11264 },
  subgroupSize: { min: 32, max: 32 },
  matrices: [{ input: f16, result: f32, m: 16, n: 16, k: 16 }],
};

const lines = { depth: 32, stages: 2, split: 1 };
const [wTransposed, xTransposed] = [true, true];

// The evaluator takes seconds for a tile of the usual size. Its limit on memory halves a tile of 64 rows, as NVIDIA's does one of 256.
const cases = onNvidia
  ? [
      [
        { m: 330, k: 40, n: 130, batches: 2 },
        { rows: 128, columns: 128, depth: 32, stages: 1, split: 1 },
      ],
      [
        { m: 101, k: 75, n: 130, wTransposed, output: f32 },
        { ...lines, rows: 128, columns: 96, split: 2 },
      ],
      [
        { m: 260, k: 328, n: 300, batches: 2 },
        { ...lines, rows: 256, columns: 128, split: 3 },
      ],
      [
        { m: 203, k: 519, n: 261, wTransposed, xTransposed, batches: 2 },
        { ...lines, rows: 256, columns: 128 },
      ],
      [
        { m: 300, k: 192, n: 100, xTransposed },
        { ...lines, rows: 256, columns: 128 },
      ],
      [
        { m: 201, k: 519, n: 131 },
        { ...lines, rows: 128, columns: 192 },
      ],
      [
        { m: 201, k: 200, n: 131, wTransposed },
        { ...lines, rows: 128, columns: 160 },
      ],
    ]
  : [
      [
        { m: 68, k: 40, n: 35 },
        { invocations: 64, rows: 32, columns: 64, depth: 32, stages: 1, split: 1 },
      ],
      // By lines: whole tiles in parts of two steps and of a ragged one, a halved tile that is turned and whose workgroups take several, and transposes.
      [
        { m: 20, k: 136, n: 17, batches: 2 },
        { ...lines, invocations: 64, rows: 32, columns: 16, split: 2 },
      ],
      [
        { m: 67, k: 131, n: 3 },
        { ...lines, invocations: 64, rows: 64, columns: 16, persistent: true, prefetch: false },
      ],
      [
        { m: 13, k: 133, n: 35, wTransposed, xTransposed, batches: 2 },
        { ...lines, invocations: 128, rows: 64, columns: 16 },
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

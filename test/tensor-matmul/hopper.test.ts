import { Gpu, pickTiling, runPromise } from 'isokernel';
import { cuda } from 'isokernel/cuda';
import { tensorMatmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { fillBuffers } from '../../laws/sampled.js';
import { standIn } from '../cuda/stand-in.js';
import { gpus, onNvidia } from '../support/backends.js';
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

// A card has too many multiprocessors for a small product to be given clusters.
const many = onNvidia ? 64 : 1;

test.each([
  [
    'a turned tile',
    { m: 70, k: 72, n: 5, batches: 2, wTransposed: true },
    { rows: 64, columns: 16, invocations: 128 },
    /m64n16k16/,
  ],
  [
    'a thin tile that stays upright',
    { m: 72 * (onNvidia ? 40 : 1), k: 72, n: 20, batches: 1 },
    { rows: 64, columns: 32, invocations: 128, split: 1 },
    /stmatrix/,
  ],
  [
    'three warpgroups',
    { m: 24, k: 24, n: 150, batches: 1 },
    { invocations: 384, rows: 192, columns: 32, depth: 16 },
    /reqntid 416/,
  ],
  [
    'clusters',
    { m: 104 * many, k: 40, n: 200, batches: 1 },
    { invocations: 128, rows: 128, columns: 80, depth: 16, stages: 3 },
    /multicast/,
  ],
])("Hopper's tilings are right with %s", async (_, sizes, forced, instruction) => {
  const [{ family }, simulated] = [tensorMatmul, onNvidia ? undefined : standIn()];
  const program = Gpu.withDevice(function* (device) {
    const whole = { ...family.typical!(device.abilities), ...sizes };
    const { buffers, verify } = yield* fillBuffers(device, family, whole, { exact: true, samples: 2048 });
    yield* family.program(device, buffers, whole, pickTiling(family, whole, device.abilities, forced));
    return yield* verify;
  });
  expect(await runPromise(simulated?.executor() ?? cuda(), program)).toMatchObject({ outcome: 'passed' });
  if (simulated !== undefined) expect(simulated.texts.join()).toMatch(instruction);
});

/** The budget allows few tilings, and most of these are too large for WebGPU's workgroup memory, so it draws among those that fit. */
const fitting = { rows: [64, 128], columns: [64, 96, 128], depth: [16, 32], stages: [1, 2], persistent: false };

if (onNvidia)
  test.each(gpus)('tensorMatmul holds parity over random tilings of whole warpgroups on $name', ({ name, executor }) =>
    expect(tensorMatmul.family).toHoldParity({
      ...atRandom,
      on: [executor()],
      shape,
      tiling: { invocations: [128, 256], prefetch: false, ...(name === 'webgpu' && fitting) },
    }),
  );

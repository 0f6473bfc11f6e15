/** What the sanitizer adds, with default sampling, to a program that runs a 1024-cubed matmul 100 times. It checks in the program's own thread. */
import { Gpu, runPromise } from 'isokernel';
import { dawn } from 'isokernel/dawn';
import { matmul } from 'isokernel/kernels';
import { type Sanitizer, sanitizer, showSanitizerReport } from 'isokernel/sanitize';
import { findGpu, noAdapterError, requestAdapter } from '../../interpreters/dawn/gpu.js';
import { requestDevice } from '../../interpreters/webgpu/device.js';
import { fillBuffers } from '../../laws/sampled.js';
import type { Bench, Case, Measurement } from '../case.js';

const [products, allowedSeconds] = [100, 10];

async function secondsWith(checks: Sanitizer | undefined, side: number, count: number): Promise<number> {
  const gpu = await findGpu();
  if (gpu._tag === 'Left') throw noAdapterError(gpu.left);
  const device = await requestDevice((await requestAdapter(gpu.right)) as GPUAdapter);
  const start = performance.now();
  await runPromise(
    dawn({ device: checks?.wrap(device) ?? device }),
    Gpu.withDevice(function* (opened) {
      const sizes = { m: side, k: side, n: side, weights: 'F32' } as const;
      const { buffers, verify } = yield* fillBuffers(
        opened,
        matmul.family,
        { ...sizes, xPadding: 0, yPadding: 0 },
        { samples: 16 },
      );
      for (let i = 0; i < count; i++) yield* matmul(opened, buffers, sizes);
      if ((yield* verify).outcome !== 'passed') yield* Gpu.fail(new Error('The product is wrong.'));
    }),
  );
  const report = await checks?.report();
  device.destroy();
  if (report !== undefined && (!report.ok || report.unchecked.length > 0 || report.dispatches.compared === 0))
    throw new Error(showSanitizerReport(report));
  return (performance.now() - start) / 1000;
}

export const cases: Case[] = [
  {
    name: 'sanitize',
    backends: ['webgpu'],
    measure: async ({ software }: Bench): Promise<Measurement[]> => {
      const side = software ? 128 : 1024;
      await secondsWith(undefined, side, 1);
      const plain = await secondsWith(undefined, side, products);
      const checked = await secondsWith(sanitizer(), side, products);
      return [
        {
          variant: software ? String(side) : undefined,
          value: products / checked,
          unit: 'products/s',
          baseline: `no sanitizer, and ${allowedSeconds} s more`,
          baselineValue: products / (plain + allowedSeconds),
        },
      ];
    },
  },
];

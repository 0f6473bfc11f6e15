/** Our matmul beside those of tfjs and jax-js, on the same adapter. They have no device timers, so all three are timed by the wall clock. */
import { Gpu, runPromise } from 'isokernel';
import { matmul } from 'isokernel/kernels';
import { fillBuffers } from '../../laws/sampled.js';
import { timeJavaScript } from '../baselines.js';
import type { Bench, Case, Measurement } from '../case.js';
import { median } from '../measure.js';

/** Products between two waits for the device. */
const batch = 8;

const ours = ({ executor }: Bench, side: number): Promise<number> =>
  runPromise(
    executor,
    Gpu.withDevice(function* (device) {
      const sizes = { m: side, k: side, n: side, weights: 'F32' } as const;
      const { buffers, verify } = yield* fillBuffers(
        device,
        matmul.family,
        { ...sizes, xPadding: 0, yPadding: 0 },
        { samples: 128 },
      );
      const times: number[] = [];
      for (let run = 0; run < 7; run++) {
        const start = performance.now();
        for (let i = 0; i < batch; i++) yield* matmul(device, buffers, sizes);
        yield* buffers.y.slice(0, 1).read();
        times.push((performance.now() - start) / batch);
      }
      if ((yield* verify).outcome !== 'passed') yield* Gpu.fail(new Error('The product is wrong.'));
      return median(times.slice(2));
    }),
  );

export const cases: Case[] = [
  {
    name: 'matmul-f32-js',
    backends: ['webgpu'],
    async measure(bench: Bench): Promise<Measurement[]> {
      const side = bench.software ? 256 : 4096;
      const work = (2 * side ** 3) / 1e9;
      const value = work / (await ours(bench, side));
      const rows = [];
      for (const baseline of ['tfjs', 'jax-js']) {
        const time = await timeJavaScript(baseline, side, batch);
        rows.push({ value, unit: 'TFLOP/s', baseline, baselineValue: time === null ? null : work / time });
      }
      return rows
        .sort((a, b) => (b.baselineValue ?? 0) - (a.baselineValue ?? 0))
        .map((row, i) => (i === 0 ? row : { ...row, variant: 'slower' }));
    },
  },
];

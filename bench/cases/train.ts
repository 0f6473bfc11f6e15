/** One training step of a small network with derived gradients, beside PyTorch in a CUDA graph and jax-js with `jit`. */
import { Gpu, runPromise } from 'isokernel';
import { rateOf, timeJavaScript } from '../baselines.js';
import type { Bench, Case, Measurement } from '../case.js';
import { median, timeProgram } from '../measure.js';
import { type Network, trainer } from '../network.js';

const networkFor = ({ software }: Bench): Network =>
  software ? { sizes: [49, 64, 64, 10], batch: 64 } : { sizes: [784, 1024, 1024, 10], batch: 1024 };

const onDevice = ({ executor }: Bench, network: Network): Promise<number> =>
  runPromise(
    executor,
    Gpu.withDevice(function* (device) {
      const { step, verify } = yield* trainer(device, network);
      yield* verify;
      return yield* timeProgram(device, step);
    }),
  );

/** Steps between two reads of the loss. */
const steps = 8;

const byWallClock = ({ executor }: Bench, network: Network): Promise<number> =>
  runPromise(
    executor,
    Gpu.withDevice(function* (device) {
      const { step, verify, loss } = yield* trainer(device, network);
      yield* verify;
      const recording = yield* device.record(step);
      const times: number[] = [];
      for (let run = 0; run < 7; run++) {
        const start = performance.now();
        for (let i = 0; i < steps; i++) yield* recording.replay();
        yield* loss.read();
        times.push((performance.now() - start) / steps);
      }
      return median(times.slice(2));
    }),
  );

const unit = 'steps/s';

export const cases: Case[] = [
  {
    name: 'train-mlp',
    backends: ['webgpu', 'cuda'],
    async measure(bench: Bench): Promise<Measurement[]> {
      const main = networkFor(bench);
      const neighbours = { ragged: { sizes: [777, 1000, 1000, 10], batch: 1000 }, small: { ...main, batch: 128 } };
      const rows = [];
      for (const [variant, network] of [
        [undefined, main] as const,
        ...(bench.neighbours && !bench.software ? Object.entries(neighbours) : []),
      ]) {
        const value = 1000 / (await onDevice(bench, network));
        const baselineValue = rateOf(1000, await bench.baselines.time('train_mlp', { ...network }));
        rows.push({ variant, value, unit, baseline: 'PyTorch', baselineValue });
      }
      return rows;
    },
  },
  {
    name: 'train-mlp-js',
    backends: ['webgpu'],
    async measure(bench: Bench): Promise<Measurement[]> {
      const network = networkFor(bench);
      const value = 1000 / (await byWallClock(bench, network));
      const theirs = await timeJavaScript('jax-js', network.batch, steps, `train ${network.sizes.join(' ')}`);
      return [{ value, unit, baseline: 'jax-js', baselineValue: rateOf(1000, theirs) }];
    },
  },
];

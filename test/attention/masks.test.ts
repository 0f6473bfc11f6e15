/** Lengths, windows and masks on each way of multiplying tiles, with NaNs and infinities in what they hide. */
import { bf16, f16, f32, Gpu, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { describe, expect, test } from 'vitest';
import { standIn } from '../cuda/stand-in.js';
import { gpus, onNvidia } from '../support/backends.js';
import { attend, fragments, mismatches, reference, streaming, tiled } from './problem.js';
import { scenarios } from './scenarios.js';

const here = [
  { name: 'plain tiles', executor: cpu, element: f32, tiling: tiled(32, 16, 16) },
  {
    name: 'fragments',
    executor: () => cpu({ abilities: fragments }),
    element: f16,
    tiling: tiled(32, 16, 16, 'double'),
  },
  { name: 'streaming', executor: cpu, element: bf16, tiling: streaming(2) },
  {
    name: 'a simulated sm_80',
    executor: () => standIn({ sm: 80 }).executor(),
    element: bf16,
    tiling: tiled(32, 16, 16, 'ahead'),
  },
];

/** A card takes its default tilings, at sizes of several of their tiles. */
const onCard = gpus.flatMap(({ name, executor }) =>
  [
    { element: f16, headSize: 128 },
    { element: bf16, headSize: 64 },
    { element: f16, headSize: 256 },
  ].map((each) => ({ ...each, name: `${name}, with heads of ${each.headSize}`, executor, tiling: undefined, unit: 7 })),
);

describe.each(onNvidia ? onCard : here.map((each) => ({ ...each, headSize: 8, unit: 1 })))(
  'on $name',
  ({ executor, element, tiling, headSize, unit }) => {
    test.each(Object.entries(scenarios))('%s', (_, scenario) =>
      runPromise(
        executor(),
        Gpu.withDevice(function* (device) {
          for (const stray of [NaN, Infinity, 0.5]) {
            const { inputs, options } = scenario(stray, headSize, unit);
            const got = yield* attend(element, inputs, { ...options, tiling })(device);
            expect(mismatches(element, got, reference(inputs, options)), `with ${stray}`).toEqual([]);
          }
        }),
      ),
    );
  },
);

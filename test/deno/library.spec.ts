/** Every library kernel, at a tiling or two. The evaluator's own sweeps are in test/kernels, so it does little here. */
import { Gpu, runPromise } from 'isokernel';
import { browser } from 'isokernel/browser';
import * as kernels from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';

const abilities = await runPromise(
  browser(),
  Gpu.withDevice((device) => Gpu.of(device.abilities)),
);

/** A software GPU takes minutes to compile large tiles. */
const tile = { invocations: 32, rows: 16 };
const heads = { batches: { max: 2 }, kvHeads: { max: 2 }, group: { max: 3 }, headSize: 8, keys: { max: 40 } };
const narrowed = {
  tensorMatmul: { tiling: { ...tile, columns: 16, depth: 16, stages: [1, 2] } },
  attention: {
    shape: { ...heads, queries: { max: 20 }, element: 'f16', causal: true },
    tilings: [tile, { invocations: 128, rows: 1 }].map((own) => ({ ...own, keys: 16, schedule: 'single', split: 1 })),
  },
  cachedAttention: { shape: heads },
};

test.each(Object.entries(kernels).filter(([, each]) => 'family' in each))(
  '%s holds parity on wgpu',
  (name, { family }) =>
    expect(family).toHoldParity({ on: [browser()], abilities, tilings: 1, cases: 2, budget: 2e4, ...narrowed[name] }),
);

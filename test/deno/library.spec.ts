/** One tiling of every library kernel. The evaluator's own sweeps are in test/kernels, so it does little here. */
import { browser } from 'isokernel/browser';
import * as kernels from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';

const families = Object.entries(kernels).filter(([, each]) => 'family' in each);

test.each(families)('%s holds parity on wgpu', (_, { family }) =>
  expect(family).toHoldParity({ on: [browser()], tilings: 1, cases: 2, subgroupSizes: [4], budget: 2e4 }),
);

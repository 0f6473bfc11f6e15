/** Lengths, windows and masks on each way of multiplying tiles, with NaNs and infinities in what they hide. */
import { bf16, f16, f32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { describe, test } from 'vitest';
import { standIn } from '../cuda/stand-in.js';
import { gpus, onNvidia } from '../support/backends.js';
import { fragments, products, streaming, tiled } from './problem.js';
import { expectScenario, scenarios } from './scenarios.js';

const here = [
  { name: 'plain tiles', executor: cpu, element: f32, tiling: tiled(32, 16, 16) },
  {
    name: 'fragments',
    executor: () => cpu({ abilities: fragments }),
    element: f16,
    tiling: tiled(32, 16, 16, 'double'),
  },
  {
    name: 'tile products in parts',
    executor: () => cpu({ abilities: products }),
    element: f16,
    tiling: tiled(32, 16, 16, 'ahead', 4),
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
const onCard = gpus.map((gpu) => ({ ...gpu, element: f16, headSize: 128, unit: 7 }));
/** Those of few queries, in more parts than some sequences have tiles. */
const inParts = onCard.map((each) => ({
  ...each,
  name: `${each.name} in parts`,
  tiling: each.name === 'cuda' ? tiled(128, 64, 64, 'ahead', 6) : tiled(32, 16, 16, 'single', 32),
}));

describe.each<{ name: string }>(onNvidia ? [...onCard, ...inParts] : here)('on $name', (setting) => {
  test.each(Object.entries(scenarios))('%s', (_, scenario) => expectScenario(scenario, setting));
});

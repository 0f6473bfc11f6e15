/** What the tests of tensorMatmul share. They are in several files so that they run side by side on a card. */
import { gpus, onNvidia } from '../support/backends.js';

export const on = gpus.map(({ executor }) => executor());

export const small = {
  invocations: 32,
  rows: 16,
  columns: 16,
  depth: 16,
  stages: 1,
  overlap: false,
  prefetch: false,
  persistent: false,
  split: 1,
};
export const pipelined = { ...small, stages: 3, overlap: true, persistent: true, split: 2 };

/**
 * Each way in which a pipeline brings its tiles. A software GPU takes a second to compile a kernel, so each gets one set of
 * choices and one width of store there, and between them they have every choice.
 */
export const schedules = [
  { tiling: small, m: [5, 19, 33], xTransposed: true, wTransposed: false, output: 'f32', bias: true, relu: false },
  { tiling: pipelined, m: [6, 18, 34], xTransposed: false, wTransposed: true, output: 'bf16', bias: true, relu: true },
  {
    tiling: { ...small, prefetch: true },
    m: [4, 20, 40],
    xTransposed: false,
    wTransposed: false,
    output: 'f16',
    bias: false,
    relu: true,
  },
].map(({ tiling, ...choices }) => ({
  tiling,
  options: (shape) => ({
    on,
    tilings: [tiling],
    cases: 2,
    budget: 2e4,
    shape: { ...(!onNvidia && choices), ...shape },
  }),
}));

/** Tilings drawn at random, a few in each file. A software GPU takes too long to compile the large ones. */
export const atRandom = { on: onNvidia ? on : [], tilings: onNvidia ? 2 : 1, cases: 3, budget: 5e4 };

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

/** Each way in which a pipeline brings its tiles. */
export const schedules = { on, tilings: [small, pipelined, { ...small, prefetch: true }], cases: 2, budget: 5e4 };

/** Tilings drawn at random, a few in each file. A software GPU takes too long to compile the large ones. */
export const atRandom = { on: onNvidia ? on : [], tilings: onNvidia ? 2 : 1, cases: 3, budget: 5e4 };

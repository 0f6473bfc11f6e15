/** What a benchmark case is. Each file in cases/ exports a list of them as `cases`. */
import type { Executor } from 'isokernel';
import type { Baselines } from './baselines.js';

export type Backend = 'cpu' | 'webgpu' | 'cuda';

/** One measurement beside one baseline. Higher is faster, for both. */
export interface Measurement {
  /** Tells a neighbouring shape, or a second baseline, from the case's main row. */
  readonly variant?: string;
  readonly value: number;
  readonly unit: string;
  readonly baseline: string;
  /** Null where the baseline cannot run. */
  readonly baselineValue: number | null;
}

export interface Bench {
  readonly backend: Backend;
  readonly executor: Executor;
  readonly baselines: Baselines;
  /** Whether the device is emulated on the CPU, so that only small shapes end in good time. */
  readonly software: boolean;
  /** Whether to measure neighbouring shapes and further baselines too. */
  readonly neighbours: boolean;
}

export interface Case {
  readonly name: string;
  readonly backends: readonly Backend[];
  /** Throws if a timed result is wrong. */
  measure(bench: Bench): Promise<Measurement[]>;
}

/** What a sanitizer's run comes to. It is plain JSON. */
import type { Finding } from '../../src/ir/finding.js';
import type { Origin } from '../capture/capture.js';

/** One fault, however often it occurred. Its details are those of the first time. */
export interface SanitizerFinding extends Omit<Finding, 'at'>, Origin {
  /** The shader's label, or a name made from its text. Lines count in that text. */
  readonly file: string;
  readonly line: number;
  readonly column: number;
  /** The shader's label, which may be empty. */
  readonly shader: string;
  /** The entry point that first showed it, and all that did. */
  readonly entry: string;
  readonly entries: readonly string[];
  /** The text of the finding's line, and of the `related` one. */
  readonly code: readonly string[];
  /** Names the fault. It stays the same when the shader's comments, spacing or numbers change. */
  readonly id: string;
  /** How many of the dispatches that were checked had it. */
  readonly dispatches: number;
  readonly workgroups: readonly [number, number, number];
  readonly constants: Readonly<Record<string, number>>;
  /** The program's label for the `buffer`. */
  readonly bufferLabel?: string;
  /** The shader that `--save` wrote. Its case file is beside it. */
  readonly saved?: string;
}

/** Dispatches of one shader that something was not done for. */
export interface SanitizerGap {
  readonly shader: string;
  readonly reason: string;
  readonly dispatches: number;
}

/** The findings of a run, and how much of it they cover. */
export interface SanitizerReport {
  readonly version: 1;
  /** Whether every finding is a warning or accepted. */
  readonly ok: boolean;
  readonly findings: readonly SanitizerFinding[];
  /** The `total` is the sum of the next four. */
  readonly dispatches: {
    readonly total: number;
    /** Evaluated in every workgroup, and in a sample of them. */
    readonly whole: number;
    readonly sampled: number;
    /** Left out as repeats, and for another reason. */
    readonly repeats: number;
    readonly unchecked: number;
    /** Of those evaluated, how many had all the results of their evaluated workgroups compared with the device's. */
    readonly compared: number;
  };
  /** In the dispatches that were evaluated. */
  readonly workgroups: { readonly total: number; readonly checked: number };
  readonly repeats: readonly SanitizerGap[];
  readonly unchecked: readonly SanitizerGap[];
  readonly uncompared: readonly SanitizerGap[];
  /** How many entries of the baseline matched no finding. */
  readonly unmatched: number;
}

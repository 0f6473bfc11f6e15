/** What a check reports. All of it is plain JSON. */
import type { Point } from '../src/family/space.js';
import type { Finding } from '../src/ir/finding.js';
import type { Difference } from './compare/comparison.js';

/**
 * The laws. `device`: each GPU agrees with the evaluator. `specification`: every tiling agrees with the
 * specification, or without one with the first tiling. `findings`: the evaluator has none. `gradient`, on request:
 * reverse mode agrees with forward mode, and that with differences.
 */
export type Law = 'device' | 'specification' | 'findings' | 'gradient';

/** How a law fared, counting each run of a case on one back end at one subgroup size. */
export interface LawCount {
  readonly passed: number;
  readonly undecided: number;
  readonly failed: number;
  /** Why the first undecided case was so. */
  readonly whyUndecided?: string;
  /** Why the law could not be run at all, if so. */
  readonly notRun?: string;
}

/** A case with its very inputs, in base64, so that it outlives any change to how cases are drawn. */
export interface SavedCase {
  readonly version: 1;
  readonly family: string;
  readonly shape: Point;
  readonly tiling: Point;
  /** Picks the evaluator's schedule. */
  readonly seed: number;
  readonly inputs: Readonly<Record<string, string>>;
  /** Its values were extreme ones, which the specification need not be able to take. */
  readonly extreme?: true;
}

/** A broken law, at the smallest case that was found to break it. */
export interface Failure {
  readonly law: Law;
  /**
   * `wrong`: a result or a finding broke the law. `error`: the program failed, or a declared shape cannot be dispatched.
   * `undecided`: too few cases were decided. `unfit`: the back end could run nothing, or `at` never ran. Later versions may add kinds.
   */
  readonly kind: 'wrong' | 'error' | 'undecided' | 'unfit';
  readonly backend: string;
  readonly message: string;
  readonly tiling: Point;
  readonly shape?: Point;
  readonly subgroupSize?: number;
  /** The evaluator acted as a device that has no subgroups. */
  readonly withoutSubgroups?: true;
  /** The evaluator's or the checker's, or one of kind `mismatch` or `unwritten`. */
  readonly findings: readonly Finding[];
  readonly difference?: Difference;
  /** The start of each input, as text. */
  readonly preview?: Readonly<Record<string, string>>;
  /** Where it first showed, before shrinking. */
  readonly found?: { readonly shape: Point; readonly tiling: Point };
  /** For the `regressions` option. Absent if its inputs take over a mebibyte. */
  readonly case?: SavedCase;
  /** The file that holds that case, if it was saved or read. */
  readonly file?: string;
}

/** One tiling on one back end. It is `ok` only if the evaluator passed it too. */
export interface TilingResult {
  readonly tiling: Point;
  readonly backend: string;
  readonly ok: boolean;
  readonly cases: number;
  readonly undecided: number;
}

/** What a check covered. */
export interface Coverage {
  readonly cases: number;
  /** Those in which every output was compared bit for bit with the specification's. */
  readonly exact: number;
  /** Those so large that they were checked at sampled outputs. */
  readonly sampled: number;
  /** What the evaluator did, in the family's unit. */
  readonly work: number;
  /** The least and the greatest value of each size, in cases that were decided. */
  readonly sizes: Readonly<Record<string, readonly [number, number]>>;
  /** The greatest of each at which every workgroup ran. */
  readonly whole: Readonly<Record<string, number>>;
  /** The least and the greatest that the family declares. */
  readonly declared: Readonly<Record<string, readonly [number, number]>>;
  /** `possible` leaves out those that the family or every device refuses. In a space too large to go through, it is an upper bound. */
  readonly tilings: { readonly tried: number; readonly possible: number };
  /** Output scalars that were held to a specification or a first tiling, those whose bounds were too wide, and those outside its domain. */
  readonly elements: { readonly decided: number; readonly undecided: number; readonly outside: number };
  /** The distributions of values that were drawn beside the uniform one, in cases that were decided. */
  readonly distributions: readonly string[];
  /** Outputs that the family does not specify, so that they were compared only between tilings and devices. */
  readonly unspecified: readonly string[];
  /** Empty if no kernel uses subgroups. */
  readonly subgroupSizes: readonly number[];
  /** Whether the evaluator also acted as a device that has no subgroups. */
  readonly withoutSubgroups: boolean;
}

/** The result of a check. Later versions add fields. */
export interface Report {
  /** Whether no fault was found. */
  readonly ok: boolean;
  /** `unchecked`: no fault was found, but neither a specification nor a GPU vouched for any result. */
  readonly verdict: 'holds' | 'unchecked' | 'broken';
  /** The verdict in words, with the tilings and the sizes that it covers. */
  readonly headline: string;
  readonly family: string;
  /** Pass it as `seed` to run the same cases again. */
  readonly seed: number;
  readonly devices: readonly { readonly backend: string; readonly name: string; readonly driver: string }[];
  readonly tilings: readonly TilingResult[];
  /** Back ends that were left out, wholly or for a case, and why. */
  readonly skipped: readonly { readonly backend: string; readonly reason: string }[];
  /** Tilings that do not fit a back end, and why. */
  readonly dropped: readonly { readonly tiling: Point; readonly backend: string; readonly reason: string }[];
  /** Cases that a back end could not take though it ran others of that tiling: the first for each, and how many. */
  readonly unfit: readonly {
    readonly tiling: Point;
    readonly shape: Point;
    readonly backend: string;
    readonly reason: string;
    readonly cases: number;
  }[];
  readonly laws: Readonly<Record<Exclude<Law, 'gradient'>, LawCount>> & { readonly gradient?: LawCount };
  readonly coverage: Coverage;
  readonly failures: readonly Failure[];
  readonly warnings: readonly Finding[];
  /** The findings that `accept` names, each with the number of cases that had it. */
  readonly accepted: readonly { readonly finding: Finding; readonly cases: number }[];
}

/** What the page asks of its worker, and what it hears back. Everything here survives `postMessage`. */
import type { Finding, Type } from 'isokernel';
import type { Point, TilingSpace } from '../../src/family/space.js';

export interface Texts {
  readonly shader: string;
  readonly case: string;
}

export type Request =
  | { readonly ask: 'check'; readonly texts: Texts; readonly onGpu: boolean }
  /** One tiling of the last check, in the case at that place in its file. */
  | { readonly ask: 'detail'; readonly case: number; readonly tiling: Point }
  | { readonly ask: 'draft'; readonly shader: string };

/** `unchecked`: no fault was found, but neither `expect` nor a GPU vouched for the results. */
export type Verdict = 'passed' | 'unchecked' | 'failed';

export interface CheckedTiling {
  readonly tiling: Point;
  /** `refused`: it does not fit the GPU. `skipped`: it ran nowhere. */
  readonly state: Verdict | 'refused' | 'skipped';
  /** Why it failed. */
  readonly findings: readonly Finding[];
  /** Where it ran and how long it took, or why not. */
  readonly notes: readonly string[];
  readonly milliseconds: number | undefined;
}

export interface CheckedCase {
  readonly name: string;
  readonly state: Verdict;
  readonly headline: string;
  /** What the headline rests on, and what it leaves out. */
  readonly notes: readonly string[];
  readonly sweep: TilingSpace;
  /** Every point of the sweep. */
  readonly tilings: readonly CheckedTiling[];
  /** Warnings, and failures that belong to no one tiling. */
  readonly findings: readonly Finding[];
}

export interface Checked {
  readonly state: Verdict;
  readonly headline: string;
  readonly cases: readonly CheckedCase[];
}

/** What the laws said of a scalar. A pixel that stands for several scalars shows the greatest. */
export const Mark = { same: 0, expected: 1, unblamed: 2, close: 3, open: 4, wrong: 5 } as const;

/** A buffer as one run left it. */
export interface Column {
  readonly title: string;
  readonly bytes: Uint8Array;
  /** A `Mark` for each scalar, if the laws judged them. */
  readonly marks?: Uint8Array;
  /** What the marks compare it with, or why there are none. */
  readonly caption: string;
}

export interface Shown {
  readonly name: string;
  readonly type: Type;
  /** Whether it started as sentinels, so that a scalar which was not written can be told. */
  readonly hasSentinels: boolean;
  /** The evaluator's, then the GPU's. */
  readonly columns: readonly Column[];
  /** The run that the evaluator's was held to. */
  readonly reference?: Column | undefined;
}

export interface Detail {
  readonly wgsl: string;
  readonly ptx: string;
  readonly outputs: readonly Shown[];
  readonly inputs: readonly Shown[];
}

/** The shader was refused, or the case does not suit it. */
export interface Refusal {
  readonly message: string;
  /** The shader's faults. */
  readonly findings: readonly Finding[];
  /** The line of the case file that is at fault. */
  readonly caseLine?: number | undefined;
}

export type Reply =
  | { readonly tell: 'progress'; readonly phase: string; readonly fraction: number }
  | ({ readonly tell: 'checked' } & Checked)
  | ({ readonly tell: 'detail' } & Detail)
  | ({ readonly tell: 'refused' } & Refusal)
  | { readonly tell: 'drafted'; readonly text: string };

export const shaderFile = 'shader.wgsl';
export const caseFile = 'case.json';

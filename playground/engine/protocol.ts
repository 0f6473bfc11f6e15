/** What the page asks of its worker, and what it hears back. Everything here survives `postMessage`. */
import type { Finding } from 'isokernel';
import type { Report, TuneReport } from 'isokernel/laws';
import type { Point, TilingSpace } from '../../src/family/space.js';

export interface Texts {
  readonly shader: string;
  readonly case: string;
}

export type Request =
  | { readonly ask: 'check'; readonly texts: Texts; readonly onGpu: boolean }
  /** One tiling of the last check. */
  | { readonly ask: 'detail'; readonly tiling: Point }
  | { readonly ask: 'draft'; readonly shader: string };

/** How an element compares with the reference. */
export const Match = { same: 0, close: 1, different: 2 } as const;

/** One writable buffer after one run on the same inputs everywhere. */
export interface Picture {
  readonly buffer: string;
  /** The reference's scalars. */
  readonly values: Float64Array;
  /** A `Match` for each scalar, by back end. */
  readonly matches: Readonly<Record<string, Uint8Array>>;
}

export interface Detail {
  readonly tiling: Point;
  /** The tiling whose outputs on the evaluator the others are compared with. */
  readonly reference: Point;
  readonly wgsl: string;
  readonly ptx: string;
  readonly pictures: readonly Picture[];
  /** Why a back end has no picture. */
  readonly notes: readonly string[];
}

export interface Checked {
  readonly sweep: TilingSpace;
  readonly report: Report & Partial<Pick<TuneReport, 'timings'>>;
  /** Why the GPU was wanted and not used. */
  readonly noGpu?: string;
}

/** The shader was refused, or the case does not suit it. */
export interface Refusal {
  readonly message: string;
  readonly findings: readonly Finding[];
}

export type Reply =
  | { readonly tell: 'progress'; readonly phase: string; readonly fraction: number }
  | ({ readonly tell: 'checked' } & Checked)
  | ({ readonly tell: 'detail' } & Detail)
  | ({ readonly tell: 'refused' } & Refusal)
  | { readonly tell: 'drafted'; readonly text: string };

export const shaderFile = 'shader.wgsl';

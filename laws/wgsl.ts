/** Holds a `.wgsl` file to the three laws. What reads the files is loaded on first use, so a page can import this. */
import type { Point, TilingSpace } from '../src/family/space.js';
import type { CheckOptions } from './options.js';
import type { Report } from './report.js';
import { loadFromDisk } from './run/present.js';

/** Options for checking a `.wgsl` file. They win over its case file. Paths count from the working directory. */
export interface WgslCheckOptions extends Omit<CheckOptions, 'shape' | 'at'> {
  /** The case file, which gives the grid and the buffers. */
  readonly case: string | URL;
  /** Picks one of the file's cases, by name or by number from 1. By default all are checked. */
  readonly only?: string | number;
  /** Values of macros and overrides. */
  readonly defines?: Point;
  /** Lists of values for macros and overrides. Every combination is checked. */
  readonly sweep?: TilingSpace;
  /** Folders for `#include`. */
  readonly include?: readonly (string | URL)[];
  /** The entry point; by default the only compute one, or else `main`. */
  readonly entry?: string;
  /** Its workgroups wait for earlier ones, so it needs forward progress. */
  readonly waitsOnWorkgroups?: boolean;
}

/** A report for each case of a case file. It is `ok` if all of them are. */
export interface WgslReport {
  readonly ok: boolean;
  readonly reports: readonly Report[];
}

/**
 * Runs `check` on a `.wgsl` file, for each case of its case file. It needs Node. It rejects as `check` does, and also
 * for a file that cannot be read, a wrong case file, or a shader that is refused at every tiling.
 */
export const checkWgsl = async (shader: string | URL, options: WgslCheckOptions): Promise<WgslReport> =>
  (await loadFromDisk<{ checkWgsl: typeof checkWgsl }>('check-wgsl')).checkWgsl(shader, options);

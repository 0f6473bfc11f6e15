/** What a check takes from a user's files, whether the command line or a test names them. */
import type { Family } from '../src/family/family.js';
import type { Point } from '../src/family/space.js';
import type { CheckOptions } from './options.js';

/** Bad usage, or an input that cannot be read. The message stands alone. */
export class InputError extends Error {}

/** Where in the user's own code an exception was thrown, if it was. */
export function placeOf(error: unknown): string | undefined {
  const own = new URL('../', import.meta.url).href;
  const frames =
    error instanceof Error ? [...(error.stack ?? '').matchAll(/^\s+at .*?(file:\/\/.*?):(\d+):\d+\)?$/gm)] : [];
  const [, url, line] = frames.find(([, url = '']) => !url.startsWith(own) && !url.includes('/node_modules/')) ?? [];
  return url === undefined ? undefined : `${decodeURIComponent(new URL(url).pathname)}:${line}`;
}

/** The options that say how a shader is read, and for which cases. Repeated ones are lists of their arguments, as they were typed. */
export interface ShaderOptions {
  readonly seed: number;
  /** `--shape m=3,k=4` and `--tiling TILE=8`, parsed. Names that are left out are free. */
  readonly shape: Point;
  readonly tiling: Point;
  readonly case?: string;
  readonly define: readonly string[];
  readonly include: readonly string[];
  readonly sweep: readonly string[];
  readonly entry?: string;
  readonly waitsOnWorkgroups?: true;
}

/** A family to check or tune, with the parts of its shape that are fixed. */
export interface Subject {
  readonly family: Family;
  readonly shape?: Point;
  /** The case file, and whatever else sets this problem apart from others of the same family and shape. */
  readonly problem?: { readonly file: string; readonly details: readonly string[] };
  /** What no check of this family can see, for its report to say. */
  readonly unchecked?: readonly string[];
  /** How many tilings to try, unless --tilings says. */
  readonly tilings?: number;
  /** What a module exports as `options`, or a case file asks for. Flags override it. */
  readonly own?: CheckOptions;
  /** A case from the user's own files, to check and time at besides the drawn ones. */
  readonly at?: { readonly shape: Point; readonly inputs: Readonly<Record<string, Uint8Array>> };
}

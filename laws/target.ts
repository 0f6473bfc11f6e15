/** What a check takes from a user's files, whether the command line or a test names them. */
import { either as E } from 'fp-ts';
import type { Family } from '../src/family/family.js';
import type { Point } from '../src/family/space.js';
import type { CheckOptions } from './options.js';
import type { Report } from './report.js';

/** Bad usage, or an input that cannot be read. The message stands alone. */
export class InputError extends Error {}

export const orThrow = E.getOrElseW((error: Error) => {
  throw error;
});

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
  /** What a module exports as `options`, or a case file asks for. The caller's options override it. */
  readonly own?: CheckOptions;
  /** A case from the user's own files, to check and time at besides the drawn ones. */
  readonly at?: { readonly shape: Point; readonly inputs: Readonly<Record<string, Uint8Array>> };
}

/** The subject's own options under the caller's. Accepted findings add up, and so do the names that are narrowed. */
export const optionsFor = ({ own = {}, shape, at, tilings }: Subject, given: CheckOptions): CheckOptions => ({
  ...own,
  ...Object.fromEntries([{ at, tilings }, given].flatMap(Object.entries).filter(([, value]) => value !== undefined)),
  accept: [...(own.accept ?? []), ...(given.accept ?? [])],
  shape: { ...own.shape, ...shape, ...given.shape },
  tiling: { ...own.tiling, ...given.tiling },
});

/** The report, listing as skipped what the subject left unchecked. */
export const withUnchecked = <R extends Report>({ unchecked = [] }: Subject, report: R): R => ({
  ...report,
  skipped: [...unchecked.map((reason) => ({ backend: 'cpu', reason })), ...report.skipped],
});

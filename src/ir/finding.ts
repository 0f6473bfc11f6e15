/** What the checker, the evaluator and the laws report about a kernel. */
import { placed } from '../free/trace.js';
import type { SourceLocation } from './statement.js';

/** The kinds of finding. The union is open: later versions add members. */
export type FindingKind =
  | 'race'
  | 'out-of-bounds'
  | 'non-finite'
  | 'uninitialized'
  | 'divergence'
  | 'inactive-lane'
  | 'misaligned'
  | 'assertion'
  | 'step-limit'
  | 'spin-wait'
  | 'weak-exchange'
  | 'fast-math'
  | 'invalid'
  | 'unsupported'
  | 'unwritten'
  | 'mismatch';

/** One invocation of a dispatch. */
export interface Invocation {
  readonly workgroup: readonly [number, number, number];
  readonly local: readonly [number, number, number];
}

/** A fault in a kernel. The `message` stands alone, and the other fields repeat it for tools. */
export interface Finding {
  readonly kind: FindingKind;
  readonly message: string;
  /** A warning does not fail a program. */
  readonly warning?: true;
  /** It is known, and was made a warning by an `Acceptance`. */
  readonly accepted?: true;
  /** A NaN was converted to an integer. That differs between devices, even those that keep to IEEE 754. */
  readonly indeterminate?: true;
  readonly at?: SourceLocation;
  /** The other access of a race, or where a bad value came from. */
  readonly related?: SourceLocation;
  /** The binding or variable. */
  readonly buffer?: string;
  readonly index?: number;
  readonly invocations?: readonly Invocation[];
}

/** Names a known finding, by its kind and either of its lines. `file` is the end of a path, and by default any. */
export interface Acceptance {
  readonly kind: FindingKind;
  readonly line: number;
  readonly file?: string;
}

export const showLocation = ({ file, line, column }: SourceLocation): string => `${file}:${line}:${column}`;

/** A finding on one line, led by its place in the source. */
export const showFinding = ({ kind, message, warning, accepted, at }: Finding): string =>
  placed(at, `${kind}${accepted === true ? ' (accepted)' : warning === true ? ' (warning)' : ''}: ${message}`);

/** Why a `Gpu` program failed. Errors are values; they are `Error`s too, so that a rejected promise prints well. */
import { placed } from '../free/trace.js';
import { type Finding, showFinding } from '../ir/finding.js';
import type { SourceLocation } from '../ir/statement.js';

/** The tags of errors that carry nothing but their message and, at times, a `cause`. */
export type PlainErrorTag =
  /** The back end cannot be had here: no WebGPU, or a missing optional package. */
  | 'unavailable'
  | 'no-driver'
  | 'old-driver'
  /** No adapter or card, or none at that ordinal. */
  | 'no-device'
  | 'device-lost'
  | 'out-of-memory'
  /** Over one of the device's limits, which the message names. */
  | 'limit'
  /** A handle was used after its region ended. */
  | 'released'
  | 'wrong-device'
  | 'misaligned'
  | 'out-of-range'
  /** One dispatch or copy would both read and write a buffer through different names. */
  | 'aliasing'
  /** A binding is missing, unknown, or of the wrong type or size. */
  | 'binding'
  | 'invalid-argument'
  | 'unsupported'
  | 'aborted'
  /** The user's own failure, which is the `cause`. */
  | 'failed'
  /** The user's code threw the `cause`. */
  | 'thrown'
  /** The driver refused for a reason that has no tag of its own. */
  | 'driver';

/** `refused` by the checker, refused by the driver's `compile`r, or a `finding` while it ran. */
export type KernelErrorTag = 'refused' | 'compile' | 'finding';

/** A failure, whose message names the cause and the remedy. The union is open: later versions add tags. */
export type GpuError =
  | (Error & { readonly tag: PlainErrorTag })
  | (Error & { readonly tag: KernelErrorTag; readonly findings: readonly Finding[] });

const tagged = <A extends object>(message: string, fields: A, cause?: unknown): Error & A =>
  Object.assign(new Error(message, cause === undefined ? undefined : { cause }), { name: 'GpuError' }, fields);

/** Makes an error, for an interpreter to answer with. */
export const gpuError = (tag: PlainErrorTag, message: string, cause?: unknown): GpuError =>
  tagged(message, { tag }, cause);

export const invalidArgument = (message: string): GpuError => gpuError('invalid-argument', message);

const shown = 10;

/** Makes an error that has findings, as a pass does to refuse a kernel with its line. */
export function kernelError(tag: KernelErrorTag, kernel: string, findings: readonly Finding[]): GpuError {
  const verdict = { refused: 'was refused', compile: 'did not compile', finding: 'has a fault' }[tag];
  const lines = findings.slice(0, shown).map(showFinding);
  if (findings.length > shown) lines.push(`and ${findings.length - shown} more`);
  return tagged(`Kernel "${kernel}" ${verdict}:\n  ${lines.join('\n  ')}`, { tag, findings });
}

/** Whether a caught value is a `GpuError`. */
export const isGpuError = (value: unknown): value is GpuError =>
  value instanceof Error && value.name === 'GpuError' && 'tag' in value;

export const messageOf = (cause: unknown): string =>
  cause instanceof Error ? cause.message : typeof cause === 'object' && cause !== null ? 'see `cause`' : String(cause);

/** A caught value as an error: itself if it is one, or else the cause of a new one. */
export const asGpuError = (tag: PlainErrorTag, cause: unknown): GpuError =>
  isGpuError(cause) ? cause : gpuError(tag, messageOf(cause), cause);

/** An error about the user's arguments, led by the line that gave them. Any other is left as it is. */
export const blamed = <E>(site: SourceLocation, error: E): E | GpuError =>
  !isGpuError(error) || 'findings' in error || site.line === 0
    ? error
    : gpuError(error.tag, placed(site, error.message), error.cause);

export function blaming<A>(site: SourceLocation, check: () => A): A {
  try {
    return check();
  } catch (error) {
    throw blamed(site, error);
  }
}

/** Calls `make` now, and gives what answers with its result or throws its error, so that a program can fail with it later. */
export function eagerly<A>(make: () => A): () => A {
  try {
    const value = make();
    return () => value;
  } catch (error) {
    return () => {
      throw error;
    };
  }
}

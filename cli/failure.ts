/** Exit statuses, and how any failure becomes one of them and a message. A stack trace shows only with ISOKERNEL_DEBUG. */
import { FileError, placeOf } from '../laws/disk/error.js';
import { OptionsError } from '../laws/options.js';
import { FormatError } from '../src/formats/error.js';
import { type GpuError, isGpuError } from '../src/gpu/error.js';
import type { Finding } from '../src/ir/finding.js';
import { InputError } from '../laws/target.js';
import { notify, printJson } from './terminal.js';

export const Status = { fine: 0, fault: 1, usage: 2, missing: 3 } as const;
export type Status = (typeof Status)[keyof typeof Status];

const STATUS_BY_TAG: Partial<Record<GpuError['tag'], Status>> = {
  unavailable: Status.missing,
  'no-driver': Status.missing,
  'old-driver': Status.missing,
  'no-device': Status.missing,
  'invalid-argument': Status.usage,
  binding: Status.usage,
};

/** What a program failed with, where that was not the executor's doing. */
const causeOf = (error: unknown): unknown =>
  isGpuError(error) && (error.tag === 'thrown' || error.tag === 'failed') ? (error.cause ?? error) : error;

export function statusOf(failure: unknown): Status {
  const error = causeOf(failure);
  if ([InputError, FileError, FormatError, OptionsError].some((kind) => error instanceof kind)) return Status.usage;
  return (isGpuError(error) ? STATUS_BY_TAG[error.tag] : undefined) ?? Status.fault;
}

/** The evaluator's remedy for a grid that is too large names options of the library. */
export const withFlags = (message: string): string =>
  message
    .replaceAll('its `dispatchLimit`', 'its limit')
    .replace(/run it on a GPU, or [^.]*`sample`/g, 'name a GPU with --on, or give run a higher --dispatch-limit');

export function describe(failure: unknown): string {
  const error = causeOf(failure);
  if (!(error instanceof Error)) return String(error);
  const place = isGpuError(error) || statusOf(error) === Status.usage ? undefined : placeOf(error);
  return place === undefined ? error.message : `${place}: ${error.message}`;
}

/** A finding with its place at the top level, which is what scripts and editors look for. */
export const findingJson = ({ at, ...rest }: Finding): object => ({
  ...rest,
  file: at?.file ?? '',
  line: at?.line ?? 0,
  column: at?.column ?? 0,
});

export const findingsOf = (failure: unknown): readonly Finding[] => {
  const error = causeOf(failure);
  return isGpuError(error) && 'findings' in error ? error.findings : [];
};

export function reportFailure(failure: unknown, json: boolean): Status {
  const error = withFlags(describe(failure));
  notify(`isokernel: ${error}`);
  if (process.env['ISOKERNEL_DEBUG'] !== undefined) console.error(failure);
  if (json) printJson({ ok: false, error, findings: findingsOf(failure).map(findingJson) });
  return statusOf(failure);
}

/** `isokernel check` and `isokernel tune`: the laws and the tuner over each subject of a target, and their reports. */
import { join, sep } from 'node:path';
import * as laws from '../../laws/index.js';
import { showPoint } from '../../src/family/space.js';
import { executorFor, findBackends } from '../backends.js';
import { findingJson, Status } from '../failure.js';
import { fileError } from '../files.js';
import { abilitiesOf } from '../limits.js';
import type { Options } from '../options.js';
import { InputError, type Subject, type Target } from '../target.js';
import { notify, print, printJson, showProgress } from '../terminal.js';

const PHASES = { check: 'checking', shrink: 'shrinking a failure', time: 'timing' };

async function reportsOf<R extends laws.Report>(
  target: Target,
  options: Options,
  perform: (family: Subject['family'], options: laws.CheckOptions) => Promise<R>,
): Promise<R[]> {
  const subjects = await target.subjects();
  const abilities = await abilitiesOf(options);
  const { present, missing } = await findBackends(options);
  const gpus = present.filter(({ backend }) => backend !== 'cpu');
  if (gpus.length === 0 && options.on === undefined) notify('No GPU is present, so this runs on the evaluator alone.');
  const on = await Promise.all(gpus.map(({ backend }) => executorFor(backend, options)));
  const skipped = missing.map(({ backend, error }) => ({ backend, reason: error.message }));
  const { seed, cases, tiling, assume, subgroupSize } = options;

  const reports: R[] = [];
  for (const { family, shape, at, tilings, own = {} } of subjects) {
    const subgroupSizes = subgroupSize === undefined ? undefined : [subgroupSize];
    const flags = { on, seed, cases, tilings: options.tilings ?? tilings, assume, abilities, at, subgroupSizes };
    const isGiven = ([name, value]: [string, unknown]): boolean =>
      value !== undefined && (name === 'on' || typeof value !== 'object' || Object.keys(value as object).length > 0);
    const report = await perform(family, {
      ...own,
      ...Object.fromEntries(Object.entries(flags).filter(isGiven)),
      shape: { ...own.shape, ...shape },
      tiling: { ...own.tiling, ...tiling },
      onProgress: ({ phase, done, total, tiling: current }) =>
        showProgress(`${family.name}: ${PHASES[phase]} ${done}/${total}  ${showPoint(current)}`),
    });
    const fixed = showPoint({ ...options.shape, ...tiling });
    if (fixed !== '' && report.coverage.cases === 0 && report.failures.some(({ kind }) => kind === 'unfit')) {
      const reason = report.dropped[0]?.reason ?? 'it has no such shape with a possible tiling';
      throw new InputError(`${family.name} cannot run with ${fixed}: ${reason}.`);
    }
    reports.push({ ...report, skipped: [...skipped, ...report.skipped] });
  }
  return reports;
}

function finish<R extends laws.Report>(reports: readonly R[], options: Options, show: (report: R) => string): Status {
  const ok = reports.every((report) => report.ok);
  const failures = reports.flatMap((report) => report.failures);
  // Every target has these at the top, whether it has one report or several.
  const common = {
    ok,
    seed: options.seed,
    tilings: reports.flatMap((report) => report.tilings),
    skipped: reports.flatMap((report) => report.skipped),
    findings: [...failures.flatMap(({ findings }) => findings), ...reports.flatMap(({ warnings }) => warnings)].map(
      findingJson,
    ),
  };
  if (options.json === true)
    printJson(reports.length === 1 ? { ...reports[0], ...common } : { ...common, failures, reports });
  else
    print(
      reports
        .map(show)
        .join('\n\n')
        .replaceAll(` ${join(process.cwd(), sep)}`, ' '),
    );
  return ok ? Status.fine : Status.fault;
}

export const check = async (target: Target, options: Options): Promise<Status> =>
  finish(await reportsOf(target, options, (family, given) => laws.check(family, given)), options, laws.showReport);

export async function tune(target: Target, options: Options): Promise<Status> {
  const { seconds, save: file } = options;
  if (file !== undefined) {
    const { readTuning } = await import('../../laws/files.js');
    await readTuning(file).catch((error: Error) => {
      throw 'errno' in error ? fileError('read', file, error) : new InputError(error.message);
    });
  }
  const reports = await reportsOf(target, options, (family, { shape, at, ...rest }) =>
    // Someone who tunes at a shape wants it timed there, and still wants the edges checked.
    laws.tune(family, {
      ...rest,
      seconds,
      file,
      ...(at === undefined && Object.keys(options.shape).length > 0 ? { at: { shape: options.shape } } : { shape, at }),
    }),
  );
  const saved = (report: laws.TuneReport): string =>
    file === undefined || report.winner === undefined ? '' : `\nSaved to ${file}`;
  return finish(reports, options, (report) => laws.showReport(report) + saved(report));
}

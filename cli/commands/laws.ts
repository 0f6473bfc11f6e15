/** `isokernel check` and `isokernel tune`: the laws and the tuner over each subject of a target, and their reports. */
import * as laws from '../../laws/index.js';
import { type Point, showPoint } from '../../src/family/space.js';
import { executorFor, findBackends } from '../backends.js';
import { findingJson, Status } from '../failure.js';
import { fileError } from '../files.js';
import { abilitiesOf } from '../limits.js';
import type { Options } from '../options.js';
import { InputError, type Subject, type Target } from '../target.js';
import { notify, print, printJson, showProgress, table } from '../terminal.js';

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
  for (const { family, shape, at, tilings } of subjects) {
    const report = await perform(family, {
      ...{ on, seed, cases, tilings: options.tilings ?? tilings, assume, abilities, shape, tiling, at },
      subgroupSizes: subgroupSize === undefined ? undefined : [subgroupSize],
      onProgress: ({ phase, done, total, tiling: current }) =>
        showProgress(`${family.name}: ${PHASES[phase]} ${done}/${total}  ${showPoint(current)}`),
    });
    const fixed = showPoint({ ...options.shape, ...tiling });
    if (fixed !== '' && report.failures.some(({ message }) => message.startsWith('nothing could be run'))) {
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
  else print(reports.map(show).join('\n\n'));
  return ok ? Status.fine : Status.fault;
}

export const check = async (target: Target, options: Options): Promise<Status> =>
  finish(await reportsOf(target, options, (family, given) => laws.check(family, given)), options, laws.showReport);

const ROWS = 8;

function showRate(rate: number, unit: string): string {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(rate) / 3)));
  return `${(rate / 1000 ** power).toPrecision(3)} ${['', 'k', 'M', 'G', 'T'][power]}${unit}/s`;
}

/** Each back end's fastest few and its slowest. What they all have in common is left to the winner's line. */
function showTimings({ timings, untimed, winner, shape, unit }: laws.TuneReport): string {
  if (winner === undefined) return 'No tiling passed, so none was timed.';
  const backends = [...new Set(timings.map(({ backend }) => backend))];
  const shown = backends.flatMap((backend) => {
    const own = timings.filter((timing) => timing.backend === backend);
    return own
      .map((timing, index) => ({ ...timing, rank: index + 1 }))
      .filter(({ rank }) => rank < ROWS || rank === own.length);
  });
  const varies = (name: string): boolean => shown.some(({ tiling }) => tiling[name] !== winner.tiling[name]);
  const names = Object.keys(winner.tiling).filter(varies);
  const cells = (tiling: Point): string[] => names.map((name) => String(tiling[name]));
  const rows = shown.map(({ rank, backend, milliseconds, rate, tiling }) => [
    String(rank),
    backend,
    milliseconds.toFixed(3),
    showRate(rate, unit),
    ...cells(tiling),
  ]);
  const place = Object.keys(shape).length === 0 ? '' : ` at ${showPoint(shape)}`;
  const more = untimed.length === 0 ? '' : `; --seconds would give time for ${untimed.length} more`;
  return [
    `Timed ${timings.length}${place}${more}`,
    table([['#', 'on', 'ms', 'rate', ...names], ...rows], '  '),
    `Winner on ${winner.backend}, at ${showRate(winner.rate, unit)}: ${showPoint(winner.tiling) || 'the only tiling'}`,
  ].join('\n');
}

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
  return finish(reports, options, (report) => `${laws.showReport(report)}\n\n${showTimings(report)}${saved(report)}`);
}

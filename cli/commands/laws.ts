/** `isokernel check` and `isokernel tune`: the laws and the tuner over each subject of a target, and their reports. */
import { dirname, join, relative, sep } from 'node:path';
import { isStream } from '../../laws/disk/write.js';
import { assertTuningFile } from '../../laws/disk/stored.js';
import * as laws from '../../laws/index.js';
import { writableIn } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import { type Point, showPoint } from '../../src/family/space.js';
import { executorFor, findBackends } from '../backends.js';
import { findingJson, reportFailure, Status, withFlags } from '../failure.js';
import { destinationFor, isStdout } from '../files.js';
import { abilitiesOf } from '../limits.js';
import type { Options } from '../options.js';
import { InputError, optionsFor, type Subject, withUnchecked } from '../../laws/target.js';
import type { Target } from '../target.js';
import { notify, print, printJson, showProgress } from '../terminal.js';
import { noSuch } from '../../laws/case-file/field.js';

const PHASES = { check: 'checking', shrink: 'shrinking a failure', time: 'timing' };

/** The family, with the accuracy that --ulps asks of its outputs. */
function withUlps(family: Family, ulps: Point | undefined): Family {
  if (ulps === undefined) return family;
  return {
    ...family,
    buffers(shape) {
      const buffers = family.buffers(shape);
      const outputs = writableIn(buffers);
      const names = outputs.map(([name]) => name);
      const stray = Object.keys(ulps).find((name) => !names.includes(name));
      if (stray !== undefined) throw new InputError(`--ulps: in ${family.name} ${noSuch('output', stray, names)}.`);
      const asked = outputs.filter(([name]) => Object.hasOwn(ulps, name));
      return {
        ...buffers,
        ...Object.fromEntries(asked.map(([name, each]) => [name, { ...each, ulps: Number(ulps[name]) }])),
      };
    },
  };
}

async function reportsOf<R extends laws.Report>(
  target: Target,
  options: Options,
  perform: (subject: Subject, options: laws.CheckOptions) => Promise<R>,
): Promise<R[]> {
  const subjects = await target.subjects();
  const limited = abilitiesOf(options);
  const abilities = Object.keys(limited).length > 0 ? limited : undefined;
  const { present, missing } = await findBackends(options);
  const gpus = present.filter(({ backend }) => backend !== 'cpu');
  if (gpus.length === 0 && options.on === undefined) notify('No GPU is present, so this runs on the evaluator alone.');
  const on = await Promise.all(gpus.map(({ backend }) => executorFor(backend, options)));
  const skipped = missing.map(({ backend, error }) => ({ backend, reason: error.message }));
  const { seed, cases, budget, nonFinite, accept, tiling, tilings, assume, subgroupSize } = options;
  const subgroupSizes = subgroupSize === undefined ? undefined : [subgroupSize];
  const flags = { on, seed, cases, budget, nonFinite, accept, tiling, tilings, assume, abilities, subgroupSizes };

  const reports: R[] = [];
  for (const subject of subjects) {
    const family = withUlps(subject.family, options.ulps);
    const onProgress = ({ phase, done, total, tiling: current }: laws.Progress): void =>
      showProgress(`${family.name}: ${PHASES[phase]} ${done}/${total}  ${showPoint(current)}`);
    const given = optionsFor(subject, { ...flags, onProgress });
    const report = withUnchecked(subject, await perform({ ...subject, family }, given));
    const fixed = showPoint({ ...options.shape, ...tiling });
    if (fixed !== '' && report.coverage.cases === 0 && report.failures.some(({ kind }) => kind === 'unfit')) {
      const reason = report.dropped[0]?.reason ?? 'it has no such shape with a possible tiling';
      throw new InputError(`${family.name} cannot run with ${fixed}: ${reason}.`);
    }
    reports.push({ ...report, skipped: [...skipped, ...report.skipped] });
  }
  return reports;
}

/** `unsaved` is why a file could not be written, which is no reason to drop the reports. */
function finish<R extends laws.Report>(
  reports: readonly R[],
  options: Options,
  show: (report: R) => string,
  unsaved?: Error,
): Status {
  const ok = unsaved === undefined && reports.every((report) => report.ok);
  const failures = reports.flatMap((report) => report.failures);
  // Every target has these at the top, whether it has one report or several.
  const common = {
    ok,
    verdict:
      (['broken', 'unchecked'] as const).find((worst) => reports.some(({ verdict }) => verdict === worst)) ?? 'holds',
    error: unsaved?.message,
    seed: options.seed,
    tilings: reports.flatMap((report) => report.tilings),
    skipped: reports.flatMap((report) => report.skipped),
    findings: [...failures.flatMap(({ findings }) => findings), ...reports.flatMap(({ warnings }) => warnings)].map(
      findingJson,
    ),
  };
  if (options.json === true)
    printJson(reports.length === 1 ? { ...reports[0], ...common } : { ...common, failures, reports });
  else {
    const text = reports.map((report) => withFlags(show(report))).join('\n\n');
    print(text.replaceAll(` ${join(process.cwd(), sep)}`, ' '));
  }
  if (unsaved !== undefined) return (reportFailure(unsaved, false), Status.usage);
  return ok ? Status.fine : Status.fault;
}

export async function check(target: Target, options: Options): Promise<Status> {
  const reports = await reportsOf(target, options, ({ family }, given) =>
    laws.check(family, { ...given, grad: options.grad ?? given.grad }),
  );
  return finish(reports, options, laws.showReport);
}

/** The case file's path counts from the tuning file, so that it is the same wherever the command is run. */
const labelOf = ({ problem }: Subject, folder: string): string | undefined =>
  problem && [relative(folder, problem.file).replaceAll(sep, '/'), ...problem.details].join(' ');

export async function tune(target: Target, options: Options): Promise<Status> {
  const { seconds, save } = options;
  // A pipe or a device has no winners to add to, so it gets a tuning file of these alone.
  const stream =
    save !== undefined && (isStdout(save) || isStream(save))
      ? destinationFor('--save', save, options.json === true)
      : undefined;
  const file = stream === undefined ? save : undefined;
  if (file !== undefined) assertTuningFile(file);
  const unsaved = new Map<laws.TuneReport['winners'], Error>();
  const reports = await reportsOf(target, options, (subject, { shape, at, grad: _, ...rest }) =>
    laws
      .tune(subject.family, {
        ...rest,
        seconds,
        file,
        label: labelOf(subject, dirname(file ?? '.')),
        onWait: notify,
        // Someone who tunes at a shape wants it timed there, and still wants the edges checked.
        ...(at === undefined && Object.keys(options.shape).length > 0
          ? { at: { shape: options.shape } }
          : { shape, at }),
      })
      .catch((error: unknown) => {
        if (!(error instanceof laws.UnsavedError)) throw error;
        unsaved.set(error.report.winners, error);
        return error.report;
      }),
  );
  const winners = reports.flatMap((report) => report.winners);
  await stream
    ?.write(`${JSON.stringify({ version: 1, winners }, undefined, 2)}\n`)
    .catch((error: Error) => unsaved.set(winners, error));
  const saved = (report: laws.TuneReport): string =>
    file === undefined || report.winner === undefined || unsaved.has(report.winners) ? '' : `\nSaved to ${file}`;
  return finish(reports, options, (report) => laws.showReport(report) + saved(report), [...unsaved.values()][0]);
}

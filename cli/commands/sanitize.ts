/** `isokernel sanitize`: runs a command whose Node processes hand over their dispatches, and checks those here. */
import { mkdirSync, mkdtempSync, existsSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { isAbsolute, join, relative, sep } from 'node:path';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { findDawn, noAdapterError } from '../../interpreters/dawn/gpu.js';
import { ensureAdapter } from '../../interpreters/dawn/install.js';
import { fileError } from '../../laws/disk/error.js';
import { input } from '../../laws/disk/inputs.js';
import { readJson } from '../../laws/disk/read.js';
import { assertWritable, destinationOf, writeWhole } from '../../laws/disk/write.js';
import { InputError } from '../../laws/target.js';
import { checker } from '../../sanitize/check/checker.js';
import { sanitizing } from '../../sanitize/node/inherit.js';
import { capturesIn, readCounts, type Settings, settingsName } from '../../sanitize/node/spool.js';
import { decodeBaseline, encodeBaseline, type Entry, matchBaseline } from '../../sanitize/report/baseline.js';
import { type Fault, Ledger, type Subject } from '../../sanitize/report/ledger.js';
import type { SanitizerReport } from '../../sanitize/report/report.js';
import { sarifOf } from '../../sanitize/report/sarif.js';
import { savedCase } from '../../sanitize/report/saved-case.js';
import { showSanitizerReport } from '../../sanitize/report/show.js';
import { type Child, startChild } from '../child.js';
import { describe, Status } from '../failure.js';
import { destinationFor, isStdout } from '../files.js';
import { cleaningUpOnInterrupt } from '../interrupt.js';
import type { Options } from '../options.js';
import { notify, printJson, showProgress } from '../terminal.js';

function baselineOf({ baseline: path, updateBaseline, report }: Options): Entry[] {
  if (path === undefined) {
    if (updateBaseline) throw new InputError('--update-baseline needs --baseline FILE.');
    return [];
  }
  if (updateBaseline) assertWritable(path);
  if (existsSync(path)) return decodeBaseline(readJson(input(path)));
  if (!updateBaseline) throw new InputError(`There is no baseline at ${path}. Add --update-baseline to make it.`);
  if (report !== undefined && destinationOf(report) === destinationOf(path))
    throw new InputError('--report and --baseline name one file.');
  return [];
}

function uriOf(file: string): string {
  if (/^\w{2,}:\/\//.test(file)) return file;
  const path = relative('.', file);
  return path.startsWith('..') || isAbsolute(path)
    ? pathToFileURL(file).href
    : path.split(sep).map(encodeURIComponent).join('/');
}

function textOf(path: string, report: SanitizerReport, { faults }: Ledger): string {
  const { version } = createRequire(import.meta.url)('isokernel/package.json') as { version: string };
  const value = /\.sarif(\.json)?$/i.test(path)
    ? sarifOf(report, { version, uriOf, texts: faults.map(({ text }) => text) })
    : report;
  return `${JSON.stringify(value, null, 2)}\n`;
}

async function save(folder: string, fault: Fault, subject: Subject): Promise<void> {
  const files = savedCase(fault.finding, subject).map(([name, contents]) => [join(folder, name), contents] as const);
  try {
    mkdirSync(folder, { recursive: true });
  } catch (error) {
    throw fileError('write', folder, error);
  }
  for (const [path, contents] of files) await writeWhole(path, contents);
  fault.finding = { ...fault.finding, saved: files[0]?.[0] };
}

/** Checks what the command hands over, while it runs and then until none is left. */
async function follow(
  child: Child,
  folder: string,
  sink: ReturnType<typeof checker>,
  afterEach: () => Promise<void>,
): Promise<void> {
  for (let isLast = false; !isLast; await setTimeout(isLast ? 0 : 20)) {
    isLast = child.status !== undefined;
    for (const capture of capturesIn(folder)) {
      if (child.status !== undefined) showProgress(`Checking ${capture.shader.name}`);
      if (child.isInterrupted) sink.count(capture.shader.name, 'checking was interrupted', 1);
      else sink.take(capture);
      await afterEach();
      await setImmediate();
    }
  }
  readCounts(folder, sink.count);
}

export async function sanitize(command: readonly string[], options: Options): Promise<number> {
  const { report: reportPath, save: saveFolder, json = false, updateBaseline = false, budget = 1 } = options;
  const baseline = baselineOf(options);
  // Any word of the command may name a file that it reads, such as its script.
  for (const word of command) input(word);
  const destination = reportPath === undefined ? undefined : destinationFor('--report', reportPath, json);
  if (saveFolder !== undefined)
    assertWritable(saveFolder === '' ? '' : join(saveFolder, 'case.json'), { parents: true });
  const dawn = await (options.install ? cleaningUpOnInterrupt(() => ensureAdapter(notify)) : findDawn());
  if (dawn._tag === 'Left') throw noAdapterError(dawn.left);

  const failures = new Set<string>();
  const tried = (writing: Promise<void> | undefined): Promise<unknown> =>
    Promise.resolve(writing).catch((error: unknown) => failures.add(describe(error)));
  const unsaved: [Fault, Subject][] = [];
  const ledger = new Ledger((fault, subject) => unsaved.push([fault, subject]));
  async function saveNew(): Promise<void> {
    for (const [fault, subject] of unsaved.splice(0))
      if (saveFolder !== undefined && !matchBaseline(ledger.findings, baseline).has(fault.finding))
        await tried(save(saveFolder, fault, subject));
  }

  const folder = mkdtempSync(join(tmpdir(), 'isokernel-sanitize-'));
  const { loaders, manifest } = dawn.right;
  const settings: Settings = { folder, reader: process.pid, budget: String(budget), loaders };
  const driver = manifest === undefined ? {} : { VK_DRIVER_FILES: manifest };
  const environment = sanitizing({ ...process.env, [settingsName]: JSON.stringify(settings), ...driver }, {});
  let child: Child | undefined;
  try {
    child = await startChild(command, environment, json || (reportPath !== undefined && isStdout(reportPath)));
    await follow(child, folder, checker(ledger, options), saveNew);
  } finally {
    child?.release();
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  }

  // A run that failed may have stopped short of known findings, which the baseline would then lose.
  const updates = updateBaseline && child.status === 0 && !child.isInterrupted;
  if (updates) await tried(writeWhole(options.baseline as string, encodeBaseline(ledger.report([]), baseline)));
  const report = ledger.report(updates ? ledger.findings.filter(({ warning }) => warning !== true) : baseline);
  notify(showSanitizerReport(report));
  if (updateBaseline && !updates)
    notify('isokernel: the baseline is left as it was, since the command did not succeed.');
  await tried(destination?.write(textOf(reportPath as string, report, ledger)));
  for (const failure of failures) notify(`isokernel: ${failure}`);
  const unwritten = failures.size === 0 ? {} : { ok: false, error: [...failures].join(' ') };
  if (json) printJson({ ...report, status: child.status, ...unwritten });
  return failures.size > 0 ? Status.usage : report.ok ? (child.status as number) : Status.fault;
}

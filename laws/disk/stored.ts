/** The laws' files: saved cases and the tuning file. Only Node loads this, and only when a path is given. */
import { createHash } from 'node:crypto';
import { lstatSync } from 'node:fs';
import { mkdir, readdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { applyEdits, modify } from 'jsonc-parser';
import { type Tuning, tuningFault } from '../../src/family/tuned.js';
import { FormatError } from '../../src/formats/error.js';
import { type JsonFile, jsonFileOf, placeIn } from '../../src/formats/json.js';
import { FileError, fileError, isMissing } from './error.js';
import { jsonIn } from './inputs.js';
import { readJson, readText } from './read.js';
import { assertWritable, destinationOf, isStream, writeWhole } from './write.js';
import type { SavedCase } from '../report.js';

const textOf = (value: unknown): string => `${JSON.stringify(value, undefined, 2)}\n`;

export async function readCases(directory: string): Promise<{ file: string; saved: SavedCase }[]> {
  const names = await readdir(directory).catch((error: unknown) =>
    isMissing(error) ? [] : Promise.reject(fileError('read', directory, error)),
  );
  // macOS leaves "._name" beside each file on other systems' disks, and editors hide their locks likewise.
  const files = names.filter((name) => /^[^.].*\.json$/is.test(name)).map((name) => join(directory, name));
  return files.sort().map((file) => {
    try {
      const saved = readJson(file).value as Partial<SavedCase> | null;
      if (typeof saved?.family !== 'string') throw new FormatError('it names no family.');
      return { file, saved: saved as SavedCase };
    } catch (cause) {
      throw cause instanceof FormatError
        ? new FormatError(`${file} is not a saved case: ${cause.message}`, { cause })
        : cause;
    }
  });
}

async function makeFolderFor(file: string): Promise<void> {
  assertWritable(file, { parents: true });
  await mkdir(dirname(destinationOf(file)), { recursive: true }).catch((error: unknown) =>
    Promise.reject(fileError('write', file, error)),
  );
}

/** Gives the file's path. Its name comes from its contents, so saving a case twice makes one file. */
export async function writeCase(directory: string, saved: SavedCase): Promise<string> {
  const digest = createHash('sha256').update(JSON.stringify(saved)).digest('hex').slice(0, 10);
  const file = join(directory, `${saved.family.replace(/[^\w-]+/g, '_').slice(-100)}-${digest}.json`);
  await makeFolderFor(file);
  await writeWhole(file, textOf(saved));
  return file;
}

function tuningOf(json: JsonFile): Tuning {
  const fault = tuningFault(json.value);
  if (fault !== undefined) throw new FormatError(`${placeIn(json, fault.path)}: ${fault.message}.`);
  return json.value as Tuning;
}

/** A missing file is an empty one. A damaged one is an error, and is never written over. */
function readTuning(file: string): { text: string; tuning: Tuning } {
  try {
    const json = jsonFileOf(readText(file), file);
    return { text: json.text, tuning: tuningOf(json) };
  } catch (cause) {
    const tuning: Tuning = { version: 1, winners: [] };
    if (isMissing(cause)) return { text: textOf(tuning), tuning };
    if (!(cause instanceof FormatError)) throw cause;
    throw new FormatError(
      `The tuning file ${file} cannot be used: ${cause.message} It is left as it is: mend it or move it.`,
      { cause },
    );
  }
}

/** The winners of a file that must be there. */
export const tuningIn = (file: string): Tuning => tuningOf(jsonIn(file));

/** Throws now what `updateTuning` would throw after the timing. */
export function assertTuningFile(file: string): void {
  if (isStream(file)) throw new FileError(`Cannot add winners to ${file}: it is a pipe or a device, not a file.`);
  assertWritable(file, { parents: true });
  readTuning(file);
  const lockName = `${destinationOf(file)}.lock`;
  if (lstatSync(lockName, { throwIfNoEntry: false })?.isDirectory() === false)
    throw new FileError(`Cannot lock ${file}: a tuner's lock is a folder, and ${lockName} is a file. Move it away.`);
}

/** A lock is held only to compare and write, so one as old as this belongs to a process that died. */
const STALE_MS = 5000;

async function lock(file: string, onWait: (message: string) => void): Promise<() => Promise<void>> {
  // Loading it installs signal handlers, which would hold Ctrl-C back during the evaluator's long dispatches.
  const { default: lockfile } = await import('proper-lockfile');
  const pause = 50;
  for (let waited = 0; ; waited += pause) {
    try {
      return await lockfile.lock(file, { realpath: false, stale: STALE_MS, onCompromised: () => undefined });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ELOCKED') throw fileError('write', `${file}.lock`, error);
    }
    if (waited === 500) onWait(`Waiting for the lock ${file}.lock. A dead tuner's expires in ${STALE_MS / 1000} s.`);
    if (waited > 3 * STALE_MS)
      throw new FileError(`Cannot write ${file}: it stays locked. If no tuner is running, remove ${file}.lock.`);
    await sleep(pause);
  }
}

/**
 * Sets each winner that `change` replaces or appends, and keeps the rest of the text, with its comments. It is a
 * compare-and-swap, tried again if another tuner wrote meanwhile, so that tuners in other processes lose nothing.
 */
export async function updateTuning(
  path: string,
  change: (tuning: Tuning) => Promise<Tuning>,
  onWait: (message: string) => void = () => undefined,
): Promise<void> {
  await makeFolderFor(path);
  // Tuners that reach the file by different links must take the same lock.
  const file = destinationOf(path);
  const formattingOptions = { insertSpaces: true, tabSize: 2 };
  for (;;) {
    const { text, tuning } = readTuning(path);
    const changed = (await change(tuning)).winners.reduce(
      (edited, winner, index) =>
        winner === tuning.winners[index]
          ? edited
          : applyEdits(edited, modify(edited, ['winners', index], winner, { formattingOptions })),
      text,
    );
    const release = await lock(file, onWait);
    try {
      if (readTuning(path).text === text) return await writeWhole(path, changed);
    } finally {
      await release().catch(() => undefined);
    }
  }
}

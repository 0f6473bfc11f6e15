/** The laws' files: saved cases and the tuning file. Only Node loads this, and only when a path is given. */
import { createHash, randomUUID } from 'node:crypto';
import { mkdir, open, readdir, readFile, realpath, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import lockfile from 'proper-lockfile';
import { decodeTuning, type Tuning } from '../src/family/tuned.js';
import { messageOf } from '../src/gpu/error.js';
import type { SavedCase } from './report.js';

const orIfMissing =
  <A>(fallback: A) =>
  (cause: unknown): A => {
    if ((cause as NodeJS.ErrnoException).code === 'ENOENT') return fallback;
    throw cause;
  };

const parse = (text: string): unknown => JSON.parse(text.replace(/^\uFEFF/, ''));

/** A reader sees the old contents or the new, never a part, even if the process or the machine dies meanwhile. */
async function writeAtomically(file: string, value: unknown): Promise<void> {
  const temporary = `${file}.${randomUUID()}.tmp`;
  try {
    const handle = await open(temporary, 'wx');
    await handle
      .writeFile(`${JSON.stringify(value, undefined, 2)}\n`)
      .then(() => handle.sync())
      .finally(() => handle.close());
    await rename(temporary, file);
  } finally {
    await rm(temporary, { force: true });
  }
}

export async function readCases(directory: string): Promise<{ file: string; saved: SavedCase }[]> {
  const names = await readdir(directory).catch(orIfMissing<string[]>([]));
  const files = names.filter((name) => name.endsWith('.json')).map((name) => join(directory, name));
  const read = async (file: string): Promise<{ file: string; saved: SavedCase }> => {
    try {
      const saved = parse(await readFile(file, 'utf8')) as Partial<SavedCase> | null;
      if (typeof saved?.family !== 'string') throw new TypeError('it names no family');
      return { file, saved: saved as SavedCase };
    } catch (cause) {
      throw new TypeError(`${file} is not a saved case: ${messageOf(cause)}.`, { cause });
    }
  };
  return Promise.all(files.sort().map(read));
}

/** Gives the file's path. Its name comes from its contents, so saving a case twice makes one file. */
export async function writeCase(directory: string, saved: SavedCase): Promise<string> {
  const digest = createHash('sha256').update(JSON.stringify(saved)).digest('hex').slice(0, 10);
  const file = join(directory, `${saved.family.replace(/[^\w-]+/g, '_')}-${digest}.json`);
  await mkdir(directory, { recursive: true });
  await writeAtomically(file, saved);
  return file;
}

/** A missing file is an empty one. A damaged one is an error, and is never written over. */
export async function readTuning(file: string): Promise<Tuning> {
  const text = await readFile(file, 'utf8').catch(orIfMissing(undefined));
  if (text === undefined) return { version: 1, winners: [] };
  try {
    const tuning = decodeTuning(parse(text));
    if (tuning._tag === 'Left') throw new TypeError(tuning.left);
    return tuning.right;
  } catch (cause) {
    throw new TypeError(
      `The tuning file ${file} cannot be used: ${messageOf(cause)}. It is left as it is: mend it or move it.`,
      { cause },
    );
  }
}

/** Reads, changes and writes the file under a lock, so that tuners in other processes lose nothing. */
export async function updateTuning(path: string, change: (tuning: Tuning) => Promise<Tuning>): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  // Renaming over a link would replace the link, and lock another name than other tuners do.
  const file = await realpath(path).catch(orIfMissing(path));
  const release = await lockfile.lock(file, {
    realpath: false,
    stale: 30_000,
    retries: { retries: 600, factor: 1, minTimeout: 100 },
  });
  try {
    await writeAtomically(file, await change(await readTuning(file)));
  } finally {
    await release();
  }
}

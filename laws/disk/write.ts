/**
 * Writing files: the one place, for the laws and for the command line. A file is replaced whole or left as it was, and
 * keeps its mode, its owner and any link that leads to it. A pipe or a device is written to, never replaced.
 */
import { randomInt } from 'node:crypto';
import {
  accessSync,
  constants,
  existsSync,
  lstatSync,
  readlinkSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, sep } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { fileError, isMissing } from './error.js';

/** Whether it is a pipe, a device, or another name for a descriptor that is open already. */
export function isStream(path: string): boolean {
  const status = existsSync(path) ? statSync(path) : undefined;
  if (status === undefined || status.isDirectory()) return false;
  return !status.isFile() || /^\/(dev\/(fd\/\d+|std(out|err))|proc\/\w+\/fd\/\d+)$/.test(path);
}

/** Where a path leads, though nothing may be there yet: a link to a missing file names that file. */
export function destinationOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    // The system finds nothing at "absent/../file". Cancelling the two would reach a file that no check has seen.
    if (!isMissing(error) || dirname(path) === path || basename(path) === '..') throw error;
    const folder = destinationOf(dirname(path));
    if (lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() !== true) return join(folder, basename(path));
    const target = readlinkSync(path);
    return destinationOf(isAbsolute(target) ? target : folder + sep + target);
  }
}

function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Throws now what a write would throw after the work is done. With `parents`, missing folders count as made. */
export function assertWritable(path: string, { parents = false } = {}): void {
  try {
    if (path === '') throw new Error('the path is empty');
    const exists = existsSync(path);
    if (path.endsWith('/') || path.endsWith(sep) || basename(path) === '.' || (exists && statSync(path).isDirectory()))
      throw new Error('it names a folder. Name a file in it');
    // Renaming would get past a file's own protection.
    if (exists && !isWritable(path)) throw new Error('it is read-only');
    if (isStream(path)) return;
    if (exists && !isWritable(dirname(destinationOf(path))))
      throw new Error('its folder is not writable, and a file is replaced by renaming another over it');
    let first = destinationOf(path);
    while (parents && !existsSync(dirname(first))) first = dirname(first);
    // Permissions do not tell of quotas or of folders such as /proc, so try. The name is as long as a temporary file's.
    const probe = `${first}.${randomInt(10 ** 9, 10 ** 10)}`;
    writeFileSync(probe, '', { flag: 'wx' });
    rmSync(probe);
  } catch (error) {
    throw fileError('write', path, error);
  }
}

export async function writeWhole(path: string, contents: Uint8Array | string): Promise<void> {
  // With no listener but its own, the library would end the process at a limit on file size, and the results with it.
  const carryOn = (): void => undefined;
  process.on('SIGXFSZ', carryOn);
  try {
    if (isStream(path)) return await writeFile(path, contents, { flag: 'a' });
    // Given the contents, the library makes one system call, and takes a short write to a full disk for success.
    await writeFileAtomic(destinationOf(path), '', { tmpfileCreated: (temporary) => writeFile(temporary, contents) });
  } catch (error) {
    throw fileError('write', path, error);
  } finally {
    process.off('SIGXFSZ', carryOn);
  }
}

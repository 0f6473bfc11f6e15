/**
 * The few C library calls that Node lacks and a quiet Dawn needs. They come through `koffi`, which is optional:
 * without it everything still runs, and the drivers' warnings show.
 */
import { closeSync, fstatSync, openSync } from 'node:fs';
import { devNull } from 'node:os';

export interface Libc {
  readonly dup: (descriptor: number) => number;
  readonly dup2: (from: number, to: number) => number;
  readonly setenv: (name: string, value: string, overwrite: number) => number;
}

const LIBRARIES: Partial<Record<NodeJS.Platform, string>> = { linux: 'libc.so.6', darwin: 'libSystem.B.dylib' };

async function load(): Promise<Libc | undefined> {
  const name = LIBRARIES[process.platform];
  if (name === undefined) return undefined;
  try {
    const library = (await import('koffi')).default.load(name);
    return {
      dup: library.func('int dup(int)'),
      dup2: library.func('int dup2(int, int)'),
      setenv: library.func('int setenv(const char *, const char *, int)'),
    };
  } catch {
    return undefined;
  }
}

let loaded: Promise<Libc | undefined> | undefined;
export const loadLibc = (): Promise<Libc | undefined> => (loaded ??= load());

const STDERR = 2;

/** Runs a synchronous call with what native code writes to stderr discarded. ISOKERNEL_DEBUG keeps it. */
export function quietly<A>(libc: Libc | undefined, call: () => A): A {
  if (libc === undefined || process.env['ISOKERNEL_DEBUG'] !== undefined) return call();
  const saved = libc.dup(STDERR);
  if (saved < 0) return call();
  const sink = openSync(devNull, 'w');
  // Another thread may be in here too. Restoring what it put in place would silence the process for good.
  const alreadyQuiet = fstatSync(saved).rdev === fstatSync(sink).rdev;
  try {
    if (!alreadyQuiet) libc.dup2(sink, STDERR);
    return call();
  } finally {
    if (!alreadyQuiet) libc.dup2(saved, STDERR);
    closeSync(saved);
    closeSync(sink);
  }
}

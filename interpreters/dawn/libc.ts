/**
 * The few C library calls that Node lacks and a quiet Dawn needs. They come through `koffi`, which is optional:
 * without it everything still runs, and Dawn's and the drivers' warnings show.
 */
import { constants } from 'node:fs';
import { devNull } from 'node:os';
import { isMainThread } from 'node:worker_threads';
import { importKoffi } from '../native/koffi.js';

/** Descriptors are opened and closed here too, since Deno's `node:fs` knows only those that it made. */
export interface Libc {
  readonly open: (path: string, flags: number) => number;
  readonly close: (descriptor: number) => number;
  readonly dup: (descriptor: number) => number;
  readonly dup2: (from: number, to: number) => number;
  readonly fflush: (stream: null) => number;
  readonly setenv: (name: string, value: string, overwrite: number) => number;
  readonly dlopen: (path: string, flags: number) => unknown;
  readonly unsetenv: (name: string) => number;
}

const LIBRARIES: Partial<Record<NodeJS.Platform, string>> = { linux: 'libc.so.6', darwin: 'libSystem.B.dylib' };

async function load(): Promise<Libc | undefined> {
  const name = LIBRARIES[process.platform];
  if (name === undefined) return undefined;
  try {
    const library = (await importKoffi()).load(name);
    return {
      open: library.func('int open(const char *, int)'),
      close: library.func('int close(int)'),
      dup: library.func('int dup(int)'),
      dup2: library.func('int dup2(int, int)'),
      fflush: library.func('int fflush(void *)'),
      setenv: library.func('int setenv(const char *, const char *, int)'),
      dlopen: library.func('void *dlopen(const char *, int)'),
      unsetenv: library.func('int unsetenv(const char *)'),
    };
  } catch {
    return undefined;
  }
}

let loaded: Promise<Libc | undefined> | undefined;
export const loadLibc = (): Promise<Libc | undefined> => (loaded ??= load());

const [STDOUT, STDERR] = [1, 2];

/**
 * Runs a synchronous call with what native code prints discarded, unless ISOKERNEL_DEBUG is set. A worker leaves the
 * streams alone: they are the whole process's, and the main thread's own output would be lost.
 */
export function quietly<A>(libc: Libc | undefined, call: () => A): A {
  if (libc === undefined || !isMainThread || process.env['ISOKERNEL_DEBUG'] !== undefined) return call();
  const sink = libc.open(devNull, constants.O_WRONLY);
  if (sink < 0) return call();
  const streams = [STDOUT, STDERR]
    .map((stream) => ({ stream, saved: libc.dup(stream) }))
    .filter(({ saved }) => saved >= 0);
  libc.fflush(null);
  for (const { stream } of streams) libc.dup2(sink, stream);
  try {
    return call();
  } finally {
    libc.fflush(null);
    for (const { stream, saved } of streams) {
      libc.dup2(saved, stream);
      libc.close(saved);
    }
    libc.close(sink);
  }
}

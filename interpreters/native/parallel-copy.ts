/**
 * A `memcpy` that several threads share, since one core copies at a fraction of the bus's speed. The caller copies a part
 * too and returns when all are done, so no array can change or be detached under a thread. The threads start with the
 * first request, sleep between copies, and do not keep the process alive.
 */
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import type { Koffi } from './koffi.js';

export type Copy = (to: bigint, from: bigint, size: number) => void;

const parts = Math.min(4, availableParallelism());
const [starting, idle, busy] = [0, 1, 2];
const spinMilliseconds = 0.2;
const libc = { win32: 'msvcrt.dll', darwin: 'libSystem.B.dylib' }[process.platform as string] ?? 'libc.so.6';
const signature = 'void memcpy(uint64_t, uint64_t, size_t)';

/** As text, so that it needs no file beside a bundle, and no loader. */
const threadSource = `
  const { koffi, state, task } = require('node:worker_threads').workerData;
  const memcpy = require(koffi).load('${libc}').func('${signature}');
  for (;;) {
    Atomics.store(state, 0, ${idle});
    Atomics.notify(state, 0);
    while (Atomics.load(state, 0) === ${idle}) Atomics.wait(state, 0, ${idle});
    memcpy(...task);
  }`;

interface Thread {
  readonly state: Int32Array;
  /** The arguments of its next `memcpy`. */
  readonly task: BigUint64Array;
}

/** One that cannot start stays `starting`, and then nothing is copied this way. */
function startThread(): Thread {
  const thread = {
    state: new Int32Array(new SharedArrayBuffer(4)),
    task: new BigUint64Array(new SharedArrayBuffer(24)),
  };
  try {
    const workerData = { ...thread, koffi: createRequire(import.meta.url).resolve('koffi') };
    // The program's own preloads and loaders are not wanted there.
    new Worker(threadSource, { eval: true, execArgv: [], env: {}, workerData }).on('error', () => undefined).unref();
  } catch {
    // As above.
  }
  return thread;
}

function copyOn(threads: readonly Thread[], memcpy: Copy): Copy {
  return (to, from, size) => {
    const share = 64 * Math.floor(size / parts / 64);
    for (const [i, { state, task }] of threads.entries()) {
      task.set([to + BigInt(i * share), from + BigInt(i * share), BigInt(share)]);
      Atomics.store(state, 0, busy);
      Atomics.notify(state, 0);
    }
    const given = threads.length * share;
    memcpy(to + BigInt(given), from + BigInt(given), size - given);
    // The parts are equal, so the wait is mostly shorter than a sleep. If not, a thread may be waiting for this core.
    const patience = performance.now() + spinMilliseconds;
    for (const { state } of threads)
      while (Atomics.load(state, 0) === busy) if (performance.now() > patience) Atomics.wait(state, 0, busy);
  };
}

let threads: readonly Thread[] | undefined;
let copy: Copy | undefined;

/** Undefined until the threads are running, and for good on a machine with one core. */
export function parallelCopy(koffi: Koffi): Copy | undefined {
  if (parts === 1) return undefined;
  threads ??= Array.from({ length: parts - 1 }, startThread);
  if (threads.some(({ state }) => Atomics.load(state, 0) === starting)) return undefined;
  return (copy ??= copyOn(threads, koffi.load(libc).func(signature)));
}

/** Below `least` bytes, waking the threads costs what they save. They are started once a device has moved `inAll` in larger copies. */
const [least, inAll] = [2 ** 22, 2 ** 25];

/** For one device: given the size of each transfer, it answers with the threads' copy where that pays. */
export function copyWherePaying(koffi: Koffi): (size: number) => Copy | undefined {
  let moved = 0;
  return (size) => (size >= least && (moved += size) >= inAll ? parallelCopy(koffi) : undefined);
}

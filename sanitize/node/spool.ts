/**
 * The folder through which a command's threads hand their dispatches to `isokernel sanitize`. All writing is synchronous,
 * so what a thread has read back outlives it however it ends. Each capture is a file, which the reader removes. Each
 * thread's counts are one file of lines, which are rewritten in place.
 */
import { randomUUID } from 'node:crypto';
import { existsSync, openSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { type Capture, mostNamed, otherShaders, type Sink } from '../capture/capture.js';

/** What a command's processes are told, as JSON in this environment variable. */
export const settingsName = 'ISOKERNEL_SANITIZE';

export interface Settings {
  readonly folder: string;
  /** The process that reads the folder. */
  readonly reader: number;
  /** As text, since it may be infinite. */
  readonly budget: string;
  readonly loaders: readonly string[];
}

/** A thread that is this many bytes ahead of the reader waits. A file takes at least a block. */
const [mostAhead, block] = [2 ** 28, 2 ** 16];

const countWidth = 16;

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

export function spoolWriter({ folder, reader }: Settings): Sink {
  const prefix = join(folder, randomUUID());
  const lines = new Map<string, { readonly position: number; count: number }>();
  const ahead: { readonly path: string; readonly size: number }[] = [];
  let [written, aheadBytes, length] = [0, 0, 0];
  let descriptor: number | undefined;

  function count(shader: string, reason: string, dispatches: number): void {
    const named = JSON.stringify([shader, reason]);
    const key = lines.has(named) || lines.size < mostNamed ? named : JSON.stringify([otherShaders, reason]);
    const known = lines.get(key);
    const line = known ?? { position: length, count: 0 };
    const text = `${String((line.count += dispatches)).padEnd(countWidth)}${key}\n`;
    if (known === undefined) length += Buffer.byteLength(text);
    lines.set(key, line);
    try {
      writeSync((descriptor ??= openSync(`${prefix}.counts`, 'w')), text, line.position);
    } catch {
      // The reader has gone, and the program carries on without it.
    }
  }

  function waitForReader(): void {
    const never = new Int32Array(new SharedArrayBuffer(4));
    for (let oldest; aheadBytes > mostAhead && (oldest = ahead.shift()) !== undefined; aheadBytes -= oldest.size)
      while (existsSync(oldest.path) && isRunning(reader)) Atomics.wait(never, 0, 0, 10);
  }

  function take(capture: Capture): void {
    const path = `${prefix}-${String(written++).padStart(12, '0')}.capture`;
    try {
      waitForReader();
      if (!isRunning(reader)) return;
      const bytes = serialize(capture);
      writeFileSync(`${path}.part`, bytes);
      renameSync(`${path}.part`, path);
      aheadBytes += bytes.length + block;
      ahead.push({ path, size: bytes.length + block });
    } catch (error) {
      rmSync(`${path}.part`, { force: true });
      count(
        capture.shader.name,
        `it could not be written to the temporary folder: ${String((error as NodeJS.ErrnoException).code)}`,
        1,
      );
    }
  }

  return { take, count };
}

const filesIn = (folder: string, extension: string): string[] =>
  readdirSync(folder)
    .filter((name) => name.endsWith(extension))
    .sort()
    .map((name) => join(folder, name));

/** The captures that are there now, each thread's in order. */
export function* capturesIn(folder: string): Generator<Capture> {
  for (const path of filesIn(folder, '.capture')) {
    const bytes = readFileSync(path);
    rmSync(path);
    yield deserialize(bytes) as Capture;
  }
}

/** For when the writers have ended. */
export function readCounts(folder: string, count: Sink['count']): void {
  for (const path of filesIn(folder, '.counts'))
    for (const line of readFileSync(path, 'utf8').split('\n').slice(0, -1))
      count(...(JSON.parse(line.slice(countWidth)) as [string, string]), Number(line.slice(0, countWidth)));
}

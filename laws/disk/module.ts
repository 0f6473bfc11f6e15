/** Loads a user's module, in TypeScript or JavaScript, and notes each file that it imports as an input. */
import { realpath, stat } from 'node:fs/promises';
import { createRequire, register } from 'node:module';
import { pathToFileURL } from 'node:url';
import { MessageChannel, receiveMessageOnPort } from 'node:worker_threads';
import { isGpuError } from '../../src/gpu/error.js';
import { InputError } from '../target.js';
import { fileError, placeOf } from './error.js';
import { input } from './inputs.js';

/** The hooks run in a thread of their own, and send here the path of each file that they load. */
const { port1: loaded, port2: port } = new MessageChannel();
let isRegistered = false;

function noteImports(): void {
  for (let next; (next = receiveMessageOnPort(loaded)) !== undefined;) input(next.message as string);
  Object.keys(createRequire(import.meta.url).cache).forEach(input);
}

export async function importModule(path: string): Promise<Record<string, unknown>> {
  const file = await realpath(path).catch((error: unknown) => Promise.reject(fileError('read', path, error)));
  if ((await stat(file)).isDirectory()) throw new InputError(`${path} is a folder, not a module.`);
  if (!isRegistered) register('./hooks.js', import.meta.url, { data: port, transferList: [port] });
  isRegistered = true;
  try {
    return (await import(pathToFileURL(file).href)) as Record<string, unknown>;
  } catch (error) {
    // A kernel that is refused as it is built is a fault in the kernel, not an unreadable file.
    if (isGpuError(error)) throw error;
    const reason = [placeOf(error) ?? [], error instanceof Error ? error.message : String(error)].flat().join(': ');
    throw new InputError(`Cannot load ${path}: ${reason}`, { cause: error });
  } finally {
    noteImports();
  }
}

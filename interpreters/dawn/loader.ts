/** Loads a Vulkan loader that is not the system's. */
import { constants } from 'node:os';
import type { Libc } from './libc.js';

/** Linux's flag that keeps a library loaded after it is closed. Node does not name it. */
const RTLD_NODELETE = 0x1000;

/** Dawn asks for the loader by its bare name, which finds one that is already in the process. */
export function preload(libc: Libc | undefined, loader: string): void {
  const flags = constants.dlopen.RTLD_NOW | RTLD_NODELETE;
  try {
    // The process.dlopen of Deno and Bun ignores the flags.
    if (libc === undefined) process.dlopen({ exports: {} }, loader, flags);
    else libc.dlopen(loader, flags);
  } catch {
    // Node objects that it is no addon, and leaves it loaded. If it did fail, there will be no adapter.
  }
}

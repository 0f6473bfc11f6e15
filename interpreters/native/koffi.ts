/** Imports `koffi`, the optional package through which back ends call C. Its settings are fixed by the first library loaded. */

export type Koffi = typeof import('koffi');

/** koffi gives each call a stack of its own, and one on another thread 128 KiB. A compiler expects what a thread has. */
export const roomyStack = 8 * 2 ** 20;

export async function importKoffi(): Promise<Koffi> {
  const koffi = await import('koffi');
  try {
    if ((koffi.config().async_stack_size ?? 0) < roomyStack)
      koffi.config({ sync_stack_size: roomyStack, async_stack_size: roomyStack });
  } catch {
    // Some other code has loaded a library, and its settings stand.
  }
  return koffi;
}

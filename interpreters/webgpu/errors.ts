/** WebGPU reports most errors to a stack of scopes, not to the caller. This gives them back to the call that made them. */
import { gpuError, type GpuError, type PlainErrorTag } from '../../src/gpu/error.js';

const tagOf = (message: string): PlainErrorTag =>
  /is associated with/.test(message) ? 'wrong-device' : /destroyed/.test(message) ? 'released' : 'driver';

/** Deno gives a message for validation errors alone. */
const detailOf = ({ message = 'The implementation gave no reason.' }: Partial<GPUError>): string => message.trim();

/**
 * Runs `action` at once. The promise rejects with a `GpuError` if the device objected to it. Nothing is awaited while
 * the scopes are open, so other users of the device neither see our errors nor give us theirs.
 */
export function scoped<A>(device: GPUDevice, action: () => A): { readonly value: A; readonly verdict: Promise<void> } {
  const filters = ['out-of-memory', 'internal', 'validation'] as const;
  for (const filter of filters) device.pushErrorScope(filter);
  // A lost device may refuse to pop, and the loss is reported by itself.
  const pop = (): Promise<(GPUError | null)[]> =>
    Promise.all(filters.map(() => device.popErrorScope().catch(() => null)));
  let value: A;
  try {
    value = action();
  } catch (cause) {
    void pop();
    throw cause;
  }
  const verdict = pop().then(([invalid, internal, memory]) => {
    if (memory != null) throw outOfMemory(detailOf(memory));
    const error = internal ?? invalid;
    if (error != null) throw gpuError(tagOf(detailOf(error)), `WebGPU refused: ${detailOf(error)}`);
  });
  return { value, verdict };
}

const outOfMemory = (detail: string): GpuError =>
  gpuError('out-of-memory', `The device is out of memory. Free some buffers, or split the data. ${detail}`);

/** The result of `action`, once the device has accepted it. */
export async function checked<A>(device: GPUDevice, action: () => A): Promise<A> {
  const { value, verdict } = scoped(device, action);
  await verdict;
  return value;
}

export const deviceLost = (detail: string): GpuError =>
  gpuError('device-lost', `The device was lost, with all that it held. Open a new one. ${detail}`.trim());

/** Keeps the start of what the host wrote to each buffer, so that a bad position or table is found without waiting for the device. */
import type { BufferHandle, BufferRange } from '../command.js';

const mostBytes = 2 ** 13;
const starts = new WeakMap<BufferHandle, Uint8Array>();

export function noteWrite(buffer: BufferHandle, offset: number, bytes: Uint8Array): void {
  if (offset >= mostBytes) return;
  let start = starts.get(buffer);
  if (start === undefined) starts.set(buffer, (start = new Uint8Array(Math.min(mostBytes, buffer.size))));
  start.set(bytes.subarray(0, start.length - offset), offset);
}

/**
 * What the host last wrote to a buffer's `range`, within the buffer's first 8 KiB, without waiting for the device. It is
 * a hint for checking arguments, since a kernel may have changed those bytes. Do not change them.
 */
export const lastWritten = ({ buffer, offset, size }: BufferRange): Uint8Array =>
  (starts.get(buffer) ?? new Uint8Array()).subarray(offset, offset + size);

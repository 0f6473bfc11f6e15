/**
 * What the host last wrote to the start of each buffer. It lets a library kernel find a bad position or table without
 * waiting for the device. It is only a hint: a dispatch, a copy or a clear may have changed those bytes since.
 */
import type { BufferHandle, BufferRange } from '../command.js';

const mostBytes = 2 ** 13;
const starts = new WeakMap<BufferHandle, Uint8Array>();

export function noteWrite(buffer: BufferHandle, offset: number, bytes: Uint8Array): void {
  if (offset >= mostBytes) return;
  let start = starts.get(buffer);
  if (start === undefined) starts.set(buffer, (start = new Uint8Array(Math.min(mostBytes, buffer.size))));
  start.set(bytes.subarray(0, start.length - offset), offset);
}

/** A copy of as many of a range's first bytes as are remembered. */
export const lastWritten = ({ buffer, offset, size }: BufferRange): ArrayBuffer =>
  (starts.get(buffer) ?? new Uint8Array()).slice(offset, offset + size).buffer;

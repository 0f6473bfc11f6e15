/** What differentiating a program must know of memory: which ranges a command touches, sets of ranges, and scratch buffers. */
import {
  array,
  type ArrayType,
  type BufferHandle,
  type BufferRange,
  type Device,
  type DeviceBuffer,
  type GpuBlock,
  type GpuF,
  u32,
} from '../../../src/index.js';
import type { Bound } from '../../ir/index.js';
import { boundLike, fill, isWritable, overlap, rangesIn } from '../run/ranges.js';

export const wholeOf = (buffer: BufferHandle): BufferRange => ({ kind: 'range', buffer, offset: 0, size: buffer.size });

export const nameOf = ({ label }: { readonly label?: string }): string =>
  label === undefined ? 'a buffer' : `the buffer "${label}"`;

/** The command on other ranges. */
export function mapRanges(command: GpuF, f: (range: BufferRange, isWritten: boolean) => BufferRange): GpuF {
  switch (command.tag) {
    case 'Dispatch': {
      const bindings = command.bindings.map((bound, index): Bound => {
        const slot = command.pipeline.bindings?.[index];
        const ranges = rangesIn(bound).map((range) => f(range, slot === undefined || isWritable(slot)));
        return boundLike(bound, ranges);
      });
      const { workgroups } = command;
      return { ...command, bindings, workgroups: 'buffer' in workgroups ? f(workgroups, false) : workgroups };
    }
    case 'CopyBuffer':
      return { ...command, from: f(command.from, false), to: f(command.to, true) };
    case 'ClearBuffer':
      return { ...command, range: f(command.range, true) };
    case 'WriteBuffer':
    case 'ReadBuffer': {
      const size = command.tag === 'ReadBuffer' ? command.size : command.bytes.length;
      const own = { ...wholeOf(command.buffer), offset: command.offset, size };
      const { buffer, offset } = f(own, command.tag === 'WriteBuffer');
      return { ...command, buffer, offset };
    }
    case 'ExposeBuffer':
      return { ...command, buffer: f(wholeOf(command.buffer), true).buffer };
    default:
      return command;
  }
}

export function usesOf(command: GpuF): { readonly range: BufferRange; readonly isWritten: boolean }[] {
  const uses: ReturnType<typeof usesOf> = [];
  mapRanges(command, (range, isWritten) => (uses.push({ range, isWritten }), range));
  return uses;
}

/** The caller may change its arrays once a command has answered. */
export const withOwnBytes = (command: GpuF): GpuF =>
  command.tag === 'WriteBuffer'
    ? { ...command, bytes: Uint8Array.from(command.bytes) }
    : command.tag === 'Dispatch'
      ? {
          ...command,
          bindings: command.bindings.map((each) =>
            each.kind === 'inline' ? { ...each, bytes: Uint8Array.from(each.bytes) } : each,
          ),
        }
      : command;

/** A set of bytes. */
export class RangeSet {
  private readonly parts = new Map<BufferHandle, readonly BufferRange[]>();

  meets(range: BufferRange): boolean {
    return this.parts.get(range.buffer)?.some((part) => overlap(part, range)) === true;
  }

  add(range: BufferRange): void {
    this.remove(range);
    this.parts.set(range.buffer, [...(this.parts.get(range.buffer) ?? []), range]);
  }

  remove(range: BufferRange): void {
    const end = range.offset + range.size;
    const sides = (part: BufferRange): BufferRange[] => [
      { ...part, size: range.offset - part.offset },
      { ...part, offset: end, size: part.offset + part.size - end },
    ];
    const cut = (this.parts.get(range.buffer) ?? []).flatMap((part) => (overlap(part, range) ? sides(part) : part));
    const left = cut.filter(({ size }) => size > 0);
    this.parts.set(range.buffer, left);
  }
}

export type Words = DeviceBuffer<ArrayType<'u32'>>;

/**
 * Scratch buffers, which are used again once they are given back. A recording frees nothing until it ends, so only this
 * bounds its memory. They belong to the region that takes them, which must be that of the whole differentiation.
 */
export class Pool {
  private readonly made = new Map<BufferHandle, Words>();
  private readonly idle = new Map<number, Words[]>();

  constructor(readonly device: Device) {}

  *take(bytes: number, contents: 'zeros' | 'anything'): GpuBlock<Words> {
    const words = Math.ceil(bytes / 4);
    const buffer = this.idle.get(words)?.pop() ?? (yield* this.device.scratch(array(u32), words));
    if (contents === 'zeros') yield* fill(this.device, buffer.range, 0);
    this.made.set(buffer.range.buffer, buffer);
    return buffer;
  }

  /** False if the buffer is none of its own. */
  giveBack(handle: BufferHandle): boolean {
    const buffer = this.made.get(handle);
    if (buffer !== undefined) this.idle.set(buffer.length, [...(this.idle.get(buffer.length) ?? []), buffer]);
    return this.made.delete(handle);
  }
}

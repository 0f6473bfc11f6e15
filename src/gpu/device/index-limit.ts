/**
 * Checks on the host that a buffer's indices are below a limit, before a dispatch and before each replay of it. It
 * looks at what the host last wrote, and waits for the device only to confirm a fault.
 */
import { defer, mapResult, pure } from '../../free/free.js';
import type { ArrayType } from '../../types/type.js';
import type { DeviceBuffer } from './buffer.js';
import type { BufferRange, Recordable } from '../command.js';
import type { GpuError } from '../error.js';
import { lastWritten } from './last-written.js';
import { attempt, type Gpu } from '../program.js';
import { usesOf } from '../executor/validate.js';

/** What must hold of a view's values, and the error for one that is too large. */
export interface IndexLimit {
  readonly indices: DeviceBuffer<ArrayType<'u32'>>;
  readonly limit: number;
  readonly fault: (at: number, value: number) => GpuError;
}

/** A limit that carries its check, so that a page which sets none does not load that code. */
export interface Demand extends IndexLimit {
  readonly check: () => Gpu<void>;
}

/** By the view's own range, which a dispatch carries into a recording. */
const limits = new WeakMap<BufferRange, Demand>();

/** Whether all that the host is known to have written is below the limit. */
export function seemsBelow({ range }: IndexLimit['indices'], limit: number): boolean {
  const { buffer, byteOffset, length } = lastWritten(range);
  return new Uint32Array(buffer, byteOffset, length >> 2).every((value) => value < limit);
}

/** `indices` must be a view that was made for this limit alone. */
export const demandBelow = (demand: IndexLimit): Gpu<void> =>
  defer(() => {
    const { indices, limit, fault } = demand;
    limits.set(indices.range, { indices, limit, fault, check: () => demandBelow(demand) });
    if (seemsBelow(indices, limit)) return pure(undefined);
    // A recording cannot read, and is checked when it is replayed.
    return mapResult(attempt(indices.read()), (read) => {
      const values = read._tag === 'Left' ? [] : read.right;
      const at = values.findIndex((value) => value >= limit);
      if (at >= 0) throw fault(at, values[at] as number);
    });
  });

/** The limits to check before these commands run: each once, and none on a buffer that they write themselves. */
export function limitsIn(commands: readonly Recordable[]): Demand[] {
  const uses = commands.flatMap(usesOf);
  const written = new Set(uses.filter(({ writes }) => writes).map(({ resource }) => resource));
  const kept: Demand[] = [];
  for (const { range } of uses) {
    const own = range && limits.get(range);
    if (range === undefined || own === undefined || written.has(range.buffer)) continue;
    const covers = ({ indices: { range: other }, limit }: IndexLimit): boolean =>
      other.buffer === range.buffer && other.offset === range.offset && other.size >= range.size && limit <= own.limit;
    if (!kept.some(covers)) kept.push(own);
  }
  return kept;
}

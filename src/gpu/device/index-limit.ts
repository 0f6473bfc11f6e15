/**
 * Checks on the host that a buffer's indices are below a limit, before a dispatch and before each replay of it. It
 * looks at what the host last wrote, and waits for the device only to confirm a fault.
 */
import { defer } from '../../free/free.js';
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

/** `indices` must be a view that was made for this limit alone. */
export const demandBelow = (demand: IndexLimit): Gpu<void> =>
  defer(function* () {
    const { indices, limit, fault } = demand;
    limits.set(indices.range, { ...demand, check: () => demandBelow(demand) });
    const written = lastWritten(indices.range);
    if (new Uint32Array(written.buffer, written.byteOffset, written.length >> 2).every((value) => value < limit))
      return;
    // A recording cannot read, and is checked when it is replayed.
    const read = yield* attempt(indices.read());
    if (read._tag === 'Left') return;
    const at = read.right.findIndex((value) => value >= limit);
    if (at >= 0) throw fault(at, read.right[at] as number);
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

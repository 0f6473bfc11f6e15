/**
 * A layer may take several dispatches, and then no one of them has all of its buffers. So the rule that holds for a dispatch
 * is checked for the whole call, and a call that is refused for one token is refused for any number.
 */
import { type DeviceBuffer, gpuError } from '../../index.js';
import type { Layer } from './plan.js';

/** A hook's argument may also be a host value or a texture. */
const isBuffer = (value: unknown): boolean => (value as Partial<DeviceBuffer> | undefined)?.range?.kind === 'range';

const overlap = ({ range: a }: DeviceBuffer, { range: b }: DeviceBuffer): boolean =>
  a.offset < b.offset + b.size && b.offset < a.offset + a.size;

export function demandNoAliasing({ x, gain, parts, given }: Layer): void {
  const own = parts.flatMap(({ matrices }) => matrices.flatMap(({ w, bias }) => Object.entries({ weights: w, bias })));
  const hooked = new Map(parts.flatMap(({ hook }) => Object.entries(hook.bindings)));
  const uses = [
    ...[...Object.entries({ x, gain }), ...own].map(([name, buffer]) => ({ name, buffer, writes: false })),
    ...[...hooked].map(([name, binding]) => ({
      name,
      buffer: given[name],
      writes: 'access' in binding && binding.access !== 'read',
    })),
  ].filter((use): use is typeof use & { buffer: DeviceBuffer } => isBuffer(use.buffer));
  for (const writer of uses.filter(({ writes }) => writes)) {
    const other = uses.find(
      ({ buffer, writes }, i) =>
        uses[i] !== writer &&
        buffer.range.buffer === writer.buffer.range.buffer &&
        (!writes || overlap(buffer, writer.buffer)),
    );
    if (other !== undefined)
      throw gpuError(
        'aliasing',
        `One buffer is written as "${writer.name}" and ${other.writes ? 'written' : 'read'} as "${other.name}". Use two of them.`,
      );
  }
}

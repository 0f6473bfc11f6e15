/** The tiling of kernels whose invocations work alone: only the workgroup's size is left to choose. */
import { type Abilities, array } from '../../index.js';
import type { Floats } from '../common/arguments.js';
import { countsFault, invocationsFault } from '../common/limits.js';
import { packetType, type PacketWidth } from '../common/packet.js';

/** How many invocations a workgroup has. */
export interface FlatTiling {
  readonly invocations: number;
}

export const flatFamily = {
  tiling: { invocations: [128, 32, 64, 256] },
  impossible: (_: unknown, { invocations }: FlatTiling, { limits }: Abilities): string | undefined =>
    countsFault({ invocations }) ?? invocationsFault(invocations, limits),
} as const;

/** Buffers of f32, each bound as packets. */
export const asPackets = (buffers: Readonly<Record<string, Floats>>, width: PacketWidth): object =>
  Object.fromEntries(Object.entries(buffers).map(([name, buffer]) => [name, buffer.as(array(packetType(width)))]));

/** The tiling of kernels whose invocations work alone: only the workgroup's size is left to choose. */
import type { Abilities } from '../../index.js';
import { countsFault, invocationsFault } from '../common/limits.js';

/** How many invocations a workgroup has. */
export interface FlatTiling {
  readonly invocations: number;
}

export const flatFamily = {
  tiling: { invocations: [128, 32, 64, 256] },
  impossible: (_: unknown, { invocations }: FlatTiling, { limits }: Abilities): string | undefined =>
    countsFault({ invocations }) ?? invocationsFault(invocations, limits),
} as const;

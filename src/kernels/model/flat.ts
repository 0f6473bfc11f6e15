/** The tiling of kernels whose invocations work alone: only the workgroup's size is left to choose. */
import type { Abilities } from '../../index.js';

/** How many invocations a workgroup has. */
export interface FlatTiling {
  readonly invocations: number;
}

export const flatFamily = {
  tiling: { invocations: [128, 32, 64, 256] },
  impossible: (_: unknown, { invocations }: FlatTiling, { limits }: Abilities): string | undefined =>
    Number.isInteger(invocations) && invocations >= 1 && invocations <= limits.invocations
      ? undefined
      : `invocations must be a whole number from 1 to the device's limit, ${limits.invocations}`,
} as const;

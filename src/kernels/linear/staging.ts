/** How the method `staged` lays out its tiles and divides them among subgroups, and which of its tilings a device can run. */
import { type Abilities, f16, f32 } from '../../index.js';
import { memoryFault } from '../common/limits.js';

/** The bytes of room for the codebooks of a kernel's matrices. */
export const CODEBOOKS = 512;

/** The weights of a row that an invocation has in workgroup memory, in all stages together. */
export const PORTION = 32;

/** The halves from one row of a tile to the next. The padding frees a fragment's loads of bank conflicts. */
export const pitchOf = ({ slices, stages }: { slices: number; stages: number }): number =>
  (slices * PORTION) / stages + 8;

type StagedTiling = Readonly<Record<'invocations' | 'rows' | 'tokens' | 'piece' | 'slices', number>>;

/** How many subgroups divide a tile's rows, its tokens and its columns, and how many tokens a fragment has. */
export interface Division {
  readonly down: number;
  readonly across: number;
  readonly along: number;
  readonly width: number;
}

const hasWidth = (width: number, { matrices }: Abilities): boolean =>
  matrices.some(({ input, result, n }) => input === f16 && result === f32 && width % n === 0);

/** The most sums that an invocation takes on by dividing the columns. */
const SUMS = 32;

/** A subgroup's sums are as many and as square as they can be, since it loads a fragment for each of their sides. */
export function divisionOf({ invocations, rows, tokens, slices }: StagedTiling, abilities: Abilities): Division {
  const groups = invocations / (abilities.subgroupSize?.min ?? 32);
  const odd = rows / (rows & -rows);
  const along = Math.max(1, Math.min(groups / odd, slices, (SUMS * invocations) / rows / tokens));
  let [down, across] = [odd, 1];
  while (down * across * along < groups)
    if (rows / down >= Math.max(32, tokens / across)) down *= 2;
    else across *= 2;
  // Narrow fragments halve the memory that the sums leave through.
  const isNarrow = tokens / across === 8 || (tokens <= 32 && hasWidth(8, abilities));
  return { down, across, along, width: isNarrow ? 8 : 16 };
}

function bytesOf(tiling: StagedTiling, stages: number, abilities: Abilities): number {
  const [{ rows, tokens, slices }, { down, across, along, width }] = [tiling, divisionOf(tiling, abilities)];
  return 2 * stages * (rows + tokens) * pitchOf({ slices, stages }) + 64 * width * down * across * along + CODEBOOKS;
}

/** Double buffering overlaps decoding with the products. It pays where those are long and the subgroups are many. */
export const stagedStages = (tiling: StagedTiling, abilities: Abilities): 1 | 2 =>
  tiling.tokens >= 32 && tiling.slices === 4 && bytesOf(tiling, 2, abilities) <= abilities.limits.workgroupMemory
    ? 2
    : 1;

const isPowerOfTwo = (count: number): boolean => count >= 1 && Number.isInteger(Math.log2(count));

export function stagedFault(tiling: StagedTiling, abilities: Abilities): string | undefined {
  const { invocations, rows, tokens, piece, slices } = tiling;
  if (![piece / PORTION, tokens / 8].every(isPowerOfTwo))
    return 'piece must be a power of two from 32, and tokens one from 8';
  if (invocations % 32 !== 0 || rows % 16 !== 0) return 'invocations must be a multiple of 32, and rows of 16';
  const { subgroupSize } = abilities;
  if (subgroupSize === undefined || subgroupSize.min !== subgroupSize.max) return 'it needs subgroups of one size';
  if (![2, 4, 8].includes(slices)) return 'slices must be 2, 4 or 8';
  if (!isPowerOfTwo((rows * slices) / invocations))
    return 'rows times slices must be the invocations, times a power of two';
  const { across, along, width } = divisionOf(tiling, abilities);
  if (tokens < 8 * across) return 'it has more subgroups than fragments';
  if (!hasWidth(width, abilities)) return `the device has no fragments of ${width} tokens`;
  const words = (rows * tokens * along + ((rows + tokens) * piece * slices) / 2) / invocations;
  if (words > 208) return `each invocation would hold ${words} words, and the most are 208`;
  return memoryFault(bytesOf(tiling, 1, abilities), abilities.limits);
}

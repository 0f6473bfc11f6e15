/** The strided grid of a kernel whose elements are independent: each invocation takes a few, a workgroup's width apart. */
import { type Abilities, type Exp, localIndex, workgroupId } from '../../index.js';
import { plus, times } from '../common/packet.js';
import { tileFault, tileShortlist, type PrimitiveTiling, tileTilings } from './tile.js';

/** An invocation's indices. Several loads in flight at once are what keeps a GPU's memory busy. */
export const stridedIndices = ({ invocations, rounds }: PrimitiveTiling): Exp<'u32'>[] =>
  times(rounds, (round) => plus(workgroupId.x.mul(invocations * rounds).add(localIndex), round * invocations));

export const stridedGrid = (
  length: number,
  { invocations, rounds }: PrimitiveTiling,
): { readonly workgroups: number } => ({
  workgroups: Math.ceil(length / (invocations * rounds)),
});

/** The part of a family that says how it is tiled, if that is by a `PrimitiveTiling` along its `length`. */
export const tiledAlongLength = {
  tiling: tileTilings,
  impossible: (_: unknown, tiling: PrimitiveTiling, abilities: Abilities): string | undefined =>
    tileFault(tiling, abilities),
  shortlist: (_: unknown, abilities: Abilities): PrimitiveTiling[] => tileShortlist(abilities),
  tiles: (_: unknown, { invocations, rounds }: PrimitiveTiling): { length: number[] } => ({
    length: [invocations * rounds, 4 * invocations * rounds],
  }),
};

/** A primitive that takes a `PrimitiveTiling`. */
export interface Tiled {
  /** Whatever it leaves out is picked for the device. */
  readonly tiling?: Partial<PrimitiveTiling> | undefined;
}

export const typicalLength = ({ software }: Abilities): number => (software ? 2 ** 18 : 2 ** 24);

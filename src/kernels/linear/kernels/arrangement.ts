/**
 * The order in which a product on matrix hardware takes k. An invocation decodes whole pieces of weights, which are not
 * the columns that it holds of a left factor; but the order of a sum is free, so the activations are permuted to match.
 */
import type { BlockType } from '../../../formats/index.js';
import type { TileMethod } from '../../../index.js';
import type { Index } from '../../common/packet.js';
import type { LinearTiling } from '../tiling.js';
import { firstColumn, offsetAt, offsetsOf } from './pieces.js';

/** How the columns of one step are dealt to the invocations that share a row. */
export interface Arrangement {
  readonly run: number;
  readonly sharers: number;
  /** The columns of a piece, from its first. */
  readonly offsets: readonly number[];
  /** How many pieces an invocation takes of a row. */
  readonly pieces: number;
  /** A step's products. An invocation's runs go to them in turn, so that one load of activations serves them all. */
  readonly slices: number;
}

export function arrangementOf(
  { held }: TileMethod,
  weights: BlockType,
  k: number,
  { piece, slices }: LinearTiling,
): Arrangement {
  const [offsets, { run = 1, sharers = 1 }] = [offsetsOf(weights, k, piece), held ?? {}];
  const neighbours = offsets[7] === 7 ? 8 : 4;
  return { run, sharers, offsets, pieces: piece / offsets.length, slices: Math.min(slices, neighbours / run) };
}

export const depthOf = ({ sharers, offsets, pieces }: Arrangement): number => sharers * offsets.length * pieces;

/** The column of `x` that belongs at a column of a step, whose slices lie side by side. */
export function sourceColumn(arrangement: Arrangement, step: Index, column: Index): Index {
  const { run, sharers, offsets, pieces, slices } = arrangement;
  const width = depthOf(arrangement) / slices;
  const turn = column.rem(width).div(run * sharers);
  const sharer = column.div(run).rem(sharers);
  const own = turn.mul(slices).add(column.div(width)).mul(run).add(column.rem(run));
  const within = firstColumn(own.div(offsets.length).mul(sharers).add(sharer), offsets).add(offsetAt(own, offsets));
  return firstColumn(step.mul(pieces * sharers), offsets).add(within);
}

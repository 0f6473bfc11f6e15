/** The sizes at which kernels go wrong: the least, either side of a tile, whole tiles, primes, and one that is long. */
import { rangeOf, type Size } from '../../src/family/space.js';
import { roundUp } from '../../src/types/layout.js';
import { below, type Random, stratified } from '../random.js';

/** `only` names the one size that is long, or that is 0. `large` is for GPUs alone. */
export type SizeClass =
  | 'ragged'
  | 'wide'
  | 'aligned'
  | 'whole'
  | 'ones'
  | 'short'
  | 'edges'
  | 'large'
  | { readonly only: string; readonly is: 'long' | 'empty' };

/** The tile that work comes in. A longer one, such as a scan's second level, only adds edges. */
export const mainTile = (lengths: readonly number[] = []): number =>
  Math.max(1, ...lengths.filter((length) => length <= 8192));

const primes = [2, 3, 5, 7, 13, 17, 31, 37, 67, 127, 131, 257, 521, 1031];

interface Axis {
  readonly name: string;
  readonly size: Size;
  readonly lengths: readonly number[];
}

interface Draw {
  readonly random: Random;
  /** Consecutive turns with one seed go through all the edges. */
  readonly turn: number;
  readonly seed: number;
}

/** A size as if the range were endless and began at 0. */
function unbounded({ name, size, lengths }: Axis, sizeClass: SizeClass, { random, turn, seed }: Draw): number {
  const tile = mainTile(lengths);
  const { min, max, multipleOf: step } = rangeOf(size);
  const between = (least: number, most: number): number => least + below(random, Math.max(least, most) - least + 1);
  if (typeof sizeClass === 'object') {
    if (sizeClass.only !== name) return between(1, 3);
    return sizeClass.is === 'empty' ? 0 : Math.max(turn % 3 === 2 ? 4096 : 4099, 5 * tile + 1);
  }
  switch (sizeClass) {
    case 'ragged':
      return tile + 2 * between(0, Math.min(3, tile / 2 - 1) | 0) + 1;
    case 'wide':
      return between(tile + 1, 3 * tile + 2);
    case 'aligned':
      // Kernels that load four at a time take another path here, with edges of its own.
      return roundUp(tile + 1, 4) + 4 * between(0, Math.min(3, tile / 4 - 2) | 0);
    case 'whole':
      return tile * Math.min(2, between(1, 3));
    case 'ones':
      return 1;
    case 'short':
      return between(3, 12);
    case 'large':
      return Math.max(...lengths, 1) * 2 + between(1, 2 ** 16) * between(1, 61);
    case 'edges': {
      const multiples = [...new Set([tile, ...lengths])].flatMap((length) => [length, 2 * length]);
      const edges = [
        ...new Set([0, 1, min, min + step, ...(max <= 8192 ? [max - step, max] : []), 3 * tile + step]),
        ...multiples.flatMap((length) => [length - step, length, length + step]),
      ];
      const fewPrimes = primes.filter((prime) => prime < 8 * tile + 30);
      // Each turn past the edges is a prime or any size.
      const picked = stratified(edges.length + 4, turn, seed);
      const prime = fewPrimes[stratified(fewPrimes.length, turn, seed)] as number;
      return edges[picked] ?? (picked % 2 === 0 ? prime : between(1, 4 * tile + 8));
    }
  }
}

/**
 * A size that the range cuts off would always be one of its ends. So it is moved inside by whole tiles, which keeps
 * its place in a tile, or in a range shorter than a tile by as much as it takes.
 */
export function drawSize(axis: Axis, sizeClass: SizeClass, draw: Draw): number {
  const { min, max } = rangeOf(axis.size);
  const tile = mainTile(axis.lengths);
  const wanted = unbounded(axis, sizeClass, draw);
  const isSmall =
    wanted <= 1 || sizeClass === 'short' || (typeof sizeClass === 'object' && sizeClass.only !== axis.name);
  if (wanted < min && isSmall) return min + Math.max(0, wanted - 1);
  const raised = wanted < min ? wanted + roundUp(wanted > min / 2 ? min - wanted : min, tile) : wanted;
  if (raised <= max || sizeClass === 'whole' || sizeClass === 'large') return raised;
  const lowered = raised - roundUp(raised - max, tile);
  if (lowered >= Math.max(min, max / 2)) return lowered;
  const isOdd = sizeClass === 'ragged' || typeof sizeClass === 'object';
  return isOdd ? max - 1 + (max % 2) : max - below(draw.random, Math.ceil((max - min + 1) / 2));
}

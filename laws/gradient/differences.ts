/**
 * Holds one tangent to central differences at several lengths of step. Each step gives an interval for the derivative, from
 * three terms: the gap between the two one-sided differences, which brackets it at a kink too; the change from the next
 * longer step; and the values' own error bounds over the step. A longer step counts only while it agrees with the shorter ones.
 */
import { widestBound } from '../../interpreters/cpu/bounds/widenings.js';

/** One output along a direction. */
export interface Samples {
  readonly centre: number;
  /** The shortest first. */
  readonly steps: readonly { readonly step: number; readonly ahead: number; readonly behind: number }[];
  /** How far a right kernel's value may be from any of them. */
  readonly error: number;
  /** They were computed in doubles. */
  readonly arePrecise: boolean;
}

export type Agreement = 'agrees' | 'undecided' | { readonly low: number; readonly high: number };

/** `radius` bounds the tangent's own error, and `scale` is the size that a bound must be small beside. An interval is the one that it missed. */
export function agreementOf(
  tangent: number,
  radius: number,
  scale: number,
  { centre, steps, error, arePrecise }: Samples,
): Agreement {
  const slopes = steps.map(({ step, ahead, behind }) => (ahead - behind) / (2 * step));
  const isNarrow = (bound: number): boolean => bound + radius <= widestBound * scale;
  let [low, high, misses] = [-Infinity, Infinity, 0];
  for (const [index, { step, ahead, behind }] of steps.slice(0, -1).entries()) {
    const [slope, longer] = [slopes[index] as number, slopes[index + 1] as number];
    const ratio = (steps[index + 1]?.step as number) / step;
    const bend = Math.abs(ahead - 2 * centre + behind) / step + (3 * Math.abs(longer - slope)) / (ratio * ratio - 1);
    const miss = Math.abs(tangent - slope) - radius;
    const inDoubles = bend + (2 ** -44 * Math.abs(centre)) / step;
    if (index === 0 && arePrecise && miss <= inDoubles && isNarrow(inDoubles)) return 'agrees';
    const bound = bend + (3 * error) / step;
    if (!(slope - bound <= high && slope + bound >= low)) break;
    [low, high] = [Math.max(low, slope - bound), Math.min(high, slope + bound)];
    if (miss > bound) misses++;
  }
  // Kinks can cancel each other over one step by chance.
  return misses > 1 ? { low, high } : misses === 0 && isNarrow((high - low) / 2) ? 'agrees' : 'undecided';
}

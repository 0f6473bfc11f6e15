/**
 * Rechecks a result that the specification's own interval does not settle. That interval fits one formula, and a kernel
 * may use another. Such a result is right if two things hold. The kernel's own rounding errors must explain it, which
 * shows that it computes the same function: where its run was exact, they explain nothing. And the function's
 * conditioning must allow it, which shows that it computes it stably: a kernel's own error bound cannot justify low precision.
 */
import { type FloatInfo, isFloat, scalarInfo } from '../../../src/types/scalars.js';
import type { Float } from '../../../src/types/type.js';
import type { Comparison } from '../../compare/comparison.js';
import { treeDepth } from '../../compare/targets.js';
import type { Width } from '../bounded.js';
import type { Conditioning } from './conditioning.js';
import type { Place } from './reading.js';

export type ElementVerdict = 'decided' | 'undecided' | 'outside' | 'wrong';

/** What is known of the rounding in the run that is judged. Asking may evaluate that run again. */
export interface OwnRounding {
  readonly radiusAt: (offset: number, isExact: boolean) => number;
  /** Whether rounding may have turned a comparison or overflowed, which can move a result by any amount. */
  readonly mayJump: (isExact: boolean) => boolean;
  /** A GPU's functions may be as far off as WGSL allows. The evaluator's run has already shown the formula stable. */
  readonly isGpu: boolean;
  /** What widened the radii, if they come from evaluating this very run. */
  readonly width: () => Width | undefined;
}

export class Recheck {
  /** The misses that the kernel's own rounding explains, and the function's conditioning does not allow. */
  readonly unstable = new Set<number>();
  private readonly precision: FloatInfo;

  constructor(
    private readonly comparison: Comparison,
    private readonly conditioning: Conditioning,
    private readonly own: OwnRounding,
    precision: Float,
    /** Whether the specification computes floats in plain JavaScript, and hands them to its arithmetic. */
    private readonly isPartlyPlain: boolean,
  ) {
    this.precision = scalarInfo[precision];
  }

  /** The error of an algorithm that is stable in norm only, as an FFT is: it is measured by the largest numbers. */
  leewayAt(target: number, { scalar }: Place): number {
    const { targets } = this.comparison;
    if (!isFloat(scalar)) return 0;
    const { epsilon } = this.precision;
    const normwise = epsilon * (treeDepth * targets.largest + this.conditioning.inputs.largest);
    // A plain number tells nothing of how many operations it takes. The kernel must keep half of its digits.
    const unknown =
      this.isPartlyPlain || targets.bases[target] === 'plain' ? Math.sqrt(epsilon / 2) * targets.scaleOf(target) : 0;
    return Math.max(normwise, unknown, scalarInfo[scalar].leastNormal);
  }

  /**
   * Whether the result comes of a long product that overflowed. Factors may be multiplied in any order, as a parallel
   * scan does, and some order overflows even where a later factor is 0. A product of three inputs or fewer must fit.
   */
  private isOverflowed({ offset }: Place): boolean {
    const { own, conditioning, precision } = this;
    if (own.width()?.hasProductOverflow !== true) return false;
    return own.radiusAt(offset, false) === Infinity && conditioning.inputs.largest ** 3 <= precision.greatest;
  }

  /** For a result inside an interval that is too wide, as a recurrence makes it. */
  ofLooseHit(target: number, place: Place): ElementVerdict {
    const { comparison, conditioning } = this;
    const { targets } = comparison;
    const distance = comparison.distanceOf(target);
    const { reach, leaves } = conditioning.rangeAt(place, targets.values[target] as number, distance);
    const isNarrow = targets.isNarrow(target, reach) && !leaves;
    if (distance === Infinity && !isNarrow) return 'outside';
    if (distance <= reach) return isNarrow ? 'decided' : 'undecided';
    // Sampling proves no bound, so it fails only what is far off.
    if (leaves || distance <= this.leewayAt(target, place) || targets.isNarrow(target, distance)) return 'undecided';
    if (this.isOverflowed(place)) return 'outside';
    return this.own.isGpu && this.own.mayJump(false) ? 'undecided' : 'wrong';
  }

  /** For a result outside its interval. */
  ofMiss(target: number, place: Place): ElementVerdict {
    const { comparison, conditioning, own } = this;
    const { targets } = comparison;
    const [value, error, got] = [targets.values[target] as number, targets.errorOf(target), comparison.got(target)];
    const distance = comparison.distanceOf(target);
    if (Math.abs(value) === Infinity) return conditioning.isConstant(place, value) ? 'wrong' : 'outside';
    const isExact = error === 0;
    const radius = own.radiusAt(place.offset, isExact);
    if (!isFloat(place.scalar)) {
      if (radius === 0 || !own.mayJump(true)) return 'wrong';
      // Plain JavaScript may round or compare floats too. Then nudging the inputs gives the other outcome.
      const { least, greatest } = conditioning.rangeAt(place, value, Infinity);
      if (least === greatest || got < least || got > greatest) return 'wrong';
      return greatest - least > 1 ? 'undecided' : 'decided';
    }
    const explained = error + radius;
    if (radius === Infinity && this.isOverflowed(place)) return 'outside';
    if (distance > explained) return 'wrong';
    if (own.isGpu && targets.isNarrow(target, explained)) return 'decided';

    const leeway = error + this.leewayAt(target, place);
    if (distance <= leeway) return targets.isNarrow(target, Math.min(explained, leeway)) ? 'decided' : 'undecided';
    // The order of atomics leaves no radius, but it does not make an exact sum inexact.
    const mayJump = radius === Infinity && own.mayJump(isExact);
    if (radius === Infinity && isExact && !mayJump) return 'wrong';
    // Plain JavaScript hides its roundings from the samples. There may be one for each input, adding up as a random walk.
    const mostSteps = Math.sqrt(this.precision.epsilon / 2) / (treeDepth * this.precision.epsilon);
    const hidden =
      targets.bases[target] === 'plain' ? Math.max(1, Math.min(Math.sqrt(conditioning.inputs.count), mostSteps)) : 1;
    const { reach: sampled, leaves } = conditioning.rangeAt(place, value, (distance - leeway) / hidden);
    const reach = hidden * sampled;
    if (distance === Infinity && leaves) return 'outside';
    if (distance <= leeway + reach)
      return targets.isNarrow(target, Math.min(explained, leeway + reach)) ? 'decided' : 'undecided';
    const isExcused = own.width() !== undefined ? radius < Infinity || mayJump : targets.isNarrow(target, distance);
    if (own.isGpu && isExcused) return 'undecided';
    if (radius < Infinity) this.unstable.add(target);
    return 'wrong';
  }
}

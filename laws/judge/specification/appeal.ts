/**
 * Hears a result that the specification's own interval does not settle. That interval fits one formula, and a kernel
 * may use another. Such a result is right if two things hold. The kernel's own rounding errors must explain it, which
 * shows that it computes the same function: where its run was exact, they explain nothing. And the function's
 * conditioning must allow it, which shows that it computes it stably: no kernel excuses its own low precision.
 */
import { precisions } from '../../bounds/precision.js';
import type { Float } from '../../../src/types/type.js';
import type { Comparison } from '../../compare/comparison.js';
import { isFloat } from '../../compare/leaves.js';
import { treeDepth } from '../../compare/targets.js';
import type { Conditioning } from './conditioning.js';
import type { Place } from './reading.js';

export type Ruling = 'decided' | 'undecided' | 'outside' | 'wrong';

/** What is known of the rounding in the run that is judged. Asking may evaluate that run again. */
export interface OwnRounding {
  readonly radiusAt: (offset: number, isExact: boolean) => number;
  /** Whether rounding may have turned a comparison or overflowed, which can move a result by any amount. */
  readonly mayJump: (isExact: boolean) => boolean;
  /** A GPU's functions may be as far off as WGSL allows. The evaluator's run has already shown the formula stable. */
  readonly isGpu: boolean;
  /** Whether the radii come from evaluating this very run. */
  readonly isMeasured: boolean;
}

export class Appeal {
  private readonly epsilon: number;

  constructor(
    private readonly comparison: Comparison,
    private readonly conditioning: Conditioning,
    private readonly own: OwnRounding,
    precision: Float,
  ) {
    this.epsilon = precisions[precision].epsilon;
  }

  /** The error of an algorithm that is stable in norm only, as an FFT is: it is measured by the largest numbers. */
  leewayAt(target: number, { scalar }: Place): number {
    const { targets } = this.comparison;
    if (!isFloat(scalar)) return 0;
    const normwise = this.epsilon * (treeDepth * targets.largest + this.conditioning.largestInput);
    // A plain number tells nothing of how many operations it takes. The kernel must keep half of its digits.
    const unknown = targets.bases[target] === 'plain' ? Math.sqrt(this.epsilon / 2) * targets.scaleOf(target) : 0;
    return Math.max(normwise, unknown, precisions[scalar].leastNormal);
  }

  /** For a result inside an interval that is too wide, as a recurrence makes it. */
  ofDoubt(target: number, place: Place): Ruling {
    const { comparison, conditioning } = this;
    const { targets } = comparison;
    const distance = comparison.distanceOf(target);
    const { reach, leaves } = conditioning.spreadAt(place, targets.values[target] as number, distance);
    const isNarrow = targets.isNarrow(target, reach) && !leaves;
    if (!isNarrow)
      return distance === Infinity ? 'outside' : distance <= reach || leaves ? 'undecided' : this.beyond(target, place);
    return distance <= reach ? 'decided' : this.beyond(target, place);
  }

  /** Sampling proves no bound, so it convicts only what is far off. */
  private beyond(target: number, place: Place): Ruling {
    const distance = this.comparison.distanceOf(target);
    if (distance <= this.leewayAt(target, place) || this.comparison.targets.isNarrow(target, distance))
      return 'undecided';
    return this.own.isGpu && this.own.mayJump(false) ? 'undecided' : 'wrong';
  }

  /** For a result outside its interval. */
  ofMiss(target: number, place: Place): Ruling {
    const { comparison, conditioning, own } = this;
    const { targets } = comparison;
    const [value, error, got] = [targets.values[target] as number, targets.errorOf(target), comparison.got(target)];
    const distance = comparison.distanceOf(target);
    if (Math.abs(value) === Infinity) return conditioning.isConstant(place, value) ? 'wrong' : 'outside';
    const isExact = error === 0;
    const radius = (): number => own.radiusAt(place.offset, isExact);
    const within = (bound: number): Ruling => (targets.isNarrow(target, bound) ? 'decided' : 'undecided');

    if (!isFloat(place.scalar)) {
      // Plain JavaScript may round or compare floats too. Then nudging the inputs gives the other outcome.
      const { least, greatest } = conditioning.spreadAt(place, value, Infinity);
      const isBetween = least < greatest && got >= least && got <= greatest;
      return isBetween && own.mayJump(true) && radius() > 0
        ? greatest - least > 1
          ? 'undecided'
          : 'decided'
        : 'wrong';
    }
    if (distance === Infinity) {
      const isExcused = conditioning.spreadAt(place, value, Infinity).leaves;
      return isExcused
        ? 'outside'
        : own.isGpu && own.isMeasured && radius() === Infinity && own.mayJump(isExact)
          ? 'undecided'
          : 'wrong';
    }
    if (own.isGpu && distance <= error + radius() && targets.isNarrow(target, error + radius())) return 'decided';

    const leeway = error + this.leewayAt(target, place);
    const reach = distance <= leeway ? 0 : conditioning.spreadAt(place, value, distance - leeway).reach;
    if (distance > leeway + reach) {
      const isExplained = own.isGpu && distance <= error + radius() && (radius() < Infinity || own.mayJump(isExact));
      return isExplained && (own.isMeasured || targets.isNarrow(target, distance)) ? 'undecided' : 'wrong';
    }
    if (distance > error + radius()) return 'wrong';
    // The order of atomics leaves no radius, but it does not make an exact sum inexact.
    if (radius() === Infinity && isExact && reach > 0 && !own.mayJump(true)) return 'wrong';
    return within(Math.min(error + radius(), leeway + reach));
  }
}

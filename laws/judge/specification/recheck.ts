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
  /** The radius without what roundings coarser than `epsilon` lose. Infinite if there were none, or it is not known. */
  readonly fineRadiusAt: (offset: number, epsilon: number) => number;
  /** Whether rounding may have turned a comparison or overflowed, which can move a result by any amount. */
  readonly mayJump: (isExact: boolean) => boolean;
  /** Whether its error may grow with the index. A run that cannot be evaluated again goes by what smaller ones noted. */
  readonly mayDrift: () => boolean;
  readonly noteDrift: () => void;
  /** Whether some run has needed the noise of the specification's formula. One too large to measure it goes by that. */
  readonly wasNoisy: () => boolean;
  readonly noteNoise: () => void;
  /** A GPU's functions may be as far off as WGSL allows. The evaluator's run has already shown the formula stable. */
  readonly isGpu: boolean;
  /** What widened the radii, if they come from evaluating this very run. */
  readonly width: () => Width | undefined;
}

/** A phase is up to pi for each element, and is rounded a few times. */
const indexRoundings = 8;

/** Before this byte of an output, an error that grows with the index is like any other. */
const firstDrift = 1024;

/** Past this byte, a drift is not worth running the specification again on other inputs. */
const longOutput = 2 ** 15;

export class Recheck {
  /** The misses that the kernel's own rounding explains, and the function's conditioning does not allow. */
  readonly unstable = new Set<number>();
  /** The same, where a specification in plain JavaScript may hide that it loses as much. These are undecided. */
  readonly lossy = new Set<number>();
  private readonly precision: FloatInfo;

  constructor(
    private readonly comparison: Comparison,
    private readonly conditioning: Conditioning,
    private readonly own: OwnRounding,
    precision: Float,
    /** Whether the specification computes floats in plain JavaScript, and hands them to its arithmetic. */
    private readonly isPartlyPlain: boolean,
    /** The epsilon of the coarsest precision that the specification has computed in. */
    private readonly coarsest: () => number,
  ) {
    this.precision = scalarInfo[precision];
  }

  private isPlain(target: number): boolean {
    return this.isPartlyPlain || this.comparison.targets.bases[target] === 'plain';
  }

  /** The error of an algorithm that is stable in norm only, as an FFT is: it is measured by the largest numbers. */
  private get normwise(): number {
    return this.precision.epsilon * (treeDepth * this.comparison.targets.largest + this.conditioning.inputs.largest);
  }

  leewayAt(target: number, { scalar }: Place): number {
    const { targets } = this.comparison;
    if (!isFloat(scalar)) return 0;
    const { epsilon } = this.precision;
    // A plain number tells nothing of how many operations it takes. The kernel must keep half of its digits.
    const unknown = this.isPlain(target) ? Math.sqrt(epsilon / 2) * targets.scaleOf(target) : 0;
    return Math.max(this.normwise, unknown, scalarInfo[scalar].leastNormal);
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

  /**
   * The most that the specification's own formula may lose in the kernel's precision, unseen in plain JavaScript's doubles.
   * It may cancel, as `log(1 + x)` does at a tiny `x`, and then errs as it does at ordinary inputs. Or it may drift.
   */
  private hiddenLossAt(target: number, place: Place): number {
    const { comparison, conditioning } = this;
    const { targets } = comparison;
    const { epsilon } = this.precision;
    const ordinary = Math.abs(conditioning.ordinaryAt(place));
    // The root of a difference that cancelled, as in acos near 1, loses a few bits more than half.
    const margin = Math.abs(targets.values[target] as number) < ordinary / 16 ? 16 : 1;
    const cancelled = ordinary < Infinity ? margin * Math.sqrt(epsilon / 2) * ordinary : 0;
    return Math.max(treeDepth * epsilon, cancelled, this.driftAt(place));
  }

  /** A phase or a position that is computed from the index is off by a few roundings of the index. */
  private driftAt({ offset }: Place): number {
    const largest = Math.max(this.comparison.targets.largest, this.conditioning.inputs.largest);
    return this.own.mayDrift() ? indexRoundings * scalarInfo.f32.epsilon * (offset / 4) * largest : 0;
  }

  /**
   * Whether it takes a rounding coarser than any of the specification's to explain a miss by `excess`. That may lose what
   * slightly wrong inputs would, as a value split into two halves does. It gets none of what the specification's
   * operations may lose, or any long sum would hide it.
   */
  private isTooCoarse(target: number, place: Place, excess: number): boolean {
    const { own, conditioning, comparison } = this;
    if (own.isGpu || excess === Infinity || !isFloat(place.scalar)) return false;
    const { epsilon, leastNormal } = scalarInfo[place.scalar];
    const beyond = excess - Math.max(this.normwise, leastNormal);
    const lost = beyond > 0 ? beyond - own.fineRadiusAt(place.offset, Math.max(this.coarsest(), epsilon)) : 0;
    const value = comparison.targets.values[target] as number;
    return lost > 0 && lost > conditioning.rangeAt(place, value, lost, 'inputs').reach;
  }

  private asUnstable(target: number): ElementVerdict {
    this.unstable.add(target);
    return 'wrong';
  }

  private asLossy(target: number): ElementVerdict {
    this.lossy.add(target);
    return 'undecided';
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
    // An infinity that ordinary inputs give too is meant, as a mask's is.
    if (Math.abs(value) === Infinity) return conditioning.ordinaryAt(place) === value ? 'wrong' : 'outside';
    const isExact = error === 0;
    const radius = own.radiusAt(place.offset, isExact);
    if (!isFloat(place.scalar)) {
      if (radius === 0 || !own.mayJump(true)) return 'wrong';
      // Plain JavaScript may round or compare floats too. Then nudging the inputs gives the other outcome.
      const { least, greatest } = conditioning.rangeAt(place, value, Infinity);
      // An integer this large moves with its float, either way, though the samples may all have fallen on one side.
      const spread = Math.abs(value) * this.precision.epsilon >= 1 ? greatest - least : 0;
      if (least === greatest || (distance > spread && (got < least || got > greatest))) return 'wrong';
      return greatest - least > 1 ? 'undecided' : 'decided';
    }
    const isPlain = this.isPlain(target);
    // Doubles round too, and where they cancel, as in 1 + tanh(-9), the kernel may be nearer the truth than they are.
    const doubles = isPlain ? treeDepth * Number.EPSILON * Math.max(1, conditioning.inputs.largest) : 0;
    const explained = error + radius + doubles;
    if (radius === Infinity && this.isOverflowed(place)) return 'outside';
    if (distance > explained) return 'wrong';
    if (own.isGpu && targets.isNarrow(target, explained)) return 'decided';
    if (this.isTooCoarse(target, place, distance - error - doubles)) return this.asUnstable(target);
    if (isPlain && place.offset >= firstDrift && distance > this.normwise) own.noteDrift();

    const leeway = error + this.leewayAt(target, place);
    const within = (allowed: number): ElementVerdict =>
      targets.isNarrow(target, Math.min(explained, allowed)) ? 'decided' : 'undecided';
    if (distance <= leeway) return within(leeway);
    // The order of atomics leaves no radius, but it does not make an exact sum inexact.
    const mayJump = radius === Infinity && own.mayJump(isExact);
    if (radius === Infinity && isExact && !mayJump) return 'wrong';
    if (isPlain && place.offset >= longOutput && distance <= this.driftAt(place)) return this.asLossy(target);
    // Plain JavaScript hides its roundings from the samples. There may be one for each input, adding up as a random walk.
    const mostSteps = Math.sqrt(this.precision.epsilon / 2) / (treeDepth * this.precision.epsilon);
    const hidden =
      targets.bases[target] === 'plain' ? Math.max(1, Math.min(Math.sqrt(conditioning.inputs.count), mostSteps)) : 1;
    const { reach: sampled, leaves } = conditioning.rangeAt(place, value, (distance - leeway) / hidden);
    const reach = hidden * sampled;
    if (distance === Infinity && leaves) return 'outside';
    if (distance <= leeway + reach) return within(leeway + reach);
    const isExcused = own.width() !== undefined ? radius < Infinity || mayJump : targets.isNarrow(target, distance);
    if (own.isGpu && isExcused) return 'undecided';
    if (isPlain) {
      const { noise } = conditioning;
      const loss = radius < Infinity ? noise.lossAt(place, distance) : 0;
      if (distance <= loss) {
        own.noteNoise();
        return within(loss) === 'decided' ? 'decided' : this.asLossy(target);
      }
      const isUnmeasured = !(noise.isMeasurable && radius < Infinity) && own.wasNoisy();
      if ((isUnmeasured && targets.isNarrow(target, distance)) || distance <= this.hiddenLossAt(target, place))
        return this.asLossy(target);
    }
    if (radius === Infinity) return 'wrong';
    // A formula that mixes its inputs, as Karatsuba's and Strassen's do, errs by the largest of them in each result.
    const inNorm = leeway + conditioning.rangeAt(place, value, distance - leeway, 'normwise').reach;
    return distance <= inNorm ? within(inNorm) : this.asUnstable(target);
  }
}

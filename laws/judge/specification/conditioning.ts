/**
 * Measures how far the specified function moves under rounding, whatever formula computes it, by Monte Carlo
 * arithmetic: the specification is run on inputs that are a few units in the last place off, and each of its operations
 * errs at random within its bound. Unlike intervals, this sees errors cancel, and sees through plain JavaScript.
 */
import { type BufferDescription, describedIn, roleOf, typeOf } from '../../../src/family/buffers.js';
import { runtimeLength } from '../../../src/types/layout.js';
import { readScalar, viewOf, writeScalar } from '../../../src/types/pack.js';
import { mapValues } from '../../../src/types/records.js';
import { isFloat, scalarInfo } from '../../../src/types/scalars.js';
import type { Float } from '../../../src/types/type.js';
import type { Interval } from '../../bounds/interval.js';
import type { Bytes } from '../../cases/inputs.js';
import { eachLeaf } from '../../compare/leaves.js';
import { treeDepth } from '../../compare/targets.js';
import { randomFrom, seedFor } from '../../random.js';
import { Noise } from './noise.js';
import { type Place, type Question, Reading, storedAs } from './reading.js';

/** One sample falls short of the true reach by the margin about once in four times, and so all of them hardly ever. */
const [samples, margin] = [16, 8];

/** With the margin, each input counts as having been rounded `treeDepth` times. */
const inputUlps = treeDepth / margin;

/** Walking a longer input would cost more than the run that is judged. */
const longestInput = 2 ** 22;

/**
 * Buffers that are drawn from one range count as one vector, which has this name. Given values, and members that have
 * ranges of their own, may be in any units, and are in none.
 */
const vectorOf = ({ range, values }: BufferDescription): string | undefined =>
  values === undefined && (range === undefined || Array.isArray(range)) ? JSON.stringify(range ?? []) : undefined;

/** Visits the floats that the specification is given. */
function eachFloat(
  { family, shape }: Question,
  inputs: Bytes,
  visit: (view: DataView, at: number, scalar: Float, vector: string | undefined) => void,
): void {
  for (const [name, description] of describedIn(family.buffers(shape))) {
    const [type, bytes] = [typeOf(description), inputs[name]];
    if (bytes === undefined || bytes.length > longestInput || roleOf(description) === 'output') continue;
    const [view, vector] = [viewOf(bytes), vectorOf(description)];
    eachLeaf(type, runtimeLength(type, bytes.length), (offset, scalar) => {
      if (isFloat(scalar)) visit(view, offset, scalar, vector);
    });
  }
}

function withFloats(
  question: Question,
  change: (value: number, scalar: Float, vector: string | undefined) => number,
): Question {
  const inputs = mapValues(question.inputs, (bytes) => (bytes.length > longestInput ? bytes : new Uint8Array(bytes)));
  eachFloat(question, inputs, (view, offset, scalar, vector) =>
    writeScalar(view, offset, scalar, change(readScalar(view, offset, scalar) as number, scalar, vector)),
  );
  return { ...question, inputs };
}

/** The range of one output scalar over the Monte Carlo samples. */
export interface SampledRange {
  /** How far from the specified value a stable algorithm may land. */
  readonly reach: number;
  readonly least: number;
  readonly greatest: number;
  /** Whether some sample left the domain. */
  readonly leaves: boolean;
}

/**
 * Whether each input is off by a few of its own last places, or by the last place of the largest in its vector. With
 * `inputs` it is off by both, and no operation errs.
 */
export type Perturbation = 'componentwise' | 'normwise' | 'inputs';

export class Conditioning {
  readonly noise: Noise;
  private readonly runs: Record<Perturbation, Reading[]> = { componentwise: [], normwise: [], inputs: [] };
  private ordinary: Reading | undefined;
  private survey: Conditioning['inputs'] | undefined;

  constructor(private readonly question: Question) {
    this.noise = new Noise(question);
  }

  /** The first two runs err in opposite directions. So do two more after the samples, all one way, as on constant data. */
  private run(index: number, perturbation: Perturbation): Reading {
    const { family, seed } = this.question;
    const { epsilon, leastNormal } = scalarInfo[family.precision ?? 'f32'];
    const sign = index % 2 === 0 ? 1 : -1;
    const random = randomFrom(seedFor(seed, 'conditioning', Math.max(1, index)));
    const nudge = (value: number, scalar: Float, vector: string | undefined): number => {
      const share = sign * epsilon * (2 * random() - 1);
      const scaled = perturbation === 'normwise' ? value : value * (1 + inputUlps * share);
      const nudged = perturbation === 'componentwise' ? scaled : scaled + share * (this.inputs.norms.get(vector) ?? 0);
      return Math.abs(nudged) <= scalarInfo[scalar].greatest ? nudged : value;
    };
    const pick = ({ value, low, high }: Interval): number => {
      if (perturbation === 'inputs') return value;
      const share = sign * (index >= samples ? 1 : 2 * random() - 1);
      if (Math.abs(value) < leastNormal && low <= 0 && high >= 0 && high - low < 4 * leastNormal) return 0;
      const picked = value + share * (share > 0 ? high - value : value - low);
      return Number.isFinite(picked) ? picked : NaN;
    };
    return (this.runs[perturbation][index] ??= new Reading(withFloats(this.question, nudge), { pick }));
  }

  /** Samples a place whose specified value is `value`, until the reach is `enough`. */
  rangeAt(place: Place, value: number, enough: number, perturbation: Perturbation = 'componentwise'): SampledRange {
    let [least, greatest, leaves] = [value, value, false];
    const reach = (): number => margin * Math.max(value - least, greatest - value);
    for (let index = 0; index < samples + 2 && !(reach() >= enough); index++) {
      const expected = this.run(index, perturbation).at(place) ?? NaN;
      const sample = storedAs(place.scalar, expected).value;
      if (Number.isFinite(sample)) [least, greatest] = [Math.min(least, sample), Math.max(greatest, sample)];
      else leaves = true;
    }
    return { reach: reach(), least, greatest, leaves };
  }

  /** What the specification gives there on ordinary inputs, which are between 0.25 and 0.75. */
  ordinaryAt(place: Place): number {
    const random = randomFrom(this.question.seed);
    this.ordinary ??= new Reading(withFloats(this.question, () => 0.25 + random() / 2));
    return storedAs(place.scalar, this.ordinary.at(place) ?? NaN).value;
  }

  /** How many floats the inputs have, and the size of the greatest finite one: of all, and of each vector. */
  get inputs(): {
    readonly count: number;
    readonly largest: number;
    readonly norms: ReadonlyMap<string | undefined, number>;
  } {
    if (this.survey !== undefined) return this.survey;
    let [count, largest] = [0, 0];
    const norms = new Map<string, number>();
    eachFloat(this.question, this.question.inputs, (view, offset, scalar, vector) => {
      const size = Math.abs(readScalar(view, offset, scalar) as number);
      if (size > largest && size < Infinity) largest = size;
      if (vector !== undefined && size > (norms.get(vector) ?? 0) && size < Infinity) norms.set(vector, size);
      count++;
    });
    return (this.survey = { count, largest, norms });
  }
}

/**
 * Measures what a specification's own formula loses to rounding, which plain JavaScript hides. Its doubles round as a
 * kernel's floats do, only finer, so a formula that cancels is rough where its function is smooth. A divided difference
 * over nearby inputs removes the function and leaves the roughness, which is known as computational noise.
 */
import { scalarInfo } from '../../../src/types/scalars.js';
import { randomFrom, seedFor } from '../../random.js';
import { type Place, type Question, Reading, storedAs } from './reading.js';

/** Neighbouring differences share points. Each falls short about one time in three, and a check has millions of elements. */
const [points, order, margin] = [24, 4, 8];

/** The gap between points, as a share of each input: a curve does not show over it, and a sum that absorbs 30 bits still moves. */
const gap = 2 ** -20;

/** Each point holds a copy of the inputs. */
const mostBytes = 2 ** 20;

/** Host values with their floats multiplied, as doubles. A lone whole number may be a count, and so is kept. */
function scaled(value: unknown, factor: number): unknown {
  if (typeof value === 'number') return Number.isInteger(value) ? value : value * factor;
  if (value instanceof Float32Array) return new Float64Array(value).map((each) => each * factor);
  if (Array.isArray(value)) return value.map((each) => scaled(each, factor));
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, scaled(each, factor)]));
}

/** The weights of the divided difference over some points, scaled so that it is as noisy as one value. */
function weightsOf(nodes: readonly number[]): number[] {
  const weights = nodes.map((own) => 1 / nodes.reduce((all, other) => (other === own ? all : all * (own - other)), 1));
  const norm = Math.hypot(...weights);
  return weights.map((weight) => weight / norm);
}

export class Noise {
  readonly isMeasurable: boolean;
  private readonly runs: Reading[] = [];
  private readonly factors: number[] = [];
  private readonly weights: number[][] = [];

  constructor(private readonly question: Question) {
    this.isMeasurable = Object.values(question.inputs).reduce((size, { length }) => size + length, 0) <= mostBytes;
  }

  /** One factor for all inputs keeps their zeros, signs and ties. Gaps are uneven, or roundings could fall in step with them. */
  private run(index: number): Reading {
    const { question, factors, runs } = this;
    const factor = (factors[index] ??=
      1 + gap * (index + 1 + randomFrom(seedFor(question.seed, 'noise', index))() / 2));
    return (runs[index] ??= new Reading({ ...question, alter: (values) => scaled(values, factor) }));
  }

  /** How far off the formula may be at a place in the family's precision. It is sampled until that is `enough`. */
  lossAt(place: Place, enough: number): number {
    const coarseness = scalarInfo[this.question.family.precision ?? 'f32'].epsilon / Number.EPSILON;
    const values: number[] = [];
    let loss = 0;
    for (let index = 0; this.isMeasurable && index < points && loss < enough; index++) {
      values.push(storedAs(place.scalar, this.run(index).at(place) ?? NaN).value);
      const first = index - order;
      if (first < 0) continue;
      const difference = (this.weights[first] ??= weightsOf(this.factors.slice(first, index + 1))).reduce(
        (sum, weight, at) => sum + weight * ((values[first + at] as number) - (values[first] as number)),
        0,
      );
      if (Number.isFinite(difference)) loss = Math.max(loss, margin * coarseness * Math.abs(difference));
    }
    return loss;
  }
}

/**
 * The fourth law on one case, along one random direction of one buffer. Both modes are held to the first and third laws,
 * reverse mode to forward mode by the dot-product identity, and forward mode to differences.
 */
import { widestBound } from '../../interpreters/cpu/bounds/widenings.js';
import type { BufferDescription } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import type { BufferRange } from '../../src/gpu/command.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { readScalar, viewOf } from '../../src/types/pack.js';
import { type FloatInfo, scalarInfo } from '../../src/types/scalars.js';
import type { Type } from '../../src/types/type.js';
import { valueOf } from '../bounds/interval.js';
import { sampleIndices } from '../compare/expected.js';
import { pathAt } from '../compare/leaves.js';
import { boundsAfter } from '../judge/bounded.js';
import { Reading } from '../judge/specification/reading.js';
import { empty, mismatch, passed, showNumber, type Verdict } from '../judge/verdict.js';
import { randomFrom, seedFor } from '../random.js';
import type { Case, CaseRun, Rig } from '../run/rig.js';
import { failureOf, type Judged, runTrial, type Scope, type Trial } from '../trial.js';
import { agreementOf, type Samples } from './differences.js';
import { type Direction, directionIn } from './direction.js';
import { bothModes, derivativeSize, floatsIn, floatsOf, gradientOf, type Leaf, resultsIn, tangentOf } from './modes.js';

/** What one case differentiates. */
export interface Variation {
  /** The buffer that moves. */
  readonly source: string;
  /** The buffers that get gradients, that one among them. */
  readonly sources: readonly string[];
  /** An input's gradient starts as other than zero, which must be added to. */
  readonly accumulates: boolean;
}

/** A float that a run left, and its error bound. */
type Reader = (
  name: string,
  offset: number,
  scalar?: Leaf['scalar'],
) => { readonly value: number; readonly radius: number };

const mostSampled = 256;

/** A tangent that no kernel computes by chance, which shows an element that was left as it was. */
const unwritten = 0x5a5a5b * 2 ** -120;

const undecided = (message: string): Verdict => {
  const remedy = 'give its inputs a range in which it is smooth and well conditioned';
  return { outcome: 'undecided', message, remedy: { family: remedy, caseFile: remedy } };
};

function readerOf(rig: Rig, run: CaseRun, isBounded = true): Reader | undefined {
  if (run.outcome._tag === 'Left') return undefined;
  const { outputs, ranges } = run.outcome.right;
  const bounds = isBounded ? boundsAfter(rig, run, run.settings?.abilities as Abilities) : undefined;
  const radii = new Map([...ranges.keys()].map((name) => [name, bounds?.of(ranges.get(name) as BufferRange)]));
  return (name, offset, scalar = 'f32') => ({
    value: Number(readScalar(viewOf(outputs[name] as Uint8Array), offset, scalar)),
    radius: radii.get(name)?.radiusAt(offset) ?? 0,
  });
}

class GradientCase {
  readonly tried: Case;
  private readonly descriptions: Readonly<Record<string, BufferDescription>>;
  private readonly leaves = new Map<string, Leaf[]>();
  private readonly direction: Direction;
  /** What each gradient starts as: for a result, the weights of the identity. */
  private readonly weights = new Map<string, number[]>();
  private readonly results: readonly string[];

  constructor(
    private readonly rig: Rig,
    private readonly given: Case,
    private readonly variation: Variation,
  ) {
    const { source, sources, accumulates } = variation;
    const random = randomFrom(seedFor(given.seed, 'direction'));
    this.descriptions = rig.family.buffers(given.shape) as Record<string, BufferDescription>;
    this.results = resultsIn(this.descriptions);
    const inputs = { ...given.inputs };
    for (const name of new Set([...sources, ...this.results]))
      this.leaves.set(name, floatsIn(this.typeOf(name), inputs[name]?.length ?? 0));
    this.direction = directionIn(inputs[source] as Uint8Array, this.floats(source), random);
    inputs[source] = this.direction.at(0);
    for (const [name, leaves] of this.leaves) {
      const isSeeded = this.results.includes(name) || accumulates;
      const weights = leaves.map(() => (isSeeded ? (Math.floor(8 * random()) + 8) / (random() < 0.5 ? 16 : -16) : 0));
      this.weights.set(name, weights);
      inputs[gradientOf(name)] = this.packed(name, weights);
      const start = this.mustOverwrite(name) ? leaves.map(() => unwritten) : [];
      inputs[tangentOf(name)] = this.packed(name, name === source ? this.direction.tangent : start);
    }
    this.tried = { ...given, inputs };
  }

  private typeOf(name: string): Type {
    return floatsOf(this.descriptions[name] as BufferDescription);
  }

  /** A hand-written rule is taken to use up the whole gradient of each output. */
  private mustOverwrite(name: string): boolean {
    return this.rig.family.gradient !== undefined && 'output' in (this.descriptions[name] as BufferDescription);
  }

  private floats(name: string): Leaf[] {
    return this.leaves.get(name) ?? [];
  }

  private packed(name: string, values: readonly number[]): Uint8Array {
    const bytes = new Uint8Array(derivativeSize(this.typeOf(name), this.given.inputs[name]?.length ?? 0));
    this.floats(name).forEach(({ derivative }, index) =>
      viewOf(bytes).setFloat32(derivative, values[index] ?? 0, true),
    );
    return bytes;
  }

  /** w · (J v) = (Jᵀ w) · v, within the sum of the terms' bounds. */
  identity(read: Reader): Verdict {
    const { source } = this.variation;
    for (const name of this.results.filter((each) => this.mustOverwrite(each))) {
      const left = this.floats(name).find(({ derivative }) => read(tangentOf(name), derivative).value === unwritten);
      if (left !== undefined)
        return mismatch(
          `${name}${pathAt(this.typeOf(name), left.offset)} is left as it was, and would lose its gradient. Make ${name} an inout, and have the rule clear the gradient of what is overwritten`,
          name,
        );
    }
    let [bound, squares] = [0, 0];
    const dot = (name: string, key: string, factors: readonly number[], before: readonly number[] = []): number =>
      this.floats(name).reduce((sum, { derivative }, index) => {
        const [{ value, radius }, factor] = [read(key, derivative), factors[index] as number];
        if (factor === 0) return sum;
        const term = factor * (value - (before[index] ?? 0));
        [bound, squares] = [bound + Math.abs(factor) * radius + 2 ** -44 * Math.abs(term), squares + term * term];
        return sum + term;
      }, 0);
    let forward = 0;
    for (const name of this.results) forward += dot(name, tangentOf(name), this.weights.get(name) ?? []);
    const added = this.results.includes(source) ? [] : this.weights.get(source);
    const reverse = dot(source, gradientOf(source), this.direction.tangent, added);
    if (!Number.isFinite(forward)) return undecided(`the derivative by ${source} is not finite`);
    if (!Number.isFinite(reverse) || Math.abs(forward - reverse) > bound) {
      return mismatch(
        `along a random direction, the gradient of ${source} gives ${showNumber(reverse)}, where forward mode has ${showNumber(forward)}${bound < Infinity ? ` within ${bound.toPrecision(2)}` : ''}`,
        source,
      );
    }
    if (squares === 0) return empty;
    return bound <= widestBound * Math.sqrt(squares)
      ? passed
      : undecided(`the bounds on the gradient of ${source} are too wide`);
  }

  private moved(step: number): Case {
    return { ...this.given, inputs: { ...this.given.inputs, [this.variation.source]: this.direction.at(step) } };
  }

  /** The centre, and then each step ahead and behind. */
  private get points(): number[] {
    return [0, ...this.direction.steps.flatMap((step) => [step, -step])];
  }

  private samples(values: readonly number[], error: number, arePrecise: boolean): Samples {
    const steps = this.direction.steps.map((step, index) => ({
      step,
      ahead: values[2 * index + 1] ?? NaN,
      behind: values[2 * index + 2] ?? NaN,
    }));
    return { centre: values[0] ?? NaN, steps, error, arePrecise };
  }

  /** Undefined if the specification says nothing of these floats, or the same at every point, as a list of expected values does. */
  private specified(name: string, leaves: readonly Leaf[], readings: readonly Reading[]): Samples[] | undefined {
    const description = this.descriptions[name] as BufferDescription;
    const all = leaves.map((leaf) => {
      const reals = readings
        .map((reading) => reading.at({ name, description, ...leaf }) ?? NaN)
        .map((real) => (typeof real === 'bigint' ? NaN : real));
      const errors = reals.slice(0, 3).map((real) => (typeof real === 'number' ? 0 : real.error));
      return this.samples(reals.map(valueOf), Math.max(...errors), true);
    });
    return all.some(({ centre, steps }) => steps.some(({ ahead }) => Math.abs(ahead - centre) > 0)) ? all : undefined;
  }

  async differences(read: Reader, abilities: Abilities): Promise<Verdict> {
    const { rig, given, points } = this;
    const readings = points.map((step) => new Reading({ family: rig.family, ...this.moved(step) }));
    let runs: (Reader | undefined)[] | undefined;
    let agreed = 0;
    const open: string[] = [];
    for (const name of this.results) {
      const all = this.floats(name);
      const sampled = sampleIndices(all.length, { samples: mostSampled, seed: given.seed });
      const leaves = Array.from(sampled, (index) => all[index] as Leaf);
      const specified = this.specified(name, leaves, readings);
      if (specified === undefined && runs === undefined) {
        runs = [];
        // The centre may be exact by luck, so the bounds are those of the first point beside it.
        for (const step of points)
          runs.push(readerOf(rig, await rig.evaluate(this.moved(step), abilities), runs.length === 1));
      }
      const sizes = leaves
        .map(({ derivative }) => Math.abs(read(tangentOf(name), derivative).value))
        .filter((size) => size > 0);
      const median = sizes.sort((a, b) => a - b)[sizes.length >> 1] ?? 0;
      for (const [index, { offset, scalar, derivative }] of leaves.entries()) {
        const ran = (runs ?? []).map((run) => run?.(name, offset, scalar) ?? { value: NaN, radius: 0 });
        const values = ran.map(({ value }) => value);
        const samples = specified?.[index] ?? this.samples(values, ran[1]?.radius ?? 0, false);
        const { value, radius } = read(tangentOf(name), derivative);
        const isStill = value === 0 && samples.steps.slice(0, -1).every(({ ahead }) => ahead === samples.centre);
        if (isStill || !Number.isFinite(samples.centre)) continue;
        const { epsilon } = scalarInfo[scalar] as FloatInfo;
        const error = samples.error + read(name, offset, scalar).radius + epsilon * Math.abs(samples.centre);
        const agreement = agreementOf(value, radius, Math.max(Math.abs(value), median), { ...samples, error });
        const element = name + pathAt(this.typeOf(name), offset);
        if (agreement === 'agrees') agreed++;
        else if (agreement === 'undecided') open.push(element);
        else
          return mismatch(
            `along a random direction of ${this.variation.source}, forward mode gives ${element} the tangent ${showNumber(value)}, where differences of the ${specified === undefined ? 'program' : 'specification'} have a value in [${showNumber(agreement.low)}, ${showNumber(agreement.high)}]. A gradient that is stopped or replaced on purpose differs too`,
            name,
          );
      }
    }
    if (open.length > agreed) return undecided(`differences cannot pin down the derivative of ${open[0]}`);
    return agreed > 0 ? passed : empty;
  }
}

export interface GradientTrial {
  /** The verdicts of the first and third laws on the two modes, and then the fourth's. */
  readonly trial: Trial;
  /** The case as both modes ran it. */
  readonly tried: Case;
  readonly identity: readonly Verdict[];
  readonly differences: Verdict;
}

/** `rig` is that of the family itself. */
export async function runGradientTrial(
  rig: Rig,
  given: Case,
  variation: Variation,
  scope: Omit<Scope, 'reference'>,
): Promise<GradientTrial> {
  const own = new GradientCase(rig, given, variation);
  const both: Family = bothModes(rig.family, variation.sources);
  const ran = await runTrial(rig.checking(both), own.tried, { ...scope, reference: undefined });
  // A derivative may be infinite where a value is not. The identity tells that from a NaN of reverse mode's own.
  const isExcused = ({ verdict }: Judged): boolean =>
    verdict.outcome === 'failed' &&
    verdict.findings.length > 0 &&
    verdict.findings.every(({ kind }) => kind === 'non-finite');
  const counts = (each: Judged): boolean => each.verdict.outcome === 'failed' || each.law === 'device';
  const trial = { ...ran, judged: ran.judged.filter((each) => !isExcused(each) && counts(each)) };
  const runs = failureOf(trial) === undefined ? trial.evaluated : [];
  const identity: Verdict[] = [];
  let differences = empty;
  for (const run of runs) {
    const read = readerOf(rig, run);
    if (read === undefined) continue;
    const abilities = run.settings?.abilities as Abilities;
    const subgroupSize = runs.length > 1 ? abilities.subgroupSize?.min : undefined;
    const where = { backend: 'cpu', subgroupSize, withoutSubgroups: abilities.subgroupSize === undefined };
    const say = (verdict: Verdict): Verdict => (trial.judged.push({ law: 'gradient', ...where, verdict }), verdict);
    identity.push(say(own.identity(read)));
    if (run === runs[0]) differences = say(await own.differences(read, abilities));
  }
  return { trial, tried: own.tried, identity, differences };
}

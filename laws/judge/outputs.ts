/** Holds a run's results to all that the family itself says: guards, kept inputs, the specification and the predicate. */
import { type BufferDescription, describedIn, roleOf, typeOf } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import type { Point } from '../../src/family/space.js';
import { orInvalid } from '../../src/gpu/buffer.js';
import type { Abilities } from '../../src/ir/abilities.js';
import type { Finding } from '../../src/ir/finding.js';
import { runtimeLength } from '../../src/types/layout.js';
import { pack } from '../../src/types/pack.js';
import { boundedArithmetic } from '../bounds/arithmetic.js';
import type { Bytes } from '../cases/inputs.js';
import { valuesOf } from '../cases/values.js';
import { Comparison } from '../compare/comparison.js';
import { walkExpected } from '../compare/expected.js';
import { eachLeaf, elementsOf, sameBytes } from '../compare/leaves.js';
import type { Results } from '../run/execute.js';
import type { Rig, Run } from '../run/rig.js';
import { elementsIn, mismatch, passed, straddles, type Verdict, verdictOf, worstOf } from './verdict.js';

export const columnsOf = (description: BufferDescription): number | undefined =>
  'columns' in description ? description.columns : undefined;

export const ulpsOf = (description: BufferDescription): number | undefined =>
  'ulps' in description ? description.ulps : undefined;

/** Whether some output must be closer than its derived bound, which a GPU's run must then be held to as well. */
export const claimsAccuracy = (family: Family, shape: Point): boolean =>
  describedIn(family.buffers(shape)).some(([, description]) => ulpsOf(description) !== undefined);

/** The outputs in the family's canonical form, if it has one. */
export function canonicalOf(family: Family, shape: Point, outputs: Bytes): Bytes {
  const descriptions = family.buffers(shape);
  const canonical: Record<string, unknown> = family.canonical?.(valuesOf(descriptions, outputs), shape) ?? {};
  const replaced = describedIn(descriptions).flatMap(([name, description]): [string, Uint8Array][] => {
    if (canonical[name] === undefined) return [];
    const bytes = orInvalid(pack(typeOf(description), canonical[name]), `The canonical form of ${name}`);
    if (bytes.length !== outputs[name]?.length)
      throw new TypeError(`The canonical form of ${name} must keep its length.`);
    return [[name, bytes]];
  });
  return { ...outputs, ...Object.fromEntries(replaced) };
}

/** The run that left some results. With it, a result that misses the specification's own bound gets a closer look. */
export interface Provenance {
  readonly rig: Rig;
  readonly run: Run;
  readonly abilities: Abilities;
  readonly isGpu: boolean;
  /** Only some workgroups ran, so an element that still holds what it held before is passed over. */
  readonly isPartial?: boolean;
}

/** Judges any number of runs from the same inputs. */
export interface OutputJudge {
  readonly judge: (results: Pick<Results, 'outputs'> & Partial<Results>, from?: Provenance) => Verdict;
  /** The findings that stand beside a verdict of `judge`: a NaN or an infinity is no fault outside the domain. */
  readonly blame: (findings: readonly Finding[], verdict: Verdict) => readonly Finding[];
  /** The outputs of which the family says nothing, so that only another tiling can. */
  readonly unspecified: readonly string[];
}

/** `samples` is the most elements to ask for, of an output that the specification gives as a function. */
export function outputJudge(family: Family, shape: Point, inputs: Bytes, samples: number, seed: number): OutputJudge {
  const descriptions = family.buffers(shape);
  const described = describedIn(descriptions);
  const values = valuesOf(descriptions, inputs);
  const { math, tally } = boundedArithmetic(family.precision ?? 'f32');
  const expected = (family.specification === undefined ? {} : family.specification(math, values, shape)) as Record<
    string,
    unknown
  >;
  if (typeof expected !== 'object' || (expected as unknown) === null)
    throw new TypeError(
      'The specification must give an object of outputs. An arrow function needs parentheses around one.',
    );
  const writable = described
    .filter(([, description]) => ['output', 'inout'].includes(roleOf(description)))
    .map(([name]) => name);
  const stranger = Object.keys(expected).find((name) => !writable.includes(name) && expected[name] !== undefined);
  if (stranger !== undefined)
    throw new TypeError(`The specification gives ${stranger}, but the outputs are ${writable.join(', ')}.`);

  function judgeBuffer(name: string, description: BufferDescription, after: Uint8Array, raw: Uint8Array): Verdict {
    const [type, before = after, columns] = [typeOf(description), inputs[name], columnsOf(description)];
    const length = runtimeLength(type, after.length);
    const isSpecified = expected[name] !== undefined;
    const comparison = new Comparison({ name, type, before, after: isSpecified ? after : raw, columns });
    if (isSpecified) walkExpected({ name, type, length }, expected[name], { samples, seed, columns }, comparison);
    else if (roleOf(description) === 'input') {
      if (!sameBytes(before, after))
        eachLeaf(type, length, (offset, scalar) => comparison.expectUntouched(offset, scalar));
    } else if ('written' in description && description.written !== undefined) {
      const { written } = description;
      const { start, stride } = elementsOf(type, after.length);
      eachLeaf(type, length, (offset, scalar) => {
        const index = Math.floor((offset - start) / stride);
        if (written.some(([from, to]) => index >= from && index < to)) comparison.expectWritten(offset, scalar);
      });
    }
    return verdictOf(comparison, 'the specification');
  }

  function judge({ outputs, kept = {}, breached = [] }: Parameters<OutputJudge['judge']>[0]): Verdict {
    const [overrun] = breached;
    if (overrun !== undefined) return mismatch(`memory beside ${overrun}, outside its binding, was written`, overrun);
    const held = { ...kept, ...canonicalOf(family, shape, outputs) };
    const verdicts = described.flatMap(([name, description]) => {
      const after = held[name];
      return after === undefined ? [] : [judgeBuffer(name, description, after, outputs[name] ?? after)];
    });
    // A specification that may have taken the wrong branch convicts nobody.
    if (tally.straddled) return straddles;
    const holds = family.holds?.(valuesOf(descriptions, outputs), values, shape);
    if (holds !== undefined)
      verdicts.push(holds === true ? passed : mismatch(holds === false ? '`holds` is false of the outputs' : holds));
    return worstOf(verdicts);
  }

  // Back ends often give the very same bytes, and comparing those is far cheaper than the specification.
  let last: { readonly outputs: Bytes; readonly verdict: Verdict } | undefined;
  const isAsGiven = (got: Bytes, given: Bytes): boolean =>
    Object.entries(got).every(([name, bytes]) => sameBytes(bytes, given[name] ?? bytes));
  const isSpecified = writable.every((name) => expected[name] !== undefined);
  return {
    unspecified: family.holds === undefined ? writable.filter((name) => expected[name] === undefined) : [],
    blame(findings, verdict) {
      if (verdict.outcome === 'failed') return findings;
      if (elementsIn(verdict).outside > 0) return findings.filter(({ kind }) => kind !== 'non-finite');
      // An infinity on the way to the specified result, as in 1 / (1 + exp(200)), is harmless wherever IEEE 754 holds.
      return findings.map((each) => (isSpecified && each.kind === 'non-finite' ? { ...each, warning: true } : each));
    },
    judge(results) {
      const isClean = samples === Infinity && results.breached?.length === 0 && isAsGiven(results.kept ?? {}, inputs);
      if (!isClean) return judge(results);
      if (last === undefined || !isAsGiven(results.outputs, last.outputs))
        last = { outputs: results.outputs, verdict: judge(results) };
      return last.verdict;
    },
  };
}

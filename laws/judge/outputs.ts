/** Holds a run's results to all that the family itself says: guards, kept inputs, the specification and the predicate. */
import { type BufferDescription, describedIn, roleOf, typeOf, writableIn } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import type { Point } from '../../src/family/space.js';
import { orInvalid } from '../../src/gpu/device/buffer.js';
import type { Finding } from '../../src/ir/finding.js';
import { runtimeLength } from '../../src/types/layout.js';
import { pack, viewOf } from '../../src/types/pack.js';
import { Interval } from '../bounds/interval.js';
import type { Bytes } from '../cases/inputs.js';
import { valuesOf } from '../cases/values.js';
import { type Compared, Comparison } from '../compare/comparison.js';
import { eachLeaf, elementsOf, sameBytes } from '../compare/leaves.js';
import { Targets } from '../compare/targets.js';
import type { Results } from '../run/execute.js';
import { columnsOf, keep } from './claims.js';
import { roundingsOf, type Provenance } from './specification/run-rounding.js';
import { Specified } from './specification/specified.js';
import { elementsIn, empty, mismatch, passed, type Verdict, verdictOf, worstOf } from './verdict.js';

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

/** A buffer that the specification leaves out: an input must be as it was, and `written` ranges must not be. */
function judgeUnspecified(buffer: Compared, description: BufferDescription, isPartial: boolean): Verdict {
  const { type, before, after } = buffer;
  const written = 'written' in description && !isPartial ? description.written : undefined;
  if (roleOf(description) === 'input' ? sameBytes(before, after) : written === undefined) return empty;
  const [targets, held, { start, stride }] = [new Targets(), viewOf(before), elementsOf(type, after.length)];
  const anything = new Interval(NaN, -Infinity, Infinity);
  eachLeaf(type, runtimeLength(type, after.length), (offset, scalar) => {
    const index = Math.floor((offset - start) / stride);
    if (written === undefined) keep(targets, held, offset, scalar);
    else if (written.some(([from, to]) => index >= from && index < to)) targets.add(offset, scalar, 'stated', anything);
  });
  const comparison = new Comparison(buffer, targets);
  for (const target of comparison.sift().misses) comparison.fail(target);
  return comparison.hasFailed ? verdictOf(comparison, 'the specification') : empty;
}

type Judgeable = Pick<Results, 'outputs'> & Partial<Results>;

/** Judges any number of runs from the same inputs. */
export interface OutputJudge {
  readonly judge: (results: Judgeable, from?: Provenance) => Verdict;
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
  const specified = new Specified({ family, shape, inputs, seed }, samples);
  const { expected } = specified;
  const writable = writableIn(descriptions).map(([name]) => name);
  const stranger = Object.keys(expected).find((name) => !writable.includes(name) && expected[name] !== undefined);
  if (stranger !== undefined)
    throw new TypeError(`The specification gives ${stranger}, but the outputs are ${writable.join(', ')}.`);

  function judge({ outputs, kept = {}, breached = [], ranges }: Judgeable, from?: Provenance): Verdict {
    const [overrun] = breached;
    if (overrun !== undefined) return mismatch(`memory beside ${overrun}, outside its binding, was written`, overrun);
    const held = { ...kept, ...canonicalOf(family, shape, outputs) };
    const roundingOf = roundingsOf(from);
    const verdicts = described.flatMap(([name, description]) => {
      const after = held[name];
      if (after === undefined) return [];
      const raw = outputs[name] ?? after;
      const before = inputs[name] ?? after;
      const buffer = { name, type: typeOf(description), before, after, columns: columnsOf(description) };
      return expected[name] === undefined
        ? judgeUnspecified({ ...buffer, after: raw }, description, from?.isPartial === true)
        : specified.judge(buffer, description, roundingOf(name, ranges?.get(name), after !== raw));
    });
    const holds = from?.isPartial === true ? undefined : family.holds?.(valuesOf(descriptions, outputs), values, shape);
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
      const isHarmless = ({ kind, indeterminate }: Finding): boolean => kind === 'non-finite' && indeterminate !== true;
      return findings.map((each) => (isSpecified && isHarmless(each) ? { ...each, warning: true } : each));
    },
    judge(results, from) {
      const isClean = samples === Infinity && results.breached?.length === 0 && isAsGiven(results.kept ?? {}, inputs);
      if (!isClean) return judge(results, from);
      if (last === undefined || !isAsGiven(results.outputs, last.outputs))
        last = { outputs: results.outputs, verdict: judge(results, from) };
      return last.verdict;
    },
  };
}

/** Evaluates logged dispatches again with an error bound on every float, and compares bytes within such bounds. */
import { viewAt } from '../../src/ir/operations/texture.js';
import {
  type BoundedBytes,
  type BoundedDispatch,
  type BoundedResult,
  evaluateBounded,
} from '../../interpreters/cpu/bounded.js';
import { floatOf } from '../../interpreters/cpu/machine/shadows.js';
import type { EvaluatorOptions } from '../../interpreters/cpu/settings.js';
import type { BufferRange } from '../../src/gpu/command.js';
import { kernelOf } from '../../src/ir/source.js';
import type { Abilities } from '../../src/ir/abilities.js';
import type { Kernel } from '../../src/ir/kernel.js';
import { runtimeLength } from '../../src/types/layout.js';
import { readScalar, viewOf } from '../../src/types/pack.js';
import { isFloat } from '../../src/types/scalars.js';
import type { Scalar, Type } from '../../src/types/type.js';
import { Interval } from '../bounds/interval.js';
import { type Compared, Comparison, equal } from '../compare/comparison.js';
import { eachLeaf } from '../compare/leaves.js';
import { Targets, treeDepth } from '../compare/targets.js';
import { type LoggedDispatch, rangesOf, type Snapshot } from '../run/log.js';
import type { Rig, CaseRun } from '../run/rig.js';
import { claimed, keep } from './claims.js';
import { tooWide, unbounded } from './undecided.js';
import { type UndecidedReason, type Verdict, verdictOf } from './verdict.js';

/** The bounds on one range of bytes. */
export type Bounds = Required<Omit<BoundedBytes, 'bytes'>>;

/** Why bounds are wide. */
export type Width = Pick<BoundedResult, 'jumps' | 'widest' | 'undecided' | 'hasProductOverflow'>;

const exactly: Bounds = { radiusAt: () => 0, otherAt: () => undefined };

/** What a step costs when it carries bounds, in steps that do not. */
const boundedStep = 3;

/** The evaluator as a GPU, whose lanes lie in rows. */
export const asDevice = (rig: Rig, abilities: Abilities): EvaluatorOptions => ({
  ...rig.settingsAs(abilities),
  laneOrder: 'rows',
});

/** `boundsOf` gives the bounds that earlier dispatches left in a range. The evaluator has already accepted the kernel. */
export const evaluateAgain = (
  { source, workgroups, bindings }: LoggedDispatch,
  options: EvaluatorOptions & Pick<BoundedDispatch, 'exactBeyond'>,
  boundsOf: (range: BufferRange) => Bounds | undefined = () => undefined,
): BoundedResult =>
  evaluateBounded({
    ...options,
    kernel: kernelOf(source) as Kernel,
    workgroups,
    bindings: bindings.map(({ bound, before }) => {
      if (bound.kind === 'sampler') return bound.sampler;
      const held = before.map((bytes, element): BoundedBytes => {
        const range = rangesOf(bound)[element];
        return { bytes, ...(range && boundsOf(range)) };
      });
      return bound.kind === 'texture' ? { ...viewAt(bound.texture, bound.level), ...(held[0] as BoundedBytes) } : held;
    }),
  });

export interface ProgramBounds extends Width, Pick<BoundedResult, 'coarsest'> {
  readonly of: (range: BufferRange) => Bounds;
}

export interface BoundedRange {
  readonly range: BufferRange;
  readonly bounds: Bounds;
}

/**
 * The bounds that a whole program leaves in any range, carried from `initial` through each dispatch to the next. They
 * leave out what is lost by roundings whose epsilon is over `exactBeyond`.
 */
export function boundsAfter(
  rig: Rig,
  run: CaseRun,
  abilities: Abilities,
  initial: readonly BoundedRange[] = [],
  exactBeyond = Infinity,
): ProgramBounds {
  const [written, settings] = [[...initial], { ...(run.settings ?? asDevice(rig, abilities)), exactBeyond }];
  const of = ({ buffer, offset: start }: BufferRange): Bounds => {
    const latestFirst = written.filter(({ range }) => range.buffer === buffer).reverse();
    const ask =
      (question: keyof Bounds) =>
      (offset: number): number | undefined => {
        const at = start + offset;
        const last = latestFirst.find(({ range }) => at >= range.offset && at < range.offset + range.size);
        return (last?.bounds ?? exactly)[question](at - (last?.range.offset ?? 0));
      };
    return { radiusAt: ask('radiusAt') as Bounds['radiusAt'], otherAt: ask('otherAt') };
  };
  let width: Omit<ProgramBounds, 'of'> = { jumps: 0, widest: undefined, hasProductOverflow: false, coarsest: 0 };
  for (const entry of run.log) {
    if (entry.tag === 'ClearBuffer') written.push({ range: entry.range, bounds: exactly });
    else if (entry.tag === 'CopyBuffer') written.push({ range: entry.to, bounds: of(entry.from) });
    else {
      const { outputs, jumps, widest, undecided, hasProductOverflow, coarsest, steps } = evaluateAgain(
        entry,
        settings,
        (range) => (written.some((each) => each.range.buffer === range.buffer) ? of(range) : undefined),
      );
      rig.meter.spent += boundedStep * steps;
      width = {
        jumps: width.jumps + jumps,
        widest: width.widest ?? widest,
        undecided: width.undecided ?? undecided,
        hasProductOverflow: width.hasProductOverflow || hasProductOverflow,
        coarsest: Math.max(width.coarsest, coarsest),
      };
      for (const bounds of outputs) {
        const range = rangesOf((entry.bindings[bounds.binding] as Snapshot).bound)[bounds.element];
        if (range !== undefined) written.push({ range, bounds });
      }
    }
  }
  return { ...width, of };
}

/** Bounds that allow each float of a buffer the error of a pairwise sum: `treeDepth` roundings. */
export function roughly(type: Type, bytes: Uint8Array, epsilon: number): Bounds {
  const [radii, view] = [new Float64Array((bytes.length >> 1) + 2), viewOf(bytes)];
  eachLeaf(type, runtimeLength(type, bytes.length), (offset, scalar) => {
    if (isFloat(scalar))
      radii[offset >> 1] = treeDepth * epsilon * Math.abs(Number(readScalar(view, offset, scalar))) || 0;
  });
  return { ...exactly, radiusAt: (offset) => radii[offset >> 1] ?? 0 };
}

/** A canonical form moves values about, so each gets the widest bound of any. It vouches for those that have none. */
export function widestOf({ radiusAt }: Bounds, size: number): Bounds {
  let widest = 0;
  for (let offset = 0; offset < size; offset += 2)
    if (radiusAt(offset) < Infinity) widest = Math.max(widest, radiusAt(offset));
  return { ...exactly, radiusAt: () => widest };
}

/** What the evaluator gave, and how far from it a result may be. */
export interface Authority extends Bounds, Width {
  /** Such as `the evaluator`. */
  readonly name: string;
  readonly bytes: Uint8Array;
  readonly radiusOnPathAt?: Bounds['radiusAt'];
  readonly usesAtomics: boolean;
  readonly ulps?: number | undefined;
}

const valueOfWord = (word: number, scalar: Scalar): number =>
  isFloat(scalar) ? floatOf(word) : scalar === 'i32' ? word | 0 : word;

/** What neither side changed is left out, sentinels above all. */
function targetsOf(
  { type, before }: Compared,
  { bytes, radiusAt, radiusOnPathAt = radiusAt, otherAt, ulps }: Authority,
): Targets {
  const [targets, wanted, held] = [new Targets(), viewOf(bytes), viewOf(before)];
  eachLeaf(type, runtimeLength(type, bytes.length), (offset, scalar) => {
    const exact = readScalar(wanted, offset, scalar);
    // A scalar with two possible values may have nothing in between.
    const radius = otherAt(offset) === undefined ? radiusOnPathAt(offset) : 0;
    const value = Number(exact);
    const isKept = (radius === 0 || radius === Infinity) && equal(exact, readScalar(held, offset, scalar));
    if (isKept) return keep(targets, held, offset, scalar);
    const interval =
      radius < Infinity ? new Interval(value, value - radius, value + radius) : new Interval(value, -radius, radius);
    targets.add(offset, scalar, 'derived', claimed(interval, scalar, ulps), exact);
  });
  return targets;
}

/** Holds `buffer.after` to within the bounds of what the evaluator gave. */
export function compareWithin(buffer: Compared, authority: Authority): Verdict {
  const { radiusAt, otherAt, jumps, widest, undecided, usesAtomics, ulps } = authority;
  const targets = targetsOf(buffer, authority);
  const comparison = new Comparison(buffer, targets);
  const { misses, looseHits } = comparison.sift();
  const unwritten = new Set(misses.filter((target) => comparison.isUnwritten(target)));
  // A branch that went the other way may skip a store, and the order of atomics any number of them.
  const mayBeSkipped = usesAtomics || (undecided !== undefined && unwritten.size <= jumps);
  let blind: number | undefined;
  for (const target of [...misses, ...looseHits].sort((a, b) => a - b)) {
    const [offset, scalar] = [targets.offsets[target] as number, targets.scalars[target] as Scalar];
    const [radius, other, got] = [radiusAt(offset), otherAt(offset), comparison.got(target)];
    const isInside = got >= (targets.lows[target] as number) && got <= (targets.highs[target] as number);
    const isClaimed = ulps !== undefined && isFloat(scalar) && !isInside;
    if (other !== undefined && got === valueOfWord(other, scalar)) comparison.decided++;
    else if (other !== undefined) {
      const ends = [targets.values[target] as number, valueOfWord(other, scalar)];
      [targets.lows[target], targets.highs[target]] = [Math.min(...ends), Math.max(...ends)];
      comparison.fail(target);
    } else if (
      unwritten.has(target) ? radius < Infinity || !mayBeSkipped : isClaimed || (radius < Infinity && !isInside)
    )
      comparison.fail(target);
    else {
      comparison.undecided.push(target);
      const isNear = isFloat(scalar) && targets.isNarrow(target, comparison.distanceOf(target));
      if (radius === Infinity && !isNear) blind ??= target;
    }
  }
  const culprit = widest && { operation: widest.subject, at: widest.at };
  const reasonOf = (target: number): UndecidedReason =>
    radiusAt(targets.offsets[target] as number) < Infinity
      ? tooWide(comparison, target, culprit)
      : unbounded(comparison.nameOf(target), authority);
  return verdictOf(comparison, authority.name, reasonOf, blind);
}

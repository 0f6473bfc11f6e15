/**
 * The second law where the family does not specify an output: every tiling, at every subgroup size, agrees with the
 * first tiling that has no findings. The bound is that tiling's. Another's own rounding may add to it, but only as far
 * as slightly wrong inputs would move the first, and not by rounding more coarsely than the first does. So none can
 * excuse its low precision.
 */
import { describedIn, roleOf, typeOf } from '../../src/family/buffers.js';
import { type Point, pointKey, showPoint } from '../../src/family/space.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { remembered } from '../../src/ir/cached.js';
import { runtimeLength } from '../../src/types/layout.js';
import { viewOf } from '../../src/types/pack.js';
import { scalarInfo } from '../../src/types/scalars.js';
import type { Type } from '../../src/types/type.js';
import { type Bytes, sentinels } from '../cases/inputs.js';
import { eachLeaf, sameBytes } from '../compare/leaves.js';
import type { Results } from '../run/execute.js';
import type { Case, Rig, CaseRun } from '../run/rig.js';
import { usesAtomics } from '../run/uses.js';
import { type Bounds, boundsAfter, compareWithin, type ProgramBounds, roughly, widestOf } from './bounded.js';
import { columnsOf, ulpsOf } from './claims.js';
import { canonicalOf } from './outputs.js';
import { empty, type Verdict, worstOf } from './verdict.js';

interface Known {
  readonly run: CaseRun;
  readonly abilities: Abilities;
  bounds?: ProgramBounds;
  /** Its bounds if every input is slightly wrong. */
  conditioning?: ProgramBounds;
}

/** How many scalars of a buffer are not sentinels. */
function writtenIn(type: Type, bytes: Uint8Array): number {
  const [view, sentinel] = [viewOf(bytes), viewOf(sentinels(2)).getUint16(0)];
  let count = 0;
  eachLeaf(type, runtimeLength(type, bytes.length), (offset) => (count += Number(view.getUint16(offset) !== sentinel)));
  return count;
}

export class Reference {
  private readonly known = new WeakMap<Bytes, Known>();

  constructor(
    private readonly rig: Rig,
    private readonly tiling: Point,
  ) {}

  /** `abilities` are the evaluator's in `run`, or undefined if a GPU made it. */
  async judge(tried: Case, run: CaseRun, abilities: Abilities | undefined, names: readonly string[]): Promise<Verdict> {
    const { rig, tiling } = this;
    const { family } = rig;
    const { shape, inputs } = tried;
    if (names.length === 0 || run.outcome._tag === 'Left') return empty;
    if (!this.known.has(inputs) && abilities !== undefined && pointKey(tried.tiling) === pointKey(tiling)) {
      this.known.set(inputs, { run, abilities });
      return empty;
    }
    if (!this.known.has(inputs)) {
      const devices = [rig.evaluator.abilities, ...rig.gpus.map(({ device }) => device.abilities)];
      const able = devices.find((each) => family.impossible?.(shape, tiling, each) === undefined);
      if (able === undefined) return empty;
      this.known.set(inputs, { run: await rig.evaluate({ ...tried, tiling }, able), abilities: able });
    }
    const known = this.known.get(inputs) as Known;
    if (known.run.outcome._tag === 'Left' || known.run.findings.some(({ warning }) => warning !== true)) return empty;
    const own = new Map<number, ProgramBounds>();
    // A GPU may round coarsely either way, and the evaluator's run of that tiling is judged too.
    const ownBounds = (exactBeyond = Infinity): ProgramBounds => {
      const limit = abilities === undefined ? Infinity : exactBeyond;
      return remembered(own, limit, () => boundsAfter(rig, run, abilities ?? known.abilities, [], limit));
    };
    return this.compare(tried, run.outcome.right, ownBounds, known, known.run.outcome.right, names);
  }

  private conditioningOf({ shape, inputs }: Case, known: Known, first: Results): ProgramBounds {
    const { family } = this.rig;
    const { epsilon } = scalarInfo[family.precision ?? 'f32'];
    const initial = describedIn(family.buffers(shape)).flatMap(([name, description]) => {
      const [range, bytes] = [first.ranges.get(name), inputs[name]];
      const isGiven = range !== undefined && bytes !== undefined && roleOf(description) !== 'output';
      return isGiven ? [{ range, bounds: roughly(typeOf(description), bytes, epsilon) }] : [];
    });
    return boundsAfter(this.rig, known.run, known.abilities, initial);
  }

  private compare(
    tried: Case,
    got: Results,
    ownBounds: (exactBeyond?: number) => ProgramBounds,
    known: Known,
    first: Results,
    names: readonly string[],
  ): Verdict {
    const { family } = this.rig;
    const { shape, tiling, inputs } = tried;
    const [mine, theirs] = [canonicalOf(family, shape, got.outputs), canonicalOf(family, shape, first.outputs)];
    const isSame = pointKey(tiling) === pointKey(this.tiling);
    const authority = isSame
      ? `the evaluator with subgroups of ${known.abilities.subgroupSize?.min ?? 32}`
      : `the tiling ${showPoint(this.tiling)}`;
    const verdicts = describedIn(family.buffers(shape)).map(([name, description]): Verdict => {
      const [before, after, expected, range] = [inputs[name], mine[name], theirs[name], first.ranges.get(name)];
      if (!names.includes(name) || !before || !after || !expected || !range) return empty;
      if (sameBytes(after, expected)) {
        const decided = writtenIn(typeOf(description), after);
        return decided === 0 ? empty : { outcome: 'passed', elements: { decided, undecided: 0, outside: 0 } };
      }
      const bounds = (known.bounds ??= boundsAfter(this.rig, known.run, known.abilities));
      const within = (program: ProgramBounds, at = range): Bounds =>
        expected === first.outputs[name] ? program.of(at) : widestOf(program.of(at), expected.length);
      const { radiusAt, otherAt } = within(bounds);
      const buffer = { name, type: typeOf(description), before, after, columns: columnsOf(description) };
      const claims = { usesAtomics: usesAtomics(known.run.sources), ulps: ulpsOf(description) };
      const compareBy = (radius: Bounds['radiusAt']): Verdict =>
        compareWithin(buffer, { ...bounds, ...claims, name: authority, bytes: expected, radiusAt: radius, otherAt });
      // Both results may lie a whole bound from the true one, on opposite sides.
      const verdict = compareBy((offset) => 2 * radiusAt(offset));
      if (verdict.outcome !== 'failed' || verdict.difference?.cause !== 'value') return verdict;
      const own = within(ownBounds(), got.ranges.get(name));
      const { epsilon } = scalarInfo[family.precision ?? 'f32'];
      const coarsest = Math.max(epsilon, bounds.coarsest);
      const fine = ownBounds().coarsest > coarsest ? within(ownBounds(coarsest), got.ranges.get(name)) : own;
      // Coarse roundings may still lose a few last places, as a value that is split into two halves does.
      const slack = fine === own ? undefined : roughly(buffer.type, expected, epsilon);
      let allowed: Bounds | undefined;
      return compareBy((offset) => {
        const radius = own.radiusAt(offset);
        const explained =
          radius < Infinity ? Math.min(radius, fine.radiusAt(offset) + (slack?.radiusAt(offset) ?? 0)) : radius;
        const [usual, needed] = [2 * radiusAt(offset), radiusAt(offset) + explained];
        if (needed <= usual || needed === Infinity) return usual;
        allowed ??= within((known.conditioning ??= this.conditioningOf(tried, known, first)));
        return allowed.radiusAt(offset) < Infinity
          ? Math.max(usual, Math.min(needed, allowed.radiusAt(offset)))
          : usual;
      });
    });
    return worstOf(verdicts);
  }
}

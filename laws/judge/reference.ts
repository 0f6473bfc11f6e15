/**
 * The second law where the family does not specify an output: every tiling, at every subgroup size, agrees with the
 * first tiling that has no findings. The bound is that tiling's alone, so no other can excuse itself with a wide one.
 */
import { describedIn, typeOf } from '../../src/family/buffers.js';
import { type Point, pointKey, showPoint } from '../../src/family/space.js';
import type { Abilities } from '../../src/ir/abilities.js';
import type { Bytes } from '../cases/inputs.js';
import { sameBytes, scalarCount } from '../compare/leaves.js';
import type { Results } from '../run/execute.js';
import type { Case, Rig, Run } from '../run/rig.js';
import { usesAtomics } from '../run/uses.js';
import { boundsAfter, compareWithin, type ProgramBounds, widestOf } from './bounded.js';
import { columnsOf, ulpsOf } from './claims.js';
import { canonicalOf } from './outputs.js';
import { empty, type Verdict, worstOf } from './verdict.js';

interface Known {
  readonly run: Run;
  readonly abilities: Abilities;
  bounds?: ProgramBounds;
}

export class Reference {
  private readonly known = new WeakMap<Bytes, Known>();

  constructor(
    private readonly rig: Rig,
    private readonly tiling: Point,
  ) {}

  /** `abilities` are the evaluator's in `run`, or undefined if a GPU made it. */
  async judge(tried: Case, run: Run, abilities: Abilities | undefined, names: readonly string[]): Promise<Verdict> {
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
    return this.compare(tried, run.outcome.right, known, known.run.outcome.right, names);
  }

  private compare(
    { shape, tiling, inputs }: Case,
    got: Results,
    known: Known,
    first: Results,
    names: readonly string[],
  ): Verdict {
    const { family } = this.rig;
    const [mine, theirs] = [canonicalOf(family, shape, got.outputs), canonicalOf(family, shape, first.outputs)];
    const isSame = pointKey(tiling) === pointKey(this.tiling);
    const authority = isSame
      ? `the evaluator with subgroups of ${known.abilities.subgroupSize?.min ?? 32}`
      : `the tiling ${showPoint(this.tiling)}`;
    const verdicts = describedIn(family.buffers(shape)).map(([name, description]): Verdict => {
      const [before, after, expected, range] = [inputs[name], mine[name], theirs[name], first.ranges.get(name)];
      if (
        !names.includes(name) ||
        before === undefined ||
        after === undefined ||
        expected === undefined ||
        range === undefined
      )
        return empty;
      if (sameBytes(after, expected)) {
        const decided = scalarCount(typeOf(description), after.length);
        return decided === 0 ? empty : { outcome: 'passed', elements: { decided, undecided: 0, outside: 0 } };
      }
      const bounds = (known.bounds ??= boundsAfter(known.run.log, this.rig.settingsAs(known.abilities)));
      const own = bounds.of(range);
      const { radiusAt, otherAt } = expected === first.outputs[name] ? own : widestOf(own, expected.length);
      const buffer = { name, type: typeOf(description), before, after, columns: columnsOf(description) };
      return compareWithin(buffer, {
        ...bounds,
        name: authority,
        bytes: expected,
        // Both results may lie a whole bound from the true one, on opposite sides.
        radiusAt: (offset) => 2 * radiusAt(offset),
        otherAt,
        usesAtomics: usesAtomics(known.run.sources),
        ulps: ulpsOf(description),
      });
    });
    return worstOf(verdicts);
  }
}

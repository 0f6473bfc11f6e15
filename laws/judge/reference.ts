/**
 * The second law where the family does not specify an output: every tiling, at every subgroup size, agrees with the
 * first tiling that has no findings. The bound is that tiling's alone, so no other can excuse itself with a wide one.
 */
import type { EvaluatorOptions } from '../../interpreters/cpu/settings.js';
import { describedIn, typeOf } from '../../src/family/buffers.js';
import { type Point, pointKey, showPoint } from '../../src/family/space.js';
import type { BufferRange } from '../../src/gpu/command.js';
import type { Abilities } from '../../src/ir/abilities.js';
import type { Bytes } from '../cases/inputs.js';
import { sameBytes } from '../compare/leaves.js';
import type { Results } from '../run/execute.js';
import { type Logged, rangesOf, type Snapshot } from '../run/log.js';
import type { Case, Rig, Run } from '../run/rig.js';
import { usesAtomics } from '../run/uses.js';
import { compareWithin, evaluateAgain, type RadiusAt } from './bounded.js';
import { canonicalOf, columnsOf } from './outputs.js';
import { empty, passed, varies, type Verdict, worstOf } from './verdict.js';

/** The bounds that a whole program leaves in any range, carried from each dispatch to the next. */
function boundsAfter(log: readonly Logged[], settings: EvaluatorOptions): (range: BufferRange) => RadiusAt {
  const written: { readonly range: BufferRange; readonly radiusAt: RadiusAt }[] = [];
  const radiiOf = ({ buffer, offset: start }: BufferRange): RadiusAt => {
    const latestFirst = written.filter(({ range }) => range.buffer === buffer).reverse();
    return (offset) => {
      const at = start + offset;
      const last = latestFirst.find(({ range }) => at >= range.offset && at < range.offset + range.size);
      return last?.radiusAt(at - last.range.offset) ?? 0;
    };
  };
  for (const entry of log) {
    if (entry.tag === 'ClearBuffer') written.push({ range: entry.range, radiusAt: () => 0 });
    else if (entry.tag === 'CopyBuffer') written.push({ range: entry.to, radiusAt: radiiOf(entry.from) });
    else
      for (const { binding, element, radiusAt } of evaluateAgain(entry, settings, radiiOf).outputs) {
        const range = rangesOf((entry.bindings[binding] as Snapshot).bound)[element];
        if (range !== undefined) written.push({ range, radiusAt });
      }
  }
  return radiiOf;
}

interface Known {
  readonly run: Run;
  readonly abilities: Abilities;
  bounds?: (range: BufferRange) => RadiusAt;
}

/** A canonical form moves values about, so each gets the widest bound of any. It vouches for those that have none. */
function widestOf(radiusAt: RadiusAt, size: number): RadiusAt {
  let widest = 0;
  for (let offset = 0; offset < size; offset += 2)
    if (radiusAt(offset) < Infinity) widest = Math.max(widest, radiusAt(offset));
  return () => widest;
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
      if (sameBytes(after, expected)) return after.length === 0 ? empty : passed;
      const own = (known.bounds ??= boundsAfter(known.run.log, this.rig.settingsAs(known.abilities)))(range);
      const radiusAt = expected === first.outputs[name] ? own : widestOf(own, expected.length);
      const buffer = { name, type: typeOf(description), before, after, columns: columnsOf(description) };
      // Both results may lie a whole bound from the true one, on opposite sides.
      const verdict = compareWithin(buffer, expected, (offset) => 2 * radiusAt(offset), authority);
      return verdict.outcome === 'undecided' && usesAtomics(known.run.sources) ? varies : verdict;
    });
    return worstOf(verdicts);
  }
}

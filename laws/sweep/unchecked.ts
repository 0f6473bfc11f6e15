/** Watches for what would let a check pass without having checked anything: an `at` that never ran, and kernels that write nothing. */
import { writableIn } from '../../src/family/buffers.js';
import { type Point, showPoint } from '../../src/family/space.js';
import { sameBytes } from '../compare/leaves.js';
import type { Case, Rig, CaseRun } from '../run/rig.js';
import { usesAssertions } from '../run/uses.js';
import type { Trial } from '../trial.js';

function hasChanged({ inputs }: Case, { outcome, log }: CaseRun): boolean {
  const outputs = outcome._tag === 'Right' ? Object.entries(outcome.right.outputs) : [];
  const bindings = log.flatMap((entry) => (entry.tag === 'Dispatch' ? entry.bindings : []));
  return (
    outputs.some(([name, bytes]) => !sameBytes(bytes, inputs[name] ?? bytes)) ||
    bindings.some(({ before, after }) =>
      after.some((bytes, index) => bytes !== before[index] && !sameBytes(bytes, before[index] ?? bytes)),
    )
  );
}

export class Watch {
  /** Whether some case had a dispatch or an output, and whether any wrote. */
  private couldWrite = false;
  private hasWritten = false;
  private focus: { hasRun: boolean; why: string } | undefined;

  constructor(private readonly rig: Rig) {}

  async see(tried: Case, { evaluated: [run], isSpecified }: Trial): Promise<void> {
    const { rig } = this;
    if (this.hasWritten || run?.settings === undefined) return;
    const isWritable = writableIn(rig.family.buffers(tried.shape)).some(([name]) => tried.inputs[name]?.length !== 0);
    this.couldWrite ||= isWritable || run.steps > 0;
    // A specification may well say that nothing changes, and a kernel of assertions has nothing to write.
    this.hasWritten = isSpecified || usesAssertions(run.sources) || hasChanged(tried, run);
    if (this.hasWritten || run.steps === 0 || tried.large !== undefined) return;
    // It may have stored what was there already, as zeros over zeros. Counting traffic is too slow to do always.
    await rig.evaluate(tried, run.settings.abilities, ({ lines }) => {
      this.hasWritten ||= lines.some(({ globalWritten }) => globalWritten > 0);
    });
  }

  get wroteNothing(): boolean {
    return this.couldWrite && !this.hasWritten;
  }

  /** Takes a trial of the case that `at` names. */
  seeFocus({ large }: Case, { judged, unfit, evaluated, isSpecified, beyond }: Trial): void {
    const isPartial = evaluated.some(({ thinning }) => thinning > 1);
    const isJudged = (this.rig.family.specification ?? this.rig.family.holds) !== undefined;
    const hasRun = judged.length > 0 && (!isPartial || isSpecified || !isJudged);
    const tooLarge =
      "it is over the evaluator's budget, no GPU is present, and sampled workgroups decide none of its outputs. Raise `budget`";
    const why = beyond ?? unfit[0]?.reason ?? (large === 'sampled' ? tooLarge : 'no device was left');
    if (this.focus?.hasRun !== true) this.focus = { hasRun, why };
  }

  whyFocusMissed(shape: Point): string | undefined {
    return this.focus?.hasRun === false
      ? `at ${showPoint(shape) || 'the given inputs'} never ran: ${this.focus.why}`
      : undefined;
  }
}

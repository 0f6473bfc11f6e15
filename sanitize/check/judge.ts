/** One dispatch's verdict: the evaluator's findings, the device's result beside the evaluator's, and other subgroup sizes. */
import type { BoundedOutput } from '../../interpreters/cpu/bounded.js';
import type { ByteRange } from '../../interpreters/cpu/machine/coverage.js';
import { usesSubgroups } from '../../laws/run/uses.js';
import type { Finding } from '../../src/ir/finding.js';
import type { Kernel } from '../../src/ir/kernel.js';
import type { Id } from '../../src/ir/statement.js';
import { someStatement } from '../../src/passes/lower/search.js';
import { type Capture, reasons } from '../capture/capture.js';
import { common, compare, type Difference } from './compare.js';
import type { Evaluation, Evaluator } from './evaluation.js';
import type { Matched } from './resources.js';

export interface Verdict {
  readonly findings: readonly Finding[];
  /** How many workgroups were evaluated to their end. */
  readonly finished: number;
  readonly wasCut: boolean;
  /** Why the device's result was not compared, or not all of it decided. */
  readonly uncompared: string | undefined;
}

export interface Terms {
  readonly steps: number;
  readonly device: Capture['subgroupSizes'];
  /** The sizes to try besides the device's. */
  readonly otherSizes: readonly number[];
  /** Whether the shader is known to race, which explains any result. */
  readonly isFaulty: boolean;
  /** The steps that may go into finding what causes a mismatch that a sample shows. */
  readonly inquiry: number;
}

export const allSizes = [4, 8, 16, 32, 64, 128];

export const isError = ({ warning }: Finding): boolean => warning !== true;

/** A value that is merely tainted is undecided, and spoils nothing else. */
const spoilsResults = (finding: Finding): boolean =>
  isError(finding) &&
  !['non-finite', 'mismatch'].includes(finding.kind) &&
  (finding.kind === 'race' || finding.related === undefined);

const shown = (value: number): string => String(Number.isInteger(value) ? value : Number(value.toPrecision(9)));
const showExpected = ({ expected, radius }: Difference): string =>
  shown(expected) + (radius > 0 ? ` ± ${radius.toPrecision(2)}` : '');
const andOthers = (wrong: number): string => (wrong > 1 ? ` ${wrong} values differ.` : '');

const rangesOf = (evaluator: Evaluator, run: Evaluation, output: BoundedOutput): readonly ByteRange[] =>
  run.finished === evaluator.workgroups ? [[0, output.bytes.length]] : output.written();

type Held = Pick<Verdict, 'findings' | 'uncompared'>;

function againstDevice(evaluator: Evaluator, run: Evaluation): Held {
  const { bindings, kernel, workgroups } = evaluator;
  const findings: Finding[] = [];
  let [uncompared, bytes]: [string | undefined, number] = [undefined, 0];
  for (const output of run.outputs) {
    const [matched, ranges] = [bindings[output.binding] as Matched, rangesOf(evaluator, run, output)];
    if (matched.after === undefined) {
      uncompared = `${output.name} was not read back`;
      continue;
    }
    bytes += ranges.length;
    const { first, wrong, undecided } = compare(matched, output, { bytes: matched.after }, ranges);
    if (undecided > 0)
      uncompared ??=
        run.undecided ??
        `some values of ${output.name} have no bound: they depend on rounding, on NaN or on the order of atomics`;
    if (first === undefined) continue;
    const cause =
      run.finished === workgroups
        ? 'The driver, or the evaluator, is at fault.'
        : `Only ${run.finished} of ${workgroups} workgroups were evaluated, so one of the others may race with those. A larger budget tells.`;
    const message = `the device left ${shown(first.got)} in ${first.element}, where the evaluator has ${showExpected(first)}.${andOthers(wrong)} ${cause}`;
    findings.push({ kind: 'mismatch', message, at: kernel.at, buffer: output.name });
  }
  const isBlind = bytes === 0 && run.outputs.length > 0;
  return { findings, uncompared: uncompared ?? (isBlind ? 'the sampled workgroups alone settle no value' : undefined) };
}

const asksForSize = (kernel: Kernel): boolean =>
  someStatement(kernel, (each) => each.kind === 'builtin' && each.name.startsWith('subgroup'));

/** One that asks about its subgroups, and then stores their size or a value for each, means its result to vary. */
function acrossSizes(
  evaluator: Evaluator,
  [size, base]: [number, Evaluation],
  [otherSize, other]: [number, Evaluation],
): Finding[] {
  return base.outputs.flatMap((output, index): Finding[] => {
    const twin = other.outputs[index] as BoundedOutput;
    const ranges = common(rangesOf(evaluator, base, output), rangesOf(evaluator, other, twin));
    const { first, wrong } = compare(evaluator.bindings[output.binding] as Matched, output, twin, ranges);
    if (first === undefined) return [];
    const isMeant =
      asksForSize(evaluator.kernel) &&
      (String(output.written()) !== String(twin.written()) || (first.expected === size && first.got === otherSize));
    const message = `${first.element} is ${showExpected(first)} with subgroups of ${size}, as on this device, and ${shown(first.got)} with subgroups of ${otherSize}.${andOthers(wrong)} Other devices have any size from 4 to 128.`;
    return [
      { kind: 'mismatch', message, at: evaluator.kernel.at, buffer: output.name, ...(isMeant && { warning: true }) },
    ];
  });
}

/** Subgroup matrices exist only at the device's own sizes. */
const usesMatrices = (kernel: Kernel): boolean => someStatement(kernel, ({ kind }) => kind.startsWith('fragment'));

function whyNotCompared({ kernel, bindings }: Evaluator, run: Evaluation, isFaulty: boolean): string | undefined {
  if (isFaulty || run.findings.some(spoilsResults)) return reasons.faulty;
  const isSampledWith = (id: Id): boolean =>
    someStatement(kernel, (each) => each.kind === 'textureSample' && [each.texture, each.sampler].includes(id));
  const rough = bindings.find(({ isApproximate, slot }) => isApproximate === true && isSampledWith(slot.id));
  return rough && `no bound is known for sampling with ${rough.slot.name}`;
}

export function judge(evaluator: Evaluator, { steps, device, otherSizes, isFaulty, inquiry }: Terms): Verdict {
  const { kernel, workgroups } = evaluator;
  const isOnDevice = (size: number): boolean => size >= device.min && size <= device.max;
  const home = allSizes.find(isOnDevice) ?? 32;
  const others = allSizes.filter(
    (size) =>
      size !== home &&
      usesSubgroups([kernel]) &&
      (isOnDevice(size) || (otherSizes.includes(size) && !usesMatrices(kernel))),
  );
  const hold = (run: Evaluation): Held => {
    const uncompared = whyNotCompared(evaluator, run, isFaulty);
    return uncompared === undefined ? againstDevice(evaluator, run) : { findings: [], uncompared };
  };
  const base = evaluator.within(steps / Math.ceil((others.length + 1) / 2), home);
  const findings = [...base.findings];
  let [held, widest] = [hold(base), base];
  const isTrusted = !isFaulty && !base.findings.some(spoilsResults);
  for (const size of base.wasCut ? [] : others) {
    const run = evaluator.run(base.sample, size);
    findings.push(
      ...run.findings.map((found) => ({ ...found, message: `with subgroups of ${size}, ${found.message}` })),
    );
    if (isTrusted && !run.findings.some(spoilsResults))
      findings.push(...acrossSizes(evaluator, [home, base], [size, run]));
    // A device with several sizes does not say which it used.
    if (held.findings.length > 0 && isOnDevice(size))
      held = [hold(run), held].find((each) => each.findings.length === 0) ?? held;
  }
  if (held.findings.length > 0 && base.sample < workgroups && !base.wasCut) {
    widest = evaluator.widened(base.sample, evaluator.fitting(inquiry, base), home, inquiry) ?? base;
    findings.push(...widest.findings);
    if (widest.findings.some(spoilsResults) || widest.finished === workgroups) held = hold(widest);
  }
  return {
    findings: [...findings, ...held.findings],
    finished: widest.checked ?? widest.finished,
    wasCut: widest.wasCut,
    uncompared: held.uncompared,
  };
}

/** The reasons for which an element can be undecided or imprecise, each with what its user can do about it. */
import type { Site } from '../../interpreters/cpu/machine/report.js';
import { showLocation } from '../../src/ir/finding.js';
import type { Culprit } from '../bounds/culprit.js';
import type { Comparison } from '../compare/comparison.js';
import type { Authority } from './bounded.js';
import { type UndecidedReason, type Fault, showNumber } from './verdict.js';

const showCulprit = ({ operation, at }: Culprit): string =>
  at === undefined || at.line === 0 ? operation : `${operation} at ${showLocation(at)}`;
const showSite = ({ subject, at }: Site): string => showCulprit({ operation: subject, at });

const narrowerInputs: UndecidedReason['remedy'] = {
  family: 'try smaller sizes with `shape`, or give the inputs a `range` or `values` on which that operation loses less',
  caseFile: 'try smaller buffers, or a range such as "random:N:1..2" on which that operation loses less',
};

const otherInputs: UndecidedReason['remedy'] = {
  family: 'give the inputs `values` that stay clear of that edge, or judge the outputs with `holds`',
  caseFile: 'give the buffers values that stay clear of that edge, or say what they should hold with "expect"',
};

const allowLoss =
  "write the kernel's formula with `math` in the specification, give its result as `math.approximate(value, { absolute })`, or keep such inputs out with a `range`";

export const mayBeLossy = (comparison: Comparison, target: number): UndecidedReason => ({
  message: `the kernel's rounding is large, and plain JavaScript does not show whether the specification's is too: ${comparison.nameOf(target)} is ${showNumber(comparison.got(target))}, and should be ${showNumber(comparison.targets.values[target] as number)}`,
  remedy: { ...narrowerInputs, family: `use a formula that loses less, or else ${allowLoss}` },
});

export function tooWide(comparison: Comparison, target: number, culprit: Culprit | undefined): UndecidedReason {
  const { targets } = comparison;
  const [value, error] = [showNumber(targets.values[target] as number), targets.errorOf(target)];
  const bound = error < Infinity ? `give or take ${Number(error.toPrecision(2))}` : 'with no bound';
  const cause = culprit === undefined ? '' : `, which ${showCulprit(culprit)} widened most`;
  return {
    message: `an error bound is more than 5% of a typical output: ${comparison.nameOf(target)} is ${showNumber(comparison.got(target))}, and should be ${value} ${bound}${cause}`,
    remedy: narrowerInputs,
  };
}

/** Why the evaluator has no bound for an element. `undecided` says which branch or index could go either way, if one could. */
export function unbounded(element: string, { usesAtomics, widest, undecided }: Authority): UndecidedReason {
  if (usesAtomics) return varies(element);
  const moved = `rounding can move the result of ${widest === undefined ? 'an operation' : showSite(widest)} by any amount`;
  return { message: `${element} differs, and may: ${undecided ?? moved}`, remedy: otherInputs };
}

export const tooManyBranches = (element: string, culprit: Culprit | undefined): UndecidedReason => ({
  message: `${element} depends on more outcomes than can be followed: bounds lie on both sides of ${culprit === undefined ? 'a branch' : showCulprit(culprit)}`,
  remedy: otherInputs,
});

/** A wrong result that is the right function, computed by a formula that loses more than it must. */
export function asUnstable(fault: Fault, site: Site | undefined): Fault {
  const where = site === undefined ? '' : `, most of all at ${showSite(site)}`;
  const message = `${fault.message}. The kernel's own rounding explains it${where}: use a formula or a precision that loses less. If the loss is meant, ${allowLoss}`;
  return { ...fault, message, findings: fault.findings.map((finding) => ({ ...finding, message })) };
}

export const varies = (element: string): UndecidedReason => ({
  message: `an output varies with the schedule: ${element} depends on the order of atomics`,
  remedy: {
    family: 'give the family `canonical` or `holds`',
    caseFile: 'check the shader from a module, whose options can give `canonical` or `holds`',
  },
  varies: true,
});

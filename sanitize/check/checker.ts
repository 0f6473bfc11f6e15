/** Checks captured dispatches within each shader's share of the budget, and enters the outcomes in a ledger. */
import { LRUCache } from 'lru-cache';
import { messageOf } from '../../src/gpu/error.js';
import { showFinding } from '../../src/ir/finding.js';
import { bindingsOf, type Kernel } from '../../src/ir/kernel.js';
import { readShader, readWgsl } from '../../src/wgsl/read.js';
import { type Capture, reasons, type ShaderText, type Sink } from '../capture/capture.js';
import { hashOf } from '../capture/hash.js';
import { parameterBytes } from '../capture/objects.js';
import { ration } from '../capture/ration.js';
import type { Ledger } from '../report/ledger.js';
import { Evaluator } from './evaluation.js';
import { allSizes, isError, judge } from './judge.js';
import { matchBinding, type Matched } from './resources.js';

/** How closely to check. */
export interface CheckingOptions {
  /** A multiple of the default work for each dispatch and each shader. `Infinity` samples nothing. */
  readonly budget?: number;
  /** The subgroup sizes to try besides the device's. By default all, from 4 to 128. */
  readonly subgroupSizes?: readonly number[];
}

/** In the evaluator's steps, which are the same on every machine. */
const steps = { dispatch: 1e8, repeat: 2e7, shader: 1.6e8, workgroup: 6e8, inquiry: 1.5e9 };

/** What is kept of a shader between its dispatches. */
interface Known {
  readonly reading: Kernel | string;
  /** As the pipeline has them. */
  readonly constants: ShaderText['constants'];
  isFaulty: boolean;
  hasMismatched: boolean;
  /** The steps that repeats must save up before one is checked. Its edges alone may cost more than one repeat's share. */
  owed: number;
}

/** WebGPU drops the fraction of a value for an integer override, where the reader would refuse it. */
function converted({ code, entry, constants }: ShaderText): ShaderText['constants'] {
  if (Object.values(constants).every(Number.isInteger)) return constants;
  const truncating = (isWhole: (key: string) => boolean): ShaderText['constants'] =>
    Object.fromEntries(
      Object.entries(constants).map(([key, value]) => [key, isWhole(key) ? Math.trunc(value) : value]),
    );
  return truncating(readShader(code, { entry, constants: truncating(() => true) }).takesInteger);
}

function read(shader: ShaderText): Known {
  const [{ code, name, entry }, constants] = [shader, converted(shader)];
  const { reading } = readWgsl(code, { file: name, entry, constants });
  return {
    reading:
      reading._tag === 'Right'
        ? reading.right
        : `its text could not be read: ${reading.left.slice(0, 1).map(showFinding).join()}`,
    constants,
    isFaulty: false,
    hasMismatched: false,
    owed: 0,
  };
}

const variantOf = (grid: Capture['grid'], bindings: readonly Matched[]): string =>
  [
    ...grid,
    ...bindings.map(({ slot, resource }) =>
      !('bytes' in resource)
        ? ''
        : slot.space === 'uniform' ||
            (resource.bytes.length <= parameterBytes && 'access' in slot && slot.access === 'read')
          ? hashOf(resource.bytes)
          : resource.bytes.length,
    ),
  ].join();

export function assertOptions({ budget = 1, subgroupSizes = [] }: CheckingOptions): void {
  if (typeof budget !== 'number' || !(budget > 0))
    throw new RangeError(`budget is a number above 0; got ${String(budget)}.`);
  if (!Array.isArray(subgroupSizes) || subgroupSizes.some((size: number) => !allSizes.includes(size)))
    throw new RangeError(`subgroupSizes is a list of some of ${allSizes.join(', ')}; got ${String(subgroupSizes)}.`);
}

export function checker(ledger: Ledger, { budget = 1, subgroupSizes = allSizes }: CheckingOptions): Sink {
  const accountOf = ration(steps.shader * budget);
  const shaders = new LRUCache<string, Known, ShaderText>({
    max: 64,
    memoMethod: (_key, _stale, { context }) => read(context),
  });

  /** Answers why it was not checked, if it was not. */
  function check(capture: Capture): string | undefined {
    const { shader, grid, ordinal } = capture;
    if (grid.includes(0)) return void ledger.enterChecked(shader.name, 0, 0, undefined);
    const known = shaders.memo(shader.name + shader.key, { context: shader });
    const kernel = known.reading;
    if (typeof kernel === 'string') return kernel;
    const matches = bindingsOf(kernel).map((slot) => matchBinding(slot, capture));
    const bindings = matches.filter((match) => typeof match !== 'string');
    if (bindings.length < matches.length) return matches.find((match) => typeof match === 'string');
    const [account, variant] = [accountOf(shader.key), variantOf(grid, bindings)];
    if (!account.admits(ordinal, variant)) return reasons.repeat;
    if (!account.isNew(variant) && known.owed > 0 && (known.owed -= budget * steps.repeat) > 0) return reasons.repeat;
    // A repeat has another seed, so it runs other workgroups, in another order.
    const evaluator = new Evaluator(kernel, grid, bindings, ordinal - 1, steps.workgroup * Math.max(budget, 1));
    const verdict = judge(evaluator, {
      steps: budget * (account.isNew(variant) ? steps.dispatch : steps.repeat),
      device: capture.subgroupSizes,
      otherSizes: subgroupSizes,
      isFaulty: known.isFaulty,
      inquiry: known.hasMismatched ? 0 : budget * steps.inquiry,
    });
    account.spend(variant, evaluator.steps);
    known.owed = evaluator.leastSteps;
    known.isFaulty ||= verdict.findings.some((found) => found.kind === 'race' && isError(found));
    known.hasMismatched ||= verdict.findings.some(({ kind }) => kind === 'mismatch');
    const asRun = { ...capture, shader: { ...shader, constants: known.constants } };
    ledger.enterFindings({ capture: asRun, kernel, bindings }, verdict.findings);
    if (verdict.wasCut) return 'one of its workgroups takes more steps than the budget allows, or never ends';
    return void ledger.enterChecked(shader.name, evaluator.workgroups, verdict.finished, verdict.uncompared);
  }

  return {
    count: (shader, reason, dispatches) => ledger.enterUnchecked(shader, reason, dispatches),
    take(capture) {
      let reason: string | undefined;
      try {
        reason = check(capture);
      } catch (error) {
        reason = `the evaluator failed: ${messageOf(error)}`;
      }
      if (reason !== undefined) ledger.enterUnchecked(capture.shader.name, reason, 1);
    },
  };
}

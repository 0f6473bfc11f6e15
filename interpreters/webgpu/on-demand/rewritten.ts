/** The text for a kernel that needs the passes, or for a user's WGSL. A simple page never loads this. */
import { cached } from '../../../src/ir/cached.js';
import { isWgsl, kernelOf, type Source } from '../../../src/ir/source.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import { loadsUniformly } from '../../../src/passes/lower/collective/uniform-loads.js';
import { castsHalves } from '../../../src/passes/lower/types/halves.js';
import type { Target } from '../../wgsl/legal.js';
import { legalise, type Legalised } from '../../wgsl/legalise.js';
import { fullTextOf } from '../../wgsl/on-demand/all-rules.js';
import { isAtRisk } from '../../wgsl/on-demand/deviations.js';
import { withInitialisers } from '../../wgsl/on-demand/initialisers.js';
import { printedText, type Text } from '../compile.js';
import { checked } from '../errors.js';
import * as handles from './handles.js';
import { type Log, logOf } from './logged.js';

export type Printed = Partial<Omit<Legalised, 'kernel' | 'log'>> & {
  readonly text: Text;
  readonly log?: Log;
  readonly handles?: typeof handles;
};

/** Asks a device's compiler about WGSL that no feature names, and that naga lacks. */
const accepts = (code: string): ((device: GPUDevice) => Promise<boolean>) =>
  cached((device: GPUDevice) =>
    checked(device, () => device.createShaderModule({ code })).then(
      () => true,
      () => false,
    ),
  );

const takesHalfBitcasts = accepts(
  'enable f16; fn f(x: u32) -> vec2u { return bitcast<vec2u>(bitcast<vec2h>(x).xyxy); }',
);
const takesAtomicUniformLoads = accepts(
  'var<workgroup> a: atomic<u32>; fn f() -> bool { return workgroupUniformLoad(&a) == 1u; }',
);

/** A user's text runs as it is, unless it is at risk. Our print of it is not. */
export async function printRewritten(device: GPUDevice, source: Source, target: Target): Promise<Printed> {
  if (isWgsl(source) && source.runsAsPrinted !== true && !isAtRisk(kernelOf(source)))
    return { text: { ...source, text: withInitialisers(source.text) }, handles };
  const original = kernelOf(source) as Kernel;
  const halfBitcasts = target.abilities.f16 && castsHalves(original) && (await takesHalfBitcasts(device));
  const atomicUniformLoads = loadsUniformly(original) && (await takesAtomicUniformLoads(device));
  const { kernel, log, ...lowered } = legalise(original, { ...target, halfBitcasts, atomicUniformLoads });
  return { ...lowered, handles, log: log && logOf(source.name, log), text: printedText(kernel, fullTextOf(kernel)) };
}

/** The text for a kernel that needs the passes, or for a user's WGSL. A simple page never loads this. */
import { isWgsl, kernelOf, type Source, type WgslSource } from '../../../src/ir/source.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import { withVariables } from '../../../src/ir/traversal/carried.js';
import { loadsUniformly } from '../../../src/passes/lower/collective/uniform-loads.js';
import { castsHalves } from '../../../src/passes/lower/types/halves.js';
import type { Target } from '../../wgsl/legal.js';
import { legalise, type Legalised } from '../../wgsl/legalise.js';
import { fullTextOf } from '../../wgsl/on-demand/all-rules.js';
import { cured, isAtRisk } from '../../wgsl/on-demand/deviations.js';
import { withInitialisers } from '../../wgsl/on-demand/initialisers.js';
import { printedText, type Text } from '../compile.js';
import { lacksPartOf, takes, takesAtomicUniformLoads, takesHalfBitcasts } from './compiler.js';
import * as handles from './handles.js';
import { type Log, logOf } from './logged.js';

export type Printed = Partial<Omit<Legalised, 'kernel' | 'log'>> & {
  readonly text: Text;
  readonly log?: Log;
  readonly handles?: typeof handles;
};

/** Whether our print of its reading runs in the place of a user's text. */
async function isTranslated(device: GPUDevice, source: WgslSource, { abilities, ragged }: Target): Promise<boolean> {
  const reading = kernelOf(source);
  if (reading === undefined) return false;
  if (source.runsAsPrinted === true || (ragged?.size ?? 0) > 0) return true;
  // The reader accepts a few invalid texts. One of those stays, to fail with the compiler's messages on its own lines.
  return (
    isAtRisk(reading) && ((await takes(device, source.text)) || lacksPartOf(device, abilities, source.text, reading))
  );
}

/** Text that the compiler refuses stays as it is, so that the messages have its own columns. */
async function initialised(device: GPUDevice, source: WgslSource): Promise<WgslSource> {
  const text = withInitialisers(source.text);
  return text !== source.text && (await takes(device, text)) ? { ...source, text } : source;
}

export async function printRewritten(device: GPUDevice, source: Source, target: Target): Promise<Printed> {
  if (isWgsl(source) && !(await isTranslated(device, source, target)))
    return { text: await initialised(device, source), handles };
  const written = kernelOf(source) as Kernel;
  const original = isWgsl(source) || target.abilities.software === true ? cured(withVariables(written)) : written;
  const halfBitcasts = target.abilities.f16 && castsHalves(original) && (await takesHalfBitcasts(device));
  const atomicUniformLoads = loadsUniformly(original) && (await takesAtomicUniformLoads(device));
  const { kernel, log, ...lowered } = legalise(original, { ...target, halfBitcasts, atomicUniformLoads });
  return { ...lowered, handles, log: log && logOf(source.name, log), text: printedText(kernel, fullTextOf(kernel)) };
}

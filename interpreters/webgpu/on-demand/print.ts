/** The text for a source that is not `isPlain`. A simple page never loads this, and it loads only what the source needs. */
import { isWgsl, type Source } from '../../../src/ir/source.js';
import { withVariables } from '../../../src/ir/traversal/carried.js';
import { needsPasses, type Target } from '../../wgsl/legal.js';
import { isPlain } from '../../wgsl/plain.js';
import { textOf } from '../../wgsl/text.js';
import { printedText } from '../compile.js';
import type { Printed } from './rewritten.js';

export async function printAny(device: GPUDevice, source: Source, target: Target): Promise<Printed> {
  const kernel = isWgsl(source) ? undefined : withVariables(source);
  if (kernel === undefined || needsPasses(kernel, target))
    return (await import('./rewritten.js')).printRewritten(device, source, target);
  const print = isPlain(kernel) ? textOf : (await import('../../wgsl/on-demand/rare-rules.js')).rareTextOf;
  return { text: printedText(kernel, print(kernel)) };
}

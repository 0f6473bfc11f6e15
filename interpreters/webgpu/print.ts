/** The text for a source that is not `isPlain`. A simple page never loads this, and only some kernels go on to load the passes. */
import { isWgsl, type Source } from '../../src/ir/source.js';
import { withVariables } from '../../src/ir/traversal/carried.js';
import { fullTextOf } from '../wgsl/all-rules.js';
import { needsPasses, type Target } from '../wgsl/legal.js';
import { printedText } from './compile.js';
import type { Printed } from './rewritten.js';

export async function printAny(device: GPUDevice, source: Source, target: Target): Promise<Printed> {
  const kernel = isWgsl(source) ? undefined : withVariables(source);
  if (kernel !== undefined && !needsPasses(kernel, target)) return { text: printedText(kernel, fullTextOf(kernel)) };
  return (await import('./rewritten.js')).printRewritten(device, source, target);
}

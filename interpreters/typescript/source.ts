/** What is printed when no device is at hand: a source's kernel, for the abilities that every WebGPU device has. */
import type { Abilities, Kernel, Source } from '../../src/index.js';
import { kernelError, portableLimits } from '../ir/index.js';

export const portableAbilities: Abilities = {
  limits: portableLimits,
  f16: false,
  matrices: [],
  asyncCopy: false,
  forwardProgress: false,
  software: false,
};

export function readingOf(source: Source): Kernel {
  if (!('reading' in source)) return source;
  if (source.reading._tag === 'Left') throw kernelError('refused', source.name, source.reading.left);
  return source.reading.right;
}

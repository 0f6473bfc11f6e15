/** The kernel that `emit` prints for WebGPU. */
import { readingOf } from '../interpreters/typescript/source.js';
import { cured } from '../interpreters/wgsl/on-demand/deviations.js';
import type { Kernel } from '../src/ir/kernel.js';
import { isWgsl, type Source } from '../src/ir/source.js';

/** A user's text is printed as the executors would print it. */
export const forWebgpu = (source: Source): Kernel => (isWgsl(source) ? cured(readingOf(source)) : source);

/** Says where a check stood when the user's own code threw, in that very error, so that its stack still leads there. */
import { type Point, showPoint } from '../src/family/space.js';
import { isGpuError } from '../src/gpu/error.js';

const shapes = new WeakMap<Error, Point>();

/** Rethrows, and remembers the shape. */
export function thrownAt(shape: Point, error: unknown): never {
  if (error instanceof Error && !isGpuError(error) && !shapes.has(error)) shapes.set(error, shape);
  throw error;
}

/** Rethrows, with a remembered shape and the seed added to the message. */
export function thrownWith(seed: number, error: unknown): never {
  const shape = error instanceof Error ? shapes.get(error) : undefined;
  if (shape !== undefined)
    (error as Error).message += ` (at ${showPoint(shape) || 'its only shape'}, with seed ${seed})`;
  throw error;
}

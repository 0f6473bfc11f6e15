/** Inputs too large to draw in good time, made by repeating those of a smaller shape. */
import type { Family } from 'isokernel';
import { drawExactInputs } from '../laws/cases/exact.js';
import { drawInputs } from '../laws/cases/inputs.js';
import { untyped } from '../src/family/family.js';
import type { Point } from '../src/family/space.js';

/** Odd, so that a row that is taken for its neighbour at any power of two shows. */
const PERIOD = 251;

/** The inputs that `names` lists. Those that grow along `axis` repeat; the others are as they were drawn. */
export function repeatingInputs<S, T, B>(
  typed: Family<S, T, B>,
  shape: S,
  axis: keyof S,
  { names, exact }: { readonly names: readonly string[]; readonly exact: boolean },
): Record<string, Uint8Array> {
  const [family, small] = [untyped(typed), { ...shape, [axis]: PERIOD } as Point];
  const drawn = exact ? drawExactInputs(family, small, { seed: 1 }) : drawInputs(family.buffers(small), { seed: 1 });
  const lengthAt = (point: Point, name: string): number => (family.buffers(point)[name] as { length: number }).length;
  return Object.fromEntries(
    names.map((name) => {
      const bytes = drawn[name] as Uint8Array;
      return [name, Buffer.alloc((bytes.length * lengthAt(shape as Point, name)) / lengthAt(small, name), bytes)];
    }),
  );
}

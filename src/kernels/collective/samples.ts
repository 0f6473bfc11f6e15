/** The operators that the laws try: a float sum, a fused map, integers, and a struct whose operator does not commute. */
import { type Arithmetic, type Exp, f32, i32, make, type Real, struct, type Type, u32 } from '../../index.js';
import { type Fold, foldOf } from './operator.js';

/** The function `x => scale * x + shift`, on words. */
const affine = /* @__PURE__ */ struct({ scale: u32, shift: u32 });
type Affine = { scale: number; shift: number };

/** A fold, and the same on the host. */
interface Sample<E = never, T = never> {
  readonly element: Type;
  readonly type: Type;
  fold(): Fold;
  readonly identity: unknown;
  step(math: Arithmetic, total: T, element: E, index: number): unknown;
}

const table = {
  add: {
    element: f32,
    type: f32,
    fold: () => foldOf(f32, f32),
    identity: 0,
    step: (math, total: Real, x: number) => math.add(total, x),
  },
  max: {
    element: i32,
    type: i32,
    fold: () => foldOf(i32, i32, 'max'),
    identity: -(2 ** 31),
    step: (_, total: number, x: number) => Math.max(total, x),
  },
  weighted: {
    element: i32,
    type: u32,
    fold: () => foldOf(i32, u32, 'add', (x, index) => x.to(u32).mul(index.add(1))),
    identity: 0,
    step: (_, total: number, x: number, index) => (total + Math.imul(x, index + 1)) >>> 0,
  },
  composition: {
    element: affine,
    type: affine,
    fold() {
      type Value = Exp<typeof affine>;
      const combine = (first: Value, second: Value): Value => {
        const scale = second.scale;
        return make(affine, {
          scale: first.scale.mul(scale),
          shift: first.shift.mul(scale).add(second.shift),
        });
      };
      // An even scale would shift out what came before it, and hide a fault there.
      const odd = (x: Value): Value => make(affine, { scale: x.scale.or(1), shift: x.shift });
      return foldOf(affine, affine, { identity: make(affine, { scale: 1, shift: 0 }), combine }, odd);
    },
    identity: { scale: 1, shift: 0 },
    step: (_, total: Affine, { scale, shift }: Affine): Affine => ({
      scale: Math.imul(total.scale, scale | 1) >>> 0,
      shift: (Math.imul(total.shift, scale | 1) + shift) >>> 0,
    }),
  },
} satisfies Record<string, Sample>;

export type SampleName = keyof typeof table;

export const samples = table as Record<SampleName, Sample<unknown, unknown>>;
export const sampleNames = ['add', 'max', 'weighted', 'composition'] as const satisfies SampleName[];

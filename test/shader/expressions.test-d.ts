import { array, type Exp, f16, f32, globalId, i32, make, mat, struct, u32, u64, vec } from 'isokernel';
import { fold, forRange, inout, input, kernel, literal, type Ref, type Type } from 'isokernel';
import { wgsl, wgslModule } from 'isokernel/inline';
import { expectTypeOf } from 'vitest';

const [v3, m23] = [make(vec(3, f32), 1, 2, 3), make(mat(2, 3, f32))];

expectTypeOf(globalId.x.add(1).to(f32).sqrt().type).toEqualTypeOf<'f32'>();
expectTypeOf(v3.mul(v3.x).lt(0).type).toEqualTypeOf<'vec3<bool>'>();
expectTypeOf(v3.swizzle('zyxx').to(f16).type).toEqualTypeOf<'vec4<f16>'>();
expectTypeOf(v3.dot(v3).type).toEqualTypeOf<'f32'>();
expectTypeOf(m23.matmul(v3.swizzle('xy')).type).toEqualTypeOf<'vec3<f32>'>();
expectTypeOf(v3.matmul(m23).type).toEqualTypeOf<'vec2<f32>'>();
expectTypeOf(m23.matmul(m23.transpose()).type).toEqualTypeOf<'mat3x3<f32>'>();
expectTypeOf(m23.at(1).type).toEqualTypeOf<'vec3<f32>'>();
expectTypeOf(make(u64, 1n).shl(33).bitcast(vec(2, u32)).y).toEqualTypeOf<Exp<'u32'>>();
expectTypeOf(
  make(struct({ a: array(i32, 2) }))
    .field('a')
    .at(0).type,
).toEqualTypeOf<'i32'>();
expectTypeOf(v3.w).toEqualTypeOf<undefined>();

expectTypeOf(v3.x.mul(v3)).toEqualTypeOf<Exp<'vec3<f32>'>>();
expectTypeOf(v3.x.mul(m23).type).toEqualTypeOf<'mat2x3<f32>'>();
expectTypeOf(literal(1).sub(v3).type).toEqualTypeOf<'vec3<f32>'>();
expectTypeOf(literal(1).shl(globalId.x).type).toEqualTypeOf<'u32'>();
expectTypeOf(literal(0).smoothstep(1, v3.x).type).toEqualTypeOf<'f32'>();
expectTypeOf(v3.x.lt(0).select(1, 0).type).toEqualTypeOf<'f32'>();
expectTypeOf(v3.lt(0).select(1, 0, vec(3, i32)).type).toEqualTypeOf<'vec3<i32>'>();
expectTypeOf(make(mat(2, 2, f32), 1, v3.x, 0, 1).type).toEqualTypeOf<'mat2x2<f32>'>();

const box = struct({ x: f32, length: u32, min: vec(3, f32), at: struct({ step: i32 }), type: u32 });
const same = <T extends Type>(value: Exp<T>): Exp<T> => value;
const lowest = (given: Exp<typeof box>) => given.min.x.min(given.x);
const grow = (given: Ref<typeof box>) => given.min.y.addAssign(1);

kernel({ workgroup: [1], bindings: { a: input(array(box)), b: inout(array(box)) } }, function* ({ a, b }) {
  const { length, min, at } = same(a.at(0));
  expectTypeOf(length).toEqualTypeOf<Exp<'u32'>>();
  expectTypeOf(v3.add(min).type).toEqualTypeOf<'vec3<f32>'>();
  expectTypeOf(at.step.abs().type).toEqualTypeOf<'i32'>();
  expectTypeOf(b.at(0).x).toEqualTypeOf<Ref<'f32'>>();
  expectTypeOf(b.at(0).min.w).toEqualTypeOf<undefined>();
  yield* b.at(0).x.store(lowest(yield* b.at(1).load()));
  yield* b.at(0).field('type').orAssign(length);
  yield* grow(b.at(0));
  yield* forRange({ from: -1, to: 2 }, (k) => b.at(0).at.step.addAssign(k));
  yield* forRange({ from: 3, to: -1, step: -1 }, (k) => b.at(0).length.addAssign(k));
  yield* fold({ from: -1, to: length }, make(i32), (sum, k) => sum.add(k));
});

const library = wgslModule('');
const area = library.fn('area', { parameters: [box, f32], result: f16 });
expectTypeOf(area(make(box), 2)).toEqualTypeOf<Exp<'f16'>>();
expectTypeOf(wgsl(box)`${box}()`.min.z).toEqualTypeOf<Exp<'f32'>>();
expectTypeOf(wgsl(vec(2, f16))`vec2(${area}(${make(box)}, ${[1, 2]}[0]))`).toEqualTypeOf<Exp<'vec2<f16>'>>();
expectTypeOf(library.procedure('next', { parameters: [{ pointer: u32 }] })).parameters.toEqualTypeOf<[Ref<'u32'>]>();

// Code that is generic in its types keeps them.
export const squared = <S extends 'f32' | 'f16'>(x: Exp<`vec4<${S}>`>): Exp<`vec4<${S}>`> => x.mul(x).add(1);
export const orZero = <S extends 'f32' | 'f16'>(c: Exp<'bool'>, x: Exp<S>): Exp<S> => c.select(0, x.div(x));
// @ts-expect-error Only an operand widens a scalar, and the type that is wanted does not.
export const widened: Exp<'vec3<f32>'> = v3.x.mul(2);

import { array, type Exp, f16, f32, globalId, i32, make, mat, struct, u32, u64, vec } from 'isokernel';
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

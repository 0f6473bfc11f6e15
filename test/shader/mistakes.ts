/** Each line that ends in a comment must fail to compile; errors.test.ts reads the compiler's messages. */
import {
  array,
  f32,
  family,
  forRange,
  globalId,
  input,
  kernel,
  literal,
  make,
  output,
  struct,
  u32,
  vec,
  when,
} from 'isokernel';
import { wgsl } from 'isokernel/inline';
import { check } from 'isokernel/laws';

const [real, whole] = [make(f32, 1), make(u32, 1)];
const [two, four] = [make(vec(2, f32)), make(vec(4, f32))];

real.add(whole); // f32 with u32
two.add(four); // vec2 with vec4
whole.sqrt(); // a float function of an integer
real.shl(1); // a shift of a float
two.swizzle('xz'); // a component that is not there
real.lt(0).select(real, whole); // arms of two types
make(vec(2, f32), whole, whole); // parts of another type
whole.mul(two); // a scalar of another type than the vector's
literal(2).pow(whole); // a float function of an integer, after a literal
whole.add(real.lt(0).select(1, 0)); // two literals are f32
real.add(make(struct({ mass: f32 })).mas); // a member that is not there
whole.add(wgsl(f32)`1`); // a template has the type that it names
real.add(wgsl(f32)`${'x + 1'}`); // text in a template

const copy = kernel(
  { workgroup: [1], bindings: { x: input(array(f32)), y: output(array(f32)) } },
  function* ({ x, y }) {
    yield* y.at(0).store(whole); // a store of another type
    yield* x.at(0).store(real); // a store to an input
    yield* when(globalId.x, y.at(0).store(1)); // a number for a condition
    yield* y.at(0).atomicAdd(1); // an atomic on plain memory
    yield* y.at(0).addAssign(whole); // a compound assignment of another type
    yield* forRange({ from: -1, to: 2 }, (k) => y.at(whole.add(k)).store(0)); // an i32 counter with a u32
  },
);

const zeros = family({
  name: 'zeros',
  shape: { n: {} },
  tiling: { size: [32, 64] },
  buffers: ({ n }) => ({ y: { output: array(f32), length: n } }),
  program: (_, { y }) => y.clear(),
});

await check(zeros, { seeds: 1 }); // an option that is not there
await check(zeros, { shape: { m: 1 } }); // a size that is not there
await check(zeros, { tiling: { size: 'wide' } }); // a choice of another type
await check(copy, { seed: 'one' }); // an option of another type
await check(copy, { buffers: () => ({ z: { length: 1 } }) }); // a binding that is not there
await check(() => zeros); // nothing to check

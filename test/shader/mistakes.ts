/** Each line that ends in a comment must fail to compile; errors.test.ts reads the compiler's messages. */
import { array, f32, globalId, input, kernel, make, output, u32, vec, when } from 'isokernel';

const [real, whole] = [make(f32, 1), make(u32, 1)];
const [two, four] = [make(vec(2, f32)), make(vec(4, f32))];

real.add(whole); // f32 with u32
two.add(four); // vec2 with vec4
whole.sqrt(); // a float function of an integer
real.shl(1); // a shift of a float
two.swizzle('xz'); // a component that is not there
real.lt(0).select(real, whole); // arms of two types
make(vec(2, f32), whole, whole); // parts of another type

kernel({ workgroup: [1], bindings: { x: input(array(f32)), y: output(array(f32)) } }, function* ({ x, y }) {
  yield* y.at(0).store(whole); // a store of another type
  yield* x.at(0).store(real); // a store to an input
  yield* when(globalId.x, y.at(0).store(1)); // a number for a condition
  yield* y.at(0).atomicAdd(1); // an atomic on plain memory
});

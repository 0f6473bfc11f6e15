import fc from 'fast-check';
import { array, f32, family, globalId, input, kernel, output, u32, when } from 'isokernel';

const bindings = { indices: input(array(u32)), x: input(array(f32)), y: output(array(f32)) };
const doubler = kernel({ workgroup: [4], bindings }, ({ indices, x, y }) =>
  when(globalId.x.lt(y.length), y.at(globalId.x).store(x.at(indices.at(globalId.x)).mul(2))),
);

/** Only its options make its indices valid. */
export default family({
  name: 'pick',
  shape: { n: { min: 1 } },
  buffers: ({ n }) => ({
    indices: { input: array(u32), length: n },
    x: { input: array(f32), length: n },
    y: { output: array(f32), length: n },
  }),
  program: (device, buffers, { n }) => device.dispatch(doubler, buffers, { invocations: n }),
  specification: (math, { indices, x }) => ({ y: (i) => math.mul(x[indices[i]!]!, 2) }),
});

export const options = {
  cases: 3,
  shape: { n: { min: 5, max: 9 } },
  arbitraries: { indices: ({ n }) => fc.array(fc.nat(n - 1), { minLength: n, maxLength: n }) },
};

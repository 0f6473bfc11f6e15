/** The family that the sample tuning file and saved case were made from. With `round = Math.floor` it misses its tail. */
import { array, f32, family, globalId, input, kernel, output, when } from 'isokernel';

const bindings = { x: input(array(f32)), y: output(array(f32)) };

export const doubling = (round = Math.ceil) =>
  family({
    name: 'doubling',
    shape: { n: {} },
    tiling: { size: [4, 8] },
    buffers: ({ n }) => ({ x: { input: array(f32), length: n }, y: { output: array(f32), length: n } }),
    program(device, buffers, { n }, { size }) {
      const double = kernel({ workgroup: [size], bindings }, ({ x, y }) =>
        when(globalId.x.lt(y.length), y.at(globalId.x).store(x.at(globalId.x).mul(2))),
      );
      return device.dispatch(double, buffers, { workgroups: round(n / size) });
    },
    specification: (math, { x }) => ({ y: (i) => math.mul(x[i], 2) }),
  });

import { array, family, globalId, input, kernel, output, u32, unroll, when } from 'isokernel';

const bindings = { x: input(array(u32)), y: output(array(u32)) };

/** The planted fault: an invocation never copies more than two elements. */
const copier = (each: number) =>
  kernel({ workgroup: [4], bindings }, function* ({ x, y }) {
    yield* unroll(Math.min(each, 2), (step) => {
      const i = globalId.x.mul(each).add(step);
      return when(i.lt(y.length), y.at(i).store(x.at(i)));
    });
  });

export default family({
  name: 'copy',
  shape: { n: { max: 300 } },
  tiling: { each: [1, 2, 4] },
  buffers: ({ n }) => ({ x: { input: array(u32), length: n }, y: { output: array(u32), length: n } }),
  program: (device, buffers, { n }, { each }) =>
    device.dispatch(copier(each), buffers, { invocations: Math.ceil(n / each) }),
  specification: (_math, { x }) => ({ y: x }),
});

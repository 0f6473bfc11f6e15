import { array, f32, globalId, Gpu, input, kernel, output, when } from 'isokernel';

export const add = kernel(
  { name: 'add', workgroup: [64], bindings: { a: input(array(f32)), b: input(array(f32)), sum: output(array(f32)) } },
  function* ({ a, b, sum }) {
    const i = globalId.x;
    yield* when(i.lt(sum.length), sum.at(i).store(a.at(i).add(b.at(i))));
  },
);

/** A value: nothing runs until it is given an executor. */
export const addVectors = (left: number[], right: number[]): Gpu<Float32Array> =>
  Gpu.withDevice(function* (device) {
    const a = yield* device.buffer(array(f32), left);
    const b = yield* device.buffer(array(f32), right);
    const sum = yield* device.zeros(array(f32), left.length);
    yield* device.dispatch(add, { a, b, sum }, { invocations: left.length });
    return yield* sum.read();
  });

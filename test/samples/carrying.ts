/** The family that tuning-1-carried.json and kernel-2.json were made from. It uses `fold` and `choose` in many forms. */
import { array, choose, define, f32, family, fold, globalId, input, kernel, make, output, procedure, when } from 'isokernel';

const bindings = { x: input(array(f32)), y: output(array(f32)) };

/** For each element: over those before it, the sum of the squares and of the sizes, and for the third a little more. */
export const moments = (size) =>
  kernel({ name: 'moments', workgroup: [size], bindings }, ({ x, y }) => {
    const square = procedure({ parameters: [f32], result: f32 }, (value) =>
      fold(2, make(f32, 1), (product) => product.mul(value)),
    );
    return when(globalId.x.lt(y.length), function* () {
      const start = { sum: make(f32, 0), pair: [make(f32, 0), make(f32, 0)], kept: make(f32, 1) };
      const { sum, pair, kept } = yield* fold(globalId.x, start, function* ({ sum, pair: [sizes, most], kept }, i) {
        const value = yield* define(x.at(i));
        const [size, greatest] = yield* choose(value.lt(0), [value.neg(), most], [value, most.max(value)]);
        return { sum: sum.add(yield* square(value)), pair: [sizes.add(size), greatest], kept };
      });
      const extra = yield* choose(globalId.x.eq(2), pair[1].min(kept), make(f32, 0));
      yield* y.at(globalId.x).store(sum.add(pair[0]).add(extra));
    });
  });

export const running = family({
  name: 'running',
  shape: { n: {} },
  tiling: { size: [4, 8] },
  buffers: ({ n }) => ({ x: { input: array(f32), length: n }, y: { output: array(f32), length: n } }),
  program: (device, buffers, { n }, { size }) => device.dispatch(moments(size), buffers, { workgroups: Math.ceil(n / size) }),
});

/** The split-k reduction: a second dispatch that adds the workgroups' partial sums. */
import {
  array,
  f32,
  fold,
  globalId,
  input,
  kernel,
  make,
  memoised,
  output,
  struct,
  u32,
  uniform,
  when,
} from '../../index.js';

const sizes = struct({ m: u32, count: u32, yStride: u32, parts: u32 }, { label: 'Sizes' });

/** With no parts it writes zeros, which is the product when k is 0. */
export const splitKReduction = memoised((invocations: number) =>
  kernel(
    {
      name: 'matmul_split_k',
      workgroup: [invocations],
      bindings: { sizes: uniform(sizes), partials: input(array(f32)), y: output(array(f32)) },
    },
    ({ sizes, partials, y }) => {
      const [i, m, count] = [globalId.x, sizes.m, sizes.count];
      return when(i.lt(count), function* () {
        const sum = yield* fold(sizes.parts, make(f32, 0), (sum, part) => sum.add(partials.at(part.mul(count).add(i))));
        yield* y.at(i.div(m).mul(sizes.yStride).add(i.rem(m))).store(sum);
      });
    },
  ),
);

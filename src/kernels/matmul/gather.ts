/** The second dispatch of a matmul whose k was split: it adds the workgroups' partial sums. */
import { memoised } from '../../family/memo.js';
import { array, f32, fold, globalId, input, kernel, make, output, struct, u32, uniform, when } from '../../index.js';

const sizes = struct({ m: u32, count: u32, yStride: u32, parts: u32 }, { label: 'Sizes' });

/** With no parts it writes zeros, which is the product when k is 0. */
export const gatherKernel = memoised((invocations: number) =>
  kernel(
    {
      name: 'matmul_gather',
      workgroup: [invocations],
      bindings: { sizes: uniform(sizes), partials: input(array(f32)), y: output(array(f32)) },
    },
    ({ sizes, partials, y }) => {
      const [i, m, count] = [globalId.x, sizes.field('m'), sizes.field('count')];
      return when(i.lt(count), function* () {
        const sum = yield* fold(sizes.field('parts'), make(f32, 0), (sum, part) =>
          sum.add(partials.at(part.mul(count).add(i))),
        );
        yield* y.at(i.div(m).mul(sizes.field('yStride')).add(i.rem(m))).store(sum);
      });
    },
  ),
);

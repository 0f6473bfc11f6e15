/** What becomes of a sum before it is stored, and the second dispatch that does so when k was split. */
import { memoised } from '../../family/memo.js';
import {
  array,
  type ArrayType,
  type Exp,
  f32,
  type Float,
  fold,
  globalId,
  input,
  kernel,
  make,
  output,
  struct,
  u32,
  uniform,
  when,
} from '../../index.js';

/** Gives an output from its sum, after the bias. `row` counts along n, and `column` along m. */
export type Epilogue = (
  sum: Exp<'f32'>,
  at: { readonly batch: Exp<'u32'>; readonly row: Exp<'u32'>; readonly column: Exp<'u32'> },
) => Exp<'f32'>;

export const unchanged: Epilogue = (sum) => sum;

/** Like `memoised`, for each epilogue apart. */
export function memoisedByEpilogue<O, A>(
  build: (options: O, epilogue: Epilogue) => A,
): (options: O, epilogue: Epilogue) => A {
  const builders = new WeakMap<Epilogue, (options: O) => A>();
  return (options, epilogue) => {
    const builder = builders.get(epilogue) ?? memoised((given: O) => build(given, epilogue));
    builders.set(epilogue, builder);
    return builder(options);
  };
}

/** A kernel with no bias has no binding for one. */
export const biasBinding = (has: boolean): object => (has ? { bias: input(array(f32)) } : {});

export const withBias =
  (bindings: object, epilogue: Epilogue): Epilogue =>
  (sum, at) => {
    const { bias } = bindings as { readonly bias?: Exp<ArrayType<'f32'>> };
    return epilogue(bias === undefined ? sum : sum.add(bias.at(at.column)), at);
  };

const gatherSizes = struct({ m: u32, n: u32, count: u32, parts: u32 }, { label: 'Sizes' });

export const gatherKernel = memoisedByEpilogue((plan: { readonly output: Float; readonly bias: boolean }, epilogue) => {
  const bindings = {
    sizes: uniform(gatherSizes),
    partials: input(array(f32)),
    y: output(array(plan.output)),
    ...biasBinding(plan.bias),
  };
  return kernel({ name: 'tensor_matmul_gather', workgroup: [128], bindings }, ({ sizes, partials, y, ...rest }) => {
    const [index, m, n, count] = [globalId.x, sizes.field('m'), sizes.field('n'), sizes.field('count')];
    return when(index.lt(count), function* () {
      const sum = yield* fold(sizes.field('parts'), make(f32, 0), (total, part) =>
        total.add(partials.at(part.mul(count).add(index))),
      );
      const at = { batch: index.div(m).div(n), row: index.div(m).rem(n), column: index.rem(m) };
      yield* y.at(index).store(withBias(rest, epilogue)(sum, at).to(plan.output));
    });
  });
});

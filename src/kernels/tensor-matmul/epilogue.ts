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
import { watching } from '../../shader/slips/watch.js';
import { expressionOf, keyOf } from '../collective/operator.js';

/** Gives an output from its sum, after the bias. `row` counts along n, and `column` along m. */
export type Epilogue = (
  sum: Exp<'f32'>,
  at: { readonly batch: Exp<'u32'>; readonly row: Exp<'u32'>; readonly column: Exp<'u32'> },
) => Exp<'f32'>;

export const unchanged: Epilogue = (sum) => sum;

const parameters = [f32, u32, u32, u32] as const;

/** An epilogue as a function of its sum, batch, row and column. */
const positional =
  (epilogue: Epilogue) =>
  (...[sum, batch, row, column]: Exp[]): Exp => {
    watching()?.read(epilogue);
    return epilogue(sum as Exp<'f32'>, { batch, row, column } as Parameters<Epilogue>[1]);
  };

/** The expression that a user's epilogue builds at this moment. */
export function takeEpilogue(epilogue: Epilogue): Epilogue {
  const taken = expressionOf(
    'tensorMatmul',
    parameters,
    f32,
    positional(epilogue),
    'epilogue must return an f32 expression',
  );
  return (sum, { batch, row, column }) => taken(sum, batch, row, column) as Exp<'f32'>;
}

/** Like `memoised`, for each epilogue's expression apart. */
export function memoisedByEpilogue<O, A>(
  build: (options: O, epilogue: Epilogue) => A,
): (options: O, epilogue: Epilogue) => A {
  const built = memoised(({ options, epilogue }: { options: O; epilogue: Epilogue; key: string }) =>
    build(options, epilogue),
  );
  return (options, epilogue) =>
    built({ options, epilogue, key: epilogue === unchanged ? '' : keyOf(parameters, positional(epilogue), f32) });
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

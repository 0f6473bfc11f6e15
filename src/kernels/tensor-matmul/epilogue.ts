/** What becomes of a sum before it is stored, and the split-k reduction, which applies it once the parts are added. */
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
  memoised,
  output,
  struct,
  u32,
  uniform,
  when,
} from '../../index.js';
import { expressionOf, keyOf } from '../collective/operator.js';

/** Gives an output from its sum, after the bias. `row` counts along n, and `column` along m. */
export type Epilogue = (
  sum: Exp<'f32'>,
  at: { readonly batch: Exp<'u32'>; readonly row: Exp<'u32'>; readonly column: Exp<'u32'> },
) => Exp<'f32'>;

/** An epilogue whose expression is fixed, with the key that its kernels are remembered under. */
export type KeyedEpilogue = Epilogue & { toJSON(): string };

export const keyed = (key: string, epilogue: Epilogue): KeyedEpilogue => Object.assign(epilogue, { toJSON: () => key });

export const unchanged = keyed('', (sum) => sum);

/** The expression that a user's epilogue builds at this moment. */
export function takeEpilogue(epilogue: Epilogue): KeyedEpilogue {
  const parameters = [f32, u32, u32, u32] as const;
  const positional = (...[sum, batch, row, column]: Exp[]): Exp =>
    epilogue(sum as Exp<'f32'>, { batch, row, column } as Parameters<Epilogue>[1]);
  const taken = expressionOf(parameters, f32, positional, 'epilogue must return an f32 expression', epilogue);
  return keyed(keyOf(parameters, taken, f32), (sum, at) => taken(sum, at.batch, at.row, at.column) as Exp<'f32'>);
}

/** A kernel with no bias has no binding for one. */
export const biasBinding = (has: boolean): object => (has ? { bias: input(array(f32)) } : {});

export const withBias =
  (bindings: object, epilogue: Epilogue): Epilogue =>
  (sum, at) => {
    const { bias } = bindings as { readonly bias?: Exp<ArrayType<'f32'>> };
    return epilogue(bias === undefined ? sum : sum.add(bias.at(at.column)), at);
  };

const reductionSizes = struct({ m: u32, n: u32, count: u32, parts: u32 }, { label: 'Sizes' });

export const splitKReduction = memoised(
  (plan: { readonly output: Float; readonly bias: boolean }, epilogue: KeyedEpilogue) => {
    const bindings = {
      sizes: uniform(reductionSizes),
      partials: input(array(f32)),
      y: output(array(plan.output)),
      ...biasBinding(plan.bias),
    };
    return kernel({ name: 'tensor_matmul_split_k', workgroup: [128], bindings }, ({ sizes, partials, y, ...rest }) => {
      const [index, m, n, count] = [globalId.x, sizes.m, sizes.n, sizes.count];
      return when(index.lt(count), function* () {
        const sum = yield* fold(sizes.parts, make(f32, 0), (total, part) =>
          total.add(partials.at(part.mul(count).add(index))),
        );
        const at = { batch: index.div(m).div(n), row: index.div(m).rem(n), column: index.rem(m) };
        yield* y.at(index).store(withBias(rest, epilogue)(sum, at).to(plan.output));
      });
    });
  },
);

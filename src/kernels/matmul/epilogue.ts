/** What becomes of a matmul's sum before it is stored: a bias, and then the user's own expression. Both matmuls share it. */
import { type Arithmetic, array, type ArrayType, type Exp, f32, input, type Real, u32 } from '../../index.js';
import { expressionOf, keyOf } from '../collective/operator.js';

/** Gives an output from its sum, after the bias. `row` counts along n, and `column` along m. */
export type Epilogue = (
  sum: Exp<'f32'>,
  at: { readonly batch: Exp<'u32'>; readonly row: Exp<'u32'>; readonly column: Exp<'u32'> },
) => Exp<'f32'>;

/** An epilogue whose expression is fixed, with the key that its kernels are remembered under. */
export type KeyedEpilogue = Epilogue & { toJSON(): string };

const keyed = (key: string, epilogue: Epilogue): KeyedEpilogue => Object.assign(epilogue, { toJSON: () => key });

export const unchanged = keyed('', (sum) => sum);

/** The families' own epilogue, which stands for any. */
export const rectified = keyed('relu', (sum) => sum.max(0));

/** What the families' bias and epilogue make of a sum. */
export function specifiedEpilogue(math: Arithmetic, sum: Real, bias: number | undefined, relu: boolean): Real {
  const biased = bias === undefined ? sum : math.add(sum, bias);
  return relu ? math.max(biased, 0) : biased;
}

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

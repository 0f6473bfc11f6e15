/**
 * A user's say in a derivative. Both marks are identity functions that differentiation knows by name, so they cost nothing
 * when a kernel runs, and WGSL text can declare them too.
 */
import { type Exp, fn, memoised, type Type, type Value } from '../../src/index.js';

export const markNames = { stop: 'stop_gradient', with: 'with_gradient' } as const;

const identity = memoised((label: string, result: Type, count: number) =>
  fn({ parameters: Array<Type>(count).fill(result), result, label }, (value) => value as never),
);

const mark = <T extends Type>(label: string, ...values: [Exp<T>, ...Value<T>[]]): Exp<T> =>
  identity(label, values[0].type, values.length)(...(values as unknown as never[])) as Exp<T>;

/** The value, which differentiation takes for a constant. */
export const stopGradient = <T extends Type>(value: Exp<T>): Exp<T> => mark(markNames.stop, value);

/** The first value, with the derivative of the second: `withGradient(x.round(), x)` is a straight-through estimator. */
export const withGradient = <T extends Type>(value: Exp<T>, like: NoInfer<Value<T>>): Exp<T> =>
  mark(markNames.with, value, like);

/**
 * A function of f32 with a rule of your own. `partials` gets the arguments and the result, and gives the partial derivative
 * by each argument. Both modes use it, and never look inside `compute`.
 */
export const withPartials =
  <Args extends readonly Exp<'f32'>[]>(
    compute: (...args: Args) => Exp<'f32'>,
    partials: (args: Args, result: Exp<'f32'>) => NoInfer<{ readonly [K in keyof Args]: Exp<'f32'> }>,
  ) =>
  (...args: Args): Exp<'f32'> => {
    const result = compute(...args);
    const slopes: readonly Exp<'f32'>[] = partials(args, result);
    if (!Array.isArray(slopes) || slopes.length !== args.length || args.length === 0)
      throw new TypeError(
        `A rule must give a list with one partial derivative for each of its ${args.length} arguments.`,
      );
    const terms = args.map((arg, index) => stopGradient(slopes[index] as Exp<'f32'>).mul(arg));
    return withGradient(
      result,
      terms.reduce((total, term) => total.add(term)),
    );
  };

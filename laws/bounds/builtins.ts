/** The operations that WGSL defines by a formula over others. They use the very formulas that the evaluator runs. */
import type { Arithmetic, Real } from '../../src/family/specification.js';
import { Arithmetic as Formulas, type ScalarBuilder } from '../../src/ir/meaning/arithmetic.js';
import { componentwise, type ScalarFormula } from '../../src/ir/meaning/componentwise.js';
import { geometry } from '../../src/ir/meaning/geometry.js';
import type { Formula } from '../../src/ir/meaning/packing.js';
import { type Float, mat } from '../../src/types/type.js';
import { valueOf } from './interval.js';

type Scalar = 'rem' | 'sign' | 'clamp' | 'saturate' | 'degrees' | 'radians' | 'fract' | 'step' | 'smoothstep' | 'mix';
type Geometric = 'dot' | 'length' | 'distance' | 'normalize' | 'cross' | 'reflect' | 'refract' | 'faceForward';
type Composed =
  'gt' | 'ge' | 'le' | 'ne' | 'fma' | 'pow' | 'ldexp' | 'frexp' | 'modf' | 'quantizeToF16' | 'determinant';

/** What the rest is made of. `binade` gives the exponent of `frexp`. */
export type Primitives = Omit<Arithmetic, Scalar | Geometric | Composed> & { readonly binade: (x: Real) => number };

/** Each case makes a few of these. An object that starts with a spread gets new hidden classes every time, so spreads come last. */
export function withBuiltins({ binade, ...math }: Primitives, precision: Float): Arithmetic {
  const { add, sub, mul, lt } = math;
  const le = (a: Real, b: Real): boolean => !lt(b, a);
  const steps = { le, select: (no: Real, yes: Real, chosen: unknown) => (chosen === true ? yes : no), ...math };
  const builder: ScalarBuilder<Real> = {
    constant: (_, value) => Number(value),
    primitive: (op, _, args) => (steps[op as 'add'] as (...operands: Real[]) => Real)(...args),
  };
  const on = new Formulas(builder, precision);
  const scalar =
    (op: Scalar) =>
    (...args: Real[]): Real =>
      (componentwise[op] as ScalarFormula)(on, args as [Real, Real, Real, Real], precision);
  const vector =
    (op: Geometric) =>
    (...args: ArrayLike<Real>[]): Real[] => {
      const [first = [], second = [], third = []] = args.map((each) => Array.from(each));
      if (args.length > 1 && first.length !== second.length)
        throw new TypeError(`The specification gave ${op} vectors of ${first.length} and ${second.length} components.`);
      return first.length === 0 ? [] : (geometry[op] as Formula)(on, [first, second, third], [], precision);
    };
  const single =
    (op: Geometric) =>
    (...args: ArrayLike<Real>[]): Real =>
      vector(op)(...args)[0] ?? 0;
  // In two steps, since a power of two that the precision cannot hold may still scale a value into its range.
  const ldexp = (x: Real, exponent: number): Real =>
    mul(mul(x, 2 ** (exponent >> 1)), 2 ** (exponent - (exponent >> 1)));

  return {
    le,
    gt: (a, b) => lt(b, a),
    ge: (a, b) => le(b, a),
    ne: (a, b) => !math.eq(a, b),
    fma: (a, b, c) => add(mul(a, b), c),
    pow: (base, exponent) => (base === 0 && valueOf(exponent) > 0 ? 0 : math.exp2(mul(exponent, math.log2(base)))),
    ldexp,
    frexp(x) {
      const exp = binade(x);
      return { fract: ldexp(x, -exp), exp };
    },
    modf(x) {
      const whole = math.trunc(x);
      return { fract: sub(x, whole), whole };
    },
    quantizeToF16: (x) => math.at('f16').held(x),
    sign: (x) => valueOf(scalar('sign')(x)),
    rem: scalar('rem'),
    clamp: scalar('clamp'),
    saturate: scalar('saturate'),
    degrees: scalar('degrees'),
    radians: scalar('radians'),
    fract: scalar('fract'),
    step: scalar('step'),
    smoothstep: scalar('smoothstep'),
    mix: scalar('mix'),
    dot: single('dot'),
    length: single('length'),
    distance: single('distance'),
    normalize: vector('normalize'),
    cross: vector('cross'),
    reflect: vector('reflect'),
    faceForward: vector('faceForward'),
    refract: (incident, normal, ratio) => vector('refract')(incident, normal, [ratio]),
    determinant(matrix) {
      const scalars = Array.from(matrix).flatMap((column) => Array.from(column));
      const type = mat(matrix.length as 2, matrix.length as 2, precision);
      return (geometry.determinant as Formula)(on, [scalars, [], []], [type], precision)[0] as Real;
    },
    ...math,
  };
}

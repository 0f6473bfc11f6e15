/** WGSL's accuracy table: how far a device's result may lie from the true value of a function. */
import type { realFunctions } from './functions.js';
import { scalarInfo } from '../types/scalars.js';
import type { Float } from '../types/type.js';

/** The operations that are not simply rounded. */
export type Approximated = keyof typeof realFunctions | 'div';

type Allowance = (precision: Float, value: number, x: number, y: number) => number;

const ulps = (precision: Float, count: number, value: number): number =>
  value === 0 ? 0 : count * scalarInfo[precision].epsilon * Math.abs(value);

const within =
  (count: number): Allowance =>
  (precision, value) =>
    ulps(precision, count, value);

const exponential = (precision: Float, value: number, x: number): number =>
  ulps(precision, (precision === 'f32' ? 3 : 1) + 2 * Math.abs(x), value);

const logarithm = (precision: Float, value: number, x: number): number =>
  x >= 0.5 && x <= 2 ? (precision === 'f32' ? 2 ** -21 : 2 ** -7) : ulps(precision, 3, value);

/** WGSL promises nothing past ±π. There we add what reducing the angle in the working precision can cost. */
const sinusoid = (precision: Float, _: number, x: number): number =>
  (precision === 'f32' ? 2 ** -11 : 2 ** -7) + (Math.abs(x) > Math.PI ? ulps(precision, 4, x) : 0);

const arctangent = (precision: Float, value: number): number => ulps(precision, precision === 'f32' ? 4096 : 5, value);

/** The error of `sqrt(difference)`, where the difference is of terms as large as `size`. */
function cancelledRoot(precision: Float, difference: number, size: number): number {
  const lost = ulps(precision, 2, size);
  return Math.min(Math.sqrt(lost), lost / Math.sqrt(difference)) + ulps(precision, 4.5, Math.sqrt(difference));
}

const arcsine: Allowance = (precision, value, x) =>
  Math.max(
    precision === 'f32' ? 6.81e-5 : 3.91e-3,
    arctangent(precision, value) + cancelledRoot(precision, 1 - x * x, 1),
  );

const hyperbolic = (precision: Float, _: number, x: number): number =>
  exponential(precision, Math.cosh(x), x) + ulps(precision, 2, Math.cosh(x));

/** The error of `log(x + sqrt(x * x + sign))`. */
const inverseHyperbolic =
  (sign: number): Allowance =>
  (precision, value, x) => {
    const root = Math.sqrt(x * x + sign);
    const error = cancelledRoot(precision, x * x + sign, x * x + 1) + ulps(precision, 1, x + root);
    return error >= x + root ? Infinity : -Math.log1p(-error / (x + root)) + logarithm(precision, value, x + root);
  };

const exact: Allowance = () => 0;

const allowances: Record<Approximated, Allowance> = {
  div: within(2.5),
  inverseSqrt: within(2),
  sqrt: within(4.5),
  exp: exponential,
  exp2: exponential,
  log: logarithm,
  log2: logarithm,
  pow: (precision, value, x, y) => {
    if (value === 0) return 0;
    const power = y * Math.log2(x);
    const slip = Math.abs(y) * logarithm(precision, Math.log2(x), x) + ulps(precision, 1, power);
    return value * (2 ** slip - 1) + exponential(precision, value * 2 ** slip, power);
  },
  sin: sinusoid,
  cos: sinusoid,
  tan: (precision, value, x) => {
    const slip = sinusoid(precision, value, x);
    const room = Math.abs(Math.cos(x)) - slip;
    return room <= 0 ? Infinity : (slip * (1 + Math.abs(value))) / room + ulps(precision, 2.5, value);
  },
  atan: arctangent,
  atan2: arctangent,
  asin: arcsine,
  acos: arcsine,
  sinh: hyperbolic,
  cosh: hyperbolic,
  tanh: (precision, _, x) => Math.max(1e-5, ulps(precision, 12.5 + 4 * Math.min(Math.abs(x), 10), 1)),
  asinh: inverseHyperbolic(1),
  acosh: inverseHyperbolic(-1),
  atanh: (precision, value, x) => ulps(precision, 3, 1) + logarithm(precision, 2 * value, (1 + x) / (1 - x)),
  ceil: exact,
  floor: exact,
  round: exact,
  trunc: exact,
  frexpFract: exact,
  ldexp: exact,
};

/** The most by which a device's `op(x, y)` may differ from the true `value`; infinite if WGSL sets no limit. */
export function accuracyOf(op: Approximated, precision: Float, value: number, x: number, y = 0): number {
  if (precision !== 'bf16') return allowances[op](precision, value, x, y);
  // WGSL's table has no bf16. Its functions are those of f32, rounded to nearest.
  const error = allowances[op]('f32', value, x, y);
  return error === 0 ? 0 : error + ulps(precision, 0.5, Math.abs(value) + error);
}

/** The true values of the functions on floats, in doubles. accuracy.ts says how far a device may stray from them. */

const scratch = new DataView(new ArrayBuffer(8));

/** The exponent of `frexp`. */
export function exponentOf(x: number): number {
  scratch.setFloat64(0, x);
  return x === 0 || !Number.isFinite(x) ? 0 : ((scratch.getUint32(0) >>> 20) & 0x7ff) - 1022;
}

/** The functions that only floats have, before rounding. */
export const realFunctions = {
  acos: Math.acos,
  acosh: Math.acosh,
  asin: Math.asin,
  asinh: Math.asinh,
  atan: Math.atan,
  atanh: Math.atanh,
  atan2: Math.atan2,
  cos: Math.cos,
  cosh: Math.cosh,
  sin: Math.sin,
  sinh: Math.sinh,
  tan: Math.tan,
  tanh: Math.tanh,
  exp: Math.exp,
  exp2: (x) => 2 ** x,
  log: Math.log,
  log2: Math.log2,
  /** GPUs compute `exp2(y * log2(x))`, so a negative base has no power. */
  pow: (x, y) => (x < 0 ? NaN : x ** y),
  sqrt: Math.sqrt,
  inverseSqrt: (x) => 1 / Math.sqrt(x),
  ceil: Math.ceil,
  floor: Math.floor,
  /** Ties go to even. */
  round: (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)),
  trunc: Math.trunc,
  frexpFract: (x) => x * 2 ** -exponentOf(x),
  /** The exponent is an i32. */
  ldexp: (x, exponent) => x * 2 ** Math.max(-400, Math.min(exponent, 400)),
} satisfies Record<string, (x: number, y: number) => number>;

/** `a * b + c` with one rounding. The product is exact in a double, so only a tie in the sum can round wrongly. */
export function fusedMultiplyAdd(a: number, b: number, c: number, round: (x: number) => number): number {
  const product = a * b;
  const sum = product + c;
  const nearest = round(sum);
  const across = sum + (sum - nearest);
  if (across === nearest || round(across) !== across || !Number.isFinite(nearest)) return nearest;
  const share = sum - product;
  const lost = product - (sum - share) + (c - share);
  return lost === 0 || lost > 0 === nearest > across ? nearest : across;
}

/**
 * The commonest primitives, each as a loop of its own. One loop that called `meaningOf` would say the same, but a
 * JavaScript engine compiles a loop for all the functions that it has ever called, and that one is five times slower.
 */
import type { Primitive } from '../../../../src/ir/meaning/primitives.js';
import { fusedMultiplyAdd } from '../../../../src/numerics/functions.js';
import type { Scalar } from '../../../../src/types/type.js';
import type { Registers } from '../../machine/registers.js';

/**
 * Sets the cells `to + i`, for `i` in [`low`, `high`), from the cells `a + (i & aSpread)` and so on. One that answers
 * `true` has seen that all are finite.
 */
export type Loop = (
  heap: Registers,
  low: number,
  high: number,
  to: number,
  a: number,
  aSpread: number,
  b: number,
  bSpread: number,
  c: number,
  cSpread: number,
) => unknown;

type Loops = Partial<Record<Primitive, Loop>>;

const anyType: Loops = {
  select({ ints }, low, high, to, a, aSpread, b, bSpread, c, cSpread) {
    for (let i = low; i < high; i++)
      ints[to + i] = ints[ints[c + (i & cSpread)] === 0 ? a + (i & aSpread) : b + (i & bSpread)] as number;
  },
};

const floatComparisons: Loops = {
  lt({ ints, floats: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++)
      ints[to + i] = +((x[a + (i & aSpread)] as number) < (x[b + (i & bSpread)] as number));
  },
  le({ ints, floats: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++)
      ints[to + i] = +((x[a + (i & aSpread)] as number) <= (x[b + (i & bSpread)] as number));
  },
};

const f32: Loops = {
  add({ floats: x }, low, high, to, a, aSpread, b, bSpread) {
    let finite = true;
    for (let i = low; i < high; i++) {
      const result = (x[a + (i & aSpread)] as number) + (x[b + (i & bSpread)] as number);
      x[to + i] = result;
      if (!(Math.abs(result) < 3.4e38)) finite = false;
    }
    return finite;
  },
  sub({ floats: x }, low, high, to, a, aSpread, b, bSpread) {
    let finite = true;
    for (let i = low; i < high; i++) {
      const result = (x[a + (i & aSpread)] as number) - (x[b + (i & bSpread)] as number);
      x[to + i] = result;
      if (!(Math.abs(result) < 3.4e38)) finite = false;
    }
    return finite;
  },
  mul({ floats: x }, low, high, to, a, aSpread, b, bSpread) {
    let finite = true;
    for (let i = low; i < high; i++) {
      const result = (x[a + (i & aSpread)] as number) * (x[b + (i & bSpread)] as number);
      x[to + i] = result;
      if (!(Math.abs(result) < 3.4e38)) finite = false;
    }
    return finite;
  },
  div({ floats: x }, low, high, to, a, aSpread, b, bSpread) {
    let finite = true;
    for (let i = low; i < high; i++) {
      const result = (x[a + (i & aSpread)] as number) / (x[b + (i & bSpread)] as number);
      x[to + i] = result;
      if (!(Math.abs(result) < 3.4e38)) finite = false;
    }
    return finite;
  },
  fma({ floats: x }, low, high, to, a, aSpread, b, bSpread, c, cSpread) {
    for (let i = low; i < high; i++) {
      const left = x[a + (i & aSpread)] as number;
      const right = x[b + (i & bSpread)] as number;
      const addend = x[c + (i & cSpread)] as number;
      const product = left * right;
      const sum = product + addend;
      x[to + i] = sum;
      // Rounding twice is harmless unless the first rounding lost something and landed on a tie, which has 25 bits.
      // Veltkamp's splitting keeps just those.
      const scaled = sum * 0x10000001;
      if (scaled - (scaled - sum) === sum && (sum - product !== addend || sum - addend !== product))
        x[to + i] = fusedMultiplyAdd(left, right, addend, Math.fround);
    }
  },
};

const integers: Loops = {
  add({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = (x[a + (i & aSpread)] as number) + (x[b + (i & bSpread)] as number);
  },
  sub({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = (x[a + (i & aSpread)] as number) - (x[b + (i & bSpread)] as number);
  },
  mul({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++)
      x[to + i] = Math.imul(x[a + (i & aSpread)] as number, x[b + (i & bSpread)] as number);
  },
  and({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = (x[a + (i & aSpread)] as number) & (x[b + (i & bSpread)] as number);
  },
  or({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = (x[a + (i & aSpread)] as number) | (x[b + (i & bSpread)] as number);
  },
  xor({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = (x[a + (i & aSpread)] as number) ^ (x[b + (i & bSpread)] as number);
  },
  shl({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = (x[a + (i & aSpread)] as number) << (x[b + (i & bSpread)] as number);
  },
  eq({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = +(x[a + (i & aSpread)] === x[b + (i & bSpread)]);
  },
  ne({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = +(x[a + (i & aSpread)] !== x[b + (i & bSpread)]);
  },
};

const i32: Loops = {
  shr({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = (x[a + (i & aSpread)] as number) >> (x[b + (i & bSpread)] as number);
  },
  lt({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = +((x[a + (i & aSpread)] as number) < (x[b + (i & bSpread)] as number));
  },
  le({ ints: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++)
      x[to + i] = +((x[a + (i & aSpread)] as number) <= (x[b + (i & bSpread)] as number));
  },
};

const u32: Loops = {
  shr({ words: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = (x[a + (i & aSpread)] as number) >>> (x[b + (i & bSpread)] as number);
  },
  lt({ words: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++) x[to + i] = +((x[a + (i & aSpread)] as number) < (x[b + (i & bSpread)] as number));
  },
  le({ words: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++)
      x[to + i] = +((x[a + (i & aSpread)] as number) <= (x[b + (i & bSpread)] as number));
  },
  min({ words: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++)
      x[to + i] = Math.min(x[a + (i & aSpread)] as number, x[b + (i & bSpread)] as number);
  },
  div({ words: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++)
      x[to + i] = (x[a + (i & aSpread)] as number) / Math.max(x[b + (i & bSpread)] as number, 1);
  },
  rem({ words: x }, low, high, to, a, aSpread, b, bSpread) {
    for (let i = low; i < high; i++)
      x[to + i] = (x[a + (i & aSpread)] as number) % Math.max(x[b + (i & bSpread)] as number, 1);
  },
};

const byType: Record<Scalar, Loops> = {
  f32: { ...anyType, ...floatComparisons, ...f32 },
  f16: { ...anyType, ...floatComparisons },
  bf16: { ...anyType, ...floatComparisons },
  i32: { ...anyType, ...integers, ...i32 },
  u32: { ...anyType, ...integers, ...u32 },
  bool: { ...anyType, ...integers },
  u64: {},
};

const signedToFloat: Loop = ({ floats, ints }, low, high, to, a, aSpread) => {
  for (let i = low; i < high; i++) floats[to + i] = ints[a + (i & aSpread)] as number;
};

const unsignedToFloat: Loop = ({ floats, words }, low, high, to, a, aSpread) => {
  for (let i = low; i < high; i++) floats[to + i] = words[a + (i & aSpread)] as number;
};

export function loopOf(op: Primitive, type: Scalar, result: Scalar): Loop | undefined {
  if (op !== 'convert' || result !== 'f32') return byType[type][op];
  return type === 'i32' ? signedToFloat : type === 'u32' ? unsignedToFloat : undefined;
}

/** Whether any of these cells holds a NaN or an infinity: only then does adding 1 to its exponent carry. */
export function anyNonFinite(bits: Int32Array, from: number, to: number): boolean {
  let carried = 0;
  for (let cell = from; cell < to; cell++) carried |= ((bits[cell] as number) & 0x7f800000) + 0x00800000;
  return carried < 0;
}

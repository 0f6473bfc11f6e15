/** The operators that work on each component alone and are not primitives themselves, by WGSL's formulas. */
import { isFloat } from '../../types/scalars.js';
import type { Scalar } from '../../types/type.js';
import type { Operator } from '../operations/operators.js';
import { type Arithmetic, literal } from './arithmetic.js';
import { bitsOf } from './packing.js';

/** `on` is the arithmetic of the first operand. */
export type ScalarFormula = <V>(on: Arithmetic<V>, args: readonly [V, V, V, V], result: Scalar) => V;

const [zero, one] = [literal(0), literal(1)];

function trailingZeros<V>(on: Arithmetic<V>, x: V): V {
  return on.do('countLeadingZeros', on.do('reverseBits', x));
}

/** The offset and count of a bit field, cut to fit in 32 bits, and whether nothing is left of it. */
function bitField<V>(on: Arithmetic<V>, offset: V, count: V): { start: V; spare: V; empty: V } {
  const word = on.over('u32');
  const start = word.do('min', offset, literal(32));
  const width = word.do('min', count, word.do('sub', literal(32), start));
  return { start, spare: word.do('sub', literal(32), width), empty: word.test('eq', width, zero) };
}

const packedDot: ScalarFormula = (on, [a, b], result) =>
  on.over(result).dot(bitsOf(on, a, 8, result), bitsOf(on, b, 8, result));

export const componentwise = {
  convert: (on, [x], result) => on.convert(x, result),
  gt: (on, [a, b]) => on.test('lt', b, a),
  ge: (on, [a, b]) => on.test('le', b, a),
  rem: (on, [a, b]) =>
    isFloat(on.type) ? on.do('sub', a, on.do('mul', b, on.do('trunc', on.do('div', a, b)))) : on.do('rem', a, b),
  abs: (on, [x]) => (on.type === 'u32' ? x : on.do('abs', x)),
  sign: (on, [x]) =>
    on.do('select', on.do('select', zero, one, on.test('lt', zero, x)), literal(-1), on.test('lt', x, zero)),
  clamp: (on, [x, low, high]) => on.clamp(x, low, high),
  saturate: (on, [x]) => on.clamp(x, zero, one),
  degrees: (on, [x]) => on.do('mul', x, literal(180 / Math.PI)),
  radians: (on, [x]) => on.do('mul', x, literal(Math.PI / 180)),
  fract: (on, [x]) => on.do('sub', x, on.do('floor', x)),
  modfFract: (on, [x]) => on.do('sub', x, on.do('trunc', x)),
  modfWhole: (on, [x]) => on.do('trunc', x),
  step: (on, [edge, x]) => on.do('select', zero, one, on.test('le', edge, x)),
  smoothstep: (on, [low, high, x]) => {
    const t = on.clamp(on.do('div', on.do('sub', x, low), on.do('sub', high, low)), zero, one);
    return on.do('mul', t, on.do('mul', t, on.do('sub', literal(3), on.do('mul', literal(2), t))));
  },
  mix: (on, [a, b, t]) => on.do('add', on.do('mul', a, on.do('sub', one, t)), on.do('mul', b, t)),
  quantizeToF16: (on, [x]) => on.over('f16').convert(on.convert(x, 'f16'), 'f32'),

  countTrailingZeros: (on, [x]) => trailingZeros(on, x),
  firstTrailingBit: (on, [x]) => on.do('select', trailingZeros(on, x), literal(-1), on.test('eq', x, zero)),
  firstLeadingBit: (on, [x]) => {
    const unlikeSign = on.type === 'i32' ? on.do('xor', x, on.shift('shr', x, 31)) : x;
    return on.do('sub', literal(31), on.do('countLeadingZeros', unlikeSign));
  },
  extractBits: (on, [x, offset, count]) => {
    const { start, spare, empty } = bitField(on, offset, count);
    const atTop = on.do('shl', x, on.over('u32').do('sub', spare, start));
    return on.do('select', on.do('shr', atTop, spare), zero, empty);
  },
  insertBits: (on, [x, bits, offset, count]) => {
    const { start, spare, empty } = bitField(on, offset, count);
    const word = on.over('u32');
    const mask = word.bitcast(word.do('shl', word.do('shr', literal(-1), spare), start), on.type);
    const changed = on.do('and', on.do('xor', x, on.do('shl', bits, start)), mask);
    return on.do('select', on.do('xor', x, changed), x, empty);
  },
  dot4U8Packed: packedDot,
  dot4I8Packed: packedDot,
} satisfies Partial<Record<Operator, ScalarFormula>>;

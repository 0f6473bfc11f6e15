/** Conversions to bf16 as formulas over f32 and integers, for a target that has no instruction for them. */
import { literal, type Arithmetic } from './arithmetic.js';

/**
 * The f32 that is the bf16 nearest to an f32, ties to even. A carry out of the significand raises the exponent, up to
 * infinity. A NaN is made quiet instead, since its payload may lie wholly in the bits that are dropped.
 */
export function nearestBf16<V>(on: Arithmetic<V>, x: V): V {
  const word = on.over('u32');
  const bits = on.bitcast(x, 'u32');
  const bias = word.do('add', word.do('and', word.shift('shr', bits, 16), literal(1)), literal(0x7fff));
  const isNan = word.test('lt', literal(0x7f800000), word.do('and', bits, literal(0x7fffffff)));
  const rounded = word.do('select', word.do('add', bits, bias), word.do('or', bits, literal(0x400000)), isNan);
  return word.bitcast(word.do('and', rounded, literal(0xffff0000)), 'f32');
}

/**
 * An f32 that rounds to the same bf16 as a 32-bit integer does. The nearest f32 would not, where it is a tie that the
 * integer is not. So the low byte of a large integer becomes one sticky bit: rounding to odd.
 */
export function roundedToOdd<V>(on: Arithmetic<V>, x: V): V {
  const float = on.over('f32');
  const sticky = on.do('or', x, on.do('add', on.do('and', x, literal(0xff)), literal(0xff)));
  const near = on.convert(x, 'f32');
  const isLarge = float.test('le', literal(2 ** 24), float.do('abs', near));
  return float.do('select', near, on.convert(on.do('and', sticky, literal(~0xff)), 'f32'), isLarge);
}

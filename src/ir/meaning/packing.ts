/** The operators that move bits between components: `pack*`, `unpack*` and `bitcast`. The first component is lowest. */
import { scalarOf } from '../../types/inspect.js';
import { isHalf } from '../../types/scalars.js';
import type { Numeric, Scalar, Type } from '../../types/type.js';
import type { Operator } from '../operations/operators.js';
import { type Arithmetic, literal } from './arithmetic.js';

/** An operator over whole operands. `on` is the arithmetic of the first. */
export type Formula = <V>(
  on: Arithmetic<V>,
  args: readonly [readonly V[], readonly V[], readonly V[]],
  types: readonly Type[],
  result: Type,
) => V[];

/** The fields of a u32, each `width` bits wide, as u32 or sign-extended as i32. */
export function bitsOf<V>(on: Arithmetic<V>, word: V, width: number, type: Scalar): V[] {
  const field = on.over(type);
  const bits = on.over('u32').bitcast(word, type);
  return Array.from({ length: 32 / width }, (_, i) =>
    field.shift('shr', field.shift('shl', bits, 32 - width * (i + 1)), 32 - width),
  );
}

/** One u32 from the low bits of each integer. */
function joined<V>(on: Arithmetic<V>, fields: readonly V[]): V[] {
  const word = on.over('u32');
  const width = 32 / fields.length;
  const low = (field: V): V => word.do('and', on.bitcast(field, 'u32'), literal(2 ** width - 1));
  const placed = fields.map((field, i) => word.shift('shl', low(field), width * i));
  return [word.fold('or', placed)];
}

function joinedHalves<V>(on: Arithmetic<V>, halves: readonly V[]): V[] {
  const bits = halves.map((half) => on.bitcast(half, 'u32'));
  return joined(on.over('u32'), bits);
}

const halvesOf = <V>(on: Arithmetic<V>, word: V, half: Scalar = 'f16'): V[] =>
  bitsOf(on, word, 16, 'u32').map((bits) => on.over('u32').bitcast(bits, half));

const packNormalised =
  (low: number, scale: number): Formula =>
  (on, [values]) => {
    const fields = values.map((x) => {
      const scaled = on.do('mul', literal(scale), on.clamp(x, literal(low), literal(1)));
      return on.convert(on.do('floor', on.do('add', literal(0.5), scaled)), 'i32');
    });
    return joined(on.over('i32'), fields);
  };

const packClamped =
  (low: number, high: number): Formula =>
  (on, [values]) => {
    const fields = values.map((x) => on.clamp(x, literal(low), literal(high)));
    return joined(on, fields);
  };

const unpackNormalised =
  (width: number, type: 'i32' | 'u32', scale: number): Formula =>
  (on, [words]) =>
    words
      .flatMap((word) => bitsOf(on, word, width, type))
      .map((field) => {
        const value = on.over('f32').do('div', on.over(type).convert(field, 'f32'), literal(scale));
        return type === 'i32' ? on.over('f32').do('max', value, literal(-1)) : value;
      });

function bitcast<V>(on: Arithmetic<V>, values: readonly V[], to: Scalar): V[] {
  const [word, long] = [on.over('u32'), on.over('u64')];
  if (on.type === to) return [...values];
  if (on.type === 'u64') return values.flatMap((x) => [0, 32].map((n) => long.convert(long.shift('shr', x, n), 'u32')));
  if (to === 'u64') {
    const placed = values.map((x, i) => long.shift('shl', word.convert(x, 'u64'), 32 * i));
    return [long.fold('or', placed)];
  }
  if (!isHalf(on.type))
    return values.flatMap((x) => (isHalf(to) ? halvesOf(on, on.bitcast(x, 'u32'), to) : [on.bitcast(x, to)]));
  const words = values.flatMap((_, i) => (i % 2 === 0 ? joinedHalves(on, values.slice(i, i + 2)) : []));
  return bitcast(word, words, to);
}

export const packing = {
  bitcast: (on, [values], _, result) => bitcast(on, values, scalarOf(result as Numeric)),
  pack4x8snorm: packNormalised(-1, 127),
  pack4x8unorm: packNormalised(0, 255),
  pack2x16snorm: packNormalised(-1, 32767),
  pack2x16unorm: packNormalised(0, 65535),
  pack4xI8: (on, [values]) => joined(on, values),
  pack4xU8: (on, [values]) => joined(on, values),
  pack4xI8Clamp: packClamped(-128, 127),
  pack4xU8Clamp: packClamped(0, 255),
  pack2x16float: (on, [values]) => {
    const halves = values.map((x) => on.convert(x, 'f16'));
    return joinedHalves(on.over('f16'), halves);
  },
  unpack4x8snorm: unpackNormalised(8, 'i32', 127),
  unpack4x8unorm: unpackNormalised(8, 'u32', 255),
  unpack2x16snorm: unpackNormalised(16, 'i32', 32767),
  unpack2x16unorm: unpackNormalised(16, 'u32', 65535),
  unpack4xI8: (on, [words]) => words.flatMap((word) => bitsOf(on, word, 8, 'i32')),
  unpack4xU8: (on, [words]) => words.flatMap((word) => bitsOf(on, word, 8, 'u32')),
  unpack2x16float: (on, [words]) =>
    words.flatMap((word) => halvesOf(on, word)).map((half) => on.over('f16').convert(half, 'f32')),
} satisfies Partial<Record<Operator, Formula>>;

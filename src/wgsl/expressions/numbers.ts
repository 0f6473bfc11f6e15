/** Constants: literals, their parts, and the automatic conversion of abstract numbers to concrete types. */
import { isArray, isNumeric, isStruct, partCount, partType, scalarOf, withScalar } from '../../types/inspect.js';
import { isFloat, scalarInfo } from '../../types/scalars.js';
import type { Scalar, Type } from '../../types/type.js';
import type { Known, Value } from '../context.js';
import { type Positioned, refuse } from '../refusal.js';

export const known = (type: Type, scalars: Known['scalars'], abstract = false): Known => ({
  kind: 'known',
  type,
  abstract,
  scalars,
});

export const isAbstract = (value: Value): boolean => value.kind === 'known' && value.abstract;

/** The one scalar type that a number, or an array of numbers, is made of. */
export const leafOf = (type: Type): Scalar | undefined =>
  isArray(type) ? leafOf(type.element) : isNumeric(type) ? scalarOf(type) : undefined;

export const withLeaf = (type: Type, scalar: Scalar): Type =>
  isArray(type)
    ? { ...type, element: withLeaf(type.element, scalar) }
    : isNumeric(type)
      ? withScalar(type, scalar)
      : type;

export const scalarCount = (type: Type): number =>
  isStruct(type)
    ? type.fields.reduce((sum, field) => sum + scalarCount(field.type), 0)
    : partCount(type) === 0
      ? 1
      : (partCount(type) ?? 0) * scalarCount(partType(type) as Type);

/** A member, element, column or component. */
export function partOf({ type, scalars, abstract }: Known, index: number): Known {
  const part = partType(type, index) as Type;
  const size = scalarCount(part);
  const start = isStruct(type) ? scalarCount({ ...type, fields: type.fields.slice(0, index) }) : index * size;
  return known(part, scalars.slice(start, start + size), abstract);
}

/** The number as a value of the scalar type, rounded if that is a float. */
export function fit(scalar: Scalar, value: number | bigint, where: Positioned): number | bigint {
  const number = Number(value);
  const { least, greatest, round } = scalarInfo[scalar];
  if (!(number >= least && number <= greatest) || !(isFloat(scalar) || Number.isInteger(number)))
    refuse(where, `${value} does not fit in ${scalar}`);
  return isFloat(scalar) ? round(number) : scalar === 'u64' ? BigInt(value) : number + 0;
}

/** Whether the value is made of that scalar, or converts to it by itself. */
export const canBecome = (value: Value, scalar: Scalar | undefined): boolean =>
  leafOf(value.type) === scalar ||
  (isAbstract(value) && (isFloat(scalar) || ((scalar === 'u32' || scalar === 'u64') && leafOf(value.type) === 'i32')));

const concreteForms = new WeakMap<Known, Map<Scalar, Known>>();

/** An abstract value over a scalar that it `canBecome`. Any other value is returned as it is. */
export function concrete<V extends Value>(value: V, where: Positioned, scalar = leafOf(value.type)): V | Known {
  if (value.kind !== 'known' || !value.abstract || scalar === undefined || !canBecome(value, scalar)) return value;
  // A large array is converted once, and so becomes one table however often it is indexed.
  const forms = concreteForms.get(value) ?? new Map<Scalar, Known>();
  const convert = (number: number | bigint): number | bigint => fit(scalar, number, where);
  const form = forms.get(scalar) ?? known(withLeaf(value.type, scalar), value.scalars.map(convert));
  if (isArray(value.type)) concreteForms.set(value, forms.set(scalar, form));
  return form;
}

export const abstractFloats = ({ type, scalars }: Known): Known =>
  known(withLeaf(type, 'f32'), scalars.map(Number), true);

/** The values over one scalar: that of a concrete one, or else the widest abstract one. Misfits stay as they are. */
export function unify(values: readonly Value[], where: Positioned): Value[] {
  const settled = values.find((value) => !isAbstract(value));
  if (settled !== undefined) return values.map((value) => concrete(value, where, leafOf(settled.type)));
  const anyFloat = values.some(({ type }) => leafOf(type) === 'f32');
  return values.map((value) => (anyFloat ? abstractFloats(value as Known) : value));
}

function hexFloat(text: string): number {
  const [, whole = '', fraction = '', exponent = '0'] = /^0x(\w*?)(?:\.(\w*?))?(?:p([-+]?\d+))?$/i.exec(text) ?? [];
  const digits = Number(BigInt(`0x0${whole}${fraction}`));
  const power = Number(exponent) - 4 * fraction.length;
  // In two steps, since the power alone may leave the range of a double when the product does not.
  return digits === 0 ? 0 : digits * 2 ** Math.trunc(power / 2) * 2 ** (power - Math.trunc(power / 2));
}

export const suffixes: Readonly<Record<string, Scalar>> = { i: 'i32', u: 'u32', f: 'f32', h: 'f16' };

export function literal(text: string, where: Positioned): Known {
  if (text === 'true' || text === 'false') return known('bool', [Number(text === 'true')]);
  const hex = /^0x/i.test(text);
  const scalar = hex && text.endsWith('f') && !/p/i.test(text) ? undefined : suffixes[text.slice(-1)];
  const digits = scalar === undefined ? text : text.slice(0, -1);
  if (digits.length > 1024) refuse(where, 'this number has more than 1024 digits');
  const float = isFloat(scalar) || (hex ? /[.p]/i : /[.e]/i).test(digits);
  const value = !float ? BigInt(digits) : hex ? hexFloat(digits) : Number(digits);
  if (scalar !== undefined) return known(scalar, [fit(scalar, value, where)]);
  if (float ? !Number.isFinite(value) : value >= 2n ** 63n) refuse(where, `${text} is too large for any type`);
  return known(float ? 'f32' : 'i32', [value], true);
}

/** The numbers of a case file: formulas over the shader's names, and JSON as a value of a WGSL type. */
import { evaluateFormula } from '../../src/wgsl/expressions/formula.js';
import type { Shader } from '../../src/wgsl/read.js';
import { attempt } from '../../src/wgsl/refusal.js';
import { isStruct, leafOf, partCount, partType, showType } from '../../src/types/inspect.js';
import { byteSize } from '../../src/types/layout.js';
import { fitsScalar, unpack } from '../../src/types/pack.js';
import type { Scalar, StructType, Type } from '../../src/types/type.js';
import { mapMembers } from '../../src/types/records.js';
import { orInvalid } from '../../src/gpu/device/buffer.js';
import { type Field, matchName, type Placed } from './field.js';
import { isRecord } from '../../src/formats/json.js';
import { type Files, noFiles } from './files.js';

/** Evaluates formulas at one point of a sweep, and remembers them, so that it can tell what differs at another. */
export class Scope {
  private readonly results = new Map<string, number>();

  constructor(
    readonly shader: Shader,
    readonly files: Files = noFiles,
  ) {}

  /** A macro's own text divides as WGSL would divide it. */
  valueOf(name: string): number | string {
    const { macros, valueOf } = this.shader;
    const ofConstant = (constant: string): number | string =>
      valueOf(constant) ?? `"${constant}" is no define, const or override`;
    const text = attempt(() => macros?.expansionsIn(name, { file: '', line: 0, column: 0 })[0]?.text);
    if (text === undefined) return ofConstant(name);
    const value = evaluateFormula(text, { integers: !text.includes('.'), valueOf: ofConstant });
    return value._tag === 'Right' ? value.right : `the define ${name}, "${text}", is not a number`;
  }

  private evaluate(formula: string): number | string {
    const value = evaluateFormula(formula, { integers: false, valueOf: (name) => this.valueOf(name) });
    return value._tag === 'Right' ? value.right : value.left;
  }

  number({ value, field }: Placed, what = 'a number'): number {
    if (typeof value === 'number') return value;
    if (typeof value !== 'string') return field.expected(what, value);
    const result = this.evaluate(value);
    if (typeof result === 'string') return field.refuse(`expected ${what}, and cannot evaluate "${value}": ${result}`);
    this.results.set(value, result);
    return result;
  }

  count(placed: Placed): number {
    const count = this.number(placed, 'a count');
    if (Number.isSafeInteger(count) && count >= 0) return count;
    const remedy = typeof placed.value === 'string' && count > 0 ? `, which is ${count}: round it with ceil()` : '';
    return placed.field.refuse(`expected a whole number, 0 or more, got ${JSON.stringify(placed.value)}${remedy}`);
  }

  /** Whether all that has been evaluated here is the same for another reading of the shader. */
  holdsFor(shader: Shader): boolean {
    const other = new Scope(shader);
    return [...this.results].every(([formula, result]) => other.evaluate(formula) === result);
  }
}

function specialOf(value: unknown): number | undefined {
  if (typeof value !== 'string' || !/^([-+]?inf(inity)?|nan)$/i.test(value)) return undefined;
  return /^nan/i.test(value) ? NaN : value.startsWith('-') ? -Infinity : Infinity;
}

/** A number, a formula, `inf`, `-inf` or `nan`; or `bits:` and one of those, for an f32's bits in an integer. */
export function scalarOf(scalar: Scalar, { value, field }: Placed, scope: Scope): number {
  if (typeof value === 'string' && value.startsWith('bits:') && (scalar === 'u32' || scalar === 'i32')) {
    const { buffer } = Float32Array.of(scalarOf('f32', { value: value.slice('bits:'.length), field }, scope));
    return new (scalar === 'u32' ? Uint32Array : Int32Array)(buffer)[0] as number;
  }
  const number = specialOf(value) ?? scope.number({ value, field }, scalar);
  return fitsScalar(scalar, number) ? number : field.expected(scalar, value);
}

export const zerosOf = (type: Type): unknown =>
  orInvalid(unpack(type, new Uint8Array(byteSize(type))), 'Cannot make zeros');

/** Each member that is given, by its name in the struct. Only padding may be left out. */
export function membersOf(type: StructType, { value, field }: Placed): Map<string, Placed> {
  const names = type.fields.map(({ name }) => name);
  if (!isRecord(value)) return field.expected(`an object with ${names.join(', ')}`, value);
  const members = new Map(
    Object.entries(value).map(([key, inner]) => [
      matchName(field, 'member', key, names),
      { value: inner, field: field.at(key) },
    ]),
  );
  const missing = type.fields.find(({ name }) => !members.has(name) && !/^_|^pad(ding)?_?\d*$/i.test(name));
  return missing === undefined ? members : field.at(missing.name).expected(showType(missing.type), undefined);
}

/** The host value of some JSON. In one that `isExpected`, `null` stands for any part. */
export function hostValueOf(type: Type, placed: Placed, scope: Scope, isExpected = false): unknown {
  const { value, field } = placed;
  if (value === null && isExpected) return null;
  const scalar = leafOf(type);
  if (scalar !== undefined) return scalarOf(scalar, placed, scope);
  if (isStruct(type)) {
    const members = membersOf(type, placed);
    return mapMembers(type, (inner, name) => {
      const member = members.get(name);
      return member !== undefined ? hostValueOf(inner, member, scope, isExpected) : isExpected ? null : zerosOf(inner);
    });
  }
  const count = partCount(type);
  if (!Array.isArray(value) || value.length !== (count ?? value.length))
    return field.expected(`${showType(type)}, as a list${count === undefined ? '' : ` of ${count}`}`, value);
  // Most lists hold plain numbers, which are their own host values, so a list is copied only if it must be.
  let list: unknown[] = value;
  for (let index = 0; index < value.length; index++) {
    const inner: unknown = value[index];
    const host = hostValueOf(partType(type) as Type, { value: inner, field: field.at(index) }, scope, isExpected);
    if (host === inner) continue;
    if (list === value) list = value.slice();
    list[index] = host;
  }
  return list;
}

/** The `from..to` of a random range. */
export function rangeOf(text: string, field: Field, scope: Scope): [number, number] {
  const ends = text.split('..').map((end) => scope.number({ value: end, field }));
  const [least = 0, greatest = -1] = ends;
  return ends.length === 2 && least <= greatest ? [least, greatest] : field.expected('a range such as 0..255', text);
}

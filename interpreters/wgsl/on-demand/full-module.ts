/** Spells f16, subgroup matrices, tables, padding and values with no literal. A simple page never loads this. */
import type { Table } from '../../../src/ir/kernel.js';
import { isArray, isFragment, isStruct, partCount, partType, scalarIn } from '../../../src/types/inspect.js';
import { layoutOf, roundUp } from '../../../src/types/layout.js';
import { isFloat, scalarInfo } from '../../../src/types/scalars.js';
import type { ArrayType, Scalar, StructType, Type } from '../../../src/types/type.js';
import { atom, call, type Expression } from '../expression.js';
import { Module } from '../module.js';

/** WGSL has no stride attribute, so such an array holds structs with one padded member. */
const isPadded = (type: Type): type is ArrayType & { readonly stride: number } =>
  isArray(type) && layoutOf(type).stride !== roundUp(layoutOf(type.element).size, layoutOf(type.element).align);

const paddedElement = (type: ArrayType): StructType => ({
  kind: 'struct',
  label: 'Padded',
  fields: [{ name: 'value', type: type.element, size: layoutOf(type).stride }],
});

/** The alignment of a type as it is printed, with no `@align`. */
export const naturalAlign = (type: Type): number =>
  isStruct(type)
    ? Math.max(...type.fields.map((field) => naturalAlign(field.type)))
    : isArray(type)
      ? naturalAlign(type.element)
      : layoutOf(type).align;

/**
 * What stretches a member up to the next one, or to the struct's end. All padding is spelt as `@size`, since naga
 * forgets a member's `@align` when it places the struct in another.
 */
function sizeAttribute(type: StructType, index: number): string {
  const { offsets, size } = layoutOf(type);
  const [start = 0, end = size] = offsets.slice(index);
  const [own, next = type] = type.fields.slice(index, index + 2).map((field) => field.type);
  const { size: filled, runtimeStride } = layoutOf(own as Type);
  return runtimeStride > 0 || roundUp(start + filled, naturalAlign(next)) === end ? '' : `@size(${end - start}) `;
}

/** Declares a function whose parameters have one type. Its result is never a constant expression. */
export function helper(
  module: Module,
  label: string,
  parameter: Type,
  result: Type,
  body: string,
  names = ['x'],
): string {
  const [from, to] = [names.map((name) => `${name}: ${module.type(parameter)}`).join(', '), module.type(result)];
  return module.declare(`${label} ${to}`, label, (name) => `fn ${name}(${from}) -> ${to} {\n  return ${body};\n}`);
}

export class FullModule extends Module {
  enableSubgroups(): void {
    this.directives.add('enable subgroups;').add('diagnostic(off, subgroup_uniformity);');
  }

  table({ id, type, values }: Table): string {
    const name = this.spell(id);
    const { text, constant } = this.#composite(type, values.values());
    if (constant !== undefined) return `const ${name} = ${text};`;
    // A constant cannot hold an infinity or a NaN.
    this.spellings.set(id, `${name}()`);
    return `fn ${name}() -> ${this.type(type)} {\n  return ${text};\n}`;
  }

  override type(type: Type): string {
    if (scalarIn(type) === 'f16') {
      this.directives.add('enable f16;');
      return (type as string).replace('<f16>', 'h');
    }
    if (isPadded(type)) return super.type({ ...type, element: paddedElement(type) });
    if (!isFragment(type)) return super.type(type);
    this.directives.add('enable chromium_experimental_subgroup_matrix;');
    this.directives.add('diagnostic(off, chromium.subgroup_matrix_uniformity);');
    return `subgroup_matrix_${type.use}<${this.type(type.element)}, ${type.columns}, ${type.rows}>`;
  }

  override selector(type: Type, index: number | string): string {
    return super.selector(type, index) + (isPadded(type) ? '.value' : '');
  }

  override construct(type: Type, parts: readonly Expression[]): Expression {
    if (!isPadded(type)) return super.construct(type, parts);
    const padded = (part: Expression): Expression => ({
      ...call(this.type(paddedElement(type)), [part]),
      constant: part.constant,
    });
    return super.construct(type, parts.map(padded));
  }

  override literal(type: Scalar, value: number): Expression {
    if (!isFloat(type) || (Number.isFinite(value) && !Object.is(value, -0))) return super.literal(type, value);
    const bits =
      type === 'f16' ? scalarInfo.f16.toBits(value) : (new Uint32Array(Float32Array.of(value).buffer)[0] as number);
    const cast = type === 'f16' ? 'f16(unpack2x16float(x).x)' : 'bitcast<f32>(x)';
    return atom(`${helper(this, `${type}_from_bits`, 'u32', type, cast)}(0x${bits.toString(16)}u)`);
  }

  protected override member(type: StructType, index: number): string {
    return sizeAttribute(type, index) + super.member(type, index);
  }

  /** A value of `type`, from its scalars in order. */
  #composite(type: Type, scalars: Iterator<number | bigint>): Expression {
    const length = partCount(type) ?? 0;
    if (length === 0) return this.literal(type as Scalar, Number(scalars.next().value));
    const parts = Array.from({ length }, (_, i) => this.#composite(partType(type, i) as Type, scalars));
    return this.construct(type, parts);
  }
}

/** Spells f16, subgroup matrices, textures, samplers, tables, padded arrays and values with no literal. A simple page never loads this. */
import type { SamplerSlot, Table, TextureSlot } from '../../src/ir/kernel.js';
import { textureTypeName } from '../../src/ir/operations/texture.js';
import { isArray, isFragment, partCount, partType, scalarIn } from '../../src/types/inspect.js';
import { layoutOf, roundUp } from '../../src/types/layout.js';
import { isFloat, scalarInfo } from '../../src/types/scalars.js';
import type { ArrayType, Scalar, StructType, Type } from '../../src/types/type.js';
import { atom, call, type Expression } from './expression.js';
import { Module } from './module.js';

/** WGSL has no stride attribute, so such an array holds structs with one padded member. */
const isPadded = (type: Type): type is ArrayType & { readonly stride: number } =>
  isArray(type) && layoutOf(type).stride !== roundUp(layoutOf(type.element).size, layoutOf(type.element).align);

const paddedElement = (type: ArrayType): StructType => ({
  kind: 'struct',
  label: 'Padded',
  fields: [{ name: 'value', type: type.element, size: layoutOf(type).stride }],
});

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
  table({ id, type, values }: Table): string {
    const name = this.spell(id);
    const { text, constant } = this.composite(type, values.values());
    if (constant !== undefined) return `const ${name} = ${text};`;
    // A constant cannot hold an infinity or a NaN.
    this.spellings.set(id, `${name}()`);
    return `fn ${name}() -> ${this.type(type)} {\n  return ${text};\n}`;
  }

  handleType(slot: TextureSlot | SamplerSlot): string {
    if (slot.space === 'sampler') return slot.sampling === 'comparison' ? 'sampler_comparison' : 'sampler';
    if (slot.depth === true) return textureTypeName(slot);
    const template = slot.format === undefined ? slot.texel : `${slot.format}, ${slot.access.replace('-', '_')}`;
    return `${textureTypeName(slot)}<${template}>`;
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

  /** A value of `type`, from its scalars in order. */
  private composite(type: Type, scalars: Iterator<number | bigint>): Expression {
    const length = partCount(type) ?? 0;
    if (length === 0) return this.literal(type as Scalar, Number(scalars.next().value));
    const parts = Array.from({ length }, (_, i) => this.composite(partType(type, i) as Type, scalars));
    return this.construct(type, parts);
  }
}

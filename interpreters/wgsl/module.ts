/** What one WGSL text declares on demand: extensions and struct types. Also spells types and literals. */
import { remembered } from '../../src/ir/cached.js';
import type { BuiltinName } from '../../src/ir/operations/effects.js';
import type { Kernel } from '../../src/ir/kernel.js';
import type { Id } from '../../src/ir/statement.js';
import { symbolsOf, type Symbols } from '../../src/ir/analysis/symbols.js';
import { isArray, isStruct, isVector, showType } from '../../src/types/inspect.js';
import { layoutOf, roundUp } from '../../src/types/layout.js';
import { scalarInfo } from '../../src/types/scalars.js';
import type { ArrayType, Float, Scalar, StructType, Type } from '../../src/types/type.js';
import { atom, call, Level, type Expression } from './expression.js';
import { Names } from './names.js';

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

/** The fewest digits that give the value back. WGSL rejects digits above the largest float, even if they round to it. */
function digitsOf(value: number, type: Float): string {
  const { round, greatest } = scalarInfo[type];
  for (let precision = Number.isInteger(value) && value < 2 ** 32 ? 17 : 1; precision < 17; precision++) {
    const near = Number(value.toPrecision(precision));
    // Dawn rounds an f16 literal toward zero.
    if (round(near) === value && near <= greatest && (type === 'f32' || near >= value)) return String(near);
  }
  return String(value);
}

export class Module {
  readonly names = new Names();
  readonly symbols: Symbols;
  /** How each global, function and local variable is spelt. */
  readonly spellings = new Map<Id, string>();
  /** The builtins that each function reads, once they are known. */
  readonly builtins = new Map<Id | undefined, ReadonlySet<BuiltinName>>();
  readonly directives = new Set<string>();
  readonly declarations: string[] = [];
  private readonly declared = new Map<string, string>();
  private readonly fieldNames = new Map<string, string[]>();

  constructor(readonly kernel: Kernel) {
    this.symbols = symbolsOf(kernel);
  }

  typeOf(id: Id): Type {
    return this.symbols.types.get(id) as Type;
  }

  spell(id: Id): string {
    return this.spellings.get(id) as string;
  }

  /** The name of a module-scope declaration, which is written the first time that its `key` is asked for. */
  declare(key: string, label: string | undefined, write: (name: string) => string): string {
    let name = this.declared.get(key);
    if (name === undefined) {
      this.declared.set(key, (name = this.names.fresh(label, 'Struct')));
      this.declarations.push(write(name));
    }
    return name;
  }

  enableSubgroups(): void {
    this.directives.add('enable subgroups;').add('diagnostic(off, subgroup_uniformity);');
  }

  type(type: Type): string {
    if (typeof type === 'string') return type.replace(/(?<=\d)<([fiu])32>/, '$1');
    if (isStruct(type)) return this.struct(type);
    const { element, length } = type as ArrayType;
    return `array<${this.type(element)}${length === undefined ? '' : `, ${length}`}>`;
  }

  /** What follows a value or a reference to pick a part: a fixed one, or the one that the text of an index names. */
  selector(type: Type, index: number | string): string {
    if (isStruct(type)) return `.${this.fieldsOf(type)[index as number] ?? ''}`;
    if (isVector(type) && typeof index === 'number') return `.${'xyzw'.charAt(index)}`;
    return `[${index}]`;
  }

  construct(type: Type, parts: readonly Expression[]): Expression {
    const isConstant = parts.every(({ constant }) => constant !== undefined);
    return {
      ...call(this.type(type), parts),
      cheap: isConstant && isVector(type) && parts.length < 2,
      constant: !isConstant ? undefined : parts.length === 0 ? [0] : parts.flatMap(({ constant }) => constant ?? []),
    };
  }

  literal(type: Scalar, value: number): Expression {
    const literal = (text: string): Expression => ({
      ...atom(text),
      level: text.startsWith('-') ? Level.unary : Level.atom,
      constant: [value],
    });
    if (type === 'bool') return literal(String(value !== 0));
    if (type === 'i32') return literal(value === -(2 ** 31) ? `i32(${value})` : `${value}i`);
    if (type === 'u32' || type === 'u64') {
      const isMask = value >= 2 ** 24 || (value >= 255 && /^[137f]?f+0*$/.test(value.toString(16)));
      return literal(isMask ? `0x${value.toString(16)}u` : `${value}u`);
    }
    const digits = digitsOf(Math.abs(value), this.type(type) as Float);
    return literal(`${value < 0 ? '-' : ''}${digits}${/[.e]/.test(digits) ? '' : '.0'}${type === 'f16' ? 'h' : 'f'}`);
  }

  private fieldsOf(type: StructType): string[] {
    return remembered(this.fieldNames, showType(type), () => {
      const names = new Names();
      return type.fields.map(({ name }) => names.fresh(name, 'field'));
    });
  }

  private struct(type: StructType): string {
    return this.declare(showType(type), type.label, (name) => {
      const members = type.fields.map(
        ({ type: member }, i) => `  ${sizeAttribute(type, i)}${this.fieldsOf(type)[i] ?? ''}: ${this.type(member)},\n`,
      );
      return `struct ${name} {\n${members.join('')}}`;
    });
  }
}

/** What one WGSL text declares on demand: extensions and struct types. Also spells types and literals. */
import { remembered } from '../../src/ir/cached.js';
import type { BuiltinName } from '../../src/ir/operations/effects.js';
import type { Kernel } from '../../src/ir/kernel.js';
import type { Id } from '../../src/ir/statement.js';
import { symbolsOf, type Symbols } from '../../src/ir/analysis/symbols.js';
import { isStruct, isVector, partType, showType } from '../../src/types/inspect.js';
import { scalarInfo } from '../../src/types/scalars.js';
import type { ArrayType, Float, Scalar, StructType, Type } from '../../src/types/type.js';
import { atom, call, Level, type Expression } from './expression.js';
import { Names } from './names.js';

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
  readonly #declared = new Map<string, string>();
  readonly #fieldNames = new Map<string, string[]>();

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
    let name = this.#declared.get(key);
    if (name === undefined) {
      this.#declared.set(key, (name = this.names.fresh(label, 'Struct')));
      this.declarations.push(write(name));
    }
    return name;
  }

  type(type: Type): string {
    if (typeof type === 'string') return type.replace(/(?<=\d)<([fiu])32>/, '$1');
    if (isStruct(type)) return this.#struct(type);
    const { element, length } = type as ArrayType;
    return `array<${this.type(element)}${length === undefined ? '' : `, ${length}`}>`;
  }

  /** What follows a value or a reference to pick a part: a fixed one, or the one that the text of an index names. */
  selector(type: Type, index: number | string): string {
    if (isStruct(type)) return `.${this.#fieldsOf(type)[index as number] ?? ''}`;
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

  protected member(type: StructType, index: number): string {
    return `${this.#fieldsOf(type)[index] ?? ''}: ${this.type(partType(type, index) as Type)}`;
  }

  #fieldsOf(type: StructType): string[] {
    return remembered(this.#fieldNames, showType(type), () => {
      const names = new Names();
      return type.fields.map(({ name }) => names.fresh(name, 'field'));
    });
  }

  #struct(type: StructType): string {
    return this.declare(showType(type), type.label, (name) => {
      const members = type.fields.map((_, i) => `  ${this.member(type, i)},\n`);
      return `struct ${name} {\n${members.join('')}}`;
    });
  }
}

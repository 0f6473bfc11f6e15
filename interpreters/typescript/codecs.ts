/** A module's host types, and the packers that lay their values out as the device has them. */
import { layoutOf, type Scalar, type StructType, type Type } from '../../src/index.js';
import { isStruct, offsetOf, partCount, partType, scalarOf, showType } from '../ir/index.js';
import { block, keyOf, type Names, remark } from './text.js';

const common = `/** How a value lies in memory. */
interface Layout<T> {
  size(value: T): number;
  write(view: DataView, at: number, value: T): void;
  read(view: DataView, at: number): T;
}

/** Turns values into the bytes of a buffer, and back. A value that does not fit its type is refused. */
export interface Codec<T, Given = T> {
  pack(value: Given): ArrayBuffer;
  unpack(bytes: ArrayBuffer | ArrayBufferView): T;
}

function viewOf(bytes: ArrayBuffer | ArrayBufferView): DataView {
  return ArrayBuffer.isView(bytes) ? new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength) : new DataView(bytes);
}

function codec<T>(layout: Layout<T>): Codec<T> {
  return {
    pack(value) {
      const bytes = new ArrayBuffer(4 * Math.ceil(layout.size(value) / 4));
      layout.write(new DataView(bytes), 0, value);
      return bytes;
    },
    unpack: (bytes) => layout.read(viewOf(bytes), 0),
  };
}

function scalar<T>(name: string, size: number, write: Layout<T>['write'], read: Layout<T>['read']): Layout<T> {
  return {
    size: () => size,
    read,
    write(view, at, value) {
      const isTyped = typeof value === (size === 8 ? 'bigint' : 'number');
      if (isTyped) write(view, at, value);
      const stored = read(view, at);
      const fits = name.includes('f') ? Number.isFinite(stored) === Number.isFinite(value) : stored === value;
      if (!isTyped || !fits) throw new RangeError(\`Expected \${name}, got \${String(value)}.\`);
    },
  };
}`;

const accessors = { f32: 'Float32', i32: 'Int32', u32: 'Uint32', u64: 'BigUint64' } as const;

const plainScalar = (
  name: keyof typeof accessors,
): string => `const ${name} = scalar<${name === 'u64' ? 'bigint' : 'number'}>(
  '${name}',
  ${name === 'u64' ? 8 : 4},
  (view, at, value) => view.set${accessors[name]}(at, value, true),
  (view, at) => view.get${accessors[name]}(at, true),
);`;

/** What a module may need, each after what it uses. */
const pieces = {
  list: `/** A vector, a matrix or an array. Without a \`count\`, it has as many elements as there is room for. */
function list<T>(element: Layout<T>, stride: number, count?: number): Layout<T[]> {
  return {
    size: (values) => stride * (count ?? values.length),
    write(view, at, values) {
      if (values.length !== (count ?? values.length) || !Number.isInteger(values.length))
        throw new RangeError(\`Expected \${count ?? 'a list of'} values, got \${values.length}.\`);
      const kind = (values as unknown as Uint8Array)[Symbol.toStringTag] ?? '';
      const isHalf = stride === 2 && /^(Int|Uint)(16|32)Array$/.test(kind);
      if (isHalf || (count === undefined && /^(Int8|Uint8|Uint8Clamped|Uint16)Array$/.test(kind)))
        throw new TypeError(\`A \${kind} could hold numbers or raw bits. Convert numbers with Array.from; bits need no packing.\`);
      for (let i = 0; i < values.length; i++) element.write(view, at + i * stride, values[i] as T);
    },
    read: (view, at) =>
      Array.from({ length: count ?? (view.byteLength - at) / stride }, (_, i) => element.read(view, at + i * stride)),
  };
}`,
  struct: `/** Each member has its offset. Without a \`size\`, the last is an array of any length. */
function struct<T>(members: { [K in keyof T]: [offset: number, layout: Layout<T[K]>] }, size?: number): Layout<T> {
  const names = Object.keys(members) as (keyof T)[];
  const last = names.reduce((a, b) => (members[b][0] > members[a][0] ? b : a));
  return {
    size: (value) => size ?? members[last][0] + members[last][1].size(value[last]),
    write(view, at, value) {
      for (const name of names) members[name][1].write(view, at + members[name][0], value[name]);
    },
    read: (view, at) =>
      Object.fromEntries(names.map((name) => [name, members[name][1].read(view, at + members[name][0])])) as T,
  };
}`,
  numbers: `/** An array of numbers of any length. A typed array that has the layout already is copied as it is. */
function numbers<A extends ArrayLike<T>, T>(
  Typed: { new (bytes: ArrayBuffer): A; from(values: T[]): A; BYTES_PER_ELEMENT: number },
  element: Layout<T>,
  stride: number,
): Codec<A, ArrayLike<T>> {
  const { pack, unpack } = codec(list(element, stride));
  const isVerbatim = Typed.BYTES_PER_ELEMENT === stride && element.size(undefined as T) === stride;
  const copyOf = (view: ArrayBufferView) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength).slice().buffer;
  return {
    pack: (values) =>
      isVerbatim && values instanceof Typed && ArrayBuffer.isView(values) ? copyOf(values) : pack(values as T[]),
    unpack: (bytes) => (isVerbatim ? new Typed(copyOf(viewOf(bytes))) : Typed.from(unpack(bytes))),
  };
}`,
  half: `/** A 16-bit float with so many bits of fraction. It rounds to the nearest, and ties to even. */
function half(name: string, fractionBits: number): Layout<number> {
  const [one, bias] = [2 ** fractionBits, 2 ** (14 - fractionBits) - 1];
  const infinity = (2 * bias + 1) * one;
  function bitsOf(magnitude: number): number {
    if (!Number.isFinite(magnitude)) return Number.isNaN(magnitude) ? infinity + one / 2 : infinity;
    const exponent = Math.max(1 - bias, Math.floor(Math.log2(magnitude)));
    const scaled = magnitude * 2 ** (fractionBits - exponent);
    const rounded = scaled % 1 === 0.5 ? 2 * Math.round(scaled / 2) : Math.round(scaled);
    return Math.min(infinity, (exponent + bias - 1) * one + rounded);
  }
  function magnitudeOf(bits: number): number {
    if (bits >= infinity) return bits === infinity ? Infinity : NaN;
    const field = Math.max(1, Math.floor(bits / one));
    return (bits - (field - 1) * one) * 2 ** (field - bias - fractionBits);
  }
  return scalar<number>(
    name,
    2,
    (view, at, value) => view.setUint16(at, bitsOf(Math.abs(value)) + (1 / value < 0 || value < 0 ? 0x8000 : 0), true),
    (view, at) => (view.getInt16(at, true) < 0 ? -1 : 1) * magnitudeOf(view.getUint16(at, true) & 0x7fff),
  );
}`,
  f16: "const f16 = half('f16', 10);",
  bf16: "const bf16 = half('bf16', 7);",
  f32: plainScalar('f32'),
  i32: plainScalar('i32'),
  u32: plainScalar('u32'),
  u64: plainScalar('u64'),
};

type Piece = keyof typeof pieces;

/** The names that this part of a module declares. */
export const codecNames = `Layout Codec codec viewOf scalar types ${Object.keys(pieces).join(' ')}`;

/** The scalar that a type is, or holds as an atomic. */
const leafOf = (type: Type): Scalar | undefined =>
  typeof type === 'string' && partType(type) === undefined ? scalarOf(type as 'f32') : undefined;

export class Codecs {
  private readonly used = new Set<Piece>();
  private readonly structs = new Map<string, { readonly name: string; readonly layout: string }>();
  /** The interfaces, which go near the top. */
  readonly declarations: string[] = [];
  private readonly layouts: string[] = [];
  private readonly entries: string[] = [];

  constructor(private readonly names: Names) {}

  /** Adds a member to the module's `types`, and gives the TypeScript type of what it packs. */
  add(name: string, type: Type): string {
    const isOpen = typeof type !== 'string' && type.kind === 'array' && type.length === undefined;
    const leaf = isOpen ? leafOf(type.element) : undefined;
    const [host, layout] = [this.hostOf(type, name), this.layoutFor(leaf ?? type, name)];
    let made = `codec(${layout})`;
    if (leaf !== undefined) {
      this.used.add('list').add('numbers');
      const typed = leaf in accessors ? accessors[leaf as 'f32'] : 'Float32';
      made = `numbers<${typed}Array, ${this.hostOf(leaf, name)}>(${typed}Array, ${layout}, ${layoutOf(type).stride})`;
    }
    const shown = isStruct(type) ? host : showType(type);
    this.entries.push(`/** ${remark(shown)} */`, `${keyOf(name)}: ${made},`);
    return host;
  }

  get definitions(): string[] {
    if (this.entries.length === 0) return [];
    const needed = Object.entries(pieces).flatMap(([name, text]) => (this.used.has(name as Piece) ? [text] : []));
    const about = '/** A packer for each buffer and value, by its name. */';
    return [common, ...needed, ...this.layouts, block(`${about}\nexport const types = {`, this.entries, '};')];
  }

  private hostOf(type: Type, hint: string): string {
    if (isStruct(type)) return this.declared(type, hint).name;
    const leaf = leafOf(type);
    return leaf === undefined ? `${this.hostOf(partType(type) as Type, hint)}[]` : leaf === 'u64' ? 'bigint' : 'number';
  }

  private layoutFor(type: Type, hint: string): string {
    if (isStruct(type)) return this.declared(type, hint).layout;
    const leaf = leafOf(type);
    this.used.add((leaf ?? 'list') as Piece);
    if (leaf === 'f16' || leaf === 'bf16') this.used.add('half');
    if (leaf !== undefined) return leaf;
    const count = partCount(type);
    return `list(${this.layoutFor(partType(type) as Type, hint)}, ${layoutOf(type).stride}${count === undefined ? '' : `, ${count}`})`;
  }

  /** A struct is named by its label, or else by what holds it. */
  private declared(type: StructType, hint: string): { readonly name: string; readonly layout: string } {
    const key = JSON.stringify(type);
    const known = this.structs.get(key);
    if (known !== undefined) return known;
    const [members, places]: [string[], string[]] = [[], []];
    for (const [i, field] of type.fields.entries()) {
      members.push(`${keyOf(field.name)}: ${this.hostOf(field.type, field.name)};`);
      places.push(`${keyOf(field.name)}: [${offsetOf(type, i)}, ${this.layoutFor(field.type, field.name)}],`);
    }
    const name = this.names.fresh(type.label ?? hint, true);
    const made = { name, layout: this.names.fresh(`${name} layout`) };
    const { size, runtimeStride } = layoutOf(type);
    this.used.add('struct');
    this.structs.set(key, made);
    this.declarations.push(block(`export interface ${name} {`, members));
    const end = runtimeStride > 0 ? '});' : `}, ${size});`;
    this.layouts.push(block(`const ${made.layout} = struct<${name}>({`, places, end));
    return made;
  }
}

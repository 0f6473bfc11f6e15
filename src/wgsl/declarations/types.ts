/** WGSL's predeclared types and its structs, as types of the IR. Struct types compare by their members. */
import type { ExpressionElem, StructElem, StructMemberElem } from 'wesl/core';
import { cached } from '../../ir/cached.js';
import { textureTypes } from '../../ir/check/on-demand/textures.js';
import type { Slot, TextureSlot } from '../../ir/kernel.js';
import { isStorageFormat, texelOf } from '../../ir/operations/texture.js';
import { isArray, isFragment, isRuntimeSized, isStruct, numericOf } from '../../types/inspect.js';
import { layoutOf } from '../../types/layout.js';
import { array, atomic, type Field, fragment, type FragmentUse, type Scalar, type Type } from '../../types/type.js';
import { type Context, requireEnabled, type Space, type TypeName } from '../context.js';
import { suffixes } from '../expressions/numbers.js';
import { allowAttributes, enumerantOf, type Named, nameOf, templateOf } from '../syntax/parse.js';
import { limits, type Positioned, refuse, unsupported } from '../refusal.js';
import { describe, integerAttribute, integerOf, typeName } from '../values.js';

export function typeNameOf(context: Context, node: ExpressionElem): TypeName {
  const meaning = context.module.evaluate(node, context);
  if (meaning.kind === 'type' || meaning.kind === 'pointer-type' || meaning.kind === 'handle-type') return meaning;
  return refuse(node, `expected a type, found ${meaning.kind === 'function' ? '' : 'a value of '}${describe(meaning)}`);
}

/** A type that a value or memory can have. */
export function typeOf(context: Context, node: ExpressionElem): Type {
  const name = typeNameOf(context, node);
  return name.kind === 'type' ? name.type : refuse(node, 'a pointer, texture or sampler type is not allowed here');
}

interface Bulk {
  readonly parts: number;
  readonly depth: number;
}

const bulkOf = (type: Type): Bulk => (typeof type === 'string' ? { parts: 1, depth: 0 } : compositeBulk(type));

const compositeBulk = cached((type: Exclude<Type, string>): Bulk => {
  let bulk = { parts: 1, depth: 1 };
  for (const part of isArray(type) ? [type.element] : isStruct(type) ? type.fields.map((field) => field.type) : []) {
    const { parts, depth } = bulkOf(part);
    bulk = { parts: bulk.parts + parts, depth: Math.max(bulk.depth, depth + 1) };
  }
  return bulk;
});

/** Types share their parts, so a short text can spell one that is too large to walk. */
export function withinLimits<T extends Type>(type: T, where: Positioned): T {
  const { parts, depth } = bulkOf(type);
  if (depth > limits.typeDepth) refuse(where, `this type nests more than ${limits.typeDepth} deep`);
  if (parts > limits.typeParts) refuse(where, `this type has more than ${limits.typeParts} parts`);
  if (layoutOf(type).size >= 2 ** 32) refuse(where, 'this type takes 4 GiB or more');
  return type;
}

const spaces = ['function', 'private', 'workgroup', 'uniform', 'storage', 'immediate'] as const;

/** The address space and access mode in the template of a `var` or a `ptr`. */
export function addressing(where: Positioned, name?: string, access?: string): { space: Space; writable: boolean } {
  // wgpu's older name.
  if (name === 'push_constant') return addressing(where, 'immediate', access);
  if (name === 'pixel_local') unsupported(where, `the address space ${name}`);
  const space = spaces.find((each) => each === name);
  if (space === undefined)
    refuse(where, 'expected an address space: function, private, workgroup, uniform, storage or immediate');
  if (access !== undefined && space !== 'storage') refuse(where, 'only the storage address space takes an access mode');
  if (access !== undefined && access !== 'read' && access !== 'read_write')
    refuse(where, `expected read or read_write, found '${access}'`);
  const writable = space === 'storage' ? access === 'read_write' : space !== 'uniform' && space !== 'immediate';
  return { space, writable };
}

const components = ['bool', 'i32', 'u32', 'f32', 'f16'] as const;
const floats = ['f32', 'f16'] as const;
const tier1Formats = /^(rg?(8|16)[us](norm|int)|rg?16float|rgba16[us]norm|rgb10a2u(int|norm)|rg11b10ufloat)$/;
const accesses = new Map([
  ['read', 'read'],
  ['write', 'write'],
  ['read_write', 'read-write'],
] as const);

/** The rows and columns in a name such as `vec3` or `mat2x4f`, and the scalar that its suffix gives. */
export function shapeOf(name: string): { rows: number; columns: number; scalar?: Scalar } | undefined {
  const match = /^(?:vec([234])([iufh]?)|mat([234])x([234])([fh]?))$/.exec(name);
  if (match === null) return undefined;
  const scalar = suffixes[match[2] ?? match[5] ?? ''];
  const shape = { rows: Number(match[1] ?? match[4]), columns: Number(match[3] ?? 1) };
  return scalar === undefined ? shape : { ...shape, scalar };
}

/** The type that a name spells, unless it is not a predeclared one. */
export function predeclaredType(context: Context, node: Named): TypeName | undefined {
  const [name, template] = [nameOf(node), templateOf(node)];
  const takes = (least: number, most = least): [ExpressionElem, ExpressionElem, ExpressionElem] => {
    if (template.length < least || template.length > most)
      refuse(node, `${name} takes ${least === most ? least : `${least} or ${most}`} template arguments`);
    return template as [ExpressionElem, ExpressionElem, ExpressionElem];
  };
  const oneOf = <S extends Scalar>(argument: ExpressionElem, allowed: readonly S[]): S => {
    const type = typeOf(context, argument);
    return (
      allowed.find((scalar) => scalar === type) ??
      refuse(argument, `${name} holds one of ${allowed.join(', ')}, not ${typeName(type)}`)
    );
  };
  const plain = (type: Type): TypeName => ({ kind: 'type', type: withinLimits(type, node) });

  const shape = components.some((scalar) => scalar === name)
    ? { rows: 1, columns: 1, scalar: name as Scalar }
    : shapeOf(name);
  if (shape !== undefined) {
    const [argument] = takes(shape.scalar === undefined ? 1 : 0);
    const scalar = shape.scalar ?? oneOf(argument, shape.columns > 1 ? floats : components);
    if (scalar === 'f16') requireEnabled(context, node, 'f16', name);
    return plain(numericOf(scalar, shape.rows, shape.columns));
  }
  if (name === 'atomic') return plain(atomic(oneOf(takes(1)[0], ['i32', 'u32'])));
  if (name === 'array') {
    const [first, second] = takes(1, 2);
    const element = typeOf(context, first);
    if (isRuntimeSized(element)) refuse(first, "an array's element cannot be run-time sized");
    return plain(
      array(element, template.length === 1 ? undefined : integerOf(context, second, "an array's length", 1)),
    );
  }
  if (name === 'ptr') {
    const [space, pointee, access] = takes(2, 3);
    const mode = addressing(node, enumerantOf(space), enumerantOf(access));
    return { kind: 'pointer-type', type: typeOf(context, pointee), ...mode };
  }
  const use = /^subgroup_matrix_(left|right|result)$/.exec(name)?.[1] as FragmentUse | undefined;
  if (use !== undefined) {
    requireEnabled(context, node, 'chromium_experimental_subgroup_matrix', name);
    const [element, columns, rows] = takes(3);
    if (/^[iu](8|32)$/.test(enumerantOf(element) ?? '')) unsupported(element, 'a subgroup matrix of integers');
    const side = (argument: ExpressionElem): number => integerOf(context, argument, "a matrix's side", 1);
    return plain(fragment(use, oneOf(element, floats), side(rows), side(columns)));
  }
  if (name === 'sampler' || name === 'sampler_comparison')
    return { kind: 'handle-type', handle: { space: 'sampler', ...(name !== 'sampler' && { sampling: 'comparison' }) } };
  if (textureTypes.test(name)) {
    const dimension = /(1d|3d|2d_array|cube.*)$/.exec(name)?.[0].replace('_', '-') as TextureSlot['dimension'];
    const texture = (fields: Omit<TextureSlot, keyof Slot | 'space'>): TypeName => ({
      kind: 'handle-type',
      handle: {
        space: 'texture',
        ...fields,
        ...(dimension !== undefined && { dimension }),
        ...(name.includes('multisampled') && { multisampled: true }),
      },
    });
    const [first, second] = takes(name.includes('depth') ? 0 : name.includes('storage') ? 2 : 1);
    if (name.includes('depth')) return texture({ texel: 'f32', access: 'read', depth: true });
    if (!name.includes('storage')) return texture({ texel: oneOf(first, ['f32', 'i32', 'u32']), access: 'read' });
    const format = enumerantOf(first) ?? '';
    if (tier1Formats.test(format)) unsupported(first, `the storage format '${format}', of texture-formats-tier1,`);
    if (!isStorageFormat(format)) refuse(first, `'${format}' is not a texel format`);
    const access = accesses.get(enumerantOf(second) as 'read') ?? refuse(second, 'expected read, write or read_write');
    return texture({ texel: texelOf(format), access, format });
  }
  if (
    /^(texture_(external|multisampled_2d_array)|binding_array|texel_buffer|buffer|input_attachment|[iuf]64)$/.test(name)
  )
    unsupported(node, `the type ${name}`);
  return undefined;
}

function fieldOf(context: Context, member: StructMemberElem): Field {
  allowAttributes(member, 'align', 'size', 'builtin', 'location', 'interpolate', 'invariant', 'blend_src');
  const type = typeOf(context, member.typeRef);
  if (isFragment(type)) unsupported(member, 'a subgroup matrix in a struct');
  const align = integerAttribute(context, member, 'align', layoutOf(type).align);
  const size = integerAttribute(context, member, 'size', layoutOf(type).size);
  if (align !== undefined && !Number.isInteger(Math.log2(align))) refuse(member, '@align must be a power of two');
  if (size !== undefined && isRuntimeSized(type)) refuse(member, 'a run-time-sized member cannot take @size');
  return { name: member.name.name, type, ...(align !== undefined && { align }), ...(size !== undefined && { size }) };
}

export function structOf(context: Context, node: StructElem): Type {
  const names = new Set<string>();
  const fields = node.members.map((member, index) => {
    const field = fieldOf(context, member);
    if (names.has(field.name)) refuse(member, `the member '${field.name}' is declared twice`);
    names.add(field.name);
    if (isRuntimeSized(field.type) && (index < node.members.length - 1 || !isArray(field.type)))
      refuse(member, "only a struct's last member can be a run-time-sized array");
    return field;
  });
  if (fields.length === 0) refuse(node, 'a struct needs a member');
  return withinLimits({ kind: 'struct', fields, label: node.name.ident.originalName }, node);
}

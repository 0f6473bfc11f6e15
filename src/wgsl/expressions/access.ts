/** Members, swizzles and indices, of memory and of values. A pointer is looked through, as WGSL allows. */
import type { Step } from '../../ir/statement.js';
import { isArray, isStruct, isVector, numericOf, partCount, partType, scalarOf } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';
import { assemble } from './construct.js';
import { type Context, define, type Meaning, type MemoryView, spend, type Value } from '../context.js';
import { concrete, partOf } from './numbers.js';
import { type Positioned, refuse } from '../refusal.js';
import { describe, idOf, isValue, load, tableOf, typeName } from '../values.js';

export const isMemory = (meaning: Meaning): meaning is MemoryView =>
  meaning.kind === 'reference' || meaning.kind === 'pointer';

export const stepInto = (memory: MemoryView, step: Step): MemoryView => ({
  ...memory,
  kind: 'reference',
  type: partType(memory.type, 'member' in step ? step.member : 0) as Type,
  place: { root: memory.place.root, path: [...memory.place.path, step] },
});

export const partOfValue = (context: Context, where: Positioned, value: Value, index: number): Value =>
  value.kind === 'known'
    ? partOf(value, index)
    : define(context, where, { kind: 'member', type: partType(value.type, index) as Type, of: value.id, index });

const part = (context: Context, where: Positioned, base: MemoryView | Value, index: number): MemoryView | Value =>
  isMemory(base) ? stepInto(base, { member: index }) : partOfValue(context, where, base, index);

/** The components that a swizzle picks from a vector. */
export function swizzleOf(type: Type, name: string, where: Positioned): number[] {
  const letters = (/^[xyzw]+$/.test(name) ? 'xyzw' : 'rgba').slice(0, partCount(type));
  const picks = Array.from(name, (letter) => letters.indexOf(letter));
  if (!isVector(type) || picks.length > 4 || picks.includes(-1))
    refuse(where, `${typeName(type)} has no member '${name}'`);
  return picks;
}

export function member(context: Context, where: Positioned, base: Meaning, name: string): MemoryView | Value {
  if (!isMemory(base) && !isValue(base)) refuse(where, `${describe(base)} has no member '${name}'`);
  const { type } = base;
  if (isStruct(type)) {
    spend(context.module, where, type.fields.length >> 5);
    const index = type.fields.findIndex((field) => field.name === name);
    return index >= 0 ? part(context, where, base, index) : refuse(where, `${typeName(type)} has no member '${name}'`);
  }
  const picks = swizzleOf(type, name, where);
  if (picks.length === 1) return part(context, where, base, picks[0] as number);
  const vector = isMemory(base) ? load(context, where, base) : base;
  const components = picks.map((index) => partOfValue(context, where, vector, index));
  return assemble(context, where, numericOf(scalarOf(type as 'vec2<f32>'), picks.length), components);
}

/** `label` names the table that a constant array becomes when it is indexed at run time. */
export function element(
  context: Context,
  where: Positioned,
  base: Meaning,
  index: Value,
  label?: string,
): MemoryView | Value {
  if ((!isMemory(base) && !isValue(base)) || isStruct(base.type) || partCount(base.type) === 0)
    refuse(where, `${describe(base)} cannot be indexed`);
  if (index.type !== 'i32' && index.type !== 'u32')
    refuse(where, `an index must be an integer, not ${describe(index)}`);
  if (index.kind === 'known') {
    const position = Number(index.scalars[0]);
    const isInside = position >= 0 && position < (partCount(base.type) ?? 2 ** 32);
    if (!isInside && context.idle !== true) refuse(where, `the index ${position} is outside ${typeName(base.type)}`);
    if (partCount(base.type) !== undefined) return part(context, where, base, isInside ? position : 0);
  }
  const position = concrete(index, where, index.kind === 'known' && Number(index.scalars[0]) < 0 ? 'i32' : 'u32');
  const id = idOf(context, where, position);
  context.module.indexTypes.set(id, position.type);
  if (isMemory(base)) return stepInto(base, { index: id });
  const value = concrete(base, where);
  if (value.kind === 'known' && isArray(value.type))
    return stepInto(tableOf(context, where, value, label), { index: id });
  const args = [idOf(context, where, value), id];
  return define(context, where, { kind: 'apply', op: 'index', type: partType(value.type) as Type, args });
}

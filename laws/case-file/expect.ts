/** What a case says of its results: the ranges that must be written, and the values or the module that specify them. */
import { elementsOf } from '../compare/leaves.js';
import { sizeOf } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import { isStruct, leafOf, partType } from '../../src/types/inspect.js';
import { runtimeLength } from '../../src/types/layout.js';
import { lengthOf } from '../../src/types/pack.js';
import { isFloat } from '../../src/types/scalars.js';
import type { Type } from '../../src/types/type.js';
import { mapMembers } from '../../src/types/records.js';
import { lazyList, lazyValueOf } from './lazy.js';
import type { Case } from './decode.js';
import { contentsOf } from './contents.js';
import type { Placed } from './field.js';
import { imageOf, type DataResource } from './resources.js';
import { hostValueOf, type Scope } from './values.js';

const bytesIn = ({ type, contents }: DataResource): number => sizeOf({ input: type, ...contents });

/** `true`, one `[from, to]`, or a list of those. */
export function writtenRanges(memory: DataResource, { value, field }: Placed, scope: Scope): [number, number][] {
  const { count } = elementsOf(memory.type, bytesIn(memory));
  if (value === true) return [[0, count]];
  if (!Array.isArray(value)) return field.expected('true, or ranges of elements as [from, to]', value);
  const isList = value.every((range) => Array.isArray(range));
  const ranges: Placed[] = isList
    ? value.map((range, index) => ({ value: range, field: field.at(index) }))
    : [{ value, field }];
  return ranges.map((range) => {
    if (!Array.isArray(range.value) || range.value.length !== 2) return range.field.expected('[from, to]', range.value);
    const [from = 0, to = 0] = range.value.map((end: unknown, side) =>
      scope.count({ value: end, field: range.field.at(side) }),
    );
    return from <= to && to <= count
      ? [from, to]
      : range.field.refuse(`elements ${from} to ${to} are not among the buffer's ${count}`);
  });
}

/** Gives each finite float its tolerance as it is read, since an object for each would take many times the data. */
function within(tolerance: Case['tolerance'], type: Type, value: unknown): unknown {
  const { absolute = 0, relative = 0 } = tolerance;
  if (value === null || absolute + relative === 0) return value;
  const scalar = leafOf(type);
  if (scalar !== undefined)
    return isFloat(scalar) && Number.isFinite(value)
      ? { value, error: absolute + relative * Math.abs(value as number) }
      : value;
  if (isStruct(type))
    return mapMembers(type, (inner, name) => within(tolerance, inner, (value as Record<string, unknown>)[name]));
  const [list, part] = [value as ArrayLike<unknown>, partType(type) as Type];
  return lazyList(list.length, (index) => within(tolerance, part, list[index]));
}

export async function expectedValues(
  memory: DataResource,
  { value, field }: Placed,
  { tolerance }: Case,
  scope: Scope,
): Promise<unknown> {
  const { type, texture } = memory;
  let given: unknown;
  if (typeof value === 'string') {
    const { values } = await contentsOf(type, { value, field }, scope, texture && imageOf(texture));
    given =
      values instanceof Uint8Array ? lazyValueOf(type, values) : field.refuse('an expected value cannot be random');
  } else {
    const flat = texture !== undefined && Array.isArray(value) ? value.flat(4) : value;
    given = hostValueOf(type, { value: flat, field }, scope, true);
  }
  const expected = within(tolerance, type, given);
  const [length, wanted] = [lengthOf(type, expected), runtimeLength(type, bytesIn(memory))];
  return length === wanted || expected === null
    ? expected
    : field.refuse(`expected ${wanted} elements, as the buffer has, got ${length}`);
}

type Specification = NonNullable<Family['specification']>;

/** A module's `specification` or default export. Its third argument gives the shader's constants and defines by name. */
export async function specificationIn({ value, field }: Placed<string>, scope: Scope): Promise<Specification> {
  const exported = await scope.files.module(value);
  const specification = exported['specification'] ?? exported['default'];
  if (typeof specification !== 'function')
    return field.refuse(`${value} must export a function, as default or as "specification"`);
  const constants = new Proxy(
    {},
    { get: (_, name) => (typeof name === 'string' ? scope.number({ value: name, field }) : undefined) },
  );
  return (math, inputs) => (specification as Specification)(math, inputs, constants);
}

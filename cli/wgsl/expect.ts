/** What a case says of its results: the ranges that must be written, and the values or the module that specify them. */
import { elementsOf, isFloat } from '../../laws/compare/leaves.js';
import { sizeOf } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import { runtimeLength } from '../../src/types/layout.js';
import { lengthOf } from '../../src/types/pack.js';
import type { Scalar } from '../../src/types/type.js';
import type { Case } from './case-file.js';
import { contentsOf, hostValueIn } from './contents.js';
import type { Placed } from './field.js';
import type { Memory } from './resources.js';
import { hostValueOf, type Scope } from './values.js';

const bytesIn = ({ type, contents }: Memory): number => sizeOf({ input: type, ...contents });

/** `true`, one `[from, to]`, or a list of those. */
export function writtenRanges(memory: Memory, { value, field }: Placed, scope: Scope): [number, number][] {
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

/** A host value as JSON would give it: with lists for typed arrays. */
const plain = (value: unknown): unknown =>
  typeof value !== 'object' || value === null
    ? value
    : Symbol.iterator in value
      ? Array.from(value as Iterable<unknown>, plain)
      : Object.fromEntries(Object.entries(value).map(([name, member]) => [name, plain(member)]));

export async function expectedValues(
  memory: Memory,
  placed: Placed,
  { tolerance }: Case,
  scope: Scope,
): Promise<unknown> {
  const { type } = memory;
  const { field } = placed;
  let { value } = placed;
  if (typeof value === 'string') {
    const { values } = await contentsOf(type, placed, scope);
    value =
      values instanceof Uint8Array
        ? plain(hostValueIn(type, values))
        : field.refuse('an expected value cannot be random');
  } else if (memory.texture !== undefined && Array.isArray(value)) value = value.flat(2);
  const { absolute = 0, relative = 0 } = tolerance;
  const estimate = (scalar: Scalar, number: number): unknown =>
    isFloat(scalar) && Number.isFinite(number) && absolute + relative > 0
      ? { value: number, error: absolute + relative * Math.abs(number) }
      : number;
  const expected = hostValueOf(type, { value, field }, scope, estimate);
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

/** Walks what a specification expects of a buffer, at every element or at a sample of them that leans to the edges. */
import type { Real } from '../../src/family/specification.js';
import { isStruct, leafOf, partCount, partType, showType } from '../../src/types/inspect.js';
import { offsetOf, partAt } from '../../src/types/layout.js';
import { isFloat } from '../../src/types/scalars.js';
import type { Scalar, Type } from '../../src/types/type.js';
import { below, randomFrom } from '../random.js';
import { eachLeaf, pathAt } from './leaves.js';

export interface Sampling {
  /** The most elements to ask for, of an array that is given as a function. */
  readonly samples: number;
  readonly seed: number;
  readonly columns?: number | undefined;
  /** The elements to choose from, if not all. */
  readonly among?: readonly number[] | undefined;
}

export interface Visitor {
  /** An integer may be one that its type cannot hold, or not be finite. */
  readonly expect: (offset: number, scalar: Scalar, value: Real | bigint) => void;
  readonly expectUntouched: (offset: number, scalar: Scalar) => void;
}

/** All indices below `count`, or the ends, the corners, the sides of rows and tiles, and random ones. */
export function sampleIndices(count: number, { samples, seed, columns = 0, among }: Sampling): Iterable<number> {
  if (among !== undefined)
    return Array.from(sampleIndices(among.length, { samples, seed }), (index) => among[index] as number);
  if (count <= samples) return Array<undefined>(count).keys();
  const random = randomFrom(seed);
  const width = columns > 0 ? Math.min(columns, count) : count;
  const along = (extent: number): number => {
    const anywhere = below(random, extent);
    const tile = 2 ** (2 + below(random, 8));
    const nearEnd = extent - 1 - below(random, Math.min(extent, 16));
    const atSeam = Math.max(0, anywhere - (anywhere % tile) - below(random, 2));
    return [anywhere, anywhere, 0, nearEnd, atSeam][below(random, 5)] ?? 0;
  };
  const picked = new Set([0, count - 1, width - 1, count - width]);
  for (let tries = 0; picked.size < samples && tries < 8 * samples; tries++)
    picked.add(Math.min(count - 1, along(Math.ceil(count / width)) * width + along(width)));
  return [...picked].sort((a, b) => a - b);
}

const isReal = (value: unknown): value is Real =>
  typeof value === 'number' || (typeof value === 'object' && value !== null && 'value' in value && 'error' in value);

/** Whether a scalar's expected value is of the right sort. One that is, but does not fit, is outside the domain. */
export function suits(scalar: Scalar, value: unknown): value is Real | bigint {
  if (isFloat(scalar)) return isReal(value);
  if (scalar === 'u64') return typeof value === 'bigint';
  const number = isReal(value) && typeof value === 'object' && value.error === 0 ? value.value : value;
  return typeof number === 'number' && (Number.isInteger(number) || !Number.isFinite(number));
}

/** What is expected of the one scalar at `offset`. */
export function expectedAt(type: Type, expected: unknown, offset: number): unknown {
  if (expected === null || expected === undefined || leafOf(type) !== undefined) return expected;
  const index = partAt(type, offset);
  const key = isStruct(type) ? (type.fields[index]?.name ?? '') : index;
  const part: unknown =
    typeof expected === 'function' ? (expected as (index: number) => unknown)(index) : (expected as never)[key];
  return expectedAt(partType(type, index) as Type, part, offset - offsetOf(type, index));
}

/** Hands each expected scalar to the visitor. It throws if `expected` does not have the buffer's type. */
export function walkExpected(
  buffer: { readonly name: string; readonly type: Type; readonly length: number },
  expected: unknown,
  sampling: Sampling,
  visitor: Visitor,
): void {
  const refuse = (offset: number, type: Type, gave: string): never => {
    const where = buffer.name + (leafOf(type) === undefined ? '' : pathAt(buffer.type, offset));
    throw new TypeError(`The specification gives ${gave} for ${where}, whose type is ${showType(type)}.`);
  };

  function leaf(offset: number, scalar: Scalar, value: unknown): void {
    if (suits(scalar, value)) visitor.expect(offset, scalar, value);
    else refuse(offset, scalar, typeof value === 'object' ? 'an object' : String(value));
  }

  function visit(offset: number, type: Type, value: unknown): void {
    if (value === null) return;
    if (value === undefined)
      return eachLeaf(type, buffer.length, (at, scalar) => visitor.expectUntouched(at, scalar), offset);
    const scalar = leafOf(type);
    if (scalar !== undefined) return leaf(offset, scalar, value);
    if (isStruct(type))
      return type.fields.forEach((field, index) =>
        visit(offset + offsetOf(type, index), field.type, (value as Record<string, unknown>)[field.name]),
      );
    const count = partCount(type) ?? buffer.length;
    const part = partType(type) as Type;
    const [stride, partLeaf] = [offsetOf(type, 1), leafOf(part)];
    const visitPart = (index: number, own: unknown): void =>
      partLeaf === undefined || own === null || own === undefined
        ? visit(offset + index * stride, part, own)
        : leaf(offset + index * stride, partLeaf, own);
    if (typeof value === 'function') {
      const elementAt = value as (index: number) => unknown;
      const own = partCount(type) === undefined || type === buffer.type ? sampling : { ...sampling, among: undefined };
      for (const index of sampleIndices(count, own)) visitPart(index, elementAt(index));
      return;
    }
    const list = value as ArrayLike<unknown>;
    if (list.length !== count) refuse(offset, type, `${list.length} elements in place of ${count}`);
    for (let index = 0; index < count; index++) visitPart(index, list[index]);
  }

  visit(0, buffer.type, expected);
}

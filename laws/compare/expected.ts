/** Walks what a specification expects of a buffer, at every element or at a sample of them that leans to the edges. */
import type { Real } from '../../src/family/specification.js';
import { isStruct, partCount, partType, showType } from '../../src/types/inspect.js';
import { offsetOf } from '../../src/types/layout.js';
import { fitsScalar } from '../../src/types/pack.js';
import type { Scalar, Type } from '../../src/types/type.js';
import { heldError, valueOf } from '../bounds/arithmetic.js';
import { precisions } from '../bounds/precision.js';
import { below, randomFrom } from '../random.js';
import type { Comparison } from './comparison.js';
import { eachLeaf, isFloat, leafOf, pathAt } from './leaves.js';

export interface Sampling {
  /** The most elements to ask for, of an array that is given as a function. */
  readonly samples: number;
  readonly seed: number;
  readonly columns?: number | undefined;
}

/** All indices below `count`, or the ends, the corners, the sides of rows and tiles, and random ones. */
export function sampleIndices(count: number, { samples, seed, columns = 0 }: Sampling): Iterable<number> {
  if (count <= samples) return Array<undefined>(count).keys();
  const random = randomFrom(seed);
  const width = columns > 0 ? Math.min(columns, count) : count;
  const along = (extent: number): number => {
    const anywhere = below(random, extent);
    const tile = 2 ** (2 + below(random, 8));
    const nearEnd = extent - 1 - below(random, Math.min(extent, 16));
    return (
      [anywhere, anywhere, 0, nearEnd, Math.max(0, anywhere - (anywhere % tile) - below(random, 2))][
        below(random, 5)
      ] ?? 0
    );
  };
  const picked = new Set([0, count - 1, width - 1, count - width]);
  for (let tries = 0; picked.size < samples && tries < 8 * samples; tries++)
    picked.add(Math.min(count - 1, along(Math.ceil(count / width)) * width + along(width)));
  return [...picked].sort((a, b) => a - b);
}

const isReal = (value: unknown): value is Real =>
  typeof value === 'number' || (typeof value === 'object' && value !== null && 'value' in value && 'error' in value);

/** Hands each expected scalar to the comparison. It throws if `expected` does not have the buffer's type. */
export function walkExpected(
  buffer: { readonly name: string; readonly type: Type; readonly length: number },
  expected: unknown,
  sampling: Sampling,
  comparison: Pick<Comparison, 'expect' | 'expectUntouched'>,
): void {
  const refuse = (offset: number, type: Type, gave: string): never => {
    const where = buffer.name + (leafOf(type) === undefined ? '' : pathAt(buffer.type, offset));
    throw new TypeError(`The specification gives ${gave} for ${where}, whose type is ${showType(type)}.`);
  };

  function leaf(offset: number, scalar: Scalar, value: unknown): void {
    if (isFloat(scalar) && isReal(value))
      comparison.expect(offset, scalar, valueOf(value), heldError(precisions[scalar], value));
    else if (fitsScalar(scalar, value)) comparison.expect(offset, scalar, value as number | bigint, 0);
    else refuse(offset, scalar, typeof value === 'object' ? 'an object' : String(value));
  }

  function visit(offset: number, type: Type, value: unknown): void {
    if (value === null) return;
    if (value === undefined)
      return eachLeaf(type, buffer.length, (at, scalar) => comparison.expectUntouched(at, scalar), offset);
    const scalar = leafOf(type);
    if (scalar !== undefined) return leaf(offset, scalar, value);
    if (isStruct(type))
      return type.fields.forEach((field, index) =>
        visit(offset + offsetOf(type, index), field.type, (value as Record<string, unknown>)[field.name]),
      );
    const count = partCount(type) ?? buffer.length;
    const part = partType(type) as Type;
    const stride = offsetOf(type, 1);
    if (typeof value === 'function') {
      const elementAt = value as (index: number) => unknown;
      for (const index of sampleIndices(count, sampling)) visit(offset + index * stride, part, elementAt(index));
      return;
    }
    const list = value as ArrayLike<unknown>;
    if (list.length !== count) refuse(offset, type, `${list.length} elements in place of ${count}`);
    for (let index = 0; index < count; index++) visit(offset + index * stride, part, list[index]);
  }

  visit(0, buffer.type, expected);
}

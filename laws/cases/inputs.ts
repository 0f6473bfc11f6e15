/** Fills a family's buffers from their descriptions, as bytes. The same seed gives the same bytes. */
import {
  blocksOf,
  type BufferDescription,
  type BufferDescriptions,
  describedIn,
  type InputBuffer,
  type Range,
  roleOf,
  sizeOf,
  typeOf,
} from '../../src/family/buffers.js';
import { blockFormats, type BlockType } from '../../src/formats/blocks.js';
import { randomBlocks } from '../../src/formats/random.js';
import {
  containsType,
  isAtomic,
  isNumeric,
  isRuntimeSized,
  isStruct,
  partCount,
  partType,
  scalarOf,
} from '../../src/types/inspect.js';
import { offsetOf, runtimeLength } from '../../src/types/layout.js';
import { pack, viewOf, writeScalar } from '../../src/types/pack.js';
import { isFloat } from '../../src/types/scalars.js';
import type { Scalar, Type } from '../../src/types/type.js';
import { eachLeaf, elementsOf } from '../compare/leaves.js';
import { randomFrom, seedFor } from '../random.js';
import type { Distribution } from './distributions.js';
import { type Bounds, drawer, type Style } from './scalars.js';

/** The bytes of each buffer and parameter. */
export type Bytes = Readonly<Record<string, Uint8Array>>;

/** Values at which kernels go wrong, in place of uniform ones. */
export interface Extreme {
  readonly distribution?: Distribution | undefined;
  /** Which get it: every buffer, the parameters too, or one of them by turn. */
  readonly target: 'buffers' | 'all' | number;
  /** A digit in base 3 for each scalar of the parameters, which is left as drawn, or made 0, or made 1. */
  readonly identities?: number;
  /** The constants that the kernels compare with. */
  readonly compared?: readonly number[];
  /** Keeps floats that have no range in [-1, 1]. */
  readonly mild: boolean;
  readonly nonFinite?: true | Readonly<Record<string, readonly number[]>> | undefined;
}

export interface Filling {
  readonly seed: number;
  /**
   * Makes floats odd multiples of a power of two, so that sums of them can be exact and no term is zero. One buffer
   * gets this many bits and the others few. Below 1, each step also halves the share of its values that are not zero.
   */
  readonly width?: number | undefined;
  /** Keeps integers that have no range near zero, so that many are equal. */
  readonly repetitive?: boolean;
  readonly extreme?: Extreme | undefined;
  /** Makes long buffers repeat sooner, for a run that reads little of them. */
  readonly isBrief?: boolean | undefined;
  /** Puts a long buffer's least and greatest values at its end, where a minimum or a maximum that stops early misses them. */
  readonly endsInPeak?: boolean | undefined;
  /** Values or bytes that take the place of what a description says. */
  readonly given?: Readonly<Record<string, unknown>> | undefined;
}

/** Huge and negative as any float, and far past any index as an integer. */
export const sentinels = (size: number): Uint8Array =>
  new Uint8Array(new Uint16Array(Math.ceil(size / 2)).fill(0xf55a).buffer, 0, size);

/** Longer buffers repeat their start. The period is prime, so no stride or tile lines up with it. */
const period = { elements: 4194301, blocks: 131071, brief: 131071 };

function repeat(bytes: Uint8Array, start: number, filled: number): void {
  for (let done = filled; done > 0 && start + done < bytes.length; done *= 2)
    bytes.copyWithin(start + done, start, start + done);
}

const isBounds = (range: Range | undefined): range is Bounds | undefined => range === undefined || Array.isArray(range);

/** A style, before the buffer's length is known. */
type Asked = Style & Pick<Filling, 'endsInPeak'>;

function drawTyped(type: Type, size: number, range: Range | undefined, asked: Asked): Uint8Array {
  const bytes = new Uint8Array(size);
  const view = viewOf(bytes);
  const longest = asked.isBrief ? period.brief : period.elements;
  // Two more elements are drawn than repeat, for the buffer's end.
  const length = Math.min(longest + 2, runtimeLength(type, size));
  const { start, stride, count } = elementsOf(type, size);
  const style = asked.endsInPeak === true && length > 64 ? { peak: length - 1, ...asked } : asked;
  // A drawer may hold a choice, such as a constant, so each member keeps one from element to element.
  const byRange = new Map<Bounds | undefined, Partial<Record<Scalar, ReturnType<typeof drawer>>>>();
  const fill = (part: Type, offset: number, within: Range | undefined): void => {
    if (isBounds(within)) {
      const drawers = byRange.get(within) ?? {};
      byRange.set(within, drawers);
      const write = (at: number, scalar: Scalar): void => {
        const draw = (drawers[scalar] ??= drawer(scalar, within, count, style));
        writeScalar(view, at, scalar, draw(Math.max(0, Math.floor((at - start) / stride))));
      };
      return eachLeaf(part, length, write, offset);
    }
    if (isStruct(part)) {
      const unknown = Object.keys(within).find((name) => !part.fields.some((field) => field.name === name));
      if (unknown !== undefined) throw new TypeError(`its range names ${unknown}, which is no member`);
      return part.fields.forEach((field, index) =>
        fill(field.type, offset + offsetOf(part, index), within[field.name]),
      );
    }
    if (typeof part === 'string') throw new TypeError(`a range of ${part} is [least, greatest]`);
    for (let index = 0; index < (partCount(part) ?? length); index++)
      fill(partType(part) as Type, offset + offsetOf(part, index), within);
  };
  fill(type, 0, range);
  if (length < longest + 2) return bytes;
  const end = bytes.slice(start + longest * stride, start + length * stride);
  repeat(bytes, start, longest * stride);
  bytes.set(end, start + (count - 2) * stride);
  return bytes;
}

function drawBlocks(blocks: BlockType, weights: number, size: number, { random, width }: Style): Uint8Array {
  const format = blockFormats[blocks];
  const count = Math.ceil(weights / format.elements);
  const drawn = randomBlocks(blocks, Math.min(count, format.elements === 1 ? period.elements : period.blocks), random, {
    exact: width !== undefined,
  });
  const bytes = new Uint8Array(size);
  bytes.set(drawn);
  repeat(bytes.subarray(0, count * format.bytes), 0, drawn.length);
  return bytes;
}

function givenBytes(description: BufferDescription, value: unknown): Uint8Array {
  const packed =
    value instanceof Uint8Array ? ({ _tag: 'Right', right: value } as const) : pack(typeOf(description), value);
  if (packed._tag === 'Left') throw new TypeError(`it got a wrong ${packed.left}`);
  const bytes = packed.right;
  if (!('length' in description) && blocksOf(description) === undefined) return bytes;
  const size = sizeOf('length' in description ? description : { ...description, values: bytes });
  if (bytes.length === size) return bytes;
  // Blocks need not end on a word, as the buffer must.
  if (bytes.length > size || size - bytes.length >= 4)
    throw new TypeError(`it takes ${size} bytes, and its values have ${bytes.length}`);
  const padded = new Uint8Array(size);
  padded.set(bytes);
  return padded;
}

function drawOne(description: BufferDescription, given: unknown, style: Asked): Uint8Array {
  const [type, size, blocks] = [typeOf(description), sizeOf(description), blocksOf(description)];
  const length = 'length' in description ? (description.length ?? 0) : 0;
  if (!Number.isSafeInteger(length) || length < 0) throw new TypeError('its length must be a whole number, 0 or more');
  const isSized = !isRuntimeSized(type) || (description as InputBuffer).length !== undefined;
  if (!isSized && (given ?? description.values) === undefined) throw new TypeError('it needs a length');
  const written = 'output' in description ? description.written : undefined;
  if (roleOf(description) === 'output' && written === undefined) return sentinels(size);
  const { values, range } = description;
  const value = given ?? (typeof values === 'function' ? values({ random: style.random }) : values);
  const bytes =
    value !== undefined
      ? givenBytes(description, value)
      : blocks === undefined
        ? drawTyped(type, size, range, style)
        : drawBlocks(blocks, length, size, style);
  if (written === undefined) return bytes;
  const marked = Uint8Array.from(bytes);
  const { start, stride, count } = elementsOf(type, bytes.length);
  for (const [from, to] of written) {
    if (!(from >= 0 && from <= to && to <= count))
      throw new TypeError(`elements ${from} to ${to} are not among its ${count}`);
    marked.set(sentinels((to - from) * stride), start + from * stride);
  }
  return marked;
}

/** Whether the laws choose its contents themselves, and so may simplify them. */
export const isDerived = (description: BufferDescription, given: unknown): boolean =>
  given === undefined && description.values === undefined && roleOf(description) !== 'output';

export const hasFloats = (description: BufferDescription): boolean =>
  containsType(typeOf(description), (part) => (isNumeric(part) || isAtomic(part)) && isFloat(scalarOf(part)));

/** The buffers and parameters whose scalars the laws draw one by one. */
export const drawnIn = (descriptions: BufferDescriptions, given: object = {}): [string, BufferDescription][] =>
  describedIn(descriptions).filter(
    ([name, each]) => isDerived(each, (given as Record<string, unknown>)[name]) && blocksOf(each) === undefined,
  );

/** How many scalars of parameters are drawn. */
export function countParameters(descriptions: BufferDescriptions, given?: object): number {
  let count = 0;
  for (const [, each] of drawnIn(descriptions, given))
    if (roleOf(each) === 'parameter') eachLeaf(typeOf(each), 0, () => void count++);
  return count;
}

export function drawInputs(
  descriptions: BufferDescriptions,
  { seed, width, repetitive = false, extreme, isBrief = false, endsInPeak, given = {} }: Filling,
): Bytes {
  const drawn = drawnIn(descriptions, given);
  const widened = drawn.filter(([, each]) => roleOf(each) !== 'parameter' && hasFloats(each));
  const [wide] = widened[seedFor(seed, 'wide') % widened.length] ?? [];
  const { distribution, target, mild = false, compared = [], identities = 0, nonFinite = {} } = extreme ?? {};
  const shared = randomFrom(seedFor(seed, 'shared'))();
  let place = 0;
  const identity = (): number | undefined => [undefined, 0, 1][Math.floor(identities / 3 ** place++) % 3];
  const entries = describedIn(descriptions).map(([name, description]): [string, Uint8Array] => {
    const own = width === undefined || name === wide ? width : Math.max(1, width - 11);
    const isBuffer = roleOf(description) !== 'parameter';
    const isTarget =
      typeof target === 'number' ? drawn[target % drawn.length]?.[0] === name : isBuffer || target === 'all';
    const style: Asked = {
      random: randomFrom(seedFor(seed, name)),
      width: own,
      // However sparse, a few dozen values stay, or the case would show nothing.
      density: Math.max(2 ** ((own ?? 1) - 1), 256 / sizeOf(description)),
      repetitive,
      isBrief,
      endsInPeak,
      distribution: isTarget ? distribution : undefined,
      mild,
      shared,
      compared,
      identity: isBuffer || identities === 0 ? undefined : identity,
      nonFinite: nonFinite !== true ? nonFinite[name] : isBuffer ? 'unranged' : undefined,
    };
    try {
      return [name, drawOne(description, given[name], style)];
    } catch (cause) {
      if (!(cause instanceof TypeError)) throw cause;
      throw new TypeError(`Cannot fill "${name}": ${cause.message}.`, { cause });
    }
  });
  return Object.fromEntries(entries);
}

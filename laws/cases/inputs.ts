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
import { fitsScalar, pack, writeScalar } from '../../src/types/pack.js';
import type { Float, Scalar, Type } from '../../src/types/type.js';
import { precisions } from '../bounds/precision.js';
import { eachLeaf, elementsOf, isFloat, viewOf } from '../compare/leaves.js';
import { below, type Random, randomFrom, seedFor } from '../random.js';

/** The bytes of each buffer and parameter. */
export type Bytes = Readonly<Record<string, Uint8Array>>;

export interface Filling {
  readonly seed: number;
  /**
   * Makes floats odd multiples of a power of two, so that sums of them can be exact and no term is zero. One buffer
   * gets this many bits and the others few. Below 1, each step also halves the share of its values that are not zero.
   */
  readonly width?: number | undefined;
  /** Keeps integers that have no range near zero, so that many are equal. */
  readonly repetitive?: boolean;
  /** Values or bytes that take the place of what a description says. */
  readonly given?: Readonly<Record<string, unknown>> | undefined;
}

/** Huge and negative as an f32 or an f16, and far past any index as an integer. */
export const sentinels = (size: number): Uint8Array =>
  new Uint8Array(new Uint16Array(Math.ceil(size / 2)).fill(0xf55a).buffer, 0, size);

/** Longer buffers repeat their start. The period is prime, so no stride or tile lines up with it. */
const period = { elements: 4194301, blocks: 131071 };

function repeat(bytes: Uint8Array, start: number, filled: number): void {
  for (let done = filled; done > 0 && start + done < bytes.length; done *= 2)
    bytes.copyWithin(start + done, start, start + done);
}

type Bounds = readonly [number, number];
const isBounds = (range: Range | undefined): range is Bounds | undefined => range === undefined || Array.isArray(range);

interface Style {
  readonly random: Random;
  readonly width: number | undefined;
  /** The share of values that are not zero. */
  readonly density: number;
  readonly repetitive: boolean;
}

function floatDrawer(scalar: Float, [least, greatest]: Bounds, { random, width, density }: Style): () => number {
  const { bits, leastNormal, round } = precisions[scalar];
  if (width === undefined || least === greatest)
    return () => {
      const value = round(least + random() * (greatest - least));
      return Math.abs(value) < leastNormal ? 0 : value;
    };
  const scale = Math.ceil(Math.log2(Math.max(-least, greatest)));
  const unit = 2 ** Math.min(scale - Math.min(bits, Math.max(1, width)), Math.floor(Math.log2(greatest - least)) - 1);
  const first = Math.ceil((least / unit - 1) / 2);
  const count = Math.ceil((greatest / unit - 1) / 2) - first;
  const isSparse = density < 1 && least <= 0 && greatest >= 0;
  return () => (isSparse && random() >= density ? 0 : (2 * (first + below(random, count)) + 1) * unit);
}

function drawer(scalar: Scalar, bounds: Bounds | undefined, style: Style): () => number | bigint {
  const { random, repetitive } = style;
  if (bounds !== undefined) {
    const fits = (end: number): boolean =>
      scalar === 'u64' ? Number.isSafeInteger(end) && end >= 0 : Number.isFinite(end) && fitsScalar(scalar, end);
    if (!(bounds[0] <= bounds[1] && bounds.every(fits)))
      throw new TypeError(`[${bounds.join(', ')}] is no range of ${scalar}`);
  }
  if (isFloat(scalar)) return floatDrawer(scalar, bounds ?? [-1, 1], style);
  if (scalar === 'u64' && bounds === undefined && !repetitive)
    return () => (BigInt(below(random, 2 ** 32)) << 32n) | BigInt(below(random, 2 ** 32));
  const span = repetitive ? 16 : 2 ** 32;
  const [least, greatest] = bounds ?? (scalar === 'i32' ? [-span / 2, span / 2 - 1] : [0, span - 1]);
  const draw = (): number => least + below(random, greatest - least + 1);
  return scalar === 'u64' ? () => BigInt(draw()) : draw;
}

function drawTyped(type: Type, size: number, range: Range | undefined, style: Style): Uint8Array {
  const bytes = new Uint8Array(size);
  const view = viewOf(bytes);
  const length = Math.min(period.elements, runtimeLength(type, size));
  const fill = (part: Type, offset: number, within: Range | undefined): void => {
    if (isBounds(within)) {
      const drawers: Partial<Record<Scalar, () => number | bigint>> = {};
      const write = (at: number, scalar: Scalar): void =>
        writeScalar(view, at, scalar, (drawers[scalar] ??= drawer(scalar, within, style))());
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
  if (length === period.elements) repeat(bytes, elementsOf(type, size).start, length * elementsOf(type, size).stride);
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

function drawOne(description: BufferDescription, given: unknown, style: Style): Uint8Array {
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

const holdsFloats = (type: Type): boolean =>
  containsType(type, (part) => (isNumeric(part) || isAtomic(part)) && isFloat(scalarOf(part)));

export function drawInputs(
  descriptions: BufferDescriptions,
  { seed, width, repetitive = false, given = {} }: Filling,
): Bytes {
  const described = describedIn(descriptions);
  const widened = described.filter(
    ([name, each]) =>
      isDerived(each, given[name]) &&
      roleOf(each) !== 'parameter' &&
      blocksOf(each) === undefined &&
      holdsFloats(typeOf(each)),
  );
  const [wide] = widened[seedFor(seed, 'wide') % widened.length] ?? [];
  const entries = described.map(([name, description]): [string, Uint8Array] => {
    const own = width === undefined || name === wide ? width : Math.max(1, width - 11);
    // However sparse, a few dozen values stay, or the case would show nothing.
    const density = Math.max(2 ** ((own ?? 1) - 1), 256 / sizeOf(description));
    try {
      return [
        name,
        drawOne(description, given[name], { random: randomFrom(seedFor(seed, name)), width: own, density, repetitive }),
      ];
    } catch (cause) {
      if (!(cause instanceof TypeError)) throw cause;
      throw new TypeError(`Cannot fill "${name}": ${cause.message}.`, { cause });
    }
  });
  return Object.fromEntries(entries);
}

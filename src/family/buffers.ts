/** A family's buffers and scalar parameters for one shape: their types, their lengths, and how the laws fill them. */
import { blockFormats, type BlockType } from '../formats/blocks.js';
import type { Host } from '../types/host.js';
import { byteSize, layoutOf, roundUp } from '../types/layout.js';
import { lengthOf } from '../types/pack.js';
import type { Type } from '../types/type.js';
import type { Expected } from './specification.js';

/** From the least value to the greatest, both included. A struct may give one for each member. */
export type Range = readonly [least: number, greatest: number] | { readonly [member: string]: Range };

/** What a function that draws values is given. */
export interface Draw {
  /** Uniform in [0, 1), and the same again for the same seed. */
  readonly random: () => number;
}

/** How a buffer or a parameter is filled. With none of these, integers lie anywhere, and floats in [-1, 1) or at any scale that the specification can take. */
export interface Contents {
  readonly range?: Range;
  /** A value of its type, its raw bytes, or a function that draws either. */
  readonly values?: Given | ((draw: Draw) => Given);
}

type Given = number | bigint | ArrayLike<unknown> | { readonly [member: string]: unknown };

interface Sized extends Contents {
  /** How many elements its run-time-sized array has. */
  readonly length?: number;
}

/** A buffer that the program only reads. */
export interface InputBuffer<T extends Type = Type> extends Sized {
  readonly input: T;
  /**
   * Fills it with valid blocks of a GGML type, such as `Q4_0` or `F16`. `length` then counts weights, and the
   * specification sees them decoded.
   */
  readonly blocks?: BlockType;
}

interface Written extends Sized {
  /** The length of a row, for the map of wrong outputs and for sampling along edges. */
  readonly columns?: number;
  /** Asks for more accuracy than the derived bound: each float within this many units in its last place. */
  readonly ulps?: number;
}

/** A buffer that the program fills. It starts as sentinels, so a missed write shows. */
export interface OutputBuffer<T extends Type = Type> extends Written {
  readonly output: T;
  /**
   * For an output with no specification: the elements, from and up to, that must be written. Only those get
   * sentinels, and the rest is filled like an input.
   */
  readonly written?: readonly (readonly [from: number, to: number])[];
}

/** A buffer that the program updates. */
export interface InoutBuffer<T extends Type = Type> extends Written {
  readonly inout: T;
}

/** A value that the program gets as it is, not in a buffer. */
export interface ScalarParameter<T extends Type = Type> extends Contents {
  readonly parameter: T;
}

/** One entry of a family's `buffers`. The key that holds its type says what it is for. */
export type BufferDescription = InputBuffer | OutputBuffer | InoutBuffer | ScalarParameter;

/** A family's buffers by name. One that is `undefined` is absent at that shape. */
export type BufferDescriptions = Readonly<Record<string, BufferDescription | undefined>>;

export type Role = 'input' | 'output' | 'inout' | 'parameter';

export type TypeOf<D> = D extends { readonly input: infer T extends Type }
  ? T
  : D extends { readonly output: infer T extends Type }
    ? T
    : D extends { readonly inout: infer T extends Type }
      ? T
      : D extends { readonly parameter: infer T extends Type }
        ? T
        : never;

type Decoded<D> = D extends undefined
  ? undefined
  : D extends { readonly blocks: string }
    ? Float32Array
    : Host<TypeOf<D>>;

type Writable<B> = {
  [K in keyof B]: [NonNullable<B[K]>] extends [InputBuffer | ScalarParameter] ? never : K;
}[keyof B];

/** What every buffer and parameter holds before the program runs. */
export type Inputs<B> = { readonly [K in keyof B]: Decoded<B[K]> };

/** What the outputs and inouts hold after it. */
export type Outputs<B> = { readonly [K in Writable<B>]: Decoded<B[K]> };

/** What they should hold. An array may be a function of the index, so that a large one can be sampled. */
export type ExpectedOutputs<B> = { readonly [K in Writable<B>]?: Expected<TypeOf<B[K]>> };

export const roleOf = (description: BufferDescription): Role =>
  'input' in description
    ? 'input'
    : 'output' in description
      ? 'output'
      : 'inout' in description
        ? 'inout'
        : 'parameter';

export const typeOf = (description: BufferDescription): Type =>
  (description as unknown as Record<Role, Type>)[roleOf(description)];

export const blocksOf = (description: BufferDescription): BlockType | undefined =>
  'input' in description ? description.blocks : undefined;

/** The descriptions that are present, in order. */
export const describedIn = (descriptions: BufferDescriptions): [string, BufferDescription][] =>
  Object.entries(descriptions).flatMap(([name, description]) =>
    description === undefined ? [] : [[name, description]],
  );

/** Those of the outputs and inouts. */
export const writableIn = (descriptions: BufferDescriptions): [string, BufferDescription][] =>
  describedIn(descriptions).filter(([, each]) => ['output', 'inout'].includes(roleOf(each)));

/** Its size in bytes. Without a `length`, that is the size of its `values`, if they are given outright. */
export function sizeOf(description: BufferDescription): number {
  const [type, blocks, { values }] = [typeOf(description), blocksOf(description), description];
  const length = 'length' in description ? description.length : undefined;
  const whole = (bytes: number): number => roundUp(bytes, layoutOf(type).runtimeStride || 1);
  if (length === undefined && values instanceof Uint8Array)
    return blocks === undefined ? values.length : whole(values.length);
  if (blocks === undefined) return byteSize(type, length ?? lengthOf(type, values));
  return whole(Math.ceil((length ?? 0) / blockFormats[blocks].elements) * blockFormats[blocks].bytes);
}

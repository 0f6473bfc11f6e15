/** The checks of arguments that no family can describe. They throw `GpuError`s, which `familyCall` gives a name and a line. */
import { blockSize, type BlockType, blockTypes } from '../../formats/index.js';
import { type ArrayType, type DeviceBuffer, type Float, gpuError, sameType, type Type } from '../../index.js';

/** A buffer of an array of `E`. */
export type DeviceArray<E extends Type = Type> = DeviceBuffer<ArrayType<E>>;
export type Floats = DeviceArray<'f32'>;
/** An input and an output. */
export type Operands = Readonly<Record<'x' | 'y', DeviceArray>>;

/** The choices of a flag in a shape. */
export const either = [false, true] as const;

/** Which part of an array a primitive takes. */
export interface Counted {
  /** How many elements to take, from the first. By default, all. */
  readonly length?: number;
}

export function refuse(why: string): never {
  throw gpuError('invalid-argument', `${why}.`);
}

/** For options that a shape is computed from, and that are not in it themselves. */
export function demandCounts(counts: Readonly<Record<string, number>>): void {
  for (const [name, count] of Object.entries(counts))
    if (!Number.isInteger(count) || count < 0)
      refuse(`${name} must be a whole number, 0 or more; got ${String(count)}`);
}

/** The type of a buffer's elements, which must be one of these. */
export function elementAmong<const E extends string>(name: string, { type }: DeviceArray, ...choices: E[]): E {
  if (choices.includes(type.element as E)) return type.element as E;
  return refuse(`${name} must be an array of ${choices.slice(0, -1).join(', ')} or ${choices.at(-1)}`);
}

export function commonElement({ x, y }: Operands): Type {
  return sameType(x.type.element, y.type.element) ? x.type.element : refuse('x and y must have elements of one type');
}

/** The number of tokens or sequences where the option for it is left out: one, unless the buffers suggest more. */
export function oneUnlessAmbiguous(option: string, ...room: number[]): 1 {
  const most = Math.floor(Math.min(...room));
  const noun = option === 'n' ? 'rows of x' : option;
  return most > 1 ? refuse(`the buffers have room for ${most} ${noun}. Say how many there are, with ${option}`) : 1;
}

/** How a matrix is stored: as its buffer's type says if that is an array of floats, and else as the option `weights` does. */
export function weightsOf(
  name: string,
  buffer: DeviceBuffer,
  given: BlockType | undefined,
  [rows, columns]: readonly [number, number],
): BlockType {
  const { element } = buffer.type as Partial<ArrayType>;
  const typed = (['F32', 'F16', 'BF16'] as const).find((type) => type.toLowerCase() === element);
  const weights = given ?? typed ?? refuse(`${name} is no array of floats, so weights must say what it holds`);
  if (!blockTypes.includes(weights)) refuse(`weights must be one of ${blockTypes.join(', ')}; got ${String(weights)}`);
  const { elements } = blockSize(weights);
  if (elements > 1 && columns % elements > 0)
    refuse(`a row of ${weights} must be a multiple of ${elements} long; got ${columns}`);
  if (weights !== (typed ?? weights))
    refuse(
      `weights is ${weights}, and ${name} is an array of ${element as string}. Pass raw blocks as an array of u32`,
    );
  if (rows * columns >= 2 ** 32) refuse(`${rows} by ${columns} weights are over the limit of 2^32`);
  return weights;
}

/** The least length from `columns` up that is whole blocks. */
export const wholeBlocks = (weights: BlockType, columns: number): number =>
  Math.ceil(columns / blockSize(weights).elements) * blockSize(weights).elements;

/** The type of weights that are plain floats; undefined for blocks. */
export const floatOf = (weights: BlockType): Float | undefined =>
  blockSize(weights).elements === 1 ? (weights.toLowerCase() as Float) : undefined;

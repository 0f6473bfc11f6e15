/** The element types that tensor files hold, and their conversion to the types that a GPU has. Nothing wraps or overflows. */
import { viewOf } from '../types/pack.js';
import { blockFormats, blockTypes, isBlockType } from './blocks.js';
import { decodeBlocks } from './decode.js';
import { FormatError } from './error.js';
import { float8 } from './float8.js';
import { rawBlocks, type Unit } from './ggml-types.js';

/** The array that holds values of each type. */
export interface ValueArrays {
  readonly f32: Float32Array<ArrayBuffer>;
  readonly i32: Int32Array<ArrayBuffer>;
  readonly u32: Uint32Array<ArrayBuffer>;
}

type Scalar = readonly [bytes: number, read: (view: DataView, at: number) => number | bigint];

const SCALARS = new Map<string, Scalar>([
  ['F64', [8, (view, at) => view.getFloat64(at, true)]],
  ['I64', [8, (view, at) => view.getBigInt64(at, true)]],
  ['U64', [8, (view, at) => view.getBigUint64(at, true)]],
  ['I32', [4, (view, at) => view.getInt32(at, true)]],
  ['U32', [4, (view, at) => view.getUint32(at, true)]],
  ['I16', [2, (view, at) => view.getInt16(at, true)]],
  ['U16', [2, (view, at) => view.getUint16(at, true)]],
  ['I8', [1, (view, at) => view.getInt8(at)]],
  ['U8', [1, (view, at) => view.getUint8(at)]],
  ['BOOL', [1, (view, at) => Math.min(view.getUint8(at), 1)]],
  ...Object.entries(float8).map(([name, valueOf]): [string, Scalar] => {
    const values = Float32Array.from({ length: 256 }, (_, byte) => valueOf(byte));
    return [name, [1, (view, at) => values[view.getUint8(at)] as number]];
  }),
]);

/** The types that have values, and not only bytes. */
export const readableTypes: readonly string[] = [...blockTypes, ...SCALARS.keys()];

/** The size of a type's blocks or scalars, if it is known. */
export function unitOf(type: string): Unit | undefined {
  if (isBlockType(type)) return blockFormats[type];
  const scalar = SCALARS.get(type);
  return scalar === undefined ? rawBlocks.get(type) : { elements: 1, bytes: scalar[0] };
}

/** Little-endian bytes as values. A float may round to f32; anything else must keep its value exactly. */
export function convert<T extends keyof ValueArrays>(
  type: string,
  bytes: Uint8Array,
  to: T,
  what: string,
): ValueArrays[T] {
  const decoded = isBlockType(type) ? decodeBlocks(type, bytes) : undefined;
  if (decoded !== undefined && to === 'f32') return decoded as ValueArrays[T];
  const view = viewOf(bytes);
  const [size, read] = SCALARS.get(type) ?? [1, () => NaN];
  const values = new { f32: Float32Array, i32: Int32Array, u32: Uint32Array }[to](
    decoded?.length ?? bytes.length / size,
  );
  const isFloat = type.startsWith('F') && to === 'f32';
  for (let index = 0; index < values.length; index++) {
    const value = decoded?.[index] ?? read(view, index * size);
    values[index] = Number(value);
    const stored = values[index] ?? NaN;
    const fits = isFloat
      ? Number.isFinite(stored) === Number.isFinite(value)
      : value === (typeof value === 'bigint' ? BigInt(stored) : stored);
    if (!fits) throw new FormatError(`${what} is ${type}, and its element ${index}, ${value}, does not fit ${to}.`);
  }
  return values as ValueArrays[T];
}

/** The `file:` and `bytes:` forms of a case file. Data whose layout disagrees with the buffer's is refused, not guessed at. */
import { eachLeaf, pathAt } from '../compare/leaves.js';
import { unitOf } from '../../src/formats/elements.js';
import { openTensors } from '../../src/formats/open.js';
import { showTensor, type Tensor } from '../../src/formats/tensor.js';
import { containsType, isArray, isStruct, showType } from '../../src/types/inspect.js';
import { byteSize, layoutOf, roundUp } from '../../src/types/layout.js';
import { fitsScalar, viewOf, writeScalar } from '../../src/types/pack.js';
import { isFloat } from '../../src/types/scalars.js';
import type { Scalar, Type } from '../../src/types/type.js';
import { orThrow } from '../target.js';
import { dimensionsOf } from './lazy.js';
import type { Field } from './field.js';
import type { Scope } from './values.js';

/** A form such as `random:1024`: the text after its name, and what it is to fill. */
export interface Request {
  readonly type: Type;
  readonly rest: string;
  readonly field: Field;
  readonly scope: Scope;
  /** A texture's shape as a tensor. */
  readonly image?: readonly number[] | undefined;
}

interface Filled {
  readonly values: Uint8Array;
}

/** The kinds of scalar in a type, and how many scalars it has with `length` run-time elements. */
export function scalarsIn(type: Type, length: number): { kinds: Scalar[]; count: number } {
  const kinds = new Set<Scalar>();
  let count = 0;
  eachLeaf(type, length, (_, scalar) => (kinds.add(scalar), count++));
  return { kinds: [...kinds], count };
}

/** Raw bytes. Packed data need not end where an element does, so zeros complete the last one. Plain floats must. */
export function raw(
  { type, field }: Request,
  bytes: Uint8Array,
  isPacked = !scalarsIn(type, 1).kinds.every(isFloat),
): Filled {
  const { size, runtimeStride } = layoutOf(type);
  if (runtimeStride === 0 ? bytes.length !== size : bytes.length < size)
    field.refuse(`${showType(type)} takes ${runtimeStride === 0 ? '' : 'at least '}${size} bytes, got ${bytes.length}`);
  const values = new Uint8Array(runtimeStride === 0 ? size : size + roundUp(bytes.length - size, runtimeStride));
  if (values.length > bytes.length && !isPacked)
    field.refuse(`${bytes.length} bytes are not whole elements of ${showType(type)}, which take ${runtimeStride} each`);
  values.set(bytes);
  return { values };
}

/** `#` comes before a tensor's name, and may also be part of that name or of the file's. These are all the ways to read it. */
export const readingsOf = (written: string): { path: string; name?: string }[] => [
  ...Array.from(written.matchAll(/#/g), ({ index }) => ({
    path: written.slice(0, index),
    name: written.slice(index + 1),
  })),
  { path: written },
];

function locate({ rest, field, scope }: Request): { path: string; name?: string } {
  if (rest === '') field.expected('a path after the colon', rest);
  const [first = { path: rest }, second] = readingsOf(rest).filter(({ path }) => scope.files.has(path));
  if (second !== undefined)
    field.refuse(`both ${first.path} and ${second.path} are files, so "#" is ambiguous: rename one`);
  return first;
}

const isQuantised = ({ type }: Tensor): boolean => (unitOf(type)?.elements ?? 1) > 1;

/** The element of a buffer's array, or else its whole type. */
function elementOf(type: Type): Type {
  const [only, other] = isStruct(type) ? type.fields : [];
  return only !== undefined && other === undefined ? elementOf(only.type) : isArray(type) ? type.element : type;
}

/** How many values lie in a row, a plane and so on, up to the whole. */
const stridesOf = (shape: readonly number[]): number[] =>
  shape.map((_, axis) => shape.slice(-1 - axis).reduce((product, size) => product * size, 1));

/** Each of a tensor's rows, planes and so on must be whole elements, or one of an element's own parts. */
function assertRows({ type, field, image }: Request, tensor: Tensor, element: readonly number[], remedy: string): void {
  const [own, parts] = [stridesOf(tensor.shape.filter((size) => size !== 1)), stridesOf(image ?? element)];
  const count = parts.at(-1) ?? 1;
  // Rows may also divide a flat element, as a 2x2 matrix does a vec4.
  if (parts.length === 1 && own.includes(count)) return;
  if (own.slice(0, -1).every((stride) => stride % count === 0 || parts.includes(stride))) return;
  const wanted =
    image === undefined
      ? `each element of ${showType(type)} takes ${element.join('x')} values`
      : `the texture's ${['texels', 'height, width', 'layers, height, width'][image.length - 2]} and channels are ${image.join('x')}`;
  field.refuse(`the rows of ${showTensor(tensor)} do not match: ${wanted}. ${remedy}`);
}

/** A tensor's values go to the type's scalars in order, so `array<vec3<f32>>` takes three for each element. */
export async function fromTensor(request: Request): Promise<Filled> {
  const { type, field, scope } = request;
  const { path, name } = locate(request);
  const tensor = orThrow((await scope.files.tensors(path)).tensor(name));
  const { kinds, count: withOne } = scalarsIn(type, 1);
  const [scalar = 'f32'] = kinds;
  if (isQuantised(tensor) && (kinds.length > 1 || !isFloat(scalar)))
    return raw(request, orThrow(await tensor.bytes()()), true);
  if (kinds.length > 1)
    field.refuse(`a tensor cannot fill ${showType(type)}, which mixes ${kinds.join(' and ')}: use "bytes:"`);
  const total = tensor.shape.reduce((product, size) => product * size, 1);
  const fixed = scalarsIn(type, 0).count;
  const length = withOne === fixed ? 0 : Math.max(0, Math.floor((total - fixed) / (withOne - fixed)));
  if (fixed + length * (withOne - fixed) !== total)
    field.refuse(`the file's ${total} values do not make up ${showType(type)}`);
  const element = elementOf(type);
  const dimensions = containsType(element, isStruct) ? [scalarsIn(element, length).count] : dimensionsOf(element);
  const remedy = 'Transpose or pad the tensor or, if its values are in the right order, save it flat';
  assertRows(request, tensor, dimensions, remedy);
  const numbers = orThrow(await tensor.values(scalar === 'u32' || scalar === 'i32' ? scalar : 'f32')());
  const values = new Uint8Array(byteSize(type, length));
  const view = viewOf(values);
  let next = 0;
  eachLeaf(type, length, (offset) => {
    const number = numbers[next++] as number;
    if (!fitsScalar(scalar, number))
      field.refuse(`the file's value for ${pathAt(type, offset)}, ${number}, does not fit ${scalar}`);
    writeScalar(view, offset, scalar, number);
  });
  return { values };
}

async function bytesOfTensor(request: Request, tensor: Tensor): Promise<Filled> {
  const { type, field } = request;
  const { kinds } = scalarsIn(type, 1);
  const bytes = orThrow(await tensor.bytes()());
  const size = unitOf(tensor.type)?.bytes ?? 1;
  if (isQuantised(tensor) || size === 1) return raw(request, bytes, isQuantised(tensor) || undefined);
  const isSameScalar = kinds.every((scalar) => scalar.toUpperCase() === tensor.type);
  if (!isSameScalar && kinds.length === 1 && kinds.every(isFloat))
    field.refuse(`the bytes of ${showTensor(tensor)} are not ${kinds.join()} values. "file:" converts them`);
  const element = elementOf(type);
  const { size: elementSize, align, runtimeStride } = layoutOf(element);
  // Bytes hold the padding too, so an element is rows of a vector's aligned size, or else one row.
  const count = roundUp(elementSize, align) / size;
  const columns = containsType(element, isStruct) ? [] : dimensionsOf(element).slice(0, -1);
  const padded = [...columns, count / (stridesOf(columns).at(-1) ?? 1)];
  if (isSameScalar && runtimeStride === 0)
    assertRows(request, tensor, padded, 'That counts padding, which "file:" adds');
  return raw(request, bytes);
}

/** A file of tensors gives a tensor's bytes, never its header. Any other file gives all of its own. */
export async function fromBytes(request: Request): Promise<Filled> {
  const { files } = request.scope;
  const { path, name } = locate(request);
  if (name !== undefined || /\.(np[yz]|gguf|safetensors(\.index\.json)?)$/i.test(path))
    return bytesOfTensor(request, orThrow((await files.tensors(path)).tensor(name)));
  const bytes = await files.bytes(path);
  const read = (offset: number, length: number): Promise<Uint8Array> =>
    Promise.resolve(bytes.subarray(offset, offset + length));
  const opened = await openTensors({ name: path, size: bytes.length, read })();
  return opened._tag === 'Left' ? raw(request, bytes) : bytesOfTensor(request, orThrow(opened.right.tensor()));
}

/** What a case file puts in a buffer, as the description from which the laws fill it. */
import { drawInputs } from '../cases/inputs.js';
import { eachLeaf } from '../compare/leaves.js';
import type { Draw, InputBuffer } from '../../src/family/buffers.js';
import { blockFormats, blockTypes, isBlockType } from '../../src/formats/blocks.js';
import { orInvalid } from '../../src/gpu/device/buffer.js';
import { isRuntimeSized, isStruct, leafOf, partCount, showType } from '../../src/types/inspect.js';
import { byteSize, layoutOf, runtimeLength } from '../../src/types/layout.js';
import { fitsScalar, pack, viewOf, writeScalar } from '../../src/types/pack.js';
import type { Type } from '../../src/types/type.js';
import { lazyValueOf } from './lazy.js';
import { noSuch, type Placed } from './field.js';
import { fromBytes, fromTensor, raw, type Request, scalarsIn } from './tensors.js';
import { hostValueOf, membersOf, rangeOf, scalarOf, type Scope, zerosOf } from './values.js';

export type Contents = Omit<InputBuffer, 'input'>;

const largest = 2 ** 31;

const partsOf = ({ rest }: Request): string[] => (rest === '' ? [] : rest.split(':'));

/** The count of run-time elements. A type of fixed size needs none, and may be given its own. */
function lengthFor({ type, field, scope }: Request, counts: readonly string[]): number {
  const [written, extra] = counts;
  if (extra !== undefined) field.refuse(`cannot make sense of ":${extra}"`);
  const count = written === undefined ? undefined : scope.count({ value: written, field });
  if (!isRuntimeSized(type)) {
    const own = isStruct(type) ? 1 : Math.max(1, partCount(type) ?? 1);
    return (count ?? own) === own ? 0 : field.refuse(`${showType(type)} has ${own} elements, not ${count}`);
  }
  if (count === undefined) return field.refuse(`${showType(type)} needs a count of elements, as in "zeros:64"`);
  return byteSize(type, count) <= largest ? count : field.refuse(`${count} elements take more than ${largest} bytes`);
}

const forms: Readonly<Record<string, (request: Request) => Contents | Promise<Contents>>> = {
  zeros: (request) => ({ values: new Uint8Array(byteSize(request.type, lengthFor(request, partsOf(request)))) }),
  fill: (request) => {
    const { type, field, scope } = request;
    const parts = partsOf(request);
    const value = parts.splice(parts.at(-2) === 'bits' ? -2 : -1).join(':');
    const length = lengthFor(request, parts);
    const numbers = new Map(
      scalarsIn(type, 1).kinds.map((scalar) => [scalar, scalarOf(scalar, { value, field }, scope)]),
    );
    const values = new Uint8Array(byteSize(type, length));
    const view = viewOf(values);
    eachLeaf(type, length, (offset, scalar) => writeScalar(view, offset, scalar, numbers.get(scalar) ?? 0));
    return { values };
  },
  random: (request) => {
    const { type, field, scope } = request;
    const parts = partsOf(request);
    const range = parts.at(-1)?.includes('..') === true ? rangeOf(parts.pop() as string, field, scope) : undefined;
    const length = lengthFor(request, parts);
    if (range === undefined) return { length };
    const misfit = scalarsIn(type, 1).kinds.find((scalar) => !range.every((end) => fitsScalar(scalar, end)));
    return misfit === undefined ? { length, range } : field.refuse(`${range.join('..')} is no range of ${misfit}`);
  },
  blocks: (request) => {
    const { type, field, scope } = request;
    const [written = '', count, extra] = partsOf(request);
    const blocks = written.toUpperCase();
    if (!isBlockType(blocks)) return field.refuse(noSuch('block type', written, blockTypes));
    if (count === undefined || extra !== undefined)
      field.expected('a type and a count of weights, as in "blocks:Q4_0:4096"', request.rest);
    if (layoutOf(type).size > 0 || !isRuntimeSized(type))
      field.refuse(`blocks need a run-time-sized array, not ${showType(type)}`);
    const length = scope.count({ value: count, field });
    const { elements, bytes } = blockFormats[blocks];
    if (length % elements !== 0) field.refuse(`${length} weights are not whole ${blocks} blocks of ${elements}`);
    return (length / elements) * bytes <= largest
      ? { blocks, length }
      : field.refuse(`${length} weights take more than ${largest} bytes`);
  },
  file: fromTensor,
  bytes: fromBytes,
  hex: (request) => {
    const digits = request.rest.replace(/\s/g, '');
    if (digits.length % 2 !== 0 || /[^\da-f]/i.test(digits))
      request.field.expected('pairs of hexadecimal digits', request.rest);
    const bytes = Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16));
    return raw(request, bytes);
  },
};

/** The contents that a form gives, unless the value is not one. A scalar's text may be a formula instead. */
function fromForm(value: unknown, request: Omit<Request, 'rest'>): Contents | Promise<Contents> | undefined {
  if (typeof value !== 'string') return undefined;
  const [, name = '', rest = ''] = /^\s*([^:]*?)\s*(?::\s*(.*?)\s*)?$/s.exec(value) ?? [];
  const form = Object.hasOwn(forms, name) ? forms[name] : undefined;
  if (form !== undefined) return form({ ...request, rest });
  return leafOf(request.type) === undefined
    ? request.field.refuse(noSuch('way to fill a buffer called', name, Object.keys(forms)))
    : undefined;
}

export const bytesFor = (type: Type, contents: Contents, seed: number): Uint8Array =>
  drawInputs({ buffer: { input: type, ...contents } }, { seed })['buffer'] as Uint8Array;

const packed = (type: Type, value: unknown): Uint8Array => orInvalid(pack(type, value), 'Cannot fill a buffer');

/** A struct's own members may each be a form. */
export async function contentsOf(
  type: Type,
  placed: Placed,
  scope: Scope,
  image?: Request['image'],
): Promise<Contents> {
  const whole = await fromForm(placed.value, { type, field: placed.field, scope, image });
  if (whole !== undefined) return whole;
  if (!isStruct(type)) return { values: packed(type, hostValueOf(type, placed, scope)) };
  const given = membersOf(type, placed);
  const members: [name: string, type: Type, contents: Contents][] = [];
  for (const { name, type: inner } of type.fields) {
    const member = given.get(name);
    const contents = member && (await contentsOf(inner, member, scope));
    members.push([name, inner, contents ?? { values: packed(inner, zerosOf(inner)) }]);
  }
  const values = ({ random }: Draw): Uint8Array => {
    const drawn = members.map(([name, inner, contents]) => [
      name,
      lazyValueOf(inner, bytesFor(inner, contents, random() * 2 ** 32)),
    ]);
    return packed(type, Object.fromEntries(drawn));
  };
  const first = values({ random: () => 0 });
  if (members.every(([, , contents]) => contents.values instanceof Uint8Array)) return { values: first };
  return { values, length: runtimeLength(type, first.length) };
}

/**
 * A case's buffers, textures and samplers, matched with a shader's bindings. A texture is kept as a buffer of
 * its channels' values, so that the laws fill and compare it like any other, and is copied in and out around a dispatch.
 */
import { decodeChannel, encodeChannel } from '../../interpreters/cpu/compile/memory/texels.js';
import { viewOf } from '../compare/leaves.js';
import { sizeOf } from '../../src/family/buffers.js';
import { defer } from '../../src/free/free.js';
import type { DeviceBuffer } from '../../src/gpu/device/buffer.js';
import type { TextureDescription } from '../../src/gpu/command.js';
import type { Device } from '../../src/gpu/device/device.js';
import type { Gpu } from '../../src/gpu/program.js';
import type { DeviceTexture } from '../../src/gpu/device/texture.js';
import type { BindingSlot, TextureSlot } from '../../src/ir/kernel.js';
import {
  type Sampler,
  texelOf,
  type TextureFormat,
  textureFormats,
  texelSize,
} from '../../src/ir/operations/texture.js';
import { isRuntimeSized, showType } from '../../src/types/inspect.js';
import { byteSize } from '../../src/types/layout.js';
import { array, type Type } from '../../src/types/type.js';
import { type Contents, contentsOf } from './contents.js';
import { type Field, isRecord, matchName, type Placed } from './field.js';
import type { Scope } from './values.js';

export interface DataResource {
  readonly type: Type;
  readonly contents: Contents;
  readonly writable: boolean;
  readonly texture?: Pick<TextureDescription, 'width' | 'height' | 'format'>;
}

export type Resource = DataResource | { readonly sampler: Sampler };

/** The fields of a texture or a sampler. */
function fieldsOf({ value, field }: Placed, names: readonly string[]): (name: string) => Placed {
  if (!isRecord(value)) return field.expected(`an object with ${names.join(', ')}`, value);
  for (const key of Object.keys(value)) matchName(field, 'field', key, names);
  return (name) => ({ value: value[name], field: field.at(name) });
}

const oneOf = <A extends string>({ value, field }: Placed, choices: readonly [A, ...A[]]): A =>
  value === undefined
    ? choices[0]
    : (choices.find((choice) => choice === value) ?? field.expected(choices.join(' or '), value));

/** What a format's channels can hold, where that is less than random values would span. */
function channelRange(format: TextureFormat): [number, number] | undefined {
  const { encoding, bytes } = textureFormats[format];
  const span = 2 ** (8 * bytes);
  return encoding === 'unorm'
    ? [0, 1]
    : encoding === 'uint'
      ? [0, span - 1]
      : encoding === 'sint'
        ? [-span / 2, span / 2 - 1]
        : undefined;
}

/** The shape of a texture as a tensor. */
export const imageOf = ({ height, width, format }: Texture): number[] => [
  height,
  width,
  textureFormats[format].channels,
];

async function textureOf(slot: TextureSlot, placed: Placed, scope: Scope): Promise<DataResource> {
  const field = fieldsOf(placed, ['width', 'height', 'format', 'texels']);
  const [width, height] = [scope.count(field('width')), scope.count(field('height'))];
  if (width * height < 1 || width * height > 2 ** 26) placed.field.refuse(`a texture cannot be ${width} by ${height}`);
  const fitting = (Object.keys(textureFormats) as TextureFormat[]).filter((name) => texelOf(name) === slot.texel);
  const format = oneOf(field('format'), slot.format === undefined ? (fitting as [TextureFormat]) : [slot.format]);
  const type = array(slot.texel, width * height * textureFormats[format].channels);
  const { value = 'zeros', field: where } = field('texels');
  const contents = await contentsOf(
    type,
    { value: Array.isArray(value) ? value.flat(2) : value, field: where },
    scope,
    imageOf({ width, height, format }),
  );
  const range = contents.range ?? channelRange(format);
  const writable = slot.access !== 'read';
  return {
    type,
    contents: range === undefined ? contents : { ...contents, range },
    writable,
    texture: { width, height, format },
  };
}

/** `buffers` is where a binding that the case leaves out would have been. */
export async function resourceOf(
  slot: BindingSlot,
  given: Placed | undefined,
  buffers: Field,
  scope: Scope,
): Promise<Resource> {
  const absent = buffers.at(slot.name);
  if (slot.space === 'texture') return textureOf(slot, given ?? { value: undefined, field: absent }, scope);
  if (slot.space === 'sampler') {
    const field = fieldsOf(given ?? { value: {}, field: absent }, ['filter', 'address']);
    const address = oneOf(field('address'), ['clamp-to-edge', 'repeat', 'mirror-repeat']);
    return { sampler: { filter: oneOf(field('filter'), ['nearest', 'linear']), address } };
  }
  const { type } = slot;
  if (given === undefined && isRuntimeSized(type))
    absent.refuse(
      `this is missing, and ${showType(type)} has no size of its own: give values, or a form such as "zeros:64"`,
    );
  const contents = await contentsOf(type, given ?? { value: 'zeros', field: absent }, scope);
  if (given !== undefined && sizeOf({ input: type, ...contents }) < byteSize(type, 1))
    given.field.refuse('a binding cannot be empty: give it one element or more');
  return { type, contents, writable: slot.access !== 'read' };
}

type Texture = NonNullable<DataResource['texture']>;

export const textureFrom = (device: Device, channels: DeviceBuffer, description: Texture): Gpu<DeviceTexture> =>
  defer(function* () {
    const { width, height, format } = description;
    const layout = textureFormats[format];
    const bytes = new Uint8Array(width * height * texelSize(format));
    const view = viewOf(bytes);
    ((yield* channels.read()) as Float32Array).forEach((value, index) =>
      encodeChannel(layout, view, index * layout.bytes, value),
    );
    const texture = yield* device.texture(description);
    yield* texture.writeBytes(bytes);
    return texture;
  });

export const copyBack = (texture: DeviceTexture, channels: DeviceBuffer): Gpu<void> =>
  defer(function* () {
    const layout = textureFormats[texture.handle.format];
    const view = viewOf(yield* texture.readBytes());
    yield* channels.write(
      Array.from({ length: channels.length }, (_, index) => decodeChannel(layout, view, index * layout.bytes)),
    );
  });

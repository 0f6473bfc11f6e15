/**
 * A case's buffers, textures and samplers, matched with a shader's bindings. A texture is kept as a buffer of
 * its channels' values, so that the laws fill and compare it like any other, and is copied in and out around a dispatch.
 */
import { decodeChannel, encodeChannel } from '../../interpreters/cpu/compile/memory/texels.js';
import { sizeOf } from '../../src/family/buffers.js';
import { defer } from '../../src/free/free.js';
import type { DeviceBuffer } from '../../src/gpu/device/buffer.js';
import type { TextureDescription } from '../../src/gpu/command.js';
import type { Device } from '../../src/gpu/device/device.js';
import type { Gpu } from '../../src/gpu/program.js';
import type { DeviceTexture } from '../../src/gpu/device/texture.js';
import {
  samplerChoices,
  samplerFields,
  samplerMisfit,
  shapeFault,
  textureMisfit,
} from '../../src/gpu/executor/textures.js';
import type { BindingSlot, SamplerSlot, TextureSlot } from '../../src/ir/kernel.js';
import type { MipLevel, Sampler, TextureFormat } from '../../src/ir/operations/texture.js';
import {
  isDepthFormat,
  levelsOf,
  texelCount,
  textureBytes,
  textureFormats,
  textureFor,
  texelOf,
} from '../../src/ir/operations/texture.js';
import { isRuntimeSized, showType } from '../../src/types/inspect.js';
import { byteSize } from '../../src/types/layout.js';
import { viewOf } from '../../src/types/pack.js';
import { array, type Type } from '../../src/types/type.js';
import { type Contents, contentsOf } from './contents.js';
import { type Field, matchName, type Placed } from './field.js';
import { isRecord } from '../../src/formats/json.js';
import type { Scope } from './values.js';

export interface DataResource {
  readonly type: Type;
  readonly contents: Contents;
  readonly writable: boolean;
  readonly texture?: TextureDescription;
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
  if (encoding === 'unorm' || isDepthFormat(format)) return [0, 1];
  return encoding === 'uint' ? [0, span - 1] : encoding === 'sint' ? [-span / 2, span / 2 - 1] : undefined;
}

/** The shape of a texture as a tensor. Mip levels differ in shape, so with those it is a list of texels. */
export function imageOf(texture: TextureDescription): number[] {
  const [levels, { channels }] = [levelsOf(texture), textureFormats[texture.format]];
  const [{ planes, height, width }] = levels as [MipLevel];
  return levels.length > 1
    ? [texelCount(texture), channels]
    : [...(planes > 1 ? [planes] : []), height, width, channels];
}

function descriptionOf(slot: TextureSlot, field: (name: string) => Placed, scope: Scope): TextureDescription {
  const fitting = (Object.keys(textureFormats) as TextureFormat[]).filter((name) =>
    slot.depth === true ? isDepthFormat(name) : texelOf(name) === slot.texel,
  );
  const format = oneOf(field('format'), slot.format === undefined ? (fitting as [TextureFormat]) : [slot.format]);
  const given = (name: string): boolean => field(name).value !== undefined;
  const height = slot.dimension === '1d' && !given('height') ? 1 : scope.count(field('height'));
  const counts = ['depthOrArrayLayers', 'mipLevelCount']
    .filter(given)
    .map((name) => [name, scope.count(field(name))] as const);
  return { ...textureFor(slot, scope.count(field('width')), height, format), ...Object.fromEntries(counts) };
}

async function textureOf(slot: TextureSlot, placed: Placed, scope: Scope): Promise<DataResource> {
  const field = fieldsOf(placed, ['width', 'height', 'depthOrArrayLayers', 'mipLevelCount', 'format', 'texels']);
  const texture = descriptionOf(slot, field, scope);
  const { width, height, depthOrArrayLayers: depth = 1, format } = texture;
  if (width * height * depth < 1 || width * height * depth > 2 ** 26)
    placed.field.refuse(`a texture cannot be ${[width, height, ...(depth === 1 ? [] : [depth])].join(' by ')}`);
  if (texture.mipLevelCount === 0) field('mipLevelCount').field.expected('1 or more', 0);
  const [fault, needs] = [shapeFault(texture), textureMisfit(slot, texture)];
  if (fault !== undefined) placed.field.refuse(fault.charAt(0).toLowerCase() + fault.slice(1));
  if (needs !== undefined) placed.field.refuse(`the shader needs ${needs}`);
  const type = array(slot.texel, texelCount(texture) * textureFormats[format].channels);
  const { value = 'zeros', field: where } = field('texels');
  const texels = { value: Array.isArray(value) ? value.flat(4) : value, field: where };
  const contents = await contentsOf(type, texels, scope, imageOf(texture));
  const range = contents.range ?? channelRange(format);
  return { type, contents: { ...contents, ...(range && { range }) }, writable: slot.access !== 'read', texture };
}

function samplerOf(slot: SamplerSlot, placed: Placed): Sampler {
  const field = fieldsOf(placed, samplerFields);
  const choices: Partial<Record<string, readonly string[]>> = samplerChoices;
  const given = samplerFields
    .filter((name) => field(name).value !== undefined)
    .map(
      (name) => [name, name in choices ? oneOf(field(name), choices[name] as [string]) : field(name).value] as const,
    );
  const sampler: Sampler = { filter: 'nearest', address: 'clamp-to-edge', ...Object.fromEntries(given) };
  const needs = samplerMisfit(slot, sampler);
  return needs === undefined ? sampler : placed.field.refuse(`the shader needs ${needs}`);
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
  if (slot.space === 'sampler') return { sampler: samplerOf(slot, given ?? { value: {}, field: absent }) };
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

export const textureFrom = (
  device: Device,
  channels: DeviceBuffer,
  description: TextureDescription,
): Gpu<DeviceTexture> =>
  defer(function* () {
    const layout = textureFormats[description.format];
    const bytes = new Uint8Array(textureBytes(description));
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

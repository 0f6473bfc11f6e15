/**
 * Textures, emulated over rows of texels in a buffer. A module is printed for one format of each texture and one
 * setting of each sampler, so nothing is decoded at run time. Loads clamp to the edge, and stores outside are dropped.
 * Every texture has one mip level, which every level therefore names.
 */
import { gpuError } from '../../../src/gpu/error.js';
import { Arithmetic, literal } from '../../../src/ir/meaning/arithmetic.js';
import { isReadOnly, type TextureSlot } from '../../../src/ir/kernel.js';
import type { Operator } from '../../../src/ir/operations/operators.js';
import type { Id, TextureLoad, TextureSample, TextureSize, TextureStore } from '../../../src/ir/statement.js';
import type { Sampler, TexelLayout, TextureDescription, TextureFormat } from '../../../src/ir/operations/texture.js';
import {
  isCube,
  isStorageFormat,
  sidesOf,
  texelSize,
  textureFormats,
  textureTypeName,
  texelOf,
} from '../../../src/ir/operations/texture.js';
import { numericOf, range } from '../../../src/types/inspect.js';
import { scalarInfo } from '../../../src/types/scalars.js';
import type { Scalar } from '../../../src/types/type.js';
import type { Operand } from '../code.js';
import { type Address, load, store } from './memory.js';
import { applyOperator } from '../arithmetic/operators.js';
import type { Parameter } from '../parameters.js';
import type { Printer } from '../printer.js';
import { readParameter } from './storage.js';
import { both, type Leaf, nth, type Value } from '../values.js';

/** Refuses a texture that no module can be printed for. */
export function assertEmulated({
  format,
  mipLevelCount = 1,
}: Pick<TextureDescription, 'format' | 'mipLevelCount'>): void {
  const isKnown = (isStorageFormat(format) && format !== 'bgra8unorm') || format === 'depth32float';
  const lacking = mipLevelCount > 1 ? 'mip levels' : isKnown ? undefined : `the format ${format}`;
  if (lacking !== undefined)
    throw gpuError('unsupported', `CUDA has no textures with ${lacking}. Use WebGPU or the evaluator.`);
}

const slotOf = (printer: Printer, texture: Id): TextureSlot => printer.bound(texture).binding as TextureSlot;

/** Its width, its height and, unless it is a plain 2D texture, its number of planes. */
function extentOf(printer: Printer, texture: Id): Value {
  const extent = printer.bound(texture).passing.extent as Parameter;
  return range(extent.size / 4).map((axis) => readParameter(printer.code, extent, 32, 4 * axis));
}

export function printTextureSize({ texture, of }: TextureSize, printer: Printer): Value {
  const [slot, extent] = [slotOf(printer, texture), extentOf(printer, texture)];
  if (of === undefined) return extent.slice(0, sidesOf(slot));
  if (of === 'levels') return [printer.scalars.constant('u32', 1)];
  return [isCube(slot) ? new Arithmetic(printer.scalars, 'u32').do('div', nth(extent, 2), literal(6)) : nth(extent, 2)];
}

function formatOf(printer: Printer, texture: Id): TextureFormat {
  const format = printer.bound(texture).specific as TextureFormat;
  assertEmulated({ format });
  return format;
}

/** A texel as whole words, or as halves if it has f16 channels. */
function leavesOfTexel(format: TextureFormat): Leaf[] {
  const { bytes, encoding } = textureFormats[format];
  const scalar = bytes === 4 ? texelOf(format) : encoding === 'float' ? 'f16' : 'u32';
  const size = scalarInfo[scalar].size;
  return range(texelSize(format) / size).map((index) => ({ scalar, offset: index * size }));
}

function texelAt(printer: Printer, texture: Id, position: Value): Address {
  const { code, integers } = printer;
  const { binding, passing } = printer.bound(texture);
  const size = texelSize(formatOf(printer, texture));
  const extent = extentOf(printer, texture);
  const index = position.reduceRight((outer, each, axis) => integers.add(integers.mul(outer, nth(extent, axis)), each));
  const start = readParameter(code, passing.address as Parameter, 64);
  const base = code.pure('b64', 'mad.wide.u32', index, `${size}`, start);
  return {
    space: 'global',
    base,
    offset: 0,
    align: size,
    readOnly: isReadOnly(binding) && printer.early === undefined,
  };
}

const byteOperators: Record<Exclude<TexelLayout['encoding'], 'float'>, { unpack: Operator; pack: Operator }> = {
  unorm: { unpack: 'unpack4x8unorm', pack: 'pack4x8unorm' },
  snorm: { unpack: 'unpack4x8snorm', pack: 'pack4x8snorm' },
  uint: { unpack: 'unpack4xU8', pack: 'pack4xU8Clamp' },
  sint: { unpack: 'unpack4xI8', pack: 'pack4xI8Clamp' },
};

function decode({ scalars, code }: Printer, format: TextureFormat, stored: Value): Value {
  const { bytes, encoding } = textureFormats[format];
  const scalar: Scalar = texelOf(format);
  if (bytes === 4) return range(4).map((channel) => stored[channel] ?? scalars.constant(scalar, channel === 3 ? 1 : 0));
  if (encoding === 'float') return stored.map((half) => scalars.primitive('convert', 'f16', [half], 'f32'));
  if (bytes === 1)
    return applyOperator(scalars, byteOperators[encoding].unpack, [stored], ['u32'], numericOf(scalar, 4));
  const extract = `bfe.${encoding === 'sint' ? 's32' : 'u32'}`;
  return stored.flatMap((word) => ['0', '16'].map((from) => code.pure('b32', extract, word, from, '16')));
}

function encode({ scalars, code }: Printer, format: TextureFormat, texel: Value): Value {
  const { bytes, channels, encoding } = textureFormats[format];
  const scalar: Scalar = texelOf(format);
  if (bytes === 4) return texel.slice(0, channels);
  if (encoding === 'float') return texel.map((single) => scalars.primitive('convert', 'f32', [single], 'f16'));
  if (bytes === 1) return applyOperator(scalars, byteOperators[encoding].pack, [texel], [numericOf(scalar, 4)], 'u32');
  const [low, high] = encoding === 'sint' ? [-32768, 32767] : [0, 65535];
  const fields = texel.map((channel) => new Arithmetic(scalars, scalar).clamp(channel, literal(low), literal(high)));
  return [0, 2].map((first) => code.pure('b32', 'bfi.b32', nth(fields, first + 1), nth(fields, first), '16', '16'));
}

function fetch(printer: Printer, texture: Id, coordinates: Value): Value {
  const format = formatOf(printer, texture);
  const stored = load(printer.code, texelAt(printer, texture, coordinates), leavesOfTexel(format));
  const texel = decode(printer, format, stored);
  return slotOf(printer, texture).depth === true ? texel.slice(0, 1) : texel;
}

/** The coordinates, and then the layer or the sample if there is one. */
const positionOf = (printer: Printer, coordinates: Id, plane: Id | undefined): Value => [
  ...printer.value(coordinates),
  ...(plane === undefined ? [] : printer.value(plane)),
];

export function printTextureLoad({ texture, coordinates, layer, sample }: TextureLoad, printer: Printer): Value {
  const { code, integers } = printer;
  const extent = extentOf(printer, texture);
  const clamped = positionOf(printer, coordinates, layer ?? sample).map((each, axis) =>
    code.pure('b32', 'min.u32', each, integers.sub(nth(extent, axis), '1')),
  );
  return fetch(printer, texture, clamped);
}

export function printTextureStore({ texture, coordinates, layer, value }: TextureStore, printer: Printer): void {
  const { code } = printer;
  const [format, extent] = [formatOf(printer, texture), extentOf(printer, texture)];
  const point = positionOf(printer, coordinates, layer);
  const guard = point
    .map((each, axis) => code.pure('pred', 'setp.lt.u32', each, nth(extent, axis)))
    .reduce((a, b) => both(code, a, b));
  const address = { ...texelAt(printer, texture, point), guard };
  store(code, address, leavesOfTexel(format), encode(printer, format, printer.value(value)));
}

/** Brings a texel's position along one axis into the texture. */
function wrap(on: Arithmetic<Operand>, mode: Sampler['address'], position: Operand, size: Operand): Operand {
  if (mode === 'clamp-to-edge') return on.clamp(position, literal(0), on.do('sub', size, literal(1)));
  const period = mode === 'repeat' ? size : on.do('add', size, size);
  const phase = on.do('rem', on.do('add', on.do('rem', position, period), period), period);
  return mode === 'repeat' ? phase : on.do('min', phase, on.do('sub', on.do('sub', period, literal(1)), phase));
}

function assertSampled(slot: TextureSlot, { filter, minFilter = filter, compare }: Sampler): void {
  const lacking = isCube(slot)
    ? `a ${textureTypeName(slot)}`
    : compare !== undefined
      ? 'with a comparison sampler'
      : minFilter !== filter
        ? 'with a minFilter that differs from the filter'
        : undefined;
  if (lacking !== undefined)
    throw gpuError(
      'unsupported',
      `CUDA cannot sample ${lacking}, as "${slot.name}" needs. Use WebGPU or the evaluator.`,
    );
}

export function printTextureSample(statement: TextureSample, printer: Printer): Value {
  const { texture, coordinates, layer, offset, gather } = statement;
  const [real, whole] = [new Arithmetic(printer.scalars, 'f32'), new Arithmetic(printer.scalars, 'i32')];
  const [sampler, extent] = [printer.bound(statement.sampler).specific as Sampler, extentOf(printer, texture)];
  assertSampled(slotOf(printer, texture), sampler);
  const isLinear = sampler.filter === 'linear' || gather !== undefined;
  const axes = printer.value(coordinates).map((each, axis) => {
    const [size, mode] = [nth(extent, axis), [sampler.address, sampler.addressModeV, sampler.addressModeW][axis]];
    const scaled = real.do('fma', each, whole.convert(size, 'f32'), literal(isLinear ? -0.5 : 0));
    const floor = real.do('floor', scaled);
    const neighbour = (step: number): Operand => {
      const position = whole.do('add', real.convert(floor, 'i32'), literal(step + (offset?.[axis] ?? 0)));
      return wrap(whole, mode ?? sampler.address, position, size);
    };
    return { neighbour, weight: real.do('sub', scaled, floor) };
  });
  const planes = (layer === undefined ? [] : [layer]).map((id) => {
    const on = new Arithmetic(printer.scalars, printer.typeOf(id) as Scalar);
    return on.clamp(nth(printer.value(id), 0), literal(0), on.do('sub', nth(extent, 2), literal(1)));
  });
  const texel = (steps: readonly number[]): Value =>
    fetch(printer, texture, [...axes.map(({ neighbour }, axis) => neighbour(steps[axis] ?? 0)), ...planes]);
  if (gather !== undefined)
    return [
      [0, 1],
      [1, 1],
      [1, 0],
      [0, 0],
    ].map((steps) => nth(texel(steps), gather));
  // The steps along the last axes are chosen, and the others are blended.
  const blend = (chosen: readonly number[]): Value => {
    if (chosen.length === axes.length) return texel(chosen);
    const operands = [
      blend([0, ...chosen]),
      blend([1, ...chosen]),
      [nth(axes, axes.length - 1 - chosen.length).weight],
    ];
    return applyOperator(printer.scalars, 'mix', operands, [statement.type, statement.type, 'f32'], statement.type);
  };
  return isLinear ? blend([]) : texel([]);
}

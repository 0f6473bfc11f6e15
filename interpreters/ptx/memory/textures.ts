/**
 * Textures, emulated over rows of texels in a buffer. A module is printed for one format of each texture and one
 * setting of each sampler, so nothing is decoded at run time. Loads clamp to the edge, and stores outside are dropped.
 */
import { Arithmetic, literal } from '../../../src/ir/meaning/arithmetic.js';
import { isReadOnly } from '../../../src/ir/kernel.js';
import type { Operator } from '../../../src/ir/operations/operators.js';
import type { Id, TextureLoad, TextureSample, TextureStore } from '../../../src/ir/statement.js';
import type { Sampler, TexelLayout, TextureFormat } from '../../../src/ir/operations/texture.js';
import { texelOf, texelSize, textureFormats } from '../../../src/ir/operations/texture.js';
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

export const textureSize = (printer: Printer, texture: Id): Value =>
  [0, 4].map((offset) => readParameter(printer.code, printer.bound(texture).passing.extent as Parameter, 32, offset));

const formatOf = (printer: Printer, texture: Id): TextureFormat => printer.bound(texture).specific as TextureFormat;

/** A texel as whole words, or as halves if it has f16 channels. */
function leavesOfTexel(format: TextureFormat): Leaf[] {
  const { bytes, encoding } = textureFormats[format];
  const scalar = bytes === 4 ? texelOf(format) : encoding === 'float' ? 'f16' : 'u32';
  const size = scalarInfo[scalar].size;
  return range(texelSize(format) / size).map((index) => ({ scalar, offset: index * size }));
}

function texelAt(printer: Printer, texture: Id, [x, y]: Value): Address {
  const { code, integers } = printer;
  const { binding, passing } = printer.bound(texture);
  const size = texelSize(formatOf(printer, texture));
  const index = integers.add(integers.mul(y as Operand, nth(textureSize(printer, texture), 0)), x as Operand);
  const base = code.pure(
    'b64',
    'mad.wide.u32',
    index,
    `${size}`,
    readParameter(code, passing.address as Parameter, 64),
  );
  return { space: 'global', base, offset: 0, align: size, readOnly: isReadOnly(binding) };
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
  return decode(printer, format, load(printer.code, texelAt(printer, texture, coordinates), leavesOfTexel(format)));
}

export function printTextureLoad({ texture, coordinates }: TextureLoad, printer: Printer): Value {
  const { code, integers } = printer;
  const clamped = textureSize(printer, texture).map((size, axis) =>
    code.pure('b32', 'min.u32', nth(printer.value(coordinates), axis), integers.sub(size, '1')),
  );
  return fetch(printer, texture, clamped);
}

export function printTextureStore({ texture, coordinates, value }: TextureStore, printer: Printer): void {
  const { code } = printer;
  const [format, point] = [formatOf(printer, texture), printer.value(coordinates)];
  const guard = textureSize(printer, texture)
    .map((size, axis) => code.pure('pred', 'setp.lt.u32', nth(point, axis), size))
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

export function printTextureSample({ texture, sampler, coordinates }: TextureSample, printer: Printer): Value {
  const [real, whole] = [new Arithmetic(printer.scalars, 'f32'), new Arithmetic(printer.scalars, 'i32')];
  const { filter, address } = printer.bound(sampler).specific as Sampler;
  const axes = textureSize(printer, texture).map((size, axis) => {
    const shift = literal(filter === 'linear' ? -0.5 : 0);
    const scaled = real.do('fma', nth(printer.value(coordinates), axis), whole.convert(size, 'f32'), shift);
    const floor = real.do('floor', scaled);
    const neighbour = (step: number): Operand =>
      wrap(whole, address, whole.do('add', real.convert(floor, 'i32'), literal(step)), size);
    return { neighbour, weight: real.do('sub', scaled, floor) };
  });
  const [x, y] = [nth(axes, 0), nth(axes, 1)];
  const texel = (right: number, down: number): Value =>
    fetch(printer, texture, [x.neighbour(right), y.neighbour(down)]);
  if (filter === 'nearest') return texel(0, 0);
  const mix = (a: Value, b: Value, weight: Operand): Value =>
    applyOperator(printer.scalars, 'mix', [a, b, [weight]], ['vec4<f32>', 'vec4<f32>', 'f32'], 'vec4<f32>');
  return mix(mix(texel(0, 0), texel(1, 0), x.weight), mix(texel(0, 1), texel(1, 1), x.weight), y.weight);
}

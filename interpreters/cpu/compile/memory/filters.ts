/** Which texels a sampler takes for a point, and with what weights. The rules are Vulkan's, which WebGPU follows. */
import { axesOf, isCube, type MipLevel, type Sampler } from '../../../../src/ir/operations/texture.js';
import { type Image, texelIndex } from './images.js';

/** What is asked of a sampler, apart from the level of detail. A cube's `point` is a direction. */
export interface Lookup {
  readonly point: readonly number[];
  readonly layer: number;
  readonly offset: readonly number[];
}

/** A texel's index and its weight. */
export type Tap = readonly [texel: number, weight: number];

/** The texel past a cube's corner, where only three faces meet. Devices make it up from the other three. */
export const pastCorner = -1;

export const clamp = (value: number, least: number, most: number): number => Math.max(least, Math.min(value, most));

function wrap(position: number, size: number, address: Sampler['address']): number {
  if (address === 'clamp-to-edge') return clamp(position, 0, size - 1);
  const period = address === 'repeat' ? size : 2 * size;
  const phase = ((position % period) + period) % period;
  return phase < size ? phase : period - 1 - phase;
}

type Signed = readonly [axis: number, sign: number];

/** The axes along which a face's columns and its rows count. The faces are +x, -x, +y, -y, +z and -z. */
function axesOn(face: number): readonly Signed[] {
  const [axis, sign] = [face >> 1, face % 2 === 0 ? 1 : -1];
  const columns: Signed = axis === 0 ? [2, -sign] : [0, axis === 1 ? 1 : sign];
  const rows: Signed = axis === 1 ? [2, sign] : [1, -1];
  return [columns, rows];
}

export function faceOf(direction: readonly number[]): number {
  const [x = 0, y = 0, z = 0] = direction.map(Math.abs);
  const axis = z >= x && z >= y ? 2 : y >= x ? 1 : 0;
  return 2 * axis + Number((direction[axis] ?? 0) < 0);
}

/** Where a direction meets the plane of a face, whose corners are (0, 0) and (1, 1). */
export function onFace(face: number, direction: readonly number[]): number[] {
  const major = Math.abs(direction[face >> 1] ?? 0);
  return axesOn(face).map(([axis, sign]) => (major === 0 ? 0.5 : 0.5 + (sign * (direction[axis] ?? 0)) / (2 * major)));
}

/** Filters cross a cube's edges, to the texel of the next face that lies along the edge. */
function cubeTexel(level: MipLevel, cube: number, face: number, position: readonly number[]): number {
  const { width } = level;
  const outside = position.filter((each) => each < 0 || each >= width).length;
  if (outside === 2) return pastCorner;
  const direction = [0, 0, 0].with(face >> 1, face % 2 === 0 ? 1 : -1);
  axesOn(face).forEach(([axis, sign], i) => {
    direction[axis] = sign * clamp((2 * (position[i] ?? 0) + 1) / width - 1, -1 - 2 ** -30, 1 + 2 ** -30);
  });
  const next = faceOf(direction);
  const [x = 0, y = 0] = onFace(next, direction).map((each) => clamp(Math.floor(each * width), 0, width - 1));
  return texelIndex(level, x, y, 6 * cube + next);
}

/** The texels of one level round a point, with x changing fastest. Some weights may be 0. */
export function tapsAt({ slot }: Image, level: MipLevel, sampler: Sampler, isLinear: boolean, lookup: Lookup): Tap[] {
  const sides = [level.width, level.height, level.planes];
  const face = isCube(slot) ? faceOf(lookup.point) : undefined;
  const point = face === undefined ? lookup.point : onFace(face, lookup.point);
  const layer = clamp(lookup.layer, 0, level.planes / (face === undefined ? 1 : 6) - 1);
  const { address, addressModeV = address, addressModeW = address } = sampler;
  const modes = [address, addressModeV, addressModeW];
  const scaled = point.map(
    (each, axis) => each * (sides[axis] ?? 1) + (lookup.offset[axis] ?? 0) - (isLinear ? 0.5 : 0),
  );
  return Array.from({ length: isLinear ? 2 ** point.length : 1 }, (_, corner): Tap => {
    let weight = 1;
    const position = scaled.map((each, axis) => {
      const [low, step] = [Math.floor(each), (corner >> axis) & 1];
      if (isLinear) weight *= step === 1 ? each - low : 1 - (each - low);
      if (face === undefined) return wrap(low + step, sides[axis] ?? 1, modes[axis] ?? address);
      return isLinear ? low + step : clamp(low, 0, level.width - 1);
    });
    const [x = 0, y = 0, z = layer] = position;
    return [face === undefined ? texelIndex(level, x, y, z) : cubeTexel(level, layer, face, position), weight];
  });
}

/** The taps at a level of detail, from one level or from two. */
export function tapsAtDetail(image: Image, sampler: Sampler, detail: number, lookup: Lookup): Tap[] {
  const { filter, minFilter = filter, mipmapFilter, lodMinClamp = 0, lodMaxClamp = 32 } = sampler;
  const clamped = clamp(detail, lodMinClamp, lodMaxClamp);
  const isLinear = (clamped > 0 ? minFilter : filter) === 'linear';
  const within = Math.min(clamped, image.levels.length - 1);
  const low = mipmapFilter === 'linear' ? Math.floor(within) : Math.ceil(within - 0.5);
  const share = mipmapFilter === 'linear' ? within - low : 0;
  return (share === 0 ? [1] : [1 - share, share]).flatMap((part, step) =>
    tapsAt(image, image.levels[low + step] as MipLevel, sampler, isLinear, lookup).map(([texel, weight]): Tap => [
      texel,
      weight * part,
    ]),
  );
}

/** The level of detail that derivatives give, and the least and the greatest that a device may make of them. */
export function detailOf(
  { slot, levels: [{ width, height, planes }] }: Image,
  point: readonly number[],
  gradients: readonly (readonly number[])[],
): [value: number, least: number, greatest: number] {
  const inTexels = gradients.map((gradient) => {
    if (!isCube(slot)) return gradient.map((each, axis) => Math.abs(each) * ([width, height, planes][axis] ?? 1));
    const face = faceOf(point);
    const [major, change] = [point[face >> 1] ?? 0, gradient[face >> 1] ?? 0];
    return axesOn(face).map(
      ([axis]) => (width * Math.abs((gradient[axis] ?? 0) * major - (point[axis] ?? 0) * change)) / (2 * major ** 2),
    );
  });
  const longest = (length: (...parts: number[]) => number): number =>
    Math.log2(Math.max(...inTexels.map((parts) => length(...parts))));
  const widest = (...parts: number[]): number => Math.sqrt(axesOf(slot)) * parts.reduce((a, b) => a + b);
  return [longest(Math.hypot), longest(Math.max), longest(widest)];
}

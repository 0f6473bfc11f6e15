/**
 * Sampling and gathering. Coordinates, layers and levels are wrapped or clamped, so none is out of bounds. The bound of a
 * result is how far it moves over all that a device may take for the position, the level of detail and the reference.
 */
import { comparisons, isCube, type MipLevel, type Sampler, sidesOf } from '../../../../src/ir/operations/texture.js';
import type { Id, TextureSample } from '../../../../src/ir/statement.js';
import { range } from '../../../../src/types/inspect.js';
import { scalarInfo } from '../../../../src/types/scalars.js';
import type { Scalar } from '../../../../src/types/type.js';
import { skipped } from '../../machine/coverage.js';
import { asRadius, undecided } from '../../machine/shadows.js';
import type { Workgroup } from '../../machine/workgroup.js';
import { type Compilers, viewOf } from '../context.js';
import { clamp, detailOf, type Lookup, pastCorner, type Tap, tapsAt, tapsAtDetail } from './filters.js';
import { channel, type Image, imageOf, memoryOf, readChannel, slotOf, ulp } from './images.js';
import { scaleOf } from './texels.js';

/** A sample takes as long as many operations, and the limits on steps should follow the time. */
const stepsPerSample = 256;

/** Devices keep a position between two texels, and a level of detail, to at least these fractions. */
const [subtexel, sublevel] = [2 ** -8, 2 ** -4];

/** An operand, and how far another device's may be from it. */
type Inexact = readonly [value: number, radius: number];

interface Request extends Lookup {
  readonly detail: number;
  readonly reference: number | undefined;
}

/** One statement on one texture. `blur` is the widest bound among the texels that it has read. */
interface Sampling {
  readonly group: Workgroup;
  readonly image: Image;
  readonly sampler: Sampler;
  readonly gather: number | undefined;
  blur: number;
}

/** A gather gives the left and the right texel of the lower row, and then the right and the left of the upper. */
const gatherOrder = [2, 3, 1, 0];

function resultOf(sampling: Sampling, request: Request): number[] {
  const { group, image, sampler, gather } = sampling;
  const { reference, detail } = request;
  const taps =
    gather === undefined
      ? tapsAtDetail(image, sampler, detail, request)
      : tapsAt(image, image.levels[0], sampler, true, request);
  const valueOf = (tap: number, index: number): number => {
    const [texel] = taps[tap] as Tap;
    if (texel === pastCorner) {
      sampling.blur = Infinity;
      return [1, 2, 3].reduce((sum, other) => sum + valueOf(tap ^ other, index), 0) / 3;
    }
    const { value, shadow } = readChannel(group, image, texel, index);
    if (shadow < 0) sampling.blur = Infinity;
    if (reference !== undefined) return Number(comparisons[sampler.compare ?? 'never'](reference, value));
    sampling.blur = Math.max(sampling.blur, shadow);
    return value;
  };
  if (gather !== undefined) return gatherOrder.map((tap) => valueOf(tap, gather));
  return range(image.slot.depth === true ? 1 : 4).map((index) =>
    Math.fround(taps.reduce((sum, [, weight], tap) => (weight === 0 ? sum : sum + weight * valueOf(tap, index)), -0)),
  );
}

/** The points that a device may take for this one. Within so small a slack, the value moves most along the axes and diagonals. */
function pointsNear({ slot, levels }: Image, point: readonly Inexact[], detail: number): number[][] | undefined {
  const sidesAt = (index: number): number[] => {
    const { width, height, planes } = levels[clamp(index, 0, levels.length - 1)] as MipLevel;
    const major = Math.max(...point.map(([value]) => Math.abs(value)));
    return isCube(slot) ? point.map(() => width / (2 * major)) : [width, height, planes];
  };
  const [finest, coarsest] = [sidesAt(Math.floor(detail)), sidesAt(Math.ceil(detail))];
  let points: number[][] = [[]];
  for (const [axis, [value, radius]] of point.entries()) {
    const slack = radius + ulp * Math.abs(value) + subtexel / (coarsest[axis] ?? 1);
    if (!(slack * (finest[axis] ?? 1) <= 0.25)) return undefined;
    points = points.flatMap((start) => [-slack, 0, slack].map((step) => [...start, value + step]));
  }
  return points;
}

/** The ends of a span of levels of detail, and the whole levels between them. */
function detailsIn({ image, sampler }: Sampling, span: readonly number[]): number[] {
  const { filter, minFilter = filter, lodMinClamp = 0, lodMaxClamp = 32 } = sampler;
  if (image.levels.length === 1 && minFilter === filter) return [0];
  const [least = 0, greatest = 0] = span.map((each) => clamp(each, lodMinClamp, lodMaxClamp));
  return [
    ...new Set([least, greatest, ...range(image.levels.length).filter((each) => each > least && each < greatest)]),
  ];
}

/** A device may round a reference to the texture's format, and clamp it to the depths that there can be. */
function referencesNear({ layout }: Image, [value, radius]: Inexact): number[] {
  const slack = radius + (scaleOf(layout) > 0 ? 1 / scaleOf(layout) : 0);
  return [...new Set([value - slack, value, value + slack, clamp(value, 0, 1)])];
}

/**
 * Filters may work in the texture's own precision, with a rounding for each axis and for the blend of two levels. They
 * take differences of texels, so the error follows the largest texel round the point, whatever its weight.
 */
function filterError({ group, image, sampler }: Sampling, request: Request, index: number): number {
  const { layout, slot } = image;
  const roundings = Math.max(2, sidesOf(slot) + Number(sampler.mipmapFilter === 'linear'));
  if (scaleOf(layout) > 0) return roundings / scaleOf(layout);
  const sizes = tapsAtDetail(image, { ...sampler, filter: 'linear', minFilter: 'linear' }, request.detail, request)
    .filter(([texel]) => texel !== pastCorner)
    .map(([texel]) => (request.reference === undefined ? Math.abs(readChannel(group, image, texel, index).value) : 1));
  return 2 * roundings * scalarInfo[layout.bytes === 2 ? 'f16' : 'f32'].epsilon * Math.max(...sizes);
}

/**
 * NVIDIA's filters round each texel's weight, which is a product over the axes, as they do a position. The weights
 * still add up to 1, so the error follows each texel's distance from the result, even where the result has no slope.
 */
function weightError({ group, image, sampler }: Sampling, request: Request, index: number, result: number): number {
  const { reference, detail } = request;
  const distances = tapsAtDetail(image, sampler, detail, request)
    .filter(([texel]) => texel !== pastCorner)
    .map(([texel]) => readChannel(group, image, texel, index).value)
    .map((value) =>
      reference === undefined ? value : Number(comparisons[sampler.compare ?? 'never'](reference, value)),
    )
    .map((value) => Math.abs(value - result));
  return subtexel * distances.reduce((sum, distance) => sum + distance, 0);
}

interface Operands {
  readonly point: readonly Inexact[];
  readonly layer: Inexact;
  /** The level of detail, then the least and the greatest that a device may take. */
  readonly details: readonly [number, number, number];
  readonly reference: Inexact | undefined;
}

function radiiOf(sampling: Sampling, request: Request, operands: Operands, values: readonly number[]): number[] {
  const { image, sampler, gather } = sampling;
  const { point, layer, details, reference } = operands;
  const moved = values.map(() => (layer[1] > 0 || reference?.[1] === Infinity ? Infinity : 0));
  const blends = gather === undefined && [sampler.filter, sampler.minFilter, sampler.mipmapFilter].includes('linear');
  for (const detail of detailsIn(sampling, details.slice(1))) {
    const points = pointsNear(image, point, detail);
    if (points === undefined) return values.map(() => Infinity);
    for (const near of points)
      for (const each of reference === undefined ? [undefined] : referencesNear(image, reference))
        resultOf(sampling, { ...request, point: near, detail, reference: each }).forEach((other, i) => {
          if (other !== values[i]) moved[i] = Math.max(moved[i] ?? 0, Math.abs(other - (values[i] ?? 0)));
        });
  }
  const filtering = (i: number): number =>
    filterError(sampling, request, i) + weightError(sampling, request, i, values[i] ?? 0);
  return moved.map((by, i) => by + (blends ? filtering(i) : 0) + sampling.blur);
}

function detailsOf(
  image: Image,
  point: readonly number[],
  [level, radius]: Inexact,
  gradients: readonly (readonly Inexact[])[],
): Operands['details'] {
  const slack = radius === 0 && Number.isInteger(level) ? 0 : radius + sublevel;
  if (gradients.length === 0) return [level, level - slack, level + slack];
  const moved = (sign: number): number[] => {
    const move = ([value, radius]: Inexact): number =>
      sign === 0 || radius === 0
        ? value
        : Math.sign(value + Number(value === 0)) * Math.max(0, Math.abs(value) + sign * radius);
    const derivatives = gradients.map((gradient) => gradient.map(move));
    return detailOf(image, point, derivatives);
  };
  const known = (value = NaN, otherwise: number): number => (Number.isNaN(value) ? otherwise : value);
  return [known(moved(0)[0], 0), known(moved(-1)[1], 0) - sublevel, known(moved(1)[2], Infinity) + sublevel];
}

export const samplingStatements: Compilers<'textureSample'> = {
  textureSample(statement: TextureSample, context) {
    const { texture, coordinates, layer, level, gradients = [], reference, offset = [], gather } = statement;
    const ids = [coordinates, layer, level, reference, ...gradients].filter((id) => id !== undefined);
    const inputs = ids.flatMap((id) => context.value(id));
    const targets = context.define(statement.id, context.fresh(statement.type));
    const site = context.assembler.site(statement, context.nameOf(texture));
    const view = viewOf(slotOf(context, texture).texel);
    const views = new Map(
      ids.map((id) => [id, id === layer || id === level ? viewOf(context.typeOf(id) as Scalar) : 'floats']),
    );
    context.assembler.emit([...inputs, ...targets], () => (group) => {
      const { registers, lanes, dispatch } = group;
      const image = imageOf(context, texture, group);
      const sampler = memoryOf(context, statement.sampler, group).sampler as Sampler;
      for (const { slot } of inputs) group.use(slot, site, 'takes as a coordinate');
      for (const { slot } of targets) registers.open(slot);
      group.steps += stepsPerSample * lanes.count;
      for (const lane of lanes.active) {
        const read = (id: Id): Inexact[] =>
          context.value(id).map(({ slot }) => {
            const { value, shadow: own } = registers.read(slot, lane, views.get(id) ?? 'floats', channel);
            const shadow = views.get(id) === 'floats' ? asRadius(own, value) : own;
            return Number.isFinite(value) ? [value, shadow < 0 ? Infinity : shadow] : [0, Infinity];
          });
        const scalar = (id: Id | undefined): Inexact | undefined => (id === undefined ? undefined : read(id)[0]);
        const near = read(coordinates);
        const point = near.map(([value]) => value);
        const operands: Operands = {
          point: near,
          layer: scalar(layer) ?? [0, 0],
          details: detailsOf(image, point, scalar(level) ?? [0, 0], gradients.map(read)),
          reference: scalar(reference),
        };
        const [given] = operands.reference ?? [];
        const clamped = given !== undefined && scaleOf(image.layout) > 0 ? clamp(given, 0, 1) : given;
        const request = { point, layer: operands.layer[0], offset, detail: operands.details[0], reference: clamped };
        const sampling = { group, image, sampler, gather, blur: 0 };
        const values = resultOf(sampling, request);
        const isSkipped = image.memory.coverage?.isFresh === false;
        const radii = dispatch.bounded && !isSkipped ? radiiOf(sampling, request, operands, values) : [];
        targets.forEach(({ slot }, index) => {
          const radius = radii[index] ?? 0;
          const isBounded = view === 'floats' ? radius < Infinity : radius === 0;
          const shadow = isSkipped ? skipped : isBounded ? radius : undecided;
          registers.write(slot, lane, view, channel.set(values[index] ?? 0, shadow));
        });
      }
      const texels = gather !== undefined || sampler.filter === 'linear' ? 4 : 1;
      dispatch.traffic?.add(site, image.memory, 'Read', lanes.count * image.texelSize * texels);
    });
  },
};

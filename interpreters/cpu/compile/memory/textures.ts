/** Loads, stores and sizes of textures. A texel out of bounds is like an element out of bounds, and its index counts as the bytes go. */
import type { MipLevel, TexelLayout } from '../../../../src/ir/operations/texture.js';
import { isArrayed, sidesOf } from '../../../../src/ir/operations/texture.js';
import type { Id, TextureLoad, TextureStore } from '../../../../src/ir/statement.js';
import { scalarInfo } from '../../../../src/types/scalars.js';
import { asRadius, blurred, undecided } from '../../machine/shadows.js';
import type { Workgroup } from '../../machine/workgroup.js';
import type { Register } from '../assembler.js';
import { type Compilers, type Context, type Value, viewOf } from '../context.js';
import { scramble } from './address.js';
import { channel, type Image, imageOf, readChannel, slotOf, texelIndex } from './images.js';
import { reportOutOfBounds } from './route.js';
import { samplingStatements } from './sampling.js';
import { channelOffset, decodeChannel, encodeChannel, scaleOf } from './texels.js';
import { writeShadow } from './transfer.js';

/** A texel takes as long as many operations, and the limits on steps should follow the time. */
const stepsPerTexel = 64;

const pastCount = (what: string, index: number, count: number): string =>
  `${what} ${index} is outside its ${count} ${what}${count === 1 ? '' : 's'}`;

/** Why a texel is out of bounds. `plane` is its layer or its sample. */
function whyOutside({ slot, levels }: Image, point: readonly number[], plane: number, mip: number): string {
  const level = levels[mip];
  if (level === undefined) return pastCount('mip level', mip, levels.length);
  if (sidesOf(slot) < 3 && (plane < 0 || plane >= level.planes))
    return pastCount(isArrayed(slot) ? 'layer' : 'sample', plane, level.planes);
  const sides = [level.width, level.height, level.planes].slice(0, point.length).join(' by ');
  return `(${point.join(', ')}) is outside its ${sides} texels${levels.length > 1 ? ` at mip level ${mip}` : ''}`;
}

const orZero = (context: Context, id: Id | undefined): Register =>
  id === undefined ? context.assembler.constant(0) : context.scalar(id);

/** The radius of a channel once `value` has been rounded into it. */
function storedRadius(layout: TexelLayout, value: number, radius: number, stored: number): number {
  const scale = scaleOf(layout);
  // A device may round a normalised value to either neighbour.
  if (scale > 0) return radius === 0 && (value <= -1 || value >= 1 || value === 0) ? 0 : radius + 1.001 / scale;
  if (layout.encoding !== 'float' || layout.bytes === 4 || (radius === 0 && stored === value)) return radius;
  return radius + 2 * scalarInfo.f16.epsilon * (Math.abs(value) + radius) + scalarInfo.f16.leastNormal;
}

/** Compiles a statement that visits the texel at each invocation's coordinates, to load or store `value`. */
function eachTexel(
  context: Context,
  statement: TextureLoad | TextureStore,
  value: Value,
  visit: (group: Workgroup, image: Image, lane: number, texel: number, site: number, unsure: boolean) => void,
): void {
  const verb = statement.kind === 'textureLoad' ? 'reads' : 'writes';
  const { layer, level: mipLevel, sample } = statement as Partial<TextureLoad>;
  const coordinates = context.value(statement.coordinates);
  const [planes, mips] = [orZero(context, layer ?? sample), orZero(context, mipLevel)];
  const operands = [...coordinates, planes, mips];
  const site = context.assembler.site(statement, context.nameOf(statement.texture), true);
  context.assembler.emit([...operands, ...value], () => (group) => {
    const { registers, lanes, dispatch } = group;
    const image = imageOf(context, statement.texture, group);
    const unsure = operands.map(({ slot }) => group.use(slot, site, 'takes as a coordinate')).includes(true);
    if (verb === 'reads') for (const { slot } of value) registers.open(slot);
    for (const lane of lanes.active) {
      const point = coordinates.map(({ slot }) => registers.word(slot, lane) | 0);
      const [x = 0, y = 0, plane = registers.word(planes.slot, lane) | 0] = point;
      const mip = registers.word(mips.slot, lane) | 0;
      const level = image.levels[mip];
      const index = texelIndex(level ?? image.levels[0], x, y, plane) | 0;
      if (level !== undefined && (x | y | plane) >= 0 && x < level.width && y < level.height && plane < level.planes) {
        visit(group, image, lane, index, site, unsure);
        continue;
      }
      const why = whyOutside(image, point, plane, mip);
      const isHarmless = verb === 'reads' && dispatch.robust;
      if (!isHarmless) reportOutOfBounds(group, site, lane, verb, index, why);
      channel.set(0, isHarmless && dispatch.checks ? dispatch.report.strayTexel(site, index, why) : 0);
      if (verb === 'reads') for (const { slot } of value) registers.write(slot, lane, 'ints', channel);
    }
    group.steps += stepsPerTexel * lanes.count;
    dispatch.traffic?.add(site, image.memory, verb === 'reads' ? 'Read' : 'Written', lanes.count * image.texelSize);
  });
}

export const textureStatements: Compilers<'textureSize' | 'textureLoad' | 'textureSample' | 'textureStore'> = {
  ...samplingStatements,
  textureSize(statement, context) {
    const { id, type, texture, of, level } = statement;
    const [targets, mips] = [context.define(id, context.fresh(type)), orZero(context, level)];
    const site = context.assembler.site(statement, context.nameOf(texture), true);
    context.assembler.emit([mips, ...targets], () => (group) => {
      const { registers, lanes, dispatch } = group;
      const { slot: binding, levels } = imageOf(context, texture, group);
      const sizeOf = ({ width, height, planes }: MipLevel): number[] =>
        of === undefined
          ? [width, height, planes]
          : [of === 'levels' ? levels.length : planes / (binding.dimension === 'cube-array' ? 6 : 1)];
      if (level === undefined) {
        targets.forEach(({ slot }, axis) => registers.share(slot, sizeOf(levels[0])[axis] ?? 0));
        return;
      }
      const unsure = group.use(mips.slot, site, 'takes as a mip level');
      for (const { slot } of targets) registers.open(slot);
      for (const lane of lanes.active) {
        const mip = registers.word(mips.slot, lane) | 0;
        const chosen = levels[mip];
        const isStray = chosen === undefined && dispatch.checks;
        const taint = isStray ? dispatch.report.strayTexel(site, mip, pastCount('mip level', mip, levels.length)) : 0;
        const size = chosen === undefined ? [] : sizeOf(chosen);
        targets.forEach(({ slot }, axis) =>
          registers.write(slot, lane, 'ints', channel.set(size[axis] ?? 0, Math.min(taint, unsure ? undecided : 0))),
        );
      }
    });
  },
  textureLoad(statement, context) {
    const view = viewOf(slotOf(context, statement.texture).texel);
    const targets = context.define(statement.id, context.fresh(statement.type));
    eachTexel(context, statement, targets, (group, image, lane, texel, site, unsure) => {
      const { places, registers } = group;
      [places.lanes[0], places.offsets[0], places.count] = [lane, texel * image.texelSize, 1];
      if (group.dispatch.checks) group.races.read(image.memory, places, 0, site);
      targets.forEach(({ slot }, index) => {
        readChannel(group, image, texel, index);
        registers.write(slot, lane, view, unsure ? channel.set(channel.value, undecided) : channel);
      });
    });
  },
  textureStore(statement, context) {
    const view = viewOf(slotOf(context, statement.texture).texel);
    const sources = context.value(statement.value);
    eachTexel(context, statement, sources, (group, image, lane, texel, site, unsure) => {
      const { memory, layout } = image;
      const start = texel * image.texelSize;
      const words = memory.ints.subarray(start >> 2, (start + image.texelSize) >> 2);
      const before = words.slice();
      if (unsure) scramble(group, memory, site);
      sources.slice(0, layout.channels).forEach(({ slot }, index) => {
        const { value, shadow: own } = group.registers.read(slot, lane, view, channel);
        const shadow = view === 'floats' ? asRadius(own, value) : blurred(own);
        const offset = start + channelOffset(layout, index);
        encodeChannel(layout, image.view, offset, value);
        const rounds = group.dispatch.bounded && shadow >= 0;
        const stored = rounds ? storedRadius(layout, value, shadow, decodeChannel(layout, image.view, offset)) : shadow;
        writeShadow(group, memory, offset, lane, stored, site);
        memory.coverage?.write(group.index, offset, layout.bytes, shadow);
      });
      const unchanged = before.every((word, i) => word === words[i]);
      if (!unchanged) group.dispatch.changes++;
      if (group.dispatch.checks) group.races.write(memory, start, lane, site, unchanged);
    });
  },
};

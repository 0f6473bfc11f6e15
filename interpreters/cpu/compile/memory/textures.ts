/** Textures. A texel out of bounds is like an element out of bounds, and its index counts texels row by row. */
import type { TextureSlot } from '../../../../src/ir/kernel.js';
import type { Id, TextureLoad, TextureStore } from '../../../../src/ir/statement.js';
import { type Sampler, type TexelLayout, texelSize, textureFormats } from '../../../../src/ir/operations/texture.js';
import { skipped } from '../../machine/coverage.js';
import type { Memory, Texture } from '../../machine/memory.js';
import { asRadius, blurred, Estimate, taintOf, undecided } from '../../machine/shadows.js';
import type { Workgroup } from '../../machine/workgroup.js';
import { scramble } from './address.js';
import { slotsOf } from '../assembler.js';
import { type Compilers, type Context, type Value, viewOf } from '../context.js';
import { reportOutOfBounds } from './route.js';
import { decodeChannel, encodeChannel, scaleOf } from './texels.js';
import { writeShadow } from './transfer.js';
import { scalarInfo } from '../../../../src/types/scalars.js';

/** A texture as one workgroup sees it. */
interface Image extends Texture {
  readonly memory: Memory;
  readonly layout: TexelLayout;
  readonly view: DataView;
}

const memoryOf = (context: Context, id: Id, { memories }: Workgroup): Memory =>
  memories[context.memories.get(id) as number] as Memory;

function imageOf(context: Context, id: Id, group: Workgroup): Image {
  const memory = memoryOf(context, id, group);
  const texture = memory.texture as Texture;
  const { buffer, byteOffset, length } = memory.bytes;
  return { ...texture, memory, layout: textureFormats[texture.format], view: new DataView(buffer, byteOffset, length) };
}

/** A texel takes as long as many operations, and the limits on steps should follow the time. */
const [stepsPerTexel, stepsPerSample] = [64, 256];

const channel = new Estimate();
const ulp = scalarInfo.f32.epsilon;

function readChannel({ dispatch }: Workgroup, image: Image, texel: number, index: number): Estimate {
  const { layout, memory } = image;
  if (index >= layout.channels) return channel.set(index === 3 ? 1 : 0);
  const offset = texel * texelSize(image.format) + index * layout.bytes;
  const value = decodeChannel(layout, image.view, offset);
  if (!dispatch.bounded) return channel.set(value, memory.shadowAt(offset, 0) === skipped ? skipped : 0);
  const shadow = memory.shadowAt(offset, 0);
  return channel.set(value, shadow < 0 || scaleOf(layout) === 0 ? shadow : shadow + 3 * ulp * Math.abs(value));
}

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
  const coordinates = context.value(statement.coordinates);
  const site = context.assembler.site(statement, context.nameOf(statement.texture), true);
  context.assembler.emit([...coordinates, ...value], () => (group) => {
    const { registers, lanes, dispatch } = group;
    const image = imageOf(context, statement.texture, group);
    const unsure = coordinates.map(({ slot }) => group.use(slot, site, 'takes as a coordinate')).includes(true);
    if (verb === 'reads') for (const { slot } of value) registers.open(slot);
    for (const lane of lanes.list.subarray(0, lanes.count)) {
      const [x = 0, y = 0] = coordinates.map(({ slot }) => registers.word(slot, lane) | 0);
      const index = y * image.width + x;
      if (x >= 0 && y >= 0 && x < image.width && y < image.height) {
        visit(group, image, lane, index, site, unsure);
        continue;
      }
      const extent = `(${x}, ${y}) is outside its ${image.width} by ${image.height} texels`;
      const isHarmless = verb === 'reads' && dispatch.robust;
      if (!isHarmless) reportOutOfBounds(group, site, lane, verb, index, extent);
      channel.set(0, isHarmless && dispatch.checks ? taintOf('out-of-bounds', site, index) : 0);
      if (verb === 'reads') for (const { slot } of value) registers.write(slot, lane, 'ints', channel);
    }
    group.steps += stepsPerTexel * lanes.count;
    const bytes = lanes.count * texelSize(image.format);
    dispatch.traffic?.add(site, image.memory, verb === 'reads' ? 'Read' : 'Written', bytes);
  });
}

function wrap(position: number, size: number, address: Sampler['address']): number {
  if (address === 'clamp-to-edge') return Math.max(0, Math.min(position, size - 1));
  const period = address === 'repeat' ? size : 2 * size;
  const phase = ((position % period) + period) % period;
  return phase < size ? phase : period - 1 - phase;
}

/** Devices keep a position between two texels to at least this fraction. */
const subtexel = 2 ** -8;

function sample(
  group: Workgroup,
  image: Image,
  { filter, address }: Sampler,
  x: number,
  y: number,
  index: number,
): number {
  const at = (column: number, row: number): number =>
    readChannel(
      group,
      image,
      wrap(row, image.height, address) * image.width + wrap(column, image.width, address),
      index,
    ).value;
  if (filter === 'nearest') return at(Math.floor(x), Math.floor(y));
  const [left, top] = [Math.floor(x - 0.5), Math.floor(y - 0.5)];
  const blend = (a: number, b: number, share: number): number => (share === 0 ? a : a + (b - a) * share);
  const along = (row: number): number => blend(at(left, row), at(left + 1, row), x - 0.5 - left);
  return blend(along(top), along(top + 1), y - 0.5 - top);
}

/** Filters may work in the texture's own precision. */
const filterError = (layout: TexelLayout, value: number): number =>
  scaleOf(layout) > 0
    ? 2 / scaleOf(layout)
    : 4 * scalarInfo[layout.bytes === 2 ? 'f16' : 'f32'].epsilon * Math.abs(value);

export const textureStatements: Compilers<'textureSize' | 'textureLoad' | 'textureSample' | 'textureStore'> = {
  textureSize({ id, type, texture }, context) {
    const targets = context.define(id, context.fresh(type));
    context.assembler.emit(targets, () => (group) => {
      const { width, height } = memoryOf(context, texture, group).texture as Texture;
      targets.forEach(({ slot }, axis) => group.registers.share(slot, axis === 0 ? width : height));
    });
  },
  textureLoad(statement, context) {
    const view = viewOf((context.symbols.globals.get(statement.texture) as TextureSlot).texel);
    const targets = context.define(statement.id, context.fresh(statement.type));
    eachTexel(context, statement, targets, (group, image, lane, texel, site, unsure) => {
      const { places, registers } = group;
      [places.lanes[0], places.offsets[0], places.count] = [lane, texel * texelSize(image.format), 1];
      if (group.dispatch.checks) group.races.read(image.memory, places, 0, site);
      targets.forEach(({ slot }, index) => {
        readChannel(group, image, texel, index);
        registers.write(slot, lane, view, unsure ? channel.set(channel.value, undecided) : channel);
      });
    });
  },
  textureStore(statement, context) {
    const view = viewOf((context.symbols.globals.get(statement.texture) as TextureSlot).texel);
    const sources = context.value(statement.value);
    eachTexel(context, statement, sources, (group, image, lane, texel, site, unsure) => {
      const { memory, layout } = image;
      const start = texel * texelSize(image.format);
      const words = memory.ints.subarray(start >> 2, (start + texelSize(image.format)) >> 2);
      const before = words.slice();
      if (unsure) scramble(group, memory, site);
      sources.slice(0, layout.channels).forEach(({ slot }, index) => {
        const { value, shadow: own } = group.registers.read(slot, lane, view, channel);
        const shadow = view === 'floats' ? asRadius(own, value) : blurred(own);
        const offset = start + index * layout.bytes;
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
  textureSample(statement, context) {
    const coordinates = context.value(statement.coordinates);
    const targets = context.define(statement.id, context.fresh(statement.type));
    const site = context.assembler.site(statement, context.nameOf(statement.texture));
    context.assembler.emit([...coordinates, ...targets], () => (group) => {
      const { registers, lanes, dispatch } = group;
      const image = imageOf(context, statement.texture, group);
      const sampler = memoryOf(context, statement.sampler, group).sampler as Sampler;
      const [u = 0, v = 0] = slotsOf(coordinates);
      for (const slot of [u, v]) group.use(slot, site, 'takes as a coordinate');
      for (const { slot } of targets) registers.open(slot);
      group.steps += stepsPerSample * lanes.count;
      for (const lane of lanes.list.subarray(0, lanes.count)) {
        const inTexels = (slot: number, size: number): [number, number] => {
          const { value, shadow: own } = registers.read(slot, lane, 'floats', channel);
          const shadow = asRadius(own, value);
          const isSound = shadow >= 0 && Number.isFinite(value);
          return [
            Number.isFinite(value) ? value * size : 0,
            isSound ? (shadow + ulp * Math.abs(value)) * size + subtexel : Infinity,
          ];
        };
        const [[x, xSlack], [y, ySlack]] = [inTexels(u, image.width), inTexels(v, image.height)];
        targets.forEach(({ slot }, index) => {
          const value = sample(group, image, sampler, x, y, index);
          let shadow = 0;
          if (image.memory.coverage?.isFresh === false) shadow = skipped;
          else if (dispatch.bounded && Math.max(xSlack, ySlack) > 0.25) shadow = undecided;
          else if (dispatch.bounded) {
            // Within so small a slack, the value moves most along the axes and diagonals.
            const near = [-1, 0, 1].flatMap((dx) =>
              [-1, 0, 1].map((dy) => sample(group, image, sampler, x + dx * xSlack, y + dy * ySlack, index)),
            );
            const moved = Math.max(...near.map((other) => (other === value ? 0 : Math.abs(other - value))));
            const own = sampler.filter === 'linear' ? moved + filterError(image.layout, value) : 0;
            shadow = channel.shadow < 0 || !(moved < Infinity) ? undecided : moved + own + channel.shadow;
          }
          registers.write(slot, lane, 'floats', channel.set(value, shadow));
        });
      }
      dispatch.traffic?.add(
        site,
        image.memory,
        'Read',
        lanes.count * texelSize(image.format) * (sampler.filter === 'linear' ? 4 : 1),
      );
    });
  },
};

/** Moves one scalar of each of the workgroup's `places` between memory and a register, and keeps the shadows. */
import { skipped } from '../../machine/coverage.js';
import type { Memory } from '../../machine/memory.js';
import { undecided } from '../../machine/shadows.js';
import type { Workgroup } from '../../machine/workgroup.js';
import type { Leaf } from './address.js';
import type { Route, Turn } from './route.js';
import { isHalf, scalarInfo } from '../../../../src/types/scalars.js';

/** For consecutive invocations. */
function copyWords(
  target: Int32Array,
  start: number,
  source: Int32Array,
  offsets: Int32Array,
  extra: number,
  count: number,
): void {
  for (let k = 0; k < count; k++) target[(start + k) | 0] = source[((offsets[k] as number) + extra) >> 2] as number;
}

/**
 * The commonest load in one pass: a word for each of a run of invocations, at one clean index into memory that nothing
 * writes. Answers whether it was that, and in bounds everywhere. The register must be open as a row.
 */
export function readPlainly({ registers, lanes }: Workgroup, memory: Memory, route: Route, slot: number): boolean {
  const { index, stride, count = memory.length } = route.turns[0] as Turn;
  const { low, high } = lanes;
  if (memory.space !== undefined || memory.hasShadows) return false;
  if (registers.hasShadows(index.slot) || registers.spread(index.slot) === 0 || lanes.count !== high - low)
    return false;
  const { ints } = registers;
  const source = memory.ints;
  const from = registers.start(index.slot);
  const to = registers.start(slot);
  const first = route.offset >> 2;
  const step = stride >> 2;
  for (let lane = low; lane < high; lane++) {
    const element = ints[from + lane] as number;
    if (element < 0 || element >= count) return false;
    ints[to + lane] = source[first + Math.imul(element, step)] as number;
  }
  return true;
}

/** The register must be open. If it is a shared cell, all places are the same. */
export function readLeaf(group: Workgroup, memory: Memory, leaf: Leaf, slot: number, site: number): void {
  const { registers, places } = group;
  const { lanes, offsets } = places;
  const { offset } = leaf;
  const spread = registers.spread(slot);
  const start = registers.start(slot);
  const count = spread === 0 ? 1 : places.count;
  if (isHalf(leaf.scalar)) {
    const { fromBits } = scalarInfo[leaf.scalar];
    const { floats } = registers;
    const { halves } = memory;
    for (let k = 0; k < count; k++)
      floats[start + ((lanes[k] as number) & spread)] = fromBits(
        halves[((offsets[k] as number) + offset) >> 1] as number,
      );
  } else if (count > 0 && (lanes[count - 1] as number) - (lanes[0] as number) === count - 1) {
    copyWords(registers.ints, start + ((lanes[0] as number) & spread), memory.ints, offsets, offset, count);
  } else {
    const target = registers.ints;
    const source = memory.ints;
    for (let k = 0; k < count; k++)
      target[start + ((lanes[k] as number) & spread)] = source[((offsets[k] as number) + offset) >> 2] as number;
  }
  if (!group.dispatch.checks) return;
  group.races.read(memory, places, offset, site);
  if (memory.hasShadows)
    for (let k = 0; k < count; k++)
      registers.setShadow(slot, lanes[k] as number, memory.shadowAt((offsets[k] as number) + offset, site));
}

/** A taint stays with a value in workgroup memory. In a buffer it is a finding, and what is left is undecided. */
export function writeShadow(
  group: Workgroup,
  memory: Memory,
  offset: number,
  lane: number,
  shadow: number,
  site: number,
): void {
  const escapes = shadow < undecided && memory.space !== 'workgroup' && !memory.isScratch;
  if (escapes) group.dispatch.report.taintUsed(site, group.index, lane, shadow, `writes to ${memory.name}`);
  memory.setShadow(offset, !escapes ? shadow : group.dispatch.bounded && shadow !== skipped ? undecided : 0);
}

export function writeLeaf(group: Workgroup, memory: Memory, leaf: Leaf, slot: number, site: number): void {
  const { registers, races } = group;
  const { lanes, offsets, count } = group.places;
  const { checks } = group.dispatch;
  const { ints, halves } = memory;
  const half = isHalf(leaf.scalar) ? scalarInfo[leaf.scalar] : undefined;
  const start = registers.start(slot);
  const spread = registers.spread(slot);
  const shadowed = registers.hasShadows(slot) || memory.hasShadows;
  let changed = false;
  for (let k = 0; k < count; k++) {
    const lane = lanes[k] as number;
    const offset = (offsets[k] as number) + leaf.offset;
    const cell = start + (lane & spread);
    const bits = half !== undefined ? half.toBits(registers.floats[cell] as number) : (registers.ints[cell] as number);
    const unchanged = bits === (half !== undefined ? halves[offset >> 1] : ints[offset >> 2]);
    if (!unchanged) changed = true;
    if (checks) races.write(memory, offset, lane, site, unchanged);
    if (half !== undefined) halves[offset >> 1] = bits;
    else ints[offset >> 2] = bits;
    if (!shadowed) continue;
    const shadow = registers.shadow(slot, lane);
    writeShadow(group, memory, offset, lane, shadow, site);
    const isShared = group.dispatch.handsOn && memory.wasRead;
    memory.coverage?.write(group.index, offset, half !== undefined ? 2 : 4, shadow, isShared);
  }
  if (changed) group.dispatch.changes++;
}

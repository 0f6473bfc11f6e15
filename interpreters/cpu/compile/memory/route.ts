/** From a place's path to each invocation's offset, in bytes for memory and in registers for a local. */
import type { Step } from '../../../../src/ir/statement.js';
import { isStruct, partCount, partType } from '../../../../src/types/inspect.js';
import type { Type } from '../../../../src/types/type.js';
import { taintOf, undecided } from '../../machine/shadows.js';
import type { Workgroup } from '../../machine/workgroup.js';
import type { Register } from '../assembler.js';
import type { Context, Value } from '../context.js';

/** A run-time index. With no `count`, it is into the run-time-sized array. `span` elements from it must exist. */
export interface Turn {
  readonly index: Register;
  readonly stride: number;
  readonly count: number | undefined;
  readonly span: number;
}

export interface Route {
  /** What the fixed steps add up to. */
  readonly offset: number;
  readonly turns: readonly Turn[];
  /** Where it leads. */
  readonly type: Type;
}

export function routeOf(
  context: Context,
  root: Type,
  path: readonly Step[],
  offsetOf: (type: Type, part: number) => number,
): Route {
  let [type, offset] = [root, 0];
  const turns: Turn[] = [];
  for (const step of path) {
    const count = partCount(type);
    if ('member' in step && (isStruct(type) || step.member < (count ?? 0))) offset += offsetOf(type, step.member);
    else {
      const index = 'index' in step ? context.scalar(step.index) : context.assembler.constant(step.member);
      turns.push({ index, stride: offsetOf(type, 1), count, span: 1 });
    }
    type = partType(type, 'member' in step ? step.member : 0) as Type;
  }
  return { offset, turns, type };
}

export const indicesOf = ({ turns }: Route): Value => turns.map(({ index }) => index);

export const hasSignedIndex = (context: Context, path: readonly Step[]): boolean =>
  path.some((step) => 'index' in step && context.typeOf(step.index) === 'i32');

/** The offset that all active invocations share, or -1 if they differ, or there is more to do than to access it. */
export function sharedOffset({ registers }: Workgroup, { offset, turns }: Route, length: number): number {
  let total = offset;
  for (const { index, stride, count, span } of turns) {
    const value = registers.words[index.slot] as number;
    if (registers.spread(index.slot) !== 0 || registers.hasShadows(index.slot) || value + span > (count ?? length))
      return -1;
    total += value * stride;
  }
  return total;
}

/** Makes all active invocations, at one offset, the candidates that `follow` then sifts. */
export function selectActive({ places, lanes }: Workgroup, offset: number): void {
  places.lanes.set(lanes.list);
  places.offsets.fill(offset, 0, lanes.count);
  places.count = lanes.count;
  places.strayCount = 0;
  places.undecided = false;
}

/** Moves each of the workgroup's `places` along the turns, setting aside those that leave the bounds. */
export function follow(group: Workgroup, turns: readonly Turn[], length: number, site: number): void {
  const { places, registers } = group;
  const { lanes, offsets } = places;
  const { words } = registers;
  for (const { index, stride, count, span } of turns) {
    if (group.use(index.slot, site, 'takes as an index')) places.undecided = true;
    const start = registers.start(index.slot);
    const spread = registers.spread(index.slot);
    const last = (count ?? length) - span;
    const candidates = places.count;
    let kept = 0;
    for (let k = 0; k < candidates; k++) {
      const lane = lanes[k] as number;
      const value = words[start + (lane & spread)] as number;
      if (value <= last) {
        offsets[kept] = (offsets[k] as number) + Math.imul(value, stride);
        lanes[kept++] = lane;
      } else {
        places.strays[places.strayCount] = lane;
        places.strayIndices[places.strayCount] = value;
        places.strayLimits[places.strayCount++] = last + span;
      }
    }
    places.count = kept;
  }
}

/** The usual case in one pass: one index, with no shadow value, and in bounds everywhere. Answers whether it was that. */
function followOne({ places, lanes, registers }: Workgroup, offset: number, turn: Turn, length: number): boolean {
  const { slot } = turn.index;
  const last = ((turn.count ?? length) - turn.span) | 0;
  if (registers.hasShadows(slot) || registers.spread(slot) === 0 || lanes.count !== lanes.high - lanes.low)
    return false;
  const { ints } = registers;
  const { offsets } = places;
  const { count } = lanes;
  const { stride } = turn;
  const start = registers.start(slot) + lanes.low;
  let signs = 0;
  for (let k = 0; k < count; k++) {
    const value = ints[start + k] as number;
    signs |= value | (last - value);
    offsets[k] = offset + Math.imul(value, stride);
  }
  places.lanes.set(lanes.list);
  places.count = count;
  places.strayCount = 0;
  places.undecided = false;
  return signs >= 0;
}

/** Sets the workgroup's `places` to where the route takes each active invocation. */
export function locate(group: Workgroup, { offset, turns }: Route, length: number, site: number): void {
  if (turns.length === 1 && followOne(group, offset, turns[0] as Turn, length)) return;
  selectActive(group, offset);
  follow(group, turns, length, site);
}

export type Verb = 'reads' | 'writes';

export function reportOutOfBounds(
  group: Workgroup,
  site: number,
  lane: number,
  verb: Verb,
  rawIndex: number,
  extent: string,
): void {
  const { report, checks } = group.dispatch;
  if (!checks || !report.isNew(site, 'out-of-bounds')) return;
  const buffer = report.site(site).subject;
  const index = report.indexAt(site, rawIndex);
  const reason = verb === 'reads' ? ', and nothing guards the read on this device' : '';
  const message = `${verb} ${buffer} at index ${index}, but ${extent}${reason}.`;
  report.blame(site, group.index, lane, { kind: 'out-of-bounds', message, buffer, index });
}

/** Reports the first of the `places` that left the bounds. */
export function reportStrays(group: Workgroup, site: number, verb: Verb): void {
  const { strays, strayIndices, strayLimits, strayCount } = group.places;
  if (strayCount === 0) return;
  const extent = `its length is ${strayLimits[0] as number}`;
  reportOutOfBounds(group, site, strays[0] as number, verb, strayIndices[0] as number, extent);
}

/** Ends a load into rows: invocations out of bounds get a tainted 0, and an undecided index taints the rest. */
export function finishLoad(group: Workgroup, targets: Int32Array, site: number): void {
  const { registers, places, dispatch } = group;
  if (places.strayCount === 0 && !places.undecided) return;
  if (!dispatch.robust) reportStrays(group, site, 'reads');
  const taint = dispatch.checks && dispatch.robust ? taintOf('out-of-bounds', site) : 0;
  for (const slot of targets) {
    for (let k = 0; k < places.strayCount; k++) {
      const lane = places.strays[k] as number;
      registers.ints[registers.cell(slot, lane)] = 0;
      registers.setShadow(slot, lane, taint === 0 ? 0 : taint - (places.strayIndices[k] as number));
    }
    if (places.undecided)
      for (const lane of places.lanes.subarray(0, places.count))
        registers.setShadow(slot, lane, Math.min(registers.shadow(slot, lane), undecided));
  }
}

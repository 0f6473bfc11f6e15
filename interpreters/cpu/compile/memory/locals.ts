/** Variables that each invocation has for itself. They live in registers, and a run-time index picks among those. */
import { cached } from '../../../../src/ir/cached.js';
import type { Apply, Declare, Load, Store } from '../../../../src/ir/statement.js';
import type { Type } from '../../../../src/types/type.js';
import type { Workgroup } from '../../machine/workgroup.js';
import { type Assembler, Register, slotsOf } from '../assembler.js';
import type { Context, Local, Value } from '../context.js';
import type { Route } from './route.js';
import { finishLoad, locate, hasSignedIndex, indicesOf, reportStrays, routeOf, sharedOffset } from './route.js';

/** Replaces whole registers, which no parked invocation needs. */
export function move(assembler: Assembler, targets: Value, sources: Value): Value {
  assembler.emit([...sources, ...targets], () => {
    const [to, from] = [slotsOf(targets), slotsOf(sources)];
    return ({ registers, lanes }) => {
      for (let i = 0; i < to.length; i++) registers.move(to[i] as number, from[i] as number, lanes);
    };
  });
  return targets;
}

export function initialise(assembler: Assembler, local: Local, value: Value): void {
  const { owners } = local;
  assembler.emit([owners], () => (group) => group.registers.share(owners.slot, group.lanes.count));
  move(assembler, local.registers, value);
}

export function declare({ id, type, label, initial }: Declare, context: Context): void {
  const local = { name: label ?? 'a variable', registers: context.fresh(type), owners: new Register() };
  context.locals.set(id, local);
  initialise(context.assembler, local, initial === undefined ? context.zeros(type) : context.value(initial));
}

/** While all who declared a variable are active, it can be replaced whole, and so can stay one shared cell. */
function assignAt(
  { registers, lanes }: Workgroup,
  owners: number,
  to: Int32Array,
  offset: number,
  from: Int32Array,
): void {
  const whole = registers.ints[owners] === lanes.count;
  for (let i = 0; i < from.length; i++) {
    if (whole) registers.move(to[offset + i] as number, from[i] as number, lanes);
    else registers.merge(to[offset + i] as number, from[i] as number, lanes);
  }
}

export function assign(assembler: Assembler, owners: Register, targets: Value, sources: Value): void {
  assembler.emit([owners, ...sources, ...targets], () => {
    const [to, from] = [slotsOf(targets), slotsOf(sources)];
    return (group) => assignAt(group, owners.slot, to, 0, from);
  });
}

export const localRoute = (context: Context, root: Type, path: Load['place']['path']): Route =>
  routeOf(context, root, path, (type, part) => context.startOf(type, part));

/** All who index one value share its list of slots, so that many accesses to a long array take little memory. */
const sharedSlots = cached((value: Value) => slotsOf(value));

function gather(context: Context, whole: Value, route: Route, site: number): Value {
  const targets = context.fresh(route.type);
  context.assembler.emit([...indicesOf(route), ...whole, ...targets], () => {
    const [to, from] = [slotsOf(targets), sharedSlots(whole)];
    return (group) => {
      const { registers, places } = group;
      const offset = sharedOffset(group, route, 0);
      if (offset >= 0) {
        for (let i = 0; i < to.length; i++) registers.move(to[i] as number, from[offset + i] as number, group.lanes);
        return;
      }
      locate(group, route, 0, site);
      to.forEach((slot, i) => {
        registers.open(slot);
        for (let k = 0; k < places.count; k++) {
          const lane = places.lanes[k] as number;
          registers.moveLane(slot, lane, from[(places.offsets[k] as number) + i] as number, lane);
        }
      });
      finishLoad(group, to, site);
    };
  });
  return targets;
}

/** The `index` operator. */
export function pickPart(statement: Apply, context: Context): Value {
  const [of, index] = statement.args as [number, number];
  const path = [{ index }];
  const site = context.assembler.site(statement, 'a value', hasSignedIndex(context, path));
  return gather(context, context.value(of), localRoute(context, context.typeOf(of), path), site);
}

/** A view has already been turned into the `route`. */
export function loadLocal(context: Context, local: Local, route: Route, site: number): Value {
  if (route.turns.length > 0) return gather(context, local.registers, route, site);
  const targets = context.fresh(route.type);
  return move(context.assembler, targets, local.registers.slice(route.offset, route.offset + targets.length));
}

export function storeLocal(context: Context, local: Local, route: Route, site: number, { value }: Store): void {
  const sources = context.value(value);
  const { owners, registers: whole } = local;
  if (route.turns.length === 0)
    return assign(context.assembler, owners, whole.slice(route.offset, route.offset + sources.length), sources);
  context.assembler.emit([owners, ...indicesOf(route), ...sources, ...whole], () => {
    const [to, from] = [sharedSlots(whole), slotsOf(sources)];
    return (group) => {
      const { registers, places } = group;
      const offset = sharedOffset(group, route, 0);
      if (offset >= 0) return assignAt(group, owners.slot, to, offset, from);
      locate(group, route, 0, site);
      reportStrays(group, site, 'writes');
      if (places.undecided) group.undecide(site, 'the index');
      for (let k = 0; k < places.count; k++) {
        const lane = places.lanes[k] as number;
        for (let i = 0; i < from.length; i++) {
          const slot = to[(places.offsets[k] as number) + i] as number;
          registers.widen(slot);
          registers.moveLane(slot, lane, from[i] as number, lane);
        }
      }
    };
  });
}

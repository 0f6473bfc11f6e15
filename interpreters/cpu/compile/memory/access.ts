/** Loads and stores, through any view, of variables and of memory. */
import type { Load, Place, Store, UniformLoad } from '../../../../src/ir/statement.js';
import { placeType } from '../../../../src/ir/traversal/walk.js';
import { isVector, partCount } from '../../../../src/types/inspect.js';
import { layoutOf } from '../../../../src/types/layout.js';
import type { Type } from '../../../../src/types/type.js';
import type { Memory } from '../../machine/memory.js';
import type { Workgroup } from '../../machine/workgroup.js';
import { Address, type Leaf, leavesOf, scramble } from './address.js';
import { compute } from '../arithmetic/arithmetic.js';
import { Register, slotsOf } from '../assembler.js';
import type { Compilers, Context, Value } from '../context.js';
import { barrier } from '../control/control.js';
import { declare, loadLocal, localRoute, storeLocal } from './locals.js';
import { finishLoad, hasSignedIndex, reportStrays, type Route, sharedOffset, type Turn } from './route.js';
import { readLeaf, readPlainly, writeLeaf } from './transfer.js';

function checkAlignment({ assembler }: Context, index: Register, multiple: number, site: number): void {
  assembler.emit([index], () => (group) => {
    const { registers, lanes, dispatch } = group;
    for (let k = 0; dispatch.checks && k < lanes.count; k++) {
      const lane = lanes.list[k] as number;
      const value = registers.word(index.slot, lane);
      if (value % multiple === 0 || !dispatch.report.isNew(site, 'misaligned')) continue;
      const buffer = dispatch.report.site(site).subject;
      const message = `accesses ${buffer} at index ${value}, but this access needs a multiple of ${multiple}.`;
      dispatch.report.blame(site, group.index, lane, { kind: 'misaligned', message, buffer, index: value });
    }
  });
}

/** Changes a route's last turn to what a view reads or writes: the word that holds a byte, or several elements. */
const throughView =
  (context: Context, view: Load['view'], type: Type) =>
  (route: Route, site: number): Route => {
    if (view === undefined) return route;
    const { assembler } = context;
    const last = route.turns.at(-1) as Turn;
    const span = view === 'wide' ? (partCount(type) ?? 1) : 1;
    if (view !== 'u8') checkAlignment(context, last.index, view === 'wide' ? span : 2, site);
    const index =
      view === 'wide'
        ? compute(assembler, 'and', 'u32', [last.index, assembler.constant(-span)])
        : compute(assembler, 'shr', 'u32', [last.index, assembler.constant(2)]);
    return { offset: route.offset, turns: [...route.turns.slice(0, -1), { ...last, index, span }], type };
  };

/** The byte or half of a word that a view's index picks. */
function extract(context: Context, { view, place }: Load, word: Register): Register {
  const { assembler } = context;
  const bits = (op: 'and' | 'shl', x: Register, operand: number): Register =>
    compute(assembler, op, 'u32', [x, assembler.constant(operand)]);
  const index = context.scalar((place.path.at(-1) as { index: number }).index);
  const shift = bits('shl', bits('and', index, view === 'u8' ? 3 : 2), 3);
  return bits('and', compute(assembler, 'shr', 'u32', [word, shift]), view === 'u8' ? 0xff : 0xffff);
}

function leavesAt({ type, turns }: Route, view: Load['view']): Leaf[] {
  const leaves = leavesOf(type);
  return view === 'wide'
    ? leaves.map(({ scalar }, i) => ({ scalar, offset: i * (turns.at(-1) as Turn).stride }))
    : leaves;
}

function loadMemory(context: Context, statement: Load | UniformLoad, view: Load['view']): Value {
  const address = new Address(context, statement, statement.place, throughView(context, view, statement.type));
  const { route, site } = address;
  const leaves = leavesAt(route, view);
  const { size } = layoutOf(route.type);
  const counted = context.symbols.globals.get(statement.place.root)?.space !== 'constant';
  const targets = context.fresh(route.type);
  const isOneWord = route.turns.length === 1 && leaves.length === 1 && size === 4;
  context.assembler.emit([...address.indices, ...targets], () => {
    const to = slotsOf(targets);
    const read = (group: Workgroup, memory: Memory): void => {
      for (let i = 0; i < to.length; i++) readLeaf(group, memory, leaves[i] as Leaf, to[i] as number, site);
      if (counted) group.dispatch.traffic?.addAll(site, memory, 'Read', group.places, size);
      finishLoad(group, to, site);
    };
    return (group) => {
      const { registers, lanes, places } = group;
      const memory = group.dispatch.traffic === undefined ? address.sharedMemory(group) : undefined;
      const offset = memory === undefined ? -1 : sharedOffset(group, route, memory.length);
      for (let i = 0; i < to.length; i++) registers.open(to[i] as number, offset >> 31);
      if (isOneWord && memory !== undefined && offset < 0 && readPlainly(group, memory, route, to[0] as number)) return;
      if (memory === undefined || offset < 0) return address.resolve(group, read);
      // The two invocations that are farthest apart race with whatever any of the others would.
      places.lanes[0] = lanes.low;
      places.lanes[1] = lanes.high - 1;
      places.offsets[0] = places.offsets[1] = offset;
      places.count = Math.min(lanes.count, 2);
      places.strayCount = 0;
      places.undecided = false;
      read(group, memory);
    };
  });
  return targets;
}

/** Where the components of the vector lie, if the place is one of them. */
function vectorAround(context: Context, { root, path }: Place): { leaves: Leaf[]; align: number } | undefined {
  const parent = path.length === 0 ? undefined : placeType(context.typeOf(root), { path: path.slice(0, -1) });
  return parent !== undefined && isVector(parent)
    ? { leaves: leavesOf(parent), align: layoutOf(parent).align }
    : undefined;
}

function storeMemory(context: Context, statement: Store): void {
  const { place, view, value } = statement;
  const address = new Address(context, statement, place, throughView(context, view, context.typeOf(value)));
  const { route, site } = address;
  const leaves = leavesAt(route, view);
  const { size } = layoutOf(route.type);
  const vector = vectorAround(context, place);
  const sources = context.value(value);
  context.assembler.emit([...address.indices, ...sources], () => {
    const from = slotsOf(sources);
    const write = (group: Workgroup, memory: Memory): void => {
      const { places, dispatch } = group;
      reportStrays(group, site, 'writes');
      if (places.undecided) scramble(group, memory, site);
      for (let i = 0; i < from.length; i++) writeLeaf(group, memory, leaves[i] as Leaf, from[i] as number, site);
      dispatch.traffic?.addAll(site, memory, 'Written', places, size);
      if (vector === undefined || !dispatch.checks) return;
      for (let k = 0; k < places.count; k++) {
        const own = places.offsets[k] as number;
        for (const { offset } of vector.leaves) {
          const other = (own & -vector.align) + offset;
          if (other !== own) group.races.writeBeside(memory, own, other, places.lanes[k] as number, site);
        }
      }
    };
    return (group) => address.resolve(group, write);
  });
}

function routeToLocal(context: Context, statement: Load | Store, type: Type): [Route, number] {
  const { root, path } = statement.place;
  const site = context.assembler.site(statement, context.nameOf(root), hasSignedIndex(context, path));
  return [throughView(context, statement.view, type)(localRoute(context, context.typeOf(root), path), site), site];
}

export const accessStatements: Compilers<'variable' | 'load' | 'store' | 'uniformLoad' | 'length'> = {
  variable: declare,
  load(statement, context) {
    const { id, view, type, place } = statement;
    const local = context.locals.get(place.root);
    const value =
      local === undefined
        ? loadMemory(context, statement, view)
        : loadLocal(context, local, ...routeToLocal(context, statement, type));
    context.define(
      id,
      view === 'u8' || view === 'u16' ? value.map((word) => extract(context, statement, word)) : value,
    );
  },
  store(statement, context) {
    const local = context.locals.get(statement.place.root);
    if (local === undefined) storeMemory(context, statement);
    else storeLocal(context, local, ...routeToLocal(context, statement, context.typeOf(statement.value)), statement);
  },
  uniformLoad(statement, context) {
    barrier(context, statement, 'workgroup');
    context.define(statement.id, loadMemory(context, statement, undefined));
    barrier(context, statement, 'workgroup');
  },
  length(statement, context) {
    const address = new Address(context, statement, statement.place);
    const target = new Register();
    context.define(statement.id, [target]);
    const measure = (group: Workgroup, { length }: Memory): void => {
      const { registers, places } = group;
      for (const lane of places.lanes.subarray(0, places.count))
        registers.ints[registers.cell(target.slot, lane)] = length;
      finishLoad(group, slotsOf([target]), address.site);
    };
    context.assembler.emit([...address.indices, target], () => (group) => {
      const memory = address.sharedMemory(group);
      if (memory !== undefined) return group.registers.share(target.slot, memory.length);
      group.registers.open(target.slot);
      address.resolve(group, measure);
    });
  },
};

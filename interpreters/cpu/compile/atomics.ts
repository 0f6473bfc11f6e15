/** Atomics. The seed picks the order of the invocations, and whether another workgroup runs next. */
import type { AtomicOperator } from '../../../src/ir/effects.js';
import type { Scalar } from '../../../src/types/type.js';
import type { Memory } from '../machine/memory.js';
import { Estimate, undecided } from '../machine/notes.js';
import type { Workgroup } from '../machine/workgroup.js';
import { Address, scramble } from './address.js';
import { Register, slotsOf } from './assembler.js';
import type { Compilers } from './context.js';
import { viewOf } from './context.js';
import { operationOf } from './operation.js';
import { reportStrays } from './route.js';
import { writeNote } from './transfer.js';

/** Operators of one family leave the same contents in any order, except those that `replace` them. */
const families: Record<AtomicOperator, string> = {
  load: 'load',
  add: 'add',
  sub: 'add',
  min: 'min',
  max: 'max',
  and: 'and',
  or: 'or',
  xor: 'xor',
  store: 'replace',
  exchange: 'replace',
  compareExchange: 'replace',
};

const keyOf = (memory: Memory, family: string): string => `${family} ${memory.name}`;

/**
 * Logs an access and marks the families whose results depend on order because of it. Answers whether the
 * contents do too. `harmless` says that it replaces them by the same bits.
 */
function contend(
  group: Workgroup,
  memory: Memory,
  cell: number,
  lane: number,
  family: string,
  harmless: boolean,
): boolean {
  const { clock, dispatch } = group;
  if (!memory.atomics.has(family)) memory.atomics.set(family, memory.newLog());
  let disputed = false;
  for (const [other, log] of memory.atomics) {
    if ((family !== 'load' || other !== 'load') && log.unordered(clock, cell, lane) >= 0) {
      dispatch.contested.add(keyOf(memory, family)).add(keyOf(memory, other));
      if (family !== 'load' && other !== 'load') disputed ||= family !== other || (family === 'replace' && !harmless);
    }
    if (other === family) log.add(clock, cell, lane, 0);
  }
  return disputed;
}

/** Where workgroups wait for each other, an atomic carries the stores before it, between two storage barriers. */
function handOn({ clock }: Workgroup, memory: Memory, cell: number, op: AtomicOperator): void {
  const previous = op === 'store' ? undefined : memory.releases.get(cell);
  if (previous !== undefined) clock.observe(previous);
  if (op !== 'load') memory.releases.set(cell, clock.release(previous));
}

const shuffled = (count: number, random: (limit: number) => number): Int32Array => {
  const order = new Int32Array(count);
  for (let k = 1; k < count; k++) {
    const other = random(k + 1);
    order[k] = order[other] as number;
    order[other] = k;
  }
  return order;
};

const single = new Float32Array(1);
const singleBits = new Int32Array(single.buffer);
const [contents, operand] = [new Estimate(), new Estimate()];

/** One storage atomic in this many lets another workgroup run. */
const switchOdds = 3;

/** An atomic takes as long as many operations, and a loop that spins on one should meet the step limit as soon. */
const stepsPerAccess = 32;

export const atomicStatements: Compilers<'atomic'> = {
  atomic(statement, context) {
    const { op, place } = statement;
    const type = statement.type as Scalar;
    const view = viewOf(type);
    const family = families[op];
    const address = new Address(context, statement, place);
    const { site } = address;
    const args = statement.args.map((id) => context.scalar(id));
    const target = new Register();
    context.define(statement.id, [target]);
    const operation = family === 'load' || family === 'replace' ? undefined : operationOf(op as 'add', type);
    const inStorage = context.symbols.globals.get(place.root)?.space === 'storage';
    const ordersWorkgroups = inStorage && context.kernel.waitsOnWorkgroups === true;
    const overflowSite = view === 'floats' ? context.assembler.site(statement, `atomic ${op}`) : site;

    context.assembler.emit([...address.indices, ...args, target], () => {
      const [first = 0, second = first] = slotsOf(args);
      const isUsed = target.last > target.first;

      /** Sets `contents`, and answers with their bits. */
      const update = ({ registers, dispatch }: Workgroup, memory: Memory, offset: number, lane: number): number => {
        const bits = (singleBits[0] = memory.ints[offset >> 2] as number);
        contents.set(view === 'floats' ? (single[0] as number) : view === 'words' ? bits >>> 0 : bits);
        memory.notes?.read(offset >> memory.shift, contents);
        contents.note = memory.noteAt(offset, site);
        if (operation !== undefined) {
          const { value } = operation.accumulate(
            dispatch,
            overflowSite,
            contents,
            registers.read(first, lane, view, operand),
          );
          single[0] = value;
          return view === 'floats' ? (singleBits[0] as number) : value | 0;
        }
        const doubt = op === 'compareExchange' ? Math.min(contents.note, registers.note(first, lane), 0) : 0;
        const replaces = op !== 'compareExchange' || bits >>> 0 === registers.word(first, lane);
        contents.set(0, doubt < 0 ? doubt : replaces ? registers.note(second, lane) : contents.note);
        return replaces ? registers.word(second, lane) | 0 : bits;
      };

      const access = (group: Workgroup, memory: Memory): void => {
        const { registers, places, dispatch } = group;
        const key = keyOf(memory, family);
        reportStrays(group, site, op === 'load' ? 'reads' : 'writes');
        for (const lane of places.strays.subarray(0, places.strayCount))
          registers.ints[registers.cell(target.slot, lane)] = 0;
        if (places.undecided && op !== 'load') scramble(group, memory, site);
        if (isUsed) memory.wasRead = true;
        const isSure = !places.undecided && !dispatch.contested.has(key);
        if (isUsed && isSure) dispatch.trusted.add(key);
        for (const k of shuffled(places.count, dispatch.random)) {
          const lane = places.lanes[k] as number;
          const offset = places.offsets[k] as number;
          const cell = offset >> memory.shift;
          const before = memory.ints[offset >> 2] as number;
          const note = memory.noteAt(offset, site);
          registers.ints[registers.cell(target.slot, lane)] = before;
          registers.setNote(target.slot, lane, isSure ? note : Math.min(note, undecided));
          if (ordersWorkgroups && dispatch.checks) handOn(group, memory, cell, op);
          const after = op === 'load' ? before : update(group, memory, offset, lane);
          const harmless = before === after && note === 0 && op !== 'compareExchange';
          const disputed = dispatch.bounded && contend(group, memory, cell, lane, family, harmless);
          if (op === 'load') continue;
          memory.ints[offset >> 2] = after;
          memory.coverage?.write(group.index, offset, 4, contents.note, true);
          if (!disputed && contents.terms > 0) memory.annotate().write(cell, contents);
          else
            writeNote(group, memory, offset, lane, disputed ? Math.min(contents.note, undecided) : contents.note, site);
        }
        if (op !== 'store') dispatch.traffic?.add(site, memory, 'Read', 4 * places.count);
        if (op !== 'load') dispatch.traffic?.add(site, memory, 'Written', 4 * places.count);
      };

      return (group) => {
        group.registers.open(target.slot);
        group.steps += stepsPerAccess * group.lanes.count;
        address.resolve(group, access);
        if (inStorage && group.dispatch.random(switchOdds) === 0) group.status = 'suspended';
      };
    });
  },
};

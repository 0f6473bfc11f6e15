/** Atomics. The seed picks the order of the invocations, whether a weak exchange fails, and who runs next. */
import type { Finding } from '../../../../src/ir/finding.js';
import type { Scalar } from '../../../../src/types/type.js';
import type { Memory } from '../../machine/memory.js';
import { bitsOf, blurred, Estimate, floatOf, undecided } from '../../machine/shadows.js';
import type { Workgroup } from '../../machine/workgroup.js';
import { Address, scramble } from '../memory/address.js';
import { Register, slotsOf } from '../assembler.js';
import { contend, families, handOn, isBlind, keyOf } from './atomic-order.js';
import { type Compilers, viewOf } from '../context.js';
import { operationOf } from '../arithmetic/operation.js';
import { reportStrays } from '../memory/route.js';
import { traitsOf } from '../traits.js';
import { writeShadow } from '../memory/transfer.js';

/** Fisher and Yates's shuffle of the first `count` numbers, into `order`. */
const shuffle = (order: Int32Array, count: number, random: (limit: number) => number): void => {
  order[0] = 0;
  for (let k = 1; k < count; k++) {
    const other = random(k + 1);
    order[k] = order[other] as number;
    order[other] = k;
  }
};

const [contents, operand] = [new Estimate(), new Estimate()];

/** One storage atomic in this many lets another workgroup run, one atomic in this many the other half of its own. */
const [switchOdds, yieldOdds] = [3, 16];

/** One weak exchange in this many fails, but never twice in a row for one invocation. */
const failureOdds = 3;

function failsSpuriously({ dispatch, justFailed }: Workgroup, lane: number): boolean {
  if (justFailed.delete(lane) || dispatch.random(failureOdds) !== 0) return false;
  justFailed.add(lane);
  dispatch.changes++;
  return true;
}

const neverRetried: Finding = {
  kind: 'weak-exchange',
  warning: true,
  message:
    'tries a weak compare-exchange once, and ignores `exchanged`. It may fail though the values match, and then nothing is stored. Retry in a loop until it has exchanged, or `old_value` differs.',
};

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

    const weak = statement.weak === true ? context.weakExchanges.get(statement.id) : undefined;
    const exchanged = weak === undefined ? [] : context.define(weak.exchanged, [new Register()]);
    const isCleared = traitsOf(context.kernel).clearedAtomics.has(place.root);

    context.assembler.emit([...address.indices, ...args, target, ...exchanged], () => {
      const [first = 0, second = first] = slotsOf(args);
      const [flag = -1] = slotsOf(exchanged);
      const isUsed = [target, ...exchanged].some((register) => register.last > register.first);
      const clears = op === 'store' || (op === 'exchange' && !isUsed);
      const watchesClears = isCleared && (clears || operation !== undefined);

      /** Sets `contents`, and answers with their bits. */
      const update = ({ registers, dispatch }: Workgroup, memory: Memory, offset: number, lane: number): number => {
        const bits = memory.ints[offset >> 2] as number;
        contents.set(view === 'floats' ? floatOf(bits) : view === 'words' ? bits >>> 0 : bits);
        memory.shadows?.read(offset >> memory.shift, contents);
        contents.shadow = memory.shadowAt(offset, site);
        if (operation !== undefined) {
          registers.read(first, lane, view, operand);
          const { value } = operation.accumulate(dispatch, overflowSite, contents, operand);
          return view === 'floats' ? bitsOf(value) : value | 0;
        }
        const doubt =
          op === 'compareExchange' ? blurred(Math.min(contents.shadow, registers.shadow(first, lane), 0)) : 0;
        const replaces = op !== 'compareExchange' || bits >>> 0 === registers.word(first, lane);
        contents.set(0, doubt < 0 ? doubt : replaces ? registers.shadow(second, lane) : contents.shadow);
        return replaces ? registers.word(second, lane) | 0 : bits;
      };

      /** Sets `exchanged` for one invocation. Answers whether it failed spuriously. */
      const tryWeakly = (group: Workgroup, lane: number, before: number): boolean => {
        const { registers, dispatch } = group;
        const matches = before >>> 0 === registers.word(first, lane);
        const fails = matches && failsSpuriously(group, lane);
        const isOnce = matches && weak?.isInLoop === false;
        const doubt = Math.min(registers.shadow(target.slot, lane), registers.shadow(first, lane), 0);
        registers.ints[registers.cell(flag, lane)] = matches && !fails ? 1 : 0;
        registers.setShadow(flag, lane, isOnce && dispatch.bounded ? Math.min(doubt, undecided) : doubt);
        if (isOnce && !weak.isHeeded) group.blameOnce(site, lane, neverRetried);
        return fails;
      };

      const access = (group: Workgroup, memory: Memory): void => {
        const { registers, places, dispatch } = group;
        const key = dispatch.bounded ? keyOf(memory, family) : '';
        reportStrays(group, site, op === 'load' ? 'reads' : 'writes');
        for (let k = 0; k < places.strayCount; k++) {
          const lane = places.strays[k] as number;
          registers.ints[registers.cell(target.slot, lane)] = 0;
          // It counts as exchanged, so that a loop which retries it ends.
          if (flag >= 0) registers.ints[registers.cell(flag, lane)] = 1;
        }
        if (places.undecided && op !== 'load') scramble(group, memory, site);
        if (isUsed) memory.wasRead = true;
        const isSure = !places.undecided && !dispatch.contested.has(key);
        if (isUsed && isSure && dispatch.bounded) dispatch.trusted.add(key);
        const blind = isBlind(group, memory);
        shuffle(places.order, places.count, dispatch.random);
        for (let turn = 0; turn < places.count; turn++) {
          const k = places.order[turn] as number;
          const lane = places.lanes[k] as number;
          const offset = places.offsets[k] as number;
          const cell = offset >> memory.shift;
          const before = memory.ints[offset >> 2] as number;
          const shadow = memory.shadowAt(offset, site);
          registers.ints[registers.cell(target.slot, lane)] = before;
          registers.setShadow(target.slot, lane, isSure ? shadow : Math.min(shadow, undecided));
          if (ordersWorkgroups && dispatch.checks) handOn(group, memory, cell, op);
          const fails = weak !== undefined && tryWeakly(group, lane, before);
          const wanted = op === 'load' ? before : update(group, memory, offset, lane);
          const after = fails ? before : wanted;
          const harmless = before === after && shadow === 0 && op !== 'compareExchange';
          const disputed =
            dispatch.bounded &&
            (contend(group, memory, cell, lane, family, harmless) || (weak?.isInLoop === false && wanted !== before));
          if (op === 'load') continue;
          if (after !== before) dispatch.changes++;
          if (watchesClears && dispatch.checks)
            group.races.atomic(memory, offset, lane, site, clears, blind, after !== before);
          memory.ints[offset >> 2] = after;
          memory.coverage?.write(group.index, offset, 4, contents.shadow, true);
          if (disputed) contents.set(contents.value, Math.min(contents.shadow, undecided));
          if (contents.terms > 0) memory.annotate().write(cell, contents);
          else writeShadow(group, memory, offset, lane, contents.shadow, site);
        }
        if (op !== 'store') dispatch.traffic?.add(site, memory, 'Read', 4 * places.count);
        if (op !== 'load') dispatch.traffic?.add(site, memory, 'Written', 4 * places.count);
      };

      return (group) => {
        const { registers, dispatch } = group;
        registers.open(target.slot);
        if (flag >= 0) registers.open(flag);
        group.steps += stepsPerAccess * group.lanes.count;
        address.resolve(group, access);
        if (isUsed) group.readAtomicAt = group.barriers;
        if (isUsed && inStorage) group.hasReadStorageAtomic = true;
        const mayPause = inStorage && group.keepsTurnAt !== dispatch.changes;
        if (mayPause && dispatch.random(switchOdds) === 0) group.status = 'suspended';
        else if (group.isHalf && dispatch.random(yieldOdds) === 0) group.status = 'yielded';
      };
    });
  },
};

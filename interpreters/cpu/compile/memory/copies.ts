/**
 * Async copies. One writes its target twice: with a taint when it starts, and with the data when its invocation waits
 * for it. So a read before the wait is tainted, and one with no barrier after the wait is a race.
 */
import { remembered } from '../../../../src/ir/cached.js';
import { layoutOf } from '../../../../src/types/layout.js';
import { taintOf } from '../../machine/shadows.js';
import type { PendingCopy, Workgroup } from '../../machine/workgroup.js';
import { leavesOf } from './address.js';
import { ArrayRun, type ElementRange } from './array-run.js';
import type { Compilers } from '../context.js';
import { reportOutOfBounds, type Verb } from './route.js';
import { isHalf } from '../../../../src/types/scalars.js';

const queueOf = ({ copies }: Workgroup, lane: number): { commits: number; readonly pending: PendingCopy[] } =>
  remembered(copies, lane, () => ({ commits: 0, pending: [] }));

/** Reports a run whose first `count` elements are not all in bounds. */
function checkRun(group: Workgroup, site: number, lane: number, verb: Verb, run: ElementRange, count: number): void {
  if (count > 0 && run.first + count > run.length)
    reportOutOfBounds(group, site, lane, verb, Math.max(run.first, run.length), `its length is ${run.length}`);
}

export const copyStatements: Compilers<'copyAsync' | 'commitCopies' | 'waitCopies'> = {
  copyAsync(statement, context) {
    const { count } = statement;
    const to = new ArrayRun(context, statement, statement.to);
    const from = new ArrayRun(context, statement, statement.from);
    const valid = statement.valid === undefined ? context.assembler.constant(count) : context.scalar(statement.valid);
    const leaves = leavesOf(to.element);
    const { size } = layoutOf(to.element);

    /** Visits each scalar of the target that is in bounds. */
    const eachScalar = (
      target: ElementRange,
      each: (offset: number, element: number, leaf: number, isShort: boolean) => void,
    ): void => {
      for (let element = 0; element < Math.min(count, target.length - target.first); element++)
        for (const { offset, scalar } of leaves)
          each(target.offset + (target.first + element) * to.stride + offset, element, offset, isHalf(scalar));
    };

    const land = (group: Workgroup, lane: number, target: ElementRange, source: ElementRange, wanted: number): void => {
      const { memory } = target;
      const { checks, robust, report } = group.dispatch;
      eachScalar(target, (offset, element, leaf, isShort) => {
        const index = source.first + element;
        const isRead = element < wanted && source.first + wanted <= source.length;
        const origin = source.offset + index * from.stride + leaf;
        if (isShort) memory.halves[offset >> 1] = isRead ? (source.memory.halves[origin >> 1] as number) : 0;
        else memory.ints[offset >> 2] = isRead ? (source.memory.ints[origin >> 2] as number) : 0;
        if (!checks) return;
        const isOverwritten = memory.shadowAt(offset, 0) !== taintOf('in-flight', to.site, target.first + element);
        if (isOverwritten && report.isNew(to.site, 'overwritten')) {
          const place = memory.describe(offset);
          const message = `copies to ${place.path}, which is written again before the copy has been waited for.`;
          report.blame(to.site, group.index, lane, { kind: 'race', message, buffer: memory.name, index: place.index });
        }
        group.races.write(memory, offset, lane, to.site, false);
        const stray = element < wanted && robust ? taintOf('out-of-bounds', from.site, index) : 0;
        memory.setShadow(offset, isRead ? source.memory.shadowAt(origin, from.site) : stray);
      });
    };

    context.assembler.emit([...to.indices, ...from.indices, valid], () => (group) => {
      const { dispatch } = group;
      dispatch.changes++;
      const [targets, sources] = [to.resolve(group), from.resolve(group)];
      if (group.use(valid.slot, to.site, 'takes as a length')) group.undecide(to.site, 'the length');
      for (const lane of group.lanes.active) {
        const [target, source] = [targets[lane] as ElementRange, sources[lane] as ElementRange];
        const wanted = Math.min(group.registers.word(valid.slot, lane), count);
        checkRun(group, to.site, lane, 'writes', target, count);
        if (!dispatch.robust) checkRun(group, from.site, lane, 'reads', source, wanted);
        if (dispatch.checks)
          eachScalar(target, (offset, element) => {
            group.races.write(target.memory, offset, lane, to.site, false);
            target.memory.setShadow(offset, taintOf('in-flight', to.site, target.first + element));
          });
        dispatch.traffic?.add(from.site, source.memory, 'Read', wanted * size);
        dispatch.traffic?.add(to.site, target.memory, 'Written', count * size);
        const queue = queueOf(group, lane);
        queue.pending.push({ batch: queue.commits, land: () => land(group, lane, target, source, wanted) });
      }
    });
  },
  commitCopies: (_, { assembler }) =>
    assembler.emit([], () => (group) => {
      for (const lane of group.lanes.active) queueOf(group, lane).commits++;
    }),
  waitCopies: (statement, { assembler }) =>
    assembler.emit([], () => (group) => {
      for (const lane of group.lanes.active) {
        const { commits, pending } = queueOf(group, lane);
        while ((pending[0]?.batch ?? Infinity) < commits - statement.pending) pending.shift()?.land();
      }
    }),
};

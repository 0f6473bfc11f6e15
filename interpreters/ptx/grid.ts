/** An invocation's place in the dispatch: the builtin values, and the loop that stands in for an indirect launch. */
import type { BuiltinName } from '../../src/ir/operations/effects.js';
import { invocationsOf } from '../../src/ir/kernel.js';
import { warpSize } from '../../src/ir/operations/tiles.js';
import { load } from './memory/memory.js';
import type { Parameter } from './parameters.js';
import type { Printer } from './printer.js';
import { readParameter } from './memory/storage.js';
import { limitsOf } from './target.js';
import { allocate, assign, leavesOf, nth, snapshot, type Value } from './values.js';

const triple = 'vec3<u32>';

export const builtins: Record<BuiltinName, (printer: Printer) => Value> = {
  globalId: (printer) => {
    const { integers, kernel, grid } = printer;
    return printer
      .localId()
      .map((id, axis) => integers.add(integers.scale(nth(grid.id, axis), nth(kernel.workgroup, axis)), id));
  },
  localId: (printer) => printer.localId(),
  localIndex: (printer) => [printer.localIndex()],
  workgroupId: ({ grid }) => grid.id,
  workgroupCount: ({ grid }) => grid.count,
  laneId: (printer) => [printer.special('laneid')],
  subgroupId: (printer) => {
    const { code, kernel } = printer;
    if (invocationsOf(kernel) <= warpSize) return ['0'];
    // The shuffle changes nothing, but shows ptxas that the value is the same across the warp.
    return code.atEntry(() => {
      const warp = code.pure('b32', 'shr.u32', printer.localIndex(), '5');
      return [code.pure('b32', 'shfl.sync.idx.b32', warp, '0', '31', printer.presentLanes())];
    });
  },
  subgroupSize: () => [`${warpSize}`],
  subgroupCount: ({ kernel }) => [`${Math.ceil(invocationsOf(kernel) / warpSize)}`],
};

/**
 * CUDA cannot take a launch's size from the device. So a launch of any size along x reads the counts itself, and each
 * of its workgroups plays the part of every so many of those asked for. So every axis takes as many as x does.
 * Past that the position could wrap, and the kernel traps.
 */
export function forEachWorkgroup(printer: Printer, counts: Parameter, print: () => void): void {
  const { code, grid: launched } = printer;
  const [again, done] = [code.label('workgroup'), code.label('done')];
  const base = readParameter(code, counts, 64);
  const count = load(code, { space: 'global', base, offset: 0, align: 4, readOnly: true }, leavesOf(triple));
  const [limit] = limitsOf(printer.target).workgroups;
  for (const size of count) code.when(code.pure('pred', 'setp.eq.u32', size, '0'), 'bra', done);
  for (const size of count) code.when(code.pure('pred', 'setp.gt.u32', size, `${limit}`), 'trap');
  const position = allocate(code, triple);
  assign(code, triple, position, [nth(launched.id, 0), '0', '0']);
  code.mark(again);
  for (const axis of [0, 1]) {
    const [here, next, size] = [nth(position, axis), nth(position, axis + 1), nth(count, axis)];
    code.emit('add.s32', next, next, code.fresh('b32', 'div.u32', here, size));
    code.emit('rem.u32', here, here, size);
  }
  code.when(code.fresh('pred', 'setp.ge.u32', nth(position, 2), nth(count, 2)), 'bra', done);
  printer.grid = { id: snapshot(code, triple, position), count };
  print();
  // The next workgroup reuses this one's memory.
  if (printer.target.sm >= 80) code.emit('cp.async.wait_all');
  code.emit('bar.sync', '0');
  code.emit('add.s32', nth(position, 0), nth(position, 0), nth(launched.count, 0));
  code.emit('bra', again);
  code.mark(done);
}

/** The ids and sizes of a dispatch, set once as each workgroup starts. Subgroups are runs of consecutive invocations. */
import type { BuiltinName } from '../../../src/ir/effects.js';
import { invocationsOf } from '../../../src/ir/kernel.js';
import { positionOf } from '../machine/report.js';
import type { Workgroup } from '../machine/workgroup.js';
import type { Register } from './assembler.js';
import type { Context, Value } from './context.js';

const axes = [0, 1, 2] as const;

/** Emits what sets a builtin, whose registers then last for the whole kernel. */
export function compileBuiltin({ assembler, kernel, subgroupSize }: Context, name: BuiltinName): Value {
  const invocations = invocationsOf(kernel);
  const { workgroup: size } = kernel;
  const sum = (ofLane: (lane: number) => number, ofGroup: (group: Workgroup) => number = () => 0): Register => {
    const register = assembler.fixed();
    const own = Int32Array.from({ length: invocations }, (_, lane) => ofLane(lane));
    const spread = own.some((value) => value !== own[0]) ? -1 : 0;
    assembler.emit([], () => (group) => {
      const { ints } = group.registers;
      const start = group.registers.open(register.slot, spread);
      const base = ofGroup(group) | 0;
      for (let lane = spread === 0 ? 0 : invocations - 1; lane >= 0; lane--)
        ints[start + lane] = base + (own[lane] as number);
    });
    return register;
  };
  const local = (axis: 0 | 1 | 2) => (lane: number) => positionOf(lane, size)[axis];
  const none = (): number => 0;
  const builtins: Record<BuiltinName, () => Value> = {
    globalId: () => axes.map((axis) => sum(local(axis), ({ id }) => id[axis] * size[axis])),
    localId: () => axes.map((axis) => sum(local(axis))),
    localIndex: () => [sum((lane) => lane)],
    workgroupId: () => axes.map((axis) => sum(none, ({ id }) => id[axis])),
    workgroupCount: () => axes.map((axis) => sum(none, ({ dispatch }) => dispatch.grid[axis])),
    laneId: () => [sum((lane) => lane % subgroupSize)],
    subgroupId: () => [sum((lane) => Math.floor(lane / subgroupSize))],
    subgroupSize: () => [assembler.constant(subgroupSize)],
    subgroupCount: () => [assembler.constant(Math.ceil(invocations / subgroupSize))],
  };
  return builtins[name]();
}

/** The ids and sizes of a dispatch, set once as each workgroup starts. Subgroups are runs of consecutive lanes. */
import type { BuiltinName } from '../../../src/ir/operations/effects.js';
import type { Workgroup } from '../machine/workgroup.js';
import type { Register } from './assembler.js';
import type { Context, Value } from './context.js';

const axes = [0, 1, 2] as const;

/** Emits what sets a builtin, whose registers then last for the whole kernel. `indices` has each lane's `localIndex`. */
export function compileBuiltin(context: Context, indices: Int32Array, name: BuiltinName): Value {
  const { assembler, kernel, subgroupSize } = context;
  const invocations = indices.length;
  const { workgroup: size } = kernel;
  const sum = (ofLane: (lane: number) => number, ofGroup: (group: Workgroup) => number = () => 0): Register => {
    const register = assembler.fixed();
    const own = indices.map((_, lane) => ofLane(lane));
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
  const strides = [1, size[0], size[0] * size[1]] as const;
  const local = (axis: 0 | 1 | 2) => (lane: number) =>
    Math.floor((indices[lane] as number) / strides[axis]) % size[axis];
  const none = (): number => 0;
  const builtins: Record<BuiltinName, () => Value> = {
    globalId: () => axes.map((axis) => sum(local(axis), ({ id }) => id[axis] * size[axis])),
    localId: () => axes.map((axis) => sum(local(axis))),
    localIndex: () => [sum((lane) => indices[lane] as number)],
    workgroupId: () => axes.map((axis) => sum(none, ({ id }) => id[axis])),
    workgroupCount: () => axes.map((axis) => sum(none, ({ dispatch }) => dispatch.grid[axis])),
    laneId: () => [sum((lane) => lane % subgroupSize)],
    subgroupId: () => [sum((lane) => Math.floor(lane / subgroupSize))],
    subgroupSize: () => [assembler.constant(subgroupSize)],
    subgroupCount: () => [assembler.constant(Math.ceil(invocations / subgroupSize))],
  };
  return builtins[name]();
}

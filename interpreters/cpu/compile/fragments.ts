/**
 * Matrix fragments. The lane that holds an element accesses it, so data that goes between a fragment and other
 * invocations through memory needs a barrier. A fragment that is partly out of bounds is wholly so.
 */
import type { FragmentLoad, FragmentMultiply, FragmentStore } from '../../../src/ir/statement.js';
import { scalarSize } from '../../../src/types/layout.js';
import type { FragmentType } from '../../../src/types/type.js';
import { Estimate, taintOf } from '../machine/shadows.js';
import type { Workgroup } from '../machine/workgroup.js';
import type { Leaf } from './memory/address.js';
import { ArrayRun, type ElementRange } from './memory/array-run.js';
import { slotsOf } from './assembler.js';
import type { Compilers, Context, Value } from './context.js';
import { operationOf } from './arithmetic/operation.js';
import { reportOutOfBounds } from './memory/route.js';
import { readLeaf, writeLeaf } from './memory/transfer.js';

/** Calls `each` with the first invocation of every subgroup that is wholly active, and reports the others. */
function eachWholeSubgroup(group: Workgroup, site: number, each: (first: number) => void): void {
  const { subgroupSize } = group.dispatch.program;
  group.lanes.eachSubgroup(subgroupSize, (from, to, first) => {
    if (to - from === subgroupSize) return each(first);
    const message = `uses a fragment with only ${to - from} of the ${subgroupSize} lanes of its subgroup. All must take part.`;
    group.blameOnce(site, group.lanes.list[from] as number, { kind: 'inactive-lane', message });
  });
}

function clear({ registers, lanes }: Workgroup, slots: Int32Array): void {
  for (const slot of slots) {
    const start = registers.open(slot);
    registers.ints.fill(0, start, start + lanes.size);
  }
}

const disagreement = {
  kind: 'divergence',
  message: 'gives a fragment another place or stride than the first lane of its subgroup does.',
} as const;

function transfer(context: Context, statement: FragmentLoad | FragmentStore, type: FragmentType, value: Value): void {
  const { subgroupSize } = context;
  const { rows, columns } = type;
  const isLoad = statement.kind === 'fragmentLoad';
  const array = new ArrayRun(context, statement, statement.place);
  const { site } = array;
  const stride = context.scalar(statement.stride);
  const leaf: Leaf = { offset: 0, scalar: type.element };
  const [move, verb] = isLoad ? ([readLeaf, 'reads'] as const) : ([writeLeaf, 'writes'] as const);
  context.assembler.emit([...array.indices, stride, ...value], () => {
    const slots = slotsOf(value);
    return (group) => {
      const { registers, places, dispatch } = group;
      const runs = array.resolve(group);
      if (group.use(stride.slot, site, 'takes as a stride')) group.undecide(site, 'the stride');
      if (isLoad) clear(group, slots);
      eachWholeSubgroup(group, site, (first) => {
        const run = runs[first] as ElementRange;
        const pitch = registers.word(stride.slot, first);
        for (let lane = first + 1; lane < first + subgroupSize; lane++) {
          const { memory, offset, first: index } = runs[lane] as ElementRange;
          const agrees = memory === run.memory && offset === run.offset && index === run.first;
          if (!agrees || registers.word(stride.slot, lane) !== pitch) group.blameOnce(site, lane, disagreement);
        }
        const [down, across] = statement.order === 'row-major' ? [pitch, 1] : [1, pitch];
        const last = run.first + (rows - 1) * down + (columns - 1) * across;
        if (last >= run.length) {
          if (!isLoad || !dispatch.robust)
            return reportOutOfBounds(group, site, first, verb, last, `its length is ${run.length}`);
          for (const slot of dispatch.checks ? slots : [])
            for (let lane = first; lane < first + subgroupSize; lane++)
              registers.setShadow(slot, lane, taintOf('out-of-bounds', site, last));
          return;
        }
        slots.forEach((slot, part) => {
          places.count = Math.min(subgroupSize, rows * columns - part * subgroupSize);
          for (let k = 0; k < places.count; k++) {
            const element = part * subgroupSize + k;
            const index = run.first + Math.floor(element / columns) * down + (element % columns) * across;
            places.lanes[k] = first + k;
            places.offsets[k] = run.offset + index * array.stride;
          }
          move(group, run.memory, leaf, slot, site);
        });
        dispatch.traffic?.add(site, run.memory, isLoad ? 'Read' : 'Written', rows * columns * scalarSize(type.element));
      });
    };
  });
}

const [sum, product, factor] = [new Estimate(), new Estimate(), new Estimate()];

function multiply(statement: FragmentMultiply, context: Context): Value {
  const { subgroupSize } = context;
  const { rows, columns, element } = statement.type as FragmentType;
  const depth = (context.typeOf(statement.left) as FragmentType).columns;
  const ids = [statement.left, statement.right, statement.addend];
  const operands = ids.flatMap((id) => context.value(id));
  const targets = context.fresh(statement.type);
  const site = context.assembler.site(statement, 'a fragment product');
  const [mul, add] = [operationOf('mul', element), operationOf('add', element)];
  context.assembler.emit([...operands, ...targets], () => {
    const [left, right, addend] = ids.map((id) => slotsOf(context.value(id))) as [Int32Array, Int32Array, Int32Array];
    const to = slotsOf(targets);
    const a = new Float32Array(rows * depth);
    const b = new Float32Array(depth * columns);
    const shift = Math.log2(subgroupSize);
    return (group) => {
      const { registers, dispatch } = group;
      const { floats } = registers;
      const isPlain =
        element === 'f32' && !dispatch.bounded && !operands.some(({ slot }) => registers.hasShadows(slot));
      clear(group, to);
      eachWholeSubgroup(group, site, (first) => {
        group.steps += 2 * rows * columns * depth;
        group.dispatch.roundings += 2 * rows * columns * depth;
        const laneOf = (index: number): number => first + (index & (subgroupSize - 1));
        const cellOf = (slots: Int32Array, index: number): number =>
          registers.cell(slots[index >> shift] as number, laneOf(index));
        const read = (slots: Int32Array, index: number, into: Estimate): Estimate =>
          registers.read(slots[index >> shift] as number, laneOf(index), 'floats', into);
        for (let i = 0; i < a.length; i++) a[i] = floats[cellOf(left, i)] as number;
        for (let i = 0; i < b.length; i++) b[i] = floats[cellOf(right, i)] as number;
        for (let index = 0; index < rows * columns; index++) {
          const rowStart = Math.floor(index / columns) * depth;
          const column = index % columns;
          let plain = isPlain ? (floats[cellOf(addend, index)] as number) : NaN;
          for (let k = 0; isPlain && k < depth; k++)
            plain = Math.fround(plain + Math.fround((a[rowStart + k] as number) * (b[k * columns + column] as number)));
          if (Number.isFinite(plain)) sum.set(plain);
          else {
            read(addend, index, sum);
            for (let k = 0; k < depth; k++) {
              read(left, rowStart + k, product);
              read(right, k * columns + column, factor);
              mul.accumulate(dispatch, site, product, factor);
              add.accumulate(dispatch, site, sum, product);
            }
          }
          registers.write(to[index >> shift] as number, laneOf(index), 'floats', sum);
        }
      });
    };
  });
  return targets;
}

export const fragmentStatements: Compilers<'fragmentLoad' | 'fragmentStore' | 'fragmentMultiply'> = {
  fragmentLoad(statement, context) {
    const value = context.define(statement.id, context.fresh(statement.type));
    transfer(context, statement, statement.type as FragmentType, value);
  },
  fragmentStore: (statement, context) =>
    transfer(context, statement, context.typeOf(statement.value) as FragmentType, context.value(statement.value)),
  fragmentMultiply: (statement, context) => context.define(statement.id, multiply(statement, context)),
};

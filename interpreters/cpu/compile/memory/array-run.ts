/** A run of elements in an array, as fragments and async copies name it: by a place that ends in its first index. */
import type { SourceLocation, Place } from '../../../../src/ir/statement.js';
import { partCount, partType } from '../../../../src/types/inspect.js';
import { layoutOf } from '../../../../src/types/layout.js';
import type { Type } from '../../../../src/types/type.js';
import type { Memory } from '../../machine/memory.js';
import type { Workgroup } from '../../machine/workgroup.js';
import { Address } from './address.js';
import type { Register } from '../assembler.js';
import type { Context, Value } from '../context.js';
import { hasSignedIndex } from './route.js';

/** One invocation's run. If the array itself is out of bounds, its length is 0. */
export interface ElementRange {
  readonly memory: Memory;
  /** Of the array, in bytes. */
  readonly offset: number;
  readonly length: number;
  readonly first: number;
}

export class ArrayRun {
  readonly site: number;
  readonly element: Type;
  readonly stride: number;
  readonly first: Register;
  private readonly array: Address;

  constructor(context: Context, statement: { readonly at?: SourceLocation }, { root, path }: Place) {
    const last = path.at(-1) ?? { member: 0 };
    const whole = { root, path: path.slice(0, -1) };
    this.array = new Address(context, statement, whole, undefined, hasSignedIndex(context, path));
    this.site = this.array.site;
    this.element = partType(this.array.route.type) as Type;
    this.stride = layoutOf(this.array.route.type).stride;
    this.first = 'index' in last ? context.scalar(last.index) : context.assembler.constant(last.member);
  }

  get indices(): Value {
    return [...this.array.indices, this.first];
  }

  /** The run of each active invocation, by its number. */
  resolve(group: Workgroup): ElementRange[] {
    const { places, registers } = group;
    const runs = Array<ElementRange>(group.lanes.size);
    if (group.use(this.first.slot, this.site, 'takes as an index')) group.undecide(this.site, 'the index');
    this.array.resolve(group, (_, memory) => {
      if (places.undecided) group.undecide(this.site, 'the index');
      const length = partCount(this.array.route.type) ?? memory.length;
      const add = (lane: number, offset: number, length: number): void => {
        runs[lane] = { memory, offset, length, first: registers.word(this.first.slot, lane) };
      };
      for (let k = 0; k < places.count; k++) add(places.lanes[k] as number, places.offsets[k] as number, length);
      for (let k = 0; k < places.strayCount; k++) add(places.strays[k] as number, 0, 0);
    });
    return runs;
  }
}

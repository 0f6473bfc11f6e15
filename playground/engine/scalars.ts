/** A buffer's scalars by their place in memory order, whatever its type. */
import type { Scalar } from 'isokernel';
import { sentinels } from '../../laws/cases/inputs.js';
import { eachLeaf, pathAt } from '../../laws/compare/leaves.js';
import { fewestDigits } from '../../src/ir/operations/printed.js';
import { runtimeLength } from '../../src/types/layout.js';
import { viewOf } from '../../src/types/pack.js';
import { isFloat, scalarInfo } from '../../src/types/scalars.js';
import type { Shown } from './protocol.js';

export type Value = number | bigint;

const showValue = (value: Value, scalar: Scalar): string =>
  Object.is(value, -0) ? '-0' : String(isFloat(scalar) ? fewestDigits(Number(value), scalarInfo[scalar].round) : value);

/** One run's copy of the buffer. */
export interface Values {
  /** Undefined if it was not written. */
  readonly at: (index: number) => Value | undefined;
  readonly text: (index: number) => string;
}

export class Scalars {
  readonly offsets: number[] = [];
  private readonly kinds: Scalar[] = [];

  constructor(
    private readonly buffer: Pick<Shown, 'name' | 'type' | 'hasSentinels'>,
    size: number,
  ) {
    const { type } = buffer;
    eachLeaf(type, runtimeLength(type, size), (offset, scalar) => {
      this.offsets.push(offset);
      this.kinds.push(scalar);
    });
  }

  get length(): number {
    return this.offsets.length;
  }

  /** Such as `y[3].position[1]`. */
  nameOf(index: number): string {
    return this.buffer.name + pathAt(this.buffer.type, this.offsets[index] as number);
  }

  in(bytes: Uint8Array): Values {
    const [view, sentinel] = [viewOf(bytes), viewOf(sentinels(8))];
    const at: Values['at'] = (index) => {
      const { read } = scalarInfo[this.kinds[index] as Scalar];
      const value = read(view, this.offsets[index] as number);
      return this.buffer.hasSentinels && value === read(sentinel, 0) ? undefined : value;
    };
    const text: Values['text'] = (index) => {
      const value = at(index);
      return value === undefined ? 'not written' : showValue(value, this.kinds[index] as Scalar);
    };
    return { at, text };
  }
}

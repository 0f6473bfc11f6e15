/** A buffer's scalars by their place in memory order, whatever its type. */
import type { Scalar } from 'isokernel';
import { sentinels } from '../../laws/cases/inputs.js';
import { eachLeaf, pathAt, viewOf } from '../../laws/compare/leaves.js';
import { runtimeLength } from '../../src/types/layout.js';
import { isFloat, scalarInfo } from '../../src/types/scalars.js';
import type { Shown } from './protocol.js';

export type Value = number | bigint;

/** The fewest digits that read back as the same value. */
function showValue(value: Value, scalar: Scalar): string {
  if (Object.is(value, -0)) return '-0';
  if (typeof value === 'number' && isFloat(scalar) && Number.isFinite(value))
    for (let digits = 1; digits < 10; digits++) {
      const short: number = Number(value.toPrecision(digits));
      if (scalarInfo[scalar].round(short) === value) return String(short);
    }
  return String(value);
}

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

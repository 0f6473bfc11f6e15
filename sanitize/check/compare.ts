/** Compares what a dispatch left in one binding with the evaluator's result, within the derived bounds. */
import type { BoundedOutput } from '../../interpreters/cpu/bounded.js';
import { decodeChannel } from '../../interpreters/cpu/compile/memory/texels.js';
import type { ByteRange } from '../../interpreters/cpu/machine/coverage.js';
import { pathAt } from '../../laws/compare/leaves.js';
import { texelSize, textureFormats } from '../../src/ir/operations/texture.js';
import { leafOf, partType } from '../../src/types/inspect.js';
import { offsetOf, partAt } from '../../src/types/layout.js';
import { readScalar, viewOf } from '../../src/types/pack.js';
import { isFloat, scalarInfo } from '../../src/types/scalars.js';
import type { Type } from '../../src/types/type.js';
import type { Matched } from './resources.js';

/** The scalar, or the channel of a texel, that holds some byte. */
interface Cell {
  readonly offset: number;
  readonly size: number;
  readonly read: (view: DataView) => number;
  /** Values below this may be flushed to zero. */
  readonly least: number;
}

/** Nothing, if the byte is padding. */
function cellOf(type: Type | undefined, byte: number, offset = 0): Cell | undefined {
  if (type === undefined) return undefined;
  const scalar = leafOf(type);
  if (scalar === undefined) {
    const index = partAt(type, byte - offset);
    return cellOf(partType(type, index), byte, offset + offsetOf(type, index));
  }
  const [{ size }, least] = [scalarInfo[scalar], isFloat(scalar) ? scalarInfo[scalar].leastNormal : 0];
  return byte < offset + size
    ? { offset, size, least, read: (view) => Number(readScalar(view, offset, scalar)) }
    : undefined;
}

function cellsOf({ slot, resource }: Matched): {
  at: (byte: number) => Cell | undefined;
  name: (offset: number) => string;
} {
  if (!('format' in resource)) {
    const type = 'type' in slot ? (slot.type as Type) : 'u32';
    return { at: (byte) => cellOf(type, byte), name: (offset) => slot.name + pathAt(type, offset) };
  }
  const [layout, texel] = [textureFormats[resource.format], texelSize(resource.format)];
  const least = layout.encoding === 'float' ? scalarInfo[layout.bytes === 2 ? 'f16' : 'f32'].leastNormal : 0;
  return {
    at(byte) {
      const offset = byte - (byte % layout.bytes);
      return { offset, size: layout.bytes, least, read: (view) => decodeChannel(layout, view, offset) };
    },
    name: (offset) =>
      `channel ${(offset % texel) / layout.bytes} of texel ${Math.floor(offset / texel)} of ${slot.name}`,
  };
}

export interface Difference {
  /** Such as `y[3].position[1]`. */
  readonly element: string;
  readonly got: number;
  readonly expected: number;
  readonly radius: number;
}

export interface Compared {
  /** The first value that is out of bounds, and how many are. */
  readonly first: Difference | undefined;
  readonly wrong: number;
  /** How many differ, and have no bound. */
  readonly undecided: number;
}

/** `other` is the device's bytes, or another evaluation with bounds of its own. */
export function compare(
  matched: Matched,
  expected: BoundedOutput,
  other: Pick<BoundedOutput, 'bytes'> & Partial<BoundedOutput>,
  ranges: readonly ByteRange[],
): Compared {
  const [cells, wanted, held] = [cellsOf(matched), viewOf(expected.bytes), viewOf(other.bytes)];
  let [first, wrong, undecided]: [Difference | undefined, number, number] = [undefined, 0, 0];
  for (const [from, to] of ranges)
    for (let byte = from; byte < to; byte++) {
      const cell = expected.bytes[byte] === other.bytes[byte] ? undefined : cells.at(byte);
      if (cell === undefined) continue;
      byte = cell.offset + cell.size - 1;
      const [value, got] = [cell.read(wanted), cell.read(held)];
      const radius = expected.radiusAt(cell.offset) + (other.radiusAt?.(cell.offset) ?? 0);
      // WGSL promises neither the sign of a zero, nor the bits of a NaN, nor a subnormal.
      if (Object.is(value, got) || value === got || (got === 0 && Math.abs(value) < cell.least)) continue;
      if (radius === Infinity || !Number.isFinite(value)) undecided++;
      else if (!(Math.abs(got - value) <= radius) && wrong++ === 0)
        first = { element: cells.name(cell.offset), got, expected: value, radius };
    }
  return { first, wrong, undecided };
}

/** The bytes that are in both lists, which are in order. */
export function common(a: readonly ByteRange[], b: readonly ByteRange[]): ByteRange[] {
  const both: ByteRange[] = [];
  for (let [i, j] = [0, 0]; i < a.length && j < b.length;) {
    const [[aFrom, aTo], [bFrom, bTo]] = [a[i] as ByteRange, b[j] as ByteRange];
    if (Math.max(aFrom, bFrom) < Math.min(aTo, bTo)) both.push([Math.max(aFrom, bFrom), Math.min(aTo, bTo)]);
    if (aTo < bTo) i++;
    else j++;
  }
  return both;
}

/** The table of cosines and sines that `rope` turns by: how it is made, and how one of another size is known. */
import { lastWritten } from '../../index.js';
import { demandCounts, type Floats, refuse } from '../common/arguments.js';

/** What `ropeTable` covers. */
export interface RopeTableOptions {
  /** Positions from 0 up to this. */
  readonly capacity: number;
  readonly rotated: number;
  /** 10000 by default. */
  readonly base?: number;
  /** What each pair's frequency is divided by, to stretch the context. */
  readonly factors?: ArrayLike<number>;
}

/** For each position and pair, the cosine and sine of `position * base ** (-2 * pair / rotated)`. Bad sizes throw a `GpuError`. */
export function ropeTable({ capacity, rotated, base = 10000, factors }: RopeTableOptions): Float32Array<ArrayBuffer> {
  const pairs = rotated / 2;
  demandCounts({ 'ropeTable: capacity': capacity, 'ropeTable: half of rotated': pairs });
  if (!(base > 0)) refuse(`ropeTable: base must be above 0; got ${base}`);
  if ((factors?.length ?? pairs) !== pairs) refuse(`ropeTable: it needs ${pairs} factors, and got ${factors?.length}`);
  const unfit = Array.from(factors ?? []).find((factor) => !(factor > 0));
  if (unfit !== undefined) refuse(`ropeTable: every factor must be above 0; got ${unfit}`);
  const table = new Float32Array(capacity * rotated);
  for (let pair = 0; pair < pairs; pair++) {
    const frequency = base ** (-pair / pairs) / (factors?.[pair] ?? 1);
    for (let position = 0; position < capacity; position++) {
      table[position * rotated + 2 * pair] = Math.cos(position * frequency);
      table[position * rotated + 2 * pair + 1] = Math.sin(position * frequency);
    }
  }
  return table;
}

/**
 * The row length of a table from `ropeTable`, if it starts like one: position 0 turns no pair, and the first angle
 * of position 1 is one radian, or else half that of position 2.
 */
function rotatedIn(table: Float32Array): number | undefined {
  let length = 0;
  while (table[length] === table[0] && table[length + 1] === 0) length += 2;
  const angle = (row: number): number => Math.atan2(table[row * length + 1] ?? NaN, table[row * length] ?? NaN);
  const isNear = (a: number, b: number): boolean => Math.abs(a - b) < 1e-6 * Math.abs(b);
  return length > 0 && (isNear(angle(1), 1) || isNear(angle(2), 2 * angle(1))) ? length : undefined;
}

/** Refuses a table whose rows are not `rotated` long. */
export function demandTable(turns: Floats, rotated: number): void {
  const remedy = `Make it with ropeTable({ capacity, rotated: ${rotated} })`;
  const { buffer, byteOffset, length } = lastWritten(turns.range);
  const made = rotatedIn(new Float32Array(buffer, byteOffset, length >> 2)) ?? rotated;
  if (made !== rotated) refuse(`turns was made for rotated ${made}, and this call turns ${rotated}. ${remedy}`);
  if (turns.length % rotated !== 0)
    refuse(`turns has ${turns.length} values, which are not whole rows of ${rotated}. ${remedy}`);
}

/**
 * What the evaluator knows about a scalar besides its value. A note is one number: 0 for a value that every
 * device gives, a positive radius for a float that devices may round differently, and a negative taint for
 * one that cannot be trusted. Between -1 and 0 it names the one other value that a device may give, as after a `floor`
 * that could go either way. Notes are stored only once some value has one.
 */

/** `undecided` is no fault: a bound was too wide to settle the value, or it depends on the order of atomics. */
const causes = ['undecided', 'out-of-bounds', 'non-finite', 'uninitialized', 'in-flight', 'inactive-lane'] as const;

export type Cause = (typeof causes)[number];

/** Where a taint began. `index` is the element or lane that was asked for, as a u32. */
export interface Origin {
  readonly cause: Cause;
  readonly site: number;
  readonly index: number;
}

export const taintOf = (cause: Cause, site: number, index = 0): number =>
  -1 - (site * 8 + causes.indexOf(cause)) * 2 ** 32 - (index >>> 0);

export function originOf(taint: number): Origin {
  const source = Math.floor((-1 - taint) / 2 ** 32);
  return { cause: causes[source % 8] as Cause, site: Math.floor(source / 8), index: (-1 - taint) % 2 ** 32 };
}

/** The mildest taint, so that the lower of two notes is the one to keep. */
export const undecided = taintOf('undecided', 0);

/** The note of a scalar that may also have these 32 bits. Whatever does not know of such notes takes it as undecided. */
export const eitherOf = (word: number): number => -(1 + (word >>> 0)) * 2 ** -33;

export const isEither = (note: number): boolean => note < 0 && note > undecided;

export const otherWordOf = (note: number): number => -note * 2 ** 33 - 1;

/** The note for something that depends on a scalar in a way that is not followed. */
export const blurred = (note: number): number => (isEither(note) ? undecided : note);

const single = new Float32Array(1);
const singleBits = new Int32Array(single.buffer);

export function bitsOf(x: number): number {
  single[0] = x;
  return singleBits[0] as number;
}

export function floatOf(word: number): number {
  singleBits[0] = word;
  return single[0] as number;
}

/** A float's note, with its other value, if it has one, covered by a radius. */
export function asRadius(note: number, value: number): number {
  if (!isEither(note)) return note;
  const gap = Math.abs(floatOf(otherWordOf(note)) - value);
  return gap < Infinity ? gap : undecided;
}

/** One scalar and its note, as scratch space. The last three fields describe a sum that a compiler may reorder. */
export class Estimate {
  value = NaN;
  note = NaN;
  /** How many terms the sum has; 0 if the value is no such sum. */
  terms = 0;
  /** The sum of the terms' absolute values. */
  magnitude = NaN;
  /** The greatest power of two that divides every term. */
  grain = NaN;

  set(value: number, note = 0): this {
    this.value = value;
    this.note = note;
    this.terms = 0;
    return this;
  }

  copy(other: Estimate): this {
    this.value = other.value;
    this.note = other.note;
    this.terms = other.terms;
    this.magnitude = other.magnitude;
    this.grain = other.grain;
    return this;
  }
}

/** A note for each cell of some memory. Sums are described only when bounds are carried. */
export class Notes {
  private readonly width: number;
  private readonly cells: Float64Array;

  constructor(count: number, bounded: boolean) {
    this.width = bounded ? 4 : 1;
    this.cells = new Float64Array(count * this.width);
  }

  get(cell: number): number {
    return this.cells[cell * this.width] as number;
  }

  set(cell: number, note: number): void {
    this.cells[cell * this.width] = note;
    if (this.width > 1) this.cells[cell * 4 + 1] = 0;
  }

  fill(note: number, from: number, to: number): void {
    if (note === 0) this.cells.fill(0, from * this.width, to * this.width);
    else for (let cell = from; cell < to; cell++) this.set(cell, note);
  }

  read(cell: number, into: Estimate): void {
    const { cells, width } = this;
    into.note = cells[cell * width] as number;
    into.terms = width > 1 ? (cells[cell * 4 + 1] as number) | 0 : 0;
    if (into.terms === 0) return;
    into.magnitude = cells[cell * 4 + 2] as number;
    into.grain = cells[cell * 4 + 3] as number;
  }

  write(cell: number, from: Estimate): void {
    const { cells, width } = this;
    cells[cell * width] = from.note;
    if (width === 1) return;
    cells[cell * 4 + 1] = from.terms;
    cells[cell * 4 + 2] = from.magnitude;
    cells[cell * 4 + 3] = from.grain;
  }

  copy(to: number, from: number): void {
    const { cells, width } = this;
    for (let k = 0; k < width; k++) cells[to * width + k] = cells[from * width + k] as number;
  }

  copyRange(to: number, from: number, count: number): void {
    this.cells.copyWithin(to * this.width, from * this.width, (from + count) * this.width);
  }
}

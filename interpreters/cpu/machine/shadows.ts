/**
 * Shadow values: what the evaluator knows about a scalar besides its value. Each is one number: 0 for a value that every
 * device gives, a positive radius for a float that devices may round differently, and a negative taint for one that
 * cannot be trusted. Between -1 and 0 it names the one other value that a device may give, as after a `floor` that
 * could go either way. They are stored only once some value has one.
 */

/** `undecided` is no fault: a bound was too wide to settle the value, or it depends on the order of atomics. */
const causes = [
  'undecided',
  'out-of-bounds',
  'non-finite',
  'uninitialized',
  'in-flight',
  'inactive-lane',
  'converted-nan',
] as const;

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

/** The mildest taint, so that the lower of two shadow values is the one to keep. */
export const undecided = taintOf('undecided', 0);

/** The shadow value of a scalar that may also have these 32 bits. What does not know of these takes it as undecided. */
export const eitherOf = (word: number): number => -(1 + (word >>> 0)) * 2 ** -33;

export const isEither = (shadow: number): boolean => shadow < 0 && shadow > undecided;

export const otherWordOf = (shadow: number): number => -shadow * 2 ** 33 - 1;

/** The shadow value for something that depends on a scalar in a way that is not followed. */
export const blurred = (shadow: number): number => (isEither(shadow) ? undecided : shadow);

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

/** A float's shadow value, with its other value, if it has one, covered by a radius. */
export function asRadius(shadow: number, value: number): number {
  if (!isEither(shadow)) return shadow;
  const gap = Math.abs(floatOf(otherWordOf(shadow)) - value);
  return gap < Infinity ? gap : undecided;
}

/** One scalar and its shadow value, as scratch space. The last three fields describe a sum that a compiler may reorder. */
export class Estimate {
  value = NaN;
  shadow = NaN;
  /** How many terms the sum has; 0 if the value is no such sum. */
  terms = 0;
  /** The sum of the terms' absolute values. */
  magnitude = NaN;
  /** The greatest power of two that divides every term. */
  quantum = NaN;

  set(value: number, shadow = 0): this {
    this.value = value;
    this.shadow = shadow;
    this.terms = 0;
    return this;
  }

  copy(other: Estimate): this {
    this.value = other.value;
    this.shadow = other.shadow;
    this.terms = other.terms;
    this.magnitude = other.magnitude;
    this.quantum = other.quantum;
    return this;
  }
}

/** A shadow value for each cell of some memory. Sums are described only when bounds are carried. */
export class Shadows {
  private readonly width: number;
  private readonly cells: Float64Array;

  constructor(count: number, bounded: boolean) {
    this.width = bounded ? 4 : 1;
    this.cells = new Float64Array(count * this.width);
  }

  get(cell: number): number {
    return this.cells[cell * this.width] as number;
  }

  set(cell: number, shadow: number): void {
    this.cells[cell * this.width] = shadow;
    if (this.width > 1) this.cells[cell * 4 + 1] = 0;
  }

  fill(shadow: number, from: number, to: number): void {
    if (shadow === 0) this.cells.fill(0, from * this.width, to * this.width);
    else for (let cell = from; cell < to; cell++) this.set(cell, shadow);
  }

  read(cell: number, into: Estimate): void {
    const { cells, width } = this;
    into.shadow = cells[cell * width] as number;
    into.terms = width > 1 ? (cells[cell * 4 + 1] as number) | 0 : 0;
    if (into.terms === 0) return;
    into.magnitude = cells[cell * 4 + 2] as number;
    into.quantum = cells[cell * 4 + 3] as number;
  }

  write(cell: number, from: Estimate): void {
    const { cells, width } = this;
    cells[cell * width] = from.shadow;
    if (width === 1) return;
    cells[cell * 4 + 1] = from.terms;
    cells[cell * 4 + 2] = from.magnitude;
    cells[cell * 4 + 3] = from.quantum;
  }

  copy(to: number, from: number): void {
    const { cells, width } = this;
    for (let k = 0; k < width; k++) cells[to * width + k] = cells[from * width + k] as number;
  }

  copyRange(to: number, from: number, count: number): void {
    this.cells.copyWithin(to * this.width, from * this.width, (from + count) * this.width);
  }
}

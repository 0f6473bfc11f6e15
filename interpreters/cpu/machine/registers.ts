/**
 * A workgroup's values, as 32-bit registers in one heap; an f16 is held as an f32. A register that all active
 * invocations share is one cell, at its slot, so that work on it is done once. Otherwise it is a row with a cell
 * for each invocation. Either way, an invocation's cell is at `start(slot) + (lane & spread(slot))`.
 */
import type { Lanes } from './lanes.js';
import { type Estimate, Shadows } from './shadows.js';

const varying = 1;
const shadowed = 2;

/** The ways to read a cell. */
export type View = 'floats' | 'ints' | 'words';

export class Registers {
  readonly ints: Int32Array;
  readonly words: Uint32Array;
  readonly floats: Float32Array;
  private readonly states: Uint8Array;
  private readonly firstRow: number;
  /** Valid only for the registers that have shadow values. */
  private stored: Shadows | undefined = undefined;

  /** The slots after the first `rows` hold the `constants`. */
  constructor(
    rows: number,
    constants: Int32Array,
    private readonly width: number,
    private readonly bounded: boolean,
  ) {
    this.firstRow = rows + constants.length;
    this.states = new Uint8Array(this.firstRow);
    this.ints = new Int32Array(this.firstRow + rows * width);
    this.words = new Uint32Array(this.ints.buffer);
    this.floats = new Float32Array(this.ints.buffer);
    this.ints.set(constants, rows);
  }

  get shadows(): Shadows {
    return (this.stored ??= new Shadows(this.ints.length, this.bounded));
  }

  view(view: View): Float32Array | Int32Array | Uint32Array {
    return view === 'floats' ? this.floats : view === 'ints' ? this.ints : this.words;
  }

  /** All ones for a row, and 0 for a shared cell. */
  spread(slot: number): number {
    return -((this.states[slot] as number) & varying) | 0;
  }

  start(slot: number): number {
    return ((this.states[slot] as number) & varying) === 0 ? slot : this.firstRow + slot * this.width;
  }

  cell(slot: number, lane: number): number {
    return ((this.states[slot] as number) & varying) === 0 ? slot : this.firstRow + slot * this.width + lane;
  }

  word(slot: number, lane: number): number {
    return this.words[this.cell(slot, lane)] as number;
  }

  hasShadows(slot: number): boolean {
    return ((this.states[slot] as number) & shadowed) !== 0;
  }

  shadow(slot: number, lane: number): number {
    return this.hasShadows(slot) ? this.shadows.get(this.cell(slot, lane)) : 0;
  }

  /** Begins a new value with no shadow values, as a row if `spread` is not 0. Answers with its start. */
  open(slot: number, spread = -1): number {
    this.states[slot] = spread & varying;
    return this.start(slot);
  }

  /** Sets a value that all invocations share. */
  share(slot: number, bits: number): void {
    this.states[slot] = 0;
    this.ints[slot] = bits;
  }

  /** Lets the register's cells take shadow values, all 0 at first. */
  annotate(slot: number): Shadows {
    if (!this.hasShadows(slot)) {
      const start = this.start(slot);
      this.shadows.fill(0, start, start + (this.spread(slot) === 0 ? 1 : this.width));
      this.states[slot] = (this.states[slot] as number) | shadowed;
    }
    return this.shadows;
  }

  setShadow(slot: number, lane: number, shadow: number): void {
    if (shadow !== 0 || this.hasShadows(slot)) this.annotate(slot).set(this.cell(slot, lane), shadow);
  }

  read(slot: number, lane: number, view: View, into: Estimate): Estimate {
    const cell = this.cell(slot, lane);
    into.set(this.view(view)[cell] as number);
    if (this.hasShadows(slot)) this.shadows.read(cell, into);
    return into;
  }

  writeShadow(slot: number, lane: number, from: Estimate): void {
    if (from.shadow !== 0 || from.terms !== 0 || this.hasShadows(slot))
      this.annotate(slot).write(this.cell(slot, lane), from);
  }

  write(slot: number, lane: number, view: View, from: Estimate): void {
    this.view(view)[this.cell(slot, lane)] = from.value;
    this.writeShadow(slot, lane, from);
  }

  /** Replaces a whole register: no parked invocation may still need its old value. */
  move(to: number, from: number, { low, high }: Lanes): void {
    const state = this.states[from] as number;
    this.states[to] = state;
    if ((state & varying) === 0) {
      this.ints[to] = this.ints[from] as number;
      if (state !== 0) this.shadows.copy(to, from);
      return;
    }
    const target = this.start(to) + low;
    const source = this.start(from) + low;
    this.ints.copyWithin(target, source, source + high - low);
    if ((state & shadowed) !== 0) this.shadows.copyRange(target, source, high - low);
  }

  /** Makes a row of a shared register, so that invocations can change it one by one. */
  widen(slot: number): void {
    const state = this.states[slot] as number;
    if ((state & varying) !== 0) return;
    this.states[slot] = state | varying;
    const start = this.start(slot);
    this.ints.fill(this.ints[slot] as number, start, start + this.width);
    if (state !== 0) for (let lane = 0; lane < this.width; lane++) this.shadows.copy(start + lane, slot);
  }

  /** Copies one cell, bit for bit, into a row. */
  moveLane(to: number, lane: number, from: number, fromLane: number): void {
    const target = this.cell(to, lane);
    const source = this.cell(from, fromLane);
    this.ints[target] = this.ints[source] as number;
    if (this.hasShadows(from)) this.annotate(to).copy(target, source);
    else if (this.hasShadows(to)) this.shadows.set(target, 0);
  }

  /** Changes a register for the active invocations alone. */
  merge(to: number, from: number, { list, count }: Lanes): void {
    this.widen(to);
    if (this.hasShadows(to) || this.hasShadows(from)) {
      for (let k = 0; k < count; k++) this.moveLane(to, list[k] as number, from, list[k] as number);
      return;
    }
    const { ints } = this;
    const target = this.start(to);
    const source = this.start(from);
    const spread = this.spread(from);
    for (let k = 0; k < count; k++) {
      const lane = list[k] as number;
      ints[target + lane] = ints[source + (lane & spread)] as number;
    }
  }
}

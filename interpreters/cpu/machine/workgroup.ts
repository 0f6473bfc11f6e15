/** One running workgroup. All of its state is here, so it can be suspended between any two instructions. */
import type { Id } from '../../../src/ir/statement.js';
import { Clock } from './clock.js';
import { skipped } from './coverage.js';
import { Lanes } from './lanes.js';
import type { Memory } from './memory.js';
import { undecided } from './notes.js';
import { Races } from './races.js';
import { Registers } from './registers.js';
import type { Report, Site, Triple } from './report.js';
import { positionOf, showSite } from './report.js';
import type { Traffic } from './traffic.js';

/** One instruction, for all active invocations. */
export type Instruction = (group: Workgroup) => void;

/** What a kernel does anywhere in its text. */
export interface Traits {
  readonly hasSubgroupBarriers: boolean;
  /** Whether it can tell which invocations share a subgroup. */
  readonly seesSubgroups: boolean;
  /** The variables and textures that it may change. */
  readonly targets: ReadonlySet<Id>;
}

/** A kernel as instructions. It holds no state, so any number of dispatches can share it. */
export interface Program extends Traits {
  readonly code: readonly Instruction[];
  readonly entry: number;
  /** The `localIndex` on each lane. */
  readonly indices: Int32Array;
  readonly subgroupSize: number;
  /** How many registers can vary, and the bits of the constant ones. */
  readonly rows: number;
  readonly constants: Int32Array;
  readonly sites: readonly Site[];
}

/** What the workgroups of one dispatch share. */
export interface Dispatch {
  readonly program: Program;
  readonly grid: Triple;
  readonly checks: boolean;
  /** Whether floats carry error bounds. It needs `checks`. */
  readonly bounded: boolean;
  /** Whether a load out of bounds is harmless in itself. */
  readonly robust: boolean;
  /** Whether its workgroups may wait for each other, and so hand data on. */
  readonly handsOn: boolean;
  readonly stepLimit: number;
  readonly report: Report;
  readonly traffic: Traffic | undefined;
  readonly print: (line: string) => void;
  /** A seeded whole number below `limit`. */
  readonly random: (limit: number) => number;
  /** The workgroup that each time belongs to. */
  readonly owners: number[];
  /** The families of atomics, by memory, whose results depend on their order; and those whose results were relied on. */
  readonly contested: Set<string>;
  readonly trusted: Set<string>;
}

/** An async copy that has not landed. `batch` counts the commits of its invocation before it. */
export interface PendingCopy {
  readonly batch: number;
  readonly land: () => void;
}

/** Scratch space for the places that one statement accesses. */
export class Places {
  /** The first `count` entries are the invocations whose place is in bounds, and its offset. */
  readonly lanes: Int32Array;
  readonly offsets: Int32Array;
  count = 0;
  /** The first `strayCount` entries are the other invocations, with the index that was too large and its limit. */
  readonly strays: Int32Array;
  readonly strayIndices: Uint32Array;
  readonly strayLimits: Uint32Array;
  strayCount = 0;
  /** Whether some index is undecided. */
  undecided = false;

  constructor(size: number) {
    this.lanes = new Int32Array(size);
    this.offsets = new Int32Array(size);
    this.strays = new Int32Array(size);
    this.strayIndices = new Uint32Array(size);
    this.strayLimits = new Uint32Array(size);
  }
}

/** What an instruction costs besides its invocations, in steps. */
const overhead = 16;

/** Ends an instruction halfway, where it needs a value that a skipped workgroup would have given. */
const cannotGoOn = new Error('A workgroup needs a value that was not computed.');

export class Workgroup {
  readonly registers: Registers;
  readonly lanes: Lanes;
  readonly clock: Clock;
  readonly races: Races;
  readonly places: Places;
  /** Where each call in progress returns to. */
  readonly returns: number[] = [];
  /** By invocation, for those that have used async copies. */
  readonly copies = new Map<number, { commits: number; readonly pending: PendingCopy[] }>();
  index = 0;
  id: Triple = [0, 0, 0];
  next = 0;
  steps = 0;
  /** One that is `dropped` counts as skipped. One that is `abandoned` ends the dispatch. */
  status: 'running' | 'suspended' | 'finished' | 'dropped' | 'abandoned' = 'finished';

  constructor(
    readonly dispatch: Dispatch,
    readonly memories: readonly Memory[],
  ) {
    const { rows, constants, indices, subgroupSize, hasSubgroupBarriers } = dispatch.program;
    const invocations = indices.length;
    this.registers = new Registers(rows, constants, invocations, dispatch.bounded);
    this.lanes = new Lanes(invocations);
    this.clock = new Clock(dispatch.owners, subgroupSize, hasSubgroupBarriers);
    this.races = new Races(this.clock, dispatch.report);
    this.places = new Places(invocations);
  }

  start(index: number): void {
    this.index = index;
    this.id = positionOf(index, this.dispatch.grid);
    this.next = this.dispatch.program.entry;
    this.steps = 0;
    this.returns.length = 0;
    this.lanes.activateAll();
    this.clock.start(index);
    if (this.copies.size > 0) this.copies.clear();
  }

  /** Runs until an instruction changes the status. */
  resume(): void {
    try {
      this.run();
    } catch (cause) {
      if (cause !== cannotGoOn) throw cause;
      this.status = 'dropped';
    }
  }

  private run(): void {
    const { lanes } = this;
    const { code } = this.dispatch.program;
    for (this.status = 'running'; (this.status as string) === 'running';) {
      if (this.next === lanes.nextStop) lanes.wake();
      this.steps += lanes.count + overhead;
      (code[this.next++] as Instruction)(this);
    }
  }

  /** Sends all active invocations to an instruction. Those parked before it run first. */
  jump(target: number): void {
    const { lanes } = this;
    if (target > lanes.nextStop) lanes.parkAll(target);
    this.next = Math.min(target, lanes.nextStop);
  }

  /** Reports the taints of a register that has reached something that matters. Answers whether it is undecided. */
  use(slot: number, site: number, use: string): boolean {
    const { registers } = this;
    if (!registers.isNoted(slot)) return false;
    const { list, count } = this.lanes;
    let unsure = false;
    for (let k = 0; k < count; k++) {
      const lane = list[k] as number;
      const note = registers.note(slot, lane);
      if (note === skipped) throw cannotGoOn;
      if (note < 0) unsure = true;
      if (note < undecided) this.dispatch.report.taintUsed(site, this.index, lane, note, use);
    }
    return unsure;
  }

  /** Gives up on comparing this dispatch with a device's. */
  undecide(site: number, what: string): void {
    const { report } = this.dispatch;
    report.undecided ??= `${what}${showSite(report.site(site))} depends on rounding, or on the order of atomics`;
  }
}

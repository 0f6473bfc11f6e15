/** One running workgroup, or half of one. All of its state is here, so it can be suspended between any two instructions. */
import type { Finding } from '../../../src/ir/finding.js';
import type { Barrier, Id } from '../../../src/ir/statement.js';
import { Clock } from './clock.js';
import { skipped } from './coverage.js';
import { Lanes } from './lanes.js';
import type { Memory } from './memory.js';
import { undecided } from './shadows.js';
import { Races } from './races.js';
import { Registers } from './registers.js';
import { positionOf, type Report, showInvocation, showSite, type Site, type Triple } from './report.js';
import type { LoopWatch, Stall } from './stall.js';
import type { Traffic } from './traffic.js';

/** One instruction, for all active invocations. */
export type Instruction = (group: Workgroup) => void;

/** What a kernel does anywhere in its text. */
export interface Traits {
  readonly hasSubgroupBarriers: boolean;
  /** Whether it can tell which invocations share a subgroup. */
  readonly seesSubgroups: boolean;
  readonly prints: boolean;
  readonly hasAtomics: boolean;
  /** Whether one variable meets two atomic statements. */
  readonly mixesAtomics: boolean;
  /** The atomic variables that it both stores to and updates. */
  readonly clearedAtomics: ReadonlySet<Id>;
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
  /** With bounds: a rounding whose epsilon is over this is taken as an exact function. */
  readonly exactBeyond: number;
  /** With bounds: the epsilon of the coarsest rounding so far, or 0 if none was coarser than f32's. */
  coarsest: number;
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
  /** Moves on whenever anything in memory changes. */
  changes: number;
  /** How many float operations have run that take an error bound, whether or not they were given one. */
  roundings: number;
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
  /** For an atomic: the order in which the first `count` take their turns. */
  readonly order: Int32Array;
  /** Whether some index is undecided. */
  undecided = false;

  constructor(size: number) {
    // One allocation, since each costs more than a small dispatch does.
    const heap = new ArrayBuffer(6 * 4 * size);
    this.lanes = new Int32Array(heap, 0, size);
    this.offsets = new Int32Array(heap, 4 * size, size);
    this.order = new Int32Array(heap, 8 * size, size);
    this.strays = new Int32Array(heap, 12 * size, size);
    this.strayIndices = new Uint32Array(heap, 16 * size, size);
    this.strayLimits = new Uint32Array(heap, 20 * size, size);
  }
}

/** What an instruction costs besides its invocations, in steps. */
const overhead = 16;

/** Ends an instruction halfway, where it needs a value that a skipped workgroup would have given. */
const cannotGoOn = new Error('A workgroup needs a value that was not computed.');

/**
 * Why a workgroup is not running. One that is `dropped` counts as skipped, and one that is `abandoned` ends the dispatch.
 * Only a half is ever `waiting` at a barrier, or has `yielded` to the other.
 */
export type Status = 'running' | 'suspended' | 'stalled' | 'waiting' | 'yielded' | 'finished' | 'dropped' | 'abandoned';

/** A workgroup, as the schedule sees it. */
export interface Runner {
  readonly memories: readonly Memory[];
  readonly index: number;
  readonly steps: number;
  readonly stall: Stall | undefined;
  status: Status;
  start(index: number): void;
  /** Runs until the status changes. */
  resume(): void;
}

export class Workgroup implements Runner {
  readonly registers: Registers;
  readonly lanes: Lanes;
  readonly races: Races;
  readonly places: Places;
  /** Where each call in progress returns to. */
  readonly returns: number[] = [];
  /** By invocation, for those that have used async copies. */
  readonly copies = new Map<number, { commits: number; readonly pending: PendingCopy[] }>();
  /** For each loop that might stall. */
  readonly watches: LoopWatch[] = [];
  /** The invocations whose last weak exchange failed spuriously. */
  readonly justFailed = new Set<number>();
  isHalf = false;
  stall: Stall | undefined = undefined;
  /** While the dispatch's count of changes is this, it is polling and keeps its turn. */
  keepsTurnAt = -1;
  /** How many barriers it has reached, and what that count was when it last read an atomic. */
  barriers = 0;
  readAtomicAt = -1;
  hasReadStorageAtomic = false;
  private barrierSite = 0;
  private barrierScope: Barrier['scope'] = 'workgroup';
  index = 0;
  id: Triple = [0, 0, 0];
  next = 0;
  steps = 0;
  status: Status = 'finished';

  constructor(
    readonly dispatch: Dispatch,
    readonly memories: readonly Memory[],
    readonly clock = new Clock(dispatch.owners, dispatch.program.subgroupSize, dispatch.program.hasSubgroupBarriers),
  ) {
    const { rows, constants, indices } = dispatch.program;
    const invocations = indices.length;
    this.registers = new Registers(rows, constants, invocations, dispatch.bounded);
    this.lanes = new Lanes(invocations);
    this.races = new Races(this.clock, dispatch.report);
    this.places = new Places(invocations);
  }

  /** A half has the lanes in [`from`, `to`). */
  start(index: number, from = 0, to = this.lanes.size): void {
    this.status = 'suspended';
    this.stall = undefined;
    this.barriers = 0;
    this.readAtomicAt = this.keepsTurnAt = -1;
    this.hasReadStorageAtomic = false;
    this.index = index;
    this.id = positionOf(index, this.dispatch.grid);
    this.next = this.dispatch.program.entry;
    this.steps = 0;
    if (this.returns.length > 0) this.returns.length = 0;
    this.lanes.activate(from, to);
    if (from === 0) this.clock.start(index);
    if (this.copies.size > 0) this.copies.clear();
  }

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

  stallIf(stall: Stall | undefined): void {
    if (stall === undefined) return;
    this.stall = stall;
    this.status = 'stalled';
  }

  reachBarrier(site: number, scope: Barrier['scope']): void {
    this.barriers++;
    this.barrierSite = site;
    this.barrierScope = scope;
    if (this.isHalf) this.status = 'waiting';
    else this.passBarrier();
  }

  /** Passes the barrier that it has reached, with the other half if that is there too. */
  passBarrier(other?: Workgroup): void {
    const { lanes, index, barrierSite: site } = this;
    const { checks, report } = this.dispatch;
    if (!checks) return;
    this.clock.pass(this.barrierScope, site);
    const count = lanes.count + (other?.lanes.count ?? 0);
    if (count === lanes.size || !report.isNew(site, 'divergence')) return;
    const missing = report.indices.findIndex(
      (_, lane) => !lanes.isActive(lane) && other?.lanes.isActive(lane) !== true,
    );
    const [present, absent] = [report.invocation(index, lanes.low), report.invocation(index, missing)];
    report.add(site, {
      kind: 'divergence',
      message: `only ${count} of ${lanes.size} invocations reach this barrier: ${showInvocation(present)} does, and ${showInvocation(absent)} does not.`,
      invocations: [present, absent],
    });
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
    if (!registers.hasShadows(slot)) return false;
    const { list, count } = this.lanes;
    let unsure = false;
    for (let k = 0; k < count; k++) {
      const lane = list[k] as number;
      const shadow = registers.shadow(slot, lane);
      if (shadow === skipped) throw cannotGoOn;
      if (shadow < 0) unsure = true;
      if (shadow < undecided) this.dispatch.report.taintUsed(site, this.index, lane, shadow, use);
    }
    return unsure;
  }

  /** With checks: reports an invocation's fault, unless the site has had one of that kind. */
  blameOnce(site: number, lane: number, finding: Finding): void {
    const { checks, report } = this.dispatch;
    if (checks && report.isNew(site, finding.kind)) report.blame(site, this.index, lane, finding);
  }

  /** Gives up on comparing this dispatch with a device's. */
  undecide(site: number, what: string): void {
    const { report } = this.dispatch;
    report.undecided ??= `${what}${showSite(report.site(site))} depends on rounding, or on the order of atomics`;
  }
}

/** Finds races as WGSL's memory model has them: two unordered accesses to one scalar, of which one is a write. */
import type { Accesses, AccessLog } from './access-log.js';
import type { Clock } from './clock.js';
import type { Memory } from './memory.js';
import { type Report, showInvocation, showSite } from './report.js';

/** How this access and the earlier one meet. A warning does no harm on the devices that are known. */
interface Clash {
  readonly now: string;
  readonly before: string;
  readonly warning?: true;
  /** Follows the usual remedy. */
  readonly more?: string;
}

const lostUpdate = 'The store may come last, and undo the update.';

const clashes = {
  readAfterWrite: { now: 'reads', before: 'writes it' },
  writeAfterRead: { now: 'writes', before: 'reads it' },
  writeAfterWrite: { now: 'writes', before: 'writes it too' },
  sameBits: { now: 'writes', before: 'writes the same bits', warning: true },
  writeAfterFinishedRead: {
    now: 'writes',
    before: 'reads it',
    warning: true,
    more: 'The read has ended by then, but WGSL orders the two only by a barrier of their own kind.',
  },
  sameVector: { now: 'writes a part of the vector that holds', before: 'accesses it', warning: true },
  splitVector: {
    now: 'writes a part of the vector that holds',
    before: 'writes it',
    more: 'A store to one component may rewrite them all, as on Metal: let one invocation store the vector, or use an array.',
  },
  clearAfterUpdate: { now: 'atomically stores to', before: 'updates it', more: lostUpdate },
  updateAfterClear: { now: 'atomically updates', before: 'stores to it', more: lostUpdate },
} satisfies Record<string, Clash>;

const codes = new Map(Object.values(clashes).map((clash: Clash, code) => [clash, code]));

export class Races {
  constructor(
    private readonly clock: Clock,
    private readonly report: Report,
  ) {}

  /** Reads of the scalar `extra` bytes after each offset. */
  read(memory: Memory, accesses: Accesses, extra: number, site: number): void {
    if (memory.space === undefined) return;
    const { lanes, offsets, count } = accesses;
    const { writes } = memory;
    memory.wasRead = true;
    if (writes !== undefined && !writes.isSettled(this.clock))
      for (let k = 0; k < count; k++)
        this.check(memory, writes, (offsets[k] as number) + extra, lanes[k] as number, site, clashes.readAfterWrite);
    (memory.reads ??= memory.newLog(true)).addAll(this.clock, accesses, extra, memory.shift, site);
  }

  /** `unchanged` says that the memory already holds these bits. */
  write(memory: Memory, offset: number, lane: number, site: number, unchanged: boolean): void {
    const { reads } = memory;
    const writes = (memory.writes ??= memory.newLog());
    if (reads !== undefined) this.check(memory, reads, offset, lane, site, clashes.writeAfterRead);
    if (writes.addFirst(this.clock, offset >> memory.shift, lane, site)) return;
    this.check(memory, writes, offset, lane, site, unchanged ? clashes.sameBits : clashes.writeAfterWrite);
    writes.add(this.clock, offset >> memory.shift, lane, site);
  }

  /** WGSL lets a store to one component rewrite the others, of which this is one. */
  writeBeside(memory: Memory, own: number, offset: number, lane: number, site: number): void {
    const { writes, reads } = memory;
    // Where several store the same component too, that is the finding, and equal bits lose nothing.
    const isShared = writes !== undefined && writes.unordered(this.clock, own >> memory.shift, lane) >= 0;
    if (writes !== undefined)
      this.check(memory, writes, offset, lane, site, isShared ? clashes.sameVector : clashes.splitVector);
    if (reads !== undefined) this.check(memory, reads, offset, lane, site, clashes.sameVector);
  }

  /**
   * An atomic store (`clears`) or update. These do not commute, so they race unless any barrier parts them, or one is
   * not `blind`. One that `changes` nothing loses nothing.
   */
  atomic(
    memory: Memory,
    offset: number,
    lane: number,
    site: number,
    clears: boolean,
    blind: boolean,
    changes: boolean,
  ): void {
    const { clock } = this;
    const cell = offset >> memory.shift;
    const rivals = clears ? memory.updates : memory.clears;
    if (rivals !== undefined && blind && changes) {
      const position = rivals.unordered(clock, cell, lane);
      const clash = clears ? clashes.clearAfterUpdate : clashes.updateAfterClear;
      if (position >= 0 && !rivals.hasFaded(clock, position))
        this.found(memory, rivals, position, offset, lane, site, clash);
    }
    if (clears && blind) (memory.clears ??= memory.newLog(true)).add(clock, cell, lane, site);
    else if (!clears && changes) (memory.updates ??= memory.newLog(true)).add(clock, cell, lane, site);
  }

  private check(memory: Memory, log: AccessLog, offset: number, lane: number, site: number, clash: Clash): void {
    const position = log.unordered(this.clock, offset >> memory.shift, lane);
    if (position < 0) return;
    const isOver = clash === clashes.writeAfterRead && log.hasFaded(this.clock, position);
    this.found(memory, log, position, offset, lane, site, isOver ? clashes.writeAfterFinishedRead : clash);
  }

  private found(
    memory: Memory,
    log: AccessLog,
    position: number,
    offset: number,
    lane: number,
    site: number,
    clash: Clash,
  ): void {
    const { clock, report } = this;
    if (!report.isNew(site, log.siteAt(position) * codes.size + (codes.get(clash) as number))) return;
    const earlier = log.entryAt(clock, position);
    const one = report.invocation(clock.workgroup, lane);
    const other = report.invocation(earlier.workgroup, earlier.lane);
    const { path, index } = memory.describe(offset);
    const { scope, site: barrier } = clock.met;
    const instead = clock.hasMetSince(earlier.time)
      ? `, only the ${scope} barrier${showSite(report.site(barrier))}`
      : '';
    const remedy =
      earlier.workgroup === clock.workgroup
        ? `with no ${memory.space ?? 'storage'} barrier between them${instead}`
        : `and no barrier orders two workgroups: use ${clash.more === lostUpdate ? '' : 'atomics, or '}two dispatches`;
    const source = report.site(earlier.site);
    report.add(site, {
      kind: 'race',
      message: `${showInvocation(one)} ${clash.now} ${path}, and ${showInvocation(other)} ${clash.before}${showSite(source)}, ${remedy}.${clash.more === undefined ? '' : ` ${clash.more}`}`,
      warning: clash.warning,
      related: source.at,
      buffer: memory.name,
      index,
      invocations: [one, other],
    });
  }
}

/** Finds races as WGSL's memory model has them: two unordered accesses to one scalar, of which one is a write. */
import type { Accesses, AccessLog } from './access-log.js';
import type { Clock } from './clock.js';
import type { Memory } from './memory.js';
import type { Report } from './report.js';
import { showInvocation, showSite } from './report.js';

/** How this access and the earlier one meet. The last two do no harm on most devices, and are warnings. */
const clashes = {
  readAfterWrite: { now: 'reads', before: 'writes it', code: 0 },
  writeAfterRead: { now: 'writes', before: 'reads it', code: 1 },
  writeAfterWrite: { now: 'writes', before: 'writes it too', code: 2 },
  sameBits: { now: 'writes', before: 'writes the same bits', code: 3 },
  sameVector: { now: 'writes a part of the vector that holds', before: 'accesses it', code: 4 },
};

type Clash = (typeof clashes)[keyof typeof clashes];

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
    (memory.reads ??= memory.newLog()).addAll(this.clock, accesses, extra, memory.shift, site);
  }

  /** `unchanged` says that the memory already holds these bits. */
  write(memory: Memory, offset: number, lane: number, site: number, unchanged: boolean): void {
    const { reads } = memory;
    const writes = (memory.writes ??= memory.newLog());
    if (reads !== undefined) this.check(memory, reads, offset, lane, site, clashes.writeAfterRead);
    this.check(memory, writes, offset, lane, site, unchanged ? clashes.sameBits : clashes.writeAfterWrite);
    writes.add(this.clock, offset >> memory.shift, lane, site);
  }

  /** WGSL lets a store to one component rewrite the others, of which this is one. */
  writeBeside(memory: Memory, offset: number, lane: number, site: number): void {
    for (const log of [memory.writes, memory.reads])
      if (log !== undefined) this.check(memory, log, offset, lane, site, clashes.sameVector);
  }

  private check(memory: Memory, log: AccessLog, offset: number, lane: number, site: number, clash: Clash): void {
    const position = log.unordered(this.clock, offset >> memory.shift, lane);
    if (position >= 0) this.found(memory, log, position, offset, lane, site, clash);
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
    if (!report.isNew(site, log.siteAt(position) * 8 + clash.code)) return;
    const earlier = log.entryAt(clock, position);
    const one = report.invocation(clock.workgroup, lane);
    const other = report.invocation(earlier.workgroup, earlier.lane);
    const { path, index } = memory.describe(offset);
    const remedy =
      earlier.workgroup === clock.workgroup
        ? `with no ${memory.space ?? 'storage'} barrier between them`
        : 'and no barrier orders two workgroups: use atomics, or two dispatches';
    const source = report.site(earlier.site);
    report.add(site, {
      kind: 'race',
      message: `${showInvocation(one)} ${clash.now} ${path}, and ${showInvocation(other)} ${clash.before}${showSite(source)}, ${remedy}.`,
      warning: clash.code >= clashes.sameBits.code ? true : undefined,
      related: source.at,
      buffer: memory.name,
      index,
      invocations: [one, other],
    });
  }
}

/** Counts the bytes that each line moves, and the bank conflicts that it would have on 32 banks of 4 bytes. */
import { remembered } from '../../../src/ir/cached.js';
import { showLocation } from '../../../src/ir/finding.js';
import type { SourceLocation } from '../../../src/ir/statement.js';
import type { Accesses } from './access-log.js';
import type { Memory } from './memory.js';
import type { Site } from './report.js';

/** The memory traffic of one line of a kernel in one dispatch. Sizes are in bytes, summed over invocations. */
export interface LineTraffic {
  readonly at?: SourceLocation;
  /** Of buffers and textures. */
  readonly globalRead: number;
  readonly globalWritten: number;
  readonly workgroupRead: number;
  readonly workgroupWritten: number;
  /** The extra passes over workgroup memory that are needed because invocations meet in a bank. */
  readonly bankConflicts: number;
}

type Counts = { -readonly [K in Exclude<keyof LineTraffic, 'at'>]: number };

const none: Counts = { globalRead: 0, globalWritten: 0, workgroupRead: 0, workgroupWritten: 0, bankConflicts: 0 };

const banks = 32;

/** Invocations are served 32 at a time, or fewer if together they would move more than all banks hold. */
function bankConflicts({ lanes, offsets, count }: Accesses, size: number): number {
  const words = Math.ceil(size / 4);
  const together = banks / (words > 2 ? 4 : words);
  let conflicts = 0;
  for (let k = 0; k < count;) {
    const batch = Math.floor((lanes[k] as number) / together);
    const wanted = new Set<number>();
    for (; k < count && (lanes[k] as number) < (batch + 1) * together; k++)
      for (let word = 0; word < words; word++) wanted.add(((offsets[k] as number) >> 2) + word);
    const depths = new Int32Array(banks);
    for (const word of wanted) depths[word % banks] = (depths[word % banks] as number) + 1;
    conflicts += Math.max(...depths) - Math.ceil(wanted.size / banks);
  }
  return conflicts;
}

export class Traffic {
  private readonly counts = new Map<number, Counts>();

  add(site: number, memory: Memory, direction: 'Read' | 'Written', bytes: number): Counts {
    const counts = remembered(this.counts, site, () => ({ ...none }));
    counts[`${memory.space === 'workgroup' ? 'workgroup' : 'global'}${direction}`] += bytes;
    return counts;
  }

  /** One statement's accesses, of `size` bytes each. */
  addAll(site: number, memory: Memory, direction: 'Read' | 'Written', accesses: Accesses, size: number): void {
    const counts = this.add(site, memory, direction, size * accesses.count);
    if (memory.space === 'workgroup') counts.bankConflicts += bankConflicts(accesses, size);
  }

  /** In the order of the kernel's statements. */
  byLine(sites: readonly Site[]): LineTraffic[] {
    const lines = new Map<string, Counts & { at?: SourceLocation }>();
    for (const [site, counts] of [...this.counts].sort(([a], [b]) => a - b)) {
      const { at } = sites[site] as Site;
      const key = at === undefined ? '' : showLocation({ file: at.file, line: at.line, column: 0 });
      const line = lines.get(key);
      if (line === undefined) lines.set(key, at === undefined ? { ...counts } : { at, ...counts });
      else for (const name of Object.keys(counts) as (keyof Counts)[]) line[name] += counts[name];
    }
    return [...lines.values()];
  }
}

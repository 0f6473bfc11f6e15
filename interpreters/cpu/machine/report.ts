/** Collects a dispatch's findings: one for each fault in the source, however many invocations commit it. */
import { remembered } from '../../../src/ir/cached.js';
import type { Acceptance, Finding, FindingKind, Invocation } from '../../../src/ir/finding.js';
import { showLocation } from '../../../src/ir/finding.js';
import type { SourceLocation } from '../../../src/ir/statement.js';
import { accepting } from '../accept.js';
import { skipped } from './coverage.js';
import { Widenings } from '../bounds/widenings.js';
import { type Cause, originOf, taintOf } from './shadows.js';

/** A statement that a finding can point to, and the memory or the operator that it names. */
export interface Site {
  readonly at: SourceLocation | undefined;
  readonly subject: string;
  readonly signedIndex?: boolean;
}

export type Triple = readonly [number, number, number];

/** The position that has this index, with x the fastest axis. */
export const positionOf = (index: number, [width, height]: Triple): Triple => [
  index % width,
  Math.floor(index / width) % height,
  Math.floor(index / (width * height)),
];

export const showInvocation = ({ local, workgroup }: Invocation): string =>
  `invocation (${local.join(', ')}) of workgroup (${workgroup.join(', ')})`;

export const showSite = ({ at }: Site): string => (at === undefined || at.line === 0 ? '' : ` at ${showLocation(at)}`);

/** For each cause: the kind of finding, where the value came from, and the remedy. */
const explanations: Record<
  Exclude<Cause, 'undecided'>,
  (subject: string, index: number, reason?: string) => readonly [FindingKind, string, string]
> = {
  'out-of-bounds': (subject, index, reason) => [
    'out-of-bounds',
    `read out of bounds from ${subject}, ${reason === undefined ? `at index ${index}` : `where ${reason}`},`,
    'Guard the read, or discard its value with select.',
  ],
  'non-finite': (subject) => [
    'non-finite',
    `that ${subject} made NaN or infinite`,
    'A GPU may give any value there: keep the operands in range, and infinities from cancelling.',
  ],
  'converted-nan': (subject) => [
    'non-finite',
    `converted to an integer from a NaN that ${subject} made`,
    'Devices give different integers for a NaN: guard that operation, as against a scale of 0.',
  ],
  uninitialized: (subject, index) => [
    'uninitialized',
    `read from ${subject}, at index ${index}, before anything was written there,`,
    'Write it first, with a barrier if another invocation reads it.',
  ],
  'in-flight': (subject, index) => [
    'uninitialized',
    `read from ${subject}, at index ${index}, before the end of the async copy`,
    'Commit the copy and wait for it, then pass a barrier.',
  ],
  'inactive-lane': (_, lane) => [
    'inactive-lane',
    `taken from lane ${lane}, which is inactive or absent,`,
    'Discard it, or have the whole subgroup take part.',
  ],
};

/** More than this many different faults would only bury the first. */
const mostFindings = 100;

/** Later stray texels are named by their index alone. */
const mostReasons = 2 ** 16;

export class Report {
  readonly findings: Finding[] = [];
  /** Why no result of the dispatch can be compared with a device's, if none can. */
  undecided: string | undefined = undefined;
  readonly widenings = new Widenings();
  private readonly met = new Map<number, Set<number | string>>();
  private readonly lines = new Set<string>();
  private readonly reasons = new Map<number, string>();

  constructor(
    private readonly sites: readonly Site[],
    private readonly workgroupSize: Triple,
    private readonly grid: Triple,
    /** The `localIndex` on each lane. */
    readonly indices: Int32Array,
    private readonly accepted: readonly Acceptance[],
  ) {}

  site(site: number): Site {
    return this.sites[site] as Site;
  }

  invocation(workgroup: number, lane: number): Invocation {
    const local = positionOf(this.indices[lane] as number, this.workgroupSize);
    return { workgroup: positionOf(workgroup, this.grid), local };
  }

  /** Whether this is the first time that `site` commits this `fault`. Ask before building a message. */
  isNew(site: number, fault: number | string): boolean {
    const faults = remembered(this.met, site, () => new Set());
    return faults.size < faults.add(fault).size;
  }

  /** One that is `fatal` ends the dispatch, so it is neither accepted nor left out. */
  add(site: number, found: Finding, fatal = false): void {
    const { at } = this.site(site);
    const finding = accepting(fatal ? [] : this.accepted, { ...found, at });
    // Unrolling makes many statements of one line.
    const lines = [at, finding.related].map((where) => (where === undefined ? '' : showLocation(where)));
    const place = at === undefined || at.line === 0 ? site : lines.sort();
    const key = JSON.stringify([finding.kind, finding.warning, finding.buffer, place]);
    const room = finding.warning === true ? mostFindings / 2 : mostFindings;
    if (this.lines.has(key) || (this.findings.length >= room && !fatal)) return;
    this.lines.add(key);
    const fields = Object.entries(finding).filter(([, value]) => value !== undefined);
    this.findings.push(Object.fromEntries(fields) as unknown as Finding);
  }

  /** A fault of one invocation, whose message begins by naming it. */
  blame(site: number, workgroup: number, lane: number, finding: Finding, fatal = false): void {
    const invocation = this.invocation(workgroup, lane);
    const message = `${showInvocation(invocation)} ${finding.message}`;
    this.add(site, { ...finding, message, invocations: [invocation] }, fatal);
  }

  indexAt(site: number, index: number): number {
    return this.site(site).signedIndex === true ? index | 0 : index;
  }

  /** The taint of a texel that was read out of bounds. An index alone would not say which operand was at fault. */
  strayTexel(site: number, index: number, reason: string): number {
    const taint = taintOf('out-of-bounds', site, index);
    if (this.reasons.size < mostReasons) this.reasons.set(taint, reason);
    return taint;
  }

  /** A tainted value has reached something that matters. `use` reads like "branches on". */
  taintUsed(site: number, workgroup: number, lane: number, taint: number, use: string): void {
    if (taint === skipped) return;
    const origin = originOf(taint);
    if (origin.cause === 'undecided' || !this.isNew(site, `${origin.cause} ${origin.site}`)) return;
    const source = this.site(origin.site);
    const index = this.indexAt(origin.site, origin.index);
    const [kind, provenance, remedy] = explanations[origin.cause](source.subject, index, this.reasons.get(taint));
    const where = showSite(source);
    this.blame(site, workgroup, lane, {
      kind,
      message: `${use} a value ${where === '' ? provenance.replace(/,$/, '') : provenance}${where}. ${remedy}`,
      related: source.at,
      ...(kind === 'out-of-bounds' || kind === 'uninitialized' ? { buffer: source.subject, index } : {}),
      indeterminate: origin.cause === 'converted-nan' || undefined,
    });
  }
}

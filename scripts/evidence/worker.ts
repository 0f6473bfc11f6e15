/** One process of `npm run evidence`: it lists the subjects, then checks each job that it is sent. */
import { check, showReport } from '../../laws/index.js';
import { type Family, isFamily } from '../../src/family/family.js';
import { messageOf } from '../../src/gpu/error.js';
import * as kernels from '../../src/kernels/index.js';
import { isCaught } from '../mutants/caught.js';

export type Group = 'right' | 'wrong' | 'library';

export interface Job {
  readonly group: Group;
  readonly name: string;
  readonly seed: number;
}

export interface Outcome extends Job {
  readonly isExpected: boolean;
  readonly seconds: number;
  readonly text: string;
}

/** The corpus is test code, which the compiler does not check. */
const corpus = '../../test/laws/corpus/index.js';
const library = Object.entries(kernels).flatMap(([name, each]) =>
  'family' in each && isFamily(each.family) ? [[name, each.family] as const] : [],
);
const subjects = {
  ...((await import(corpus)) as Record<'right' | 'wrong', Record<string, Family>>),
  library: Object.fromEntries<Family>(library),
};

async function judge({ group, name, seed }: Job): Promise<Pick<Outcome, 'isExpected' | 'text'>> {
  const family = subjects[group][name] as Family;
  if (group === 'wrong') return { isExpected: await isCaught(family, seed), text: '' };
  const report = await check(family, { on: [], seed });
  return { isExpected: report.ok, text: report.ok ? report.headline : showReport(report) };
}

async function answer(job: Job): Promise<void> {
  const before = process.cpuUsage();
  const judged = await judge(job).catch((error: unknown) => ({ isExpected: false, text: `threw ${messageOf(error)}` }));
  const { user, system } = process.cpuUsage(before);
  process.send?.({ ...job, ...judged, seconds: (user + system) / 1e6 } satisfies Outcome);
}

process.on('message', (job: Job) => void answer(job));
process.send?.(
  Object.entries(subjects).flatMap(([group, named]) => Object.keys(named).map((name) => ({ group, name }))),
);

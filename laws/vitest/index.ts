/** `isokernel/vitest`: importing it adds the `toHoldParity` matcher to vitest's `expect`. */
import { expect, inject } from 'vitest';
import type { Family } from '../../src/family/family.js';
import { check, type OptionsFor } from '../check.js';
import type { CheckOptions } from '../options.js';
import type { Report } from '../report.js';
import { showReport } from '../show.js';
import type { KernelShapes } from '../subject.js';
import { checkWgsl, type WgslCheckOptions } from '../wgsl.js';
import { isSweep } from './shards.js';

export { shardSweeps } from './shards.js';

declare module 'vitest' {
  // The type parameter must be spelt as vitest spells it.
  // eslint-disable-next-line @typescript-eslint/no-explicit-any
  interface Matchers<T = any> {
    /** Runs `check` on a family, a kernel or a program, or `checkWgsl` on a path, and fails with the report. Await it, or return it. */
    toHoldParity<const S extends KernelShapes = { readonly n: object }>(
      options?: (T extends string | URL ? WgslCheckOptions : OptionsFor<T, S>) & { readonly shape?: S },
    ): Promise<void>;
  }
}

/** What a passing check left out is said once in each test file. */
const said = new Set<string>();

const gapsIn = (report: Report): string[] => [
  ...(report.verdict === 'unchecked' ? [`${report.family}: ${report.headline}`] : []),
  ...report.unfit.map(({ backend, reason }) => `some cases of ${report.family} did not fit ${backend}: ${reason}`),
  ...report.skipped.map(({ backend, reason }) => `${backend} was skipped: ${reason}`),
  ...Object.entries(report.laws).flatMap(([law, { notRun }]) =>
    notRun === undefined ? [] : [`the ${law} law was not run: ${notRun}`],
  ),
];

expect.extend({
  async toHoldParity(subject: Family | string | URL, given: CheckOptions = {}) {
    const shard = isSweep(this.testPath ?? '') ? inject('isokernelShard') : undefined;
    // Shards share no state, so a sweep that names no seed gets a fixed one.
    const options = shard === undefined ? given : { seed: 1, shard, ...given };
    const reports =
      typeof subject === 'string' || subject instanceof URL
        ? (await checkWgsl(subject, options as WgslCheckOptions)).reports
        : [await check(subject, options)];
    const broken = reports.filter(({ ok }) => !ok);
    const pass = broken.length === 0;
    const gaps = reports
      .flatMap(gapsIn)
      .filter((gap) => pass && said.size < said.add(`${this.testPath ?? ''} ${gap}`).size);
    if (gaps.length > 0) console.warn(gaps.map((gap) => `isokernel: ${gap}`).join('\n'));
    const shown = (pass ? reports : broken).map((report) => showReport(report)).join('\n\n');
    return { pass, message: () => (pass ? `Expected a law to be broken.\n${shown}` : shown) };
  },
});

/** `isokernel/vitest`: importing it adds the `toHoldParity` matcher to vitest's `expect`. */
import { expect, inject } from 'vitest';
import type { Family } from '../../src/family/family.js';
import { check, type OptionsFor } from '../check.js';
import type { CheckOptions } from '../options.js';
import { showReport } from '../show.js';
import type { KernelShapes } from '../subject.js';
import { isSweep } from './shards.js';

export { shardSweeps } from './shards.js';

declare module 'vitest' {
  // The type parameter must be spelt as vitest spells it.
  // eslint-disable-next-line @typescript-eslint/no-explicit-any
  interface Matchers<T = any> {
    /** Runs `check` on a family, a kernel or a program, and fails with its report. Await it, or return it. */
    toHoldParity<const S extends KernelShapes = { readonly n: object }>(
      options?: OptionsFor<T, S> & { readonly shape?: S },
    ): Promise<void>;
  }
}

/** What a passing check left out is said once in each test file. */
const said = new Set<string>();

expect.extend({
  async toHoldParity(subject: Family, options: CheckOptions = {}) {
    const shard = isSweep(this.testPath ?? '') ? inject('isokernelShard') : undefined;
    // Shards share no state, so a sweep that names no seed gets a fixed one.
    const report = await check(subject, shard === undefined ? options : { seed: 1, shard, ...options });
    const gaps = [
      ...(report.verdict === 'unchecked' ? [`${report.family}: ${report.headline}`] : []),
      ...report.unfit.map(({ backend, reason }) => `some cases of ${report.family} did not fit ${backend}: ${reason}`),
      ...report.skipped.map(({ backend, reason }) => `${backend} was skipped: ${reason}`),
      ...Object.entries(report.laws).flatMap(([law, { notRun }]) =>
        notRun === undefined ? [] : [`the ${law} law was not run: ${notRun}`],
      ),
    ].filter((gap) => report.ok && said.size < said.add(`${this.testPath ?? ''} ${gap}`).size);
    if (gaps.length > 0) console.warn(gaps.map((gap) => `isokernel: ${gap}`).join('\n'));
    return {
      pass: report.ok,
      message: () => `${report.ok ? 'Expected a law to be broken.\n' : ''}${showReport(report)}`,
    };
  },
});

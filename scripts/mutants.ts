/**
 * Shows that the laws can fail: plants one fault at a time in the library's kernels, and checks each mutant with the
 * default settings on the evaluator alone. A mutant that passes is then searched for any change of behaviour.
 *
 *   npm run mutants -- [--each 30] [--seed 1] [--witnesses 120] [--shard 1/4] [FAMILY...]
 */
import { relative } from 'node:path';
import { parseArgs } from 'node:util';
import { below, randomFrom, seedFor } from '../laws/random.js';
import { check as checkKernel } from '../src/ir/check/index.js';
import type { Kernel } from '../src/ir/kernel.js';
import { isCaught } from './mutants/caught.js';
import { subjects } from './mutants/subjects.js';
import { type Mutant, mutate, mutated, mutations, sitesIn } from './mutants/mutate.js';
import { differenceOf, witnessesOf } from './mutants/witness.js';

const text = (fallback: string) => ({ type: 'string', default: fallback }) as const;
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { each: text('30'), seed: text('1'), witnesses: text('120'), shard: text('1/1') },
});
const [seed, [shard = 1, shards = 1]] = [Number(values.seed), values.shard.split('/').map(Number)];

/** Takes each kind of mutation in turn, at random sites, so that rare kinds are not crowded out. */
function mutantsOf(kernels: readonly Kernel[], count: number, name: string): Mutant[] {
  const random = randomFrom(seedFor(seed, name));
  const pools = (Object.keys(mutations) as Mutant['mutation'][]).map((mutation) => {
    const sites = new Map(
      kernels.flatMap((kernel) =>
        [...sitesIn(kernel, mutation)].map(([site, many]) => [site, { kernel, many }] as const),
      ),
    );
    // A site that makes many statements gives two mutants.
    return [...sites].flatMap(([site, { kernel, many }]) => {
      const first = below(random, many);
      const occurrences = new Set([first, (first + (many >> 1)) % many]);
      return [...occurrences].map((occurrence) => ({ kernel, mutant: { mutation, site, occurrence } }));
    });
  });
  const picked: Mutant[] = [];
  while (pools.some((pool) => pool.length > 0))
    for (const pool of pools)
      for (const { kernel, mutant } of pool.splice(below(random, pool.length), 1))
        // One that the checker refuses needs no laws, and would flatter them.
        if (checkKernel(mutate(kernel, mutant)).length === 0) picked.push(mutant);
  return picked.slice(0, count);
}

const totals = { caught: 0, missed: 0, equivalent: 0 };
for (const [name, family] of Object.entries(subjects)) {
  if (positionals.length > 0 && !positionals.includes(name)) continue;
  if (await isCaught(family, seed)) throw new Error(`${name} breaks a law before any mutation.`);
  const witnesses = await witnessesOf(family, Number(values.witnesses));
  const mutants = mutantsOf([...new Set(witnesses.flatMap(({ kernels }) => kernels))], Number(values.each), name);
  for (const mutant of mutants.filter((_, index) => index % shards === shard - 1)) {
    const caught = await isCaught(mutated(family, mutant), seed);
    const difference = caught ? undefined : await differenceOf(family, mutant, witnesses);
    const fate = caught ? 'caught' : difference === undefined ? 'equivalent' : 'missed';
    totals[fate]++;
    const where = `${relative('.', mutant.site)} #${mutant.occurrence}`;
    console.log(
      `${fate.padEnd(11)}${name}: ${mutant.mutation} at ${where}${difference === undefined ? '' : ` gives ${difference}`}`,
    );
  }
}

const { caught, missed, equivalent } = totals;
const share = caught / (caught + missed);
console.log(
  `\n${caught + missed + equivalent} mutants, of which ${caught + missed} change behaviour: ${caught} caught (${(100 * share).toFixed(1)}%).`,
);
if (!(share >= 0.98)) process.exitCode = 1;

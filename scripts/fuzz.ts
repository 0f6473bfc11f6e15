/**
 * A long run of random kernels, spread over processes: `npx tsx scripts/fuzz.ts --on webgpu --count 20000`.
 * `--on` is passes, ptxas, webgpu, webgpu-plain (no optional features), deno, cuda or cuda-simulated. `grad` holds them
 * to the fourth law, and `grad-webgpu` and the like do so on that back end too. Each kernel has a seed
 * of its own, so `--seed N --count 1` repeats one, and `--genome` repeats a shrunk one.
 */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { Option, program } from 'commander';
import { deno } from './deno.js';

interface Options {
  readonly on: string;
  readonly count: number;
  readonly seed: number;
  readonly processes: number;
  readonly seconds: number;
  readonly shrinkSeconds: number;
  readonly genome?: unknown;
}

interface Tally {
  readonly device: string;
  readonly passed: number;
  /** Of those that passed: some float had no finite bound. */
  readonly partly: number;
  readonly failed: number;
  readonly next: number;
}

const targets = ['passes', 'ptxas', 'webgpu', 'webgpu-plain', 'deno', 'cuda', 'cuda-simulated'];
targets.push('grad', 'grad-webgpu', 'grad-webgpu-plain', 'grad-cuda', 'grad-cuda-simulated');
const options = program
  .addOption(new Option('--on <target>').choices(targets).default('passes'))
  .option('--count <kernels>', 'how many to run', Number, 1000)
  .option('--seed <first>', "the first kernel's seed", Number, 1)
  .option('--processes <count>', 'how many run at once', Number, availableParallelism())
  .option('--seconds <limit>', 'stops early', Number, 1e6)
  .option('--shrink-seconds <limit>', "for each of a process's first three failures", Number, 20)
  .option('--genome <json>', 'runs this one alone', (text): unknown => JSON.parse(text))
  .parse()
  .opts<Options>();

const count = options.genome === undefined ? options.count : 1;
const processes = Math.min(options.processes, count);
const deadline = Date.now() + options.seconds * 1000;

async function shard(index: number): Promise<Tally> {
  const seed = options.seed + index * 1e6;
  const job = { ...options, seed, count: Math.ceil((count - index) / processes), deadline };
  const child = fork(
    new URL('../test/support/kernels/fuzz.ts', import.meta.url),
    [JSON.stringify(job)],
    options.on === 'deno' ? deno : {},
  );
  let tally: Tally = { device: options.on, passed: 0, partly: 0, failed: 0, next: seed };
  child.on('message', (message: Tally) => (tally = message));
  const [status, signal] = (await once(child, 'exit')) as [number | null, string | null];
  if (status === 0) return tally;
  console.log(`CRASHED on ${options.on} shortly before seed ${tally.next}: ${signal ?? status}`);
  return { ...tally, failed: tally.failed + 1 };
}

const tallies = await Promise.all(Array.from({ length: processes }, (_, index) => shard(index)));
const total = (key: 'passed' | 'partly' | 'failed'): number => tallies.reduce((sum, tally) => sum + tally[key], 0);
console.log(
  `${options.on} (${tallies[0]?.device}): ${total('passed')} passed (${total('partly')} with an unbounded float), ${total('failed')} failed`,
);
process.exitCode = total('failed') === 0 ? 0 : 1;

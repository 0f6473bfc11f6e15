/**
 * Measures how far a verdict can be believed: checks right kernels and wrong ones with the default settings, on the
 * evaluator alone, at fresh seeds, and prints the share caught and the false alarms. `--only library` checks every
 * family of the library instead. A WORD picks the subjects whose name holds it.
 *
 *   npm run evidence -- [--seeds 20] [--from SEED] [--only right,wrong,library] [--jobs N] [--seconds S] [--verbose] [WORD...]
 */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import type { Group, Job, Outcome } from './evidence/worker.js';

const text = (fallback: string | number) => ({ type: 'string', default: String(fallback) }) as const;
const { values, positionals: words } = parseArgs({
  allowPositionals: true,
  options: {
    seeds: text(20),
    from: text(Math.floor(Math.random() * 2 ** 30)),
    only: text('right,wrong'),
    jobs: text(availableParallelism()),
    seconds: text(Infinity),
    verbose: { type: 'boolean', default: false },
  },
});
const deadline = Date.now() + 1000 * Number(values.seconds);
/** How long a check that is under way at the deadline may go on, in milliseconds. */
const grace = 10_000;
const outcomes: Outcome[] = [];
let queue: Job[] | undefined;

/** Seed by seed, so that a run that is out of time has still met every subject. */
const jobsOf = (subjects: readonly Omit<Job, 'seed'>[]): Job[] =>
  Array.from({ length: Number(values.seeds) }, (_, index) => Number(values.from) + index).flatMap((seed) =>
    subjects
      .filter(({ group }) => values.only.split(',').includes(group))
      .filter(({ name }) => words.length === 0 || words.some((word) => name.includes(word)))
      .map((subject) => ({ ...subject, seed })),
  );

function show({ group, name, seed, isExpected, seconds, text: said }: Outcome): void {
  const fate = group === 'wrong' ? (isExpected ? 'caught' : 'MISSED') : isExpected ? 'passed' : 'FAILED';
  if (!isExpected || values.verbose) console.log(`${fate} ${name}, seed ${seed}, ${seconds.toFixed(1)} s ${said}`);
}

async function work(): Promise<void> {
  const worker = fork(new URL('evidence/worker.ts', import.meta.url));
  const died = once(worker, 'exit').then(([code, signal]) =>
    Promise.reject(new Error(`its worker ended with ${String(code ?? signal)}`)),
  );
  const next = async <A>(): Promise<A> => (await Promise.race([once(worker, 'message'), died]))[0] as A;
  const subjects = await next<Omit<Job, 'seed'>[]>();
  queue ??= jobsOf(subjects);
  for (let job = queue.shift(); job !== undefined && Date.now() < deadline; job = queue.shift()) {
    worker.send(job);
    const timer = deadline < Infinity ? setTimeout(() => worker.kill(), deadline - Date.now() + grace) : undefined;
    const outcome = await next<Outcome>().catch(
      (error: unknown) => void console.log(`UNFINISHED ${job.name}, seed ${job.seed}: ${String(error)}`),
    );
    clearTimeout(timer);
    if (outcome === undefined) return void (process.exitCode = 1);
    outcomes.push(outcome);
    show(outcome);
  }
  worker.disconnect();
}

console.log(`Seeds from ${values.from}.`);
await Promise.all(Array.from({ length: Number(values.jobs) }, work));

for (const group of ['wrong', 'right', 'library'] satisfies Group[]) {
  const own = outcomes.filter((each) => each.group === group);
  if (own.length === 0) continue;
  const distinct = (key: 'name' | 'seed'): number => new Set(own.map((each) => each[key])).size;
  const expected = own.filter(({ isExpected }) => isExpected).length;
  const times = own.map(({ seconds }) => seconds).sort((a, b) => a - b);
  const figure =
    group === 'wrong'
      ? `${expected} caught (${((100 * expected) / own.length).toFixed(2)}%)`
      : `${own.length - expected} failed`;
  const cost = `median ${times[own.length >> 1]?.toFixed(1)} s of CPU, longest ${times.at(-1)?.toFixed(1)} s`;
  console.log(
    `${distinct('name')} ${group} kernels, ${distinct('seed')} seeds, ${own.length} checks: ${figure}; ${cost}.`,
  );
  if (expected < own.length * (group === 'wrong' ? 0.99 : 1)) process.exitCode = 1;
}
if (outcomes.length === 0) process.exitCode = 1;

/** One process of a long run of random kernels: scripts/fuzz.ts starts several. It prints each failure, shrunk. */
import { either as E } from 'fp-ts';
import fc from 'fast-check';
import { printWgsl } from '../../../interpreters/wgsl/index.js';
import { assembleAll, printAll } from '../../ptx/ptxas.js';
import { keepsResult, openDevice } from './compare.js';
import { holdsGradientLaw } from './gradients.js';
import { genomes, grow, type Case, type Genome } from './index.js';

const { on, seed, count, deadline, genome, shrinkSeconds } = JSON.parse(process.argv[2]!);

const executors = {
  webgpu: async () => (await import('../../../interpreters/dawn/index.js')).dawn(),
  'webgpu-plain': async () => (await import('../../webgpu/support.js')).plainDawn(),
  deno: async () => (await import('../../../interpreters/browser/index.js')).browser(),
  cuda: async () => (await import('../../../interpreters/cuda/index.js')).cuda(),
  'cuda-simulated': async () => (await import('../../cuda/stand-in.js')).standIn({ sm: 90 }).executor(),
};

/** A device keeps its pipelines until it is closed, so each round has a new one. */
const round = 500;
/** While a driver compiles one kernel, the next is grown and evaluated. */
const inFlight = 3;

const gradientGpus = on.startsWith('grad-') ? [await executors[on.slice(5)]()] : [];

let gpu: Awaited<ReturnType<typeof openDevice>> | undefined;

/** Answers whether every scalar was decided. */
async function law(each: Case) {
  if (on.startsWith('grad')) return (await holdsGradientLaw(each, gradientGpus)) === 'decided';
  if (gpu !== undefined) return gpu.agrees(each);
  if (on === 'ptxas') assembleAll(printAll(each.kernel));
  else keepsResult(each);
  return true;
}

async function report(failing: Genome) {
  const property = fc.asyncProperty(genomes, async (each) => void (await law(grow(each))));
  const options = { examples: [[failing]], numRuns: 1, interruptAfterTimeLimit: shrinkSeconds * 1000 };
  const { counterexample, errorInstance } = await fc.check(property, options as never);
  const smallest = counterexample?.[0] ?? failing;
  const text = E.getOrElseW(() => '')(printWgsl(grow(smallest).kernel, { abilities: gpu?.device.abilities }));
  return `shrunk: ${(errorInstance as Error)?.message}\n--on ${on} --genome '${JSON.stringify(smallest)}'\n${text.slice(0, 5000)}`;
}

const tally = { device: on, passed: 0, partly: 0, failed: 0, next: seed };
let started = 0;

async function runUntil(end: number) {
  while (started < end && Date.now() < deadline) {
    const own = tally.next++;
    const next: Genome = genome ?? fc.sample(genomes, { seed: own, numRuns: 1 })[0];
    const each = grow(next);
    started++;
    if ((await gpu?.suits(each)) === false && genome === undefined) {
      started--;
      continue;
    }
    try {
      if (!(await law(each))) tally.partly++;
      tally.passed++;
    } catch (error) {
      console.log(`FAILED on ${on} at seed ${own}: ${(error as Error).message.slice(0, 600)}`);
      if (++tally.failed <= 3 && shrinkSeconds > 0) console.log(await report(next));
    }
    process.send!(tally);
  }
}

while (started < count && Date.now() < deadline) {
  gpu = on in executors ? await openDevice(await executors[on]()) : undefined;
  tally.device = gpu?.device.name ?? on;
  const end = Math.min(count, started + round);
  await Promise.all(Array.from({ length: inFlight }, () => runUntil(end)));
  await gpu?.close();
}
process.disconnect();

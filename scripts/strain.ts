/**
 * Strains one back end, and prints as JSON how much memory each load left behind:
 *
 *     node --expose-gc --import tsx scripts/strain.ts cpu|webgpu|cuda [SCALE]
 *
 * The process then drops an open context and collects garbage. It must still exit by itself, with status 0.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import {
  array,
  type Context,
  type Device,
  type Executor,
  Gpu,
  type GpuBlock,
  inout,
  kernel,
  openContext,
  u32,
  uniform,
} from 'isokernel';

const executors: Record<string, () => Promise<Executor>> = {
  cpu: async () => (await import('isokernel/cpu')).cpu(),
  webgpu: async () => (await import('isokernel/dawn')).dawn(),
  cuda: async () => (await import('isokernel/cuda')).cuda(),
};

const add = kernel({ workgroup: [1], bindings: { step: uniform(u32), total: inout(u32) } }, ({ step, total }) =>
  total.update((old) => old.add(step)),
);

/** Each load counts its rounds on the device, and gives that count. */
type Load = (context: Context, rounds: number) => Promise<number>;

const inOneProgram =
  (round: (device: Device, tally: Gpu<void>, index: number) => GpuBlock<unknown>): Load =>
  (context, rounds) =>
    context.runPromise(function* (device) {
      const total = yield* device.zeros(u32);
      const tally = device.dispatch(add, { step: 1, total }, { workgroups: 1 });
      for (let index = 0; index < rounds; index++) yield* round(device, tally, index);
      return yield* total.read();
    });

const allocations = inOneProgram((device, tally, index) =>
  Gpu.attempt(
    Gpu.region(function* () {
      const scratch = yield* device.zeros(array(u32), 16384);
      yield* device.dispatch(add, { step: 1, total: scratch.as(u32) }, { workgroups: 1 });
      if (index % 10 === 0 && (yield* scratch.slice(0, 1).read())[0] !== 1) return;
      yield* tally;
      if (index % 3 === 0) yield* Gpu.fail('a failure between');
    }),
  ),
);

const programs: Load = async (context, rounds) => {
  let total = 0;
  for (let done = 0; done < rounds; done += 200) {
    const counts = await Promise.all(Array.from({ length: 200 }, () => dispatches(context, 1)));
    total += counts.reduce((sum, count) => sum + count);
  }
  return total;
};

const dispatches = inOneProgram((_, tally) => tally);

const loads = {
  dispatches: [dispatches, 100_000],
  allocations: [allocations, 10_000],
  programs: [programs, 2000],
} as const;

/** Native objects are let go by finalizers, a layer at each collection. */
async function settledMemory(): Promise<{ heap: number; resident: number }> {
  for (let pass = 0; pass < 6; pass++) {
    globalThis.gc?.();
    await sleep(10);
  }
  const { heapUsed, arrayBuffers, rss } = process.memoryUsage();
  return { heap: heapUsed + arrayBuffers, resident: rss };
}

async function strain(executor: Executor, scale: number): Promise<object> {
  const context = await openContext(executor);
  const report: Record<string, object> = {};
  for (const [name, [load, usual]] of Object.entries(loads)) {
    // The first rounds fill pools and compile code, which is not growth.
    await load(context, usual / 10);
    const before = await settledMemory();
    const start = performance.now();
    const counted = await load(context, usual * scale);
    const seconds = (performance.now() - start) / 1000;
    const after = await settledMemory();
    const growth = (kind: keyof typeof after): number => Number(((after[kind] - before[kind]) / 2 ** 20).toFixed(1));
    const { buffers } = await context.runPromise(context.device.memoryUsage());
    report[name] = {
      rounds: usual * scale,
      counted,
      seconds,
      heapMiB: growth('heap'),
      residentMiB: growth('resident'),
      buffers,
    };
  }
  await context.keep(context.device.zeros(u32));
  return report;
}

const [name = '', scale = '1'] = process.argv.slice(2);
const open = executors[name];
if (open === undefined || globalThis.gc === undefined || !/^[1-9]\d*$/.test(scale)) {
  console.error('Usage: node --expose-gc --import tsx scripts/strain.ts cpu|webgpu|cuda [SCALE]');
  process.exitCode = 2;
} else {
  console.log(JSON.stringify(await strain(await open(), Number(scale))));
  await settledMemory();
}

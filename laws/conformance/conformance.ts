/** Holds an executor to a model of `GpuF`: the same answers, the same errors, and nothing leaked. */
import fc from 'fast-check';
import type { DeviceHandle, Executor } from '../../src/gpu/command.js';
import { gpuError, messageOf } from '../../src/gpu/error.js';
import type { DeviceOptions } from '../../src/gpu/gpu.js';
import { unwrap } from '../../src/gpu/run.js';
import { fetch, mix } from './kernels.js';
import { runSequence } from './sequence.js';
import { sequences } from './steps.js';
import { type Bench, type Coverage, Subject } from './subject.js';

/** Options for `conformance`. */
export interface ConformanceOptions extends DeviceOptions {
  /** Replays an earlier run. By default fast-check's global seed, or else a new one. */
  readonly seed?: number;
  /** How many sequences to try; 100 by default. */
  readonly cases?: number;
}

/** What `conformance` found, as plain data. */
export interface ConformanceReport extends Coverage {
  readonly ok: boolean;
  readonly seed: number;
  /** How many sequences ran. */
  readonly cases: number;
  /** The first difference, and the shortest sequence found that shows it, a step a line. */
  readonly failure?: { readonly message: string; readonly steps: readonly string[] };
}

const maxSteps = 60;

async function openBench(subject: Subject, ordinal: number, opened: DeviceHandle[]): Promise<Bench> {
  const open = async (): Promise<DeviceHandle> => {
    const device = await subject.must({ tag: 'Open', ordinal });
    opened.push(device);
    return device;
  };
  const [device, other] = [await open(), await open()];
  return {
    subject,
    device,
    other,
    mix: await subject.must({ tag: 'Load', device, source: mix() }),
    fetch: await subject.must({ tag: 'Load', device, source: fetch() }),
  };
}

/** Closing frees what a device holds, ends every use of it, and leaves the other alone. */
async function checkClosing({ subject, device, other }: Bench): Promise<void> {
  const buffer = await subject.must({ tag: 'NewBuffer', device, size: 4 });
  const kept = await subject.must({ tag: 'NewBuffer', device: other, size: 4 });
  await subject.must({ tag: 'Close', device });
  await subject.send({ tag: 'ReadBuffer', buffer, offset: 0, size: 4 }, ['released']);
  await subject.send({ tag: 'NewBuffer', device, size: 4 }, ['released']);
  await subject.send({ tag: 'Close', device }, ['released']);
  await subject.must({ tag: 'ReadBuffer', buffer: kept, offset: 0, size: 4 });
}

/**
 * Runs random sequences of commands, valid and not, on an executor and on a model, with whole programs failed and
 * aborted among them. It opens the device twice. It rejects with the executor's `GpuError` if there is no device.
 */
export async function conformance(executor: Executor, options: ConformanceOptions = {}): Promise<ConformanceReport> {
  const { ordinal = 0, cases = 100, seed } = options;
  if (!Number.isInteger(cases) || cases < 1)
    throw gpuError('invalid-argument', `cases must be a whole number, 1 or more; got ${cases}.`);
  const opened = [unwrap(await executor.execute({ tag: 'Open', ordinal })) as DeviceHandle];
  const subject = new Subject(executor);
  let bench: Bench | undefined;
  const closeAll = async (): Promise<void> => {
    bench = undefined;
    for (const device of opened.splice(0)) await executor.execute({ tag: 'Close', device });
  };
  // A failure leaves the devices in an unknown state, so the next attempt gets new ones.
  const onBench = async (use: (bench: Bench) => Promise<void>): Promise<void> => {
    try {
      await use((bench ??= await openBench(subject, ordinal, opened)));
    } catch (error) {
      await closeAll();
      throw error;
    }
  };

  const property = fc.asyncProperty(sequences(maxSteps), (steps) => onBench((ready) => runSequence(steps, ready)));
  const details = await fc.check(property, { numRuns: cases, ...(seed === undefined ? {} : { seed }) });
  const failureOf = (error: unknown): ConformanceReport['failure'] => ({
    message: messageOf(error),
    steps: details.counterexample?.[0].map((step) => JSON.stringify(step)) ?? [],
  });
  const failure = details.failed
    ? failureOf(details.errorInstance)
    : await onBench(checkClosing).then(() => undefined, failureOf);
  await closeAll();
  return {
    ok: failure === undefined,
    seed: details.seed,
    cases: details.numRuns,
    ...subject.coverage,
    ...(failure && { failure }),
  };
}

/** Whole programs at once on one device, with injected failures: each must get its own result or its own error. */
import { trace } from '../../interpreters/trace/trace.js';
import { defer } from '../../src/free/free.js';
import { Device } from '../../src/gpu/device/device.js';
import { gpuError } from '../../src/gpu/error.js';
import type { Gpu } from '../../src/gpu/program.js';
import { run } from '../../src/gpu/run.js';
import { array } from '../../src/types/type.js';
import { mix, mixInto } from './kernels.js';
import { pattern } from './model.js';
import type { SequenceStep } from './steps.js';
import { assertHolds, type Bench } from './subject.js';

const length = 40;
const workgroups = [5, 1, 1] as const;

const program = (device: Device, factor: number): Gpu<Uint8Array> =>
  defer(function* () {
    const source = yield* device.buffer(array('u32'), pattern(length, factor));
    const target = yield* device.zeros(array('u32'), length);
    const once = device.dispatch(mix(), { factor, source, target }, { workgroups });
    yield* once;
    yield* (yield* device.record(once)).replay();
    return yield* target.readBytes();
  });

function expected(factor: number): Uint32Array {
  const target = new Uint32Array(length);
  for (let pass = 0; pass < 2; pass++) mixInto(target, pattern(length, factor), factor, workgroups);
  return target;
}

export async function runPrograms(
  { failures, abort }: SequenceStep & { do: 'programs' },
  { subject, device }: Bench,
): Promise<void> {
  async function runOne(failAt: number, index: number): Promise<void> {
    const controller = new AbortController();
    const injected = gpuError('out-of-memory', `A failure injected into program ${index}.`);
    let struck = false as boolean;
    const executor = trace(subject.executor, {
      fail(command, sent) {
        // Nothing could make up for a release that never reached the executor.
        if (sent !== failAt || command.tag.startsWith('Free') || (abort && command.tag === 'ReadBuffer')) return false;
        struck = true;
        return abort ? void controller.abort() : injected;
      },
    });
    const outcome = await run(executor, controller)(program(new Device(device), index + 2))();
    if (outcome._tag === 'Right') assertHolds(`Program ${index}`, outcome.right, expected(index + 2));
    else if (struck && (abort ? outcome.left.tag === 'aborted' : outcome.left === injected))
      subject.countError(outcome.left.tag);
    else throw new Error(`Program ${index} failed with an error that is not its own: ${outcome.left.message}`);
  }
  // All end before any is reported, so that the device is idle when it is closed.
  for (const outcome of await Promise.allSettled(failures.map(runOne)))
    if (outcome.status === 'rejected') throw outcome.reason;
}

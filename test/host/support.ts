import {
  array,
  type Context,
  type Device,
  type Executor,
  globalId,
  type Gpu,
  type GpuBlock,
  type GpuError,
  inout,
  input,
  kernel,
  openContext,
  run,
  type RunOptions,
  u32,
  uniform,
  when,
} from 'isokernel';
import { afterAll, afterEach, beforeAll, expect } from 'vitest';

/** The error of a program that must fail. */
export async function failureOf(executor: Executor, program: Gpu<unknown>, options?: RunOptions) {
  const outcome = await run(executor, options)(program)();
  if (outcome._tag === 'Right') throw new Error('The program did not fail.');
  return outcome.left;
}

/** A context for the enclosing suite, with the two ways in which its tests run programs. No test may leak. */
export function useContext(executor: Executor) {
  let context: Context;
  beforeAll(async () => void (context = await openContext(executor)));
  afterEach(async () => expect(await context.runPromise((device) => device.memoryUsage())).toEqual(nothing));
  afterAll(() => context.close());
  return {
    resultOf: <A>(job: (device: Device) => GpuBlock<A>) => context.runPromise(job) as Promise<A>,
    errorOf: (job: (device: Device) => GpuBlock<unknown>) =>
      context.runPromise(job).then(
        () => Promise.reject(new Error('The program did not fail.')),
        (error: GpuError) => error,
      ),
  };
}

export const nothing = { buffers: 0, textures: 0, recordings: 0, bytes: 0 };

export const words = array(u32);

/** `y = a * x + y`. */
export const axpy = kernel(
  { name: 'axpy', workgroup: [64], bindings: { a: uniform(u32), x: input(words), y: inout(words) } },
  ({ a, x, y }) =>
    when(
      globalId.x.lt(y.length),
      y.at(globalId.x).update((old) => a.mul(x.at(globalId.x)).add(old)),
    ),
);

export const iota = (length: number) => new Uint32Array(length).map((_, i) => i);

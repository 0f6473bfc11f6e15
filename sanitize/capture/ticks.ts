/**
 * Waiting for a device without yielding. Dawn's Node binding makes progress only in a callback that it hands to
 * `setImmediate`. With that callback in hand, buffers can be read back inside `submit` or as the process exits, so a
 * program that ends abruptly loses no dispatch. Elsewhere, as in a browser, no callback is seen and nothing waits.
 */
import { observe, override } from './override.js';

type Tick = () => void;

/** Runs a synchronous call, and keeps from `setImmediate` the last callback that it is given meanwhile, until the end. */
export function catchingTick<A>(call: () => A, keep: (tick: Tick) => void): A {
  const real = Object.getOwnPropertyDescriptor(globalThis, 'setImmediate');
  if (real?.writable !== true) return call();
  let last: Tick | undefined;
  Object.defineProperty(globalThis, 'setImmediate', { value: (tick: Tick) => keep((last = tick)) });
  try {
    return call();
  } finally {
    Object.defineProperty(globalThis, 'setImmediate', real);
    if (last !== undefined) setImmediate(last);
  }
}

/** Ticks until `isDone`, or for that many milliseconds. */
export function tickUntil(tick: Tick, isDone: () => boolean, patience: number): void {
  const [never, end] = [new Int32Array(new SharedArrayBuffer(4)), Date.now() + patience];
  catchingTick(
    () => {
      for (tick(); !isDone() && Date.now() < end; tick()) Atomics.wait(never, 0, 0, 0.2);
    },
    () => undefined,
  );
}

/** The program's own promises that a tick could settle sooner than the event loop would have. */
export const unsettled = { all: 0, maps: 0 };

type Asynchronous = (...args: never[]) => Promise<unknown>;

function countWhilePending<K extends string>(target: Record<K, Asynchronous>, name: K): void {
  const add = (step: number): void => {
    unsettled.all += step;
    if (name === 'mapAsync') unsettled.maps += step;
  };
  // The program gets the derived promise, so that a rejection which it ignores is still unhandled.
  override(target as Record<string, Asynchronous>, name as string, (native) => (...args) => {
    const promise = native(...args);
    add(1);
    return promise.then(
      (value) => (add(-1), value),
      (error: unknown) => (add(-1), Promise.reject(error)),
    );
  });
}

export function countPromises(device: GPUDevice): void {
  for (const name of ['popErrorScope', 'createComputePipelineAsync', 'createRenderPipelineAsync'] as const)
    countWhilePending(device, name);
  countWhilePending(device.queue, 'onSubmittedWorkDone');
  observe(device, 'createBuffer', (buffer) => countWhilePending(buffer, 'mapAsync'));
}

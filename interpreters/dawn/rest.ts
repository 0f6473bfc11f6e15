/**
 * Dawn's Node binding polls on every turn of the event loop, and so keeps a core busy while it waits. A software GPU
 * needs that core. So while it has work, each turn ends in a short sleep.
 */
import { setImmediate } from 'node:timers/promises';

/** In milliseconds: work that ends sooner than `after` is not made to wait. */
const rest = { after: 2, each: 0.5 };

export function resting(device: GPUDevice): GPUDevice {
  const { queue } = device;
  const [submit, never] = [queue.submit.bind(queue), new Int32Array(new SharedArrayBuffer(4))];
  let [pending, progressed, isResting] = [0, 0, false];

  async function sleepWhileBusy(): Promise<void> {
    isResting = true;
    for (await setImmediate(); pending > 0; await setImmediate())
      if (performance.now() - progressed > rest.after) Atomics.wait(never, 0, 0, rest.each);
    isResting = false;
  }
  function done(): void {
    pending--;
    progressed = performance.now();
  }
  function value(commands: Iterable<GPUCommandBuffer>): undefined {
    submit(commands);
    queue.onSubmittedWorkDone().then(done, done);
    if (pending++ === 0) progressed = performance.now();
    // Work can end and start again within a turn, and a second loop would add its sleep to the first's.
    if (!isResting) void sleepWhileBusy();
    return undefined;
  }
  Object.defineProperty(queue, 'submit', { value });
  // The binding may wrap the queue afresh each time that it is asked for.
  return Object.defineProperty(device, 'queue', { value: queue });
}

/** Watches a `GPU` or a `GPUDevice`, in place. Each compute dispatch that is submitted goes to the sink, or is counted there. */
import type { Sink } from './capture.js';
import { noteObjects } from './objects.js';
import { observe, override, rereadable } from './override.js';
import { captureAllowance, Recording, type Watch, watchPass } from './pass.js';
import { Probes } from './probes.js';
import { ration } from './ration.js';
import { Readback } from './readback.js';
import { catchingTick, countPromises } from './ticks.js';

export interface Watcher {
  readonly sink: Sink;
  /** A multiple of the default. */
  readonly budget: number;
}

/** A second watcher of a device shares the first one's probes, which it would otherwise take for the program's. */
const sinksKey = Symbol.for('isokernel.sanitize.sinks');

/** Dawn aborts the process if a `GPU` is collected before its device, and probes make collections come sooner. */
const makers = new WeakMap<GPUDevice, GPU>();

export function watchDevice(device: GPUDevice, { sink: first, budget }: Watcher, tick?: () => void): GPUDevice {
  const known = Reflect.get(device, sinksKey) as Set<Sink> | undefined;
  if (known !== undefined) return (known.add(first), device);
  const sinks = new Set([first]);
  // The queue is pinned, since a binding may wrap it afresh each time that it is asked for.
  Object.defineProperties(device, { [sinksKey]: { value: sinks }, queue: { value: device.queue, configurable: true } });
  const sink: Sink = {
    take: (capture) => sinks.forEach((each) => each.take(capture)),
    count: (...tally) => sinks.forEach((each) => each.count(...tally)),
  };
  const { subgroupMinSize: min = 4, subgroupMaxSize: max = 128 } =
    (device.adapterInfo as GPUAdapterInfo | undefined) ?? {};
  const readback = new Readback(device, sink, tick);
  const watch: Watch = {
    probes: new Probes(device),
    readback,
    wantsAll: budget === Infinity,
    accountOf: ration(captureAllowance * budget),
    subgroupSizes: { min, max },
  };
  const recordings = new WeakMap<GPUCommandBuffer, Recording>();

  noteObjects(device);
  if ('setImmediate' in globalThis) countPromises(device);
  observe(device, 'createCommandEncoder', (encoder) => {
    const recording = new Recording();
    observe(encoder, 'beginComputePass', (pass) => watchPass(pass, watch, recording, { encoder, device }));
    observe(encoder, 'finish', (commands) => recordings.set(commands, recording));
  });
  override(device.queue, 'submit', (submit) => (...given) => {
    const args = given.map(rereadable) as typeof given;
    submit(...args);
    const submitted = [...args[0]].flatMap((commands) => {
      const recording = recordings.get(commands);
      recordings.delete(commands);
      return recording ?? [];
    });
    for (const { passedOver } of submitted)
      for (const [reason, counts] of passedOver)
        for (const [shader, count] of counts) sink.count(shader, reason, count);
    const probed = submitted.flatMap((recording) => recording.probed.splice(0));
    if (probed.length > 0) readback.send(probed);
    return undefined;
  });
  override(device, 'destroy', (destroy) => () => {
    readback.landBeforeDestroy();
    return destroy();
  });
  return device;
}

/** What `requestAdapter` should give, from what it gave. */
export function watchAdapter(gpu: GPU, adapter: GPUAdapter | null, watcher: Watcher): GPUAdapter | null {
  if (adapter !== null)
    override(adapter, 'requestDevice', (requestDevice) => (...args) => {
      let tick: (() => void) | undefined;
      return catchingTick(
        () => requestDevice(...args),
        (caught) => (tick = caught),
      ).then((device) => {
        makers.set(device, gpu);
        return watchDevice(device, watcher, tick);
      });
    });
  return adapter;
}

export function watchGpu(gpu: GPU, watcher: Watcher): GPU {
  override(
    gpu,
    'requestAdapter',
    (requestAdapter) =>
      (...args) =>
        requestAdapter(...args).then((adapter) => watchAdapter(gpu, adapter, watcher)),
  );
  return gpu;
}

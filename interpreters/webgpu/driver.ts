/** The `Driver` for any `GPUDevice`: Dawn's, a browser's, or one that an application already has. */
import type { Eventually } from '../../src/gpu/command.js';
import type { Driver, ExecutorOptions, Work } from '../../src/gpu/executor/driver.js';
import { gpuError, isGpuError } from '../../src/gpu/error.js';
import type { Source } from '../../src/ir/source.js';
import { Batch } from './batch.js';
import { Binder, type BindSet } from './bindings.js';
import { describeDevice, type LanguageFeatures } from './device.js';
import { encode, mayFail, type BoundWork, type WebgpuResources } from './encode.js';
import { loadPipeline, type Pipeline } from './pipeline.js';
import { Pool } from './pool.js';
import { GENERAL_USAGE, resource, Usage } from './resources.js';
import type { Replayer } from './on-demand/replayer.js';
import { type HostCopies, Transfers } from './transfers.js';

export interface WebgpuOptions extends ExecutorOptions {
  /** The device is the caller's, and closing leaves it alive. */
  readonly adopted?: boolean;
  /** Of the `GPU` that the device came from. */
  readonly language?: LanguageFeatures;
  readonly copies?: HostCopies | undefined;
}

const workgroupsOf = (work: Work<WebgpuResources>): number =>
  work.tag !== 'dispatch' || 'buffer' in work.workgroups
    ? 0
    : work.workgroups[0] * work.workgroups[1] * work.workgroups[2];

export function webgpuDriver(device: GPUDevice, options: WebgpuOptions = {}): Driver<WebgpuResources> {
  const info = describeDevice(device, options.language);
  // Metal may store a whole vector to change one component. These vendors' adapters never run on it.
  const componentStores = /^(nvidia|mesa)$/.test(device.adapterInfo.vendor);
  const target = { abilities: info.abilities, debug: options.debug, componentStores };
  const batch = new Batch(device);
  const [binder, pool] = [new Binder(batch), new Pool(batch)];
  const transfers = new Transfers(batch, pool, options.copies);
  /** Present once anything is recorded. */
  let replayer: Replayer | undefined;

  // What few pages need is loaded when it is first used.
  function bind(work: Work<WebgpuResources>): Eventually<BindSet | undefined> {
    if (work.tag !== 'dispatch') return undefined;
    if (Array.isArray(work.workgroups) || batch.grids !== undefined) return binder.bind(work.pipeline, work.bindings);
    return import('./on-demand/grid-watch.js').then((loaded) => {
      batch.grids ??= new loaded.GridWatch(device);
      return bind(work);
    });
  }

  async function load(source: Source): Promise<Pipeline> {
    batch.assertAlive();
    return loadPipeline(device, target, source).finally(() => batch.assertAlive());
  }

  function runBound(work: Work<WebgpuResources>, set: BindSet | undefined): Eventually<void> {
    batch.assertAlive();
    if (work.tag === 'dispatch' && work.pipeline.log !== undefined)
      return work.pipeline.log.run({ batch, binder, transfers }, options, () => encode(batch, work, set));
    if (mayFail(work, set)) return batch.apart(() => encode(batch, work, set)).then(() => batch.pace(0));
    encode(batch, work, set);
    return batch.pace(1, 0, workgroupsOf(work));
  }

  function submitted<A>(value: A): A {
    batch.assertAlive();
    batch.submit();
    return value;
  }

  return {
    info,
    async close() {
      try {
        pool.drain();
        await batch.finish();
      } catch (cause) {
        // A lost device holds nothing more, and whoever needed its work has been told.
        if (!isGpuError(cause) || cause.tag !== 'device-lost') throw cause;
      } finally {
        for (const owned of [batch, binder, transfers, replayer]) owned?.destroy();
        if (options.adopted !== true) device.destroy();
      }
    },
    async newBuffer(size, { usage: extra = [], label = '', uninitialized }) {
      const usage = extra.reduce((flags, name) => flags | Usage[name], GENERAL_USAGE);
      const kept = usage === GENERAL_USAGE ? pool.take(size, label, uninitialized) : undefined;
      if (kept === undefined) {
        await transfers.expect(size);
        return resource(await transfers.allocate(() => device.createBuffer({ size, usage, label })), size);
      }
      await batch.pace(1);
      return kept;
    },
    freeBuffer: (buffer) => pool.free(buffer),
    writeBuffer: (buffer, offset, bytes) => transfers.writeBuffer(buffer, offset, bytes),
    readBuffer: (buffer, offset, size, into) => transfers.readBuffer(buffer, offset, size, into),
    adoptBuffer(native) {
      if (typeof native !== 'object' || native === null || !('mapState' in native))
        throw gpuError('invalid-argument', 'WebGPU can adopt only a GPUBuffer.');
      const { size, usage } = native as GPUBuffer;
      if ((usage & (Usage.storage | Usage.uniform)) === 0 || size % 4 !== 0)
        throw gpuError(
          'invalid-argument',
          'An adopted buffer needs STORAGE or UNIFORM usage, and a size that is a multiple of 4.',
        );
      return { buffer: resource(native as GPUBuffer, size, true), size };
    },
    exposeBuffer: (buffer) => submitted(pool.expose(buffer)),
    exposeDevice: () => submitted(device),
    newTexture: (description) =>
      import('./on-demand/textures.js').then((loaded) => loaded.newTexture(batch, transfers, description)),
    freeTexture: (texture) => batch.free(texture),
    writeTexture: (texture, bytes) => texture.write(bytes),
    readTexture: (texture) => texture.read(),
    ignoresLines: options.debug !== true,
    load,
    loadWgsl: load,
    run(work) {
      const set = bind(work);
      return set instanceof Promise ? pool.during(set.then((made) => runBound(work, made))) : runBound(work, set);
    },
    async record(works) {
      const steps: BoundWork[] = [];
      for (const work of works) steps.push({ work, set: await bind(work) });
      const loaded = await import('./on-demand/replayer.js');
      replayer ??= new loaded.Replayer(batch, transfers, pool, runBound);
      return steps;
    },
    freeRecording: () => undefined,
    replay: (steps) => pool.during((replayer as Replayer).replay(steps)),
    time: (steps) => (replayer as Replayer).time(steps),
    flush: (wait) => (wait ? batch.finish() : submitted(batch).pace(0)),
  };
}

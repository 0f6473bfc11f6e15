/** `isokernel/dawn`: WebGPU in Node, through Dawn. Importing it loads no native code; opening a device does. */
import type { Executor } from '../../src/gpu/command.js';
import type { ExecutorOptions } from '../../src/gpu/executor/driver.js';
import { gpuError } from '../../src/gpu/error.js';
import { executorOf } from '../../src/gpu/executor/executor-of.js';
import { importKoffi } from '../native/koffi.js';
import { isSoftware, requestDevice } from '../webgpu/device.js';
import { webgpuDriver } from '../webgpu/driver.js';
import { ThreadedCopies } from './copies.js';
import { findGpu, noAdapterError, requestAdapter, stableLanguage } from './gpu.js';
import { loadLibc, quietly } from './libc.js';
import { resting } from './rest.js';

/** Options for `dawn`. */
export interface DawnOptions extends ExecutorOptions {
  /** A device of your own to run on. Closing leaves it alive, and its features and limits are the ones you asked for. */
  readonly device?: GPUDevice;
}

/** Dawn prints a shader's warnings on stdout, where they would spoil the program's own output. */
async function silenced(device: GPUDevice): Promise<GPUDevice> {
  const [libc, create] = [await loadLibc(), device.createShaderModule.bind(device)];
  const value = (descriptor: GPUShaderModuleDescriptor): GPUShaderModule => quietly(libc, () => create(descriptor));
  return Object.defineProperty(device, 'createShaderModule', { value });
}

/** Without koffi, transfers go as they do in a page. */
const copiesFor = (device: GPUDevice): Promise<ThreadedCopies | undefined> =>
  importKoffi().then(
    (koffi) => new ThreadedCopies(device, koffi),
    () => undefined,
  );

/** These vendors' Vulkan drivers for Linux unpack a subnormal half exactly, which WGSL does not promise. */
const driverFor: typeof webgpuDriver = (device, options) => {
  const { info, ...driver } = webgpuDriver(device, options);
  const subnormalHalves = process.platform === 'linux' && /^(nvidia|mesa)$/.test(device.adapterInfo.vendor);
  return { ...driver, info: { ...info, abilities: { ...info.abilities, subnormalHalves } } };
};

/**
 * The executor for WebGPU in Node. Device 0 is the best adapter: hardware if there is any, or else a software GPU that
 * is on the machine or that `isokernel doctor --install` has cached. Opening a device never installs anything.
 */
export const dawn = ({ device, ...options }: DawnOptions = {}): Executor =>
  executorOf('webgpu', async (ordinal) => {
    if (device !== undefined) {
      if (ordinal !== 0)
        throw gpuError('no-device', `This executor has only the device that it was given, not ${ordinal}.`);
      return webgpuDriver(device, {
        ...options,
        adopted: true,
        language: await stableLanguage(),
        copies: await copiesFor(device),
      });
    }
    const gpu = await findGpu(ordinal);
    if (gpu._tag === 'Left') throw noAdapterError(gpu.left);
    const adapter = await requestAdapter(gpu.right);
    if (adapter === null) throw gpuError('no-device', "Dawn's adapter has gone. Check the GPU and its driver.");
    const opened = await silenced(await requestDevice(adapter));
    return driverFor(isSoftware(opened) ? resting(opened) : opened, {
      ...options,
      language: gpu.right.wgslLanguageFeatures,
      copies: await copiesFor(opened),
    });
  });

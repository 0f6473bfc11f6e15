/** WebGPU devices that tests make for themselves: Dawn's or, under Deno, Deno's. */
import { findGpu, noAdapterError, requestAdapter } from '../../interpreters/dawn/gpu.js';
import { requestDevice } from '../../interpreters/webgpu/device.js';
import { webgpuDriver } from '../../interpreters/webgpu/driver.js';
import { executorOf } from '../../src/gpu/executor/executor-of.js';

async function testGpu() {
  if ('Deno' in globalThis) return navigator.gpu;
  const gpu = await findGpu(0);
  if (gpu._tag === 'Left') throw noAdapterError(gpu.left);
  return gpu.right;
}

export const dawnAdapter = async () => (await requestAdapter(await testGpu()))!;

/** Dawn with the default limits and no optional feature: no f16, subgroups, matrices or timestamps. */
export const plainDawn = () =>
  executorOf('webgpu', async () => webgpuDriver(await (await dawnAdapter()).requestDevice()));

/** Dawn with all its features, and none of the language extensions that can be done without. */
export const unextendedDawn = () =>
  executorOf('webgpu', async () => webgpuDriver(await requestDevice(await dawnAdapter())));

/** Dawn in compatibility mode, with that mode's default limits. */
export const compatibleDawn = () =>
  executorOf('webgpu', async () => {
    const gpu = await testGpu();
    const adapter = await gpu.requestAdapter({ featureLevel: 'compatibility' });
    return webgpuDriver(await adapter!.requestDevice(), { language: gpu.wgslLanguageFeatures });
  });

/** Dawn, never said to be software, so that kernels take the paths that they take on a card: subgroup matrices above all. */
export const hardwareDawn = () =>
  executorOf('webgpu', async () => {
    const language = (await testGpu()).wgslLanguageFeatures;
    const driver = webgpuDriver(await requestDevice(await dawnAdapter()), { language });
    return { ...driver, info: { ...driver.info, abilities: { ...driver.info.abilities, software: false } } };
  });

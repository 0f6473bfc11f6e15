/** Devices of Dawn's that tests make for themselves. */
import { findGpu, noAdapterError, requestAdapter } from '../../interpreters/dawn/gpu.js';
import { requestDevice } from '../../interpreters/webgpu/device.js';
import { webgpuDriver } from '../../interpreters/webgpu/driver.js';
import { executorOf } from '../../src/gpu/executor-of.js';

export async function dawnAdapter() {
  const gpu = await findGpu(0);
  if (gpu._tag === 'Left') throw noAdapterError(gpu.left);
  return (await requestAdapter(gpu.right))!;
}

/** Dawn with the default limits and no optional feature: no f16, subgroups, matrices or timestamps. */
export const plainDawn = () =>
  executorOf('webgpu', async () => webgpuDriver(await (await dawnAdapter()).requestDevice()));

/** Dawn, never said to be software, so that kernels take the paths that they take on a card: subgroup matrices above all. */
export const hardwareDawn = () =>
  executorOf('webgpu', async () => {
    const driver = webgpuDriver(await requestDevice(await dawnAdapter()));
    return { ...driver, info: { ...driver.info, abilities: { ...driver.info.abilities, software: false } } };
  });

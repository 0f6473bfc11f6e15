/** Devices of Dawn's, with and without a sanitizer. */
import { sanitizer, type SanitizerOptions } from 'isokernel/sanitize';
import { onTestFinished } from 'vitest';
import { findGpu, requestAdapter } from '../../interpreters/dawn/gpu.js';
import { requestDevice } from '../../interpreters/webgpu/device.js';
import { orThrow } from '../../laws/target.js';

export async function plainDevice() {
  const device = await requestDevice((await requestAdapter(orThrow((await findGpu()) as never)))!);
  onTestFinished(() => device.destroy());
  return device;
}

/** The report on a program, which must raise no error of WebGPU's. */
export async function reportOn(
  program: (device: GPUDevice) => unknown,
  options?: SanitizerOptions,
  prepare = (device: GPUDevice) => device,
) {
  const checks = sanitizer(options);
  const device = checks.wrap(prepare(await plainDevice()));
  device.pushErrorScope('validation');
  await program(device);
  const error = await device.popErrorScope();
  if (error !== null) throw new Error(error.message);
  return checks.report();
}

/** A device whose driver compiles other text than it is given. The sanitizer's own shaders do not hold `from`. */
export const miscompiling = (from: string, to: string) => (device: GPUDevice) => {
  const create = device.createShaderModule.bind(device);
  device.createShaderModule = (descriptor) => create({ ...descriptor, code: descriptor.code.replace(from, to) });
  return device;
};

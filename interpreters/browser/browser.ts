/** Opens a WebGPU device through `navigator.gpu`, or takes the application's own. */
import type { Executor } from '../../src/gpu/command.js';
import type { ExecutorOptions } from '../../src/gpu/executor/driver.js';
import { gpuError } from '../../src/gpu/error.js';
import { executorOf } from '../../src/gpu/executor/executor-of.js';
import { requestDevice } from '../webgpu/device.js';
import { webgpuDriver } from '../webgpu/driver.js';

/** Options for `browser`. */
export interface BrowserOptions extends ExecutorOptions {
  /** The application's own device, to run on in place of a new one. Closing leaves it alive. */
  readonly device?: GPUDevice;
  /** Which of a machine's GPUs to ask for; `high-performance` by default. */
  readonly powerPreference?: GPUPowerPreference;
}

const navigatorGpu = (): GPU | undefined => (globalThis as { navigator?: { gpu?: GPU } }).navigator?.gpu;

async function open({ powerPreference = 'high-performance' }: BrowserOptions): Promise<GPUDevice> {
  const gpu = navigatorGpu();
  if (gpu === undefined)
    throw gpuError(
      'unavailable',
      'There is no navigator.gpu here. It needs a browser with WebGPU, and a page from https or localhost. In Node, use dawn().',
    );
  // An older GPU may be offered in compatibility mode alone.
  const adapter =
    (await gpu.requestAdapter({ powerPreference })) ??
    (await gpu.requestAdapter({ powerPreference, featureLevel: 'compatibility' }));
  if (adapter === null)
    throw gpuError(
      'no-device',
      'The browser has WebGPU but offers no adapter. Turn on its hardware acceleration, or use cpu().',
    );
  return requestDevice(adapter);
}

/** The executor for a page or a worker. Where there is no WebGPU, opening a device fails with a `GpuError`. */
export const browser = (options: BrowserOptions = {}): Executor =>
  executorOf('webgpu', async (ordinal) => {
    if (ordinal > 0)
      throw gpuError(
        'no-device',
        `A browser offers one device, and ordinal ${ordinal} was asked for. Choose with powerPreference.`,
      );
    return webgpuDriver(options.device ?? (await open(options)), {
      ...options,
      adopted: options.device !== undefined,
      language: navigatorGpu()?.wgslLanguageFeatures,
    });
  });

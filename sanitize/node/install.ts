/**
 * Gives a Node thread a watched WebGPU: `navigator.gpu`, WebGPU's globals, and whatever any copy of the `webgpu` package
 * creates. Dawn is loaded only when the program first asks for one of them.
 */
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { basename } from 'node:path';
import { preload } from '../../interpreters/dawn/loader.js';
import { watchAdapter, type Watcher } from '../capture/watch.js';

/** The exports of Dawn's addon, and of the `webgpu` package. */
export interface Addon {
  readonly create: (flags: string[]) => GPU;
  readonly globals: Readonly<Record<string, unknown>>;
}

const globalNames =
  `GPU GPUAdapter GPUAdapterInfo GPUBindGroup GPUBindGroupLayout GPUBuffer GPUBufferUsage GPUCanvasContext
  GPUColorWrite GPUCommandBuffer GPUCommandEncoder GPUCompilationInfo GPUCompilationMessage GPUComputePassEncoder
  GPUComputePipeline GPUDevice GPUDeviceLostInfo GPUError GPUExternalTexture GPUInternalError GPUMapMode GPUOutOfMemoryError
  GPUPipelineError GPUPipelineLayout GPUQuerySet GPUQueue GPURenderBundle GPURenderBundleEncoder GPURenderPassEncoder
  GPURenderPipeline GPUSampler GPUShaderModule GPUShaderStage GPUSupportedFeatures GPUSupportedLimits GPUTexture
  GPUTextureUsage GPUTextureView GPUUncapturedErrorEvent GPUValidationError WGSLLanguageFeatures`.split(/\s+/);

/** A property that is made when it is first read, and that the program may assign as any other. */
function defineLazily(target: object, name: string, make: () => unknown): void {
  if (name in target) return;
  const set = (value: unknown): unknown => {
    Object.defineProperty(target, name, { value, writable: true, configurable: true });
    return value;
  };
  Object.defineProperty(target, name, { get: () => set(make()), set, configurable: true });
}

/** `loaders` are Vulkan loaders that Dawn needs loaded before it. Answers with a way to watch an addon that is loaded already. */
export function install(watcher: Watcher, loaders: readonly string[]): (addon: Addon) => void {
  const addons: Addon[] = [];
  /** A `GPU` that is collected while it has a device aborts the process. */
  const gpus: GPU[] = [];

  function watch(addon: Addon): void {
    const prototype = (addon.globals['GPU'] as { prototype: GPU }).prototype;
    const { requestAdapter: native } = prototype;
    prototype.requestAdapter = function requestAdapter(...args) {
      return native.apply(this, args).then((adapter) => watchAdapter(this, adapter, watcher));
    };
    addons.push(addon);
  }

  // Every way of importing the package, and every copy of it, ends in this call.
  const dlopen = process.dlopen.bind(process);
  process.dlopen = (module, file, ...flags) => {
    const isDawn = /\bdawn\.node$/.test(basename(file));
    if (isDawn) for (const loader of loaders) preload(undefined, loader);
    dlopen(module, file, ...flags);
    const { exports } = module as { exports: Partial<Addon> };
    if (isDawn && exports.globals?.['GPU'] !== undefined) watch(exports as Addon);
  };

  const dawn = (): Addon => addons[0] ?? (createRequire(import.meta.url)('webgpu') as Addon);
  for (const name of globalNames) defineLazily(globalThis, name, () => dawn().globals[name]);
  // Node has a navigator from version 21, and this is what that one holds.
  defineLazily(globalThis, 'navigator', () => ({
    userAgent: `Node.js/${parseInt(process.versions.node)}`,
    platform: process.platform,
    language: 'en-US',
    languages: ['en-US'],
    hardwareConcurrency: availableParallelism(),
  }));
  defineLazily(navigator, 'gpu', () => gpus[gpus.push(dawn().create([])) - 1]);
  return watch;
}

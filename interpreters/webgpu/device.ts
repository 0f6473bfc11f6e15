/** Asks an adapter for a device with all that it offers, and describes a device as data. */
import type { DeviceInfo } from '../../src/gpu/command.js';
import { gpuError, messageOf } from '../../src/gpu/error.js';
import type { LanguageExtension, Limits, MatrixShape } from '../../src/ir/abilities.js';

const MATRICES = 'chromium-experimental-subgroup-matrix';

const usefulFeatures = [
  'core-features-and-limits',
  'shader-f16',
  'subgroups',
  MATRICES,
  'timestamp-query',
  'float32-filterable',
  'bgra8unorm-storage',
  'texture-formats-tier2',
];

/** Dawn lists matrix shapes in an adapter's description, and leaves them out of its device's. */
const adapterInfos = new WeakMap<GPUDevice, GPUAdapterInfo>();

/** The adapter's one device, with every useful feature and its full limits. Throws a `GpuError`. */
export async function requestDevice(adapter: GPUAdapter): Promise<GPUDevice> {
  const requiredLimits: Record<string, number> = {};
  for (const name in adapter.limits) {
    const value: unknown = adapter.limits[name as keyof GPUSupportedLimits];
    if (name.startsWith('max') && typeof value === 'number') requiredLimits[name] = value;
  }
  const requiredFeatures = usefulFeatures.filter((name) => adapter.features.has(name)) as GPUFeatureName[];
  try {
    const device = await adapter.requestDevice({ requiredFeatures, requiredLimits });
    adapterInfos.set(device, adapter.info);
    return device;
  } catch (cause) {
    throw gpuError('no-device', `The WebGPU adapter gave no device: ${messageOf(cause)}`, cause);
  }
}

export function limitsOf(limits: GPUSupportedLimits): Limits {
  const workgroups = limits.maxComputeWorkgroupsPerDimension;
  return {
    workgroupSize: [limits.maxComputeWorkgroupSizeX, limits.maxComputeWorkgroupSizeY, limits.maxComputeWorkgroupSizeZ],
    invocations: limits.maxComputeInvocationsPerWorkgroup,
    workgroupMemory: limits.maxComputeWorkgroupStorageSize,
    workgroups: [workgroups, workgroups, workgroups],
    bindGroups: limits.maxBindGroups,
    storageBuffers: limits.maxStorageBuffersPerShaderStage,
    uniformBuffers: limits.maxUniformBuffersPerShaderStage,
    sampledTextures: limits.maxSampledTexturesPerShaderStage,
    storageTextures: limits.maxStorageTexturesPerShaderStage,
    storageBindingSize: limits.maxStorageBufferBindingSize,
    uniformBindingSize: limits.maxUniformBufferBindingSize,
    bufferSize: limits.maxBufferSize,
    textureSize: limits.maxTextureDimension2D,
  };
}

interface MatrixConfig {
  readonly componentType: string;
  readonly resultComponentType: string;
  readonly M: number;
  readonly N: number;
  readonly K: number;
}

function matricesOf(device: GPUDevice): MatrixShape[] {
  const { features } = device;
  const adapterInfo = adapterInfos.get(device) ?? device.adapterInfo;
  const { subgroupMatrixConfigs = [] } = adapterInfo as { readonly subgroupMatrixConfigs?: Iterable<MatrixConfig> };
  const isUsable = (type: string): type is 'f32' | 'f16' =>
    type === 'f32' || (type === 'f16' && features.has('shader-f16'));
  return [...(features.has(MATRICES) ? subgroupMatrixConfigs : [])].flatMap(
    ({ componentType: input, resultComponentType: result, M: m, N: n, K: k }) =>
      isUsable(input) && isUsable(result) ? [{ input, result, m, n, k }] : [],
  );
}

/** A `GPU`'s `wgslLanguageFeatures`. Deno has no such list. */
export type LanguageFeatures = Pick<ReadonlySet<string>, 'has'> | undefined;

/** Whether each is taken to be there when there is no list. One that cannot be rewritten is left to the compiler. */
const presumed: Record<LanguageExtension, boolean> = {
  subgroup_id: false,
  packed_4x8_integer_dot_product: false,
  readonly_and_readwrite_storage_textures: true,
};

const missingFrom = (language: LanguageFeatures): LanguageExtension[] =>
  (Object.keys(presumed) as LanguageExtension[]).filter((name) => !(language?.has(name) ?? presumed[name]));

/** Dawn names the model in `device`, and wgpu in `description`. */
export const isSoftware = ({ adapterInfo: info }: GPUDevice): boolean =>
  info.isFallbackAdapter ||
  /llvmpipe|swiftshader|software/i.test(`${info.architecture} ${info.device} ${info.description}`);

/** What a device is and can do, given the features and limits that it was requested with. */
export function describeDevice(device: GPUDevice, language: LanguageFeatures): DeviceInfo {
  const missingExtensions = missingFrom(language);
  const { vendor, architecture, device: model, description } = device.adapterInfo;
  const { subgroupMinSize: min = 4, subgroupMaxSize: max = 128 } = device.adapterInfo;
  // Dawn spells a model as an identifier, with hyphens for all else. wgpu gives its number, and its name as the description.
  const name = (
    model === '' ? `${vendor} ${architecture}` : /^\d+$/.test(model) ? description : model.replaceAll('-', ' ')
  ).trim();
  return {
    backend: 'webgpu',
    name: name === '' ? 'WebGPU adapter' : name,
    driver: description,
    abilities: {
      limits: limitsOf(device.limits),
      f16: device.features.has('shader-f16'),
      // The key is there either way, so that the evaluator does not fill in its own.
      subgroupSize: device.features.has('subgroups') ? { min, max } : undefined,
      matrices: matricesOf(device),
      asyncCopy: false,
      forwardProgress: false,
      software: isSoftware(device),
      ...(missingExtensions.length > 0 && { missingExtensions }),
    },
  };
}

/** What a device can do, as data. Builders read it to pick a strategy, and the evaluator takes it to act as that device. */
import type { Float } from '../types/type.js';

/** A device's limits. Sizes are in bytes. */
export interface Limits {
  readonly workgroupSize: readonly [number, number, number];
  /** In one workgroup. */
  readonly invocations: number;
  readonly workgroupMemory: number;
  /** Along each axis of one dispatch. */
  readonly workgroups: readonly [number, number, number];
  readonly bindGroups: number;
  readonly storageBuffers: number;
  readonly uniformBuffers: number;
  readonly sampledTextures: number;
  readonly storageTextures: number;
  readonly storageBindingSize: number;
  readonly uniformBindingSize: number;
  readonly bufferSize: number;
  /** The longest side of a texture. */
  readonly textureSize: number;
}

/** A product of an `m` by `k` and a `k` by `n` fragment that the hardware has. */
export interface MatrixShape {
  readonly input: Float;
  readonly result: Float;
  readonly m: number;
  readonly n: number;
  readonly k: number;
}

/** A WGSL language extension that printed kernels use, as `wgslLanguageFeatures` names it. The union is open. */
export type LanguageExtension =
  'subgroup_id' | 'packed_4x8_integer_dot_product' | 'readonly_and_readwrite_storage_textures';

/** A device's abilities. What one lacks is rewritten into what it has, so most of these matter for speed alone. */
export interface Abilities {
  readonly limits: Limits;
  /** Whether f16 arithmetic is native. */
  readonly f16: boolean;
  /** The subgroup sizes that a dispatch may get; absent if the device has none, and emulates subgroups of 4. */
  readonly subgroupSize?: { readonly min: number; readonly max: number };
  readonly matrices: readonly MatrixShape[];
  /** Present if tile products run on matrix hardware, which is fastest in workgroups of a multiple of this many. */
  readonly tileInvocations?: number;
  /** Whether async copies really overlap other work. */
  readonly asyncCopy: boolean;
  /** Whether a workgroup that has started keeps running, so that a later one may wait for it. */
  readonly forwardProgress: boolean;
  /** How many multiprocessors it has, if that is known. */
  readonly multiprocessors?: number;
  /** How many 32-bit registers a multiprocessor has, if that is known. */
  readonly registers?: number;
  /** Whether a dispatch that needs the one before it starts within about a microsecond, where others take several. */
  readonly fastDispatch?: boolean;
  /** Whether arithmetic is known to keep subnormal floats, at full speed. WGSL may flush them to zero. */
  readonly subnormals?: boolean;
  /** Whether `unpack2x16float` is known to keep subnormal halves, even if arithmetic flushes f32s. */
  readonly subnormalHalves?: boolean;
  /** True for an evaluator or a GPU emulated on the CPU, where small workgroups and short kernels run best. */
  readonly software: boolean;
  /** The WGSL language extensions that it lacks. */
  readonly missingExtensions?: readonly LanguageExtension[];
}

/** The smallest subgroup that WGSL allows, and so the size that a device without subgroups emulates. */
export const EMULATED_SUBGROUP_SIZE = 4;

/** The smallest size that a kernel's subgroups may have on the device. */
export const subgroupSizeOf = ({ subgroupSize }: Pick<Abilities, 'subgroupSize'>): number =>
  subgroupSize?.min ?? EMULATED_SUBGROUP_SIZE;

export const lacks = (abilities: Pick<Abilities, 'missingExtensions'>, extension: LanguageExtension): boolean =>
  abilities.missingExtensions?.includes(extension) === true;

/** The limits that every WebGPU device has. */
export const portableLimits: Limits = {
  workgroupSize: [256, 256, 64],
  invocations: 256,
  workgroupMemory: 16384,
  workgroups: [65535, 65535, 65535],
  bindGroups: 4,
  storageBuffers: 8,
  uniformBuffers: 12,
  sampledTextures: 16,
  storageTextures: 4,
  storageBindingSize: 2 ** 27,
  uniformBindingSize: 2 ** 16,
  bufferSize: 2 ** 28,
  textureSize: 8192,
};

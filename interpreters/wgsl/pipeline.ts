/** All that raw WebGPU needs to make a pipeline of a kernel that has been legalised and printed. */
import {
  type Binding,
  type BindingSlot,
  bindingsOf,
  invocationsOf,
  isBufferSlot,
  type TextureSlot,
} from '../../src/ir/kernel.js';
import { layoutOf, roundUp } from '../../src/types/layout.js';
import { bufferTypeOf, COMPUTE_STAGE } from '../webgpu/compile.js';
import { entryOf } from '../webgpu/on-demand/handles.js';
import { leastSize } from '../webgpu/pipeline.js';
import type { Legalised } from './legalise.js';

type ViewDimension = NonNullable<TextureSlot['dimension']> | undefined;

/** A `GPUBindGroupLayoutEntry`, for projects that lack WebGPU's types too. */
export interface LayoutEntry {
  readonly binding: number;
  readonly visibility: number;
  readonly buffer?: { readonly type: 'uniform' | 'storage' | 'read-only-storage'; readonly minBindingSize: number };
  readonly sampler?: { readonly type: 'filtering' | 'non-filtering' | 'comparison' };
  readonly texture?: {
    readonly sampleType: 'float' | 'unfilterable-float' | 'depth' | 'sint' | 'uint';
    readonly viewDimension?: ViewDimension;
    readonly multisampled: boolean;
  };
  readonly storageTexture?: {
    readonly format: NonNullable<TextureSlot['format']>;
    readonly access: 'read-only' | 'write-only' | 'read-write';
    readonly viewDimension?: ViewDimension;
  };
}

/** A kernel as WebGPU takes it. */
export interface WgslPipeline {
  /** Its entry point is `main`. */
  readonly code: string;
  /** The kernel's bindings in their order, as the text declares them: an array of buffers has one for each. */
  readonly bindings: readonly BindingSlot[];
  /** The entries of each bind group. */
  readonly bindGroupLayouts: readonly (readonly LayoutEntry[])[];
  readonly requiredFeatures: readonly string[];
  /** What it uses of each limit, under WebGPU's names. */
  readonly requiredLimits: Readonly<Record<string, number>>;
}

const featureOf: Readonly<Record<string, string>> = {
  f16: 'shader-f16',
  subgroups: 'subgroups',
  chromium_experimental_subgroup_matrix: 'chromium-experimental-subgroup-matrix',
};

export function pipelineOf({ kernel, given }: Legalised, code: string): WgslPipeline {
  const bindings = bindingsOf(kernel);
  const count = (isOne: (slot: BindingSlot) => boolean): number => bindings.filter(isOne).length;
  // With nothing to filter it, a texture may have any format of floats.
  const isPlain = count((slot) => slot.space === 'sampler' && slot.sampling === undefined) === 0;
  const entryFor = (slot: Binding): LayoutEntry => {
    const least = (): number => Math.max(leastSize(slot), leastSize(given[bindings.indexOf(slot)]));
    const entry = isBufferSlot(slot)
      ? { buffer: { type: bufferTypeOf(slot), minBindingSize: least() } }
      : entryOf(slot, isPlain);
    return { binding: slot.binding, visibility: COMPUTE_STAGE, ...entry } as LayoutEntry;
  };
  const groups = Math.max(0, ...bindings.map(({ group }) => group + 1));
  const [x, y, z] = kernel.workgroup;
  return {
    code,
    bindings,
    bindGroupLayouts: Array.from({ length: groups }, (_, group) =>
      bindings.filter((slot) => slot.group === group).map(entryFor),
    ),
    requiredFeatures: [...code.matchAll(/^enable (\w+);/gm)].flatMap(([, name = '']) => featureOf[name] ?? []),
    requiredLimits: {
      maxBindGroups: groups,
      maxComputeInvocationsPerWorkgroup: invocationsOf(kernel),
      maxComputeWorkgroupSizeX: x,
      maxComputeWorkgroupSizeY: y,
      maxComputeWorkgroupSizeZ: z,
      maxComputeWorkgroupStorageSize: kernel.globals.reduce(
        (bytes, global) => bytes + (global.space === 'workgroup' ? roundUp(layoutOf(global.type).size, 16) : 0),
        0,
      ),
      maxStorageBuffersPerShaderStage: count(({ space }) => space === 'storage'),
      maxUniformBuffersPerShaderStage: count(({ space }) => space === 'uniform'),
      maxSampledTexturesPerShaderStage: count((slot) => slot.space === 'texture' && slot.format === undefined),
      maxStorageTexturesPerShaderStage: count((slot) => slot.space === 'texture' && slot.format !== undefined),
    },
  };
}

/** A module's kernels: their WGSL and layouts, and what they ask of a device. */
import type { Abilities, Kernel } from '../../src/index.js';
import { type WgslPipeline, wgslPipeline } from '../wgsl/index.js';
import { block, literal, Names, template } from './text.js';

/** What WebGPU gives a device that asks for nothing. */
const defaultLimits: Readonly<Record<string, number>> = {
  maxBindGroups: 4,
  maxComputeInvocationsPerWorkgroup: 256,
  maxComputeWorkgroupSizeX: 256,
  maxComputeWorkgroupSizeY: 256,
  maxComputeWorkgroupSizeZ: 64,
  maxComputeWorkgroupStorageSize: 16384,
  maxStorageBuffersPerShaderStage: 8,
  maxUniformBuffersPerShaderStage: 12,
  maxSampledTexturesPerShaderStage: 16,
  maxStorageTexturesPerShaderStage: 4,
};

export interface Shader extends WgslPipeline {
  /** Its key in the module's `kernels`. */
  readonly name: string;
}

/** What a dispatch gives for the kernel's bindings, in the order of the layouts' entries. */
export const byGroup = <A>({ bindings }: Shader, given: readonly A[]): A[] =>
  given
    .map((each, i) => ({ each, group: bindings[i]?.group ?? 0 }))
    .sort((a, b) => a.group - b.group)
    .map(({ each }) => each);

export class Shaders {
  private readonly names = new Names('');
  private readonly shaders: Shader[] = [];

  constructor(private readonly abilities: Abilities) {}

  add(kernel: Kernel, wholeVectors?: readonly number[]): Shader {
    const printed = wgslPipeline(kernel, { abilities: this.abilities, wholeVectors });
    if (printed._tag === 'Left') throw printed.left;
    const shader = { ...printed.right, name: this.names.fresh(kernel.name) };
    this.shaders.push(shader);
    return shader;
  }

  get requirements(): string {
    const features = [...new Set(this.shaders.flatMap(({ requiredFeatures }) => requiredFeatures))];
    const limits = Object.entries(defaultLimits).flatMap(([name, usual]) => {
      const needed = Math.max(...this.shaders.map(({ requiredLimits }) => requiredLimits[name] ?? 0));
      return needed > usual ? [[name, needed] as const] : [];
    });
    const hasSubgroups = features.some((name) => name.includes('subgroup'));
    const sizes = (hasSubgroups ? this.abilities.subgroupSize : undefined) ?? { min: 4, max: 128 };
    return `/** What to ask of an adapter: \`adapter.requestDevice(requirements)\`. */
export const requirements = {
  requiredFeatures: ${literal(features)} as string[] as GPUFeatureName[],
  requiredLimits: ${literal(Object.fromEntries(limits))} as Record<string, number>,
};

/** The sizes of subgroup for which the kernels are right. */
const subgroupSizes = ${literal(sizes)};`;
  }

  get definitions(): string {
    const entries = this.shaders.flatMap(({ name, code, bindGroupLayouts }) => [
      `${name}: {`,
      '  bindGroupLayouts: [',
      ...bindGroupLayouts.flatMap((group) => ['    [', ...group.map((entry) => `      ${literal(entry)},`), '    ],']),
      '  ],',
      `  code: /* wgsl */ ${template(`\n${code}`)},`,
      '},',
    ]);
    return block('export const kernels = {', entries, '} satisfies Record<string, Shader>;');
  }
}

/** Compiles WGSL text into a pipeline with an explicit layout, so that a binding that it never uses can still be bound. */
import { kernelError, messageOf } from '../../src/gpu/error.js';
import type { WgslSource } from '../../src/ir/source.js';
import type { Finding } from '../../src/ir/finding.js';
import { bindingsOf, type BindingSlot, type Kernel } from '../../src/ir/kernel.js';
import { scoped } from './errors.js';

export const COMPUTE_STAGE = 4;

export interface Compiled {
  readonly pipeline: GPUComputePipeline;
  /** By group. Absent if the bindings are not known, and the pipeline has worked out its own. */
  readonly layouts?: readonly GPUBindGroupLayout[];
  /** For each group, the positions of the bindings that take a dynamic offset, in WebGPU's order. */
  readonly dynamic: readonly (readonly number[])[];
}

export type Text = Pick<WgslSource, 'name' | 'text' | 'entry' | 'constants' | 'bindings'> &
  Partial<Pick<WgslSource, 'locate'>>;

/** The text that was printed for a kernel. */
export const printedText = (kernel: Kernel, text: string): Text => ({
  name: kernel.name,
  text,
  entry: 'main',
  constants: {},
  bindings: bindingsOf(kernel),
});

/** `plain` is for a texture that cannot be filtered, or a sampler that does not filter. */
export function entryOf(
  slot: BindingSlot,
  hasDynamicOffset: boolean,
  plain: boolean,
): Partial<GPUBindGroupLayoutEntry> {
  if (slot.space === 'sampler') return { sampler: { type: slot.sampling ?? (plain ? 'non-filtering' : 'filtering') } };
  if (slot.space !== 'texture') {
    const type = slot.space === 'storage' && slot.access === 'read' ? 'read-only-storage' : slot.space;
    return { buffer: { type, hasDynamicOffset } };
  }
  const { dimension: viewDimension, multisampled = false } = slot;
  if (slot.format !== undefined) {
    const access = slot.access === 'read-write' ? slot.access : (`${slot.access}-only` as const);
    return { storageTexture: { format: slot.format, access, viewDimension } };
  }
  const sampleTypes = {
    f32: plain || multisampled ? 'unfilterable-float' : 'float',
    i32: 'sint',
    u32: 'uint',
  } as const;
  return {
    texture: { sampleType: slot.depth === true ? 'depth' : sampleTypes[slot.texel], viewDimension, multisampled },
  };
}

function layoutsOf(
  device: GPUDevice,
  slots: readonly BindingSlot[],
  plain: readonly number[],
): Omit<Compiled, 'pipeline'> {
  const ordered = slots.map((slot, position) => ({ slot, position })).sort((a, b) => a.slot.binding - b.slot.binding);
  const uniforms = ordered.filter(({ slot }) => slot.space === 'uniform');
  const dynamic = uniforms.slice(0, device.limits.maxDynamicUniformBuffersPerPipelineLayout);
  const groups = Array.from({ length: Math.max(0, ...slots.map(({ group }) => group + 1)) }, (_, group) =>
    ordered.filter(({ slot }) => slot.group === group),
  );
  return {
    layouts: groups.map((group) =>
      device.createBindGroupLayout({
        entries: group.map((each) => ({
          binding: each.slot.binding,
          visibility: COMPUTE_STAGE,
          ...entryOf(each.slot, dynamic.includes(each), plain.includes(each.position)),
        })),
      }),
    ),
    dynamic: groups.map((group) => group.filter((each) => dynamic.includes(each)).map(({ position }) => position)),
  };
}

async function findingsOf(module: GPUShaderModule, { text, locate }: Text): Promise<Finding[]> {
  const { messages } = await module.getCompilationInfo();
  return [...messages]
    .filter(({ type }) => type === 'error')
    .map(({ message: report, lineNum, linePos }): Finding => {
      const message = report.trim();
      if (lineNum === 0) return { kind: 'invalid', message };
      if (locate !== undefined) return { kind: 'invalid', message, at: locate(lineNum, linePos) };
      return {
        kind: 'invalid',
        message: `${message}, at line ${lineNum} of its WGSL: ${text.split('\n')[lineNum - 1]?.trim()}`,
      };
    });
}

export async function compile(device: GPUDevice, source: Text, plain: readonly number[]): Promise<Compiled> {
  const { name: label, text: code, entry: entryPoint, constants, bindings } = source;
  const { value, verdict } = scoped(device, () => {
    const module = device.createShaderModule({ label, code });
    const { layouts, dynamic } =
      bindings === undefined ? { layouts: undefined, dynamic: [] } : layoutsOf(device, bindings, plain);
    const layout = layouts === undefined ? 'auto' : device.createPipelineLayout({ bindGroupLayouts: [...layouts] });
    const pipeline = device.createComputePipelineAsync({ label, layout, compute: { module, entryPoint, constants } });
    return { module, layouts, dynamic, pipeline };
  });
  const [accepted, pipeline] = await Promise.allSettled([verdict, value.pipeline]);
  // wgpu resolves the promise even for a pipeline that it refuses.
  if (pipeline.status === 'fulfilled' && accepted.status === 'fulfilled') return { ...value, pipeline: pipeline.value };
  const findings = await findingsOf(value.module, source);
  const message = messageOf([accepted, pipeline].find((each) => each.status === 'rejected')?.reason).trim();
  throw kernelError('compile', label, findings.length > 0 ? findings : [{ kind: 'invalid', message }]);
}

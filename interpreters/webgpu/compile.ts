/** Compiles WGSL text into a pipeline with an explicit layout, so that a binding that it never uses can still be bound. */
import { kernelError, messageOf } from '../../src/gpu/error.js';
import type { WgslSource } from '../../src/ir/source.js';
import {
  bindingsOf,
  isBufferSlot,
  type BindingSlot,
  type BufferSlot,
  type Kernel,
  type SamplerSlot,
  type TextureSlot,
} from '../../src/ir/kernel.js';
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

/** Gives the layout entry of the texture or the sampler at a position. */
export type HandleEntry = (slot: TextureSlot | SamplerSlot, position: number) => Partial<GPUBindGroupLayoutEntry>;

export const bufferTypeOf = ({ space, access }: BufferSlot): GPUBufferBindingType =>
  space === 'storage' && access === 'read' ? 'read-only-storage' : space;

function layoutsOf(
  device: GPUDevice,
  slots: readonly BindingSlot[],
  handleEntry: HandleEntry | undefined,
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
          ...(isBufferSlot(each.slot)
            ? { buffer: { type: bufferTypeOf(each.slot), hasDynamicOffset: dynamic.includes(each) } }
            : handleEntry?.(each.slot, each.position)),
        })),
      }),
    ),
    dynamic: groups.map((group) => group.filter((each) => dynamic.includes(each)).map(({ position }) => position)),
  };
}

export async function compile(device: GPUDevice, source: Text, handleEntry?: HandleEntry): Promise<Compiled> {
  const { name: label, text: code, entry: entryPoint, constants, bindings } = source;
  const { value, verdict } = scoped(device, () => {
    const module = device.createShaderModule({ label, code });
    const { layouts, dynamic } =
      bindings === undefined ? { layouts: undefined, dynamic: [] } : layoutsOf(device, bindings, handleEntry);
    const layout = layouts === undefined ? 'auto' : device.createPipelineLayout({ bindGroupLayouts: [...layouts] });
    const pipeline = device.createComputePipelineAsync({ label, layout, compute: { module, entryPoint, constants } });
    return { module, layouts, dynamic, pipeline };
  });
  const [accepted, pipeline] = await Promise.allSettled([verdict, value.pipeline]);
  // wgpu resolves the promise even for a pipeline that it refuses.
  if (pipeline.status === 'fulfilled' && accepted.status === 'fulfilled') return { ...value, pipeline: pipeline.value };
  const findings = await import('./on-demand/compile-errors.js').then(
    (loaded) => loaded.findingsOf(value.module, source),
    () => [],
  );
  const message = messageOf([accepted, pipeline].find((each) => each.status === 'rejected')?.reason).trim();
  throw kernelError('compile', label, findings.length > 0 ? findings : [{ kind: 'invalid', message }]);
}

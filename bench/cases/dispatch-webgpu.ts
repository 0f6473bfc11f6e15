/** The cost of a dispatch on Dawn: many tiny ones and a read, through `Gpu` and by hand, in turns on one device. */
import { dawn } from 'isokernel/dawn';
import { printWgsl } from 'isokernel/wgsl';
import { findGpu, noAdapterError, requestAdapter } from '../../interpreters/dawn/gpu.js';
import { requestDevice } from '../../interpreters/webgpu/device.js';
import { Usage } from '../../interpreters/webgpu/resources.js';
import { unwrap } from '../../src/gpu/run.js';
import type { Bench, Case, Measurement } from '../case.js';
import { add, compare, count, COUNT, type Workload, workloads } from '../dispatches.js';

const UNIFORM_STRIDE = 256;

/** As a careful person would write it: one pass, bind groups made ahead, no call repeated, and one write for all uniforms. */
function byHand(device: GPUDevice, { buffers, uniforms }: Workload): () => Promise<number> {
  const slots = [{ type: 'storage' as const }, ...(uniforms ? [{ hasDynamicOffset: true }] : [])];
  const layout = device.createBindGroupLayout({
    entries: slots.map((buffer, binding) => ({ binding, visibility: 4, buffer })),
  });
  const pipeline = device.createComputePipeline({
    layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
    compute: { module: device.createShaderModule({ code: unwrap(printWgsl(uniforms ? add : count)) }) },
  });
  const values = new Uint32Array((COUNT * UNIFORM_STRIDE) / 4);
  const terms = device.createBuffer({ size: values.byteLength, usage: Usage.uniform | Usage.copyTarget });
  const staging = device.createBuffer({ size: 4, usage: Usage.mapRead | Usage.copyTarget });
  const sums = Array.from({ length: buffers }, () =>
    device.createBuffer({ size: 4, usage: Usage.storage | Usage.copySource }),
  );
  const groups = sums.map((sum) => {
    const entries = [sum, terms]
      .slice(0, slots.length)
      .map((buffer, binding) => ({ binding, resource: { buffer, size: 4 } }));
    return device.createBindGroup({ layout, entries });
  });
  return async () => {
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    for (let i = 0; i < COUNT; i++) {
      const group = groups[i % buffers] as GPUBindGroup;
      if (uniforms) {
        values[(i * UNIFORM_STRIDE) / 4] = i;
        pass.setBindGroup(0, group, [i * UNIFORM_STRIDE]);
      } else if (i === 0 || buffers > 1) pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(1);
    }
    pass.end();
    encoder.copyBufferToBuffer(sums[0] as GPUBuffer, 0, staging, 0, 4);
    if (uniforms) device.queue.writeBuffer(terms, 0, values);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(Usage.mapRead);
    const [sum = 0] = new Uint32Array(staging.getMappedRange());
    staging.unmap();
    return sum;
  };
}

export const cases: Case[] = [
  {
    name: 'dispatch',
    backends: ['webgpu'],
    async measure({ neighbours }: Bench): Promise<Measurement[]> {
      const gpu = await findGpu();
      if (gpu._tag === 'Left') throw noAdapterError(gpu.left);
      const device = await requestDevice((await requestAdapter(gpu.right)) as GPUAdapter);
      const measurements: Measurement[] = [];
      try {
        for (const workload of neighbours ? workloads : workloads.slice(0, 1))
          measurements.push(await compare(dawn({ device }), workload, byHand(device, workload)));
      } finally {
        device.destroy();
      }
      return measurements;
    },
  },
];

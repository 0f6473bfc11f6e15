/** The cost of a dispatch on Dawn: many tiny ones and a read, through `Gpu` and by hand, in turns on one device. */
import { array, type Gpu, inout, kernel, localIndex, u32, uniform } from 'isokernel';
import { dawn } from 'isokernel/dawn';
import { printWgsl } from 'isokernel/wgsl';
import { findGpu, noAdapterError, requestAdapter } from '../../interpreters/dawn/gpu.js';
import { requestDevice } from '../../interpreters/webgpu/device.js';
import { Usage } from '../../interpreters/webgpu/resources.js';
import { openContext } from '../../src/gpu/context.js';
import { unwrap } from '../../src/gpu/run.js';
import type { Bench, Case, Measurement } from '../case.js';
import { median, timeOnHost } from '../measure.js';

const COUNT = 2000;
const ROUNDS = 25;
const WARM_UPS = 10;
const UNIFORM_STRIDE = 256;

const count = kernel({ workgroup: [1], bindings: { sum: inout(array(u32)) } }, ({ sum }) =>
  sum.at(localIndex).update((old) => old.add(1)),
);
const add = kernel({ workgroup: [1], bindings: { sum: inout(array(u32)), term: uniform(u32) } }, ({ sum, term }) =>
  sum.at(localIndex).update((old) => old.add(term)),
);

/** Dispatches take turns over `buffers` buffers, and add 1 or, with `uniforms`, their own number. */
interface Workload {
  readonly variant?: string;
  readonly buffers: number;
  readonly uniforms: boolean;
}

const workloads: readonly Workload[] = [
  { buffers: 2, uniforms: false },
  { variant: 'one-buffer', buffers: 1, uniforms: false },
  { variant: 'uniforms', buffers: 2, uniforms: true },
];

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

async function compare(native: GPUDevice, workload: Workload): Promise<Measurement> {
  const { variant, buffers, uniforms } = workload;
  const context = await openContext(dawn({ device: native }));
  const { device } = context;
  const [even, other] = await context.keep(function* () {
    return [yield* device.zeros(array(u32), 1), yield* device.zeros(array(u32), 1)] as const;
  });
  const dispatch = (term: number): Gpu<void> => {
    const sum = term % buffers === 0 ? even : other;
    return uniforms
      ? device.dispatch(add, { sum, term }, { workgroups: 1 })
      : device.dispatch(count, { sum }, { workgroups: 1 });
  };
  const ours = (): Promise<number | undefined> =>
    context.runPromise(function* () {
      for (let i = 0; i < COUNT; i++) yield* dispatch(i);
      return (yield* even.read())[0];
    });
  const sides = [ours, byHand(native, workload)].map((task) => ({ task, times: [] as number[] }));
  const gain = (COUNT / buffers) * (uniforms ? (COUNT - buffers) / 2 : 1);
  for (let round = 1; round <= WARM_UPS + ROUNDS; round++)
    for (const { task, times } of sides) {
      const checked = async (): Promise<void> => {
        if ((await task()) !== round * gain) throw new Error('The dispatches gave a wrong sum.');
      };
      times.push(await timeOnHost(checked, 1, 0));
    }
  await context.close();
  const [value = 0, baselineValue = 0] = sides.map(({ times }) => COUNT / median(times.slice(WARM_UPS)));
  return { variant, value, unit: 'dispatches/ms', baseline: 'the raw API', baselineValue };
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
          measurements.push(await compare(device, workload));
      } finally {
        device.destroy();
      }
      return measurements;
    },
  },
];

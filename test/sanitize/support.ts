/** Plain WebGPU for the sanitizer's tests. It runs in Node and in a page. */
export const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE, INDIRECT] = [1, 4, 8, 64, 128, 256];

export function bufferOf(
  device: GPUDevice,
  contents: number | ArrayBufferView,
  usage = STORAGE | COPY_SRC,
  label = '',
) {
  if (typeof contents === 'number') return device.createBuffer({ size: contents, usage, label });
  const buffer = device.createBuffer({ size: contents.byteLength, usage, label, mappedAtCreation: true });
  new Uint8Array(buffer.getMappedRange()).set(new Uint8Array(contents.buffer));
  buffer.unmap();
  return buffer;
}

export const pipelineOf = (
  device: GPUDevice,
  code: string,
  { label = '', constants = {}, layout = 'auto' as GPUPipelineLayout | 'auto' } = {},
) =>
  device.createComputePipeline({ layout, compute: { module: device.createShaderModule({ code, label }), constants } });

export const groupOf = (device: GPUDevice, pipeline: GPUComputePipeline, resources: GPUBindingResource[], index = 0) =>
  device.createBindGroup({
    layout: pipeline.getBindGroupLayout(index),
    entries: resources.map((resource, binding) => ({ binding, resource })),
  });

export function submit(device: GPUDevice, ...passes: ((pass: GPUComputePassEncoder) => void)[]) {
  const encoder = device.createCommandEncoder({ label: 'frame' });
  for (const encode of passes) {
    const pass = encoder.beginComputePass({ label: 'step' });
    encode(pass);
    pass.end();
  }
  device.queue.submit([encoder.finish()]);
}

export function dispatch(
  device: GPUDevice,
  shader: string | GPUComputePipeline,
  resources: GPUBindingResource[],
  ...grid: number[]
) {
  const pipeline = typeof shader === 'string' ? pipelineOf(device, shader) : shader;
  submit(device, (pass) => {
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, groupOf(device, pipeline, resources));
    pass.dispatchWorkgroups(grid[0] ?? 1, grid[1], grid[2]);
  });
}

export async function wordsOf(device: GPUDevice, buffer: GPUBuffer) {
  const copy = bufferOf(device, buffer.size, MAP_READ | COPY_DST);
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, copy, 0, buffer.size);
  device.queue.submit([encoder.finish()]);
  await copy.mapAsync(MAP_READ);
  return [...new Uint32Array(copy.getMappedRange())];
}

/** A shader whose binding 0 is `out`, with `i` for the global id. `declarations` share line 1, and the body begins on line 3. */
export const shader = (body: string, { size = 4, type = 'array<u32>', declarations = '', builtins = '' } = {}) =>
  `${declarations} @group(0) @binding(0) var<storage, read_write> out: ${type};
@compute @workgroup_size(${size}) fn main(@builtin(global_invocation_id) id: vec3u, ${builtins}) { let i = id.x;
${body}
}`;

export const racy = shader('pair[i] = i + 1;\nout[i] = pair[i ^ 1];', {
  size: 2,
  declarations: 'var<workgroup> pair: array<u32, 2>;',
});

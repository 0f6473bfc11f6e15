/** The plain WebGPU that the test programs share. */
exports.racy = `@group(0) @binding(0) var<storage, read_write> out: array<u32>;
var<workgroup> pair: array<u32, 2>;
@compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) {
  pair[i] = i + 1;
  out[i] = pair[i ^ 1];
}`;

exports.open = async (gpu) => (await gpu.requestAdapter()).requestDevice();

exports.submit = (device, code, label, size = 8) => {
  const out = device.createBuffer({ size, usage: 128 });
  const pipeline = device.createComputePipeline({
    layout: 'auto',
    compute: { module: device.createShaderModule({ code, label }) },
  });
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(
    0,
    device.createBindGroup({
      layout: pipeline.getBindGroupLayout(0),
      entries: [{ binding: 0, resource: { buffer: out } }],
    }),
  );
  pass.dispatchWorkgroups(1);
  pass.end();
  device.queue.submit([encoder.finish()]);
};

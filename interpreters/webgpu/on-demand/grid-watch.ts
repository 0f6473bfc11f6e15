/**
 * WebGPU skips an indirect dispatch whose counts are over the limit, and says nothing. So one invocation looks at the
 * counts first, and keeps the largest. The host reads that after each submit, and never waits for it alone.
 */
import type { BufferRange } from '../../../src/gpu/command.js';
import { gpuError } from '../../../src/gpu/error.js';
import { remembered } from '../../../src/ir/cached.js';
import { Usage, type Buffer } from '../resources.js';

/** A binding starts at a multiple of 256 bytes, so the counts are the last three words of theirs. */
const code = `
@group(0) @binding(0) var<storage> words: array<u32>;
@group(0) @binding(1) var<storage, read_write> largest: u32;
@compute @workgroup_size(1) fn main() {
  let end = arrayLength(&words);
  let grid = vec3u(words[end - 3], words[end - 2], words[end - 1]);
  if (all(grid > vec3u())) { largest = max(max(largest, grid.x), max(grid.y, grid.z)); }
}`;

export class GridWatch {
  /** Whether counts were noted since the last verdict. */
  hasNews = false;
  private readonly pipeline: GPUComputePipeline;
  private readonly largest: GPUBuffer;
  private readonly groups = new WeakMap<Buffer, Map<number, GPUBindGroup>>();

  constructor(private readonly device: GPUDevice) {
    const module = device.createShaderModule({ code });
    this.pipeline = device.createComputePipeline({ layout: 'auto', compute: { module } });
    this.largest = device.createBuffer({ size: 4, usage: Usage.storage | Usage.copySource });
  }

  note(pass: GPUComputePassEncoder, { buffer, offset }: BufferRange<Buffer>): void {
    const groups = this.groups.get(buffer) ?? new Map<number, GPUBindGroup>();
    this.groups.set(buffer, groups);
    const lead = offset % 256;
    const group = remembered(groups, offset, () =>
      this.device.createBindGroup({
        layout: this.pipeline.getBindGroupLayout(0),
        entries: [
          { binding: 0, resource: { buffer: buffer.native, offset: offset - lead, size: lead + 12 } },
          { binding: 1, resource: { buffer: this.largest } },
        ],
      }),
    );
    pass.setPipeline(this.pipeline);
    pass.setBindGroup(0, group);
    pass.dispatchWorkgroups(1);
    this.hasNews = true;
  }

  /** Rejects if any dispatch that has been submitted is skipped. */
  async verdict(): Promise<void> {
    const { device } = this;
    this.hasNews = false;
    const staging = device.createBuffer({ size: 4, usage: Usage.mapRead | Usage.copyTarget });
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(this.largest, 0, staging, 0, 4);
    device.queue.submit([encoder.finish()]);
    // Only the loss of the device makes this fail, and that is reported by itself.
    const count = await staging.mapAsync(Usage.mapRead).then(
      () => new Uint32Array(staging.getMappedRange())[0] as number,
      () => 0,
    );
    staging.destroy();
    const limit = device.limits.maxComputeWorkgroupsPerDimension;
    if (count > limit)
      throw gpuError(
        'limit',
        `An indirect grid had ${count} workgroups along one axis, over the device's workgroups limit of ${limit}, and did not run. Spread them over more axes, and open the device again.`,
      );
  }

  destroy(): void {
    this.largest.destroy();
  }
}

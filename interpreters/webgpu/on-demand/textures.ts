/** Makes textures, and moves their bytes. A page that has none never loads this. */
import type { MipLevel, TextureDescription } from '../../../src/ir/operations/texture.js';
import {
  isDepthFormat,
  isStorageFormat,
  levelsOf,
  texelSize,
  textureBytes,
  texelOf,
} from '../../../src/ir/operations/texture.js';
import { roundUp } from '../../../src/types/layout.js';
import type { Batch } from '../batch.js';
import { checked } from '../errors.js';
import { resource, type Texture } from '../resources.js';
import { type Transfers, unshared } from '../transfers.js';

const TextureUsage = { copySource: 0x1, copyTarget: 0x2, sampled: 0x4, storage: 0x8, attachment: 0x10 } as const;

/** WebGPU copies nothing to a multisampled texture or one of float depths. */
const isDrawn = ({ format, sampleCount }: TextureDescription): boolean =>
  format === 'depth32float' || sampleCount === 4;

function usageOf({ features }: GPUDevice, texture: TextureDescription): number {
  const { copySource, copyTarget, sampled, storage, attachment } = TextureUsage;
  if (isDrawn(texture)) return sampled | attachment;
  const stores = texture.format === 'bgra8unorm' ? features.has('bgra8unorm-storage') : isStorageFormat(texture.format);
  return copySource | copyTarget | sampled | (stores ? storage : 0);
}

function upload({ queue }: GPUDevice, texture: GPUTexture, description: TextureDescription, bytes: Uint8Array): void {
  const size = texelSize(description.format);
  levelsOf(description).forEach(({ width, height, planes, first }, mipLevel) => {
    const layout = { offset: first * size, bytesPerRow: width * size, rowsPerImage: height };
    queue.writeTexture({ texture, mipLevel }, unshared(bytes), layout, [width, height, planes]);
  });
}

/** Draws one layer, which the instance's index names, from the planes of a plain texture. */
function drawingText({ format }: TextureDescription): string {
  const texel = format === 'depth16unorm' ? 'u32' : texelOf(format);
  const [result, value] = isDepthFormat(format)
    ? ['@builtin(frag_depth) f32', texel === 'u32' ? 'f32(texel.x) / 65535' : 'texel.x']
    : [`@location(0) vec4<${texel}>`, 'texel'];
  return `
    @group(0) @binding(0) var planes: texture_2d_array<${texel}>;
    struct Corner { @builtin(position) position: vec4f, @location(0) @interpolate(flat) layer: u32 }
    @vertex fn corner(@builtin(vertex_index) i: u32, @builtin(instance_index) layer: u32) -> Corner {
      return Corner(vec4f(vec2f(vec2(i & 1, i >> 1)) * 4 - 1, 0, 1), layer);
    }
    @fragment fn fill(corner: Corner, @builtin(sample_index) sample: u32) -> ${result} {
      let texel = textureLoad(planes, vec2u(corner.position.xy), corner.layer + sample, 0);
      return ${value};
    }`;
}

function draw(device: GPUDevice, target: GPUTexture, description: TextureDescription, bytes: Uint8Array): void {
  const { format, depthOrArrayLayers: layers = 1, sampleCount: count = 1 } = description;
  const isDepth = isDepthFormat(format);
  const module = device.createShaderModule({ code: drawingText(description) });
  const pipeline = device.createRenderPipeline({
    layout: 'auto',
    vertex: { module },
    fragment: { module, targets: isDepth ? [] : [{ format }] },
    multisample: { count },
    ...(isDepth && { depthStencil: { format, depthWriteEnabled: true, depthCompare: 'always' } }),
  });
  levelsOf(description).forEach(({ width, height, planes, first }, baseMipLevel) => {
    const staging = device.createTexture({
      size: [width, height, planes],
      format: isDepth ? (format === 'depth16unorm' ? 'r16uint' : 'r32float') : format,
      usage: TextureUsage.copyTarget | TextureUsage.sampled,
    });
    upload(
      device,
      staging,
      { width, height, format, depthOrArrayLayers: planes },
      bytes.subarray(first * texelSize(format)),
    );
    const entries = [{ binding: 0, resource: staging.createView({ dimension: '2d-array' }) }];
    const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    const encoder = device.createCommandEncoder();
    for (let layer = 0; layer < layers; layer++) {
      const view = target.createView({ dimension: '2d', baseMipLevel, mipLevelCount: 1, baseArrayLayer: layer });
      const pass = encoder.beginRenderPass(
        isDepth
          ? { colorAttachments: [], depthStencilAttachment: { view, depthLoadOp: 'load', depthStoreOp: 'store' } }
          : { colorAttachments: [{ view, loadOp: 'load', storeOp: 'store' }] },
      );
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.draw(3, 1, 0, layer);
      pass.end();
    }
    device.queue.submit([encoder.finish()]);
    staging.destroy();
  });
}

/** WebGPU pads each row that it copies to a buffer. */
async function download(
  transfers: Transfers,
  texture: GPUTexture,
  description: TextureDescription,
): Promise<Uint8Array> {
  const [size, bytes] = [texelSize(description.format), new Uint8Array(textureBytes(description))];
  const readLevel = async ({ width, height, planes, first }: MipLevel, mipLevel: number): Promise<void> => {
    const bytesPerRow = roundUp(width * size, 256);
    const rows = await transfers.read(bytesPerRow * height * planes, true, (encoder, buffer) =>
      encoder.copyTextureToBuffer({ texture, mipLevel }, { buffer, bytesPerRow, rowsPerImage: height }, [
        width,
        height,
        planes,
      ]),
    );
    for (let row = 0; row < height * planes; row++)
      bytes.set(rows.subarray(row * bytesPerRow, row * bytesPerRow + width * size), (first + row * width) * size);
  };
  await Promise.all(levelsOf(description).map(readLevel));
  return bytes;
}

export async function newTexture(
  batch: Batch,
  transfers: Transfers,
  description: TextureDescription,
): Promise<Texture> {
  const { device } = batch;
  const { width, height, depthOrArrayLayers = 1, ...rest } = description;
  const native = await transfers.allocate(() =>
    device.createTexture({ ...rest, size: [width, height, depthOrArrayLayers], usage: usageOf(device, description) }),
  );
  // No kernel can write a texture that is drawn, so the last bytes that it was given are its contents.
  let drawn: Uint8Array | undefined;
  const texture: Texture = {
    ...resource(native, textureBytes(description)),
    isUnfilterable:
      isDepthFormat(rest.format) || (rest.format.endsWith('32float') && !device.features.has('float32-filterable')),
    view: ({ dimension }, level) =>
      native.createView({ dimension, ...(level !== undefined && { baseMipLevel: level, mipLevelCount: 1 }) }),
    async write(bytes) {
      batch.beforeWrite(texture);
      if (isDrawn(description)) drawn = new Uint8Array(bytes);
      await checked(device, () => (isDrawn(description) ? draw : upload)(device, native, description, bytes));
      return batch.pace(0, bytes.length);
    },
    read: () =>
      isDrawn(description)
        ? (drawn?.slice() ?? new Uint8Array(texture.bytes))
        : download(transfers, native, description),
  };
  return texture;
}

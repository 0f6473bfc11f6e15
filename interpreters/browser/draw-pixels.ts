/** Draws a buffer on a canvas: one triangle, whose fragments read the buffer where it lies. */
import { defer } from '../../src/free/free.js';
import type { DeviceBuffer } from '../../src/gpu/device/buffer.js';
import type { Device } from '../../src/gpu/device/device.js';
import { gpuError } from '../../src/gpu/error.js';
import { fromPromise, type Gpu } from '../../src/gpu/program.js';
import { assertRange } from '../../src/gpu/executor/validate.js';
import { isArray, showType } from '../../src/types/inspect.js';
import type { ArrayType } from '../../src/types/type.js';

type Canvas = HTMLCanvasElement | OffscreenCanvas;
type Pixel = 'u32' | 'vec4<f32>';

const format = 'rgba8unorm';

// The row length comes as the instance's index, so that a frame needs no buffer of its own.
const shader = (pixel: Pixel): string => `
@group(0) @binding(0) var<storage> pixels: array<${pixel}>;
struct Corner { @builtin(position) at: vec4f, @location(0) @interpolate(flat, either) width: u32 }
@vertex fn corner(@builtin(vertex_index) i: u32, @builtin(instance_index) width: u32) -> Corner {
  return Corner(vec4f(f32(i & 1u) * 4 - 1, f32(i & 2u) * 2 - 1, 0, 1), width);
}
@fragment fn colour(corner: Corner) -> @location(0) vec4f {
  return ${pixel === 'u32' ? 'unpack4x8unorm' : ''}(pixels[u32(corner.at.y) * corner.width + u32(corner.at.x)]);
}`;

const pipelines = new WeakMap<GPUDevice, Partial<Record<Pixel, Promise<GPURenderPipeline>>>>();
const configured = new WeakMap<GPUCanvasContext, GPUDevice>();

function pipelineFor(device: GPUDevice, pixel: Pixel): Promise<GPURenderPipeline> {
  const known = pipelines.get(device) ?? {};
  pipelines.set(device, known);
  const compile = (module: GPUShaderModule): Promise<GPURenderPipeline> =>
    device.createRenderPipelineAsync({
      layout: 'auto',
      vertex: { module },
      fragment: { module, targets: [{ format }] },
    });
  return (known[pixel] ??= compile(device.createShaderModule({ code: shader(pixel) })));
}

function viewOf(canvas: Canvas, device: GPUDevice): GPUTextureView {
  const context = canvas.getContext('webgpu') as GPUCanvasContext | null;
  if (context === null)
    throw gpuError('invalid-argument', 'The canvas already has a 2D or WebGL context. Use a canvas of its own.');
  if (configured.get(context) !== device) context.configure({ device, format, alphaMode: 'opaque' });
  configured.set(context, device);
  return context.getCurrentTexture().createView();
}

async function draw(
  canvas: Canvas,
  device: GPUDevice,
  pipeline: GPURenderPipeline,
  resource: GPUBufferBinding,
): Promise<void> {
  const view = viewOf(canvas, device);
  device.pushErrorScope('validation');
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: 'clear', storeOp: 'store' }] });
  pass.setPipeline(pipeline);
  pass.setBindGroup(
    0,
    device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries: [{ binding: 0, resource }] }),
  );
  pass.draw(3, 1, 0, canvas.width);
  pass.end();
  device.queue.submit([encoder.finish()]);
  const error = await device.popErrorScope();
  if (error !== null) throw gpuError('driver', `The canvas could not be drawn: ${error.message}`, error);
}

/**
 * Shows a buffer on a canvas, without reading it back. It holds a pixel for each of the canvas's, row by row from
 * the top: a `u32` with red in its lowest byte, or a `vec4<f32>` from 0 to 1. Alpha is ignored.
 */
export const drawPixels = (
  device: Device,
  pixels: DeviceBuffer<ArrayType<'u32'>> | DeviceBuffer<ArrayType<'vec4<f32>'>>,
  canvas: HTMLCanvasElement | OffscreenCanvas,
): Gpu<void> =>
  defer(function* () {
    const { type, range } = pixels as DeviceBuffer;
    const pixel = isArray(type) ? type.element : undefined;
    if (pixel !== 'u32' && pixel !== 'vec4<f32>')
      throw gpuError('invalid-argument', `A canvas shows an array of u32 or of vec4<f32>, and got ${showType(type)}.`);
    if (pixels.length !== canvas.width * canvas.height)
      throw gpuError(
        'out-of-range',
        `A ${canvas.width} by ${canvas.height} canvas needs as many pixels, and the buffer has ${pixels.length}.`,
      );
    assertRange(range.buffer, range.offset, range.size, 256);
    if (device.handle.backend !== 'webgpu')
      throw gpuError(
        'unsupported',
        `The ${device.handle.backend} back end cannot draw. Read the buffer into an ImageData.`,
      );
    if (pixels.length === 0) return;
    const native = yield* device.expose<GPUDevice>();
    const pipeline = yield* fromPromise(() => pipelineFor(native, pixel));
    const buffer = yield* pixels.expose<GPUBuffer>();
    yield* fromPromise(() => draw(canvas, native, pipeline, { buffer, offset: range.offset, size: range.size }));
  });

/**
 * Copies what is bound, in the middle of a program's compute pass, with shaders of our own. A copy command would need
 * another usage on the program's resources and a break in its pass, and either changes what WebGPU validates.
 */
import { remembered } from '../../src/ir/cached.js';
import { textureBytes } from '../../src/ir/operations/texture.js';
import type { ViewShape } from './capture.js';
import { nativeOf } from './override.js';
import { type Range, usage, type View } from './objects.js';

/** The pass's own methods. */
export type Pass = Pick<
  GPUComputePassEncoder,
  'setPipeline' | 'setBindGroup' | 'dispatchWorkgroups' | 'dispatchWorkgroupsIndirect'
>;

/** How to copy one resource into a new buffer of `size` bytes, of which the first `used` count. */
export interface Probe {
  readonly size: number;
  readonly used: number;
  readonly isWritable: boolean;
  readonly encode: (pass: Pass, store: GPUBuffer) => void;
}

type Layout = Omit<GPUBindGroupLayoutEntry, 'binding' | 'visibility'>;

const [compute, lanes, mostWorkgroups, largestAlignment] = [4, 64, 4096, 256];

const shaderOf = (source: string, element: string, body: string): string => `
@group(0) @binding(0) var<storage, read_write> store: array<${element}>;
${source}
@compute @workgroup_size(${lanes})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
  let stride = grid.x * ${lanes};
  ${body}
}`;

const copyAll = 'for (var i = id.x; i < arrayLength(&store); i += stride) { store[i] = source[i]; }';
const from = (space: string, type: string): string => `@group(0) @binding(1) var${space} source: ${type};`;

/** A uniform has a fixed size, and an array in one has elements of 16 bytes. */
function uniformShader(size: number): string {
  if (size % 16 === 0) return shaderOf(from('<uniform>', `array<vec4u, ${size / 16}>`), 'vec4u', copyAll);
  const words = Array.from({ length: size / 4 }, (_, i) => i);
  return shaderOf(
    `struct Words { ${words.map((i) => `w${i}: u32`).join()} }\n${from('<uniform>', 'Words')}`,
    'u32',
    `if id.x == 0 { ${words.map((i) => `store[${i}] = source.w${i};`).join(' ')} }`,
  );
}

function textureShader({ dimension, sampleCount, texel, format }: ViewShape, isSampled: boolean): string {
  const kind = dimension.replace('-', '_');
  const isLevelled = isSampled && sampleCount === 1;
  const type = isSampled
    ? `texture_${sampleCount > 1 ? 'multisampled_' : ''}${kind}<${texel}>`
    : `texture_storage_${kind}<${format}, read>`;
  const sides = `textureDimensions(source${isLevelled ? ', level' : ''})`;
  const [size, place] =
    dimension === '1d'
      ? [`${sides}, 1, 1`, 'at.x']
      : dimension === '3d'
        ? [sides, 'at']
        : dimension === '2d-array'
          ? [`${sides}, textureNumLayers(source)`, 'at.xy, at.z']
          : [`${sides}, ${sampleCount}`, sampleCount > 1 ? 'at.xy, at.z' : 'at.xy'];
  return shaderOf(
    from('', type),
    'vec4u',
    `var first = 0u;
    for (var level = 0u; level < ${isLevelled ? 'textureNumLevels(source)' : 1}; level++) {
      let size = vec3u(${size});
      for (var i = id.x; i < size.x * size.y * size.z; i += stride) {
        let at = vec3u(i % size.x, i / size.x % size.y, i / (size.x * size.y));
        store[first + i] = bitcast<vec4u>(textureLoad(source, ${place}${isLevelled ? ', level' : ''}));
      }
      first += size.x * size.y * size.z;
    }`,
  );
}

/** The probes of one device. Where there can be none, a method gives the reason. */
export class Probes {
  private readonly pipelines = new Map<string, readonly [GPUComputePipeline, GPUBindGroupLayout]>();
  private readonly make;

  constructor(private readonly device: GPUDevice) {
    this.make = {
      module: nativeOf(device, 'createShaderModule'),
      groupLayout: nativeOf(device, 'createBindGroupLayout'),
      layout: nativeOf(device, 'createPipelineLayout'),
      pipeline: nativeOf(device, 'createComputePipeline'),
      group: nativeOf(device, 'createBindGroup'),
    };
  }

  private bind(
    pass: Pass,
    code: string,
    store: GPUBufferBinding,
    source?: readonly [Layout, GPUBindingResource],
  ): void {
    const { make } = this;
    const parts: (readonly [Layout, GPUBindingResource])[] = [
      [{ buffer: { type: 'storage' } }, store],
      ...(source ? [source] : []),
    ];
    const [pipeline, layout] = remembered(this.pipelines, code, () => {
      const group = make.groupLayout({
        entries: parts.map(([part], binding) => ({ ...part, binding, visibility: compute })),
      });
      const descriptor = {
        layout: make.layout({ bindGroupLayouts: [group] }),
        compute: { module: make.module({ code }) },
      };
      return [make.pipeline(descriptor), group] as const;
    });
    pass.setPipeline(pipeline);
    pass.setBindGroup(
      0,
      make.group({ layout, entries: parts.map(([, resource], binding) => ({ binding, resource })) }),
    );
  }

  private copy(pass: Pass, code: string, store: Range, source: readonly [Layout, GPUBindingResource]): void {
    this.bind(pass, code, store, source);
    pass.dispatchWorkgroups(Math.min(Math.ceil(store.size / (16 * lanes)), mostWorkgroups));
  }

  buffer({ buffer, offset, size: used }: Range): Probe | string {
    const size = Math.ceil(used / 4) * 4;
    if (!(size > 0 && offset + size <= buffer.size)) return 'its size is no multiple of 4 bytes';
    if ((buffer.usage & usage.storage) !== 0 && offset % this.device.limits.minStorageBufferOffsetAlignment === 0) {
      const code = shaderOf(from('<storage>', 'array<u32>'), 'u32', copyAll);
      const source = [{ buffer: { type: 'read-only-storage' } }, { buffer, offset, size }] as const;
      return {
        size,
        used,
        isWritable: true,
        encode: (pass, store) => this.copy(pass, code, { buffer: store, offset: 0, size }, source),
      };
    }
    const head = size % 16 === 0 ? size : size - (size % largestAlignment);
    const pieces = [
      { offset: 0, size: head },
      { offset: head, size: size - head },
    ].filter((piece) => piece.size > 0);
    const encode: Probe['encode'] = (pass, store) => {
      for (const piece of pieces)
        this.copy(pass, uniformShader(piece.size), { buffer: store, ...piece }, [
          { buffer: { type: 'uniform' } },
          { buffer, offset: offset + piece.offset, size: piece.size },
        ]);
    };
    return { size, used, isWritable: false, encode };
  }

  texture({ view, shape, usage: allowed, asLayers }: View): Probe | string {
    const { limits, features } = this.device;
    // Each texel is copied as four words.
    const size = textureBytes({ ...shape, format: 'rgba32uint', dimension: shape.dimension === '3d' ? '3d' : '2d' });
    const [isCube, isSampled] = [shape.dimension.startsWith('cube'), (allowed & usage.sampled) !== 0];
    if (size > Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize)) return 'it has too many texels';
    if (!isSampled && shape.format === 'bgra8unorm') return 'no shader can read bgra8unorm without TEXTURE_BINDING';
    if (/^(bc|etc|eac|astc)/.test(shape.format) || isCube)
      if (!features.has('core-features-and-limits')) return 'a device in compatibility mode may not load its texels';
    const viewDimension = isCube ? '2d-array' : shape.dimension;
    const sampleType = ({ f32: 'unfilterable-float', u32: 'uint', i32: 'sint' } as const)[shape.texel];
    const layout: Layout = isSampled
      ? { texture: { sampleType, viewDimension, multisampled: shape.sampleCount > 1 } }
      : { storageTexture: { access: 'read-only', format: shape.format as GPUTextureFormat, viewDimension } };
    const code = textureShader({ ...shape, dimension: viewDimension }, isSampled);
    return {
      size,
      used: size,
      isWritable: (allowed & usage.storageTexture) !== 0,
      encode: (pass, store) =>
        this.copy(pass, code, { buffer: store, offset: 0, size }, [layout, isCube ? asLayers() : view]),
    };
  }

  /** Four words: 1 if the commands ran at all, and then the grid, if it is indirect and has any workgroups. */
  receipt(indirect: readonly [GPUBuffer, number] | undefined): Probe {
    const encode: Probe['encode'] = (pass, buffer) => {
      this.bind(pass, shaderOf('', 'u32', 'if id.x == 0 { store[0] = 1; }'), { buffer });
      pass.dispatchWorkgroups(1);
      if (indirect === undefined) return;
      const body = 'if all(id == vec3u()) { store[1] = grid.x; store[2] = grid.y; store[3] = grid.z; }';
      this.bind(pass, shaderOf('', 'u32', body).replace(`size(${lanes})`, 'size(1)'), { buffer });
      pass.dispatchWorkgroupsIndirect(...indirect);
    };
    return { size: 16, used: 16, isWritable: false, encode };
  }
}

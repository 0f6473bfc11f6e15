/** What a program has said of its pipelines, bind groups and resources, which WebGPU does not say back. All is held weakly. */
import type { ShaderText, ViewShape } from './capture.js';
import { hashOf } from './hash.js';
import { bytesOf, observe, override } from './override.js';

/** WebGPU's flags. Node has no globals for them. */
export const usage = {
  mapRead: 1,
  copySource: 4,
  copyTarget: 8,
  uniform: 64,
  storage: 128,
  sampled: 4,
  storageTexture: 8,
};

interface GroupLayout {
  /** The bindings that take dynamic offsets, in order. */
  readonly dynamic: readonly number[];
  /** The pipeline whose automatic layout it is part of. */
  readonly owner?: Pipeline;
}

export interface Pipeline {
  readonly shader: ShaderText;
  /** Absent for an automatic layout, and for one that was not seen being made. */
  readonly groups: readonly (GroupLayout | undefined)[] | undefined;
  /** As `group binding`: the bindings that the text plainly declares read-only. */
  readonly readOnly: ReadonlySet<string>;
}

export interface View {
  readonly view: GPUTextureView;
  readonly shape: ViewShape;
  readonly usage: number;
  /** The same texels as an array of layers. */
  readonly asLayers: () => GPUTextureView;
}

export interface Range {
  readonly buffer: GPUBuffer;
  readonly offset: number;
  readonly size: number;
}

/** With none of the three, it is a resource that was not seen being made. */
export interface Entry {
  readonly binding: number;
  readonly label: string;
  readonly range?: Range;
  readonly view?: View;
  readonly sampler?: GPUSamplerDescriptor;
}

export interface Group {
  readonly layout: GroupLayout | undefined;
  readonly entries: readonly Entry[];
}

/** A buffer or a write up to this size is taken to hold parameters, which make a dispatch differ from the last. */
export const parameterBytes = 1024;

const modules = new WeakMap<object, string>();
const groupLayouts = new WeakMap<object, GroupLayout>();
const pipelineLayouts = new WeakMap<object, (GroupLayout | undefined)[]>();
const views = new WeakMap<object, View>();
const samplers = new WeakMap<object, GPUSamplerDescriptor>();
export const pipelines = new WeakMap<object, Pipeline>();
export const groups = new WeakMap<object, Group>();
/** A hash of the last parameters that the host put in a buffer. */
export const parameters = new WeakMap<object, string>();

/** It only saves reading a binding back twice. The checker goes by its own reading of the text. */
function readOnlyIn(code: string): Set<string> {
  const declarations = code.replace(/\/\/.*/g, '').matchAll(/((?:@\w+\s*\(\s*\d+\s*\)\s*){2})var\b([^;]*)/g);
  const [readOnly, writable] = [new Set<string>(), new Set<string>()];
  for (const [, attributes = '', rest = ''] of declarations) {
    const slot = [/group\D+(\d+)/, /binding\D+(\d+)/].map((pattern) => pattern.exec(attributes)?.[1]).join(' ');
    const isPlain = /^\s*<\s*(uniform|storage(\s*,\s*read)?)\s*>|^[^:<]*:\s*texture_(?!storage)/.test(rest);
    (isPlain ? readOnly : writable).add(slot);
  }
  return new Set([...readOnly].filter((slot) => !writable.has(slot)));
}

/** The descriptor is read at once, since the program may change it before an asynchronous pipeline is ready. */
function pipelineNoter({
  layout,
  compute,
  label = '',
}: GPUComputePipelineDescriptor): <P extends GPUComputePipeline>(made: P) => P {
  const code = modules.get(compute.module);
  if (code === undefined) return (made) => made;
  const constants = Object.fromEntries(
    Object.entries(compute.constants ?? {}).map(([name, value]) => [name, Number(value)]),
  );
  const [text, entry] = [hashOf(code), compute.entryPoint];
  const given = compute.module.label === '' ? String(label) : compute.module.label;
  const name = given === '' ? `shader-${text.slice(0, 8)}` : given;
  const pipeline: Pipeline = {
    shader: { code, label: given, entry, constants, key: JSON.stringify([text, entry, constants]), name },
    groups: typeof layout === 'object' ? pipelineLayouts.get(layout) : undefined,
    readOnly: readOnlyIn(code),
  };
  return (made) => {
    pipelines.set(made, pipeline);
    observe<GPUComputePipeline, 'getBindGroupLayout'>(made, 'getBindGroupLayout', (group, index) => {
      const known = layout === 'auto' ? { dynamic: [], owner: pipeline } : pipeline.groups?.[index];
      if (known !== undefined) groupLayouts.set(group, known);
    });
    return made;
  };
}

function shapeOf(texture: GPUTexture, descriptor: GPUTextureViewDescriptor): ViewShape {
  const { baseMipLevel = 0, baseArrayLayer = 0, aspect } = descriptor;
  const layered = texture.dimension === '2d' && texture.depthOrArrayLayers > 1;
  const dimension = descriptor.dimension ?? (layered ? '2d-array' : texture.dimension);
  const format = aspect === 'stencil-only' ? 'stencil8' : (descriptor.format ?? texture.format);
  const shrunk = (size: number): number => Math.max(1, size >> baseMipLevel);
  const layers =
    dimension === 'cube' ? 6 : dimension.endsWith('array') ? texture.depthOrArrayLayers - baseArrayLayer : 1;
  return {
    format,
    texel: /uint$|^stencil8$/.test(format) ? 'u32' : format.endsWith('sint') ? 'i32' : 'f32',
    dimension,
    width: shrunk(texture.width),
    height: shrunk(texture.height),
    depthOrArrayLayers:
      dimension === '3d' ? shrunk(texture.depthOrArrayLayers) : (descriptor.arrayLayerCount ?? layers),
    mipLevelCount: descriptor.mipLevelCount ?? texture.mipLevelCount - baseMipLevel,
    sampleCount: texture.sampleCount as 1 | 4,
    isSwizzled: (descriptor.swizzle ?? 'rgba') !== 'rgba',
  };
}

function noteTexture(texture: GPUTexture): void {
  const createView = texture.createView.bind(texture);
  const note = (key: object, view: GPUTextureView, given: GPUTextureViewDescriptor | undefined): void => {
    const descriptor = { ...given };
    const shape = shapeOf(texture, descriptor);
    const asLayers = (): GPUTextureView =>
      createView({ ...descriptor, dimension: '2d-array', arrayLayerCount: shape.depthOrArrayLayers });
    views.set(key, {
      view,
      shape,
      usage: (descriptor.usage ?? 0) === 0 ? texture.usage : Number(descriptor.usage),
      asLayers,
    });
  };
  // A texture can be bound as it is, and then stands for its default view.
  note(texture, texture as unknown as GPUTextureView, undefined);
  observe(texture, 'createView', (view, descriptor) => note(view, view, descriptor));
}

let areCanvasesNoted = false;

/** A canvas makes its own textures, and a context does not say which device it is for until it is configured. */
function noteCanvases(): void {
  if (areCanvasesNoted || !('OffscreenCanvas' in globalThis && 'GPUCanvasContext' in globalThis)) return;
  areCanvasesNoted = true;
  const { getCurrentTexture: native } = GPUCanvasContext.prototype;
  GPUCanvasContext.prototype.getCurrentTexture = function getCurrentTexture() {
    const texture = native.call(this);
    if (!views.has(texture)) noteTexture(texture);
    return texture;
  };
}

function entryOf({ binding, resource }: GPUBindGroupEntry): Entry {
  const part = 'mapAsync' in resource ? { buffer: resource } : resource;
  if (!('buffer' in part)) return { binding, label: part.label, view: views.get(part), sampler: samplers.get(part) };
  const { buffer, offset = 0, size = buffer.size - offset } = part as GPUBufferBinding;
  return { binding, label: buffer.label, range: { buffer, offset, size } };
}

function noteMappedParameters(buffer: GPUBuffer): void {
  const ranges: ArrayBuffer[] = [];
  observe(buffer, 'getMappedRange', (range) => ranges.push(range));
  override(buffer, 'unmap', (unmap) => () => {
    const attached = ranges.splice(0).filter(({ byteLength }) => byteLength > 0);
    parameters.set(buffer, attached.map((range) => hashOf(new Uint8Array(range))).join());
    return unmap();
  });
}

export function noteObjects(device: GPUDevice): void {
  observe(device, 'createShaderModule', (module, { code }) => modules.set(module, String(code)));
  observe(device, 'createBindGroupLayout', (layout, { entries }) => {
    const dynamic = [...entries]
      .filter(({ buffer }) => Boolean(buffer?.hasDynamicOffset))
      .map(({ binding }) => binding);
    groupLayouts.set(layout, { dynamic: dynamic.sort((a, b) => a - b) });
  });
  observe(device, 'createPipelineLayout', (layout, { bindGroupLayouts }) =>
    pipelineLayouts.set(
      layout,
      Array.from(bindGroupLayouts, (each) => groupLayouts.get(each as object)),
    ),
  );
  observe(device, 'createComputePipeline', (pipeline, descriptor) => pipelineNoter(descriptor)(pipeline));
  override(device, 'createComputePipelineAsync', (create) => (...args) => {
    const promise = create(...args);
    try {
      return promise.then(pipelineNoter(args[0]));
    } catch {
      // The descriptor is malformed, and the promise says so.
      return promise;
    }
  });
  observe(device, 'createBindGroup', (group, { layout, entries }) =>
    groups.set(group, { layout: groupLayouts.get(layout), entries: Array.from(entries, entryOf) }),
  );
  observe(device, 'createTexture', noteTexture);
  noteCanvases();
  observe(device, 'createSampler', (sampler, descriptor) =>
    samplers.set(sampler, JSON.parse(JSON.stringify(descriptor ?? {})) as GPUSamplerDescriptor),
  );
  observe(device, 'createBuffer', (buffer, { mappedAtCreation }) => {
    if (mappedAtCreation === true && buffer.size <= parameterBytes) noteMappedParameters(buffer);
  });
  observe(device.queue, 'writeBuffer', (_, buffer, _offset, data, from, size) => {
    const bytes = bytesOf(data, from, size);
    if (bytes.length <= parameterBytes) parameters.set(buffer, hashOf(bytes));
  });
}

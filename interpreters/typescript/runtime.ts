/** The part of a module that is the same in all: checking a device and its buffers, compiling, and encoding commands. */

/** The names that it declares, and the globals that a module uses. */
export const runtimeNames =
  'BufferArgument Part Shader Compiled Commands Usage partOf compile assertObject assertEncoder assertSuits kernels requirements subgroupSizes ' +
  'Array ArrayBuffer ArrayLike BigUint64Array DataView Error Float32Array Int32Array Iterable Map Math Number Object ' +
  'Promise RangeError Record String TypeError Uint8Array Uint32Array';

export const runtime = `/** A whole buffer, or a part of one that starts at a multiple of 256 bytes. */
export type BufferArgument = GPUBuffer | GPUBufferBinding;

/** A kernel's WGSL, whose entry point is \`main\`, and the entries of each of its bind groups. */
export interface Shader {
  readonly code: string;
  readonly bindGroupLayouts: readonly (readonly GPUBindGroupLayoutEntry[])[];
}

interface Part {
  readonly buffer: GPUBuffer;
  readonly offset: number;
  readonly size: number;
}

interface Compiled extends Shader {
  readonly pipeline: GPUComputePipeline;
  readonly layouts: readonly GPUBindGroupLayout[];
}

const Usage = { COPY_SRC: 0x4, COPY_DST: 0x8, UNIFORM: 0x40, STORAGE: 0x80, INDIRECT: 0x100 };

function partOf(name: string, given: BufferArgument | undefined, usages: readonly (keyof typeof Usage)[]): Part {
  const binding = typeof given === 'object' && given !== null && 'buffer' in given ? given : { buffer: given };
  const { buffer, offset = 0, size } = binding as Partial<GPUBufferBinding>;
  if (buffer?.usage === undefined) throw new TypeError(\`\${name} must be a GPUBuffer, or { buffer, offset, size }.\`);
  if (usages.some((usage) => (buffer.usage & Usage[usage]) === 0))
    throw new TypeError(\`\${name} needs the usage \${usages.join(' | ')}.\`);
  const part = { buffer, offset, size: size ?? buffer.size - offset };
  if (offset % 256 !== 0 || part.size % 4 !== 0 || Math.min(offset, part.size) < 0 || offset + part.size > buffer.size)
    throw new RangeError(\`\${name} must start at a multiple of 256 bytes, and be whole words inside its buffer.\`);
  return part;
}

function assertObject(name: string, given: unknown, form: string, member?: string): void {
  if (typeof given !== 'object' || given === null || (member !== undefined && !(member in given)))
    throw new TypeError(\`\${name} must be \${form}; got \${String(given)}.\`);
}

function assertEncoder(encoder: GPUCommandEncoder): void {
  assertObject('encoder', encoder, 'a GPUCommandEncoder', 'beginComputePass');
}

function assertSuits(device: GPUDevice): void {
  assertObject('device', device, 'a GPUDevice', 'limits');
  const limits = device.limits as unknown as Record<string, number>;
  const lacking = [
    ...requirements.requiredFeatures.filter((name) => !device.features.has(name)),
    ...Object.entries(requirements.requiredLimits).flatMap(([name, least]) =>
      (limits[name] ?? 0) < least ? [\`\${name} of \${least}\`] : [],
    ),
  ];
  if (lacking.length > 0) throw new Error(\`The device lacks \${lacking.join(', ')}. Request it with \\\`requirements\\\`.\`);
  const { subgroupMinSize = 4, subgroupMaxSize = 128 } = device.adapterInfo ?? {};
  if (subgroupMinSize < subgroupSizes.min || subgroupMaxSize > subgroupSizes.max)
    throw new Error(\`This module is for subgroups of \${subgroupSizes.min} to \${subgroupSizes.max}, and the device has others.\`);
}

async function compile<Name extends string>(device: GPUDevice, shaders: Record<Name, Shader>): Promise<Record<Name, Compiled>> {
  assertSuits(device);
  const compiled = Object.entries<Shader>(shaders).map(async ([label, shader]) => {
    const layouts = shader.bindGroupLayouts.map((entries) => device.createBindGroupLayout({ entries: [...entries] }));
    const pipeline = await device.createComputePipelineAsync({
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: layouts }),
      compute: { module: device.createShaderModule({ label, code: shader.code }), entryPoint: 'main' },
    });
    return [label, { ...shader, pipeline, layouts }];
  });
  return Object.fromEntries(await Promise.all(compiled));
}

/** What one call adds to an encoder. Its host values have a buffer of their own, so calls may share a submit. */
class Commands {
  private readonly device: GPUDevice;
  private readonly encoder: GPUCommandEncoder;
  private readonly values: { buffer: GPUBuffer; words: Uint32Array; used: number } | undefined;
  private pass: GPUComputePassEncoder | undefined;

  constructor(device: GPUDevice, encoder: GPUCommandEncoder, size: number) {
    this.device = device;
    this.encoder = encoder;
    if (size === 0) return;
    const buffer = device.createBuffer({ size, usage: Usage.UNIFORM | Usage.COPY_SRC, mappedAtCreation: true });
    this.values = { buffer, words: new Uint32Array(buffer.getMappedRange()), used: 0 };
  }

  words(words: ArrayLike<number>): Part {
    const values = this.values as NonNullable<Commands['values']>;
    const offset = values.used;
    values.words.set(words, offset / 4);
    values.used += 256 * Math.ceil(words.length / 64);
    return { buffer: values.buffer, offset, size: 16 * Math.ceil(words.length / 4) };
  }

  /** \`resources\` are in the order of the layouts' entries. */
  dispatch(kernel: Compiled, resources: readonly GPUBindingResource[], workgroups: readonly number[] | Part): void {
    const { limits } = this.device;
    if (!('buffer' in workgroups) && workgroups.some((count) => count > limits.maxComputeWorkgroupsPerDimension))
      throw new RangeError(\`\${workgroups.join(' by ')} workgroups are over the device's limit.\`);
    const pass = (this.pass ??= this.encoder.beginComputePass());
    let position = 0;
    pass.setPipeline(kernel.pipeline);
    kernel.layouts.forEach((layout, group) => {
      const entries = (kernel.bindGroupLayouts[group] ?? []).map(({ binding, buffer }) => {
        const resource = resources[position++] as GPUBindingResource;
        assertObject(\`Binding \${binding} of \${kernel.pipeline.label}\`, resource, 'a GPUTextureView or a GPUSampler');
        const { size } = resource as Part;
        const most = buffer?.type === 'uniform' ? limits.maxUniformBufferBindingSize : limits.maxStorageBufferBindingSize;
        if (buffer !== undefined && (size < (buffer.minBindingSize ?? 0) || size > most))
          throw new RangeError(
            \`Binding \${binding} of \${kernel.pipeline.label} takes \${buffer.minBindingSize} to \${most} bytes, and got \${size}.\`,
          );
        return { binding, resource };
      });
      pass.setBindGroup(group, this.device.createBindGroup({ layout, entries }));
    });
    if ('buffer' in workgroups) pass.dispatchWorkgroupsIndirect(workgroups.buffer, workgroups.offset);
    else pass.dispatchWorkgroups(workgroups[0] ?? 1, workgroups[1], workgroups[2]);
  }

  copy(from: Part, to: Part): void {
    this.outsidePass().copyBufferToBuffer(from.buffer, from.offset, to.buffer, to.offset, to.size);
  }

  clear({ buffer, offset, size }: Part): void {
    this.outsidePass().clearBuffer(buffer, offset, size);
  }

  end(): void {
    this.outsidePass();
    this.values?.buffer.unmap();
  }

  private outsidePass(): GPUCommandEncoder {
    this.pass?.end();
    this.pass = undefined;
    return this.encoder;
  }
}`;

/** The room that so many words take among a call's host values. */
export const roomFor = (words: number): number => 256 * Math.ceil(words / 64);

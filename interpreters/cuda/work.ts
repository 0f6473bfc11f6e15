/**
 * Dispatches, copies and clears. `prepare` does whatever may compile or allocate, and what it answers with only
 * enqueues, so that it can also run while a graph is being captured.
 */
import type { Bound, BufferRange, TextureDescription } from '../../src/gpu/command.js';
import type { DispatchWork, Work } from '../../src/gpu/driver.js';
import type { Parameter, Passing, Specific } from '../ptx/parameters.js';
import type { Memory } from './memory.js';
import type { Pipeline, Variant } from './pipeline.js';
import type { Stream } from './stream.js';

export interface CudaBuffer {
  readonly address: number;
  readonly size: number;
  /** Someone else allocated it, and frees it. */
  readonly adopted?: true;
}

export interface CudaTexture extends CudaBuffer, TextureDescription {}

interface WorkResources {
  readonly buffer: CudaBuffer;
  readonly texture: CudaTexture;
  readonly pipeline: Pipeline;
  readonly recording: unknown;
}

export type CudaWork = Work<WorkResources>;
export type Dispatch = DispatchWork<WorkResources>;
type Given = Bound<CudaBuffer, CudaTexture>;

export const whole = (buffer: CudaBuffer): BufferRange<CudaBuffer> => ({
  kind: 'range',
  buffer,
  offset: 0,
  size: buffer.size,
});
const startOf = ({ buffer, offset }: BufferRange<CudaBuffer>): number => buffer.address + offset;

function specificOf(given: Given): Specific {
  if (given.kind === 'inline') return 'by-value';
  return given.kind === 'texture' ? given.texture.format : given.kind === 'sampler' ? given.sampler : undefined;
}

function putAddress({ words }: Variant, parameter: Parameter | undefined, slot: number, address: number): void {
  if (parameter === undefined) return;
  words[parameter.offset / 4 + 2 * slot] = address;
  words[parameter.offset / 4 + 2 * slot + 1] = address / 2 ** 32;
}

function putRange(
  variant: Variant,
  { address, extent, lengthOf }: Passing,
  slot: number,
  range: BufferRange<CudaBuffer>,
): void {
  putAddress(variant, address, slot, startOf(range));
  if (extent !== undefined && lengthOf !== undefined) variant.words[extent.offset / 4 + slot] = lengthOf(range.size);
}

function put(variant: Variant, passing: Passing, given: Given): void {
  const { value, address, extent } = passing;
  if (given.kind === 'range') putRange(variant, passing, 0, given);
  else if (given.kind === 'ranges') given.ranges.forEach((range, slot) => putRange(variant, passing, slot, range));
  else if (given.kind === 'inline' && value !== undefined)
    variant.bytes.set(
      given.bytes.length > value.size ? given.bytes.subarray(0, value.size) : given.bytes,
      value.offset,
    );
  else if (given.kind === 'texture' && extent !== undefined) {
    putAddress(variant, address, 0, given.texture.address);
    variant.words.set([given.texture.width, given.texture.height], extent.offset / 4);
  }
}

function launch({ library, handle }: Stream, variant: Variant, { pipeline, bindings, workgroups }: Dispatch): void {
  const { signature, dynamicBytes, pointers } = variant;
  bindings.forEach((given, position) => put(variant, signature.bindings[position] as Passing, given));
  if ('buffer' in workgroups) putAddress(variant, signature.counts, 0, startOf(workgroups));
  const [x, y, z] = 'buffer' in workgroups ? [variant.resident, 1, 1] : workgroups;
  const [width, height, depth] = pipeline.kernel.workgroup;
  const parameters = pointers.length === 0 ? null : pointers;
  const status = library.raw.cuLaunchKernel(
    variant.function,
    x,
    y,
    z,
    width,
    height,
    depth,
    dynamicBytes,
    handle,
    parameters,
    null,
  );
  library.check('cuLaunchKernel', status);
}

/** The work with its own copy of each uniform, whose bytes the caller may go on to change. */
export const frozen = (work: CudaWork): CudaWork =>
  work.tag !== 'dispatch'
    ? work
    : {
        ...work,
        bindings: work.bindings.map((given) =>
          given.kind === 'inline' ? { ...given, bytes: new Uint8Array(given.bytes) } : given,
        ),
      };

/** Uniforms too big for a parameter go to new memory, whose addresses are added to `owned`. */
export function prepare(stream: Stream, memory: Memory, work: CudaWork, owned: number[]): () => void {
  if (work.tag === 'clear') return () => memory.clear(startOf(work.range), work.range.size);
  if (work.tag === 'copy') return () => memory.copy(startOf(work.to), startOf(work.from), work.from.size);
  const { pipeline } = work;
  const bindings = work.bindings.map((given, position): Given => {
    if (given.kind !== 'inline' || pipeline.usual[position] === 'by-value') return given;
    const address = memory.allocate(given.bytes.length);
    owned.push(address);
    memory.writeSmall(address, given.bytes);
    return whole({ address, size: given.bytes.length });
  });
  const variant = pipeline.variant(bindings.map(specificOf), 'buffer' in work.workgroups);
  return () => launch(stream, variant, { ...work, bindings });
}

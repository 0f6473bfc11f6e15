/** Enqueues one dispatch. This is the hot path of a program with many small ones, so it allocates only for tensor maps. */
import type { Bound, BufferRange, TextureDescription, Workgroups } from '../../src/gpu/command.js';
import { filledSize, type DispatchWork, type Resources } from '../../src/gpu/executor/driver.js';
import type { Parameter, Passing } from '../ptx/parameters.js';
import type { Pipeline, Variant } from './pipeline.js';
import type { Stream } from './stream.js';

export interface CudaBuffer {
  readonly address: number;
  readonly size: number;
  /** Someone else allocated it, and frees it. */
  readonly adopted?: true;
}

export interface CudaResources extends Resources {
  readonly buffer: CudaBuffer;
  readonly texture: CudaBuffer & TextureDescription;
  readonly pipeline: Pipeline;
}

export type Dispatch = DispatchWork<CudaResources>;
export type Given = Bound<CudaBuffer, CudaResources['texture']>;

export const startOf = ({ buffer, offset }: BufferRange<CudaBuffer>): number => buffer.address + offset;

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
  if (extent !== undefined && lengthOf !== undefined)
    variant.words[extent.offset / 4 + slot] = lengthOf(filledSize(range));
}

function put(variant: Variant, passing: Passing, given: Given): void {
  const { value, address, extent } = passing;
  if (given.kind === 'range') putRange(variant, passing, 0, given);
  else if (given.kind === 'ranges')
    for (const [slot, range] of given.ranges.entries()) putRange(variant, passing, slot, range);
  else if (given.kind === 'inline' && value !== undefined)
    variant.bytes.set(
      given.bytes.length > value.size ? given.bytes.subarray(0, value.size) : given.bytes,
      value.offset,
    );
  else if (given.kind === 'texture' && extent !== undefined) {
    putAddress(variant, address, 0, given.texture.address);
    variant.words[extent.offset / 4] = given.texture.width;
    variant.words[extent.offset / 4 + 1] = given.texture.height;
    if (extent.size > 8)
      variant.words[extent.offset / 4 + 2] = (given.texture.depthOrArrayLayers ?? 1) * (given.texture.sampleCount ?? 1);
  }
}

/** Fills in the parameters, and gives the grid. */
function putAll(variant: Variant, { bindings, workgroups }: Dispatch): Workgroups {
  const { signature } = variant;
  for (let position = 0; position < bindings.length; position++)
    put(variant, signature.bindings[position] as Passing, bindings[position] as Given);
  variant.maps?.put(bindings, variant.bytes);
  const indirect = 'buffer' in workgroups;
  if (indirect) putAddress(variant, signature.counts, 0, startOf(workgroups));
  return indirect ? variant.resident : workgroups;
}

/** Answers with the driver's status. */
export function tryLaunch({ library, handle }: Stream, variant: Variant, work: Dispatch): number {
  const { dynamicBytes, pointers, size } = variant;
  const grid = putAll(variant, work);
  return library.raw.cuLaunchKernel(
    variant.function,
    grid[0],
    grid[1],
    grid[2],
    size[0],
    size[1],
    size[2],
    dynamicBytes,
    handle,
    pointers,
    null,
  );
}

export const launch = (stream: Stream, variant: Variant, work: Dispatch): void =>
  stream.library.check('cuLaunchKernel', tryLaunch(stream, variant, work));

/** A `CUlaunchAttribute` that allows programmatic stream serialization. */
const startsEarly = new Uint32Array(new ArrayBuffer(72));
startsEarly.set([6, 0, 1]);

/** Lets the kernel start before the last one has ended. */
export function launchEarly({ library, handle }: Stream, variant: Variant, work: Dispatch): void {
  const config = new ArrayBuffer(56);
  new Uint32Array(config).set([...putAll(variant, work), ...variant.size, variant.dynamicBytes]);
  new BigUint64Array(config, 32).set([handle, library.addressOf(startsEarly.buffer), 1n]);
  library.call('cuLaunchKernelEx', new Uint8Array(config), variant.function, variant.pointers, null);
}

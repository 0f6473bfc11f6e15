/** The tensor maps of a launch, which the driver encodes from the dispatch's own buffers and uniforms. */
import type { BufferRange } from '../../src/gpu/command.js';
import { filledSize } from '../../src/gpu/executor/driver.js';
import { type Arguments, halfSize, type Tensor, tensorAt, type TensorMap } from '../ptx/bulk/tensor-map.js';
import { type Parameter, tensorMapBytes } from '../ptx/parameters.js';
import type { CudaBuffer, Given } from './launch.js';
import type { Stream } from './stream.js';

/** Any 16-bit type will do, since a copy only moves bits. */
const [uint16, promoteTo128Bytes] = [1, 2];

export const argumentsOf = (bindings: readonly Given[]): Arguments => ({
  word(position, offset) {
    const given = bindings[position];
    if (given?.kind !== 'inline') return NaN;
    return new DataView(given.bytes.buffer, given.bytes.byteOffset).getUint32(offset, true);
  },
  size: (position) => filledSize(bindings[position] as BufferRange<CudaBuffer>),
});

export class TensorMaps {
  /** What each parameter holds, so that a dispatch like the last one needs no call. */
  private readonly encoded: string[] = [];
  private readonly scratch: Uint8Array;

  constructor(
    private readonly stream: Stream,
    private readonly maps: readonly TensorMap[],
    private readonly parameters: readonly Parameter[],
  ) {
    const memory = new ArrayBuffer(2 * tensorMapBytes);
    const misalignment = Number(stream.library.addressOf(memory) % BigInt(tensorMapBytes));
    this.scratch = new Uint8Array(memory, tensorMapBytes - misalignment, tensorMapBytes);
  }

  /** Writes the maps among a launch's parameters. TMA must be able to take every matrix. */
  put(bindings: readonly Given[], bytes: Uint8Array): void {
    const given = argumentsOf(bindings);
    for (const [slot, map] of this.maps.entries()) {
      const { start, extents, strides } = tensorAt(map, given) as Tensor;
      const { buffer, offset } = bindings[map.position] as BufferRange<CudaBuffer>;
      const address = buffer.address + offset + halfSize * start;
      const key = [address, extents, strides].join();
      if (this.encoded[slot] === key) continue;
      const ones = new Uint32Array(extents.length).fill(1);
      const rest = map.isEdge ? (extents[1] as number) % map.box.rows : 0;
      const box = ones.map((_, axis) => [map.box.columns, rest === 0 ? map.box.rows : rest][axis] ?? 1);
      this.stream.enter();
      this.stream.library.call(
        'cuTensorMapEncodeTiled',
        ...[this.scratch, uint16, extents.length, address],
        BigUint64Array.from(extents, BigInt),
        BigUint64Array.from(strides, (stride) => BigInt(halfSize * stride)),
        ...[box, ones, 0, Math.log2(map.box.columns / 8), promoteTo128Bytes, 0],
      );
      bytes.set(this.scratch, (this.parameters[slot] as Parameter).offset);
      this.encoded[slot] = key;
    }
  }
}

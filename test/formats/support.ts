/** Small writers of the formats, so that tests can make files that are right, or wrong in one chosen way. */
import fc from 'fast-check';
import { either as E, type taskEither as TE } from 'fp-ts';

export function seededRandom() {
  const numbers = fc.sample(fc.infiniteStream(fc.noBias(fc.nat(2 ** 30 - 1))), 1)[0]!;
  return () => numbers.next().value / 2 ** 30;
}

export function right<A>(result: E.Either<Error, A>): A {
  if (E.isLeft(result)) throw result.left;
  return result.right;
}

export const value = async <A>(task: TE.TaskEither<Error, A>) => right(await task());

export async function message(task: TE.TaskEither<Error, unknown>) {
  const result = await task();
  return E.isLeft(result) ? result.left.message : 'it succeeded';
}

export const u32 = (value: number) => Buffer.from(Uint32Array.of(value).buffer);
export const u64 = (value: number | bigint) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
export const text = (value: string) => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)]);
export const floats = (...values: number[]) => Buffer.from(Float32Array.from(values).buffer);

export function gguf({
  version = 3,
  metadata = [] as [key: string, type: number, ...value: Buffer[]][],
  tensors = [] as { name: string; dimensions: number[]; type: number; offset?: number }[],
  data = Buffer.alloc(0),
  alignment = 32,
}) {
  const header = Buffer.concat([
    ...[Buffer.from('GGUF'), u32(version), u64(tensors.length), u64(metadata.length)],
    ...metadata.flatMap(([key, type, ...value]) => [text(key), u32(type), ...value]),
    ...tensors.flatMap(({ name, dimensions, type, offset = 0 }) => [
      ...[text(name), u32(dimensions.length), ...dimensions.map(u64), u32(type), u64(offset)],
    ]),
  ]);
  return Buffer.concat([header, Buffer.alloc((alignment - (header.length % alignment)) % alignment), data]);
}

export const safetensors = (header: object, data: Buffer) => Buffer.concat([text(JSON.stringify(header)), data]);

export function npy(descr: string, shape: string, data: Uint8Array, { fortran = false, version = 1 } = {}) {
  const header = `{'descr': '${descr}', 'fortran_order': ${fortran ? 'True' : 'False'}, 'shape': ${shape}, }\n`;
  const length = u32(header.length).subarray(0, version === 1 ? 2 : 4);
  return Buffer.concat([Buffer.from('\x93NUMPY', 'latin1'), Buffer.of(version, 0), length, Buffer.from(header), data]);
}

/** One part of a split GGUF of `total` tensors. It holds at most one, of one value. */
export function ggufPart(part: number, count: number, total: number, held: Record<string, number>) {
  const u16 = (value: number) => u32(value).subarray(0, 2);
  return gguf({
    metadata: [
      ['split.no', 2, u16(part - 1)],
      ['split.count', 2, u16(count)],
      ['split.tensors.count', 5, u32(total)],
    ],
    tensors: Object.keys(held).map((name) => ({ name, dimensions: [1], type: 0 })),
    data: floats(...Object.values(held)),
  });
}

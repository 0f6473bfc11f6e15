import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Uint8ArrayReader, Uint8ArrayWriter, ZipWriter } from '@zip.js/zip.js/lib/zip-core-custom.js';
import { afterAll, describe, expect, test } from 'vitest';
import { encodeNpy, type FileInput, type OpenOptions, openTensors } from 'isokernel/formats';
import { floats, ggufPart, message, right, safetensors, value } from './support.js';

const folder = mkdtempSync(join(tmpdir(), 'isokernel-'));
afterAll(() => rmSync(folder, { recursive: true }));

function write(name: string, contents: Uint8Array | string) {
  writeFileSync(join(folder, name), contents);
  return join(folder, name);
}

async function contentsOf(input: FileInput, options?: OpenOptions) {
  const { tensors } = await value(openTensors(input, options));
  return Object.fromEntries(
    await Promise.all(tensors.map(async (each) => [each.name, [...(await value(each.values()))]])),
  );
}

describe('.npz', () => {
  const archive = (name: string) => readFileSync(new URL(`npz/${name}.npz`, import.meta.url));

  async function zip(members: Record<string, Uint8Array>) {
    const writer = new ZipWriter(new Uint8ArrayWriter(), { useWebWorkers: false, level: 0, zip64: true });
    for (const [name, bytes] of Object.entries(members)) await writer.add(name, new Uint8ArrayReader(bytes));
    return writer.close();
  }

  test.each(['stored', 'compressed'])("NumPy's %s archive gives each array that has numbers", async (name) => {
    const file = await value(openTensors(archive(name)));
    expect(file.format).toBe('npz');
    expect(right(file.tensor('w'))).toMatchObject({ type: 'F32', shape: [2, 3] });
    expect([...(await value(right(file.tensor('w')).values()))]).toEqual([1, 2, 3, 4, 5, 6]);
    expect([...(await value(right(file.tensor('größe/x')).values()))]).toEqual([0, 1, 2, 3, 4, 5]);
    expect(await message(right(file.tensor('labels')).values())).toMatch(/tensor "labels": its dtype is "<U3"/);
  });

  test("a long array is read by ranges, and what is read is the caller's own", async () => {
    const long = right((await value(openTensors(archive('compressed')))).tensor('long'));
    (await value(long.bytes())).fill(0);
    expect([...(await value(long.bytes({ offset: 4 * 299_998 })))]).toEqual([6, 0, 0, 0, 0, 0, 0, 0]);
    expect((await value(long.values('i32'))).every((each, at) => each === at % 7)).toBe(true);
  });

  test('opening reads little of a large archive', async () => {
    const bytes = await zip({ 'big.npy': encodeNpy(new Float32Array(2 ** 21)), '__MACOSX/._big.npy': floats(1) });
    let asked = 0;
    const read = async (at: number, length: number) => ((asked += length), bytes.slice(at, at + length));
    expect((await value(openTensors({ size: bytes.length, read }))).tensors).toMatchObject([{ name: 'big' }]);
    expect(asked).toBeLessThan(bytes.length / 3);
  });

  test('a key may look like a path', async () => {
    const keys = ['/dense/kernel', '../up', 'C:x'];
    const bytes = await zip(Object.fromEntries(keys.map((key) => [`${key}.npy`, encodeNpy(Float32Array.of(1))])));
    expect((await value(openTensors(bytes))).tensors.map(({ name }) => name)).toEqual(keys);
  });

  test('a changed value fails its CRC, at the start of an array and past it', async () => {
    for (const length of [2, 2 ** 17]) {
      const bytes = Buffer.from(await zip({ 'x.npy': encodeNpy(new Float32Array(length).fill(1234.5, -1)) }));
      bytes[bytes.indexOf(floats(1234.5))]! ^= 1;
      await expect(contentsOf(bytes)).rejects.toThrow(/damaged .npz file: "x.npy" cannot be unpacked .*CRC/);
    }
  });

  test('other archives are refused with their cause', async () => {
    const cases: [Uint8Array, RegExp][] = [
      [archive('compressed').subarray(0, -30), /truncated or damaged .npz file/],
      [await zip({ 'model/data.pkl': floats(1) }), /a PyTorch checkpoint, not an .npz/],
      [await zip({ 'x.npy': encodeNpy(new Float32Array(4)).subarray(0, -4) }), /has 140 bytes.* describes 144/],
      [await zip({ 'x.npy': floats(1, 2, 3, 4) }), /damaged .npy file/],
    ];
    for (const [bytes, expected] of cases) expect(await message(openTensors(bytes))).toMatch(expected);
  });
});

describe('a split GGUF', () => {
  const named = (stem: string, part: number) => `${stem}-0000${part}-of-00003.gguf`;
  const parts = [ggufPart(1, 3, 2, {}), ggufPart(2, 3, 2, { a: 1 }), ggufPart(3, 3, 2, { b: 2 })];
  const split = (stem: string, files: Uint8Array[]) => files.map((bytes, at) => write(named(stem, at + 1), bytes));

  test("opens whole from any part, with the first part's metadata", async () => {
    for (const path of split('whole', parts)) {
      expect(await contentsOf(path)).toEqual({ a: [1], b: [2] });
      expect((await value(openTensors(path))).metadata.get('split.no')).toBe(0);
    }
  });

  test('opens from picked files, or one part alone', async () => {
    const picked = parts.map((bytes, at) => new File([bytes], named('m', at + 1)));
    const beside = (name: string) => picked.find((file) => file.name === name);
    expect(await contentsOf(picked[0]!, { beside })).toEqual({ a: [1], b: [2] });
    expect(await contentsOf(write(named('lone', 2), parts[1]!), { alone: true })).toEqual({ a: [1] });
    const second = await value(openTensors(parts[1]!));
    expect(() => right(second.tensor('b'))).toThrow('It is part 2 of 3, opened without the others.');
  });

  test.each<[string, Uint8Array[], RegExp]>([
    ['missing', parts.slice(0, 2), /its part "missing-00003-of-00003.gguf": there is no such file/],
    ['cut', parts.with(2, parts[2]!.subarray(0, -1)), /its part "cut-00003-of-00003.gguf": it is truncated/],
    ['swapped', [parts[0]!, parts[2]!, parts[1]!], /"swapped-00002-of-00003.gguf" is not part 2 of 3/],
    ['foreign', parts.with(2, ggufPart(3, 3, 9, { b: 2 })), /is not part 3 of 3 of this model/],
    ['short', parts.with(2, ggufPart(3, 3, 2, {})), /hold 1 tensors, and split.tensors.count is 2/],
    ['twice', parts.with(2, ggufPart(3, 3, 2, { a: 2 })), /two tensors are named "a"/],
  ])('with a %s part is refused', async (stem, files, expected) => {
    expect(await message(openTensors(split(stem, files)[0]!))).toMatch(expected);
  });

  test('says what a renamed part must be called', async () => {
    expect(await message(openTensors(write('renamed.gguf', parts[0]!)))).toMatch(/must end in -00001-of-00003.gguf/);
  });
});

describe('sharded safetensors', () => {
  const scalar = (at: number) => ({ dtype: 'F32', shape: [1], data_offsets: [4 * at, 4 * at + 4] });
  write('1.safetensors', safetensors({ __metadata__: { format: 'pt' }, a: scalar(0), b: scalar(1) }, floats(1, -1)));
  write('2.safetensors', safetensors({ b: scalar(0), unlisted: scalar(1) }, floats(2, 3)));
  write('x.npy', encodeNpy(Float32Array.of(1)));
  const index = (map: object) => JSON.stringify({ metadata: { total_size: 8 }, weight_map: map }, null, 2);
  const text = index({ a: '1.safetensors', b: '2.safetensors' });

  test.each([
    ['plain', text],
    ['with a byte-order mark and CRLF', `\ufeff${text.replaceAll('\n', '\r\n')}`],
    ['in UTF-16', Buffer.from(`\ufeff${text}`, 'utf16le')],
    ['in big-endian UTF-16, after a comment', Buffer.from(`\ufeff// Mine\n${text}`, 'utf16le').swap16()],
    ['after blank lines', '\n'.repeat(30) + text],
  ])('opens by its index, %s', async (_, contents) => {
    const path = write('model.safetensors.index.json', contents);
    expect(await contentsOf(path)).toEqual({ a: [1], b: [2], unlisted: [3] });
    expect(Object.fromEntries((await value(openTensors(path))).metadata)).toEqual({ format: 'pt', total_size: 8 });
  });

  test.each([
    [index({ a: '3.safetensors' }), /its part "3.safetensors": there is no such file/],
    [index({ c: '1.safetensors' }), /puts "c" in "1.safetensors", which has no such tensor/],
    [index({ a: 'x.npy' }), /"x.npy": it is not a safetensors file/],
    [index({ a: 'bad.json' }), /"bad.json": it is not a safetensors file/],
    ...['../1.safetensors', 'a\\..\\..\\1', join(folder, '1.safetensors'), 'C:1', 7].map(
      (shard) => [index({ a: shard }), /names no file in the index's folder/] as const,
    ),
    ['{ "hidden_size": 64 }', /JSON with no weight_map/],
    ['{\n"weight_map": {', /bad.json: line 2: this is not JSON/],
  ])('bad index %# is refused with its cause', async (contents, expected) => {
    expect(await message(openTensors(write('bad.json', contents)))).toMatch(expected);
  });

  test('an index in memory asks for its shards', async () => {
    expect(await message(openTensors(Buffer.from(text)))).toMatch(/"1.safetensors" is needed too.*option beside/);
  });
});

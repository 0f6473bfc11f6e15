import { closeSync, ftruncateSync, mkdtempSync, openSync, readFileSync, rmSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { either as E } from 'fp-ts';
import { describe, expect, onTestFinished, test } from 'vitest';
import { encodeNpy, openTensors, type FileInput } from 'isokernel/formats';
import { dataPath, hasData } from '../support/data.js';
import { floats, gguf, message, npy, right, safetensors, text, u32, u64, value } from './support.js';

const only = async (input: FileInput, name?: string) => right((await value(openTensors(input))).tensor(name));
const valuesOf = async (input: FileInput, name?: string) => [...(await value((await only(input, name)).values()))];
const bytesOf = (array: ArrayBufferView) => new Uint8Array(array.buffer);

const weights = { name: 'w', dimensions: [3, 2], type: 0 };
const six = floats(1, 2, 3, 4, 5, 6);
const samples = {
  gguf: gguf({ metadata: [['names', 9, u32(8), u64(2), text('a'), text('b')]], tensors: [weights], data: six }),
  safetensors: safetensors({ w: { dtype: 'F32', shape: [2, 3], data_offsets: [0, 24] } }, six),
  npy: npy('<f4', '(2, 3)', six),
};

describe.runIf(hasData)('files written by others', () => {
  test.each([
    ['quant', 10],
    ['quant-more', 5],
  ])('every GGUF tensor type in %s decodes as llama.cpp does', async (set, types) => {
    const { tensors } = await value(openTensors(dataPath(set, 'all-types.gguf')));
    expect(new Set(tensors.map(({ type }) => type)).size).toBe(types);
    for (const tensor of tensors) {
      expect(tensor.shape).toEqual([28, 256]);
      const expected = readFileSync(dataPath(set, `${tensor.type}.f32`));
      expect(expected.equals(bytesOf(await value(tensor.values())))).toBe(true);
    }
  });

  test("a model's metadata and shapes", async () => {
    const file = await value(openTensors(dataPath('models', 'stories260K-Q4_0.gguf')));
    expect(file.metadata.get('general.architecture')).toBe('llama');
    expect(file.metadata.get('tokenizer.ggml.tokens')).toHaveLength(512);
    expect(right(file.tensor('blk.0.ffn_up.weight'))).toMatchObject({ type: 'Q4_0', shape: [172, 64] });
    expect(() => right(file.tensor('blk.3.ffn_upp.weight'))).toThrow(
      /It holds \d+: "blk.3.ffn_up.weight" \(Q4_0, 172x64\)/,
    );
  });

  test('a GGUF file with no tensors', async () => {
    const file = await value(openTensors(dataPath('files', 'ggml-vocab-phi-3.gguf')));
    expect(file.metadata.get('tokenizer.ggml.tokens')).toHaveLength(32064);
    expect(() => right(file.tensor('w'))).toThrow(/holds no tensors, only \d+ metadata entries/);
  });

  test('safetensors', async () => {
    const path = dataPath('files', 'phi-tiny-random.safetensors');
    const { tensors } = await value(openTensors(path));
    const parts = await Promise.all(tensors.map((tensor) => value(tensor.bytes())));
    const whole = readFileSync(path);
    expect(Buffer.concat(parts).equals(whole.subarray(8 + whole.readUInt32LE(0)))).toBe(true);
  });

  test('.npy versions 1 to 3', async () => {
    for (const version of [1, 2]) {
      const path = dataPath('files', `example-model-v${version}.npy`);
      expect(Buffer.from(await value((await only(path)).bytes()))).toEqual(readFileSync(path).subarray(128));
    }
    expect(await message(openTensors(dataPath('files', 'example-model-v3.npy')))).toMatch(/structured array/);
  });
});

describe.each(Object.entries(samples))('%s', (format, bytes) => {
  test('reads from a view, an ArrayBuffer and a Blob', async () => {
    const shifted = Buffer.concat([Buffer.alloc(3), bytes]).subarray(3);
    for (const input of [shifted, new Uint8Array(bytes).buffer, new Blob([bytes])]) {
      expect((await value(openTensors(input))).format).toBe(format);
      expect((await only(input)).shape).toEqual([2, 3]);
      expect(await valuesOf(input)).toEqual([1, 2, 3, 4, 5, 6]);
    }
  });

  test('reads a range, and no more than the tensor', async () => {
    const tensor = await only(bytes);
    expect(Buffer.from(await value(tensor.bytes({ offset: 8, length: 4 })))).toEqual(floats(3));
    expect(await message(tensor.bytes({ offset: 8, length: 20 }))).toMatch(/not within the 24/);
  });

  test('is refused when cut anywhere', async () => {
    for (let length = 9; length < bytes.length; length++) {
      expect(await message(openTensors(bytes.subarray(0, length)))).toMatch(/truncated/);
    }
  });

  test('with any bytes changed, is read or refused in our own words', async () => {
    const change = fc.tuple(fc.nat(bytes.length - 1), fc.nat(255));
    const property = fc.asyncProperty(fc.array(change, { minLength: 1, maxLength: 3 }), async (changes) => {
      const changed = Buffer.from(bytes);
      for (const [at, byte] of changes) changed[at] = byte;
      const file = await openTensors(changed)();
      const results = E.isLeft(file) ? [file] : await Promise.all(file.right.tensors.map((each) => each.values()()));
      for (const result of results) if (E.isLeft(result)) expect(result.left.cause).toBeUndefined();
    });
    await fc.assert(property, { numRuns: 1000 });
  });
});

describe('GGUF', () => {
  test('reads little of a 5 GB file, and reaches past 4 GiB', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'isokernel-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const offset = 5 * 2 ** 30;
    const header = gguf({
      tensors: [
        { name: 'big', dimensions: [offset / 4], type: 0 },
        { ...weights, offset },
      ],
    });
    const path = join(folder, 'sparse.gguf');
    const descriptor = openSync(path, 'w');
    writeSync(descriptor, header);
    ftruncateSync(descriptor, header.length + offset);
    writeSync(descriptor, six, 0, six.length, header.length + offset);
    closeSync(descriptor);
    expect(await valuesOf(path, 'w')).toEqual([1, 2, 3, 4, 5, 6]);

    let asked = 0;
    const read = async (at: number, length: number) => (
      (asked += length),
      Buffer.concat([header.subarray(at)], length)
    );
    await valuesOf({ size: header.length + offset + 24, read }, 'w');
    expect(asked).toBeLessThan(2 ** 16);
  });

  test('keeps 64-bit values, nested arrays, a byte-order mark and its alignment', async () => {
    const metadata: Parameters<typeof gguf>[0]['metadata'] = [
      ['general.alignment', 4, u32(256)],
      ['big', 10, u64(2n ** 63n)],
      ['nested', 9, u32(9), u64(1), u32(7), u64(2), Buffer.of(1, 0)],
      ['mark', 8, text('\ufeffä')],
    ];
    const bytes = gguf({ metadata, tensors: [weights], data: six, alignment: 256 });
    expect([...(await value(openTensors(bytes))).metadata.values()]).toEqual([
      256,
      2n ** 63n,
      [[true, false]],
      '\ufeffä',
    ]);
    expect(await valuesOf(bytes)).toEqual([1, 2, 3, 4, 5, 6]);
  });

  test('lists a tensor of a type that it cannot read, and names the type when asked for it', async () => {
    const bytes = gguf({ tensors: [{ name: 'q', dimensions: [256], type: 99 }, weights], data: six });
    expect(await message((await only(bytes, 'q')).values())).toMatch(/GGML type 99.*the file holds "w" \(F32, 2x3\)/);
  });

  // The sizes are those that llama.cpp 9222 gives for 256 elements.
  test.each([
    ['Q8_1', 9, 288],
    ['Q8_K', 15, 292],
    ['IQ2_XXS', 16, 66],
    ['IQ2_XS', 17, 74],
    ['IQ3_XXS', 18, 98],
    ['IQ1_S', 19, 50],
    ['IQ3_S', 21, 110],
    ['IQ2_S', 22, 82],
    ['IQ1_M', 29, 56],
    ['TQ1_0', 34, 54],
    ['TQ2_0', 35, 66],
    ['NVFP4', 40, 144],
    ['Q1_0', 41, 36],
  ])('gives the raw blocks of %s, and no values', async (type, id, size) => {
    const data = Buffer.from(Array.from({ length: 2 * size }, (_, at) => at));
    const bytes = gguf({ tensors: [{ name: 'q', dimensions: [256, 2], type: id }], data });
    const tensor = await only(bytes);
    expect([tensor.type, Buffer.from(await value(tensor.bytes()))]).toEqual([type, data]);
    expect(await message(tensor.values())).toMatch(`type ${type}, which isokernel cannot decode`);
    expect(await message(openTensors(bytes.subarray(0, -1)))).toMatch(/truncated/);
  });
});

describe('safetensors', () => {
  const everyByte = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
  const fileOf = (dtype: string) => safetensors({ w: { dtype, shape: [256], data_offsets: [0, 256] } }, everyByte);

  test('F8_E5M2 is the upper byte of an F16', async () => {
    const halves = bytesOf(Uint16Array.from(everyByte, (byte) => byte << 8));
    expect(await valuesOf(fileOf('F8_E5M2'))).toEqual(await valuesOf(npy('<f2', '(256,)', halves)));
  });

  test.each([
    ['F8_E4M3', { 1: 2 ** -9, 8: 2 ** -6, 0x39: 1.125, 0x7e: 448, 0x80: -0, 0xfe: -448 }, [0x7f, 0xff]],
    ['F8_E4M3FNUZ', { 1: 2 ** -10, 8: 2 ** -7, 0x41: 1.125, 0x7f: 240, 0xff: -240 }, [0x80]],
    ['F8_E5M2FNUZ', { 1: 2 ** -17, 4: 2 ** -15, 0x41: 1.25, 0x7f: 57344, 0xff: -57344 }, [0x80]],
    ['F8_E8M0', { 0: 2 ** -127, 127: 1, 254: 2 ** 127 }, [0xff]],
  ])('%s has its least, normal and greatest values, and its NaNs', async (dtype, known, nans) => {
    const values = await valuesOf(fileOf(dtype));
    expect({ ...values }).toMatchObject(known);
    expect([...everyByte].filter((byte) => !Number.isFinite(values[byte]))).toEqual(nans);
  });

  test('an unknown dtype has its bytes, and no values', async () => {
    const tensor = await only(fileOf('F4'));
    expect(Buffer.from(await value(tensor.bytes()))).toEqual(everyByte);
    expect(await message(tensor.values())).toMatch(/type F4, which isokernel cannot decode/);
  });
});

describe('.npy', () => {
  test.each([1, 2, 3])('version %i, big-endian, in Fortran order', async (version) => {
    const columns = Float64Array.from(
      { length: 24 },
      (_, at) => (at % 2) * 12 + (Math.floor(at / 2) % 3) * 4 + Math.floor(at / 6),
    );
    const bytes = npy('>f8', '(2, 3, 4)', Buffer.from(columns.buffer).swap64(), { fortran: true, version });
    expect(await valuesOf(bytes)).toEqual(Array.from({ length: 24 }, (_, at) => at));
  });

  test('scalars, empty arrays and big-endian rows', async () => {
    expect(await valuesOf(npy('<f4', '()', floats(7)))).toEqual([7]);
    expect(await valuesOf(npy('<f4', '(0, 3)', floats()))).toEqual([]);
    expect(await valuesOf(npy('>i2', '(2L, 2L)', Buffer.of(0, 1, 0, 2, 1, 0, 255, 255)))).toEqual([1, 2, 256, -1]);
  });

  test('converts a value only if it fits', async () => {
    const integers = await only(npy('<i8', '(2,)', bytesOf(BigInt64Array.of(-1n, 16777217n))));
    expect(await value(integers.values('i32'))).toEqual(Int32Array.of(-1, 16777217));
    expect(await message(integers.values('u32'))).toMatch(/is I64, and its element 0, -1, does not fit u32/);
    expect(await message(integers.values('f32'))).toMatch(/element 1, 16777217, does not fit f32/);
    const doubles = (...values: number[]) => npy('<f8', `(${values.length},)`, bytesOf(Float64Array.from(values)));
    expect(await valuesOf(doubles(0.1, -Infinity, NaN))).toEqual([Math.fround(0.1), -Infinity, NaN]);
    expect(await message((await only(doubles(1e39))).values())).toMatch(/is F64.*1e\+39, does not fit f32/);
    expect(await message((await only(doubles(0.5))).values('i32'))).toMatch(/0.5, does not fit i32/);
  });

  test("writes NumPy's own header", async () => {
    const bytes = Buffer.from(encodeNpy(Float32Array.of(0, 1, 2, 3, 4, 5, 6).subarray(1), [2, 3]));
    const header = "\x93NUMPY\x01\0v\0{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }".padEnd(127);
    expect(bytes).toEqual(Buffer.concat([Buffer.from(`${header}\n`, 'latin1'), six]));
    expect(await only(encodeNpy(Uint32Array.of(1)))).toMatchObject({ type: 'U32', shape: [1] });
    expect(() => encodeNpy(new Float32Array(5), [2, 3])).toThrow('5 values do not make an array of shape (2, 3)');
  });
});

const tensorAt = (begin: number, end: number) => ({ dtype: 'F32', shape: [4], data_offsets: [begin, end] });

test.each<[FileInput, RegExp]>([
  ['no/such.gguf', /^no\/such.gguf: there is no such file/],
  [tmpdir(), /a folder/],
  [Buffer.alloc(0), /empty/],
  [Buffer.from('version https://git-lfs.github.com/spec/v1'), /Git LFS pointer/],
  [Buffer.from('PK\x03\x04........'), /zip archive/],
  [Buffer.from('hello, world'), /not a GGUF, safetensors, .npy or .npz file. It starts with "hello, world"/],
  [gguf({ version: 1 }), /GGUF version 1/],
  [gguf({ version: 0x03000000 }), /big-endian/],
  [Buffer.concat([Buffer.from('GGUF'), u32(3), u64(2n ** 60n), u64(0)]), /claims 1152921504606846976 tensors/],
  [gguf({ metadata: [['key', 8, u64(2 ** 40)]] }), /"key" claims 1099511627776 bytes of text/],
  [gguf({ metadata: [['key', 9, u32(4), u64(2 ** 20)]] }), /"key" claims 1048576 elements/],
  [gguf({ metadata: [['key', 13, u32(0)]] }), /unknown value type 13/],
  [gguf({ metadata: [['general.alignment', 4, u32(0)]] }), /general.alignment is "0"/],
  [gguf({ tensors: [weights, weights], data: six }), /two tensors are named "w"/],
  [gguf({ tensors: [{ ...weights, type: 2 }], data: six }), /not whole blocks of 32/],
  [gguf({ tensors: [{ ...weights, dimensions: [2 ** 40, 2 ** 40] }] }), /impossibly large/],
  [
    gguf({ tensors: [weights, { ...weights, name: 'v', offset: 32 }], data: six }),
    /Only 1 of its 2 tensors are whole: "w"/,
  ],
  [Buffer.concat([u64(2n ** 62n), Buffer.from('{}')]), /header claims 4611686018427387904 bytes/],
  [text('{"w":'), /not valid JSON/],
  [safetensors({ w: tensorAt(0, 12) }, six), /needs 16 bytes, and its data_offsets span 12/],
  [safetensors({ w: tensorAt(0, 16), v: tensorAt(8, 24) }, six), /"w" and "v" overlap/],
  [npy('<c8', '(1,)', six), /dtype is "<c8"/],
  [npy('<f4', '(-1,)', six), /lacks a valid/],
  [npy('<f4', '(100000000000,)', six), /truncated/],
  [npy('<f4', '(1,)', six, { version: 4 }), /version 4/],
])('bad file %# is refused with its cause', async (input, expected) => {
  expect(await message(openTensors(input))).toMatch(expected);
});

import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { unpack } from 'isokernel';
import { decodeBlocks, encodeNpy, openTensors } from 'isokernel/formats';
import { check, tune } from 'isokernel/laws';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { InputError, orThrow } from '../../laws/target.js';
import type { Target, TargetOptions } from '../../cli/target.js';
import { filesOnDisk, shaderIn } from '../../laws/disk/case-files.js';
import { wgslCases } from '../../laws/case-file/family.js';
import { wgslTarget } from '../../cli/targets/wgsl.js';
import { gguf, ggufPart, npy, safetensors } from '../formats/support.js';
import { backends, gpus } from '../support/backends.js';
import { dataPath, hasData } from '../support/data.js';
import { deviceFor } from './support.js';

const folder = mkdtempSync(join(tmpdir(), 'isokernel-'));
afterAll(() => rmSync(folder, { recursive: true }));

function write(name: string, contents: string | Uint8Array) {
  writeFileSync(join(folder, name), contents);
  return join(folder, name);
}

const defaults: TargetOptions = { seed: 1, shape: {}, tiling: {}, define: [], include: [], sweep: [] };
const targetOf = (shader: string, json: unknown, options: Partial<TargetOptions> = {}) =>
  wgslTarget(write('shader.wgsl', shader), { ...defaults, case: write('case.json', JSON.stringify(json)), ...options });

const evaluator = deviceFor(backends[0]!);

async function run(shader: string, json: unknown, options?: Partial<TargetOptions>, context = evaluator()) {
  const target = await targetOf(shader, json, options);
  const { outputs } = await context
    .runPromise((device) => target.run(device))
    .catch((error) => Promise.reject(error.cause ?? error));
  const plain = (_: string, value: unknown) =>
    ArrayBuffer.isView(value)
      ? [...(value as Float32Array)]
      : typeof value === 'number' && !Number.isFinite(value)
        ? String(value)
        : value;
  return Object.fromEntries(
    Object.entries(outputs).map(([name, { type, bytes }]) => [
      name,
      JSON.parse(JSON.stringify(orThrow(unpack(type, bytes) as never), plain)),
    ]),
  );
}

async function verdicts(target: Pick<Target, 'subjects'>, on = gpus.slice(0, 0)) {
  const reports = [];
  for (const { family, tilings, own } of await target.subjects())
    reports.push(await check(family, { ...own, on: on.map(({ executor }) => executor()), tilings, seed: 1, cases: 2 }));
  const passing = reports.map(({ tilings }) =>
    tilings.filter(({ ok }) => ok).map(({ tiling, backend }) => `${Object.values(tiling).join()} ${backend}`),
  );
  return { passing, failures: reports.flatMap(({ failures }) => failures) };
}

const holding = (type: string) => `enable f16;
  struct P { n: u32, scale: f32, _pad: u32 } struct List { count: atomic<u32>, items: array<vec2f> }
  #define K 3
  override TILE = 4u; const AREA = 2 * K;
  @group(0) @binding(0) var<storage, read_write> données: ${type};
  @compute @workgroup_size(1) fn main() { _ = &données; }`;
const filled = async (type: string, value: unknown, options?: Partial<TargetOptions>) =>
  (await run(holding(type), { workgroups: [1], buffers: { données: value } }, options))['données'];

describe('buffers', () => {
  write('x.npy', encodeNpy(Float32Array.of(1, 2, 3, 4, 5, 6), [2, 3]));
  write('half.npy', encodeNpy(Float32Array.of(0.5, 1e6), [2]));
  write('take#2.npy', encodeNpy(Float32Array.of(7, 8)));
  write('renamed.bin', encodeNpy(Float32Array.of(7, 8)));
  write('4x3.npy', encodeNpy(new Float32Array(12), [4, 3]));
  write('2x4x3.npy', encodeNpy(new Float32Array(24), [2, 4, 3]));
  write('1x2x2.npy', encodeNpy(Float32Array.of(1, 2, 3, 4), [1, 2, 2]));
  write('doubles.npy', npy('<f8', '(2,)', new Uint8Array(16)));
  write('two.npz', readFileSync('test/formats/npz/compressed.npz'));
  for (const part of [1, 2]) write(`m-0000${part}-of-00002.gguf`, ggufPart(part, 2, 2, { [`t${part}`]: part }));
  write(
    'f8.safetensors',
    safetensors({ w: { dtype: 'F8_E4M3', shape: [4], data_offsets: [0, 4] } }, Buffer.of(0x38, 0x40, 0, 0)),
  );
  write('f8.safetensors.index.json', '{ "weight_map": { "w": "f8.safetensors" } }');
  write('ternary.gguf', gguf({ tensors: [{ name: 'q', dimensions: [256], type: 34 }], data: Buffer.alloc(54, 1) }));
  write('raw.bin', Uint8Array.of(1, 0, 0, 0, 2));

  test.each([
    ['array<i32>', [1, -2, 'TILE * K + AREA', '0x10'], [1, -2, 18, 16]],
    ['array<f16>', ['inf', '-inf', 'nan', 0.5], ['Infinity', '-Infinity', 'NaN', 0.5]],
    ['vec2u', ['bits:1', 'bits:-inf'], [0x3f800000, 0xff800000]],
    [
      'mat2x2f',
      [
        [1, 2],
        [3, 4],
      ],
      [
        [1, 2],
        [3, 4],
      ],
    ],
    ['P', { n: 3, scale: '1 / TILE' }, { n: 3, scale: 0.25, _pad: 0 }],
    ['P', undefined, { n: 0, scale: 0, _pad: 0 }],
    [
      'List',
      { count: 2, items: 'fill:2:1.5' },
      {
        count: 2,
        items: [
          [1.5, 1.5],
          [1.5, 1.5],
        ],
      },
    ],
    ['List', 'zeros:1', { count: 0, items: [[0, 0]] }],
    [
      'array<vec3f>',
      'zeros:ceil(K / 2)',
      [
        [0, 0, 0],
        [0, 0, 0],
      ],
    ],
    [
      'array<vec3f>',
      'file:x.npy',
      [
        [1, 2, 3],
        [4, 5, 6],
      ],
    ],
    ['array<u32, 6>', 'file:.\\x.npy', [1, 2, 3, 4, 5, 6]],
    ['array<u32>', 'bytes:raw.bin', [1, 2]],
    ['array<f32>', 'file:two.npz#w', [1, 2, 3, 4, 5, 6]],
    ['array<f32>', 'file:m-00001-of-00002.gguf#t2', [2]],
    ['array<f32>', 'file:f8.safetensors.index.json', [1, 2, 0, 0]],
    ['array<u32>', 'bytes:f8.safetensors.index.json', [0x4038]],
    ['array<u32>', 'file:ternary.gguf', [...Array(13).fill(0x01010101), 0x0101]],
    ['array<f32>', 'bytes:x.npy', [1, 2, 3, 4, 5, 6]],
    ['array<f32>', 'bytes:renamed.bin', [7, 8]],
    ['array<u32>', 'bytes:take#2.npy', [0x40e00000, 0x41000000]],
    ['array<f32>', 'file:take#2.npy', [7, 8]],
    ['array<f32>', 'file:take#2.npy#array', [7, 8]],
    ['array<vec4f>', 'file:1x2x2.npy', [[1, 2, 3, 4]]],
    ['array<mat4x3f>', 'file:2x4x3.npy', Array(2).fill(Array(4).fill([0, 0, 0]))],
    ['array<u32>', 'hex:ff000000 00010000', [255, 256]],
  ])('%s from %j', async (type, value, expected) => expect(await filled(type, value)).toEqual(expected));

  test('random values keep to their range, and to the seed', async () => {
    const floats: number[] = await filled('array<f32>', 'random:500');
    expect([Math.floor(Math.min(...floats)), Math.ceil(Math.max(...floats)), floats.length]).toEqual([-1, 1, 500]);
    expect(await filled('array<f32>', 'random:500')).toEqual(floats);
    expect(await filled('array<f32>', 'random:500', { seed: 2 })).not.toEqual(floats);
    expect(new Set(await filled('array<i32>', 'random:200:-1..K'))).toEqual(new Set([-1, 0, 1, 2, 3]));
    expect(await filled('P', { n: 'random:7..7', scale: 1 })).toMatchObject({ n: 7, scale: 1 });
    const words = Uint32Array.from(await filled('array<u32>', 'blocks:q4_0:96'));
    expect(words.length).toBe(Math.ceil((3 * 18) / 4));
    expect(decodeBlocks('Q4_0', new Uint8Array(words.buffer, 0, 54)).every((weight) => Math.abs(weight) <= 1)).toBe(
      true,
    );
  });

  test.runIf(hasData)('a quantised GGUF tensor is its blocks in words, and its values in floats', async () => {
    const path = dataPath('models', 'stories260K-Q8_0.gguf');
    const tensor = orThrow(orThrow(await openTensors(path)()).tensor('blk.0.attn_k.weight'));
    const form = `file:${path}#${tensor.name}`;
    expect(new Uint8Array(Uint32Array.from(await filled('array<u32>', form)).buffer)).toEqual(
      new Uint8Array(orThrow(await tensor.bytes()())),
    );
    expect(await filled('array<f32>', form)).toEqual([...orThrow(await tensor.values()())].map((value) => value + 0));
  });

  test.each([
    ['array<u32>', undefined, 'buffers.données: this is missing'],
    ['array<u32>', [1, -1], 'buffers.données[1]: expected u32, got -1'],
    ['array<u32>', [], 'cannot be empty'],
    ['array<vec2f>', [[1, 2], [3]], 'buffers.données[1]: expected vec2<f32>, as a list of 2, got [3]'],
    ['P', { n: 1 }, 'buffers.données.scale: expected f32, got nothing'],
    ['P', { n: 1, scael: 1 }, 'no member "scael"; the nearest is "scale"'],
    ['array<f32>', 'zeroes:4', 'the nearest is "zeros"'],
    ['array<f32>', 'zeros', 'needs a count'],
    ['array<f32>', 'zeros:K / 2', 'round it with ceil()'],
    ['array<f32>', 'zeros:N', '"N" is no define'],
    ['array<f32>', 'zeros:1e12', 'more than'],
    ['array<f32, 2>', 'zeros:3', 'has 2 elements, not 3'],
    ['array<u32>', 'random:4:-1..1', 'no range of u32'],
    ['array<u32>', 'blocks:Q4_0:33', 'not whole Q4_0 blocks'],
    ['array<vec4f>', 'file:x.npy', '6 values do not make up'],
    ['array<vec4f>', 'file:4x3.npy', '(F32, 4x3) do not match: each element of array<vec4<f32>> takes 4 values'],
    ['array<mat3x4f>', 'file:2x4x3.npy', 'takes 3x4 values'],
    ['mat3x4f', 'file:4x3.npy', 'takes 3x4 values'],
    ['array<vec3f>', 'bytes:4x3.npy', 'That counts padding'],
    ['array<f32>', 'bytes:doubles.npy', 'are not f32 values. "file:" converts them'],
    ['array<f32>', 'bytes:raw.bin', '5 bytes are not whole elements'],
    ['array<f16>', 'file:half.npy', '1000000, does not fit f16'],
    ['array<u32>', 'file:half.npy', '0.5, does not fit u32'],
    ['array<u32>', 'bytes:absent.bin', 'absent.bin'],
  ])('%s refuses %j', (type, value, message) => expect(filled(type, value)).rejects.toThrow(message));
});

const doubling = `
  #ifndef STEP
  #define STEP 1
  #endif
  override TILE = 2u;
  const_assert STEP < 3;
  @group(0) @binding(0) var<storage, read_write> src: array<f32>;
  @group(0) @binding(1) var<storage, read_write> dst: array<f32>;
  @group(0) @binding(2) var<uniform> tile: u32;
  @compute @workgroup_size(TILE) fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let i = (group.x * tile + local) * STEP;
    if i < arrayLength(&src) { dst[i] = src[i] * 2.0 / 3.0; }
  }`;
const doubled = { workgroups: ['ceil(3 / TILE)', 1, 1], buffers: { src: [3, 6, 9], dst: 'zeros:4', tile: 'TILE' } };

describe('case files', () => {
  test.each([
    [[], 'case.json:1: expected an object, got []'],
    [{ ...doubled, version: 2, novelty: 1 }, 'version: expected 1'],
    [{ ...doubled, workgroup: 1 }, 'no field "workgroup"; the nearest is "workgroups"'],
    [{ buffers: doubled.buffers }, 'workgroups: expected one to three counts, got nothing'],
    [{ ...doubled, workgroups: [1, -1] }, 'workgroups[1]: expected a whole number'],
    [
      { ...doubled, cases: [{}, { constants: { TILE: '8' } }] },
      'cases[1].constants.TILE: expected a number or a boolean, got "8"',
    ],
    [{ ...doubled, constants: { TILES: 8 } }, 'constants.TILES: there is no override "TILES"; the nearest is "TILE"'],
    [
      { ...doubled, buffers: { ...doubled.buffers, dts: [] } },
      'buffers.dts: there is no binding "dts"; the nearest is "dst"',
    ],
    [{ ...doubled, sweep: { STPE: [1] } }, 'the nearest is "STEP"'],
    [{ ...doubled, outputs: ['tile'] }, 'outputs.tile: tile is not something that the entry point can write'],
    [{ ...doubled, outputs: { dst: [[0, 5]] } }, "outputs.dst[0]: elements 0 to 5 are not among the buffer's 4"],
    [{ ...doubled, remarks: 1 }, 'no field "remarks"; there are only version, '],
    [{ ...doubled, accept: [{ kind: 'racy', line: 1 }] }, 'accept[0].kind: expected one of race, '],
    [{ ...doubled, accept: [{ kind: 'race' }] }, 'accept[0].line: expected a line, from 1, got nothing'],
    [{ ...doubled, nonFinite: { src: [0] } }, 'nonFinite.src: expected a list of "nan"'],
    [{ ...doubled, ulps: { tile: 1 } }, 'ulps.tile: tile is not something that the entry point can write'],
    [{ ...doubled, expect: { dst: [1] } }, 'expect.dst: expected 4 elements'],
  ])('refuses %j', async (json, message) => {
    const subjects = targetOf(doubling, json).then((target) => target.subjects());
    await expect(subjects).rejects.toThrow(message);
    await expect(subjects).rejects.toBeInstanceOf(InputError);
  });

  test('the file and each of its cases may have a description', async () => {
    const json = { ...doubled, description: 'All', cases: [{ description: 'First' }, { description: 'Second' }] };
    expect(await (await targetOf(doubling, json)).subjects()).toHaveLength(2);
  });

  test('a fault has its line, and a missing field that of the object around it', async () => {
    const refusal = (buffers: string) =>
      wgslCases(doubling, 'shader.wgsl', `{\n"workgroups": 1, // One\n"buffers": {\n${buffers}}}`);
    await expect(refusal('"dst": [0],\n"src": [1,\ntrue]')).rejects.toThrow(
      'case.json:6: buffers.src[1]: expected f32',
    );
    await expect(refusal('"dst": [0]')).rejects.toThrow('case.json:3: buffers.src: this is missing');
  });

  test('a long list of expected values is held to its tolerance at every element', async () => {
    // Long enough to be judged a block at a time.
    const length = 2 ** 18;
    const failuresWith = async (last: number) => {
      write('long.npy', encodeNpy(new Float32Array(length).fill(0.01).fill(2, 0, 1).fill(last, -1)));
      const buffers = { src: [3], dst: `zeros:${length}`, tile: 'TILE' };
      const json = { workgroups: 1, buffers, expect: { dst: 'file:long.npy' }, tolerance: { absolute: 0.02 } };
      return (await verdicts(await targetOf(doubling, json))).failures.map(({ message }) => message);
    };
    expect(await failuresWith(-0.015)).toEqual([]);
    expect(await failuresWith(0.03)).toEqual([expect.stringMatching(/dst\[262143\]/)]);
  });

  test('a long list allows for rounding, and has its first wrong element named and all of them counted', async () => {
    const length = 2 ** 18;
    const shader = `@group(0) @binding(0) var<storage, read_write> dst: array<f32>;
      @compute @workgroup_size(1) fn main() { dst[70000] = (dst[70000] + 100) - 100; }`;
    const failuresWith = async (...wrong: number[]) => {
      const values = new Float32Array(length).fill(0.3);
      for (const index of wrong) values[index] = 7;
      write('long.npy', encodeNpy(values));
      const json = { workgroups: 1, buffers: { dst: `fill:${length}:0.3` }, expect: { dst: 'file:long.npy' } };
      return (await verdicts(await targetOf(shader, json))).failures;
    };
    expect(await failuresWith()).toEqual([]);
    expect(await failuresWith(9000, 9001, 200000)).toMatchObject([
      { message: expect.stringMatching(/dst\[9000\] .* 7/), difference: { wrong: 3, of: length } },
    ]);
  });

  test('the command line wins over the case, and a case over the file', async () => {
    const json = { ...doubled, defines: { STEP: 2 }, cases: [{}, { name: 'other', buffers: { src: [0, 0, 3] } }] };
    expect(await run(doubling, json, { shape: { case: 1 } })).toEqual({ src: [3, 6, 9], dst: [2, 0, 6, 0] });
    expect((await run(doubling, json, { shape: { case: 1 }, define: ['STEP', 'TILE=1u'] }))['dst']).toEqual([
      2, 4, 6, 0,
    ]);
    expect((await run(doubling, json, { shape: { case: 'other' } }))['dst']).toEqual([0, 0, 2, 0]);
  });

  test('bytes of another encoding are harmless in a comment, and named in code', async () => {
    const latin = (text: string) => run(Buffer.from(`${doubling}\n${text}`, 'latin1') as never, doubled);
    expect((await latin('// größe'))['dst']).toEqual([2, 4, 6, 0]);
    await expect(latin('const größe = 1;')).rejects.toThrow(/shader.wgsl:14:9: .*not UTF-8/);
  });

  test('includes are found by -I, and UTF-16 is read', async () => {
    mkdirSync(join(folder, 'lib'));
    write('lib/body.wgsl', Buffer.from(`\uFEFF${doubling.replaceAll('\n', '\r\n')}`, 'utf16le'));
    expect((await run('#include "body.wgsl"', doubled, { include: [join(folder, 'lib')] }))['dst']).toEqual([
      2, 4, 6, 0,
    ]);
  });

  test('sweeps multiply, a buffer may follow them, and a const_assert rules tilings out', async () => {
    const { passing, failures } = await verdicts(
      await targetOf(doubling, doubled, { sweep: ['TILE=1,2', 'STEP=1,2,3'] }),
    );
    expect(passing[0]?.sort()).toEqual(['1,1 cpu', '2,1 cpu']);
    expect(failures.map(({ tiling }) => tiling['STEP'])).toEqual([2, 2]);
  });

  test.each([
    [{ outputs: { dst: [0, 3] } }, undefined],
    [{ outputs: ['dst'] }, /dst\[3\] was not written/],
    [{ expect: { dst: [2, 4, 6, null] } }, undefined],
    [{ expect: { dst: [2, 4.001, 6, 0] } }, /dst\[1\] is 4/],
    [{ expect: { dst: [2, 4.001, 6, 0] }, tolerance: { relative: 1e-3 } }, undefined],
    [{ expect: { dst: 'file:y.npy' } }, /dst\[2\] is 6/],
  ])('checks %j', async (more, message) => {
    write('y.npy', encodeNpy(Float32Array.of(2, 4, 7, 0), [4]));
    const { failures } = await verdicts(await targetOf(doubling, { ...doubled, ...more }));
    expect(failures.map((failure) => failure.message)).toEqual(
      message === undefined ? [] : [expect.stringMatching(message)],
    );
  });

  test('a writable buffer that follows the sweep is named as not compared', async () => {
    const json = { ...doubled, buffers: { ...doubled.buffers, dst: 'zeros:4 * TILE' }, sweep: { TILE: [1, 2] } };
    const [subject] = await (await targetOf(doubling, json)).subjects();
    expect(subject?.unchecked).toEqual([expect.stringMatching(/^dst depends on the sweep/)]);
  });

  test('tune times the tilings that pass', async () => {
    const [subject] = await (await targetOf(doubling, doubled, { sweep: ['TILE=1,2', 'STEP=1,2'] })).subjects();
    const { timings } = await tune(subject!.family, {
      on: gpus.map(({ executor }) => executor()),
      seed: 1,
      // The rounds end long before this, so a busy machine leaves none untimed.
      seconds: 600,
    });
    expect(new Set(timings.map(({ tiling }) => Object.values(tiling).join()))).toEqual(new Set(['1,1', '2,1']));
  });
});

describe('what a case asks of a check', () => {
  const shaderOf = (size: number, body: string) => `
    @group(0) @binding(0) var<storage, read> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @group(0) @binding(2) var<storage, read_write> turn: atomic<u32>;
    @compute @workgroup_size(${size}) fn main(@builtin(global_invocation_id) id: vec3u) {
      ${body}
    }`;
  const buffers = { x: 'random:64:1..2', y: 'zeros:1' };
  const sum = 'var sum = 0.0; for (var i = 0u; i < arrayLength(&x); i++) { sum += x[i]; } y[0] = sum;';
  const faults = async (shader: string, more: object) =>
    (await verdicts(await targetOf(shader, { workgroups: 1, buffers, ...more }))).failures.map(
      ({ message }) => message,
    );

  test('a finding is accepted by its kind and its line', async () => {
    const stray = shaderOf(1, 'y[0] = x[0]; y[id.x + 1u] = 0.0;');
    expect(await faults(stray, { accept: [{ kind: 'out-of-bounds', line: 5 }] })).toHaveLength(1);
    expect(await faults(stray, { accept: [{ kind: 'out-of-bounds', line: 6 }] })).toEqual([]);
  });

  test('infinities are drawn on request', async () => {
    const shader = shaderOf(1, sum.replace('+= x[i]', '+= x[i] * 0.0 + 1.0'));
    expect(await faults(shader, {})).toEqual([]);
    expect(await faults(shader, { nonFinite: { x: ['-inf'] } })).toEqual([expect.stringMatching(/non-finite/)]);
  });

  test('ulps ask for more than a plain sum gives', async () => {
    const json = { buffers: { ...buffers, x: [1, ...Array(32).fill(2 ** -24)] }, expect: { y: [1 + 2 ** -19] } };
    expect(await faults(shaderOf(1, sum), json)).toEqual([]);
    expect(await faults(shaderOf(1, sum), { ...json, ulps: { y: 2 } })).toEqual([expect.stringMatching(/y\[0\] is 1/)]);
  });

  test('workgroups may wait for one another only if the case says so', async () => {
    const chain = shaderOf(1, 'while atomicLoad(&turn) != id.x {} y[id.x] = x[0]; atomicStore(&turn, id.x + 1);');
    const json = { workgroups: 4, buffers: { ...buffers, y: 'zeros:4' } };
    expect(await faults(chain, json)).toEqual([expect.stringMatching(/spin-wait/)]);
    expect(await faults(chain, { ...json, waitsOnWorkgroups: true })).toEqual([]);
  });

  test('a shader that writes nothing does not hold', async () => {
    expect(await faults(shaderOf(1, 'if id.x > 0 { y[0] = x[0]; }'), {})).toHaveLength(1);
  });
});

describe.each(backends)('on $name', (backend) => {
  const context = deviceFor(backend);
  test('textures and samplers', async () => {
    const shader = `
      @group(0) @binding(0) var picture: texture_2d<f32>;
      @group(0) @binding(1) var wrapped: sampler;
      @group(0) @binding(2) var result: texture_storage_2d<rgba8uint, write>;
      @compute @workgroup_size(1) fn main() {
        textureStore(result, vec2(0, 1), vec4u(textureSampleLevel(picture, wrapped, vec2(1.25, 0.5), 0) * 9.5));
      }`;
    const picture = {
      width: 2,
      height: 1,
      texels: [
        [1, 0, 1, 0],
        [0, 0, 0, 0],
      ],
    };
    const json = {
      workgroups: 1,
      buffers: { picture, wrapped: { address: 'repeat' }, result: { width: 1, height: 2 } },
    };
    expect(await run(shader, json, {}, context())).toEqual({ result: [0, 0, 0, 0, 9, 0, 9, 0] });
  });

  test('a volume, a comparison sampler and an immediate', async () => {
    const shader = `
      @group(0) @binding(0) var shadows: texture_depth_2d_array;
      @group(0) @binding(1) var nearer: sampler_comparison;
      @group(0) @binding(2) var lit: texture_storage_3d<r32float, write>;
      var<immediate> depth: f32;
      @compute @workgroup_size(1, 1, 2) fn main(@builtin(global_invocation_id) id: vec3u) {
        textureStore(lit, id, vec4(textureSampleCompareLevel(shadows, nearer, vec2(0.5), id.z, depth)));
      }`;
    const layers = { width: 1, height: 1, depthOrArrayLayers: 2 };
    const buffers = {
      shadows: { ...layers, texels: [0.25, 0.75] },
      nearer: { compare: 'less' },
      lit: layers,
      depth: 0.5,
    };
    const running = (given: object) => run(shader, { workgroups: 1, buffers: { ...buffers, ...given } }, {}, context());
    // CUDA refuses the shader itself, whatever is bound to it.
    if (context().device.handle.backend === 'cuda')
      return expect(running({})).rejects.toThrow(/CUDA cannot sample with a comparison sampler/);
    expect(await running({})).toEqual({ lit: [0, 1] });
    await expect(running({ nearer: {} })).rejects.toThrow(/nearer.*needs a comparison sampler/);
    await expect(running({ lit: { ...layers, mipLevelCount: 2 } })).rejects.toThrow(/lit.*needs one mip level/);
  });
});

test.runIf(hasData)('a real matmul, unedited, passes at TILE_M=4 and is exposed at 2 and 8', async () => {
  const [shader, caseFile] = [dataPath('../reference/matmul.wgsl'), 'test/reader/include/matmul.json'];
  const json = shaderIn(caseFile);
  // The command line's own loader of modules needs the built package.
  const files = { ...filesOnDisk(caseFile, []), module: () => import('./include/product.mjs') };
  const { passing, failures } = await verdicts(
    { subjects: () => wgslCases(shaderIn(shader), shader, json, { files }) },
    gpus,
  );
  const everywhere = ['cpu', ...gpus.map(({ name }) => name)].map((name) => `4 ${name}`);
  expect(passing).toEqual([everywhere, everywhere]);
  const exposed = [
    [2, expect.stringMatching(/matmul\.wgsl:\d+:\d+: race/)],
    [8, expect.stringMatching(/was not written/)],
  ];
  expect(failures.map(({ tiling, message }) => [tiling['TILE_M'], message])).toEqual([...exposed, ...exposed]);
});

test('a misspelt --entry is bad usage, and a misspelt -D is noted', async () => {
  await expect(run(doubling, doubled, { entry: 'mian' })).rejects.toThrow(/^In .*the nearest is "main"/);
  const stderr = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  await run(doubling, doubled, { define: ['STPE=2'] });
  await (await targetOf(doubling, doubled, { define: ['TLIE=2'] })).subjects();
  expect(stderr).toHaveBeenCalledWith(expect.stringMatching(/Defining TLIE changes nothing/));
  expect(stderr).toHaveBeenCalledWith(expect.stringMatching(/Defining STPE changes nothing.*the nearest is "STEP"/));
  stderr.mockRestore();
});

test('the command line exposes the trap of the example', async () => {
  const example = 'examples/wgsl/column-sums';
  const args = [
    '--import',
    'tsx',
    'cli/main.ts',
    'check',
    `${example}.wgsl`,
    '--case',
    `${example}.json`,
    '--sweep',
    'TILE=4,8',
    '--cases=2',
    '--on',
    'cpu',
    '--json',
  ];
  const [status, report] = await new Promise<unknown[]>((done) =>
    execFile(process.execPath, args, (error, stdout) => done([error?.code, JSON.parse(stdout)])),
  );
  expect(status).toBe(1);
  expect(report).toMatchObject({
    tilings: [
      { tiling: { TILE: 4 }, ok: true },
      { tiling: { TILE: 8 }, ok: false },
    ],
    findings: [{ kind: 'unwritten' }],
  });
});

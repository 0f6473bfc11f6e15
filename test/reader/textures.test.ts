/** Textures of every shape: each GPU is held to the evaluator, within its bounds, on the user's text and on our print of it. */
import { array, Gpu, kernelCodec, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { readWgsl } from 'isokernel/formats';
import { describe, expect, test } from 'vitest';
import { evaluateBounded } from '../../interpreters/cpu/bounded.js';
import { encodeChannel } from '../../interpreters/cpu/compile/memory/texels.js';
import { textureBytes, textureFormats } from '../../src/ir/operations/texture.js';
import { backends, gpus } from '../support/backends.js';
import { deviceFor } from './support.js';

const lanes = 48;

const seeded = (state: number) => () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;

/** `p` is a point in [-1, 2), `d` a direction, `n` a small count, and `i` the invocation. */
const shaderFor = (type: string, expression: string) =>
  readWgsl(`
    @group(0) @binding(0) var<storage, read_write> out: array<vec4f>;
    @group(0) @binding(1) var<storage> points: array<vec4f>;
    @group(0) @binding(2) var t: ${type};
    @group(0) @binding(3) var s: sampler${expression.includes('Compare') ? '_comparison' : ''};
    @compute @workgroup_size(${lanes}) fn main(@builtin(local_invocation_index) i: u32) {
      let r = points[i]; let p = r * 3 - 1; let d = r.xyz - 0.5; let n = i32(i % 6) - 1;
      out[i] = vec4f(${expression});
    }`);

function texelsFor(description) {
  const [layout, random] = [textureFormats[description.format], seeded(7)];
  const view = new DataView(new ArrayBuffer(textureBytes(description)));
  const scale = layout.encoding.endsWith('int') ? 100 : 1;
  const shift = layout.encoding.startsWith('s') ? 0.5 : 0;
  for (let offset = 0; offset < view.byteLength; offset += layout.bytes)
    encodeChannel(layout, view, offset, (random() - shift) * scale);
  return new Uint8Array(view.buffer);
}

const points = Float32Array.from({ length: 4 * lanes }, seeded(3));

const plain = { width: 5, height: 3, format: 'rgba32float' };
const layered = { ...plain, depthOrArrayLayers: 3 };
const volume = { ...layered, dimension: '3d' };
const line = { ...plain, height: 1, dimension: '1d' };
const mipped = { width: 9, height: 6, format: 'rgba16float', mipLevelCount: 4 };
const cube = { width: 8, height: 8, format: 'rgba32float', depthOrArrayLayers: 6 };
const depths = { ...plain, format: 'depth32float' };
const nearest = { filter: 'nearest', address: 'repeat' };
const linear = { filter: 'linear', address: 'mirror-repeat', addressModeV: 'clamp-to-edge', addressModeW: 'repeat' };
const trilinear = { ...linear, mipmapFilter: 'linear' };
const less = { ...linear, compare: 'less' };

/** The type, the expression, the texture, the sampler, and what CUDA says that it lacks. */
type Row = [string, string, object, object?, RegExp?];

const rows: Row[] = [
  ['1d<f32>', 'textureLoad(t, i % 5, 0) + f32(textureDimensions(t))', line],
  ['1d<f32>', 'textureSampleLevel(t, s, p.x, 0)', line, linear],
  ['2d<f32>', 'textureSampleLevel(t, s, p.xy, 0, vec2(-8, 7))', plain, linear],
  ['2d<f32>', 'textureSampleBaseClampToEdge(t, s, p.xy)', plain, linear],
  ['2d<f32>', 'textureGather(2, t, s, p.xy, vec2(1, -2))', plain, linear],
  ['2d_array<i32>', 'textureGather(1u, t, s, p.xy, n)', { ...layered, format: 'rgba16sint' }, nearest],
  ['2d_array<f32>', 'textureLoad(t, vec2(i % 5, i % 3), i / 16, 0) + f32(textureNumLayers(t))', layered],
  ['2d_array<f32>', 'textureSampleLevel(t, s, p.xy, n, 0)', { ...layered, format: 'rgba8unorm' }, linear],
  [
    '3d<u32>',
    'textureLoad(t, vec3(i % 5, i % 3, i / 16), 0) + textureDimensions(t).xyzz',
    { ...volume, format: 'rg32uint' },
  ],
  ['3d<f32>', 'textureSampleLevel(t, s, p.xyz, 0, vec3(1, 2, -3))', volume, linear],
  ['storage_3d<rgba32float, read>', 'textureLoad(t, vec3(i % 5, i % 3, i / 16))', volume],
  [
    'multisampled_2d<f32>',
    'textureLoad(t, vec2(i % 5, i % 3), i % 4) + f32(textureNumSamples(t))',
    { ...plain, format: 'rgba16float', sampleCount: 4 },
  ],
  ['depth_multisampled_2d', 'textureLoad(t, vec2(i % 5, i % 3), i % 4)', { ...depths, sampleCount: 4 }],
  [
    'depth_2d_array',
    'textureLoad(t, vec2(i % 5, i % 3), i / 16, 0), textureSampleLevel(t, s, p.xy, n, 0), 0, 0',
    { ...depths, depthOrArrayLayers: 3 },
    nearest,
  ],
  ['depth_2d', 'textureGather(t, s, p.xy)', depths, nearest],
  ['depth_2d', 'textureSampleCompareLevel(t, s, p.xy, r.w, vec2(1, 0))', depths, less, /comparison/],
  [
    'depth_2d',
    'textureGatherCompare(t, s, p.xy, r.w)',
    { ...plain, format: 'depth16unorm' },
    { ...less, compare: 'greater-equal' },
    /depth16unorm/,
  ],
  ['depth_2d', 'textureSampleLevel(t, s, p.xy, n)', { ...mipped, format: 'depth32float' }, nearest, /mip levels/],
  ['depth_cube', 'textureSampleCompareLevel(t, s, d, r.w)', { ...cube, format: 'depth32float' }, less, /cube/],
  [
    '2d<f32>',
    'textureLoad(t, vec2(i) % textureDimensions(t, i % 4), i % 4) + f32(textureNumLevels(t))',
    mipped,
    nearest,
    /mip levels/,
  ],
  ['2d<f32>', 'textureSampleLevel(t, s, p.xy, p.w * 2)', mipped, trilinear, /mip levels/],
  [
    '2d<f32>',
    'textureSampleLevel(t, s, p.xy, p.w * 2)',
    mipped,
    { ...linear, minFilter: 'nearest', lodMaxClamp: 2 },
    /mip levels/,
  ],
  ['2d<f32>', 'textureSampleLevel(t, s, p.xy, p.w)', plain, { ...linear, minFilter: 'nearest' }, /minFilter/],
  ['2d<f32>', 'textureSampleGrad(t, s, p.xy, vec2(exp2(f32(n)) / 12, 0), vec2(0, 0.01))', mipped, linear, /mip levels/],
  ['3d<f32>', 'textureSampleLevel(t, s, p.xyz, f32(n))', { ...volume, mipLevelCount: 3 }, trilinear, /mip levels/],
  ['cube<f32>', 'textureSampleLevel(t, s, d, 0)', cube, nearest, /cube/],
  [
    'cube<f32>',
    'textureSampleLevel(t, s, vec3(0.99 * r.x - 0.49, 0.5, 0.49 * sign(d.y)).yxz, 0)',
    cube,
    linear,
    /cube/,
  ],
  ['cube<f32>', 'textureGather(0, t, s, d)', cube, linear, /cube/],
  [
    'cube_array<f32>',
    'textureSampleLevel(t, s, d, n, f32(i % 2)) + f32(textureNumLayers(t))',
    { ...cube, depthOrArrayLayers: 12, mipLevelCount: 2 },
    linear,
    /mip levels/,
  ],
  ...['r8unorm', 'rg8snorm', 'r16float', 'bgra8unorm', 'rgba8unorm-srgb', 'bgra8unorm-srgb'].map((format): Row => [
    '2d<f32>',
    'textureLoad(t, vec2(i % 5, i % 3), 0) + textureSampleLevel(t, s, p.xy, 0)',
    { ...plain, format },
    linear,
    /the format/,
  ]),
];

/** The index and the value of results that an H100 gave, far from the evaluator's because it rounds each texel's weight. */
const onH100: Record<string, [number, number]> = {
  'textureSampleLevel(t, s, p.xyz, 0, vec3(1, 2, -3))': [100, 0.4392380714416504],
  'textureSampleCompareLevel(t, s, p.xy, r.w, vec2(1, 0))': [84, 0.50390625],
  'textureSampleLevel(t, s, vec3(0.99 * r.x - 0.49, 0.5, 0.49 * sign(d.y)).yxz, 0)': [117, 0.374765545129776],
};

describe.each(gpus)('on $name', (backend) => {
  const context = deviceFor(backend);

  test.each(rows.map((row) => [row[0], row[1], row] as const))('texture_%s: %s', async (type, expression, row) => {
    const [, , description, sampler = nearest, lacking] = row;
    const source = shaderFor(`texture_${type}`, expression);
    expect(source.reading.left).toBeUndefined();
    const kernel = kernelCodec.decode(JSON.parse(JSON.stringify(kernelCodec.encode(source.reading.right)))).right;
    const bytes = texelsFor(description);
    const bindings = [new Uint8Array(16 * lanes), new Uint8Array(points.buffer)].map((bytes) => ({ bytes }));
    const { outputs, findings } = evaluateBounded({
      kernel,
      workgroups: [1, 1, 1],
      bindings: [...bindings, { ...description, bytes }, sampler],
    });
    expect(findings).toEqual([]);
    const expected = [...new Float32Array(outputs[0].bytes.buffer)];
    const radii = expected.map((_, i) => outputs[0].radiusAt(4 * i));
    expect(radii.filter((radius) => radius < 0.1).length).toBeGreaterThan(0.7 * radii.length);
    const [index, seen] = onH100[expression] ?? [0, expected[0]];
    expect(Math.abs(seen - expected[index])).toBeLessThanOrEqual(radii[index]);

    const running = context().runPromise(function* (device) {
      const t = yield* device.texture(description);
      yield* t.writeBytes(bytes);
      expect(yield* t.readBytes()).toEqual(bytes);
      const inputs = yield* device.fromBytes(array('vec4<f32>'), points);
      const results = [];
      for (const each of [source, kernel]) {
        const out = yield* device.zeros(array('vec4<f32>'), lanes);
        yield* device.dispatch(each, [out, inputs, t, sampler].slice(0, source.bindings.length), { workgroups: 1 });
        results.push(new Float32Array((yield* out.readBytes()).buffer));
      }
      return results;
    });
    if (backend.name === 'cuda' && lacking !== undefined) return expect(running).rejects.toThrow(lacking);
    for (const got of await running)
      expect(
        expected
          .flatMap((value, i) =>
            Math.abs(got[i] - value) <= radii[i] ? [] : [`${i}: ${got[i]}, not ${value} ± ${radii[i]}`],
          )
          .slice(0, 4),
      ).toEqual([]);
  });
});

describe.each(backends)('on $name', (backend) => {
  const context = deviceFor(backend);

  test.each([
    ['1d', 'id.x', { dimension: '1d', height: 1 }, [0, 1]],
    ['2d_array', 'id.xy, id.z', { height: 2, depthOrArrayLayers: 2 }, [0, 1, 10, 11, 100, 101, 110, 111]],
    ['3d', 'id', { dimension: '3d', height: 1, depthOrArrayLayers: 2 }, [0, 1, 100, 101]],
  ])('stores to a %s texture go plane by plane, with an immediate', async (type, position, shape, expected) => {
    const source = readWgsl(`
      struct Scales { x: u32, yz: vec2u }
      var<immediate> scales: Scales;
      @group(0) @binding(0) var t: texture_storage_${type}<r32uint, write>;
      fn scale(p: ptr<immediate, Scales>) -> vec3u { return vec3(p.x, p.yz); }
      @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
        textureStore(t, ${position}, vec4(dot(id, scale(&scales))));
      }`);
    const bytes = await context().runPromise(function* (device) {
      const t = yield* device.texture({ width: 2, format: 'r32uint', ...shape });
      const workgroups = [2, shape.height, shape.depthOrArrayLayers ?? 1];
      yield* device.dispatch(source, { t, scales: { x: 1, yz: [10, 100] } }, { workgroups });
      return yield* t.readBytes();
    });
    expect([...new Uint32Array(bytes.buffer)]).toEqual(expected);
  });

  test('a write-only texture may be bound for its size alone', async () => {
    const source = readWgsl(`
      @group(0) @binding(0) var t: texture_storage_2d<r32uint, write>;
      @group(0) @binding(1) var<storage, read_write> out: array<u32>;
      @compute @workgroup_size(1) fn main() { out[0] = textureDimensions(t).x; }`);
    const kernel = kernelCodec.decode(kernelCodec.encode(source.reading.right)).right;
    const width = await context().runPromise(function* (device) {
      const t = yield* device.texture({ width: 3, height: 1, format: 'r32uint' });
      const out = yield* device.zeros(array('u32'), 1);
      yield* device.dispatch(kernel, { t, out }, { workgroups: 1 });
      return yield* out.read();
    });
    expect([...width]).toEqual([3]);
  });
});

describe.each(backends.filter(({ name }) => name !== 'cuda'))('on $name', (backend) => {
  const context = deviceFor(backend);
  const halve = readWgsl(`
    @group(0) @binding(0) var fine: texture_2d<u32>;
    @group(0) @binding(1) var coarse: texture_storage_2d<r32uint, write>;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
      textureStore(coarse, id.xy, textureLoad(fine, 2 * id.xy, 0) + textureLoad(fine, 2 * id.xy + vec2(1, 0), 0));
    }`);
  const pyramid = (choose) =>
    context().runPromise(function* (device) {
      const texture = yield* device.texture({ width: 4, height: 1, format: 'r32uint', mipLevelCount: 3 });
      yield* texture.writeBytes(Uint32Array.of(1, 2, 3, 4, 0, 0, 0));
      for (const level of [0, 1]) yield* device.dispatch(halve, choose(texture, level), { workgroups: 2 >> level });
      return [...new Uint32Array((yield* texture.readBytes()).buffer)];
    });

  test('each mip level is made from the one before', async () => {
    expect(await pyramid((t, level) => [t.level(level), t.level(level + 1)])).toEqual([1, 2, 3, 4, 3, 7, 10]);
    await expect(pyramid((t) => [t, t.level(1)])).rejects.toThrow(/written as "coarse" and read as "fine"/);
    await expect(pyramid((t) => [t.level(1), t.level(1)])).rejects.toThrow(/written as "coarse"/);
    await expect(pyramid((t) => [t.level(0), t])).rejects.toThrow(/needs one mip level/);
    await expect(pyramid((t) => [t.level(0), t.level(3)])).rejects.toThrow(/from 0 to 2, and got 3/);
  });
});

async function onEvaluator(type: string, expression: string, description: object, s: object = nearest) {
  const findings = [];
  const program = Gpu.withDevice(function* (device) {
    const [out, points] = [
      yield* device.zeros(array('vec4<f32>'), lanes),
      yield* device.zeros(array('vec4<f32>'), lanes),
    ];
    const t = yield* device.texture(description);
    yield* device.dispatch(shaderFor(`texture_${type}`, expression), { out, points, t, s }, { workgroups: 1 });
  });
  await runPromise(cpu({ onFinding: (finding) => findings.push(finding) }), program);
  return findings;
}

test.each([
  ['1d<f32>', 'textureLoad(t, 5, 0)', line, '(5) is outside its 5 texels'],
  ['3d<f32>', 'textureLoad(t, vec3(0, 0, 3), 0)', volume, '(0, 0, 3) is outside its 5 by 3 by 3 texels'],
  ['2d_array<f32>', 'textureLoad(t, vec2(0), -1, 0)', layered, 'layer -1 is outside its 3 layers'],
  ['2d<f32>', 'textureLoad(t, vec2(0), 1)', plain, 'mip level 1 is outside its 1 mip level'],
  ['2d<f32>', 'textureLoad(t, vec2(4, 0), 1)', mipped, '(4, 0) is outside its 4 by 3 texels at mip level 1'],
  ['2d<f32>', 'textureDimensions(t, 4).xyxy', mipped, 'mip level 4 is outside its 4 mip levels'],
  [
    'depth_multisampled_2d',
    'textureLoad(t, vec2(0), 4)',
    { ...depths, sampleCount: 4 },
    'sample 4 is outside its 4 samples',
  ],
])('out of bounds in a texture_%s: %s', async (type, expression, description, message) => {
  expect(await onEvaluator(type, expression, description)).toMatchObject([
    { kind: 'out-of-bounds', buffer: 't', message: expect.stringContaining(message) },
  ]);
  expect(await onEvaluator(type, `select(vec4f(${expression}), vec4f(), i < 99)`, description)).toEqual([]);
});

test.each([
  ['2d<f32>', layered, nearest, /depthOrArrayLayers is 1, and got 3/],
  ['2d<f32>', volume, nearest, /dimension is 2d, and got a 3d/],
  ['2d<f32>', { ...plain, format: 'r32float', sampleCount: 4 }, nearest, /sampleCount is 1/],
  ['2d<f32>', { ...plain, sampleCount: 4 }, nearest, /cannot be multisampled/],
  ['2d<f32>', { ...plain, mipLevelCount: 4 }, nearest, /at most 3/],
  ['2d<f32>', plain, less, /no compare/],
  ['2d<f32>', plain, { ...nearest, minFilter: 'cubic' }, /minFilter is nearest or linear/],
  ['2d<u32>', { ...plain, format: 'r8uint' }, linear, /all nearest/],
  ['cube<f32>', { ...plain, depthOrArrayLayers: 6 }, nearest, /square/],
])('a texture_%s refuses %j with %j', async (type, description, sampler, message) => {
  const gather = `textureGather(0, t, s, d.${type.includes('cube') ? 'xyz' : 'xy'})`;
  await expect(onEvaluator(type, gather, description, sampler)).rejects.toThrow(message);
});

test.each([
  ['cube<f32>', 'textureLoad(t, vec3(0), 0)', /takes no load/],
  ['2d_array<f32>', 'textureLoad(t, vec2(0), 0)', /needs a level/],
  ['2d<f32>', 'textureLoad(t, vec2(0), 0.5)', /expected i32/],
  ['2d<f32>', 'f32(textureNumLayers(t))', /no count of layers/],
  ['2d<f32>', 'textureGather(4, t, s, p.xy)', /from 0 to 3/],
  ['2d<f32>', 'textureSampleLevel(t, s, p.xy, 0, vec2(n))', /must be a constant/],
  ['2d<f32>', 'textureSampleLevel(t, s, p.xy, 0, vec2(8))', /from -8 to 7/],
  ['2d<f32>', 'textureSampleCompareLevel(t, s, p.xy, 0)', /no depth reference/],
  ['3d<f32>', 'textureGather(0, t, s, p.xyz)', /takes no gather/],
])('a texture_%s has no %s', (type, expression, message) => {
  expect(shaderFor(`texture_${type}`, expression).reading.left).toMatchObject([
    { kind: 'invalid', message: expect.stringMatching(message) },
  ]);
});

import { array, f16, f32, u32 } from 'isokernel';
import { readWgsl } from 'isokernel/formats';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { programs } from './programs.js';
import { deviceFor, kernelOf, outputOf, shaderOf } from './support.js';

describe.each(backends)('on $name', (backend) => {
  const context = deviceFor(backend);

  test.each(programs)('%s', async (_, declarations, body, expected) => {
    expect(await outputOf(context(), shaderOf(declarations, body), expected.length)).toEqual(expected);
  });

  test('overrides take values by name or by id, and size things', async () => {
    const text = shaderOf(
      'override N = 2; @id(7) override SCALE: f32; override ON: bool = false; override M = N * 3; override IDLE: u32; var<workgroup> w: array<i32, M>;',
      'w[M - 1] = 4; put(w[M - 1]); put(M); put(i32(SCALE * 2)); put(i32(ON));',
    );
    expect(await outputOf(context(), text, 4, { constants: { SCALE: 1.5 } })).toEqual([4, 6, 3, 0]);
    expect(await outputOf(context(), text, 4, { constants: { 7: 4, N: 5, ON: true } })).toEqual([4, 15, 8, 1]);
  });

  test('each entry point binds what it uses, with @align and @size, in any group', async () => {
    const text = `
      struct Padded { a: u32, @align(16) @size(8) b: u32, rest: array<u32> }
      struct Ids { @builtin(local_invocation_index) local: u32, @builtin(workgroup_id) group: vec3u }
      @group(2) @binding(5) var<storage, read_write> padded: Padded;
      @group(0) @binding(1) var<uniform> scale: u32;
      @group(0) @binding(1) var<storage> other: array<f32>;
      @compute @workgroup_size(2) fn fill(ids: Ids) { padded.rest[ids.group.x * 2 + ids.local] = padded.b * scale + ids.local; }
      @compute @workgroup_size(1) fn idle() { _ = &other; }`;
    const source = readWgsl(text, { entry: 'fill' });
    expect(source.bindings?.map(({ name, group, binding }) => [name, group, binding])).toEqual([
      ['scale', 0, 1],
      ['padded', 2, 5],
    ]);
    expect(readWgsl(text, { entry: 'idle' }).unused).toEqual(['padded', 'scale']);
    const words = await context().runPromise(function* (device) {
      const buffer = yield* device.buffer(array(u32), [1, 2, 3, 4, 5, 6, 0, 0, 0, 0]);
      const slot = source.bindings![1]!;
      yield* device.dispatch(
        source,
        { scale: 10, padded: buffer.as('type' in slot ? slot.type : u32), other: buffer },
        { workgroups: 2 },
      );
      return [...(yield* buffer.read())];
    });
    expect(words).toEqual([1, 2, 3, 4, 5, 6, 50, 51, 50, 51]);
  });

  test('textures pass through functions', async () => {
    const source = readWgsl(`
      @group(0) @binding(0) var picture: texture_2d<f32>;
      @group(0) @binding(1) var nearest: sampler;
      @group(0) @binding(2) var result: texture_storage_2d<r32float, write>;
      fn last(t: texture_2d<f32>, s: sampler) -> f32 { return textureSampleLevel(t, s, vec2(0.9), 0).r; }
      @compute @workgroup_size(2) fn main(@builtin(global_invocation_id) id: vec3u) {
        let width = f32(textureDimensions(picture).x);
        textureStore(result, id.xy, vec4(textureLoad(picture, id.xy, 0).g + last(picture, nearest) * width));
      }`);
    const bytes = await context().runPromise(function* (device) {
      const picture = yield* device.texture({ width: 2, height: 1, format: 'rgba8unorm' });
      const result = yield* device.texture({ width: 2, height: 1, format: 'r32float' });
      yield* picture.writeBytes(Uint8Array.of(0, 255, 0, 0, 255, 0, 0, 0));
      yield* device.dispatch(
        source,
        { picture, result, nearest: { filter: 'nearest', address: 'clamp-to-edge' } },
        { workgroups: 1 },
      );
      return yield* result.readBytes();
    });
    expect([...new Float32Array(bytes.slice().buffer)]).toEqual([3, 2]);
  });

  test('subgroup matrices, in both spellings', async ({ skip }) => {
    const { matrices, subgroupSize } = context().device.abilities;
    // WebGPU runs the text as it is, so there the device must have this very shape.
    const isNative = matrices.some(({ input, result, m, n, k }) => [input, result, m, n, k].join() === 'f16,f32,8,8,8');
    skip(backend.name === 'webgpu' && !isNative, 'NVIDIA has no 8x8x8 matrices');
    const source = readWgsl(`
      enable f16; enable chromium_experimental_subgroup_matrix;
      @group(0) @binding(0) var<storage> a: array<f16>;
      @group(0) @binding(1) var<storage, read_write> c: array<f32>;
      @compute @workgroup_size(${subgroupSize?.max}) fn main() {
        let left = subgroupMatrixLoad<subgroup_matrix_left<f16, 8, 8>, row_major>(&a, 0, 8);
        let right = subgroupMatrixLoad<subgroup_matrix_right<f16, 8, 8>, col_major>(&a, 0, 8);
        var sum = subgroupMatrixMultiplyAccumulate(left, right, subgroup_matrix_result<f32, 8, 8>(1));
        subgroupMatrixStore<row_major>(&c, 0, sum, 8);
        subgroupMatrixStore(&c, 64, subgroupMatrixMultiply<f32>(left, right), true, 8);
      }`);
    const a = Array.from({ length: 64 }, (_, i) => (i * 7) % 5);
    const product = a.map((_, i) =>
      a.slice(0, 8).reduce((sum, _, k) => sum + a[(i >> 3) * 8 + k]! * a[(i % 8) * 8 + k]!, 0),
    );
    const c = await context().runPromise(function* (device) {
      const out = yield* device.zeros(array(f32), 128);
      yield* device.dispatch(source, [yield* device.buffer(array(f16), a), out], { workgroups: 1 });
      return [...(yield* out.read())];
    });
    expect(c).toEqual([...product.map((value) => value + 1), ...product]);
  });
});

test('a loop that only counts becomes a counted loop', () => {
  const kinds = (body: string) => kernelOf(shaderOf('', body)).body.map(({ kind }) => kind);
  expect(kinds('for (var i = 0; i < one * 2 + 1; i += 2) { put(i); }')).toContain('for');
  expect(kinds('for (var i = 0; i < out[0]; i++) { put(i); }')).toContain('loop');
});

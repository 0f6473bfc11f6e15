import {
  array,
  barrier,
  f32,
  globalId,
  i32,
  kernel,
  localIndex,
  make,
  output,
  sampledTexture,
  sampler,
  storageTexture,
  u32,
  vec,
} from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryBackend, range } from './harness.js';

onEveryBackend(({ withDevice }) => {
  const xy = globalId.swizzle('xy');

  test('texels go from one format to another', async () => {
    const bindings = {
      from: sampledTexture(u32),
      to: storageTexture('rgba32sint'),
      colours: storageTexture('rgba8unorm'),
    };
    const mirror = kernel({ workgroup: [3, 2], bindings }, function* ({ from, to, colours }) {
      const texel = from.at(from.size.sub(1).sub(xy));
      yield* to.store(xy.to(i32), texel.to(i32).neg());
      yield* colours.store(xy, texel.to(f32).div(255));
    });
    const [negated, same] = await withDevice(function* (device) {
      const textures = [];
      for (const format of ['rgba8uint', 'rgba32sint', 'rgba8unorm'])
        textures.push(yield* device.texture({ width: 3, height: 2, format }));
      yield* textures[0].writeBytes(Uint8Array.from(range(24), (i) => i + 1));
      yield* device.dispatch(mirror, textures, { workgroups: 1 });
      return [yield* textures[1].readBytes(), yield* textures[2].readBytes()];
    });
    const mirrored = range(24).map((i) => (5 - (i >> 2)) * 4 + (i % 4) + 1);
    expect([...new Int32Array(negated.buffer)]).toEqual(mirrored.map((value) => -value));
    expect([...same]).toEqual(mirrored);
  });

  test('a storage texture is read and written across a barrier', async () => {
    const bindings = { image: storageTexture('r32uint', { access: 'read-write' }) };
    const swap = kernel({ workgroup: [4], bindings }, function* ({ image }) {
      yield* image.store(xy, make(vec(4, u32), localIndex.add(10)));
      yield* barrier('texture');
      const neighbour = yield* image.load(make(vec(2, u32), localIndex.xor(1), 0));
      yield* barrier('texture');
      yield* image.store(xy, neighbour.add(neighbour.w));
    });
    const bytes = await withDevice(function* (device) {
      const image = yield* device.texture({ width: 4, height: 1, format: 'r32uint' });
      yield* device.dispatch(swap, { image }, { workgroups: 1 });
      return yield* image.readBytes();
    });
    expect([...new Uint32Array(bytes.buffer)]).toEqual([12, 11, 14, 13]);
  });

  test.each([
    ['rgba16float', 'linear', 'clamp-to-edge', [0, 2, 8]],
    ['rgba16float', 'linear', 'repeat', [0, 2, 0]],
    ['r32float', 'nearest', 'mirror-repeat', [0, 0, 8]],
  ])('sampling %s: %s, %s', async (format, filter, address, expected) => {
    const bindings = { image: sampledTexture(f32), how: sampler(), out: output(array(f32)) };
    const sample = kernel({ workgroup: [1], bindings }, function* ({ image, how, out }) {
      for (const [i, x] of [0.25, 0.375, 1.25].entries())
        yield* out.at(i).store(image.sample(how, make(vec(2, f32), x, 0.5)).x);
    });
    const got = await withDevice(function* (device) {
      const [image, out] = [yield* device.texture({ width: 2, height: 1, format }), yield* device.zeros(array(f32), 3)];
      yield* image.writeBytes(
        format === 'r32float' ? Float32Array.of(0, 8) : Uint16Array.of(0, 0, 0, 0, 0x4800, 0, 0, 0),
      );
      yield* device.dispatch(sample, { image, how: { filter, address }, out }, { workgroups: 1 });
      return yield* out.read();
    });
    expect([...got]).toEqual(expected);
  });
});

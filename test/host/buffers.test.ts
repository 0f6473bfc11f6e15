import { array, elements, f16, f32, globalId, Gpu, inout, kernel, struct, u32, vec, when } from 'isokernel';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { axpy, failureOf, iota, useContext, words } from './support.js';

describe.each(backends)('$name', ({ executor }) => {
  const { resultOf, errorOf } = useContext(executor());

  test('parts are read, written, copied and cleared', async () => {
    const results = await resultOf(function* (device) {
      const [from, to] = [yield* device.buffer(words, iota(8)), yield* device.zeros(words, 6)];
      yield* from.slice(6).write([60]);
      yield* from.slice(4, 8).copyTo(to.slice(1, 5));
      yield* to.slice(2, 3).clear();
      return [yield* to.read(), yield* from.slice(2, 7).slice(3).read(), yield* from.slice(8).read()];
    });
    expect(results).toEqual([Uint32Array.of(0, 4, 0, 60, 7, 0), Uint32Array.of(5, 60), new Uint32Array()]);
  });

  test('a bound range has its own length, and the rest is untouched', async () => {
    const result = await resultOf(function* (device) {
      const [x, y] = [yield* device.buffer(words, iota(200)), yield* device.zeros(words, 200)];
      yield* device.dispatch(axpy, { a: 2, x: x.slice(128), y: y.slice(64, 67) }, { invocations: 200 });
      return yield* y.read();
    });
    expect(result).toEqual(iota(200).map((i) => (i >= 64 && i < 67 ? 2 * (i + 64) : 0)));
  });

  test('f16 arrays of odd length, and views that start inside a word, are read exactly', async () => {
    const results = await resultOf(function* (device) {
      const halves = yield* device.buffer(array(f16), [1, 2, 3, 4, 5]);
      return [yield* halves.read(), yield* halves.slice(1, 4).read(), yield* halves.slice(2, 3).read()];
    });
    expect(results.map((values) => [...values])).toEqual([[1, 2, 3, 4, 5], [2, 3, 4], [3]]);
  });

  test('structs of a vec3 and two scalars have stride 32, and arrays of vec3 stride 16 at every write', async () => {
    const item = struct({ position: vec(3, f32), mass: f32, id: u32 });
    const weigh = kernel({ workgroup: [32], bindings: { items: inout(array(item)) } }, ({ items }) =>
      when(globalId.x.lt(items.length), function* () {
        const { position, mass } = {
          position: items.at(globalId.x).field('position'),
          mass: items.at(globalId.x).field('mass'),
        };
        yield* mass.store((yield* position.load()).z.add(100));
      }),
    );
    const items = Array.from({ length: 20 }, (_, i) => ({ position: [i, 2 * i, 3 * i], mass: 0, id: i }));
    const result = await resultOf(function* (device) {
      const buffer = yield* device.buffer(array(item), items);
      yield* device.dispatch(weigh, [buffer], { invocations: 20 });
      const points = yield* device.buffer(array(vec(3, f32)), [
        [1, 2, 3],
        [4, 5, 6],
      ]);
      const first = yield* points.as(array(f32)).read();
      yield* points.write([
        [7, 8, 9],
        [10, 11, 12],
      ]);
      return {
        size: buffer.size,
        items: yield* buffer.read(),
        points: [...first, ...(yield* points.as(array(f32)).read())],
      };
    });
    expect(result).toEqual({
      size: 640,
      items: items.map((each) => ({ ...each, mass: 100 + 3 * each.id })),
      points: [1, 2, 3, 0, 4, 5, 6, 0, 7, 8, 9, 0, 10, 11, 12, 0],
    });
  });

  const counted = (storage: ArrayBufferLike) => {
    const bytes = new Uint8Array(storage);
    bytes.forEach((_, i) => (bytes[i] = i));
    return storage;
  };
  test.each([
    ['a subarray', new Uint32Array(counted(new ArrayBuffer(32))).subarray(2, 4), 8],
    ['a Buffer slice at an odd offset', Buffer.from(counted(new ArrayBuffer(32))).subarray(3, 11), 3],
    ['a DataView', new DataView(counted(new ArrayBuffer(32)), 5, 8), 5],
    ['shared memory', new Uint32Array(counted(new SharedArrayBuffer(32)), 12, 2), 12],
  ])('writing from %s writes exactly its bytes', async (_, view, first) => {
    const [made, written] = await resultOf(function* (device) {
      const target = yield* device.zeros(words, 4);
      yield* target.writeBytes(view, 4);
      return [yield* (yield* device.fromBytes(words, view)).readBytes(), yield* target.readBytes()];
    });
    const bytes = Array.from({ length: 8 }, (_, i) => first + i);
    expect([[...made!], [...written!]]).toEqual([bytes, [0, 0, 0, 0, ...bytes, 0, 0, 0, 0]]);
  });

  test('usage counts what is live', async () => {
    const usages = await resultOf(function* (device) {
      const buffer = yield* device.zeros(words, 10, { usage: ['vertex', 'indirect'] });
      yield* device.texture({ width: 3, height: 2, format: 'rgba16float' });
      yield* device.record(buffer.clear());
      const before = yield* device.memoryUsage();
      yield* buffer.free();
      return [before, yield* device.memoryUsage()];
    });
    expect(usages).toEqual([
      { buffers: 1, textures: 1, recordings: 1, bytes: 88 },
      { buffers: 0, textures: 1, recordings: 1, bytes: 48 },
    ]);
  });

  test('140 MiB in one binding works, or the limit is named', async () => {
    const length = 35 * 2 ** 20;
    const { limit, outcome } = await resultOf(function* (device) {
      const last = kernel({ workgroup: [1], bindings: { y: inout(words) } }, ({ y }) =>
        y.at(y.length.sub(1)).store(y.length),
      );
      const outcome = yield* Gpu.attempt(function* () {
        const y = yield* device.zeros(words, length);
        yield* device.dispatch(last, { y }, { workgroups: 1 });
        return [...(yield* y.slice(length - 2).read())];
      });
      return { limit: device.abilities.limits.storageBindingSize, outcome };
    });
    if (limit >= 4 * length) expect(outcome).toMatchObject({ right: [0, length] });
    else
      expect(outcome).toMatchObject({
        left: { tag: 'limit', message: expect.stringContaining(`storageBindingSize limit of ${limit}`) },
      });
  });

  test('a buffer is refused after its region, and the message has its label', async () => {
    const error = await errorOf(function* (device) {
      const read = yield* Gpu.region(
        Gpu.map((buffer: { read(): Gpu<unknown> }) => () => buffer.read())(
          device.zeros(words, 1, { label: 'scratch' }),
        ),
      );
      yield* read();
    });
    expect(error).toMatchObject({ tag: 'released', message: expect.stringContaining('"scratch"') });
  });

  test('a buffer of another device is refused', async () => {
    const error = await errorOf(function* (device) {
      const x = yield* device.buffer(words, [1]);
      yield* Gpu.withDevice(function* (other) {
        yield* other.dispatch(axpy, { a: 1, x, y: yield* other.zeros(words, 1) }, { workgroups: 1 });
      });
    });
    expect(error.tag).toBe('wrong-device');
  });

  test('a device that is not there is refused', async () => {
    const program = (ordinal: number) => Gpu.withDevice(() => Gpu.of(0), { ordinal });
    expect((await failureOf(executor(), program(-1))).tag).toBe('invalid-argument');
    if (executor().name !== 'cpu') expect((await failureOf(executor(), program(99))).tag).toBe('no-device');
  });

  test('each misuse has its own error', async () => {
    const tags = await resultOf(function* (device) {
      const [x, y] = [yield* device.zeros(words, 100), yield* device.zeros(words, 100)];
      const [three, four] = [yield* device.zeros(array(f16), 3), yield* device.zeros(array(f16), 4)];
      const misuses: [string, () => Gpu<unknown>][] = [
        ['misaligned', () => x.writeBytes(new Uint8Array(4), 2)],
        ['misaligned', () => x.writeBytes(new Uint8Array(3))],
        ['misaligned', () => device.dispatch(axpy, { a: 1, x: x.slice(1), y }, { workgroups: 1 })],
        ['out-of-range', () => x.write(iota(101))],
        ['out-of-range', () => x.slice(0, 2).write([1, 2, 3])],
        ['out-of-range', () => x.slice(50, 101).read()],
        ['out-of-range', () => x.slice(1).copyTo(y)],
        ['out-of-range', () => three.copyTo(four)],
        ['out-of-range', () => four.copyTo(three)],
        ['invalid-argument', () => device.zeros(words)],
        ['invalid-argument', () => device.zeros(u32, 3)],
        ['invalid-argument', () => device.zeros(array(u32, 2), 5)],
        [
          'aliasing',
          () =>
            elements(x.slice(1))
              .map((word) => word.add(1))
              .into(device, x),
        ],
        ['aliasing', () => x.slice(0, 2).copyTo(x.slice(2, 4))],
        ['limit', () => device.zeros(words, Math.floor(device.abilities.limits.bufferSize / 4) + 1)],
        ['invalid-argument', () => device.zeros(words, 1.5)],
        ['invalid-argument', () => device.buffer(words, [-1])],
        ['invalid-argument', () => device.buffer(array('bool'), [true])],
        ['invalid-argument', () => device.fromBytes(words, undefined as never)],
        ['invalid-argument', () => device.zeros(words, 1, { usage: ['mapped' as never] })],
        ['invalid-argument', () => device.texture({ width: 0, height: 1, format: 'r32uint' })],
      ];
      const outcomes = yield* Gpu.traverseArray(([, misuse]: (typeof misuses)[0]) => Gpu.attempt(misuse))(misuses);
      return {
        wanted: misuses.map(([tag]) => tag),
        got: outcomes.map((each) => each._tag === 'Left' && each.left.tag),
      };
    });
    expect(tags.got).toEqual(tags.wanted);
  });
});

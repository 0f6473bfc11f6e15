import {
  array,
  atomic,
  type Device,
  f32,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  localIndex,
  output,
  u32,
  when,
  workgroupMemory,
} from 'isokernel';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { axpy, iota, useContext, words } from './support.js';

const sum = kernel(
  { workgroup: [64], bindings: { a: input(words), b: input(words), out: output(words) } },
  ({ a, b, out }) => when(globalId.x.lt(out.length), out.at(globalId.x).store(a.at(globalId.x).add(b.at(globalId.x)))),
);

const count = kernel({ workgroup: [2], bindings: { total: inout(atomic(u32)) } }, ({ total }) => total.atomicAdd(1));

const one = { workgroups: 1 };

describe.each(backends)('$name', ({ executor }) => {
  const { resultOf, errorOf } = useContext(executor());

  test('bindings go by name or by position, and a uniform may be a buffer', async () => {
    const result = await resultOf(function* (device) {
      const [x, y] = [yield* device.buffer(words, [1, 2]), yield* device.zeros(words, 2)];
      yield* device.dispatch(axpy, { y, x, a: 1 }, one);
      yield* device.dispatch(axpy, [10, x, y], one);
      yield* device.dispatch(axpy, { a: yield* device.buffer(u32, 100), x, y }, one);
      return yield* y.read();
    });
    expect([...result]).toEqual([111, 222]);
  });

  test.each<[string, (x: unknown, y: unknown, floats: unknown) => unknown, RegExp]>([
    ['a missing binding', (x) => ({ a: 1, x }), /"y" is missing/],
    ['an extra binding', (x, y) => ({ a: 1, x, y, z: y }), /no binding "z".*a, x, y/],
    ['too few positions', (x) => [1, x], /has 3 bindings, and got 2/],
    ['a buffer of the wrong type', (_, y, floats) => ({ a: 1, x: floats, y }), /"x" needs array<u32>.*array<f32>/],
    ['a host array for a buffer', (_, y) => ({ a: 1, x: [1], y }), /"x" needs a buffer/],
    ['a uniform that does not fit', (x, y) => ({ a: 0.5, x, y }), /"a".*expected u32, got 0.5/],
    ['no bindings', () => undefined, /record or an array/],
  ])('%s is named', async (_, args, message) => {
    const error = await errorOf(function* (device) {
      const given = args(
        yield* device.zeros(words, 1),
        yield* device.zeros(words, 1),
        yield* device.zeros(array(f32), 1),
      );
      yield* device.dispatch(axpy, given as never, one);
    });
    expect(error).toMatchObject({ tag: 'binding', message: expect.stringMatching(message) });
  });

  test.each([
    [undefined],
    [3],
    [{}],
    [{ workgroups: -1 }],
    [{ invocations: 1.5 }],
    [{ invocations: [1, 1, 1, 1] }],
    [{ indirect: [1] }],
  ])('the grid %j is refused', async (grid) => {
    const error = await errorOf(function* (device) {
      yield* device.dispatch(count, [yield* device.zeros(u32)], grid as never);
    });
    expect(error.tag).toBe('invalid-argument');
  });

  test('one buffer may be two inputs, and not an input and an output', async () => {
    const [twice, aliased] = await resultOf(function* (device) {
      const [a, out] = [yield* device.buffer(words, [3, 4]), yield* device.zeros(words, 2)];
      yield* device.dispatch(sum, { a, b: a, out }, one);
      return [yield* out.read(), yield* Gpu.attempt(device.dispatch(sum, { a, b: out, out }, one))];
    });
    expect(twice).toEqual(Uint32Array.of(6, 8));
    expect(aliased).toMatchObject({ left: { tag: 'aliasing', message: expect.stringMatching(/"out".*"b"/) } });
  });

  test('a binding that is never touched, one of a single element and an empty one all work', async () => {
    const lengths = kernel(
      { workgroup: [1], bindings: { unused: input(words), empty: input(words), single: inout(words) } },
      ({ empty, single }) => single.at(0).store(single.length.mul(10).add(empty.length)),
    );
    const result = await resultOf(function* (device) {
      const [unused, empty, single] = [
        yield* device.zeros(words, 3),
        yield* device.zeros(words, 0),
        yield* device.zeros(words, 1),
      ];
      yield* device.dispatch(lengths, { unused, empty, single }, one);
      yield* device.dispatch(axpy, { a: 1, x: unused, y: empty }, { invocations: 0 });
      return [yield* single.read(), yield* empty.read()];
    });
    expect(result).toEqual([Uint32Array.of(10), new Uint32Array()]);
  });

  test('too many bindings, or too much workgroup memory, is an error that names the limit', async () => {
    const crowded = ({ abilities: { limits } }: Device) => {
      const inputs = Array.from({ length: limits.storageBuffers }, (_, i) => [`x${i}`, input(words, { group: i % 4 })]);
      return kernel(
        { workgroup: [1], bindings: { ...(Object.fromEntries(inputs) as object), y: inout(words) } },
        ({ y, ...rest }) =>
          y
            .at(0)
            .store(
              Object.values<{ length: typeof y.length }>(rest).reduce((total, x) => total.add(x.length), y.length),
            ),
      );
    };
    const greedy = ({ abilities: { limits } }: Device) =>
      kernel({ workgroup: [1], bindings: { y: inout(words) } }, function* ({ y }) {
        const tile = yield* workgroupMemory(array(u32, (limits.workgroupMemory + 8192) / 4));
        yield* y.at(0).store(yield* tile.at(localIndex).load());
      });
    expect((await errorOf((device) => device.load(crowded(device)))).message).toMatch(/storageBuffers/);
    expect((await errorOf((device) => device.load(greedy(device)))).message).toMatch(/workgroupMemory/);
  });

  test('4,194,241 invocations at 64 a workgroup each run once', async () => {
    const length = 4_194_241;
    const bump = kernel({ workgroup: [64], bindings: { y: inout(words) } }, ({ y }) =>
      when(
        globalId.x.lt(y.length),
        y.at(globalId.x).update((old) => old.add(globalId.x).add(1)),
      ),
    );
    const result = await resultOf(function* (device) {
      const y = yield* device.zeros(words, length);
      yield* device.dispatch(bump, { y }, { invocations: length });
      return yield* y.read();
    });
    expect(result).toHaveLength(length);
    expect(result.findIndex((value, i) => value !== i + 1)).toBe(-1);
  });

  test('an indirect grid is what an earlier dispatch left there, at each replay too', async () => {
    const result = await resultOf(function* (device) {
      const [step, counts] = [yield* device.buffer(words, [1, 0, 0]), yield* device.buffer(words, [0, 2, 3])];
      const total = yield* device.zeros(u32);
      const round = Gpu.gen(function* () {
        yield* device.dispatch(axpy, { a: 1, x: step, y: counts }, one);
        yield* device.dispatch(count, { total }, { indirect: counts });
      });
      yield* round;
      const recording = yield* device.record(round);
      yield* recording.replay();
      yield* recording.replay();
      return yield* total.read();
    });
    expect(result).toBe(2 * (1 + 2 + 3) * 2 * 3);
  });

  describe('a recording', () => {
    test('runs nothing until replayed, and then does what its program would, scratch buffers and writes included', async () => {
      const result = await resultOf(function* (device) {
        const y = yield* device.zeros(words, 3);
        const host = iota(3);
        const recording = yield* device.record(function* () {
          const [x, scratch] = [yield* device.buffer(words, host), yield* device.zeros(words, 3)];
          yield* device.dispatch(axpy, { a: 2, x, y: scratch }, one);
          yield* device.dispatch(axpy, { a: 5, x: scratch, y }, one);
        });
        host.fill(99);
        const before = yield* y.read();
        yield* recording.replay();
        const milliseconds = yield* device.time(Gpu.traverseArray(() => recording.replay())([1, 2]));
        yield* recording.free();
        return { before: [...before], after: [...(yield* y.read())], milliseconds, usage: yield* device.memoryUsage() };
      });
      expect(result).toMatchObject({ before: [0, 0, 0], after: [0, 30, 60], usage: { buffers: 1, recordings: 0 } });
      expect(result.milliseconds).toBeGreaterThanOrEqual(0);
    });

    test('cannot read, and cannot be replayed once a buffer that it uses is freed', async () => {
      const outcomes = await resultOf(function* (device) {
        const y = yield* device.zeros(words, 1);
        const reading = yield* Gpu.attempt(Gpu.map(() => 0)(device.record(y.read())));
        const recording = yield* device.record(y.clear());
        yield* y.free();
        return [reading, yield* Gpu.attempt(recording.replay())];
      });
      expect(outcomes).toMatchObject([{ left: { tag: 'unsupported' } }, { left: { tag: 'released' } }]);
    });
  });
});

/** What an application does each frame: moving large arrays, mapping with new numbers, and replaying with new uniforms. */
import {
  array,
  elements,
  type Exp,
  executor as executorOf,
  f16,
  f32,
  fn,
  Gpu,
  i32,
  runPromise,
  u32,
  vec,
} from 'isokernel';
import { trace } from 'isokernel/trace';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { copyThreads } from '../support/copy-threads.js';
import { axpy, iota, useContext, words } from './support.js';

const same = (a: ArrayBufferView, b: ArrayBufferView) =>
  Buffer.from(a.buffer, a.byteOffset, a.byteLength).equals(Buffer.from(b.buffer, b.byteOffset, b.byteLength));

describe.each(backends)('$name', ({ name, executor }) => {
  const { resultOf, errorOf } = useContext(executor());

  test('a read fills the start of an array, of any kind that means the same', async () => {
    const [floats, bytes, shared] = [new Float32Array(5).fill(9), new Uint8Array(4), new SharedArrayBuffer(8)];
    await resultOf(function* (device) {
      yield* (yield* device.buffer(array(vec(2, f32)), [[1, 2]])).readInto(floats.subarray(1));
      yield* (yield* device.buffer(array(f16), [0, 1, 2])).slice(1, 2).readInto(new DataView(bytes.buffer, 1));
      yield* (yield* device.buffer(array('atomic<i32>'), [-1, 2])).readInto(new Int32Array(shared));
      yield* (yield* device.zeros(words, 0)).readInto(new Uint32Array());
    });
    expect([[...floats], [...bytes], [...new Int32Array(shared)]]).toEqual([
      [9, 1, 2, 9, 9],
      [0, 0, 0x3c, 0],
      [-1, 2],
    ]);
  });

  test.each([
    [f32, new Float32Array(1), 'out-of-range'],
    [f32, new Int32Array(2), 'invalid-argument'],
    [f16, new Float32Array(2), 'invalid-argument'],
    [u32, new Float64Array(2), 'invalid-argument'],
    [u32, [0, 0], 'invalid-argument'],
  ])('two %s are not read into %o', async (type, target, tag) => {
    const error = await errorOf(function* (device) {
      yield* (yield* device.zeros(array(type), 2)).readInto(target as never);
    });
    expect(error).toMatchObject({ tag, message: expect.stringContaining('loops.test.ts') });
  });

  test('transfers of many pieces keep their bytes and their order, as staging memory is used again', async () => {
    await copyThreads();
    const length = 21 * 2 ** 18 + 3;
    const [source, target] = [iota(length), new Uint32Array(length + 1)];
    await resultOf(function* (device) {
      const [buffer, before] = [yield* device.zeros(words, length + 1), yield* device.zeros(words, length + 1)];
      yield* buffer.slice(1).write(source);
      yield* buffer.copyTo(before);
      yield* buffer.write(source.reverse());
      yield* before.readInto(target);
      expect(same(target.subarray(1), source.toReversed())).toBe(true);
      yield* buffer.slice(1, length).readInto(target);
      expect(same(target.subarray(0, length - 1), source.subarray(1))).toBe(true);
      expect(same(yield* buffer.slice(0, length).read(), source)).toBe(true);
      yield* before.slice(1).write(source);
      yield* before.readInto(target);
      expect(same(target.subarray(1), source)).toBe(true);
    });
  });

  test('an array that is transferred while it is read into fails the read', async () => {
    const target = new Uint32Array(2 ** 22);
    const inner = executor();
    const stealing = executorOf('stealing', {
      ReadBuffer(command) {
        const outcome = inner.execute(command);
        structuredClone(target, { transfer: [target.buffer] });
        return outcome;
      },
      otherwise: inner.execute,
    });
    const program = Gpu.withDevice(function* (device) {
      yield* (yield* device.zeros(words, target.length)).readInto(target);
    });
    await expect(runPromise(stealing, program)).rejects.toMatchObject({
      tag: 'invalid-argument',
      message: expect.stringContaining('detached'),
    });
  });

  test('scratch memory is not cleared in a recording', async () => {
    const traced = trace(executor());
    const program = Gpu.withDevice(function* (device) {
      yield* device.record(function* () {
        yield* (yield* device.scratch(words, 2)).copyTo(yield* device.zeros(words, 2));
      });
    });
    await runPromise(traced, program);
    const [record] = traced.entries.flatMap(({ command }) => (command.tag === 'Record' ? [command.commands] : []));
    expect(record.map(({ tag }) => tag)).toEqual(['ClearBuffer', 'CopyBuffer']);
  });

  test('a map in place, with numbers that change, is one kernel', async () => {
    const traced = trace(executor());
    const pipelines = () =>
      new Set(traced.entries.flatMap(({ command }) => (command.tag === 'Dispatch' ? [command.pipeline] : [])));
    const program = Gpu.withDevice(function* (device) {
      const [x, y] = [yield* device.buffer(words, iota(1100)), yield* device.buffer(array(f16), Array(1100).fill(2))];
      for (const n of [0, 1, 2, 3])
        yield* elements(x)
          .zip(y, (old, half) => old.add(half.mul(n / 2).to(u32)).add(n % 2))
          .zip(x.slice(0), (sum, old, i) => sum.add(old.to('u64').mul(BigInt(n)).to(u32)).sub(i.mul(n)))
          .into(device, x);
      return yield* x.read();
    });
    const step = (old: number, i: number, n: number) => old + n + (n % 2) + old * n - i * n;
    expect(await runPromise(traced, program)).toEqual(
      iota(1100).map((i) => [0, 1, 2, 3].reduce((old, n) => step(old, i, n), i)),
    );
    expect(pipelines().size).toBe(1);
    if (name !== 'cpu') expect(traced.counts.Load).toBe(1);
  });

  test.each([
    ['a number that does not fit', 0.5, 'refused'],
    ['no number', undefined, 'thrown'],
  ])('a map that is called too often to trace still has a line for %s', async (_, last, tag) => {
    const error = await errorOf(function* (device) {
      const x = yield* device.zeros(words, 1);
      const added = (n: number) => elements(x).map((old) => old.add(n));
      for (let n = 0; n < 1000; n++) added(n);
      yield* added(last as number).into(device, x);
    });
    expect(error).toMatchObject({ tag, message: expect.stringMatching(/loops\.test\.ts:\d+/) });
  });

  test('maps that differ in more than their numbers do not share a kernel', async () => {
    const maps: ((x: Exp<'f32'>) => Exp)[] = [
      (x) => x.sub(2),
      (x) => x.add(2),
      (x) => x.sub(x.add(2)),
      (x) => x.add(2).sub(x),
      (x) => x.to(i32).add(2),
      (x) => x.pow(2),
      (x) => x.pow(3),
      ...[5, 6].map((n) => (x: Exp<'f32'>) => fn({ parameters: [f32], result: f32 }, (y) => y.mul(n))(x)),
    ];
    const results = await resultOf((device) =>
      Gpu.traverseArray((map: (typeof maps)[0]) => elements(Float32Array.of(4)).map(map).read({ device }))(maps),
    );
    expect(results.map(([value]) => Math.round(value as number))).toEqual([2, 6, -2, 2, 6, 16, 64, 20, 24]);
  });

  test.each([
    ['another part of its input', 'aliasing', (x) => [x.slice(64), x]],
    ['its input as another type', 'aliasing', (x) => [x.as(array(i32)), x]],
    ['a shorter buffer', 'out-of-range', (x) => [iota(129), x]],
  ])('a map is not computed into %s', async (_, tag, pick) => {
    const error = await errorOf(function* (device) {
      const [from, to] = pick(yield* device.zeros(words, 128));
      yield* elements(from)
        .map((x) => x.to(u32))
        .into(device, to);
    });
    expect(error).toMatchObject({ tag, message: expect.stringContaining('loops.test.ts') });
  });

  test('a replay takes new uniforms for that once, inside another recording too', async () => {
    const sums = await resultOf(function* (device) {
      const [x, y] = [yield* device.buffer(words, [1]), yield* device.zeros(words, 1)];
      const add = device.dispatch(axpy, { a: 1, x, y }, { workgroups: 1 });
      const twice = yield* device.record(Gpu.traverseArray(() => add)([0, 1]));
      const outer = yield* device.record(twice.replay({ a: 100 }));
      return yield* Gpu.traverseArray(function* (replay: () => Gpu<void>) {
        yield* replay();
        return (yield* y.read())[0];
      })([() => twice.replay({ a: 10 }), () => twice.replay(), () => outer.replay(), () => outer.replay({ a: 0 })]);
    });
    expect(sums).toEqual([20, 22, 222, 222]);
  });

  test.each([
    [[1], { b: 1 }, /no uniform "b".* It has a\./],
    [[1], { x: 1 }, /no uniform "x"/],
    [[1], { a: 0.5 }, /expected u32, got 0.5/],
    [[1], [2], /a record of uniforms/],
    [[1, 2], { a: 3 }, /different values for "a"/],
    [[], { a: 3 }, /was freed/],
  ])('a recording of a = %j refuses %j, and runs nothing', async (recorded, uniforms, message) => {
    const [outcome, left] = await resultOf(function* (device) {
      const [x, y] = [yield* device.buffer(words, [1]), yield* device.zeros(words, 1)];
      const recording = yield* device.record(
        Gpu.traverseArray((a: number) => device.dispatch(axpy, { a, x, y }, { workgroups: 1 }))(recorded),
      );
      if (recorded.length === 0) yield* recording.free();
      return [yield* Gpu.attempt(recording.replay(uniforms as never)), ...(yield* y.read())];
    });
    expect([outcome, left]).toMatchObject([{ left: { message: expect.stringMatching(message) } }, 0]);
  });
});

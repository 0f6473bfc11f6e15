import {
  array,
  atomic,
  compute,
  elements,
  f16,
  f32,
  globalId,
  inout,
  input,
  kernel,
  localIndex,
  openContext,
  output,
  runPromise,
  struct,
  u32,
  uniform,
  vec,
  when,
  workgroupId,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { trace } from 'isokernel/trace';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { axpy, failureOf, iota, useContext, words } from './support.js';

const i = globalId.x;

function detached() {
  const values = Float32Array.of(1, 2);
  structuredClone(values, { transfer: [values.buffer] });
  return values;
}

describe.each(backends)('$name', ({ executor }) => {
  test('runs that share one array each get what it held when they started', async () => {
    await using context = await openContext(executor());
    const { device } = context;
    const [shared, list] = [new Uint32Array(2), [0, 0]];
    const fromUniform = kernel(
      { workgroup: [1], bindings: { x: uniform(vec(2, u32)), y: output(words) } },
      ({ x, y }) => y.at(0).store(x.x),
    );
    const programs = [
      elements(shared)
        .map((x) => x.add(0))
        .read({ device }),
      elements(shared).read(),
      compute(axpy, { a: 1, x: shared, y: 2 }, { device }),
      compute(axpy, { a: 1, x: list, y: 2 }),
      compute(fromUniform, { x: list, y: 1 }),
      function* () {
        return yield* (yield* device.buffer(words, shared)).read();
      },
      function* () {
        return yield* (yield* device.fromBytes(words, shared)).read();
      },
    ];
    for (const program of programs) {
      const runs = [3, 4].map((value) => (shared.fill(value), list.fill(value), context.runPromise(program)));
      for (const values of [shared, list]) values.fill(9);
      expect((await Promise.all(runs)).map((result) => (result.y ?? result)[0])).toEqual([3, 4]);
    }

    const y = await context.keep(device.zeros(words, 2));
    const fresh = { ...fromUniform };
    for (const step of [y.write(shared), device.dispatch(fresh, { x: shared, y }, { workgroups: 1 })]) {
      await context.runPromise(y.clear());
      const running = (shared.fill(5), context.runPromise(step));
      shared.fill(9);
      await running;
      expect((await context.runPromise(y.read()))[0]).toBe(5);
    }
  });

  test('an odd number of f16 is mapped to as many', async () => {
    const program = elements(Int32Array.of(4, 5, 6, 7, 8))
      .map((x) => x.to(f16))
      .read();
    expect([...(await runPromise(executor(), program))]).toEqual([4, 5, 6, 7, 8]);
  });
});

describe('on the evaluator', () => {
  const { resultOf, errorOf } = useContext(cpu());

  test('an array that is uploaded before any wait is not copied', async () => {
    const [traced, values] = [trace(cpu()), iota(100)];
    let uploaded;
    const watching = { ...traced, execute: (command) => ((uploaded ??= command.bytes), traced.execute(command)) };
    await using context = await openContext(watching);
    await context.keep((device) => device.buffer(words, values));
    expect(uploaded.buffer).toBe(values.buffer);
  });

  test.each([
    ['a Buffer for words', words, Buffer.from([7, 0, 0, 0]), /raw bits.*fromBytes.*Uint32Array.from/],
    ['signed bytes for floats', array(f32), Int8Array.of(1, 2, 3, 4), /raw bits/],
    ['the bits of halves', array(f16), Uint16Array.of(0x3c00), /raw bits/],
    ['the bits of a vector of halves', vec(2, f16), Uint16Array.of(0x3c00, 0), /raw bits/],
    ['bytes in a struct', struct({ rest: words }), { rest: new Uint8Array(4) }, /value.rest: .*raw bits/],
    ['an ArrayBuffer', words, new ArrayBuffer(4), /got bytes.*fromBytes/],
    ['a DataView', words, new DataView(new ArrayBuffer(4)), /got bytes.*fromBytes/],
    ['fractions for words', words, Float32Array.of(1.5), /expected u32, got 1.5/],
    ['a detached array', array(f32), detached(), /detached/],
    ['a detached array of another type', array(f16), detached(), /detached/],
  ])('%s is refused at its line', async (_, type, value, message) => {
    const error = await errorOf((device) => device.buffer(type, value as never));
    expect(error.message).toMatch(message);
    expect(error.message).toMatch(/inputs.test.ts:\d+/);
  });

  test('write, compute, fromBytes and elements refuse the same', async () => {
    const writing = function* (device) {
      yield* (yield* device.zeros(words, 4)).write(new Uint8Array(4));
    };
    expect((await errorOf(writing)).message).toMatch(/raw bits/);
    expect(
      (await errorOf((device) => compute(axpy, { a: 1, x: new Uint8Array(4), y: 4 }, { device }))).message,
    ).toMatch(/"x".*raw bits/);
    expect((await errorOf((device) => device.fromBytes(words, detached()))).message).toMatch(/detached/);
    expect((await errorOf((device) => elements(detached()).read({ device }))).message).toMatch(/detached/);
  });

  test('numbers that cannot be taken for bytes are converted', async () => {
    const read = (type, value) =>
      resultOf(function* (device) {
        return [...(yield* (yield* device.buffer(type, value)).read())];
      });
    expect(await read(array(f32), Float64Array.of(0.5))).toEqual([0.5]);
    expect(await read(array(f32), Int16Array.of(-3))).toEqual([-3]);
    expect(await read(vec(4, u32), Uint8Array.of(1, 2, 3, 4))).toEqual([1, 2, 3, 4]);
  });

  test('bytes must be whole elements, but for raw data in words', async () => {
    for (const [type, size] of [
      [array(vec(3, f32)), 24],
      [array(f32), 6],
      [array(f16), 3],
      [array(f32, 2), 12],
      [struct({ n: u32, rest: array(vec(2, f32)) }), 20],
    ] as const)
      expect((await errorOf((device) => device.fromBytes(type, new Uint8Array(size)))).message).toMatch(/not a whole/);
    const viewing = function* (device) {
      (yield* device.zeros(array(f32), 6)).as(array(vec(3, f32)));
    };
    expect((await errorOf(viewing)).message).toMatch(/24 bytes are not a whole.*16 bytes apart/);
    expect(
      await resultOf(function* (device) {
        return (yield* device.fromBytes(words, new Uint8Array(18))).length;
      }),
    ).toBe(5);
  });
});

describe("compute's default grid", () => {
  const bindings = { x: input(words), y: inout(words) };
  const over = (body, workgroup = [4]) => kernel({ workgroup, bindings }, body);

  test('covers the array that the kernel walks, be it longer or shorter than the output', async () => {
    const tally = kernel({ workgroup: [4], bindings: { x: input(words), y: inout(array(atomic(u32))) } }, ({ x, y }) =>
      when(i.lt(x.length), y.at(x.at(i).rem(2)).atomicAdd(1)),
    );
    expect([...(await runPromise(cpu(), compute(tally, { x: iota(21), y: 2 }))).y]).toEqual([11, 10]);
    const own = workgroupId.x.mul(4).add(localIndex);
    const lookUp = over(({ x, y }) => y.at(own).store(x.at(own.mul(3))));
    expect([...(await runPromise(cpu(), compute(lookUp, { x: iota(40), y: 8 }))).y]).toEqual([
      0, 3, 6, 9, 12, 15, 18, 21,
    ]);
  });

  test.each([
    [over(({ x, y }) => y.at(i).store(x.at(i))), /different lengths: x has 40, y has 8/],
    [over(({ x, y }) => y.at(i.div(8)).store(x.at(i.mul(2)))), /different lengths/],
    [over(({ y }) => y.at(globalId.y.mul(2).add(i)).store(1), [2, 2]), /more than one axis/],
    [over(({ y }) => y.at(workgroupId.x).store(1), [1]), /does not use globalId/],
  ])('is refused where it would be a guess: %#', async (source, message) => {
    expect((await failureOf(cpu(), compute(source, { x: iota(40), y: 8 }))).message).toMatch(message);
  });
});

import {
  array,
  compute,
  elements,
  type Elements,
  executor as executorOf,
  f32,
  globalId,
  Gpu,
  inout,
  kernel,
  make,
  openContext,
  output,
  runPromise,
  struct,
  u32,
  vec,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { readWgsl } from 'isokernel/formats';
import { trace } from 'isokernel/trace';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { axpy, failureOf, iota, nothing, useContext, words } from './support.js';

const doubler = `
  @group(0) @binding(0) var<storage, read_write> data: array<f32>;
  @compute @workgroup_size(2) fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&data)) { data[id.x] *= 2; }
  }`;

test.each([1, 1024])("a finding in a map of %i elements is at the user's line", async (length) => {
  const roots = elements(new Float32Array(length).fill(-1)).map((x) => x.sqrt());
  const here = { file: expect.stringMatching(/one-liners\.test\.ts$/) };
  const { findings } = await runPromise(cpu(), roots.zip(new Float32Array(length), (x, y) => x.add(y)).read()).catch(
    (error) => error,
  );
  expect(findings).toMatchObject([{ kind: 'non-finite', at: here, related: here }]);
  expect(findings[0].at.line).toBeGreaterThan(findings[0].related.line);
});

describe.each(backends)('$name', ({ executor }) => {
  const { resultOf, errorOf } = useContext(executor());

  test('chained maps and zips are one dispatch, which uploads each array once', async () => {
    const traced = trace(executor());
    const x = Float32Array.of(1, 2, 3);
    const program = elements(x)
      .map((value) => value.mul(2))
      .zip(Int32Array.of(-1, 0, 1), (doubled, shift) => doubled.to('i32').add(shift))
      .zip(
        elements(x).map((value, index) => value.to(u32).add(index)),
        (left, right) => left.mul(right.to('i32')),
      )
      .read();
    expect(await runPromise(traced, program)).toEqual(Int32Array.of(1, 12, 35));
    expect(traced.counts).toMatchObject({ Load: 1, Dispatch: 1, WriteBuffer: 2, NewBuffer: 3, FreeBuffer: 3 });
  });

  test.each([0, 1, 127, 128, 129, 1000])('%i elements are all mapped', async (length) => {
    const result = await resultOf((device) =>
      elements(iota(length))
        .map((x) => x.mul(3).add(1))
        .read({ device }),
    );
    expect(result).toEqual(iota(length).map((x) => 3 * x + 1));
  });

  test('buffers go in and come out, with any element type', async () => {
    const result = await resultOf(function* (device) {
      const halves = yield* device.buffer(array('f16'), [1, 2, 3]);
      const pairs = yield* elements(halves)
        .map((x) => make(vec(2, f32), x.to(f32), -1))
        .toBuffer(device);
      return [
        yield* pairs.read(),
        yield* elements(BigUint64Array.of(2n ** 40n))
          .map((x) => x.add(1n))
          .read({ device }),
      ];
    });
    expect(result).toEqual([
      [
        [1, -1],
        [2, -1],
        [3, -1],
      ],
      BigUint64Array.of(2n ** 40n + 1n),
    ]);
  });

  test('an array that is larger than a binding runs in pieces, with its indices intact', async () => {
    const traced = trace(executor());
    const small = executorOf('small', {
      async Open(command) {
        const outcome = await traced.execute(command);
        const { right } = outcome as { right: { abilities: { limits: object } } };
        right.abilities = { ...right.abilities, limits: { ...right.abilities.limits, storageBindingSize: 2048 } };
        return outcome;
      },
      otherwise: traced.execute,
    });
    const results = await runPromise(
      small,
      Gpu.withDevice(function* (device) {
        const mapped = elements(iota(1300)).map((x, index) => x.add(index));
        return [yield* mapped.read({ device }), yield* elements(yield* mapped.toBuffer(device)).read({ device })];
      }),
    );
    expect(results).toEqual([0, 1].map(() => iota(1300).map((i) => 2 * i)));
    expect(traced.counts.Dispatch).toBe(9);
  });

  test('a long chain, and one that uses each link twice, take linear time', async () => {
    let chain: Elements<'u32'> = elements(Uint32Array.of(1));
    for (let i = 0; i < 31; i++) chain = chain.zip(chain, (a, b) => a.add(b));
    for (let i = 0; i < 500; i++) chain = chain.map((x) => x.xor(i));
    expect([...(await resultOf((device) => chain.read({ device })))]).toEqual([2 ** 31]);
  });

  test('an equal expression is compiled once, though it is built again and by programs at once', async () => {
    const traced = trace(executor());
    await using context = await openContext(traced);
    const scaled = (factor: number) =>
      context.runPromise((device) =>
        elements(iota(2))
          .map((x) => x.mul(factor))
          .read({ device }),
      );
    const results = [...(await Promise.all([5, 5, 7].map(scaled))), await scaled(5)];
    expect(results.map((result) => result[1])).toEqual([5, 5, 7, 5]);
    const pipelines = traced.entries.flatMap(({ command }) => (command.tag === 'Dispatch' ? [command.pipeline] : []));
    expect(new Set(pipelines).size).toBe(1);
    expect(await context.runPromise((device) => device.memoryUsage())).toEqual(nothing);
  });

  test('bad input is named', async () => {
    const message = async (bad: Elements<'u32'>) => (await errorOf((device) => bad.read({ device }))).message;
    expect(await message(elements(iota(2)).zip(iota(3), (a, b) => a.add(b)))).toMatch(/lengths 2 and 3/);
    expect(await message(elements(iota(2)).map(() => 2 as never))).toMatch(/must return an expression/);
    expect(await message(elements(new Float64Array(2) as never))).toMatch(/Float32Array/);
  });

  test('compute takes host values, and gives what the kernel can write', async () => {
    expect(await runPromise(executor(), compute(axpy, { a: 2, x: [1, 2], y: [10, 20] }))).toEqual({
      y: Uint32Array.of(12, 24),
    });
    const describing = kernel(
      { workgroup: [3], bindings: { tally: inout(struct({ count: array(u32, 3) })), out: output(array(f32)) } },
      function* ({ tally, out }) {
        yield* tally
          .field('count')
          .at(globalId.x)
          .update((old) => old.add(1));
        yield* out.at(globalId.x).store(globalId.x.to(f32));
      },
    );
    expect(await resultOf((device) => compute(describing, [{ count: [1, 2, 3] }, 3], { device }))).toEqual({
      tally: { count: Uint32Array.of(2, 3, 4) },
      out: Float32Array.of(0, 1, 2),
    });
    const mixed = await resultOf(function* (device) {
      return yield* compute(
        axpy,
        { a: 1, x: yield* device.buffer(words, iota(70)), y: 70 },
        { device, grid: { workgroups: 1 } },
      );
    });
    expect(mixed.y).toEqual(iota(70).fill(0, 64));
  });

  test('a WGSL string runs over an array, and its bindings are checked when it runs', async () => {
    const source = readWgsl(doubler);
    expect(await resultOf((device) => compute(source, [[1, 2, 3]], { device }))).toEqual({
      data: Float32Array.of(2, 4, 6),
    });
    const message = async (args: Record<string, unknown>) =>
      (await errorOf((device) => compute(source, args, { device }))).message;
    expect(await message({})).toMatch(/"data" is missing/);
    expect(await message({ data: [1], extra: [1] })).toMatch(/no binding "extra"/);
    expect(await message({ data: ['one'] })).toMatch(/"data" got a wrong value\[0\]: expected f32/);
    expect((await failureOf(executor(), compute(readWgsl('fn ('), [new Float32Array(1)]))).tag).toMatch(
      /refused|compile/,
    );
  });
});

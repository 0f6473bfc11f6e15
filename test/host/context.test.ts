import { assert, type Device, executor as executorOf, Gpu, inout, kernel, openContext, u32 } from 'isokernel';
import { trace } from 'isokernel/trace';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { axpy, iota, nothing, words } from './support.js';

const usage = (device: Device) => device.memoryUsage();
const never = Gpu.fromPromise(() => new Promise(() => {}));

describe.each(backends)('$name', ({ executor }) => {
  test('kernels, and kept buffers and recordings, outlive a run; the rest does not', async () => {
    const traced = trace(executor());
    await using context = await openContext(traced);
    const { y, step } = await context.keep(function* (device) {
      const y = yield* device.zeros(words, 2);
      const step = yield* device.record(function* () {
        yield* device.dispatch(axpy, { a: 1, x: yield* device.buffer(words, [1, 2]), y }, { workgroups: 1 });
      });
      return { y, step };
    });
    const kept = await context.runPromise(usage);
    for (let frame = 0; frame < 3; frame++)
      await context.runPromise(function* (device) {
        yield* step.replay();
        yield* device.dispatch(axpy, { a: 10, x: yield* device.buffer(words, [1, 1]), y }, { workgroups: 1 });
      });
    expect([...(await context.runPromise(y.read()))]).toEqual([33, 36]);
    expect(await context.runPromise(usage)).toEqual(kept);
    expect(traced.counts).toMatchObject({ Open: 1, Load: 1 });
    await context.runPromise(Gpu.flatMap(() => y.free())(step.free()));
    expect(await context.runPromise(usage)).toEqual(nothing);
  });

  test('a keep that fails keeps nothing', async () => {
    await using context = await openContext(executor());
    await expect(
      context.keep((device) => Gpu.flatMap(() => Gpu.fail('no'))(device.zeros(words, 1))),
    ).rejects.toMatchObject({ tag: 'failed' });
    expect(await context.runPromise(usage)).toEqual(nothing);
  });

  test('close, using and await using each close once, after running programs', async () => {
    const traced = trace(executor());
    let pending, closed;
    {
      using context = await openContext(traced);
      closed = context;
      pending = context.runPromise(function* (device) {
        const buffer = yield* device.buffer(words, [7]);
        yield* Gpu.fromPromise(() => new Promise((resolve) => setTimeout(resolve, 5)));
        return yield* buffer.read();
      });
    }
    expect(await closed.run(usage)()).toMatchObject({ left: { tag: 'released' } });
    expect([...(await pending)]).toEqual([7]);
    await Promise.all([closed.close(), closed.close()]);
    expect(traced.counts.Close).toBe(1);
    {
      await using context = await openContext(traced);
      await context.keep((device) => device.zeros(words, 1));
    }
    expect(traced.entries.at(-1)).toMatchObject({ command: { tag: 'Close' }, duration: expect.any(Number) });
  });

  test("a program's signal stops it alone, and the context's stops all and closes it", async () => {
    const traced = trace(executor());
    const [whole, single] = [new AbortController(), new AbortController()];
    const context = await openContext(traced, { signal: whole.signal });
    const stuck = (device: Device) => Gpu.flatMap(() => never)(device.zeros(words, 1));
    const others = Array.from({ length: 20 }, () => context.run(stuck)());
    const first = context.run(stuck, { signal: single.signal })();
    single.abort();
    expect(await first).toMatchObject({ left: { tag: 'aborted' } });
    await expect.poll(async () => (await context.runPromise(usage)).buffers).toBe(20);
    whole.abort('shutting down');
    for (const outcome of [...others, context.run(usage)()])
      expect(await outcome).toMatchObject({ left: { tag: 'aborted', cause: 'shutting down' } });
    await expect.poll(() => traced.counts.Close).toBe(1);
    await context.close();
    expect(traced.counts.FreeBuffer).toBe(traced.counts.NewBuffer);
  });

  test('a signal that aborts while the device opens closes it', async () => {
    const controller = new AbortController();
    const traced = trace(executor());
    const slow = executorOf('slow', {
      Open: (command) => (controller.abort(), traced.execute(command)),
      otherwise: traced.execute,
    });
    await (await openContext(slow, controller)).close();
    expect(traced.counts).toEqual({ Open: 1, Close: 1 });
    await expect(openContext(slow, controller)).rejects.toMatchObject({ tag: 'aborted' });
  });

  test('200 programs at once each get their own result or their own error', async () => {
    const checked = kernel({ workgroup: [1], bindings: { y: inout(u32) } }, function* ({ y }) {
      yield* assert((yield* y.load()).rem(10).ne(3), 'ends in 3');
    });
    await using context = await openContext(executor({ debug: true }));
    const job = (id: number) =>
      context.run(function* (device) {
        const [x, y] = [yield* device.buffer(words, iota(id + 1)), yield* device.zeros(words, id + 1)];
        yield* device.dispatch(axpy, { a: id, x, y: id % 10 === 1 ? x : y }, { invocations: id + 1 });
        if (id % 10 === 2) yield* y.free();
        yield* device.dispatch(checked, { y: yield* device.buffer(u32, id) }, { workgroups: 1 });
        return (yield* y.read()).at(-1);
      })();
    const ids = [...iota(200)];
    const outcomes = (await Promise.all(ids.map(job))).map((each) =>
      each._tag === 'Left' ? each.left.tag : each.right,
    );
    expect(outcomes).toEqual(ids.map((id) => [undefined, 'aliasing', 'released', 'finding'][id % 10] ?? id * id));
    expect(await context.runPromise(usage)).toEqual(nothing);
  });

  test('a read that has begun gives its data, though another program overwrites and frees the buffer', async () => {
    await using context = await openContext(executor());
    const buffer = await context.keep((device) => device.buffer(words, iota(50_000)));
    const [read] = await Promise.all([
      context.runPromise(buffer.read()),
      context.runPromise(Gpu.flatMap(() => buffer.free())(buffer.clear())),
    ]);
    expect(read.findIndex((value, i) => value !== i)).toBe(-1);
  });
});

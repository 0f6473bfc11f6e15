import { either as E, taskEither as TE } from 'fp-ts';
import { array, type Device, executor, f32, Gpu, gpuError, run, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { trace } from 'isokernel/trace';
import { describe, expect, test } from 'vitest';
import { failureOf } from '../support.js';

const named = (device: Device, label: string) => device.zeros(array(f32), 1, { label });

const releases = ({ entries }: ReturnType<typeof trace>) =>
  entries.flatMap(({ command }) =>
    command.tag === 'FreeBuffer' ? [command.buffer.label] : command.tag === 'Close' ? ['device'] : [],
  );

const nested = (last: Gpu<unknown>) =>
  Gpu.withDevice(function* (device) {
    yield* named(device, 'a');
    yield* Gpu.region(function* () {
      yield* named(device, 'b');
      yield* named(device, 'c');
    });
    yield* named(device, 'd');
    yield* Gpu.region(function* () {
      yield* named(device, 'e');
      yield* last;
    });
  });

const order = ['c', 'b', 'e', 'd', 'a', 'device'];

describe('regions', () => {
  test('building a program runs nothing, and each run starts afresh', async () => {
    const traced = trace(cpu());
    const task = run(traced)(nested(Gpu.of(0)));
    expect(traced.entries).toEqual([]);
    await task();
    await task();
    expect(releases(traced)).toEqual([...order, ...order]);
  });

  const cause = new Error('mine');
  test.each([
    ['fail', Gpu.fail(cause), 'failed'],
    ['fromEither', Gpu.fromEither(E.left(cause)), 'failed'],
    ['fromTaskEither', Gpu.fromTaskEither(TE.left(cause)), 'failed'],
    ['a rejection', Gpu.fromPromise(() => Promise.reject(cause)), 'thrown'],
    [
      'an exception',
      Gpu.gen(() => {
        throw cause;
      }),
      'thrown',
    ],
  ])('after %s, everything is released, the last first', async (_, last, tag) => {
    const traced = trace(cpu());
    expect(await failureOf(traced, nested(last))).toMatchObject({ tag, cause });
    expect(releases(traced)).toEqual(order);
  });

  test("a failed release stops no other, and is reported only if the body's own failure is not", async () => {
    const failing = () =>
      trace(cpu(), { fail: (command) => command.tag === 'FreeBuffer' && command.buffer.label === 'e' });
    const [clean, dirty] = [failing(), failing()];
    expect((await failureOf(clean, nested(Gpu.of(0)))).tag).toBe('driver');
    expect((await failureOf(dirty, nested(Gpu.fail(cause)))).tag).toBe('failed');
    expect([releases(clean), releases(dirty)]).toEqual([order, order]);
  });

  test('an executor that throws or rejects fails the program, which still releases', async () => {
    for (const MemoryUsage of [() => Promise.reject(cause), () => JSON.parse('{')]) {
      const traced = trace(cpu());
      const program = Gpu.withDevice((device) => device.memoryUsage());
      expect((await failureOf(executor('odd', { MemoryUsage, otherwise: traced.execute }), program)).tag).toBe(
        'thrown',
      );
      expect(releases(traced)).toEqual(['device']);
    }
  });

  test('what is freed early is not freed again, and a second free is an error', async () => {
    const traced = trace(cpu());
    const second = await runPromise(
      traced,
      Gpu.withDevice(function* (device) {
        const buffer = yield* named(device, 'early');
        yield* buffer.free();
        return yield* Gpu.attempt(buffer.free());
      }),
    );
    expect(second).toMatchObject({ left: { tag: 'released' } });
    expect(releases(traced)).toEqual(['early', 'early', 'device']);
  });

  test('attempt and catch both go on, after the inner region has released', async () => {
    const program = Gpu.withDevice(function* (device) {
      const failing = Gpu.withBuffer(device, array(f32), [1], () => Gpu.fail(gpuError('limit', 'too much')));
      const attempted = yield* Gpu.attempt(failing);
      try {
        return yield* failing;
      } catch (caught) {
        return { attempted, caught, live: (yield* device.memoryUsage()).buffers };
      }
    });
    expect(await runPromise(cpu(), program)).toMatchObject({
      attempted: { left: { tag: 'limit' } },
      caught: { tag: 'limit' },
      live: 0,
    });
  });

  test('regions nest deeper than the stack', async () => {
    const deep = (levels: number): Gpu<number> => Gpu.region(() => (levels === 0 ? Gpu.of(7) : deep(levels - 1)));
    expect(await runPromise(cpu(), deep(20_000))).toBe(7);
  });
});

describe('abort', () => {
  test('a signal that is already aborted lets nothing start', async () => {
    const traced = trace(cpu());
    const error = await failureOf(traced, nested(Gpu.of(0)), { signal: AbortSignal.abort('why') });
    expect(error).toMatchObject({ tag: 'aborted', cause: 'why' });
    expect(traced.entries).toEqual([]);
  });

  test('an abort at any command leaves nothing behind', async () => {
    for (let at = 0; at < 6; at++) {
      const controller = new AbortController();
      const traced = trace(cpu(), { fail: (_, index) => void (index === at && controller.abort()) });
      expect((await failureOf(traced, nested(Gpu.of(0)), controller)).tag).toBe('aborted');
      expect(traced.counts.FreeBuffer).toBe(traced.counts.NewBuffer);
      expect(traced.entries.at(-1)!.command.tag).toBe('Close');
    }
  });

  test('a timer stops a loop that never waits and catches every failure', async () => {
    let finished = false;
    const forever = Gpu.withDevice(function* (device) {
      try {
        for (;;) {
          try {
            yield* device.memoryUsage();
          } catch {
            yield* Gpu.attempt(device.memoryUsage());
          }
        }
      } finally {
        finished = true;
      }
    });
    expect((await failureOf(cpu(), forever, { signal: AbortSignal.timeout(20) })).tag).toBe('aborted');
    expect(finished).toBe(true);
  });

  test('it interrupts a host effect that never ends, and neither attempt nor catch hides it', async () => {
    const never = Gpu.fromPromise(() => new Promise(() => {}));
    const caught = Gpu.gen(function* () {
      try {
        yield* never;
      } catch {
        return;
      }
    });
    for (const last of [Gpu.attempt(never), caught]) {
      const traced = trace(cpu());
      const controller = new AbortController();
      const abortSoon = Gpu.fromPromise(async () => void setTimeout(() => controller.abort()));
      const program = nested(Gpu.flatMap((): Gpu<unknown> => last)(abortSoon));
      expect((await failureOf(traced, program, controller)).tag).toBe('aborted');
      expect(releases(traced)).toEqual(order);
    }
  });

  test("another program's abort is an ordinary failure", async () => {
    const other = Gpu.fromTaskEither(run(cpu(), { signal: AbortSignal.abort() })(nested(Gpu.of(0))));
    expect(await runPromise(cpu(), Gpu.attempt(other))).toMatchObject({ left: { tag: 'aborted' } });
  });
});

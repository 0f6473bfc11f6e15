import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { type Executor, executor as executorOf, Gpu, gpuError, openContext, run } from 'isokernel';
import { trace } from 'isokernel/trace';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { axpy, nothing, words } from './support.js';

describe.each(backends)('$name', ({ name, executor }) => {
  test('100,000 dispatches, 10,000 allocations and 200 programs at once leave memory flat, and the process exits', async () => {
    const args = ['--expose-gc', '--import', 'tsx', 'scripts/strain.ts', name];
    const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 170_000 });
    const report = JSON.parse(stdout) as Record<string, Record<string, number>>;
    expect(Object.keys(report)).toEqual(['dispatches', 'allocations', 'programs']);
    for (const { rounds, counted, buffers, heapMiB, residentMiB } of Object.values(report)) {
      expect({ counted, buffers }).toEqual({ counted: rounds, buffers: 0 });
      // 40 bytes kept for each dispatch, or a fifth of the allocations, would exceed these.
      expect(heapMiB, stdout).toBeLessThan(4);
      expect(residentMiB, stdout).toBeLessThan(128);
    }
  });

  const program = Gpu.withDevice(function* (device) {
    const y = yield* device.buffer(words, [1, 2]);
    const texture = yield* device.texture({ width: 2, height: 1, format: 'r32uint' });
    yield* texture.writeBytes(Uint32Array.of(3, 4));
    const step = Gpu.withBuffer(device, words, [10, 20], (x) =>
      device.dispatch(axpy, { a: 1, x, y }, { workgroups: 1 }),
    );
    yield* step;
    yield* (yield* device.record(step)).replay();
    yield* device.time(step);
    const copy = yield* device.fromBytes(words, yield* texture.readBytes());
    yield* y.copyTo(copy);
    yield* y.clear();
    yield* device.flush();
    return [...(yield* copy.read())];
  });

  test('a failure at each command in turn is the one reported, and all that was made is released', async () => {
    await using context = await openContext(executor());
    // Every run borrows one device, so that what it leaves there can be counted.
    const inner = executor();
    const borrowing: Executor = executorOf(name, {
      Open: () => ({ _tag: 'Right', right: context.device.handle }),
      Close: () => ({ _tag: 'Right', right: undefined }),
      otherwise: inner.execute,
    });
    const clean = trace(borrowing);
    expect(await run(clean)(program)()).toMatchObject({ right: [31, 62] });
    expect(clean.entries.length).toBeGreaterThan(35);
    const error = gpuError('out-of-memory', 'injected');
    for (const [at, { command }] of clean.entries.entries()) {
      const traced = trace(borrowing, { fail: (_, index) => index === at && error });
      expect(await run(traced)(program)(), command.tag).toEqual({ _tag: 'Left', left: error });
      expect(traced.counts.Close).toBe(at === 0 ? undefined : 1);
      // A release that was failed never arrived. It is sent now, and must be the only one owed.
      if (command.tag.startsWith('Free')) await inner.execute(traced.entries[at]!.command);
      expect(await context.runPromise(context.device.memoryUsage()), `${command.tag} at ${at}`).toEqual(nothing);
    }
  });
});

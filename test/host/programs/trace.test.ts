import { Gpu, gpuError, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { chromeTrace, showKernelTimes, trace } from 'isokernel/trace';
import { describe, expect, test } from 'vitest';
import { backends } from '../../support/backends.js';
import { axpy, failureOf, words } from '../support.js';

const program = Gpu.withDevice(function* (device) {
  const [x, y] = [yield* device.buffer(words, [1, 2]), yield* device.zeros(words, 2)];
  const step = device.dispatch(axpy, { a: 3, x, y }, { workgroups: 1 });
  yield* step;
  yield* (yield* device.record(step)).replay();
  return [...(yield* y.read())];
});

const commands =
  'Open NewBuffer WriteBuffer NewBuffer Load Dispatch Record Replay ReadBuffer FreeRecording FreeBuffer FreeBuffer Close';

describe.each(backends)('$name', ({ executor }) => {
  test('every executor sees the same commands', async () => {
    const traced = trace(executor());
    expect(await runPromise(traced, program)).toEqual([6, 12]);
    expect(traced.entries.map(({ command }) => command.tag).join(' ')).toBe(commands);
  });

  test('timings run each dispatch once, and become a Chrome trace', async () => {
    const inner = trace(executor());
    const traced = trace(inner, { timings: true });
    expect(await runPromise(traced, program)).toEqual([6, 12]);
    expect(inner.counts.FreeRecording).toBe(inner.counts.Record);
    const timed = traced.entries.filter(({ deviceTime }) => deviceTime !== undefined);
    expect(timed.map(({ command }) => command.tag)).toEqual(['Dispatch', 'Replay']);
    const { traceEvents } = JSON.parse(chromeTrace(traced)) as {
      traceEvents: { ph: string; tid: number; ts: number; dur: number }[];
    };
    const spans = traceEvents.filter(({ ph }) => ph === 'X');
    expect(spans.filter(({ tid }) => tid === 2)).toMatchObject([
      { name: 'axpy', dur: timed[0]!.deviceTime! * 1000, args: { workgroups: [1, 1, 1] } },
      { name: 'Replay' },
      { name: 'axpy', dur: timed[1]!.deviceTime! * 1000 },
    ]);
    expect(spans).toHaveLength(traced.entries.length + 3);
    expect(spans.every(({ ts, dur }) => ts >= 0 && dur >= 0)).toBe(true);
  });

  test('each command of a recorded frame is timed, and added up by kernel', async () => {
    const traced = trace(executor(), { timings: true });
    const frames = Gpu.withDevice(function* (device) {
      const [x, y] = [yield* device.buffer(words, [1, 2]), yield* device.zeros(words, 2)];
      const frame = yield* device.record(function* () {
        for (const a of [1, 2]) yield* device.dispatch(axpy, { a, x, y }, { workgroups: 1 });
        yield* y.copyTo(x);
      });
      for (let i = 0; i < 2; i++) yield* frame.replay();
      yield* frame.free();
      return [[...(yield* x.read())], yield* Gpu.attempt(frame.replay())];
    });
    expect(await runPromise(traced, frames)).toMatchObject([[12, 24], { left: { tag: 'released' } }]);
    const parts = traced.entries.flatMap((entry) => entry.parts ?? []);
    const dispatches = parts.filter(({ command }) => command.tag === 'Dispatch');
    expect(parts).toHaveLength(6);
    expect(traced.kernels.toSorted((a, b) => b.calls - a.calls)).toEqual([
      { name: 'axpy', calls: 4, deviceTime: dispatches.reduce((sum, { deviceTime }) => sum + deviceTime, 0) },
      { name: '(copy)', calls: 2, deviceTime: expect.any(Number) },
    ]);
  });
});

test('a failed command does not reach the executor, and its entry has the error', async () => {
  const error = gpuError('out-of-memory', 'full');
  const inner = trace(cpu());
  const traced = trace(inner, { fail: (_, index) => index === 3 && error });
  expect(await failureOf(traced, program)).toBe(error);
  expect(traced.entries.map((entry) => entry.error)).toEqual([
    undefined,
    undefined,
    undefined,
    error,
    undefined,
    undefined,
  ]);
  expect([traced.counts.NewBuffer, inner.counts.NewBuffer]).toEqual([2, 1]);
});

test('without entries, only counts are kept', async () => {
  const traced = trace(cpu(), { entries: false });
  await runPromise(traced, program);
  expect(traced).toMatchObject({ entries: [], counts: { NewBuffer: 2, Dispatch: 1 } });
});

test('times are printed as a table', () => {
  const kernels = [
    { name: 'jacobi', calls: 40, deviceTime: 3 },
    { name: 'advect', calls: 2, deviceTime: 1 },
  ];
  expect(showKernelTimes({ kernels }).split('\n')).toEqual([
    'Kernel  Calls  Total ms  Each ms   Share',
    'jacobi     40     3.000   0.0750   75.0%',
    'advect      2     1.000   0.5000   25.0%',
    'All        42     4.000   0.0952  100.0%',
  ]);
  expect(showKernelTimes(trace(cpu()))).toMatch(/timings: true/);
});

import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { array, assert, elements, Gpu, inout, kernel, run, runPromise, u32, workgroupMemory } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { readWgsl } from 'isokernel/formats';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { cpuDriver } from '../../interpreters/cpu/driver.js';
import { executorOf } from '../../src/gpu/executor/executor-of.js';
import { deviceOf } from '../../src/gpu/executor/registry.js';
import { standIn } from '../cuda/stand-in.js';
import { backends } from '../support/backends.js';

const options = { workgroup: [1], bindings: { y: inout(array(u32)) } } as const;
const adding = (term: number) => kernel(options, ({ y }) => y.at(0).update((old) => old.add(term)));
const once = { workgroups: 1 };

setFlagsFromString('--expose-gc');
async function collect() {
  await setImmediate();
  runInNewContext('gc')();
  for (let turn = 0; turn < 3; turn++) await setImmediate();
}

describe.each([...backends, { name: 'the stand-in for CUDA', executor: standIn().executor }])(
  '$name',
  ({ executor }) => {
    test('an equal kernel, text or one-liner compiles nothing', () =>
      runPromise(
        executor(),
        Gpu.withDevice(function* (device) {
          const { driver } = deviceOf(device.handle);
          const spies = [vi.spyOn(driver, 'load'), ...(driver.loadWgsl ? [vi.spyOn(driver, 'loadWgsl')] : [])];
          const y = yield* device.zeros(array(u32), 1);
          for (const term of [1, 2, 1, 2, 1]) {
            const text = `override term: u32; @group(0) @binding(0) var<storage, read_write> y: array<u32>;
            @compute @workgroup_size(1) fn main() { y[0] += term; }`;
            yield* device.dispatch(adding(term), { y }, once);
            yield* device.dispatch(readWgsl(text, { constants: { term: 10 * term } }), { y }, once);
            yield* elements(y)
              .map((value) => value.add(term))
              .into(device, yield* device.zeros(array(u32), 1));
          }
          expect([...(yield* y.read())]).toEqual([77]);
          expect(spies.flatMap(({ mock }) => mock.calls)).toHaveLength(5);
        }),
      ));

    test('a finding or a refusal has the name and the line of the kernel that was dispatched', async () => {
      const failing = [
        kernel(options, ({ y }) => assert(y.length.eq(0), 'empty')),
        kernel(options, ({ y }) => assert(y.length.eq(0), 'empty')),
        kernel(options, () => workgroupMemory(array(u32))),
        kernel(options, () => workgroupMemory(array(u32))),
      ];
      const sources = [...failing, { ...failing[0], name: 'renamed' }];
      const messages = await runPromise(
        executor({ debug: true }),
        Gpu.withDevice(function* (device) {
          const y = yield* device.zeros(array(u32), 1);
          const messages = [];
          for (const source of sources)
            messages.push((yield* Gpu.attempt(device.dispatch(source, { y }, once))).left.message);
          return messages;
        }),
      );
      expect(messages).toEqual(
        sources.map(({ name, at }) => expect.stringMatching(new RegExp(`"${name}"[^]*test.ts:${at.line}:`))),
      );
    });
  },
);

test('a finding has the labels of the kernel that was dispatched', async () => {
  const onFinding = vi.fn();
  const program = Gpu.withDevice(function* (device) {
    const y = yield* device.zeros(array(u32), 1);
    for (const label of ['first', 'second']) {
      const reading = kernel(options, function* ({ y }) {
        yield* y.at(0).store(yield* (yield* workgroupMemory(u32, { label, uninitialized: true })).load());
      });
      yield* device.dispatch(reading, { y }, once);
    }
  });
  await run(cpu({ onFinding }))(program)();
  expect(onFinding.mock.calls.map(([{ message }]) => /first|second/.exec(message)?.[0])).toEqual(['first', 'second']);
});

/** Loads far more kernels than the cache keeps, and then uses a kernel and a recording from before them. */
const churn = (count: () => number) =>
  Gpu.withDevice(function* (device) {
    const [y, held] = [yield* device.zeros(array(u32), 1), adding(1000)];
    yield* device.load(held);
    const recording = yield* device.record(() => device.dispatch(adding(2000), { y }, once));
    const before = count();
    for (let term = 0; term < 330; term++) yield* device.load(adding(term));
    yield* Gpu.fromPromise(collect);
    yield* device.dispatch(held, { y }, once);
    yield* recording.replay();
    return { sum: (yield* y.read())[0], kept: count() - before };
  });

test('a device keeps 256 pipelines that nothing else holds', async () => {
  const [driver, loaded] = [cpuDriver({}), []];
  const counting = executorOf('cpu', () => ({
    ...driver,
    load: (source) => (loaded.push(new WeakRef(source)), driver.load(source)),
  }));
  const alive = () => loaded.filter((each) => each.deref() !== undefined).length;
  expect(await runPromise(counting, churn(alive))).toEqual({ sum: 3000, kept: 256 });
});

test('CUDA unloads the code of the rest, and of all when it closes', async () => {
  const driver = standIn();
  onTestFinished(() => expect(driver.faults).toEqual([]));
  const { sum, kept } = await runPromise(driver.executor(), churn(driver.held));
  // The recording's graph is made at its first replay.
  expect([sum, kept, driver.held()]).toEqual([3000, 256 + 1, 0]);
});

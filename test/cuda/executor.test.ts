import { either as E } from 'fp-ts';
import {
  array,
  assert,
  atomic,
  f32,
  forRange,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  localIndex,
  openContext,
  output,
  print,
  privateMemory,
  returnEarly,
  runPromise,
  u32,
  uniform,
  vec,
  when,
  workgroupCount,
  workgroupId,
  workgroupMemory,
} from 'isokernel';
import { cuda } from 'isokernel/cuda';
import { availableParallelism } from 'node:os';
import { describe, expect, test } from 'vitest';
import { range } from '../ptx/cards.js';
import { onNvidia } from '../support/backends.js';
import { copyThreads } from '../support/copy-threads.js';
import { standIn } from './stand-in.js';

const add = kernel({ workgroup: [4], bindings: { step: uniform(u32), data: inout(array(u32)) } }, ({ step, data }) =>
  data.at(globalId.x).update((old) => old.add(step)),
);

const scaled = kernel(
  {
    workgroup: [4],
    bindings: { w: input(array(u32)), x: input(array(u32)), y: output(array(u32)) },
    hints: { early: ['w'] },
  },
  ({ w, x, y }) => y.at(globalId.x).store(w.at(globalId.x).mul(x.at(globalId.x))),
);

/** Records dispatches of `scaled` on three buffers, each as the letters of its `w`, `x` and `y`. A lone letter is a clear. */
const chained = (steps: string) =>
  Gpu.withDevice(function* (device) {
    const buffers = {};
    for (const name of 'abc') buffers[name] = yield* device.buffer(array(u32), [1, 2, 3, 4]);
    const recording = yield* device.record(function* () {
      for (const [w, x, y] of steps.split(' ').map((step) => [...step].map((name) => buffers[name])))
        yield* x === undefined ? w.clear() : device.dispatch(scaled, { w, x, y }, { workgroups: 1 });
    });
    yield* recording.replay();
    return [...(yield* buffers['c'].read())];
  });

test.for([
  { steps: 'abc acb abc', early: 2, result: [1, 16, 81, 256] },
  { steps: 'abc cab bac', early: 0, result: [1, 16, 81, 256] },
  { steps: 'aab aac bac', early: 1, result: [1, 8, 27, 64] },
  { steps: 'aac b aac', early: 0, result: [1, 4, 9, 16] },
  { steps: 'abc acb abc', early: 0, result: [1, 16, 81, 256], driver: { version: 12020 } },
  { steps: 'abc acb abc', early: 0, result: [1, 16, 81, 256], driver: { sm: 89 } },
])('$early of the dispatches $steps start early, with $driver', async ({ steps, early, result, driver: options }) => {
  const driver = standIn(options);
  driver.fail('cuLaunchKernelEx', 1, early);
  expect(await runPromise(driver.executor(), chained(steps))).toEqual(result);
  if (onNvidia) expect(await runPromise(cuda(), chained(steps))).toEqual(result);
  if (early === 0) return;
  driver.fail('cuLaunchKernelEx', 1, early - 1);
  await expect(runPromise(driver.executor(), chained(steps))).rejects.toThrow(/cuLaunchKernelEx/);
  expect(driver.texts[0]).toMatch(/ld\.global\.b32[^]*\.wait;[^]*ld\.global\.b32[^]*st\.global/);
});

/** Writes a slice from inside one array, ending in a piece of a few bytes, and reads it into the middle of another. */
const roundTrip = Gpu.withDevice(function* (device) {
  const length = 2 ** 23 + 3;
  const [source, target] = [new Uint32Array(length + 1), new Uint32Array(new SharedArrayBuffer(4 * length + 16))];
  for (let i = 1; i <= length; i++) source[i] = 7 * i;
  const buffer = yield* device.zeros(array(u32), length + 2);
  yield* buffer.slice(1).write(source.subarray(1));
  yield* buffer.readInto(target.subarray(1));
  expect(target.findIndex((word, i) => word !== (source[i - 1] ?? 0))).toBe(-1);
});

test('a large transfer goes through pinned memory that is given back, or without if there is none', async () => {
  const driver = standIn();
  await copyThreads();
  driver.fail('cuMemHostAlloc', 2);
  await runPromise(driver.executor(), roundTrip);
  expect(driver.held()).toBe(0);
  if (availableParallelism() === 1) return;
  driver.fail('cuMemcpyHtoDAsync_v2', 1, 2);
  await expect(runPromise(driver.executor(), roundTrip)).rejects.toThrow(/cuMemcpyHtoDAsync/);
  expect(driver.held()).toBe(0);
});

/** How many times a timer fired while the promise was pending. */
async function ticksDuring(start: () => Promise<unknown>) {
  let ticks = 0;
  const timer = setInterval(() => ticks++, 1);
  await start().finally(() => clearInterval(timer));
  return ticks;
}

describe.for([
  { title: 'the stand-in', open: standIn().executor },
  { title: 'the stand-in without pools', open: standIn({ pools: false, sm: 75 }).executor },
  ...(onNvidia ? [{ title: 'the NVIDIA card', open: cuda }] : []),
])('on $title', ({ open }) => {
  const withDevice = (body, options?) => runPromise(open(options), Gpu.withDevice(body));

  test('memory that is used again starts as zeros', async () => {
    const seen = await withDevice(function* (device) {
      yield* (yield* device.buffer(array(u32), [1, 2, 3])).free();
      return [...(yield* (yield* device.zeros(array(u32), 3)).read())];
    });
    expect(seen).toEqual([0, 0, 0]);
  });

  test('a transfer of several pieces arrives whole', async () => {
    await copyThreads();
    await runPromise(open(), roundTrip);
  });

  test('a large copy in a recording moves exactly its range', async () => {
    const words = new Uint32Array(2 ** 18 + 12).map((_, at) => at + 1);
    const bytes = await withDevice(function* (device) {
      const [from, to] = [yield* device.fromBytes(array(u32), words), yield* device.zeros(array(u32), words.length)];
      yield* device.time(from.slice(4, words.length - 4).copyTo(to.slice(4, words.length - 4)));
      return yield* to.readBytes();
    });
    expect(Buffer.compare(bytes, new Uint8Array(words.fill(0, 0, 4).fill(0, -4).buffer))).toBe(0);
  });

  test('a uniform goes by value, in a buffer, or through memory when it is big', async () => {
    const bindings = { steps: uniform(array(vec(4, u32), 300)), data: inout(array(u32)) };
    const big = kernel({ workgroup: [1], bindings }, ({ steps, data }) =>
      data.at(0).update((old) => old.add(steps.at(old).w)),
    );
    const seen = await withDevice(function* (device) {
      const data = yield* device.zeros(array(u32), 1);
      const steps = range(300).map((at) => [0, 0, 0, at]);
      yield* device.dispatch(add, { step: 1, data }, { workgroups: 1 });
      yield* device.dispatch(add, { step: yield* device.buffer(u32, 10), data }, { workgroups: 1 });
      yield* device.dispatch(big, { steps, data }, { workgroups: 1 });
      const recording = yield* device.record(device.dispatch(big, { steps, data }, { workgroups: 1 }));
      yield* recording.replay();
      expect(yield* recording.time()).toBeGreaterThan(0);
      return [...(yield* data.read())];
    });
    expect(seen).toEqual([88]);
  });

  test('an indirect dispatch runs each workgroup once, afresh, and reads its counts at each replay', async () => {
    const source = kernel({ workgroup: [40], bindings: { hits: inout(array(atomic(u32))) } }, function* ({ hits }) {
      const [shared, own] = [yield* workgroupMemory(atomic(u32)), yield* privateMemory(u32)];
      yield* own.update((old) => old.add(1));
      yield* when(localIndex.gt(2), returnEarly());
      const position = workgroupId.z.mul(workgroupCount.y).add(workgroupId.y).mul(workgroupCount.x).add(workgroupId.x);
      yield* hits.at(position).atomicAdd((yield* shared.atomicAdd(1)).add(yield* own.load()));
    });
    const grids = [
      [1, 1, 1],
      [5, 3, 2],
      [1, 1, 40],
      [0, 4, 4],
      [1, 0, 2 ** 32 - 1],
      ...(open === cuda ? [[3001, 2, 3]] : []),
    ];
    await withDevice(function* (device) {
      const [hits, counts] = [yield* device.zeros(array(atomic(u32)), 20000), yield* device.zeros(array(u32), 3)];
      const recording = yield* device.record(function* () {
        yield* hits.clear();
        yield* device.dispatch(source, { hits }, { indirect: counts });
      });
      for (const [x, y, z] of grids) {
        yield* counts.write([x, y, z]);
        yield* recording.replay();
        const total = x * y * z;
        expect((yield* hits.read()).findIndex((sum, at) => sum !== (at < total ? 6 : 0))).toBe(-1);
      }
    });
  });

  test('print and assert run only with debug, in recordings too', async () => {
    const source = kernel({ workgroup: [1], bindings: { value: uniform(u32) } }, function* ({ value }) {
      yield* print`value ${value}`;
      yield* assert(value.lt(3), 'too big');
    });
    const program = function* (device) {
      const dispatch = (value) => device.dispatch(source, { value }, { workgroups: 1 });
      yield* (yield* device.record(Gpu.traverseArray(dispatch)([1, 2]))).replay();
      return yield* Gpu.attempt(dispatch(3));
    };
    const lines: string[] = [];
    const onPrint = (line) => lines.push(line);
    expect(E.isRight(await withDevice(program, { onPrint }))).toBe(true);
    expect(await withDevice(program, { onPrint, debug: true })).toMatchObject({
      left: { findings: [{ kind: 'assertion' }] },
    });
    expect(lines).toEqual(['value 1', 'value 2', 'value 3']);
  });

  test('two opens of one card are independent, and can share memory', async () => {
    const seen = await withDevice(function* (outer) {
      const data = yield* outer.buffer(array(u32), [1, 2]);
      yield* outer.flush();
      const native = yield* data.expose();
      yield* Gpu.withDevice(function* (inner) {
        yield* inner.dispatch(add, { step: 10, data: yield* inner.adopt(array(u32), native) }, { workgroups: 1 });
        const refused = yield* Gpu.attempt(Gpu.map(() => 0)(inner.adopt(array(u32), { address: 4, size: 8 })));
        expect(refused).toMatchObject({ left: { tag: 'invalid-argument' } });
      });
      yield* outer.dispatch(add, { step: 100, data }, { workgroups: 1 });
      return [...(yield* data.read())];
    });
    expect(seen).toEqual([111, 112]);
  });
});

test('one program holds two cards', async () => {
  const on = (ordinal, body) => Gpu.withDevice(body, { ordinal });
  const program = on(0, (first) =>
    on(1, function* (second) {
      const pairs = [
        [first, yield* first.buffer(array(u32), [1])],
        [second, yield* second.buffer(array(u32), [2])],
      ];
      for (const [device, data] of pairs) yield* device.dispatch(add, { step: 5, data }, { workgroups: 1 });
      return yield* Gpu.traverseArray(([device, data]) =>
        Gpu.map(([value]) => `${device.handle.name}: ${value}`)(data.read()),
      )(pairs);
    }),
  );
  expect(await runPromise(standIn().executor(), program)).toEqual(['First card: 6', 'Second card: 7']);
});

test('a wait leaves the event loop free, and commands given meanwhile keep their order', async () => {
  const driver = standIn();
  const context = await openContext(driver.executor());
  const ticks = await ticksDuring(() =>
    context.runPromise(function* (device) {
      const data = yield* device.buffer(array(u32), [1]);
      yield* device.load(add);
      driver.busy(100);
      const change = () => context.runPromise(() => device.dispatch(add, { step: 1, data }, { workgroups: 1 }));
      const later = new Promise((resolve) => setTimeout(() => resolve(change()), 0));
      expect([...(yield* data.read())]).toEqual([1]);
      yield* Gpu.fromPromise(() => later);
      expect([...(yield* data.read())]).toEqual([2]);
    }),
  );
  await context.close();
  expect(ticks).toBeGreaterThan(1);
  expect(driver.held()).toBe(0);
});

test.each([2, 2 ** 18])('%i words that are refilled while the device is busy arrive as they were', async (length) => {
  const driver = standIn();
  await using context = await openContext(driver.executor());
  const buffers = await Promise.all([0, 1, 2].map(() => context.keep((device) => device.zeros(array(u32), length))));
  const scratch = new Uint32Array(length);
  driver.busy(30);
  const runs = buffers.map((data, run) => {
    scratch.fill(run + 1);
    return context.runPromise(function* () {
      yield* data.write(scratch);
      return (yield* data.read()).at(-1);
    });
  });
  scratch.fill(9);
  expect(await Promise.all(runs)).toEqual([1, 2, 3]);
});

describe.runIf(onNvidia)('on NVIDIA hardware', () => {
  test('a long kernel leaves the event loop free', async () => {
    const slow = kernel({ workgroup: [1], bindings: { data: inout(array(f32)) } }, ({ data }) =>
      forRange(2e6, () => data.at(0).update((old) => old.cos())),
    );
    const context = await openContext(cuda());
    const ticks = await ticksDuring(() =>
      context.runPromise(function* (device) {
        yield* device.dispatch(slow, { data: yield* device.zeros(array(f32), 1) }, { workgroups: 1 });
        yield* device.flush();
      }),
    );
    await context.close();
    expect(ticks).toBeGreaterThan(10);
  });

  test('elements and bytes past 2 GiB are reached', async () => {
    const length = 2 ** 30 - 64;
    const mark = kernel({ workgroup: [2], bindings: { at: uniform(u32), data: output(array(u32)) } }, ({ at, data }) =>
      data.at(at.add(localIndex).sub(1)).store(0x04030201),
    );
    const bindings = { at: uniform(u32), data: input(array(u32)), out: output(array(u32)) };
    const look = kernel({ workgroup: [2], bindings }, ({ at, data, out }) =>
      out.at(localIndex).store(data.byte(at.add(localIndex).mul(4).sub(2))),
    );
    const program = Gpu.withDevice(function* (device) {
      const [data, out] = [yield* device.zeros(array(u32), length), yield* device.zeros(array(u32), 2)];
      yield* device.dispatch(mark, { at: length, data }, { workgroups: 1 });
      yield* device.dispatch(look, { at: length, data, out }, { workgroups: 1 });
      return [[...(yield* data.slice(length - 2).read())], [...(yield* out.read())]];
    });
    expect(await runPromise(cuda(), program)).toEqual([
      [0, 0x04030201],
      [3, 4],
    ]);
  });
});

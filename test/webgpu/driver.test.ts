import {
  array,
  f32,
  Gpu,
  inout,
  input,
  isGpuError,
  kernel,
  localIndex,
  output,
  runPromise,
  u32,
  uniform,
  when,
} from 'isokernel';
import { dawn } from 'isokernel/dawn';
import { readWgsl } from 'isokernel/formats';
import { describe, expect, test, vi } from 'vitest';
import { openContext } from '../../src/gpu/context.js';
import { dawnAdapter, plainDawn } from './support.js';

const one = { workgroups: 1 };
const words = array(u32);
const STORAGE = 0x80;
const COPIES = 0xc;

/** Order matters to its result. */
const mix = kernel({ workgroup: [4], bindings: { term: uniform(u32), hash: inout(words) } }, ({ term, hash }) =>
  hash.at(localIndex).update((old) => old.mul(31).add(term)),
);
const mixed = (terms) => terms.reduce((hash, term) => (Math.imul(hash, 31) + term) >>> 0, 0);

const onDawn = (body, executor = dawn()) => runPromise(executor, Gpu.withDevice(body));
const failure = (promise) =>
  promise.then(
    () => expect.unreachable('it should have failed'),
    (error) => (isGpuError(error) ? error : Promise.reject(error)),
  );
const ownDevice = async () => (await dawnAdapter()).requestDevice();

describe('batching', () => {
  test('100,000 dispatches with no read keep their order, in a bounded number of resources and submits in flight', async () => {
    const native = await ownDevice();
    const [buffers, groups] = [vi.spyOn(native, 'createBuffer'), vi.spyOn(native, 'createBindGroup')];
    const { queue } = native;
    const [submit, done] = [queue.submit.bind(queue), queue.onSubmittedWorkDone.bind(queue)];
    let [submitted, finished, mostInFlight] = [0, 0, 0];
    queue.submit = (commands) => {
      submit(commands);
      const number = ++submitted;
      mostInFlight = Math.max(mostInFlight, submitted - finished);
      void done().then(() => (finished = number));
    };
    Object.defineProperty(native, 'queue', { value: queue });
    const terms = Array.from({ length: 100_000 }, (_, i) => i >> 4);
    const [hash] = await onDawn(
      function* (device) {
        const hash = yield* device.zeros(words, 4);
        for (const term of terms) yield* device.dispatch(mix, { term, hash }, one);
        return yield* hash.read();
      },
      dawn({ device: native }),
    );
    native.destroy();
    expect(hash).toBe(mixed(terms));
    expect([buffers.mock.calls.length, groups.mock.calls.length]).toEqual([3, 1]);
    expect(submitted).toBeLessThan(300);
    expect(mostInFlight).toBeGreaterThan(0);
    expect(mostInFlight).toBeLessThanOrEqual(17);
  });

  test('a write waits for the dispatches before it, and a free for those that use the buffer', async () => {
    const got = await onDawn(function* (device) {
      const [term, hash] = [yield* device.buffer(u32, 1), yield* device.zeros(words, 4)];
      for (const next of [2, 3, 4]) {
        yield* device.dispatch(mix, { term, hash }, one);
        yield* term.write(next);
      }
      yield* device.dispatch(mix, { term, hash }, one);
      yield* term.free();
      return (yield* hash.read())[0];
    });
    expect(got).toBe(mixed([1, 2, 3, 4]));
  });

  test('small writes between dispatches join their batch, and go on in order when the arena is full', async () => {
    const native = await ownDevice();
    const encoders = vi.spyOn(native, 'createCommandEncoder');
    const terms = Array.from({ length: 100 }, (_, i) => i + 1);
    const got = await onDawn(
      function* (device) {
        const [padded, hash] = [yield* device.zeros(words, 2 ** 14), yield* device.zeros(words, 4)];
        for (const term of terms) {
          yield* padded.write(new Uint32Array(padded.length).fill(term));
          yield* device.dispatch(mix, { term: padded.slice(2 ** 13, 2 ** 13 + 1).as(u32), hash }, one);
        }
        return (yield* hash.read())[0];
      },
      dawn({ device: native }),
    );
    native.destroy();
    expect(got).toBe(mixed(terms));
    expect(encoders.mock.calls.length).toBeLessThan(10);
  });

  test('more inline uniforms than a layout has dynamic offsets, and more bytes than the arena has', async () => {
    const table = uniform(array('vec4<u32>', 4096));
    const bindings = {
      ...Object.fromEntries(Array.from({ length: 12 }, (_, i) => [`table${i}`, table])),
      hash: inout(words),
    };
    const many = kernel({ workgroup: [1], bindings }, function* ({ hash, ...tables }) {
      for (const each of Object.values(tables)) yield* hash.at(0).update((old) => old.mul(31).add(each.at(4095).w));
    });
    const [got] = await onDawn(function* (device) {
      const hash = yield* device.zeros(words, 1);
      for (const first of [0, 12, 24]) {
        const tables = Array.from({ length: 12 }, (_, i) => Array(4096).fill([0, 0, 0, first + i]));
        yield* device.dispatch(many, [...tables, hash], one);
      }
      return yield* hash.read();
    }, plainDawn());
    expect(got).toBe(mixed(Array.from({ length: 36 }, (_, i) => i)));
  });

  test.each([
    ['many steps', 200, 1],
    ['more inline bytes than the arena has', 70, 4096],
  ])('replays of %s are encoded ahead, and keep their order among other work', async (_, count, rows) => {
    const native = await ownDevice();
    const bindings = { table: uniform(array('vec4<u32>', rows)), extra: uniform(u32), hash: inout(words) };
    const step = kernel({ workgroup: [1], bindings }, ({ table, extra, hash }) =>
      hash.at(0).update((old) => old.mul(31).add(table.at(rows - 1).w.add(extra))),
    );
    const terms = Array.from({ length: count }, (_, i) => i);
    const [create, events] = [native.createCommandEncoder.bind(native), [] as string[]];
    native.createCommandEncoder = () => (events.push('encode'), create());
    const { queue } = native;
    const submit = queue.submit.bind(queue);
    queue.submit = (commands) => (events.push('submit'), submit(commands));
    Object.defineProperty(native, 'queue', { value: queue });
    const expected: number[] = [];
    const got = await onDawn(
      function* (device) {
        const [extra, hash] = [yield* device.buffer(u32, 0), yield* device.zeros(words, 4)];
        const recording = yield* device.record(function* () {
          for (const term of terms)
            yield* device.dispatch(step, { table: Array(rows).fill([0, 0, 0, term]), extra, hash }, one);
        });
        for (const round of [1, 2, 3, 4]) {
          yield* device.dispatch(mix, { term: extra, hash }, one);
          yield* extra.write(round);
          yield* recording.replay();
          expected.push(round - 1, ...terms.map((term) => term + round));
        }
        yield* device.flush();
        events.length = 0;
        yield* recording.replay();
        expect(events[0]).toBe('submit');
        expected.push(...terms.map((term) => term + 4));
        yield* extra.free();
        expect(yield* Gpu.attempt(recording.replay())).toMatchObject({ left: { tag: 'released' } });
        return (yield* hash.read())[0];
      },
      dawn({ device: native }),
    );
    native.destroy();
    expect(got).toBe(mixed(expected));
  });

  test.each([
    ["the device's clock", dawn],
    ["the host's clock", plainDawn],
  ])('timing by %s runs the work once, copies too', async (_, open) => {
    const { milliseconds, copied } = await onDawn(function* (device) {
      const [hash, copy] = [yield* device.zeros(words, 4), yield* device.zeros(words, 4)];
      const milliseconds = yield* device.time(function* () {
        yield* copy.clear();
        for (const term of [5, 6]) yield* device.dispatch(mix, { term, hash }, one);
        yield* hash.copyTo(copy);
      });
      return { milliseconds, copied: (yield* copy.read())[0] };
    }, open());
    expect(copied).toBe(mixed([5, 6]));
    expect(milliseconds).toBeGreaterThan(0);
    expect(milliseconds).toBeLessThan(60_000);
  });
});

describe('freed buffers', () => {
  /** Runs a program on a device whose buffers of the given sizes are listed as they are made. */
  async function watching(sizes, body) {
    const native = await ownDevice();
    const [create, made] = [native.createBuffer.bind(native), []];
    native.createBuffer = (descriptor) => {
      const buffer = create(descriptor);
      if (sizes(descriptor.size)) made.push(vi.spyOn(buffer, 'destroy'));
      return buffer;
    };
    const groups = vi.spyOn(native, 'createBindGroup');
    const alive = () => made.filter(({ mock }) => mock.calls.length === 0).length;
    const result = await onDawn((device) => body(device, alive), dawn({ device: native }));
    expect(alive()).toBe(0);
    native.destroy();
    return { result, made: made.length, groups: groups.mock.calls.length };
  }

  test('serve again as zeros, with their bind groups, and after the work that used them', async () => {
    const seen = await watching(
      (size) => size === 16,
      function* (device) {
        const out = yield* device.zeros(words, 24);
        for (let term = 1; term <= 6; term++)
          yield* Gpu.region(function* () {
            const hash = yield* device.zeros(words, 4);
            if (term % 2 === 0) yield* hash.write([100]);
            yield* device.dispatch(mix, { term, hash }, one);
            yield* hash.copyTo(out.slice(4 * term - 4, 4 * term));
          });
        return [...(yield* out.read())];
      },
    );
    const result = [1, 2, 3, 4, 5, 6].flatMap((term) => [term % 2 === 0 ? 3100 + term : term, term, term, term]);
    expect(seen).toEqual({ result, made: 1, groups: 1 });
  });

  test.each([
    ['number', Array.from({ length: 100 }, (_, i) => i + 1), 64],
    ['bytes', [2 ** 24, 2 ** 25, 2 ** 25 + 1], 1],
  ])('are kept up to a limit on their %s', async (_, lengths, kept) => {
    const { result } = await watching(
      (size) => lengths.includes(size / 4),
      function* (device, alive) {
        for (const length of lengths) yield* (yield* device.zeros(words, length)).free();
        return alive();
      },
    );
    expect(result).toBe(kept);
  });

  test('are destroyed if they were exposed or have a special usage', async () => {
    const { result } = await watching(
      (size) => size === 16,
      function* (device, alive) {
        const [shown, special] = [yield* device.zeros(words, 4), yield* device.zeros(words, 4, { usage: ['vertex'] })];
        yield* shown.expose();
        for (const buffer of [shown, special]) yield* buffer.free();
        return alive();
      },
    );
    expect(result).toBe(0);
  });

  test('never go to another program while a dispatch is still binding them', async () => {
    await using context = await openContext(dawn());
    const source = readWgsl(`@group(0) @binding(0) var<storage, read_write> out: array<u32>;
      @compute @workgroup_size(1) fn main() { out[0] = 7u; }`);
    const first = await context.keep(function* (device) {
      yield* device.load(source);
      return yield* device.zeros(words, 4);
    });
    const late = failure(context.runPromise(context.device.dispatch(source, [first], one)));
    const second = await context.keep(function* (device) {
      yield* first.free();
      return yield* device.zeros(words, 4);
    });
    expect((await late).tag).toBe('released');
    expect([...(await context.runPromise(second.read()))]).toEqual([0, 0, 0, 0]);
  });
});

describe('compiling', () => {
  test('a kernel compiles once, and once more for each kind of irregular binding', async () => {
    const native = await ownDevice();
    const compiles = vi.spyOn(native, 'createComputePipelineAsync');
    const last = kernel(
      { workgroup: [1], bindings: { xs: input(array(f32)), out: output(array(f32)) } },
      ({ xs, out }) =>
        when(
          xs.length.ge(4),
          out.at(0).store(xs.wide(0, 4).y.add(xs.at(xs.length.sub(1)))),
          out.at(0).store(xs.length.to(f32)),
        ),
    );
    const got = await onDawn(
      function* (device) {
        const [out, results] = [yield* device.zeros(array(f32), 1), []];
        for (const length of [4, 8, 7, 5, 0, 0, 12]) {
          yield* device.dispatch(
            last,
            {
              xs: yield* device.buffer(
                array(f32),
                Array.from({ length }, (_, i) => i),
              ),
              out,
            },
            one,
          );
          results.push((yield* out.read())[0]);
        }
        return results;
      },
      dawn({ device: native }),
    );
    native.destroy();
    expect(got).toEqual([4, 8, 7, 5, 0, 0, 12]);
    expect(compiles.mock.calls.length).toBe(3);
  });

  const text = `override EXTRA = 0u;
    @group(0) @binding(0) var<storage> xs: array<u32>;
    @group(0) @binding(1) var<storage, read_write> out: array<u32>;
    @compute @workgroup_size(1) fn count() { out[0] = arrayLength(&xs) + EXTRA; }`;
  const counting = (source, length) =>
    onDawn(function* (device) {
      const out = yield* device.zeros(words, 1);
      yield* device.dispatch(source, [yield* device.zeros(words, length), out], one);
      return (yield* out.read())[0];
    });

  test("a user's text runs with its overrides, and sees an empty array as empty", async () => {
    const source = readWgsl(text, { constants: { EXTRA: 10 } });
    expect([await counting(source, 3), await counting(source, 0)]).toEqual([13, 10]);
  });

  test('text that could not be read binds by position, and a wrong count of buffers is an error', async () => {
    const unread = { ...readWgsl(text), reading: { _tag: 'Left', left: [] }, bindings: undefined };
    expect(await counting(unread, 3)).toBe(3);
    const error = await failure(
      onDawn(function* (device) {
        yield* device.dispatch(unread, [yield* device.zeros(words, 1)], one);
      }),
    );
    expect(error.message).toMatch(/entries/);
  });

  test("the compiler's message has the user's file and line", async () => {
    const error = await failure(counting(readWgsl(`\n${text.replace('+ EXTRA', '+ 1.5')}`, { file: 'count.wgsl' }), 1));
    expect(error).toMatchObject({ tag: 'compile', findings: [{ at: { file: 'count.wgsl', line: 5 } }] });
  });
});

describe('failures', () => {
  test.each([
    [
      'released',
      async (native) =>
        ((buffer) => (buffer.destroy(), buffer))(native.createBuffer({ size: 16, usage: STORAGE | COPIES })),
    ],
    ['wrong-device', async () => (await ownDevice()).createBuffer({ size: 16, usage: STORAGE | COPIES })],
    ['driver', async (native) => native.createBuffer({ size: 16, usage: STORAGE | COPIES, mappedAtCreation: true })],
  ])('an adopted buffer that is unfit (%s) fails its own program, and no other', async (tag, make) => {
    const native = await ownDevice();
    const [context, unfit] = [await openContext(dawn({ device: native })), await make(native)];
    const hash = await context.keep((device) => device.zeros(words, 4));
    const uses = [
      (buffer) => context.device.dispatch(mix, { term: 1, hash: buffer }, one),
      (buffer) => buffer.read(),
      (buffer) => buffer.write([1]),
      (buffer) => hash.copyTo(buffer),
    ];
    for (const [term, use] of uses.entries()) {
      await context.runPromise((device) => device.dispatch(mix, { term, hash }, one));
      const using = context.runPromise(function* (device) {
        yield* use(yield* device.adopt(words, unfit));
      });
      expect((await failure(using)).tag).toBe(tag);
    }
    expect((await context.runPromise(hash.read()))[0]).toBe(mixed([0, 1, 2, 3]));
    await context.close();
    native.destroy();
  });

  test('a lost device gives no stale data', async () => {
    const native = await ownDevice();
    const outcomes = await onDawn(
      function* (device) {
        const hash = yield* device.buffer(words, [1, 2, 3, 4]);
        yield* hash.read();
        yield* device.dispatch(mix, { term: 1, hash }, one);
        native.destroy();
        const attempts = [
          hash.read(),
          device.flush(),
          device.zeros(words, 1),
          device.dispatch(mix, { term: 1, hash }, one),
        ];
        const tags = [];
        for (const each of attempts) tags.push((yield* Gpu.attempt(each)).left?.tag);
        return tags;
      },
      dawn({ device: native }),
    );
    expect(outcomes).toEqual(Array(4).fill('device-lost'));
  });

  test('running out of memory is tried again, then reported, and the device goes on', async () => {
    const native = await ownDevice();
    const [push, pop] = [native.pushErrorScope.bind(native), native.popErrorScope.bind(native)];
    const [scopes, created] = [[], vi.spyOn(native, 'createBuffer')];
    let refusals = 0;
    native.pushErrorScope = (filter) => (scopes.push(filter), push(filter));
    native.popErrorScope = () => {
      const isRefused = scopes.pop() === 'out-of-memory' && refusals-- > 0;
      return pop().then((error) => (isRefused ? { message: 'No memory.' } : error));
    };
    const tags = await onDawn(
      function* (device) {
        const outcomes = [];
        yield* (yield* device.zeros(words, 8)).free();
        const destroy = vi.spyOn(created.mock.results.at(-1).value, 'destroy');
        for (refusals of [1, 2, 0]) outcomes.push((yield* Gpu.attempt(device.zeros(words, 4))).left?.tag);
        expect(destroy).toHaveBeenCalled();
        return outcomes;
      },
      dawn({ device: native }),
    );
    native.destroy();
    expect(tags).toEqual([undefined, 'out-of-memory', undefined]);
  });
});

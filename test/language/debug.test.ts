import {
  array,
  assert,
  f16,
  f32,
  forRange,
  globalId,
  Gpu,
  i32,
  kernel,
  make,
  output,
  print,
  run,
  struct,
  u32,
  u64,
  vec,
} from 'isokernel';
import { describe, expect, test } from 'vitest';
import { backends, gpus } from '../support/backends.js';

const chatty = kernel({ workgroup: [2], bindings: { out: output(array(u32)) } }, function* ({ out }) {
  const i = globalId.x;
  const pair = make(vec(2, f32), i.to(f32), 0.1);
  yield* print`${i}: ${i.to(i32).sub(1)} ${pair} ${i.eq(1)} ${i.to(u64).shl(40)} ${i.to(f16).mul(0.5)} %d`;
  yield* assert(i.lt(3), 'the id is small');
  yield* out.at(i).store(i);
});

async function outcome(executor, options, source, workgroups) {
  const lines = [];
  const program = Gpu.withDevice(function* (device) {
    const out = yield* device.zeros(array(u32), 4);
    yield* (yield* device.record(device.dispatch(source, { out }, { workgroups }))).replay();
    return [...(yield* out.read())];
  });
  return { result: await run(executor({ ...options, onPrint: (line) => lines.push(line) }))(program)(), lines };
}

describe.each(backends)('$name with debug', ({ executor }) => {
  test('prints every kind of value', async () => {
    const { result, lines } = await outcome(executor, { debug: true }, chatty, 1);
    expect(result.right).toEqual([0, 1, 0, 0]);
    expect(lines.sort()).toEqual(['0: -1 (0, 0.1) false 0 0 %d', '1: 0 (1, 0.1) true 1099511627776 0.5 %d']);
  });

  test('prints structs and arrays, from one invocation', async () => {
    const body = struct({ at: vec(2, f32), links: array(struct({ id: u32 }), 2) });
    const source = kernel({ workgroup: [2], bindings: { out: output(array(u32)) } }, function* ({ out }) {
      const links = make(body.fields[1].type, make(struct({ id: u32 }), { id: globalId.x }), make(struct({ id: u32 })));
      yield* print({ invocation: 3 })`body ${make(body, { at: 0.5, links })}.`;
      yield* print({ invocation: [1, 1] })`no such invocation`;
      yield* out.at(globalId.x).store(1);
    });
    const { lines } = await outcome(executor, { debug: true }, source, 2);
    expect(lines).toEqual(['body {at: (0.5, 0.5), links: [{id: 3}, {id: 0}]}.']);
  });

  test('a failed assertion is a finding, with its line and its invocation', async () => {
    const { result } = await outcome(executor, { debug: true }, chatty, 2);
    expect(result.left.findings).toMatchObject([
      {
        kind: 'assertion',
        at: { file: expect.stringContaining('debug.test.ts') },
        invocations: [{ workgroup: [1, 0, 0], local: [1, 0, 0] }],
      },
    ]);
    expect(result.left.message).toContain('the id is small');
  });
});

describe.each(gpus)('$name', ({ executor }) => {
  test('leaves prints and assertions out by default', async () => {
    expect(await outcome(executor, {}, chatty, 2)).toMatchObject({ result: { right: [0, 1, 2, 3] }, lines: [] });
  });

  test('says when its log is full, and loses no assertion', async () => {
    const flood = kernel({ workgroup: [64], bindings: { out: output(array(u32)) } }, function* ({ out }) {
      yield* forRange(1000, (i) => print`${make(vec(4, u32), i)}`);
      yield* assert(globalId.x.gt(0));
      yield* out.at(0).store(1);
    });
    const { result, lines } = await outcome(executor, { debug: true }, flood, 1);
    expect(result.left.findings).toMatchObject([{ kind: 'assertion' }]);
    expect(lines.pop()).toBe('(more was printed than the log holds)');
    expect(lines.length).toBeGreaterThan(50_000);
    expect(lines.filter((line) => !/^\((\d+), \1, \1, \1\)$/.test(line))).toEqual([]);
  });
});

test('print refuses what it cannot show, and an invocation that is none', () => {
  expect(() => print`${make(array(f32, 2 ** 30))}`).toThrow(/debug\.test\.ts:\d+:\d+: A line prints at most 1024/);
  for (const invocation of [-1, 0.5, [], undefined]) expect(() => print({ invocation })).toThrow('is a globalId');
});

/** Where a device's own units differ from the host's: f16 that end inside a word, and indirect grids past the limit. */
import { either as E } from 'fp-ts';
import {
  array,
  atomic,
  f16,
  f32,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  make,
  output,
  run,
  runPromise,
  struct,
  u32,
  vec,
  when,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { readWgsl } from 'isokernel/formats';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { plainDawn } from '../webgpu/support.js';

const one = { workgroups: 1 };
const halves = array(f16);
const tail = struct({ scale: f32, xs: halves });
const measure = kernel({ workgroup: [1], bindings: { xs: input(halves), n: output(u32) } }, ({ xs, n }) =>
  n.store(xs.length),
);
const measureTail = kernel({ workgroup: [1], bindings: { xs: input(tail), n: output(u32) } }, ({ xs, n }) =>
  n.store(xs.field('xs').length),
);
const measureText = readWgsl(`enable f16;
  @group(0) @binding(0) var<storage> xs: array<f16>;
  @group(0) @binding(1) var<storage, read_write> n: u32;
  @compute @workgroup_size(1) fn main() { n = arrayLength(&xs); }`);
const fill = kernel({ workgroup: [4], bindings: { xs: inout(halves) } }, ({ xs }) => xs.at(globalId.x).store(9));
const fillPairs = kernel({ workgroup: [2], bindings: { xs: inout(halves) } }, ({ xs }) => {
  const first = globalId.x.mul(2);
  return when(first.add(2).le(xs.length), xs.wide(first, 2).store(make(vec(2, f16), 7)));
});

const plain = backends.some(({ name }) => name === 'webgpu')
  ? [{ name: 'webgpu with no f16', executor: plainDawn }]
  : [];

describe.each([...backends, ...plain])('an odd number of f16 on $name', ({ executor }) => {
  test('has the length that the host sees, in a buffer, a slice, a view and a struct', async () => {
    const program = Gpu.withDevice(function* (device) {
      const [n, long] = [yield* device.zeros(u32), yield* device.zeros(halves, 133)];
      const cases = [
        ...[long, long.slice(128), long.slice(0, 5), long.slice(0, 6), long.slice(0, 1)].map((xs) => [measure, xs]),
        [measure, (yield* device.zeros(array(array(f16, 3)), 3)).as(halves)],
        [measureTail, yield* device.buffer(tail, { scale: 1, xs: [1, 2, 3] })],
        ...(device.abilities.f16 ? [[measureText, long]] : []),
      ];
      for (const [source, xs] of cases) {
        yield* device.dispatch(source, { xs, n }, one);
        expect(yield* n.read()).toBe(xs.length);
      }
    });
    await runPromise(executor(), program);
  });

  test('is all that a store can reach', async () => {
    const program = Gpu.withDevice(function* (device) {
      const xs = yield* device.buffer(halves, [1, 2, 3, 4, 5]);
      yield* device.dispatch(fill, { xs: xs.slice(0, 3) }, one);
      yield* device.dispatch(fillPairs, { xs: xs.slice(0, 3) }, one);
      return [...(yield* xs.read())];
    });
    expect(await runPromise(executor({ onFinding: () => undefined }), program)).toEqual([7, 7, 9, 4, 5]);
  });
});

test('the evaluator finds an access just past an odd number of f16', async () => {
  const program = Gpu.withDevice(function* (device) {
    yield* device.dispatch(fill, { xs: yield* device.zeros(halves, 3) }, one);
  });
  await expect(runPromise(cpu(), program)).rejects.toThrow(/out-of-bounds/);
});

const count = kernel({ workgroup: [1], bindings: { total: inout(atomic(u32)) } }, function* ({ total }) {
  yield* total.atomicAdd(1);
});

describe.each(backends)('an indirect grid on $name', ({ name, executor }) => {
  const outcome = async (grid: number[], how: string) => {
    const program = Gpu.withDevice(function* (device) {
      const [total, counts] = [
        yield* device.zeros(u32),
        yield* device.buffer(array(u32), [...Array(70).fill(0), ...grid]),
      ];
      const dispatch = device.dispatch(count, { total }, { indirect: counts.slice(70) });
      if (how === 'replayed') yield* (yield* device.record(dispatch)).replay();
      else if (how === 'timed') yield* (yield* device.record(dispatch)).time();
      else yield* dispatch;
      return how === 'never read' ? 65536 : yield* total.read();
    });
    return E.toUnion(await run(executor())(program)());
  };

  test.each(['dispatched', 'replayed', 'timed', 'never read'])(
    'past the limit, %s, runs whole or fails',
    async (how) => {
      const result = await outcome([1, 65536, 1], how);
      if (name === 'cuda') expect(result).toBe(65536);
      else expect(result).toMatchObject({ tag: 'limit', message: expect.stringMatching(/65536 workgroups.*Spread/) });
    },
  );

  test('that is empty may have any other counts', async () =>
    expect(await outcome([70000, 0, 1], 'dispatched')).toBe(0));
});

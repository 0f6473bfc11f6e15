/** Gradients of programs: what is kept of buffers that change, checkpoints, recordings and rules. */
import {
  array,
  bf16,
  elements,
  f16,
  f32,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  output,
  runPromise,
  struct,
  u32,
  when,
  withRule,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { checkpoint, detach, grad, jvpProgram, vjpProgram, zeroGradient } from 'isokernel/grad';
import { argmax, matmul, reduce, scan } from 'isokernel/kernels';
import { trace } from 'isokernel/trace';
import { describe, expect, test } from 'vitest';
import { failureOf, useContext } from '../host/support.js';
import { backends } from '../support/backends.js';
import { differences, expectClose, floats, range, total } from './support.js';

const i = globalId.x;
const multiply = kernel(
  { name: 'multiply', workgroup: [4], bindings: { a: input(floats), b: input(floats), y: output(floats) } },
  ({ a, b, y }) => when(i.lt(y.length), y.at(i).store(a.at(i).mul(b.at(i)))),
);
const damp = kernel(
  { name: 'damp', workgroup: [4], bindings: { rate: input(floats), h: inout(floats) } },
  ({ rate, h }) =>
    when(
      i.lt(h.length),
      h.at(i).update((old) => old.sub(old.mul(old).mul(rate.at(i)).div(16))),
    ),
);
const times = (device, a, b, y) => device.dispatch(multiply, { a, b, y }, { invocations: y.length });
const start = [1, 2, 3];

/** The gradient by `x` of the sum of what the program leaves in `y`. Forward mode must give the same sum along ones. */
const gradientOf = (program, { outputs = 3, isForward = true } = {}) =>
  function* (device) {
    const [x, y, dx] = [
      yield* device.buffer(floats, start),
      yield* device.zeros(floats, outputs),
      yield* device.zeros(floats, 3),
    ];
    yield* grad(device, () => program(device, x, y), { loss: y, by: [[x, dx]] });
    const gradient = [...(yield* dx.read())];
    if (!isForward) return gradient;
    const [again, ty] = [yield* device.buffer(floats, start), yield* device.zeros(floats, outputs)];
    yield* dx.write([1, 1, 1]);
    yield* y.clear();
    yield* jvpProgram(device, () => program(device, again, y), [
      [again, dx],
      [y, ty],
    ]);
    expectClose([total([...(yield* ty.read())])], [total(gradient)]);
    return gradient;
  };

/** Each step has a scratch buffer, and `nest` wraps each run of steps. */
const simulation = (nest: (count: number, step: () => unknown) => unknown) =>
  function* (device, x, y) {
    yield* x.copyTo(y);
    yield* nest(18, () =>
      Gpu.region(function* () {
        const rate = yield* device.zeros(floats, 3);
        yield* times(device, x, y, rate);
        yield* device.dispatch(damp, { rate, h: y }, { invocations: 3 });
      }),
    );
  };
const repeat = (count, step) => Gpu.traverseArray(step)(range(count));
const inSixes = (count, step) => repeat(count / 6, () => checkpoint(repeat(6, step)));
const nested = (count, step) => repeat(3, () => checkpoint(repeat(count / 9, () => checkpoint(repeat(3, step)))));
const simulated = differences(
  (x) => [total(x.map((own) => range(18).reduce((h) => h - (h * h * h * own) / 16, own)))],
  start,
).gradient;

describe.each(backends)('on $name', ({ executor }) => {
  const { resultOf } = useContext(executor());

  test('buffers are overwritten, cleared and freed before the backward pass', async () => {
    function* program(device, x, y) {
      const [square, constant] = [yield* device.zeros(floats, 3), yield* device.buffer(floats, [2, 2, 2])];
      yield* times(device, x, x, square);
      yield* times(device, square, constant, y);
      yield* constant.write([9, 9, 9]);
      yield* times(device, y, x, square);
      yield* x.clear();
      yield* times(device, square, square, y);
      yield* square.free();
    }
    expect(await resultOf(gradientOf(program))).toEqual(start.map((x) => 24 * x ** 5));
  });

  test('parts of buffers are copied and overwritten, at any offset', async () => {
    function* program(device, x, y) {
      const long = yield* device.zeros(floats, 70);
      yield* x.copyTo(long.slice(64, 67));
      yield* x.slice(2).copyTo(long.slice(65, 66));
      yield* times(device, long.slice(64, 67), x, y);
      yield* long.slice(66).write([5]);
      yield* long.slice(66, 67).copyTo(y.slice(0, 1));
    }
    expect(await resultOf(gradientOf(program))).toEqual([0, 3, 8]);
  });

  test.each(Object.entries({ repeat, inSixes, nested }))('a simulation: %s', async (_, nest) => {
    expectClose(await resultOf(gradientOf(simulation(nest))), simulated);
  });

  test('a recorded step gives the gradient of what its buffers hold at each replay', async () => {
    const gradients = await resultOf(function* (device) {
      const [x, y, dx] = [
        yield* device.zeros(floats, 3),
        yield* device.zeros(floats, 3),
        yield* device.zeros(floats, 3),
      ];
      const step = yield* device.record(
        grad(device, () => simulation(inSixes)(device, x, y), { loss: y, by: [[x, dx]] }),
      );
      return yield* Gpu.traverseArray(function* (values) {
        yield* x.write(values);
        yield* step.replay();
        return [...(yield* dx.read())];
      })([start, start.toReversed()]);
    });
    expectClose(gradients.flat(), [...simulated, ...simulated.toReversed()]);
  });
});

describe('on the evaluator', () => {
  const { resultOf, errorOf } = useContext(cpu());
  const messageOf = async (program) => (await errorOf(gradientOf(program))).message;

  test('checkpoints bound the memory of a recorded step', async () => {
    const bytesOf = (nest) =>
      resultOf(function* (device) {
        const [x, y, dx] = [
          yield* device.zeros(floats, 3),
          yield* device.zeros(floats, 3),
          yield* device.zeros(floats, 3),
        ];
        const steps = () => nest(144, () => device.dispatch(damp, { rate: x, h: y }, { invocations: 3 }));
        yield* device.record(grad(device, steps, { loss: y, by: [[x, dx]] }));
        return (yield* device.memoryUsage()).bytes;
      });
    const inTwelves = (_, step) => repeat(12, () => checkpoint(repeat(12, step)));
    expect(await bytesOf(inTwelves)).toBeLessThan((await bytesOf(repeat)) / 4);
  });

  test('a buffer that never changes is not copied, and one that is given twice gets both gradients', async () => {
    const traced = trace(cpu());
    const program = (device, x, y) => matmul(device, { w: x, x, y }, { m: 1, k: 3, n: 1 });
    expect(await runPromise(traced, Gpu.withDevice(gradientOf(program, { outputs: 1 })))).toEqual([2, 4, 6]);
    expect(traced.counts.CopyBuffer ?? 0).toBe(0);
  });

  test('a rule that overwrites part of a buffer leaves the gradient of the rest', async () => {
    function* program(device, x, y) {
      yield* times(device, x, x, y);
      yield* scan(device, { x, y }, { length: 2 });
    }
    expect(await resultOf(gradientOf(program))).toEqual([2, 1, 6]);
  });

  test.each([
    [{ map: (x) => x.mul(x) }, [2, 4, 6]],
    [{ operator: 'max', map: (x) => x.min(2).mul(x.min(2)) }, [0, 4, 0]],
    [{ operator: 'min' }, [1, 0, 0]],
    [{ operator: 'mul' }, [6, 3, 2]],
  ])('reduce with %o', async (options, wanted) => {
    expect(await resultOf(gradientOf((device, x, y) => reduce(device, { x, y }, options), { outputs: 1 }))).toEqual(
      wanted,
    );
  });

  test('a scan of products, elements through halves, and an argmax beside them', async () => {
    function* program(device, x, y) {
      const halves = yield* elements(x)
        .map((own) => own.to(f16))
        .toBuffer(device);
      const squares = yield* elements(halves)
        .zip(x, (a, b) => a.to(f32).mul(b))
        .toBuffer(device);
      yield* scan(device, { x: squares, y }, { operator: 'mul' });
      yield* argmax(device, { x: y, y: yield* device.zeros(array(u32), 1) });
    }
    expect(await resultOf(gradientOf(program))).toEqual([82, 40, 24]);
  });

  test('what is detached is a constant, and may be read', async () => {
    function* program(device, x, y) {
      const copy = yield* device.zeros(floats, 3);
      yield* x.copyTo(copy);
      yield* detach(copy);
      expect([...(yield* copy.read())]).toEqual(start);
      yield* times(device, x, copy, y);
    }
    expect(await resultOf(gradientOf(program))).toEqual(start);
  });

  test('the program may read the buffer that gets the gradient', async () => {
    const gradient = await resultOf(function* (device) {
      const [x, y, dx] = [
        yield* device.buffer(floats, start),
        yield* device.zeros(floats, 3),
        yield* device.buffer(floats, [4, 5, 6]),
      ];
      yield* grad(device, times(device, x, dx, y), { loss: y, by: [[x, dx]] });
      return [...(yield* dx.read())];
    });
    expect(gradient).toEqual([4, 5, 6]);
  });

  test('a gradient of a gradient', async () => {
    function* program(device, x, y) {
      const [square, cube] = [yield* device.zeros(floats, 3), yield* device.zeros(floats, 3)];
      yield* grad(
        device,
        function* () {
          yield* times(device, x, x, square);
          yield* times(device, square, x, cube);
        },
        { loss: cube, by: [[x, y]] },
      );
    }
    expect(await resultOf(gradientOf(program))).toEqual([6, 12, 18]);
  });

  const ruled = (rule) =>
    function* (device, x, y) {
      const other = yield* device.buffer(floats, [5, 5, 5]);
      const reverse = (d) => times(device, d.y, other, d.x);
      yield* checkpoint(
        withRule(times(device, x, x, y), () => ({
          name: 'mine',
          inputs: { x, other },
          outputs: { y },
          reverse,
          ...rule(device, x, other),
        })),
      );
      yield* other.clear();
    };

  test("a rule of the user's own sees its buffers as they were", async () => {
    expect(
      await resultOf(
        gradientOf(
          ruled(() => ({})),
          { isForward: false },
        ),
      ),
    ).toEqual([5, 5, 5]);
    expect(await resultOf(gradientOf(ruled((_, x) => ({ constants: [x] }))))).toEqual([2, 4, 6]);
  });

  test.each([
    [() => ({ needs: [] }), /reads a buffer, which may have changed/],
    [(device, x, other) => ({ reverse: (d) => times(device, d.y, x, other) }), /writes a buffer, which is no gradient/],
    [() => ({ outputs: {} }), /writes a buffer. Name it among the rule's outputs/],
    [(_, x, other) => ({ inputs: { other } }), /reads a buffer that needs a gradient/],
  ])('a rule that does not say what it touches is refused: %#', async (rule, message) => {
    expect(await messageOf(ruled(rule))).toMatch(message);
  });

  test.each([
    [(_, x) => x.read(), /No derivative can follow a buffer to the host/],
    [(device, x, y) => scan(device, { x: x.as(array(u32)), y: y.as(array(u32)) }), /bits have no derivative/],
    [(_, __, y) => y.clear(), /The loss does not depend on any buffer/],
    [(device, x, y) => device.record(reduce(device, { x, y })), /cannot be recorded or intercepted inside/],
    [
      function* (device, x, y) {
        const square = yield* device.zeros(floats, 3);
        yield* times(device, x, x, square);
        yield* times(device, square, x, y);
        yield* square.free();
        yield* times(device, square, x, y);
      },
      /freed/,
    ],
  ])('what has no gradient is refused, and nothing leaks: %#', async (program, message) => {
    expect(await messageOf(program)).toMatch(message);
  });

  test.each([
    ['f16 as bf16', f16, bf16],
    ['bf16 as f16', bf16, f16],
    ['f32 as f16', f32, f16],
    ['mixed floats as f16', struct({ a: f16, b: f32 }), f16],
    ['mixed floats in another order', struct({ a: f16, b: bf16 }), struct({ a: bf16, b: f16 })],
  ])('a view of %s is refused, and so is one of a copy', async (_, own, other) => {
    for (const isCopied of [false, true]) {
      const program = Gpu.withDevice(function* (device) {
        const [x, copy, loss] = [
          yield* device.zeros(array(own), 2),
          yield* device.zeros(array(own), 2),
          yield* device.zeros(floats, 8),
        ];
        function* viewed() {
          yield* x.copyTo(copy);
          yield* elements((isCopied ? copy : x).as(array(other)))
            .map((v) => (typeof other === 'string' ? v : v.a).to(f32))
            .into(device, loss);
        }
        yield* grad(device, viewed, { loss, by: [[x, yield* zeroGradient(device, x)]] });
      });
      await expect(runPromise(cpu(), program)).rejects.toThrow(/is used both as .* and as .*Convert/);
    }
  });

  test("a fault names the user's line", async () => {
    expect(await messageOf((device, x) => times(device, x, x, x))).not.toMatch(/interpreters/);
  });

  test('slices can be pairs, and bad pairs are refused', async () => {
    const job = (pairsOf) =>
      function* (device) {
        const [both, y, gradients] = [
          yield* device.buffer(floats, range(67)),
          yield* device.zeros(floats, 3),
          yield* device.zeros(floats, 6),
        ];
        const [a, dy] = [both.slice(64), yield* device.buffer(floats, [1, 1, 2])];
        yield* vjpProgram(device, times(device, a, both, y), pairsOf(a, gradients.slice(3), y, dy));
        return [...(yield* gradients.read())];
      };
    expect(
      await resultOf(
        job((a, da, y, dy) => [
          [a, da],
          [y, dy],
        ]),
      ),
    ).toEqual([0, 0, 0, 0, 1, 4]);
    expect(
      (
        await errorOf(
          job((a, da, y) => [
            [a, da],
            [y, da],
          ]),
        )
      ).tag,
    ).toBe('aliasing');
    expect((await errorOf(job((a, da) => [a, da]))).message).toMatch(/list of pairs/);
  });
});

test('a failure in the backward pass leaks nothing', async () => {
  let dispatches = 0;
  const flaky = trace(cpu(), { fail: ({ tag }) => tag === 'Dispatch' && ++dispatches === 50 });
  await failureOf(flaky, Gpu.withDevice(gradientOf(simulation(inSixes))));
  expect(flaky.counts.FreeBuffer).toBe(flaky.counts.NewBuffer);
});

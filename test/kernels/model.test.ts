import { array, f32, Gpu, run, runPromise, u32, type Device } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { embed, gelu, layerNorm, matvec, rmsNorm, rope, ropeTable, softmax, swiglu } from 'isokernel/kernels';
import 'isokernel/vitest';
import { describe, expect, test } from 'vitest';
import { blockTypes } from '../../src/formats/blocks.js';
import { backends, gpus, onNvidia } from '../support/backends.js';

const on = gpus.map(({ executor }) => executor());
const effort = onNvidia ? { on, tilings: 5, cases: 8, budget: 3e5 } : { on, tilings: 2, cases: 5, budget: 1e5 };

test.each(Object.entries({ swiglu, gelu, rope }))('%s holds parity', (_, { family }) =>
  expect(family).toHoldParity(effort),
);

test.each(Object.entries({ softmax, rmsNorm, layerNorm }))(
  '%s holds parity, in registers and in passes',
  (_, { family }) =>
    expect(family).toHoldParity({
      ...effort,
      tilings: [
        { team: 4, held: 2 },
        { team: 64, held: 1 },
        { team: 16, held: 0 },
      ],
      subgroupSizes: [4, 32],
      cases: onNvidia ? 8 : 3,
    }),
);

describe.each(blockTypes)('on %s weights', (weights) => {
  const pieces = [4, 8, 16, 32, ...(onNvidia || weights === 'Q5_K' ? [64] : [])].map((piece) => ({
    invocations: 8,
    rows: piece === 8 ? 3 : 1,
    piece,
    atOnce: 1,
    prefetch: false,
  }));

  // A software GPU compiles too slowly to run them all.
  test('matvec holds parity for every size of piece', () =>
    expect(matvec.family).toHoldParity({
      on: onNvidia ? on : [],
      shape: { weights },
      tilings: pieces,
      cases: 2,
      subgroupSizes: [4],
      budget: 1e5,
    }));

  test('embed holds parity', () =>
    expect(embed.family).toHoldParity({ on, shape: { weights }, tilings: 1, cases: 2, budget: 1e4 }));
});

test.each(['Q4_K', 'Q6_K'] as const)('the tiling that cards get for %s holds parity', (weights) =>
  expect(matvec.family).toHoldParity({
    on: onNvidia || weights === 'Q4_K' ? on : [],
    shape: { weights, accumulate: true },
    tilings: [{ invocations: 64, rows: 2, piece: 32, atOnce: 1, prefetch: true }],
    cases: 2,
    budget: 1e5,
  }),
);

const floats = (device: Device, values: ArrayLike<number>) => device.buffer(array(f32), values);
const closeTo = (values: number[]) => values.map((value) => expect.closeTo(value, 5));

describe.each(backends)('on $name', ({ executor }) => {
  /** Runs a kernel from `x` to a `y` of the same length. */
  const mapped = (
    values: number[],
    apply: (device: Device, x: never, y: never) => Generator<Gpu<unknown>> | Gpu<unknown>,
  ) =>
    runPromise(
      executor(),
      Gpu.withDevice(function* (device) {
        const [x, y] = [
          yield* floats(device, values),
          yield* floats(
            device,
            values.map(() => 7),
          ),
        ];
        yield* apply(device, x as never, y as never);
        return [...(yield* y.read())];
      }),
    );

  test('softmax takes huge scores, masked ones and a masked row', async () => {
    const scores = [1000, 1000, -Infinity, -Infinity, -Infinity, -Infinity, -1e30, -1e30, -2e30];
    const y = await mapped(scores, (device, x, y) => softmax(device, { x, y }, { rows: 3, columns: 3 }));
    expect(y).toEqual(closeTo([0.5, 0.5, 0, 0, 0, 0, 0.5, 0.5, 0]));
  });

  test('layer norm keeps a small spread about a large mean', async () => {
    const y = await mapped([10001, 9999, 10001, 9999], function* (device, x, y) {
      const [gain, bias] = [yield* floats(device, [1, 2, 3, 4]), yield* floats(device, [0, 0, 0, 1])];
      yield* layerNorm(device, { x, y, gain, bias }, { rows: 1, columns: 4, epsilon: 0 });
    });
    expect(y).toEqual(closeTo([1, -2, 3, -3]));
  });

  test('activations do not overflow inside', async () => {
    const inputs = [-1e30, -100, 0, 1, 100];
    expect(await mapped(inputs, (device, x, y) => gelu(device, { x, y }))).toEqual(closeTo([0, 0, 0, 0.841192, 100]));
    const gated = await mapped(inputs, function* (device, gate, y) {
      yield* swiglu(device, { gate, up: yield* floats(device, [1, 1, 1, 2, 0.01]), y });
    });
    expect(gated).toEqual(closeTo([0, 0, 0, 1.462117, 1]));
  });

  test('rope is accurate at the end of a long context', async () => {
    const position = 131071;
    const y = await mapped([0, 0, 0, 0], function* (device, _, x) {
      const turns = yield* floats(device, ropeTable({ capacity: position + 1, rotated: 2, factors: [2] }));
      yield* rope(
        device,
        { x, turns, positions: yield* device.buffer(array(u32), [position]) },
        { heads: 1, headSize: 4, rotated: 2 },
      );
    });
    const [cos, sin] = [Math.cos(position / 2), Math.sin(position / 2)];
    expect(y).toEqual(closeTo([7 * (cos - sin), 7 * (cos + sin), 7, 7]));
  });

  test('empty sizes do nothing, but a product over no columns is zeros', async () => {
    const y = await mapped([1, 2], function* (device, _, y) {
      const none = yield* floats(device, []);
      const ids = yield* device.buffer(array(u32), []);
      yield* softmax(device, { x: none, y }, { rows: 3, columns: 0 });
      yield* rmsNorm(device, { x: none, gain: none, y }, { rows: 0, columns: 0 });
      yield* gelu(device, { x: none, y }, { length: 0 });
      yield* embed(device, { table: none, ids, y }, { rows: 0, columns: 2 });
      yield* rope(device, { x: y, turns: none, positions: ids }, { tokens: 0, heads: 1, headSize: 2 });
      yield* matvec(device, { w: none, x: none, y }, { m: 1, k: 0 });
    });
    expect(y).toEqual([0, 7]);
  });
});

test.each<[(device: Device, four: never) => Gpu<void>, RegExp]>([
  [(device, x) => softmax(device, { x, y: x }, { rows: 2, columns: 3 }), /softmax: x needs 6 elements, and has 4/],
  [
    (device, x) => softmax(device, { x, y: x }, { rows: 1, columns: 3, tiling: { team: 2, held: 1 } }),
    /hold rows of up to 2/,
  ],
  [(device, x) => rmsNorm(device, { x, gain: x, y: x }, { rows: 1, columns: 4, epsilon: -1 }), /epsilon must be/],
  [
    (device, x) => layerNorm(device, { x, gain: x, y: x } as never, { rows: 1, columns: 4 }),
    /the buffer bias is missing/,
  ],
  [(device, x) => matvec(device, { w: x, x, y: x }, { m: 1, k: 4, weights: 'Q4_K' }), /multiple of 256/],
  [(device, x) => matvec(device, { w: x, x, y: x }, { m: 0.5, k: 4 }), /m must be a whole number/],
  [
    (device, x) => embed(device, { table: x, ids: x, y: x }, { rows: 1, columns: 1, weights: 'Q8_K' as never }),
    /one of F32/,
  ],
  [(device, x) => rope(device, { x, turns: x, positions: x }, { heads: 1, headSize: 3 }), /rotated must be even/],
  [(device, x) => swiglu(device, { gate: x, up: x, y: x }, { length: 5 }), /gate needs 5 elements/],
])('bad arguments %# are refused', async (call, message) => {
  const outcome = await run(cpu())(
    Gpu.withDevice(function* (device) {
      yield* call(device, (yield* floats(device, [1, 2, 3, 4])) as never);
    }),
  )();
  expect(outcome).toMatchObject({ left: { tag: 'invalid-argument', message: expect.stringMatching(message) } });
});

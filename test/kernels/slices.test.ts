import { array, bf16, f16, f32, u32 } from 'isokernel';
import { grad } from 'isokernel/grad';
import { embed, linear, matmul, matvec, tensorMatmul } from 'isokernel/kernels';
import { describe, expect, test } from 'vitest';
import { useContext } from '../host/support.js';
import { backends } from '../support/backends.js';

describe.each(backends)('on $name, weights in a slice that ends inside a word', ({ executor }) => {
  const { resultOf } = useContext(executor());
  const [sizes, product] = [{ m: 3, k: 3, n: 1 }, [321, 654, 987]];
  const ones = (device, type) => device.buffer(array(type), [1, 10, 100]);

  describe.each([f16, bf16])('of %s', (half) => {
    const run = (call) =>
      resultOf(function* (device) {
        const whole = yield* device.buffer(array(half), [1, 2, 3, 4, 5, 6, 7, 8, 9, NaN, NaN, NaN]);
        const y = yield* device.zeros(array(f32), 3);
        yield* call(device, whole.slice(0, 9), y);
        return [...(yield* y.read())];
      });

    test.each([
      ['matmul', matmul, f32, sizes],
      ['matvec', matvec, f32, { m: 3, k: 3 }],
      ['linear', linear, f32, sizes],
      ['tensorMatmul by f16', tensorMatmul, f16, sizes],
      ['tensorMatmul by bf16', tensorMatmul, bf16, sizes],
    ])('%s reads the last', async (_, call, input, options) => {
      const found = await run(function* (device, w, y) {
        yield* call(device, { w, x: yield* ones(device, input), y }, options);
      });
      expect(found).toEqual(product);
    });

    test('embed reads the last', async () => {
      const found = await run(function* (device, table, y) {
        const ids = yield* device.buffer(array(u32), [2]);
        yield* embed(device, { table, ids, y }, { rows: 3, columns: 3, tokens: 1 });
      });
      expect(found).toEqual([7, 8, 9]);
    });

    test.each(Object.entries({ matmul, linear }))('the gradient of %s by x reads the last', async (_, call) => {
      const found = await run(function* (device, w, dx) {
        const [x, y] = [yield* ones(device, f32), yield* device.zeros(array(f32), 3)];
        yield* grad(device, call(device, { w, x, y }, sizes), { loss: y, by: [[x, dx]] });
      });
      expect(found).toEqual([12, 15, 18]);
    });
  });
});

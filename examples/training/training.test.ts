import { runPromise } from 'isokernel';
import { describe, expect, test } from 'vitest';
import { gpus } from '../../test/support/backends.js';
import { train } from './classifier.js';
import { aim } from './throw.js';

describe.each(gpus)('on $name', ({ executor }) => {
  test('the classifier trains from chance to a loss under 0.05 in 100 steps', async () => {
    const [first, , last] = await runPromise(executor(), train(2));
    expect(first).toBeGreaterThan(1);
    expect(last).toBeLessThan(0.05);
  });

  test('fifteen throws find a velocity that ends within a centimetre of the target', async () => {
    let [vx = 0, vy = 0] = (await runPromise(executor(), aim([12, 0], 15))).velocity;
    let [x, y] = [0, 0];
    for (let step = 0; step < 200; step++) {
      const slowing = 0.05 * Math.hypot(vx, vy);
      [vx, vy] = [vx - 0.01 * slowing * vx, vy - 0.01 * (slowing * vy + 9.81)];
      [x, y] = [x + 0.01 * vx, y + 0.01 * vy];
    }
    expect(Math.hypot(x - 12, y)).toBeLessThan(0.01);
  });
});

import { openContext, runPromise } from 'isokernel';
import { describe, expect, test } from 'vitest';
import { blur } from '../../examples/blur.js';
import { counting } from '../../examples/cost-counter.js';
import { simulate } from '../../examples/particles/simulation.js';
import { addVectors } from '../../examples/vector-add/add.js';
import { backends } from '../support/backends.js';

describe.each(backends)('$name', ({ executor }) => {
  test('the cost counter counts a vector add', async () => {
    const cost = { uploaded: 0, downloaded: 0, workgroups: 0 };
    const ones = Array.from({ length: 100 }, () => 1);
    expect(await runPromise(counting(executor(), cost), addVectors(ones, ones))).toEqual(new Float32Array(100).fill(2));
    expect(cost).toEqual({ uploaded: 800, downloaded: 400, workgroups: 2 });
  });

  test('the blur spreads a point as 1 2 1 by 1 2 1, and keeps a flat channel flat to the edges', async () => {
    const [width, height] = [5, 4];
    const data = new Uint8ClampedArray(4 * width * height).map((_, i) => (i % 4 === 3 ? 255 : 0));
    data[4 * (width + 2)] = 160;
    const blurred = await runPromise(executor(), blur({ width, height, data }));
    const channel = (offset: number) => [...blurred.filter((_, i) => i % 4 === offset)];
    expect(channel(0)).toEqual(
      [
        [0, 10, 20, 10, 0],
        [0, 20, 40, 20, 0],
        [0, 10, 20, 10, 0],
        [0, 0, 0, 0, 0],
      ].flat(),
    );
    expect(new Set(channel(3))).toEqual(new Set([255]));
  });

  test('particles move, keep their momentum, and are plotted where they are', async () => {
    await using context = await openContext(executor());
    const { state, pixels, frame } = await context.keep((device) => simulate(device, 70, 64));
    const before = await context.runPromise(state.read());
    for (let i = 0; i < 10; i++) await context.runPromise(frame.replay());
    const [after, image] = [await context.runPromise(state.read()), await context.runPromise(pixels.read())];
    const momentum = (bodies: typeof before) => bodies.reduce((sum, { velocity }) => sum + velocity[0], 0);
    expect(after[69]!.velocity[0]).not.toBeCloseTo(before[69]!.velocity[0], 2);
    expect(momentum(after)).toBeCloseTo(momentum(before), 4);
    const cell = (coordinate: number) => Math.floor(Math.fround(coordinate + 1) * 32);
    const lit = [...image.keys()].filter((i) => image[i] !== 0);
    expect(new Set(lit)).toEqual(new Set(after.map(({ position: [x, y] }) => cell(y) * 64 + cell(x))));
  });
});

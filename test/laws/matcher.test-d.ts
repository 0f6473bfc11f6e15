import { array, f32, input, kernel, output, u32, uniform } from 'isokernel';
import { check } from 'isokernel/laws';
import 'isokernel/vitest';
import { expect, expectTypeOf } from 'vitest';
import { product } from './families.js';

const bindings = { columns: uniform(u32), x: input(array(f32)), y: output(array(f32)) };
const rowSums = kernel({ workgroup: [64], bindings }, ({ x, y }) => y.at(0).store(x.at(0)));

await expect(rowSums).toHoldParity({ where: ({ n }) => n % 2 === 0 });
await expect(rowSums).toHoldParity({
  shape: { rows: { max: 9 }, columns: {} },
  buffers: ({ rows }) => ({ y: { length: rows } }),
  grid: ({ rows }) => ({ workgroups: rows }),
  specification(math, { x }, { columns }) {
    expectTypeOf(x).toEqualTypeOf<Float32Array>();
    return { y: (row) => math.sum(columns, (i) => x[row * columns + i] ?? NaN) };
  },
});
await check(rowSums, { shape: { rows: {} }, grid: ({ rows }) => ({ workgroups: rows }) });
await check(rowSums, {
  buffers: () => ({ x: { range: [0, 1] }, y: { ulps: 2 } }),
  grid: () => ({ workgroups: [1, 2] }),
});
await expect(rowSums).toHoldParity({ buffers: () => ({ x: { range: [0, 1] } }) });
// @ts-expect-error The kernel has no such binding.
await check(rowSums, { buffers: () => ({ z: { length: 1 } }) });

await expect(product()).toHoldParity({ shape: { m: 3, k: { max: 9 } }, tiling: { side: [2] } });
// @ts-expect-error The family has no such size.
await check(product(), { shape: { width: 3 } });

await expect('blur.wgsl').toHoldParity({ case: 'blur.json', sweep: { TILE: [4, 8] }, tiling: { TILE: 4 } });
await expect(new URL('blur.wgsl', import.meta.url)).toHoldParity({ case: new URL('blur.json', import.meta.url) });
// @ts-expect-error A shader needs its case file.
await expect('blur.wgsl').toHoldParity({ seed: 1 });

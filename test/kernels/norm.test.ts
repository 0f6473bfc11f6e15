import { array, f32, Gpu, hashKernel, type Kernel, pickTiling, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { layerNorm, rmsNorm, softmax } from 'isokernel/kernels';
import { describe, expect, test } from 'vitest';
import { sourcesOf } from '../../src/family/rehearse.js';
import { useContext } from '../host/support.js';
import { backends } from '../support/backends.js';

const rowsOf = (columns: number, ...rows: ((column: number) => number)[]) =>
  rows.map((at) => Array.from({ length: columns }, (_, column) => Math.fround(at(column))));

/** In double precision, which holds every square of an f32. */
function exactly(row: number[], centred: boolean) {
  const mean = centred ? row[0] + row.reduce((sum, x) => sum + (x - row[0]), 0) / row.length : 0;
  const rms = Math.sqrt(row.reduce((sum, x) => sum + (x - mean) ** 2, 0) / row.length + 1e-5);
  return row.map((x) => (x - mean) / rms);
}

describe.each(backends)('$name', ({ executor }) => {
  const { resultOf } = useContext(executor());
  const normalised = (centred: boolean, rows: number[][]) =>
    resultOf(function* (device) {
      const shape = { rows: rows.length, columns: rows[0].length };
      const x = yield* device.buffer(array(f32), rows.flat());
      const [y, bias] = [yield* device.zeros(array(f32), x.length), yield* device.zeros(array(f32), shape.columns)];
      const gain = yield* device.buffer(array(f32), new Float32Array(shape.columns).fill(1));
      yield* centred ? layerNorm(device, { x, gain, bias, y }, shape) : rmsNorm(device, { x, gain, y }, shape);
      return [...(yield* y.read())];
    });
  const near = (rows: number[][], centred: boolean) =>
    rows.flatMap((row) => exactly(row, centred)).map((value) => expect.closeTo(value, 4));

  test.each([777, 24])('layerNorm of %i equal values is zero, and a large mean costs no digits', async (columns) => {
    const equal = rowsOf(columns, ...[1000.1, -3e38, 1e-30].map((value) => () => value));
    expect(await normalised(true, equal)).toEqual(equal.flat().map(() => 0));
    const hard = rowsOf(
      columns,
      (i) => 1000.1 + Math.sin(i) / 1000,
      (i) => (i === 0 ? 1e4 : Math.sin(i)),
      (i) => 1e30 * Math.sin(i),
    );
    expect(await normalised(true, hard)).toEqual(near(hard, true));
  });

  test('rmsNorm takes values whose squares overflow', async () => {
    const rows = rowsOf(24, ...[1e-3, 4e13, 1e14, 3e14, 1e20, 3.4e38].map((size) => (i) => size * Math.cos(i)));
    expect(await normalised(false, rows)).toEqual(near(rows, false));
  });
});

test.each([true, false])('rows of sixty new lengths need three kernels at most (software: %s)', async (software) => {
  const own = await runPromise(
    cpu(),
    Gpu.withDevice((device) => Gpu.of(device.abilities)),
  );
  const abilities = { ...own, software };
  const hashes = new Set<string>();
  for (let columns = software ? 129 : 1; columns < 4096; columns += 67) {
    const shape = { rows: 32, columns: columns % 64 === 0 ? columns + 4 : columns };
    const sources = await sourcesOf(softmax.family, shape, pickTiling(softmax.family, shape, abilities), abilities);
    for (const source of sources) hashes.add(hashKernel(source as Kernel));
  }
  expect(hashes.size).toBe(3);
});

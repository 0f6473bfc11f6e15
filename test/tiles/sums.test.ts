import { accumulator, checkKernel, f16, kernel, workgroupTile } from 'isokernel';
import { describe, expect, test } from 'vitest';

const size = { rows: 16, columns: 16 };

describe.each([{ kind: 'plain' }, { kind: 'products' }, { kind: 'fragments', lanes: 32 }])('$kind', (how) => {
  const method = { ...how, element: f16 };
  const build = (use) =>
    kernel({ workgroup: [32], bindings: {} }, function* () {
      const [tile, result] = [yield* workgroupTile(method, size), yield* accumulator(method, size)];
      const sums = yield* result.multiply(tile, tile);
      const wide = yield* accumulator(method, { rows: 16, columns: 32 });
      yield* use({ tile, result, sums, wide, values: yield* result.values(sums) });
    });

  test('values, sums and the sums of another size do not pass for each other', () => {
    expect(() => build(({ result, tile, values }) => result.multiply(tile, tile, values))).toThrow(
      /sums\.test\.ts:\d+.*make sums of them with from\(\)/,
    );
    expect(() => build(({ result, values }) => result.values(values))).toThrow(/from\(\)/);
    expect(() => build(({ result, wide }) => result.values(wide.zeros))).toThrow(/sums of 16 by 16/);
    expect(() => build(({ result, sums }) => result.from(sums))).toThrow(/values\(\)/);
    expect(() => build(({ result, sums, tile }) => result.multiply(sums, tile))).toThrow(/values\(\)/);
    expect(() => build(({ wide, values }) => wide.store({}, {}, values))).toThrow(/values\(\)/);
    expect(checkKernel(build(({ result, values }) => result.from(values)))).toEqual([]);
  });

  test('a width that does not divide the stride, and a matrix with no columns, are refused', () => {
    const [matrix, corner] = [
      { stride: 6, rows: 4, columns: 4 },
      { row: 0, column: 0 },
    ];
    expect(() => build(({ result, values }) => result.store(matrix, corner, values, { width: 4 }))).toThrow(
      /sums\.test\.ts:\d+.*does not divide the stride, 6/,
    );
    expect(() => build(({ tile }) => tile.fill({ stride: 4, cols: 4 }, corner))).toThrow(/Give columns/);
  });
});

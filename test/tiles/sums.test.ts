import { accumulator, checkKernel, f16, f32, kernel, workgroupTile } from 'isokernel';
import { describe, expect, test } from 'vitest';

const size = { rows: 16, columns: 16 };

describe.each([{ kind: 'plain' }, { kind: 'products' }, { kind: 'fragments', lanes: 32 }])('$kind', (how) => {
  const method = { ...how, element: f16 };
  const build = (use) =>
    kernel({ workgroup: [32], bindings: {} }, function* () {
      const [tile, result] = [yield* workgroupTile(method, size), yield* accumulator(method, size)];
      const sums = yield* result.multiply(tile, tile);
      const wide = yield* accumulator(method, { rows: 16, columns: 32 });
      yield* use({ tile, result, sums, wide, values: yield* result.values(sums), block: yield* result.block(sums) });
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

  test('blocks of other sides or of another method do not go together', () => {
    expect(() => build(({ block, wide }) => block.add(wide.columnIndex.to(f32)))).toThrow(
      /sums\.test\.ts:\d+.*A block of 16 columns does not go with one of 32 columns/,
    );
    expect(() => build(({ block, wide }) => wide.from(block))).toThrow(/32 columns does not go with one of 16/);
    expect(() => build(({ block }) => block.add(block.partialSums()))).toThrow(/partial sums/);
    expect(() => build(({ result }) => result.rowIndex.to(f32).rowSum())).toThrow(/one value for each row/);
    expect(() => build(({ block }) => block.map(() => 0))).toThrow(/must return an expression/);
    expect(() => build(({ block, result }) => result.block(block))).toThrow(/from\(\)/);
    const other = { element: f16, kind: how.kind === 'plain' ? 'products' : 'plain' };
    expect(() =>
      build(function* ({ block }) {
        yield* (yield* accumulator(other, size)).from(block);
      }),
    ).toThrow(/different methods/);
  });

  test('a block that is full of a number is of f32', () => {
    expect(checkKernel(build(({ result, block }) => result.from(result.full(1).add(block))))).toEqual([]);
  });

  test('a width that does not divide the stride, and a matrix with no columns, are refused', () => {
    const [matrix, corner] = [
      { stride: 6, rows: 4, columns: 4 },
      { row: 0, column: 0 },
    ];
    expect(() => build(({ result, values }) => result.store(matrix, corner, values, { width: 4 }))).toThrow(
      /sums\.test\.ts:\d+.*does not divide the stride, 6/,
    );
    expect(() => build(({ result }) => result.load(matrix, corner, { width: 3 }))).toThrow(/1, 2 or 4; got 3/);
    expect(() => build(({ tile }) => tile.fill({ stride: 4, cols: 4 }, corner))).toThrow(/Give columns/);
  });
});

/** A batched product on a pipeline whose sizes come at run time, so that one kernel meets every number of steps. */
import * as K from 'isokernel';
import { array, copied, f16, f32, forRange, input, output, pipeline, u32, uniform, workgroupId } from 'isokernel';

export const range = (count: number) => Array.from({ length: count }, (_, index) => index);

const sizesType = K.struct({ m: u32, k: u32, n: u32, batches: u32, pitch: u32 });

export interface Variant {
  readonly invocations: number;
  readonly stages: number;
  readonly overlap?: boolean;
  readonly element?: 'f16' | 'bf16';
  readonly sums?: 'f16' | 'f32';
  /** The right factor goes through the kernel's own registers. */
  readonly computed?: boolean;
  readonly cluster?: number;
  readonly turns?: boolean;
  readonly columns?: number;
}

/** `c = a * transpose(b)`. Workgroups are persistent, and take the tiles of every batch in turn. */
export function productKernel(abilities: K.Abilities, variant: Variant) {
  const { invocations, stages, overlap, element = f16, sums: result = f32, computed, cluster = 1, turns } = variant;
  const [rows, columns, depth, method] = [invocations / 2, variant.columns ?? 16, 16, K.tileMethod(abilities, element)];
  const bindings = {
    sizes: uniform(sizesType),
    a: input(array(element)),
    b: input(array(element)),
    c: output(array(result)),
  };
  return K.kernel({ workgroup: [invocations], bindings, hints: { cluster } }, function* ({ sizes, a, b, c }) {
    const { m, k, n, batches, pitch } = sizes;
    const left = yield* K.workgroupTile(method, { rows, columns: depth, stages });
    const right = yield* K.workgroupTile(method, { rows: columns, columns: depth, stages });
    const sums = yield* K.accumulator(method, { rows, columns });
    const across = m.add(columns - 1).div(columns);
    const tiles = { from: workgroupId.x.div(cluster), to: across.mul(batches), step: K.workgroupCount.x.div(cluster) };
    yield* forRange(tiles, function* (tile) {
      const [batch, row, column] = [
        tile.div(across),
        workgroupId.x.rem(cluster).mul(rows),
        tile.rem(across).mul(columns),
      ];
      const matrix = (data, rows, columns, stride) => ({
        data,
        rows,
        columns,
        stride,
        batches: [{ index: batch, count: batches, stride: rows.mul(stride) }],
      });
      const valueAt = (line, along) =>
        along
          .lt(k)
          .and(line.lt(m))
          .select(
            b.at(
              batch
                .mul(m)
                .add(line.min(m.sub(1)))
                .mul(pitch)
                .add(along.min(k.sub(1))),
            ),
            0,
          );
      const operands = {
        x: copied(left, matrix(a, n, k, pitch), (step) => ({ row, column: step.mul(depth) })),
        w: computed
          ? K.prefetched({
              stages,
              load: (step) =>
                K.unroll([right.runs.length, 8], (run, i) =>
                  K.define(
                    valueAt(column.add(right.runs[run].row), step.mul(depth).add(right.runs[run].column).add(i)),
                  ),
                ),
              store: (values, stage) => right.stage(stage).store(values),
              view: (stage) => right.stage(stage),
            })
          : copied(right, matrix(b, m, k, pitch), (step) => ({ row: column, column: step.mul(depth) })),
      };
      const total = yield* pipeline(
        { to: k.add(depth - 1).div(depth), turns },
        operands,
        sums.zeros,
        (before, { x, w }) => sums.multiply(x, w.transposed, before, { overlap }),
      );
      yield* sums.store(matrix(c, n, m, m), { row, column }, yield* sums.values(total), { width: 4 });
    });
  });
}

export interface Sizes {
  readonly m: number;
  readonly k: number;
  readonly n: number;
  readonly batches: number;
  readonly pitch?: number;
}

/** Runs it, and gives the result beside the right one. */
export function* multiplied(device: K.Device, kernel, { m, k, n, batches, pitch = k }: Sizes, workgroups = 2) {
  const [, { type: factors }, , { type: results }] = K.bindingsOf(kernel);
  const filled = (rows: number, seed: number) =>
    range(batches * rows * pitch).map((at) => ((at * at + seed * at) % 7) - 3);
  const [a, b] = [filled(n, 1), filled(m, 2)];
  const expected = range(batches * n * m).map((at) => {
    const [line, other] = [Math.floor(at / m), Math.floor(at / m / n) * m + (at % m)];
    return range(k).reduce((sum, i) => sum + a[line * pitch + i]! * b[other * pitch + i]!, 0);
  });
  const buffers = {
    a: yield* device.buffer(factors, a),
    b: yield* device.buffer(factors, b),
    c: yield* device.buffer(
      results,
      expected.map(() => 99),
    ),
  };
  yield* device.dispatch(kernel, { sizes: { m, k, n, batches, pitch }, ...buffers }, { workgroups });
  return [[...(yield* buffers.c.read())], expected];
}

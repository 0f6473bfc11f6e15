/** The matmul on tiles. A workgroup walks k one product at a time, on a pipeline that brings the next tiles meanwhile. */
import {
  accumulator,
  array,
  forRange,
  input,
  kernel,
  memoised,
  output,
  pipeline,
  type Shader,
  struct,
  u32,
  uniform,
  when,
  workgroupCount,
  workgroupId,
  workgroupTile,
  type Half,
  type TileSums,
} from '../../index.js';
import type { Index } from '../common/packet.js';
import { biasBinding, type KeyedEpilogue, withBias } from '../matmul/epilogue.js';
import { copying, decoding, type Factor } from './factors.js';
import { productByLines } from './lines.js';
import { cornerOf, divided, orderType } from './order.js';
import { isCopied, lineLength, type Plan, tilesOf } from './tiling.js';

type Steps = Record<'from' | 'to', Index>;

/** Each of the `parts` of k has `steps` steps, and its sums follow those of the part before. */
const sizesType = struct(
  { m: u32, k: u32, n: u32, batches: u32, xStride16: u32, wStride16: u32, steps: u32, parts: u32 },
  { label: 'Sizes' },
);

/** What the kernel reads its factors as. A vector holds only 4 halves, so lines are loaded as words. */
export const elementsOf = (plan: Plan): Record<'w' | 'x', Half | 'u32'> =>
  plan.byLines ? { w: u32, x: u32 } : { w: isCopied(plan) ? plan.input : u32, x: plan.input };

export const tensorMatmulKernel = memoised((plan: Plan, epilogue: KeyedEpilogue) => {
  const { method, depth, overlap, prefetch, cluster, turned, xTransposed, wTransposed } = plan;
  const bindings = {
    sizes: uniform(sizesType),
    order: uniform(orderType),
    w: input(array(elementsOf(plan).w)),
    x: input(array(elementsOf(plan).x)),
    y: output(array(plan.output)),
    ...biasBinding(plan.bias),
  };
  const hints = { minWorkgroups: plan.resident, cluster, prefetch, ...(isCopied(plan) && { early: [] }) };
  const options = { name: 'tensor_matmul', workgroup: [plan.invocations] as const, bindings, hints };

  return kernel(options, function* ({ sizes, order, w, x, y, ...rest }) {
    const { m, k, n, batches } = sizes;
    const shapes = tilesOf(plan);
    const [xTile, wTile] = [yield* workgroupTile(method, shapes.x), yield* workgroupTile(method, shapes.w)];
    const result = yield* accumulator(method, plan);
    const xStored = { tile: xTile, data: x, stride16: sizes.xStride16, transposed: xTransposed, extent: n, k, batches };
    const wStored = { tile: wTile, data: w, stride16: sizes.wStride16, transposed: wTransposed, extent: m, k, batches };

    function product(x: Factor, w: Factor, steps: Steps): Shader<TileSums> {
      if (plan.byLines) return productByLines(plan, result, { x, w }, steps);
      const operands = { x: copying(x), w: isCopied(plan) ? copying(w) : decoding(w, plan) };
      return pipeline(steps, operands, result.zeros, (before, tiles) => {
        const [ofX, ofW] = [xTransposed ? tiles.x.transposed : tiles.x, wTransposed ? tiles.w.transposed : tiles.w];
        const [left, right] = turned ? [ofW, ofX] : [ofX, ofW];
        return result.multiply(left, right.transposed, before, { overlap });
      });
    }

    function* multiply(tile: Index, batch: Index, part: Index): Generator<Shader<unknown>, void> {
      const corner = yield* cornerOf(plan, order, tile);
      const [from, length] = [part.mul(sizes.steps), plan.byLines ? lineLength : depth];
      const steps = { from, to: from.add(sizes.steps).min(k.add(length - 1).div(length)) };
      const sums = yield* product(
        { ...xStored, batch, first: corner.row },
        { ...wStored, batch, first: corner.column },
        steps,
      );

      const finish = withBias(rest, epilogue);
      const values = (yield* result.block(sums)).mapAt((sum, down, across) => {
        const [row, column] = turned ? [across, down] : [down, across];
        return finish(sum, { batch, row: corner.row.add(row), column: corner.column.add(column) });
      });
      const axis = { index: part.mul(batches).add(batch), count: sizes.parts.mul(batches), stride: n.mul(m) };
      const to = { data: y, stride: m, rows: n, columns: m, batches: [axis] };
      if (!turned) return void (yield* result.store(to, corner, values, { width: plan.store }));
      yield* values.forEachElement((value, across, down) => {
        const [row, column] = [corner.row.add(down), corner.column.add(across)];
        const place = y.at(axis.index.mul(n).add(row).mul(m).add(column));
        return when(row.lt(n).and(column.lt(m)), place.store(value.to(plan.output as 'f32') as never));
      });
    }

    const own = workgroupId.x.div(cluster);
    if (!plan.persistent) return yield* multiply(own, workgroupId.y, workgroupId.z);
    const items = {
      from: own,
      to: order.matrix.value.mul(batches).mul(sizes.parts),
      step: workgroupCount.x.div(cluster),
    };
    yield* forRange({ ...items, label: 'item' }, (item) => {
      const [matrix, tile] = divided(item, order.matrix);
      const [part, batch] = divided(matrix, order.batches);
      return multiply(tile, batch, part);
    });
  });
});

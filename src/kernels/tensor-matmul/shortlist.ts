/** Tilings that are known to run well on each kind of device, ordered for a shape by a rough model of their time. */
import { type Abilities, f16, tileMethod, type Half } from '../../index.js';
import { fragmentTilings } from './fragments.js';
import { hopperTilings } from './hopper.js';
import { isCopied, isTurned, sidesOf, type TensorMatmulShape, type TensorMatmulTiling } from './tiling.js';

/** `speed` is relative, on a product large enough to fill the device. */
interface Entry extends Pick<TensorMatmulTiling, 'invocations' | 'rows' | 'columns' | 'depth' | 'stages'> {
  readonly speed: number;
}

/** The lists for warpgroups and fragments are for weights that are decoded. */
const lists: Record<'warpgroups' | 'warps' | 'fragments' | 'plain' | 'software', readonly Entry[]> = {
  warpgroups: [
    { invocations: 256, rows: 128, columns: 256, depth: 64, stages: 4, speed: 1 },
    { invocations: 256, rows: 256, columns: 128, depth: 64, stages: 4, speed: 0.95 },
    { invocations: 256, rows: 128, columns: 128, depth: 64, stages: 5, speed: 0.85 },
    { invocations: 128, rows: 64, columns: 128, depth: 64, stages: 4, speed: 0.72 },
    { invocations: 128, rows: 64, columns: 64, depth: 64, stages: 6, speed: 0.52 },
    { invocations: 128, rows: 64, columns: 32, depth: 128, stages: 6, speed: 0.35 },
    { invocations: 128, rows: 64, columns: 16, depth: 64, stages: 6, speed: 0.15 },
  ],
  warps: [
    { invocations: 256, rows: 256, columns: 128, depth: 32, stages: 3, speed: 1 },
    { invocations: 128, rows: 128, columns: 128, depth: 32, stages: 3, speed: 0.95 },
    { invocations: 128, rows: 128, columns: 64, depth: 32, stages: 3, speed: 0.8 },
    { invocations: 128, rows: 64, columns: 64, depth: 64, stages: 3, speed: 0.6 },
    { invocations: 32, rows: 16, columns: 64, depth: 64, stages: 3, speed: 0.25 },
  ],
  fragments: [
    { invocations: 128, rows: 128, columns: 128, depth: 32, stages: 1, speed: 1 },
    { invocations: 256, rows: 256, columns: 128, depth: 32, stages: 1, speed: 0.86 },
    { invocations: 128, rows: 128, columns: 64, depth: 64, stages: 1, speed: 0.7 },
    { invocations: 128, rows: 64, columns: 64, depth: 64, stages: 1, speed: 0.7 },
    { invocations: 128, rows: 64, columns: 64, depth: 128, stages: 1, speed: 0.5 },
    { invocations: 128, rows: 64, columns: 32, depth: 128, stages: 1, speed: 0.3 },
    { invocations: 32, rows: 16, columns: 64, depth: 32, stages: 1, speed: 0.25 },
  ],
  plain: [
    { invocations: 256, rows: 128, columns: 128, depth: 16, stages: 1, speed: 1 },
    { invocations: 128, rows: 64, columns: 64, depth: 32, stages: 1, speed: 0.7 },
    { invocations: 32, rows: 16, columns: 32, depth: 32, stages: 1, speed: 0.3 },
  ],
  software: [
    { invocations: 32, rows: 32, columns: 32, depth: 16, stages: 1, speed: 1 },
    { invocations: 32, rows: 16, columns: 16, depth: 16, stages: 1, speed: 0.7 },
  ],
};

function kindOf(abilities: Abilities, input: Half): keyof typeof lists {
  const { software, tileInvocations } = abilities;
  if (software) return 'software';
  if (tileInvocations !== undefined) return tileInvocations > 32 ? 'warpgroups' : 'warps';
  return tileMethod(abilities, input).kind === 'plain' ? 'plain' : 'fragments';
}

/** The time of a multiply-add in each kind's best tiling, against Hopper's products. */
const slowness = { warpgroups: 1, warps: 2, fragments: 3, plain: 20, software: 1 };

/**
 * In multiply-adds of one multiprocessor: a tile's prologue and epilogue for each sum, a second dispatch, a
 * partial sum, and decoding a weight.
 */
const costs = { ends: 300, dispatch: { fast: 8e6, usual: 12e6 }, partial: 1500, decode: 200 };

export function shortlist(shape: TensorMatmulShape, abilities: Abilities): TensorMatmulTiling[] {
  const { m, k, n, batches, input = f16 } = shape;
  const { software, asyncCopy, multiprocessors = software ? 1 : 132 } = abilities;
  const kind = kindOf(abilities, input);
  if (kind === 'warpgroups' && isCopied(shape)) return hopperTilings(shape, abilities);
  if (kind === 'fragments' && isCopied(shape)) return fragmentTilings(shape, abilities);
  const dispatch = costs.dispatch[abilities.fastDispatch === true ? 'fast' : 'usual'];
  const schedule = {
    overlap: kind === 'warpgroups',
    prefetch: kind === 'fragments',
    persistent: kind === 'warpgroups' && k <= 512,
  };
  const rated = lists[kind].flatMap(({ invocations, rows, columns, depth, stages, speed }) =>
    (software ? [1] : [1, 2, 4, 8, 16]).map((split) => {
      const sides = sidesOf({ rows, columns, turned: isTurned(shape, { rows, columns }) });
      const workgroups = Math.ceil(n / sides.n) * Math.ceil(m / sides.m) * batches * split;
      // Without async copies, a load's wait is hidden only by other workgroups or by a long product.
      const fewest = asyncCopy || software || depth >= 128 ? 1 : 1.4;
      const waves = Math.max(fewest, Math.ceil(workgroups / multiprocessors));
      // Each weight is decoded once for all of a tile's rows.
      const decoding = isCopied(shape) ? 0 : costs.decode / sides.n;
      const length = depth * Math.ceil(k / split / depth) + costs.ends;
      const multiply = waves * rows * columns * length * (slowness[kind] / speed + decoding);
      const reduction = split === 1 ? 0 : dispatch + (costs.partial * split * batches * m * n) / multiprocessors;
      return { time: multiply + reduction, tiling: { invocations, rows, columns, depth, stages, ...schedule, split } };
    }),
  );
  return rated.sort((a, b) => a.time - b.time).map(({ tiling }) => tiling);
}

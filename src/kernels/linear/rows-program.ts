/** The dispatch of a linear layer by rows, and the rules that settle what its tiling leaves open. */
import { blockSize, type BlockType } from '../../formats/index.js';
import { type Abilities, type Device, f16, f32, type Gpu } from '../../index.js';
import { rowsTogether } from './hook.js';
import { byRowsKernel } from './kernels/by-rows.js';
import { type Lookup, SHIFTED_BYTES } from './kernels/codebook.js';
import { offsetsOf, rowAlignment } from './kernels/pieces.js';
import { groupsOf, packetsOf, type RowsPlan, xWidth } from './kernels/row-sums.js';
import { finishArguments, type Layer, type PartPlan, plansOf, storageIn, weightArguments } from './plan.js';
import { ringOf } from './ring.js';
import { type MatvecTiling, tableBytes } from './tiling.js';

function lookupOf(types: readonly BlockType[], tiling: MatvecTiling, { limits }: Abilities): Lookup {
  const room = limits.workgroupMemory - tableBytes(tiling);
  // A narrow workgroup would spend longer on filling the larger codebook than it saves.
  return tiling.invocations >= 32 && new Set(types).size * SHIFTED_BYTES <= room ? 'shifts' : 'codes';
}

/** Small blocks run slower when peeled, if their loads are narrow or their products are of integers. */
function gainsByPeeling(weights: BlockType, isInt8: boolean): boolean {
  const { elements, bytes } = blockSize(weights);
  return elements !== 32 || (!isInt8 && bytes % 16 <= 2);
}

const subnormalsOf = ({ subnormals = false, subnormalHalves = false }: Abilities): RowsPlan['subnormals'] =>
  subnormals ? f32 : subnormalHalves ? f16 : undefined;

export function* byRows(device: Device, layer: Layer, tiling: MatvecTiling): Generator<Gpu<unknown>, void> {
  const { x, gain, epsilon = 0, k, n, parts, given } = layer;
  const [plans, matrices] = [plansOf(parts), parts.flatMap((part) => part.matrices)];
  if (parts.length > 1 && 2 + matrices.length + storageIn(plans) > device.abilities.limits.storageBuffers) {
    for (const part of parts) yield* byRows(device, { ...layer, parts: [part] }, tiling);
    return;
  }
  const { invocations, rows, piece, atOnce = 1, prefetch = false, unroll = false } = tiling;
  const offsets = Object.fromEntries(matrices.map(({ weights }) => [weights, offsetsOf(weights, k, piece)]));
  const kinds = { input: x.type.element, norm: gain !== undefined, int8: layer.activations === 'int8' };
  const isOnePass = Object.values(offsets).every(({ length }) => length * invocations === k);
  const types = matrices.map(({ weights }) => weights);
  const alignments = Object.fromEntries(types.map((weights) => [weights, rowAlignment(weights, k)]));
  const heights = parts.map(({ m, hook }) => (rowsTogether(hook) === 1 ? m : 1));
  const ring = ringOf(types, { k, heights }, tiling, device.abilities);
  const plan = {
    invocations,
    rows,
    atOnce,
    prefetch,
    unroll,
    ring,
    peels:
      !device.abilities.asyncCopy &&
      prefetch &&
      (invocations > 128 || Object.values(offsets).every(({ length }) => length * invocations >= k)) &&
      types.length === 1 &&
      gainsByPeeling(types[0] as BlockType, kinds.int8),
    subnormals: subnormalsOf(device.abilities),
    lookup: ring === undefined ? lookupOf(types, tiling, device.abilities) : ('bytes' as const),
    parts: plans,
    offsets,
    alignments,
    isOnePass,
    ...kinds,
  };
  const bound = {
    sizes: { k, epsilon, ...Object.fromEntries(parts.map(({ m }, i) => [`m${i}`, m])) },
    x: x.as(packetsOf(plan.input, xWidth(plan))),
    ...(gain && { gain: gain.as(packetsOf(f32, xWidth(plan))) }),
    ...weightArguments(matrices),
    ...finishArguments(parts, given),
  };
  const period = ring?.period ?? 1;
  const counts = parts.map(
    ({ m, hook }, i) => period * Math.ceil(m / period / rowsTogether(hook) / groupsOf(rows, plans[i] as PartPlan)),
  );
  yield* device.dispatch(byRowsKernel(plan), bound as never, { workgroups: [counts.reduce((a, b) => a + b), n] });
}

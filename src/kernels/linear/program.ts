/** The dispatches of a linear layer, by each method. */
import { blockSize, weightWords } from '../../formats/index.js';
import { array, type Device, type DeviceBuffer, f16, f32, Gpu, tileMethod, u32, vec } from '../../index.js';
import type { Floats } from '../common/arguments.js';
import { widestWorkgroup } from '../common/limits.js';
import { widthFor } from '../common/packet.js';
import { matmul } from '../matmul/matmul.js';
import { rmsNorm } from '../model/norm.js';
import { tensorMatmul } from '../tensor-matmul/tensor-matmul.js';
import { demandNoAliasing } from './aliasing.js';
import { packetsOf } from './kernels/row-sums.js';
import { type Arrangement, arrangementOf, depthOf } from './kernels/arrangement.js';
import { byTilesKernel } from './kernels/by-tiles.js';
import { DECODED_RUN, decodingKernel } from './kernels/decode.js';
import { withLayerRule } from './gradient.js';
import { keyedHook, rowsTogether, storing } from './hook.js';
import { finishKernel, halvesKernel, isScaled, storedWidth } from './kernels/passes.js';
import { offsetsOf } from './kernels/pieces.js';
import { stagedKernel } from './kernels/staged.js';
import { chunksOf, STREAMED_STAGES } from './kernels/streamed.js';
import {
  finishArguments,
  type Layer,
  type Matrix,
  type Part,
  type PartPlan,
  plansOf,
  storageIn,
  sumsTogether,
  weightArguments,
} from './plan.js';
import { divisionOf, stagedStages } from './staging.js';
import { byRows } from './rows-program.js';
import { type LinearTiling, type MatvecTiling, partsOf, stagesOf, stepOf } from './tiling.js';

type Program<A = void> = Generator<Gpu<unknown>, A>;

/** Activations as a product takes them, and the factor that each token's sums then lack. */
interface Prepared {
  readonly x: DeviceBuffer;
  readonly scales?: Floats | undefined;
}

function* rounded(device: Device, { x, gain, epsilon = 0, k, n }: Layer, arrangement?: Arrangement): Program<Prepared> {
  const { software, limits } = device.abilities;
  // An invocation's loads wait for each other, so a long row takes a wide workgroup.
  const plan = {
    invocations: software ? 16 : Math.min(widestWorkgroup(limits), k > 1024 && arrangement !== undefined ? 512 : 256),
    input: x.type.element,
    norm: gain !== undefined,
    width: widthFor(k, arrangement === undefined ? 4 : arrangement.run * arrangement.slices),
    arrangement,
  };
  if (!isScaled(plan) && arrangement === undefined) return { x };
  const depth = arrangement === undefined ? 1 : depthOf(arrangement);
  const stride = depth * Math.ceil(k / depth);
  const halves = yield* device.scratch(array(f16), n * stride, { label: 'rounded activations' });
  const scales = isScaled(plan) ? yield* device.scratch(array(f32), n, { label: 'scales of activations' }) : undefined;
  const bound = {
    sizes: { k, stride, epsilon },
    x: x.as(packetsOf(plan.input, plan.width)),
    ...(gain && { gain: gain.as(packetsOf(f32, plan.width)) }),
    halves: halves.as(packetsOf(f16, storedWidth(plan))),
    ...(scales && { scales }),
  };
  yield* device.dispatch(halvesKernel(plan), bound as never, { workgroups: n });
  return { x: halves, scales };
}

function* normalised(device: Device, { x, gain, epsilon = 0, k, n }: Layer): Program<Prepared> {
  if (gain === undefined) return { x };
  const y = yield* device.scratch(array(f32), n * k, { label: 'normalised activations' });
  yield* rmsNorm(device, { x: x as Floats, gain, y }, { rows: n, columns: k, epsilon });
  return { x: y };
}

/** Gives the activations in an arrangement. Each is made once. */
type Source = (arrangement?: Arrangement) => Program<Prepared>;

function sourceOf(device: Device, layer: Layer): Source {
  const made = new Map<string | undefined, Prepared>();
  return function* (arrangement) {
    const key = JSON.stringify(arrangement) as string | undefined;
    if (!made.has(key))
      made.set(key, yield* layer.activations === f32 ? normalised(device, layer) : rounded(device, layer, arrangement));
    return made.get(key) as Prepared;
  };
}

/** Matrices of one type against every token. With `split` parts of k, each gives the hook its sums as further tokens. */
function* byTiles(
  device: Device,
  layer: Layer,
  source: Source,
  part: Part,
  tiling: LinearTiling,
  isLast: boolean,
): Program<Prepared> {
  const [{ k, n }, { m, matrices }, { abilities }] = [layer, part, device];
  const { invocations, rows, tokens, piece, slices, split, prefetch: gathers } = tiling;
  const [{ weights }, method, depth] = [matrices[0] as Matrix, tileMethod(abilities, f16), stepOf(tiling, abilities)];
  const arrangement = tiling.method === 'tiles' ? arrangementOf(method, weights, k, tiling) : undefined;
  const prepared = yield* source(gathers ? undefined : arrangement);
  const [steps, scales] = [Math.ceil(k / depth), isLast ? prepared.scales : undefined];
  const plan = {
    ...{ invocations, rows, tokens, ragged: k % depth !== 0, scaled: scales !== undefined },
    part: plansOf([part])[0] as PartPlan,
  };
  const isAlone = abilities.tileInvocations === 128 && !gathers && invocations >= 256;
  const chunks = chunksOf({ m, k, weights }, tiling, abilities);
  const stages = chunks === undefined ? stagesOf(tiling, abilities) : STREAMED_STAGES;
  const kernel =
    arrangement === undefined
      ? stagedKernel({
          ...{ ...plan, ...divisionOf(tiling, abilities), slices, piece },
          stages: stagedStages(tiling, abilities),
          offsets: offsetsOf(weights, k, Math.min(piece, 64)),
        })
      : byTilesKernel({ ...plan, method, arrangement, gathers, isAlone, chunks, stages });
  const bound = {
    sizes: { m, k, n, steps, share: Math.ceil(steps / split) },
    x: prepared.x.as(array(arrangement === undefined ? vec(4, u32) : gathers ? u32 : f16)),
    ...weightArguments(matrices),
    ...(scales && { scales }),
    ...finishArguments([part], layer.given),
  };
  const workgroups = [
    Math.ceil(n / tokens),
    Math.ceil((m * matrices.length) / rows),
    partsOf(k, tiling, abilities),
  ] as const;
  yield* device.dispatch(kernel, bound as never, { workgroups });
  return prepared;
}

function* byMatmul(
  device: Device,
  { k, n, activations }: Layer,
  source: Source,
  { w, weights, m, y }: Matrix & { readonly m: number; readonly y: Layer['x'] },
  { method }: LinearTiling,
): Program<Prepared> {
  const prepared = yield* source();
  const x = prepared.x as never;
  if (method !== 'decoded' || blockSize(weights).elements === 1)
    yield* (activations === f32 ? matmul : tensorMatmul)(device, { w, x, y }, { m, k, n, weights });
  else
    yield* Gpu.region(function* () {
      const halves = yield* device.scratch(array(f16), m * k, { label: 'decoded weights' });
      const bound = { w: weightWords(w), halves: halves.as(array(vec(4, u32))) };
      yield* device.dispatch(decodingKernel(weights), bound, { invocations: (m * k) / DECODED_RUN });
      yield* tensorMatmul(device, { w: halves, x, y }, { m, k, n });
    });
  return prepared;
}

const toSums = keyedHook(storing('sums0', f32, false), 1);

/** Whether the kernel that multiplies can run the hook itself. */
function finishesInTile(
  { abilities }: Device,
  plan: PartPlan,
  { method, invocations, rows, tokens, slices, split }: LinearTiling,
): boolean {
  const isAlike = new Set(plan.matrices.map(({ weights }) => weights)).size === 1;
  const fits = 2 + plan.matrices.length + storageIn([plan]) <= abilities.limits.storageBuffers;
  if (split > 1 || !isAlike || !fits) return false;
  // An invocation's updates in place wait for each other, so a wide tile's are better spread over a kernel of their own.
  const updates = Object.values(plan.hook.bindings).some(
    (binding) => 'access' in binding && binding.access === 'read-write',
  );
  if (updates && tokens > 16) return false;
  if (method === 'staged') return rows * slices >= invocations * plan.matrices.length;
  return ((rows * (tileMethod(abilities, f16).held?.sharers ?? 1)) / invocations) % sumsTogether(plan) === 0;
}

function* byProducts(device: Device, layer: Layer, source: Source, part: Part, tiling: LinearTiling): Program {
  const [{ k, n }, { m, matrices, hook }, [plan]] = [layer, part, plansOf([part]) as [PartPlan]];
  const isTiled =
    ['tiles', 'staged'].includes(tiling.method) && matrices.every(({ weights }) => blockSize(weights).elements > 1);
  const split = isTiled ? partsOf(k, tiling, device.abilities) : 1;
  if (isTiled && finishesInTile(device, plan, { ...tiling, split }))
    return void (yield* byTiles(device, layer, source, part, tiling, true));

  if (!isTiled && part.plain !== undefined && (yield* source()).scales === undefined)
    return void (yield* byMatmul(device, layer, source, { ...(matrices[0] as Matrix), m, y: part.plain }, tiling));

  const bound: Record<string, unknown> = { sizes: { m, n }, ...finishArguments([part], layer.given) };
  for (const [i, { w, weights }] of matrices.entries()) {
    const y = (bound[`sums${i}`] = yield* device.scratch(array(f32), split * n * m, { label: 'sums' }));
    const alone = { m, matrices: [{ w, weights }], hook: toSums };
    const { scales } = yield* isTiled
      ? byTiles(device, { ...layer, given: { sums0: y } }, source, alone, tiling, false)
      : byMatmul(device, layer, source, { w, weights, m, y }, tiling);
    if (scales !== undefined) bound['scales'] = scales;
  }
  yield* device.dispatch(finishKernel(plan, split, 'scales' in bound), bound as never, {
    invocations: (n * m) / rowsTogether(hook),
  });
}

/** Any shape but an empty row runs by the tiling's method. */
function* byMethod(device: Device, layer: Layer, tiling: LinearTiling): Program {
  if (layer.k === 0) return yield* byRows(device, { ...layer, gain: undefined }, EMPTY_ROWS);
  if (tiling.method === 'rows') return yield* byRows(device, layer, tiling);
  const source = sourceOf(device, layer);
  for (const part of layer.parts) yield* byProducts(device, layer, source, part, tiling);
}

export function* runLayer(device: Device, given: Layer, tiling: LinearTiling): Program {
  const layer = { ...given, parts: given.parts.filter(({ m }) => m > 0) };
  demandNoAliasing(layer);
  if (layer.n > 0 && layer.parts.length > 0) yield* withLayerRule(device, layer, () => byMethod(device, layer, tiling));
}

const EMPTY_ROWS: MatvecTiling = { invocations: 8, rows: 8, piece: 4, atOnce: 1, prefetch: false };

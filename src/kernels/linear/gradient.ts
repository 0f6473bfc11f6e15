/** A linear layer is differentiated as its steps: a norm and products in f32, each by its own rule, and its hooks. Activations are not rounded there. */
import { array, type Device, type DeviceBuffer, f32, type Gpu, type GpuBlock, withRule } from '../../index.js';
import { matmul } from '../matmul/matmul.js';
import { rmsNorm } from '../model/norm.js';
import { converted } from '../training/convert.js';
import { rowsTogether } from './hook.js';
import { finishKernel } from './kernels/passes.js';
import { finishArguments, type Layer, type Named, type PartPlan, plansOf } from './plan.js';

function* inSteps(device: Device, layer: Layer): GpuBlock<void> {
  const { gain, epsilon = 0, k, n, parts, given } = layer;
  let { x } = layer;
  if (gain !== undefined) {
    const y = yield* device.scratch(array(f32), n * k);
    yield* rmsNorm(device, { x: yield* converted(device, x, n * k, f32), gain, y }, { rows: n, columns: k, epsilon });
    x = y;
  }
  for (const { m, matrices, hook, plain } of parts) {
    // The products add the biases, since their rule sums those gradients with no atomics.
    const part = { m, hook, matrices: matrices.map(({ w, weights }) => ({ w, weights })) };
    const [plan] = plansOf([part]) as [PartPlan];
    const bound: Record<string, unknown> = { sizes: { m, n }, ...finishArguments([part], given) };
    for (const [i, { w, weights, bias }] of matrices.entries()) {
      const y = (bound[`sums${i}`] = plain ?? (yield* device.scratch(array(f32), n * m)));
      yield* matmul(device, { w, x, y, bias }, { m, k, n, weights });
    }
    if (plain === undefined)
      yield* device.dispatch(finishKernel(plan, 1, false), bound as never, {
        invocations: (n * m) / rowsTogether(hook),
      });
  }
}

/** A hook's other arguments are host values, textures and lists. */
const buffersAmong = (named: Named): Record<string, DeviceBuffer> =>
  Object.fromEntries(
    Object.entries(named).filter((entry): entry is [string, DeviceBuffer] => 'copyTo' in Object(entry[1])),
  );

/** A layer's `program`, with its rule. */
export const withLayerRule = (device: Device, layer: Layer, program: () => GpuBlock<unknown>): Gpu<void> =>
  withRule(program, () => {
    const { x, gain, parts, given } = layer;
    const matrices = parts.flatMap((part) => part.matrices).map(({ w }, id) => [`w${id}`, w] as const);
    return {
      name: 'linear',
      inputs: { x, gain, ...Object.fromEntries(matrices) },
      inouts: buffersAmong(finishArguments(parts, given)),
      derivable: () => inSteps(device, layer),
    };
  });

/** A linear layer is differentiated as its steps, a norm and a product in f32, each by its own rule. Activations are not rounded there. */
import type { BlockType } from '../../formats/index.js';
import {
  array,
  type Device,
  type DeviceBuffer,
  elements,
  f32,
  type Float,
  type Gpu,
  type GpuBlock,
  withRule,
} from '../../index.js';
import type { DeviceArray, Floats } from '../common/arguments.js';
import { matmul } from '../matmul/matmul.js';
import { rmsNorm } from '../model/norm.js';
import { converted } from '../training/convert.js';

interface Layer extends Readonly<Record<'m' | 'k' | 'n', number>> {
  readonly w: DeviceBuffer;
  readonly x: DeviceArray<Float>;
  readonly y: DeviceArray<Float>;
  readonly bias?: Floats | undefined;
  readonly gain?: Floats | undefined;
  readonly epsilon?: number;
  readonly weights: BlockType;
  readonly accumulate: boolean;
}

function* inSteps(
  device: Device,
  { w, x, y, bias, gain, epsilon, m, k, n, weights, accumulate }: Layer,
): GpuBlock<void> {
  let input = x;
  if (gain !== undefined) {
    const normed = yield* device.scratch(array(f32), n * k);
    yield* rmsNorm(
      device,
      { x: yield* converted(device, x, n * k, f32), gain, y: normed },
      { rows: n, columns: k, epsilon },
    );
    input = normed;
  }
  if (!accumulate) return yield* matmul(device, { w, x: input, y, bias }, { m, k, n, weights });
  const [sums, total] = [yield* device.scratch(array(f32), n * m), y.slice(0, n * m)];
  yield* matmul(device, { w, x: input, y: sums, bias }, { m, k, n, weights });
  yield* elements(total)
    .zip(sums, (old, sum) => old.to(f32).add(sum).to(y.type.element))
    .into(device, total);
}

/** A layer's `program`, with its rule. */
export const withLayerRule = (device: Device, layer: () => Layer, program: () => GpuBlock<unknown>): Gpu<void> =>
  withRule(program, () => {
    const own = layer();
    const { w, x, y, bias, gain } = own;
    return { name: 'linear', inputs: { w, x, bias, gain }, inouts: { y }, derivable: () => inSteps(device, own) };
  });

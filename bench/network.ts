/** A perceptron with ReLUs on random data: its training step, and a check of that step against doubles. */
import {
  array,
  type Device,
  type DeviceBuffer,
  type ArrayType,
  type Exp,
  f32,
  Gpu,
  type GpuBlock,
  u32,
} from 'isokernel';
import { grad } from 'isokernel/grad';
import { adam, adamState, crossEntropy, matmul } from 'isokernel/kernels';
import { randomFrom } from '../laws/random.js';
import { at } from './measure.js';

export interface Network {
  /** The widths of its input, its hidden layers and its output. */
  readonly sizes: readonly number[];
  readonly batch: number;
}

type Floats = DeviceBuffer<ArrayType<'f32'>>;

/** Where a layer's weights and bias lie among all the parameters. A view starts at a multiple of 64 floats. */
type Layer = Readonly<Record<'m' | 'k' | 'w' | 'bias' | 'end', number>>;

function layersOf(sizes: readonly number[]): Layer[] {
  let end = 0;
  const take = (count: number): number => (end += Math.ceil(count / 64) * 64) - Math.ceil(count / 64) * 64;
  return sizes
    .slice(1)
    .map((m, i) => ({ m, k: sizes[i] as number, w: take(m * (sizes[i] as number)), bias: take(m), end }));
}

/** The gradient of one example's loss by the parameters, in doubles. */
function gradientOf(layers: readonly Layer[], parameters: Float32Array, x: Float32Array, label: number): Float64Array {
  const inputs = [Float64Array.from(x)];
  for (const [i, { m, k, w, bias }] of layers.entries()) {
    const sumOf = (row: number): number =>
      at(inputs, i).reduce(
        (sum, value, j) => sum + value * at(parameters, w + row * k + j),
        at(parameters, bias + row),
      );
    inputs.push(
      Float64Array.from({ length: m }, (_, row) => (i + 1 < layers.length ? Math.max(0, sumOf(row)) : sumOf(row))),
    );
  }
  const powers = at(inputs, layers.length).map(Math.exp);
  const total = powers.reduce((a, b) => a + b);
  let back = powers.map((power, row) => power / total - Number(row === label));
  const gradient = new Float64Array(parameters.length);
  for (const [i, { m, k, w, bias }] of [...layers.entries()].reverse()) {
    const before = new Float64Array(k);
    gradient.set(back, bias);
    for (let row = 0; row < m; row++)
      for (let j = 0; j < k; j++) {
        gradient[w + row * k + j] = at(back, row) * at(at(inputs, i), j);
        if (at(at(inputs, i), j) > 0) before[j] = at(before, j) + at(back, row) * at(parameters, w + row * k + j);
      }
    back = before;
  }
  return gradient;
}

const relu = (sum: Exp<'f32'>): Exp<'f32'> => sum.max(0);

export function* trainer(
  device: Device,
  { sizes, batch: n }: Network,
): GpuBlock<{ step: () => GpuBlock<void>; verify: Gpu<void>; loss: Floats }> {
  const [layers, random] = [layersOf(sizes), randomFrom(1)];
  const [width, classes] = [at(sizes, 0), at(sizes, layers.length)];
  const start = new Float32Array(at(layers, layers.length - 1).end);
  for (const { k, w, end } of layers) for (let i = w; i < end; i++) start[i] = (2 * random() - 1) / Math.sqrt(k);
  const examples = new Float32Array(n * width).map(() => 2 * random() - 1);
  const answers = new Uint32Array(n).map(() => classes * random());
  const [x, labels] = [yield* device.buffer(array(f32), examples), yield* device.buffer(array(u32), answers)];
  const [weights, gradient] = [yield* device.buffer(array(f32), start), yield* device.zeros(array(f32), start.length)];
  const [state, loss] = [yield* adamState(device, weights), yield* device.zeros(array(f32), 1)];

  function* forward(): GpuBlock<void> {
    let input: Floats = x;
    for (const { m, k, w, bias, end } of layers) {
      const y = yield* device.scratch(array(f32), n * m);
      const buffers = { w: weights.slice(w, w + m * k), bias: weights.slice(bias, bias + m), x: input, y };
      yield* matmul(device, buffers, { m, k, n, epilogue: end < start.length ? relu : undefined });
      input = y;
    }
    yield* crossEntropy(device, { logits: input, labels, loss }, { rows: n, columns: classes });
  }
  function* step(): GpuBlock<void> {
    yield* grad(device, forward, { loss, by: [[weights, gradient]] });
    yield* adam(device, { weights, gradient, ...state });
  }

  /** Doubles are too slow for a whole batch, so it is checked on one whose rows are drawn from a few examples. */
  const verify = Gpu.gen(function* () {
    const picks = Array.from({ length: n }, () => Math.floor(4 * random()));
    const rowOf = (pick: number): Float32Array => examples.subarray(pick * width, (pick + 1) * width);
    yield* x.write(examples.map((_, i) => at(examples, at(picks, Math.floor(i / width)) * width + (i % width))));
    yield* labels.write(picks.map((pick) => at(answers, pick)));
    yield* step();
    const [got, moved] = [yield* gradient.read(), yield* weights.read()];
    const parts = [0, 1, 2, 3].map((pick) => ({
      share: picks.filter((own) => own === pick).length / n,
      own: gradientOf(layers, start, rowOf(pick), at(answers, pick)),
    }));
    for (const { w, end } of layers) {
      let [error, size, astray] = [0, 0, 0];
      for (let i = w; i < end; i += 7) {
        const expected = parts.reduce((sum, { share, own }) => sum + share * at(own, i), 0);
        [error, size] = [error + (at(got, i) - expected) ** 2, size + expected ** 2];
        // Adam's first step is the rate, against the gradient.
        astray = Math.max(
          astray,
          Math.abs(at(moved, i) - at(start, i) + (1e-3 * at(got, i)) / (Math.abs(at(got, i)) + 1e-8)),
        );
      }
      if (!(Math.sqrt(error / size) < n * 2 ** -24 && astray < 2 ** -22))
        yield* Gpu.fail(
          new Error(`The step is wrong: its gradient is off by ${Math.sqrt(error / size)} and a weight by ${astray}.`),
        );
    }
    yield* x.write(examples);
    yield* labels.write(answers);
  });
  return { step, verify, loss };
}

/** Trains a network with one hidden layer to tell three interleaved spirals apart. */
import { array, type ArrayType, type DeviceBuffer, f32, Gpu, type GpuBlock, u32 } from 'isokernel';
import { grad } from 'isokernel/grad';
import { adam, adamState, crossEntropy, matmul } from 'isokernel/kernels';

const [n, hidden, classes] = [96, 32, 3];
const floats = array(f32);

const labels = Uint32Array.from({ length: n }, (_, i) => i % classes);
const points = Float32Array.from({ length: 2 * n }, (_, index) => {
  const [i, radius] = [index >> 1, 0.2 + (index >> 1) / n];
  const angle = 3 * radius + (2 * Math.PI * i) / classes;
  return radius * (index % 2 === 0 ? Math.cos(angle) : Math.sin(angle));
});

/** Gives the mean cross-entropy before training, and after each fifty steps. */
export const train = (rounds: number): Gpu<number[]> =>
  Gpu.withDevice(function* (device) {
    const [x, answers] = [yield* device.buffer(floats, points), yield* device.buffer(array(u32), labels)];
    const loss = yield* device.zeros(floats, 1);
    // One buffer holds every parameter, so one call of Adam moves them all. A view starts at a multiple of 64 floats.
    const weights = yield* device.buffer(
      floats,
      Float32Array.from({ length: 256 }, (_, i) => Math.sin(i * i) / 2),
    );
    const [gradient, state] = [yield* device.zeros(floats, weights.length), yield* adamState(device, weights)];
    const part = (start: number): DeviceBuffer<ArrayType<'f32'>> => weights.slice(start);

    function* forward(): GpuBlock<void> {
      const [h, logits] = [yield* device.zeros(floats, n * hidden), yield* device.zeros(floats, n * classes)];
      yield* matmul(
        device,
        { w: part(0), bias: part(64), x, y: h },
        { m: hidden, k: 2, n, epilogue: (sum) => sum.tanh() },
      );
      yield* matmul(device, { w: part(128), x: h, y: logits }, { m: classes, k: hidden, n });
      yield* crossEntropy(device, { logits, labels: answers, loss }, { rows: n, columns: classes });
    }
    const step = yield* device.record(function* () {
      yield* grad(device, forward, { loss, by: [[weights, gradient]] });
      yield* adam(device, { weights, gradient, ...state }, { rate: 0.05 });
    });

    const losses: number[] = [];
    for (let count = 0; count <= 50 * rounds; count++) {
      yield* step.replay();
      if (count % 50 === 0) losses.push(...(yield* loss.read()));
    }
    return losses;
  });

/** A Llama of random weights, made on the device, and its forward pass on the library's fused kernels. */
import { array, type ArrayType, type Device, type DeviceBuffer, f16, f32, Gpu, u32 } from 'isokernel';
import { blockSize, type BlockType, decodeBlocks } from 'isokernel/formats';
import { argmax, cachedAttention, embed, gatedLinear, linear, qkv, ropeTable } from 'isokernel/kernels';
import { randomFrom } from '../laws/random.js';
import { randomBlocks } from '../src/formats/random.js';

export type Sizes = Readonly<
  Record<'layers' | 'width' | 'hidden' | 'heads' | 'kvHeads' | 'headSize' | 'vocabulary' | 'context', number>
>;

export const llama8B: Sizes = {
  layers: 32,
  width: 4096,
  hidden: 14336,
  heads: 32,
  kvHeads: 8,
  headSize: 128,
  vocabulary: 128256,
  context: 512,
};

export const bytesOf = (weights: BlockType, count: number): number =>
  (count / blockSize(weights).elements) * blockSize(weights).bytes;

/** llama.cpp's Q4_K_M has Q6_K for the output, and for the values and the down projection of the outer layers and every third between. */
const mixedType = (layer: number, { layers }: Sizes): 'Q4_K' | 'Q6_K' =>
  layer < layers / 8 || layer >= (7 * layers) / 8 || (layer - layers / 8) % 3 === 2 ? 'Q6_K' : 'Q4_K';

/** Random blocks repeat after this many: a prime, and even for Q6_K when doubled, so that copies are whole words. */
const PERIOD = 2 * 8191;

/** A buffer that repeats `pattern`, made on the device. */
const repeated = (device: Device, pattern: Uint8Array, bytes: number): Gpu<DeviceBuffer> =>
  Gpu.gen(function* () {
    const target = yield* device.zeros(array(u32), bytes / 4);
    yield* Gpu.region(function* () {
      const source = yield* device.fromBytes(array(u32), pattern);
      for (let at = 0; at < target.length; at += source.length) {
        const length = Math.min(source.length, target.length - at);
        yield* source.slice(0, length).copyTo(target.slice(at, at + length));
      }
    });
    return target;
  });

export interface RandomModel {
  /** What one token must read: the weights, and the caches when they are full. */
  readonly bytes: number;
  /** The index of the greatest logit. */
  readonly next: DeviceBuffer<ArrayType<'u32'>>;
  place(tokens: ArrayLike<number>, first: number): Gpu<void>;
  forward(n: number): Gpu<void>;
  /** Checks the last product and the choice after a pass of `n` tokens, and gives the last token's state. The host cannot afford the layers. */
  verify(n: number): Gpu<Float32Array>;
}

const EPSILON = 1e-5;

/** A pass may take up to `batch` tokens. */
export const randomModel = (device: Device, sizes: Sizes, batch: number): Gpu<RandomModel> =>
  Gpu.gen(function* () {
    const { width, hidden, heads, kvHeads, headSize, vocabulary, context: capacity } = sizes;
    const [random, queries, keys] = [randomFrom(1), heads * headSize, kvHeads * headSize];
    const patterns = { Q4_K: randomBlocks('Q4_K', PERIOD, random), Q6_K: randomBlocks('Q6_K', PERIOD, random) };
    const noise = (length: number, scale: number): Float32Array =>
      Float32Array.from({ length }, () => scale * (2 * random() - 1));
    let bytes = sizes.layers * 4 * capacity * keys + bytesOf('Q4_K', width);
    const stored = (weights: 'Q4_K' | 'Q6_K', count: number): Gpu<DeviceBuffer> =>
      repeated(device, patterns[weights], bytesOf(weights, count));
    const matrix = (weights: 'Q4_K' | 'Q6_K', count: number): Gpu<DeviceBuffer> => {
      bytes += bytesOf(weights, count);
      return stored(weights, count);
    };
    // These gains keep the products near 1, as trained weights do.
    const gains = noise(width, 8 / Math.sqrt(width));
    const [gain, past] = [
      yield* device.buffer(array(f32), gains),
      yield* device.buffer(array(f16), noise(capacity * keys, 1)),
    ];
    const layers = [];
    for (let layer = 0; layer < sizes.layers; layer++) {
      const [mixed, k, v] = [
        mixedType(layer, sizes),
        yield* device.zeros(past.type, past.length),
        yield* device.zeros(past.type, past.length),
      ];
      for (const cache of [k, v]) yield* past.copyTo(cache);
      layers.push({
        mixed,
        caches: { k, v },
        inward: {
          wq: yield* matrix('Q4_K', queries * width),
          wk: yield* matrix('Q4_K', keys * width),
          wv: yield* matrix(mixed, keys * width),
        },
        outward: yield* matrix('Q4_K', width * queries),
        gating: { gate: yield* matrix('Q4_K', hidden * width), up: yield* matrix('Q4_K', hidden * width) },
        down: yield* matrix(mixed, width * hidden),
      });
    }
    const [table, output] = [yield* stored('Q4_K', vocabulary * width), yield* matrix('Q6_K', vocabulary * width)];
    const floats = (length: number): Gpu<DeviceBuffer<ArrayType<'f32'>>> => device.zeros(array(f32), length);
    const [x, q, attended] = [
      yield* floats(batch * width),
      yield* floats(batch * queries),
      yield* floats(batch * queries),
    ];
    const [gated, logits] = [yield* floats(batch * hidden), yield* floats(vocabulary)];
    const [ids, positions, next] = [
      yield* device.zeros(array(u32), batch),
      yield* device.zeros(array(u32), batch),
      yield* device.zeros(array(u32), 1),
    ];
    const turns = yield* device.buffer(array(f32), ropeTable({ capacity, rotated: headSize, base: 500000 }));
    const [blocks, lastOf] = [layers, (n: number): typeof x => x.slice((n - 1) * width, n * width)];

    function* forward(n: number): Generator<Gpu<unknown>, void> {
      const [each, head] = [{ n, activations: n > 1 ? f16 : f32 } as const, { heads, kvHeads, headSize, capacity }];
      yield* embed(device, { table, ids, y: x }, { tokens: n, rows: vocabulary, columns: width, weights: 'Q4_K' });
      for (const { mixed, caches, inward, outward, gating, down } of blocks) {
        const weights = { wq: 'Q4_K', wk: 'Q4_K', wv: mixed } as const;
        yield* qkv(
          device,
          { x, gain, ...inward, positions, turns, q, ...caches },
          { ...each, ...head, width, weights },
        );
        yield* cachedAttention(device, { q, ...caches, positions, y: attended }, { ...head, queries: n });
        yield* linear(
          device,
          { w: outward, x: attended, y: x },
          { ...each, m: width, k: queries, weights: 'Q4_K', accumulate: true },
        );
        yield* gatedLinear(device, { ...gating, x, gain, y: gated }, { ...each, m: hidden, k: width, weights: 'Q4_K' });
        yield* linear(
          device,
          { w: down, x: gated, y: x },
          { ...each, m: width, k: hidden, weights: mixed, accumulate: true },
        );
      }
      yield* linear(device, { w: output, x: lastOf(n), gain, y: logits }, { m: vocabulary, k: width, weights: 'Q6_K' });
      yield* argmax(device, { x: logits, y: next });
    }

    function* verify(n: number): Generator<Gpu<unknown>, Float32Array> {
      const [state, scores, [best = 0]] = [yield* lastOf(n).read(), yield* logits.read(), yield* next.read()];
      const [weights, rms] = [
        decodeBlocks('Q6_K', patterns.Q6_K),
        Math.sqrt(Math.hypot(...state) ** 2 / width + EPSILON),
      ];
      const isRight = (token: number): boolean => {
        const sum = state.reduce(
          (total, value, i) =>
            total + value * (gains[i] as number) * (weights[(token * width + i) % weights.length] as number),
          0,
        );
        return Math.abs(sum / rms - (scores[token] as number)) < 1e-3 && sum !== 0;
      };
      if (![0, best, vocabulary - 1].every(isRight) || !scores.every((score) => score <= (scores[best] as number)))
        yield* Gpu.fail(new Error('the model gave wrong logits'));
      return state;
    }

    return {
      bytes,
      next,
      place: (tokens: ArrayLike<number>, first: number) =>
        Gpu.gen(function* () {
          yield* ids.slice(0, tokens.length).write(tokens);
          yield* positions.slice(0, tokens.length).write(Array.from(tokens, (_, i) => first + i));
        }),
      forward: (n: number) => Gpu.gen(() => forward(n)),
      verify: (n: number) => Gpu.gen(() => verify(n)),
    };
  });

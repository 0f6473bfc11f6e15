/** The model kernels and a whole token, as shares of the device's copy bandwidth, with PyTorch beside them. */
import { array, type Device, f32, type Family, Gpu, runPromise, u32 } from 'isokernel';
import { type BlockType, decodeBlocks } from 'isokernel/formats';
import { matvec, rmsNorm, softmax } from 'isokernel/kernels';
import { forward, newState, place } from '../../examples/llama/forward.js';
import { assemble, type Floats, type Matrix, type Sizes } from '../../examples/llama/model.js';
import { randomFrom } from '../../laws/random.js';
import { fillBuffers } from '../../laws/sampled.js';
import { blockFormats } from '../../src/formats/blocks.js';
import { randomBlocks } from '../../src/formats/random.js';
import { rateOf } from '../baselines.js';
import type { Bench, Case, Measurement } from '../case.js';
import { timeFamily, timeProgram } from '../measure.js';

const backends = ['webgpu', 'cuda'] as const;
const COPIED = 2 ** 28;

const besideCopy = async (
  bench: Bench,
  bytes: number,
  milliseconds: number,
  variant?: string,
): Promise<Measurement> => ({
  variant,
  value: bytes / 1e6 / milliseconds,
  unit: 'GB/s',
  baseline: 'copy',
  baselineValue: rateOf((8 * COPIED) / 1e6, await bench.baselines.time('device_copy', { count: COPIED })),
});

type RowShape = { readonly rows: number; readonly columns: number };

const rowCase = <T, B>(family: Family<RowShape, T, B>): Case => ({
  name: family.name.toLowerCase(),
  backends,
  async measure(bench) {
    const measure = async (shape: RowShape, variant?: string): Promise<Measurement> =>
      besideCopy(
        bench,
        8 * shape.rows * shape.columns,
        await timeFamily(bench, family, shape, { samples: 64 }),
        variant,
      );
    if (bench.software) return [await measure({ rows: 256, columns: 1024 }, '256x1024')];
    const shape = { rows: 65536, columns: 4096 };
    const main = await measure(shape);
    if (!bench.neighbours) return [main];
    const theirs = await bench.baselines.time(`torch_${family.name.toLowerCase()}`, shape);
    const rows = [
      main,
      { ...main, variant: 'PyTorch', baseline: 'PyTorch', baselineValue: rateOf((8 * 2 ** 28) / 1e6, theirs) },
    ];
    for (const columns of [64, 1024, 4097, 32768])
      rows.push(await measure({ rows: Math.floor(2 ** 26 / columns), columns }, `rows of ${columns}`));
    return rows;
  },
});

const bytesOf = (weights: BlockType, count: number): number =>
  (count / blockFormats[weights].elements) * blockFormats[weights].bytes;

/** Several times any card's L2 cache. */
const COLD_BYTES = 2 ** 28;

/** The milliseconds of one product, each on another copy of the weights. */
const timeMatvec = ({ executor, software }: Bench, weights: BlockType, m: number, k: number): Promise<number> =>
  runPromise(
    executor,
    Gpu.withDevice(function* (device) {
      const { buffers, verify } = yield* fillBuffers(
        device,
        matvec.family,
        { m, k, weights, accumulate: false },
        { samples: 64, exact: true },
      );
      const copies = [buffers.w];
      while (!software && copies.length * buffers.w.size < COLD_BYTES) {
        const copy = yield* device.zeros(array(u32), buffers.w.length);
        yield* buffers.w.copyTo(copy);
        copies.push(copy);
      }
      const each = Gpu.traverseArray((w: typeof buffers.w) => matvec(device, { ...buffers, w }, { m, k, weights }));
      const milliseconds = yield* timeProgram(device, () => each(copies));
      const verdict = yield* verify;
      if (verdict.outcome !== 'passed')
        yield* Gpu.fail(new Error(`matvec was not shown right: ${JSON.stringify(verdict)}`));
      return milliseconds / copies.length;
    }),
  );

const matvecCase: Case = {
  name: 'matvec-q4_k',
  backends,
  async measure(bench) {
    const measure = async (weights: BlockType, m: number, k: number, variant?: string): Promise<Measurement> =>
      besideCopy(bench, bytesOf(weights, m * k) + 4 * (m + k), await timeMatvec(bench, weights, m, k), variant);
    if (bench.software) return [await measure('Q4_K', 256, 4096, '256x4096')];
    const [m, k, copies] = [14336, 4096, 3];
    const main = await measure('Q4_K', m, k);
    if (!bench.neighbours) return [main];
    // Its rate is given in our bytes, so that the ratio is one of times.
    const theirs = rateOf(
      (copies * bytesOf('Q4_K', m * k)) / 1e6,
      await bench.baselines.time('torch_matvec_f16', { m, k, copies }),
    );
    const rows = [main, { ...main, variant: 'PyTorch', baseline: 'PyTorch on f16 weights', baselineValue: theirs }];
    rows.push(await measure('Q4_K', k, m, `${k}x${m}`));
    for (const weights of ['Q6_K', 'Q4_0', 'Q8_0', 'F16'] as const) rows.push(await measure(weights, m, k, weights));
    return rows;
  },
};

const llama8B: Sizes = {
  ...{ layers: 32, width: 4096, hidden: 14336, heads: 32, kvHeads: 8, headSize: 128, vocabulary: 128256 },
  ...{ context: 512, epsilon: 1e-5, rope: { rotated: 128, base: 500000 } },
};
const toy: Sizes = { ...llama8B, layers: 2, width: 256, hidden: 512, heads: 2, kvHeads: 1, vocabulary: 512 };

/** llama.cpp's Q4_K_M: Q6_K for the output, and for the values and the down projection of the outer layers and every third between. */
function typeOf(name: string, { layers }: Sizes): BlockType {
  const layer = Number(/^blk\.(\d+)\.(attn_v|ffn_down)/.exec(name)?.[1]);
  const isWide = layer < layers / 8 || layer >= (7 * layers) / 8 || (layer - layers / 8) % 3 === 2;
  return isWide || name === 'output.weight' ? 'Q6_K' : 'Q4_K';
}

/** Random blocks repeat after this many: a prime, and even for Q6_K when doubled, so that copies are whole words. */
const PERIOD = 2 * 8191;

/** A buffer that repeats `pattern`, made on the device. */
const repeated = (device: Device, pattern: Uint8Array, bytes: number): Gpu<Matrix['w']> =>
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

/** One token at the end of a full context. Its bytes are the weights that it reads, and the cache at 16 bits a value. */
const timeToken = (sizes: Sizes): Gpu<{ bytes: number; milliseconds: number }> =>
  Gpu.withDevice(function* (device) {
    const random = randomFrom(1);
    const patterns = {
      Q4_K: randomBlocks('Q4_K', PERIOD, random),
      Q6_K: randomBlocks('Q6_K', PERIOD, random),
    } as Record<BlockType, Uint8Array>;
    const noise = (length: number, scale: number): Float32Array =>
      Float32Array.from({ length }, () => scale * (2 * random() - 1));
    const row = sizes.kvHeads * sizes.headSize;
    let bytes = sizes.layers * 2 * sizes.context * row * 2;
    const model = yield* assemble(sizes, {
      has: () => true,
      // These gains keep the products near 1, as trained weights do.
      vector: (_, length): Gpu<Floats> => device.buffer(array(f32), noise(length, 8 / Math.sqrt(length))),
      matrix: (name, m, k) =>
        Gpu.gen(function* () {
          const weights = typeOf(name, sizes);
          bytes += bytesOf(weights, name === 'token_embd.weight' ? k : m * k);
          return { w: yield* repeated(device, patterns[weights], bytesOf(weights, m * k)), weights, m, k };
        }),
    });
    const state = yield* newState(device, model, sizes.context);
    const past = noise(sizes.context * row, 1);
    for (const cache of state.caches.flatMap(({ keys, values }) => [keys, values])) yield* cache.write(past);
    yield* place(state, 17, sizes.context - 1);
    const milliseconds = yield* timeProgram(device, () => forward(device, model, state));

    // The host cannot afford the layers, which the tests hold to llama.cpp on small models. It checks the last product and the choice.
    const [normed, logits, [next = 0]] = [
      yield* state.normed.read(),
      yield* state.logits.read(),
      yield* state.next.read(),
    ];
    const table = decodeBlocks('Q6_K', patterns.Q6_K);
    const isRight = (token: number): boolean => {
      const sum = normed.reduce(
        (total, value, i) => total + value * (table[(token * sizes.width + i) % table.length] as number),
        0,
      );
      return Math.abs(sum - (logits[token] as number)) < 1e-3 && sum !== 0;
    };
    if (![0, next, sizes.vocabulary - 1].every(isRight) || !logits.every((logit) => logit <= (logits[next] as number)))
      yield* Gpu.fail(new Error('decode gave wrong logits'));
    return { bytes, milliseconds };
  });

const decodeCase: Case = {
  name: 'decode',
  backends,
  async measure(bench) {
    const { bytes, milliseconds } = await runPromise(bench.executor, timeToken(bench.software ? toy : llama8B));
    return [await besideCopy(bench, bytes, milliseconds, bench.software ? 'a toy model' : undefined)];
  },
};

export const cases: Case[] = [rowCase(softmax.family), rowCase(rmsNorm.family), matvecCase, decodeCase];

/** The model kernels and whole passes of a model, as shares of the device's copy bandwidth, with PyTorch beside them. */
import { type Family, Gpu, runPromise } from 'isokernel';
import { cachedAttention, rmsNorm, softmax } from 'isokernel/kernels';
import { rateOf } from '../baselines.js';
import { besideCopy } from '../beside-copy.js';
import type { Case, Measurement } from '../case.js';
import { median, timeFamily, timeProgram } from '../measure.js';
import { llama8B, randomModel, type Sizes } from '../random-model.js';
import { repeatingInputs } from '../repeating.js';

const backends = ['webgpu', 'cuda'] as const;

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

/** Every key is seen. Over thousands of them, small scores would average the values to almost nothing, and no output could be judged. */
const fullCache: typeof cachedAttention.family = {
  ...cachedAttention.family,
  buffers(shape) {
    const { q, positions, ...rest } = cachedAttention.family.buffers(shape);
    return {
      ...rest,
      q: { ...q, range: [-32, 32] },
      positions: { ...positions, range: [shape.keys - 1, shape.keys - 1] },
    } as never;
  },
};

const attentionCase: Case = {
  name: 'attention-decode',
  backends,
  async measure(bench) {
    async function measure(keys: number, variant?: string, element: 'f16' | 'bf16' = 'f16'): Promise<Measurement> {
      const shape = { batches: 1, queries: 1, keys, kvHeads: 8, group: 4, headSize: 128, element };
      const megabytes = (4 * keys * shape.kvHeads * shape.headSize) / 1e6;
      const given = repeatingInputs(fullCache, shape, 'keys', { names: ['k', 'v'], exact: false });
      const value = megabytes / (await timeFamily(bench, fullCache, shape, { samples: 2, given }));
      const theirs = await bench.baselines.time('torch_attention_decode', { keys, heads: 32, kv_heads: 8, size: 128 });
      return { variant, value, unit: 'GB/s', baseline: 'PyTorch', baselineValue: rateOf(megabytes, theirs) };
    }
    if (bench.software) return [await measure(256, '256')];
    const rows = [await measure(32768)];
    if (bench.neighbours) rows.push(await measure(32768, 'bf16', 'bf16'), await measure(4096, '4096'));
    return rows;
  },
};

const toy: Sizes = {
  ...llama8B,
  layers: 2,
  width: 256,
  hidden: 512,
  heads: 2,
  kvHeads: 1,
  vocabulary: 512,
  context: 32,
};
const WALL_TOKENS = 32;

/** The last token of a full context: its time on the device, and by the wall clock with each token read back and fed in. */
const timeToken = (sizes: Sizes): Gpu<{ bytes: number; milliseconds: number; wall: number }> =>
  Gpu.withDevice(function* (device) {
    const model = yield* randomModel(device, sizes, 1);
    yield* model.place([17], sizes.context - 1);
    const milliseconds = yield* timeProgram(device, () => model.forward(1));
    yield* model.verify(1);
    const recording = yield* device.record(model.forward(1));
    const walls: number[] = [];
    for (let token = yield* model.next.read(); walls.length < WALL_TOKENS;) {
      const start = performance.now();
      yield* model.place(token, sizes.context - 1);
      yield* recording.replay();
      token = yield* model.next.read();
      walls.push(performance.now() - start);
    }
    return { bytes: model.bytes, milliseconds, wall: median(walls) };
  });

const decodeCase: Case = {
  name: 'decode',
  backends,
  async measure(bench) {
    const { bytes, milliseconds, wall } = await runPromise(bench.executor, timeToken(bench.software ? toy : llama8B));
    return [
      await besideCopy(bench, bytes, milliseconds, bench.software ? 'a toy model' : undefined),
      {
        variant: 'wall clock',
        value: 1000 / wall,
        unit: 'tokens/s',
        baseline: 'the device alone',
        baselineValue: 1000 / milliseconds,
      },
    ];
  },
};

const norm = (values: Float32Array): number => Math.hypot(...values);

/** A whole context as one batch, and its last token again by itself, which must end in the same state but for f16's rounding. */
const timePrompt = (sizes: Sizes): Gpu<{ prompt: number; token: number }> =>
  Gpu.withDevice(function* (device) {
    const { context, vocabulary } = sizes;
    const model = yield* randomModel(device, sizes, context);
    const tokens = Array.from({ length: context }, (_, i) => (7919 * i) % vocabulary);
    yield* model.place(tokens, 0);
    const prompt = yield* timeProgram(device, () => model.forward(context));
    const batched = yield* model.verify(context);
    yield* model.place(tokens.slice(-1), context - 1);
    const token = yield* timeProgram(device, () => model.forward(1));
    const alone = yield* model.verify(1);
    if (!(norm(alone.map((value, i) => value - (batched[i] as number))) < 0.01 * norm(alone)))
      yield* Gpu.fail(new Error('prefill and decode disagree'));
    return { prompt, token };
  });

const prefillCase: Case = {
  name: 'prefill',
  backends,
  async measure({ executor, software }) {
    const sizes = software ? toy : llama8B;
    const { prompt, token } = await runPromise(executor, timePrompt(sizes));
    const variant = software ? 'a toy model' : undefined;
    return [
      {
        variant,
        value: (1000 * sizes.context) / prompt,
        unit: 'tokens/s',
        baseline: 'our decode',
        baselineValue: 1000 / token,
      },
    ];
  },
};

export const cases: Case[] = [rowCase(softmax.family), rowCase(rmsNorm.family), attentionCase, decodeCase, prefillCase];

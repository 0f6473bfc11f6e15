import { array, type Device, type Executor, f32, Gpu, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { openTensors, type TensorFile } from 'isokernel/formats';
import { describe, expect, test } from 'vitest';
import { generate, type Generation } from '../../examples/llama/generate.js';
import { loadModel } from '../../examples/llama/model.js';
import { parseOptions } from '../../examples/llama/options.js';
import { greedy, rankOf, samplingOf } from '../../examples/llama/sample.js';
import { tokenizerOf } from '../../examples/llama/tokenizer/index.js';
import { right, value } from '../formats/support.js';
import { backends, gpus, onNvidia } from '../support/backends.js';
import { digest, expectedOf, expectedPath, worstError } from './reference/expected.js';
import { modelFile, type ModelName, modelNames } from './reference/models.js';
import { texts } from './reference/vocabulary.js';

const bytes = Object.fromEntries(modelNames.map((name) => [name, modelFile(name)]));
const open = (name: ModelName) => value(openTensors(bytes[name]!));
const tokensOf = (name: ModelName): number[] => expectedOf(name).tokens.split(' ').map(Number);
const promptOf = (name: ModelName) => tokensOf(name).slice(0, -expectedOf(name).count);
const changed = (file: TensorFile, keys: object): TensorFile => ({
  ...file,
  metadata: new Map([...file.metadata, ...Object.entries(keys)]),
});

/** A device that claims to bind only this much, so that a table is cut into runs. */
function binding(device: Device, storageBindingSize: number): Device {
  const limits = { ...device.abilities.limits, storageBindingSize };
  return Object.create(device, { abilities: { value: { ...device.abilities, limits } } });
}

async function ran(executor: Executor, name: ModelName, options: Partial<Generation>) {
  const [file, logits] = [await open(name), [] as number[]];
  const program = Gpu.withDevice(function* (device) {
    const model = yield* loadModel(binding(device, right(file.tensor('token_embd.weight')).byteLength / 2), file);
    expect(Math.min(model.embedding.length, model.output.length)).toBeGreaterThan(2);
    const generation = { prompt: promptOf(name), count: 1, ...options };
    return yield* generate(device, model, { ...generation, onLogits: (row) => logits.push(...row) });
  });
  const tokens = await runPromise(executor, program);
  expect(logits).toHaveLength((tokens.length - 1) * 400);
  return { tokens, error: worstError(logits, expectedPath(`${name}.logits.f32`)) };
}

describe.each(modelNames)('a generated %s', (name) => {
  const expected = expectedOf(name);

  test('is the model that llama.cpp was given', () => {
    expect(digest(bytes[name]!), 'Run test/llama/reference/remake.ts').toBe(expected.model);
  });

  test("has llama.cpp's tokens for each text, its bytes for each token, and its ends", async () => {
    const { encode, bytesOf, ends } = tokenizerOf(await open(name));
    expect(encode(expected.prompt)).toEqual(promptOf(name));
    expect(texts.map((text) => encode(text).join(' '))).toEqual(expected.plain);
    expect(texts.map((text) => encode(text, true).join(' '))).toEqual(expected.special);
    const pieces = Array.from({ length: 400 }, (_, token) => Buffer.from(bytesOf(token)).toString('hex'));
    expect(digest(pieces.join(' '))).toBe(expected.bytes);
    expect([...ends].sort((one, other) => one - other).join(' ')).toBe(expected.ends);
  });

  test.each(gpus)("gives llama.cpp's tokens on $name, and its logits within 1e-3", async ({ executor }) => {
    const { tokens, error } = await ran(executor(), name, { count: expected.count, batch: 11 });
    expect(tokens).toEqual(tokensOf(name));
    expect(error).toBeLessThan(1e-3);
  });
});

describe('a token that ends a turn', () => {
  /** The generated Qwen's tokenizer, with another piece and type for one token. */
  async function withToken(token: number, piece: string, type: number) {
    const file = await open('qwen2');
    const put = <A>(key: string, entry: A) => ({
      [key]: Array.from(file.metadata.get(key) as ArrayLike<A>, (each, at) => (at === token ? entry : each)),
    });
    return tokenizerOf(
      changed(file, { ...put('tokenizer.ggml.tokens', piece), ...put('tokenizer.ggml.token_type', type) }),
    );
  }

  test.each([1, 4])('is a control token, though the file gives it type %i', async (type) => {
    const { encode, bytesOf, ends } = await withToken(399, '<|eot_id|>', type);
    expect([ends.has(399), bytesOf(399).length, encode('<|eot_id|>', true)]).toEqual([true, 0, [399]]);
    expect(encode('<|eot_id|>')).not.toContain(399);
  });

  test('is not the HTML tag </s>, which Qwen has as a normal token', async () => {
    const { bytesOf, ends } = await withToken(399, '</s>', 1);
    expect([ends.has(399), Buffer.from(bytesOf(399)).toString()]).toEqual([false, '</s>']);
    expect((await withToken(399, '</s>', 3)).ends).toContain(399);
  });
});

// f16 keeps 11 bits, logits reach 24, and a pass rounds about ten times. Its kernels take a software GPU long to compile.
describe.each(backends.filter(({ name }) => name === 'cpu' || onNvidia))('in f16 on $name', ({ name, executor }) => {
  test.each<ModelName>(name === 'cpu' ? ['qwen2'] : modelNames)('%s has its logits within 0.1', async (model) => {
    const prompt = promptOf(model).slice(0, name === 'cpu' ? 2 : -1);
    expect((await ran(executor(), model, { prompt, precision: 'f16' })).error).toBeLessThan(0.1);
  });
});

describe.each(gpus)('on $name', ({ executor }) => {
  test('a seed decides the sampled tokens, top-k 1 is greedy, and an end stops it', async () => {
    const [file, prompt] = [await open('llama3'), promptOf('llama3')];
    const likeliest = tokensOf('llama3');
    const program = Gpu.withDevice(function* (device) {
      const model = yield* loadModel(device, file);
      const sampled = (given: object, ends?: Set<number>) =>
        generate(device, model, {
          prompt,
          count: 8,
          batch: 11,
          sampling: samplingOf(file, { temperature: 3, ...given }),
          ends,
        });
      const first = yield* sampled({ seed: 7 });
      expect(yield* sampled({ seed: 7 })).toEqual(first);
      expect(yield* sampled({ seed: 8 })).not.toEqual(first);
      expect(yield* sampled({ topK: 1 }, new Set([likeliest.at(-4)!]))).toEqual(likeliest.slice(0, -3));
    });
    await runPromise(executor(), program);
  });
});

test.each(backends)('greedy decoding refuses logits that are not finite on $name', async ({ executor }) => {
  const chosen = (last: number) =>
    Gpu.withDevice(function* (device) {
      const chooser = yield* greedy(device, yield* device.buffer(array(f32), [...Array(300).keys(), last]));
      yield* chooser.prepare;
      return yield* chooser.choose(0);
    });
  expect(await runPromise(executor(), chosen(-3e38))).toBe(299);
  for (const last of [NaN, Infinity, -Infinity])
    await expect(runPromise(executor(), chosen(last))).rejects.toThrow('not finite');
});

describe('sampling', () => {
  const ranked = Float32Array.from([0.5, 0.25, 0.15, 0.1, 0], (share) => 90 + Math.log(share));
  const plain = { seed: 1, temperature: 1, topK: 0, topP: 1, minP: 0 };

  test.each([
    [{}, [500, 250, 150, 100, 0]],
    [{ temperature: 0.5 }, [725, 181, 65, 29, 0]],
    [{ temperature: 1e-9 }, [1000, 0, 0, 0, 0]],
    [{ topK: 2 }, [667, 333, 0, 0, 0]],
    [{ topP: 0.8 }, [556, 277, 167, 0, 0]],
    [{ topP: 0 }, [1000, 0, 0, 0, 0]],
    [{ topK: 3, topP: 0.8 }, [667, 333, 0, 0, 0]],
    [{ minP: 0.4, temperature: 0.5 }, [800, 200, 0, 0, 0]],
  ])('with %j, 1000 even draws fall as %j', (given, expected) => {
    const counts = [0, 0, 0, 0, 0];
    for (let draw = 0.5; draw < 1000; draw++) counts[rankOf(ranked, { ...plain, ...given }, draw / 1000)]!++;
    expect(counts).toEqual(expected);
  });

  test("takes the file's recommendations, and refuses those that it lacks", async () => {
    const file = changed(await open('qwen3'), { 'general.sampling.top_k': 20, 'general.sampling.temp': 0.6 });
    expect(samplingOf(file, { seed: undefined })).toBeUndefined();
    expect(samplingOf(file, { seed: 3, topK: 5 })).toEqual({ ...plain, seed: 3, temperature: 0.6, topK: 5 });
    const penalised = changed(file, { 'general.sampling.penalty_repeat': 1.1 });
    expect(() => samplingOf(penalised, { seed: 3 })).toThrow('sets general.sampling.penalty_repeat to 1.1');
  });
});

test('the command reads its options, and names a bad one', () => {
  const parsed = (line: string) => parseOptions(`m.gguf ${line}`.split(' '));
  expect(
    parsed('--seed 0 --temperature .7 --top-k 40 --top-p 0.9 --min-p 5e-2 --batch 8 --f16 --special'),
  ).toMatchObject({
    sampling: { seed: 0, temperature: 0.7, topK: 40, topP: 0.9, minP: 0.05 },
    ...{ batch: 8, precision: 'f16', special: true },
  });
  for (const bad of ['batch=0', 'top-p=1.5', 'seed=1.5', 'temperature=0,7', 'temperature=-1', 'tokens='])
    expect(() => parsed(`--${bad}`)).toThrow(`--${bad.split('=')[0]} must be a`);
});

describe('is refused by name:', () => {
  const loading = (file: TensorFile) =>
    runPromise(
      cpu(),
      Gpu.withDevice(function* (device) {
        tokenizerOf(file).encode('a');
        yield* loadModel(device, file);
      }),
    );

  test.each<[ModelName, object, RegExp]>([
    ['qwen3', { 'general.architecture': 'qwen3moe' }, /architecture is qwen3moe/],
    ['qwen3', { 'qwen3.pooling_type': 3 }, /sets qwen3.pooling_type to 3/],
    ['qwen3', { 'qwen3.attention.value_length': 32 }, /sets qwen3.attention.value_length to 32/],
    ['qwen2', { 'qwen2.rope.scaling.yarn_beta_fast': 16 }, /sets qwen2.rope.scaling.yarn_beta_fast to 16/],
    ['qwen2', { 'qwen2.attention.head_count_kv': [2, 1] }, /head_count_kv is 2,1, and must be a number/],
    ['qwen2', { 'qwen2.block_count': 1.5 }, /block_count is 1.5, and must be whole/],
    ['llama3', { 'tokenizer.ggml.pre': 'tekken' }, /tokenizer.ggml.pre is tekken, and must be one of llama-bpe/],
    ['llama3', { 'tokenizer.ggml.pre': undefined }, /tokenizer.ggml.pre is missing/],
    ['llama3', { 'tokenizer.ggml.merges': undefined }, /tokenizer.ggml.merges is missing/],
    ['llama3', { 'tokenizer.ggml.add_space_prefix': true }, /sets tokenizer.ggml.add_space_prefix to true/],
    ['llama3', { 'tokenizer.ggml.add_bos_token': 'no' }, /add_bos_token is no, and must be a boolean/],
    ['llama3', { 'tokenizer.ggml.tokens': Array(400).fill('b') }, /no token for a part of the prompt/],
    ['llama2', { 'tokenizer.ggml.remove_extra_whitespaces': true }, /sets tokenizer.ggml.remove_extra_whitespaces/],
  ])('a %s with %j', async (name, keys, message) => {
    await expect(loading(changed(await open(name), keys))).rejects.toThrow(message);
  });

  test.each([
    [{ name: 'blk.0.attn_q_norm.weight' }, /has blk.0.attn_q_norm.weight, which this does not run/],
    [{ name: 'blk.1.attn_k.bias' }, /has blk.1.attn_k.bias/],
    [{ name: 'output.bias' }, /has output.bias/],
    [{ type: 'IQ2_XS' }, /token_embd.weight is IQ2_XS/],
  ])('a tensor with %j', async (extra, message) => {
    const file = await open('llama3');
    await expect(loading({ ...file, tensors: [...file.tensors, { ...file.tensors[0]!, ...extra }] })).rejects.toThrow(
      message,
    );
  });
});

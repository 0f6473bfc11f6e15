import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { Gpu, run, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { openTensors, type TensorFile } from 'isokernel/formats';
import { describe, expect, test } from 'vitest';
import { generate } from '../../examples/llama/generate.js';
import { loadModel } from '../../examples/llama/model.js';
import { tokenizerOf } from '../../examples/llama/tokenizer/index.js';
import { value } from '../formats/support.js';
import { worstError } from './reference/expected.js';
import { backends, onNvidia } from '../support/backends.js';
import { dataPath, hasData } from '../support/data.js';

const open = (...path: string[]) => value(openTensors(dataPath(...path)));
const referenceFor = (name: string) => JSON.parse(readFileSync(dataPath('decode', `${name}.json`), 'utf8'));
const models = ['stories260K-F32', 'stories260K-F16', 'stories260K-Q8_0', 'stories260K-Q4_0', 'wide256-Q4_K_M'];

/** The evaluator takes over a minute for all 60 tokens of every model. ISOKERNEL_LONG asks for that, and a card always runs them. */
const isLong = process.env['ISOKERNEL_LONG'] !== undefined;

describe.runIf(hasData)('llama', () => {
  describe.each(backends)('on $name', ({ name, executor }) => {
    const isWhole = name !== 'cpu' || isLong;

    test.each(isWhole ? models : ['stories260K-Q4_0'])(
      "%s gives llama.cpp's tokens, and its logits within 1e-3",
      async (model) => {
        const reference = referenceFor(model);
        const file = await open(reference.model);
        const prompt = tokenizerOf(file).encode(reference.prompt);
        const count = isLong || (onNvidia && isWhole) ? 60 : isWhole ? 8 : 2;
        const logits: number[] = [];
        const program = Gpu.withDevice(function* (device) {
          return yield* generate(device, yield* loadModel(device, file), {
            prompt,
            count,
            onLogits: (row) => logits.push(...row),
          });
        });
        expect(await runPromise(executor(), program)).toEqual(
          reference.tokens.slice(0, reference.promptTokens + count),
        );
        expect(logits).toHaveLength((prompt.length + count - 1) * 512);
        expect(worstError(logits, dataPath('decode', `${model}.logits.f32`))).toBeLessThan(1e-3);
      },
      isLong ? 3_600_000 : undefined,
    );
  });

  let vocabulary: ReturnType<typeof tokenizerOf> | undefined;

  // The ids are those of llama.cpp 9222's llama-tokenize, with --no-parse-special.
  test.each([
    ['  two  spaces\n\tand a tab ', '1 259 1023 29871 8162 13 12 392 263 4434 29871'],
    ['größe 🦙 日本語 12', '1 867 29997 5831 29871 243 162 169 156 29871 30325 30346 30968 29871 29896 29906'],
    ['aaaaaaa <s> x', '1 263 27137 7340 529 29879 29958 921'],
  ])('%j is tokenised as llama.cpp does it, and comes back', async (text, ids) => {
    const { encode, bytesOf } = (vocabulary ??= tokenizerOf(await open('files', 'ggml-vocab-phi-3.gguf')));
    expect(encode(text).join(' ')).toBe(ids);
    expect(Buffer.concat(encode(text).map(bytesOf)).toString()).toBe(` ${text}`);
  });

  const llama = (...args: string[]) =>
    new Promise<{ status: unknown; stdout: string; stderr: string }>((done) =>
      execFile(process.execPath, ['--import=tsx', 'examples/llama/main.ts', ...args], (error, stdout, stderr) =>
        done({ status: error?.code ?? 0, stdout, stderr }),
      ),
    );

  test('the command prints tokens and text as JSON, and its speed', async () => {
    const { model, prompt, tokens } = referenceFor('stories260K-F32');
    const { status, stdout, stderr } = await llama(
      dataPath(model),
      '--prompt',
      prompt,
      '--tokens=5',
      '--on=webgpu',
      '--json',
    );
    expect({ status, ...JSON.parse(stdout) }).toEqual({
      status: 0,
      tokens: tokens.slice(0, 10),
      text: ' Once upon a time, there was a little',
    });
    expect(stderr).toMatch(/^On webgpu: .*new tokens at [\d.]+ tokens\/s\n$/);
  });

  test('the command names an architecture that it does not run', async () => {
    expect(await llama(dataPath('files', 'ggml-vocab-phi-3.gguf'), '--on=cpu')).toEqual({
      status: 2,
      stdout: '',
      stderr: 'llama: The architecture is phi3, and this runs llama, qwen2, qwen3.\n',
    });
  });

  test.each([
    [{ 'rope.scale_linear': 4 }, 4],
    [{ 'rope.scaling.factor': 2, 'rope.scale_linear': 4 }, 2],
    [{ 'rope.scaling.factor': 2, 'rope.scaling.type': 'none' }, 1],
    [{ 'rope.scaling.factor': 0, 'rope.scaling.type': 'linear' }, 1],
  ])('a model with %j divides its frequencies by %i', async (settings, factor) => {
    const original = await open('models', 'stories260K-Q4_0.gguf');
    const added = Object.entries(settings).map(([key, value]) => [`llama.${key}`, value]);
    const file = { ...original, metadata: new Map([...original.metadata, ...added]) } as TensorFile;
    const program = Gpu.withDevice(function* (device) {
      return (yield* loadModel(device, file)).rope.factors;
    });
    expect(await run(cpu())(program)()).toMatchObject({ right: Array(4).fill(factor) });
  });

  test.each<[string, unknown, RegExp]>([
    ['tokenizer.ggml.model', 'bert', /tokenizer.ggml.model is bert/],
    ['llama.rope.scaling.type', 'longrope', /rope.scaling.type is longrope/],
    ['llama.rope.scaling.attn_factor', 1.5, /sets llama.rope.scaling.attn_factor to 1.5/],
    ['llama.attention.causal', false, /sets llama.attention.causal to false/],
    ['llama.block_count', undefined, /llama.block_count is missing/],
    ['llama.feed_forward_length', 100, /ffn_gate.weight is 172x64, and should be 100x64/],
    ['llama.block_count', 3, /has blk.3.*block_count is 3/],
    ['llama.rope.dimension_count', 3, /dimension_count is 3, and must be even/],
    ['tokenizer.ggml.bos_token_id', 512, /bos_token_id is 512, and must be below 512/],
    ['tokenizer.ggml.eos_token_id', -1, /eos_token_id is -1/],
    ['tokenizer.ggml.tokens', undefined, /tokens has 0 entries/],
    ['tokenizer.ggml.scores', [0], /scores has 1 entries, for 512 tokens/],
    ['llama.block_count', 6, /no tensor "blk.5.attn_norm.weight"/],
  ])('a model whose %s is %s is refused by name', async (key, changed, message) => {
    const original = await open('models', 'stories260K-Q4_0.gguf');
    const file = { ...original, metadata: new Map([...original.metadata, [key, changed]]) } as TensorFile;
    const program = Gpu.withDevice(function* (device) {
      tokenizerOf(file).encode('a');
      yield* loadModel(device, file);
    });
    expect(await run(cpu())(program)()).toMatchObject({ left: { message: expect.stringMatching(message) } });
  });
});

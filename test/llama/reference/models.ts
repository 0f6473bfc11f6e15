/** Small models of each architecture, made from a seed. Their text is nonsense, but every weight and setting moves the logits. */
import { type BlockType, decodeBlocks } from 'isokernel/formats';
import { randomFrom, seedFor } from '../../../laws/random.js';
import { blockFormats } from '../../../src/formats/blocks.js';
import { randomBlocks } from '../../../src/formats/random.js';
import { floats, gguf, text, u32, u64 } from '../../formats/support.js';
import { byteLevel, sentencePiece } from './vocabulary.js';

/** A plain number is a u32. */
type Value = number | string | string[] | Int32Array | Float32Array | { f32: number };

interface Recipe {
  architecture: string;
  sizes: [width: number, hidden: number, heads: number, kvHeads: number, headSize: number];
  /** The type of most matrices, and that of the values, the down projection and the output. */
  types: [BlockType, BlockType];
  extras: ('output' | 'biases' | 'head norms' | 'rope factors')[];
  settings: Record<string, Value>;
  tokenizer: () => Record<string, Value>;
}

const qwenTokens = () => byteLevel('qwen2', ['<|endoftext|>', '<|im_end|>', '<|im_start|>', '<|fim_pad|>']);

export const recipes = {
  llama3: {
    architecture: 'llama',
    sizes: [64, 96, 4, 2, 16],
    types: ['Q4_0', 'Q8_0'],
    extras: ['output', 'rope factors'],
    settings: { 'rope.freq_base': { f32: 500000 }, 'rope.dimension_count': 16, vocab_size: 400 },
    tokenizer: () => byteLevel('llama-bpe', ['<|begin_of_text|>', '<|end_of_text|>', '<|eot_id|>', '<|eom_id|>']),
  },
  qwen2: {
    architecture: 'qwen2',
    sizes: [96, 64, 6, 2, 16],
    types: ['Q8_0', 'Q8_0'],
    extras: ['biases'],
    settings: {
      ...{ 'rope.freq_base': { f32: 1000 }, 'rope.scaling.type': 'yarn', 'rope.scaling.factor': { f32: 4 } },
      'rope.scaling.original_context_length': 512,
    },
    tokenizer: qwenTokens,
  },
  qwen3: {
    architecture: 'qwen3',
    sizes: [256, 256, 8, 2, 64],
    types: ['Q4_K', 'Q6_K'],
    extras: ['head norms'],
    settings: { 'rope.freq_base': { f32: 1000000 }, 'attention.key_length': 64, 'attention.value_length': 64 },
    tokenizer: qwenTokens,
  },
  llama2: {
    architecture: 'llama',
    sizes: [64, 96, 4, 2, 16],
    types: ['Q4_0', 'Q8_0'],
    extras: ['output'],
    settings: { 'rope.scaling.type': 'linear', 'rope.scaling.factor': { f32: 2.5 } },
    tokenizer: sentencePiece,
  },
} satisfies Record<string, Recipe>;

export type ModelName = keyof typeof recipes;
export const modelNames = Object.keys(recipes) as ModelName[];

function encoded(value: Value): [type: number, ...bytes: Buffer[]] {
  if (typeof value === 'number') return [4, u32(value)];
  if (typeof value === 'string') return [8, text(value)];
  if ('f32' in value) return [6, floats(value.f32)];
  if (Array.isArray(value)) return [9, u32(8), u64(value.length), ...value.map(text)];
  return [9, u32(value instanceof Int32Array ? 5 : 6), u64(value.length), Buffer.from(value.buffer)];
}

const [LAYERS, VOCABULARY] = [2, 400];

/** A model's GGUF file. With `decoded` it has the same weights as F32, since llama.cpp rounds activations that meet blocks. */
export function modelFile(name: ModelName, { decoded = false } = {}) {
  const { architecture, sizes, types, extras, settings, tokenizer }: Recipe = recipes[name];
  const [width, hidden, heads, kvHeads, headSize] = sizes;
  const random = randomFrom(seedFor(1, name));
  const tensors: { name: string; dimensions: number[]; type: number; offset: number }[] = [];
  const data: Uint8Array[] = [];
  function add(name: string, dimensions: number[], type: BlockType, bytes: Uint8Array) {
    const offset = data.reduce((sum, { length }) => sum + length, 0);
    tensors.push({ name, dimensions, type: blockFormats[type].id, offset });
    data.push(bytes, Buffer.alloc(-bytes.length & 31));
  }
  const vector = (name: string, length: number, low: number, high: number) =>
    add(name, [length], 'F32', floats(...Array.from({ length }, () => low + (high - low) * random())));
  function matrix(name: string, m: number, k: number, type: BlockType) {
    const blocks = randomBlocks(type, (m * k) / blockFormats[type].elements, random);
    if (decoded) add(`${name}.weight`, [k, m], 'F32', new Uint8Array(decodeBlocks(type, blocks).buffer));
    else add(`${name}.weight`, [k, m], type, blocks);
  }
  // These gains keep the products near 1, as trained weights do.
  const norm = (name: string, size = 1) =>
    vector(`${name}.weight`, width, (size * 2) / Math.sqrt(width), (size * 6) / Math.sqrt(width));

  matrix('token_embd', VOCABULARY, width, types[extras.includes('output') ? 0 : 1]);
  if (extras.includes('output')) matrix('output', VOCABULARY, width, types[1]);
  if (extras.includes('rope factors')) vector('rope_freqs.weight', headSize / 2, 1, 8);
  norm('output_norm', 3);
  for (let layer = 0; layer < LAYERS; layer++) {
    const at = `blk.${layer}`;
    norm(`${at}.attn_norm`);
    for (const part of ['q', 'k', 'v']) {
      const m = (part === 'q' ? heads : kvHeads) * headSize;
      matrix(`${at}.attn_${part}`, m, width, types[part === 'v' ? 1 : 0]);
      if (extras.includes('biases')) vector(`${at}.attn_${part}.bias`, m, -0.5, 0.5);
      if (extras.includes('head norms') && part !== 'v') vector(`${at}.attn_${part}_norm.weight`, headSize, 0.5, 2);
    }
    matrix(`${at}.attn_output`, width, heads * headSize, types[0]);
    norm(`${at}.ffn_norm`);
    for (const part of ['gate', 'up']) matrix(`${at}.ffn_${part}`, hidden, width, types[0]);
    matrix(`${at}.ffn_down`, width, hidden, types[1]);
  }

  const own = {
    ...{ block_count: LAYERS, context_length: 2048, embedding_length: width, feed_forward_length: hidden },
    ...{ 'attention.head_count': heads, 'attention.head_count_kv': kvHeads },
    // Large, so that a norm which took the default would show.
    'attention.layer_norm_rms_epsilon': { f32: 0.01 },
    ...settings,
  };
  const metadata = Object.entries<Value>({
    'general.architecture': architecture,
    ...Object.fromEntries(Object.entries(own).map(([key, value]) => [`${architecture}.${key}`, value])),
    ...tokenizer(),
  });
  return gguf({
    metadata: metadata.map(([key, value]) => [key, ...encoded(value)]),
    tensors,
    data: Buffer.concat(data),
  });
}

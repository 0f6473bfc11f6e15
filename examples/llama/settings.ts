/** What a GGUF file's metadata says of a model: its architecture, its sizes and its rotary positions. */
import { blockTypes, FormatError, type TensorFile } from 'isokernel/formats';
import { type Section, sectionOf } from './metadata.js';

export interface Rope {
  readonly rotated: number;
  readonly pairs: 'adjacent' | 'halves';
  readonly base: number;
  /** What each pair's frequency is divided by. */
  readonly factors: readonly number[];
  /** What the cosines and sines are multiplied by. */
  readonly magnitude: number;
}

export interface Settings {
  readonly layers: number;
  readonly width: number;
  readonly hidden: number;
  readonly heads: number;
  readonly kvHeads: number;
  readonly headSize: number;
  readonly vocabulary: number;
  readonly context: number;
  readonly epsilon: number;
  /** Whether each head's query and key goes through an RMS norm of its own. */
  readonly headNorms: boolean;
  readonly rope: Rope;
}

/** How the architectures differ. Qwen 2's biases show in its tensors. */
const ARCHITECTURES = new Map<unknown, Pick<Rope, 'pairs'> & Pick<Settings, 'headNorms'>>([
  ['llama', { pairs: 'adjacent', headNorms: false }],
  ['qwen2', { pairs: 'halves', headNorms: false }],
  ['qwen3', { pairs: 'halves', headNorms: true }],
]);

/**
 * YaRN leaves alone the pairs that turn over 32 times in the original context, stretches those that turn less than
 * once, and blends the ones between.
 */
function yarnFactors(stretch: number, context: number, rotated: number, base: number): number[] {
  const pairTurning = (times: number): number =>
    (rotated * Math.log(context / (2 * Math.PI * times))) / (2 * Math.log(base));
  const [low, high] = [Math.max(0, Math.floor(pairTurning(32))), Math.min(rotated - 1, Math.ceil(pairTurning(1)))];
  return Array.from({ length: rotated / 2 }, (_, pair) => {
    const share = Math.min(1, Math.max(0, (pair - low) / Math.max(0.001, high - low)));
    return 1 / (1 - share + share / stretch);
  });
}

function ropeOf(keys: Section, headSize: number, context: number): Omit<Rope, 'pairs'> {
  const [rotated, base] = [keys.count('rope.dimension_count', headSize), keys.positive('rope.freq_base', 10000)];
  if (rotated % 2 !== 0 || rotated > headSize) keys.refuse('rope.dimension_count', `even and at most ${headSize}`);
  const scaling = keys.get<string>('rope.scaling.type', 'linear');
  if (!['none', 'linear', 'yarn'].includes(scaling)) keys.refuse('rope.scaling.type', 'none, linear or yarn');
  // A factor of 0 says that there is none. `scale_linear` is the older name.
  const [key] = ['rope.scaling.factor', 'rope.scale_linear'].filter((name) => keys.get<number>(name, 0) !== 0);
  const stretch = scaling === 'none' || key === undefined ? 1 : keys.positive(key);
  if (scaling !== 'yarn') return { rotated, base, factors: Array<number>(rotated / 2).fill(stretch), magnitude: 1 };
  const factors = yarnFactors(stretch, keys.count('rope.scaling.original_context_length', context), rotated, base);
  return { rotated, base, factors, magnitude: 1 + 0.1 * Math.log(Math.max(1, stretch)) };
}

/** Throws a `FormatError` that names whatever this example cannot run. */
export function settingsOf(file: TensorFile): Settings {
  const name = file.metadata.get('general.architecture') ?? 'not given';
  const architecture = ARCHITECTURES.get(name);
  if (architecture === undefined)
    throw new FormatError(
      `The architecture is ${String(name)}, and this runs ${[...ARCHITECTURES.keys()].join(', ')}.`,
    );
  const odd = file.tensors.find(({ type }) => !blockTypes.some((known) => known === type));
  if (odd !== undefined) throw new FormatError(`${odd.name} is ${odd.type}, and this runs ${blockTypes.join(', ')}.`);

  const keys = sectionOf(file, String(name));
  const [width, heads] = [keys.count('embedding_length'), keys.count('attention.head_count')];
  const [headSize, context] = [keys.count('attention.key_length', width / heads), keys.count('context_length')];
  const isWindowed = keys.get<number>('attention.sliding_window', 0) !== 0;
  const settings = {
    layers: keys.count('block_count'),
    width,
    hidden: keys.count('feed_forward_length'),
    heads,
    kvHeads: keys.count('attention.head_count_kv', heads),
    headSize,
    vocabulary: file.tensors.find((tensor) => tensor.name === 'token_embd.weight')?.shape[0] ?? 0,
    // Within a sliding window, attention sees every earlier token.
    context: isWindowed ? Math.min(context, keys.count('attention.sliding_window')) : context,
    epsilon: keys.positive('attention.layer_norm_rms_epsilon'),
    headNorms: architecture.headNorms,
    rope: { ...ropeOf(keys, headSize, context), pairs: architecture.pairs },
  };
  keys.refuseRest(
    /^(vocab_size|tensor_data_layout|attention\.layer_norm_epsilon|rope\.scaling\.(original_context_length|finetuned))$/,
    {
      ...{ expert_count: 0, expert_used_count: 0, 'attention.causal': true, 'attention.value_length': headSize },
      ...{ 'attention.clamp_kqv': 0, 'attention.max_alibi_bias': 0, 'rope.scaling.attn_factor': 1 },
      ...{ 'rope.scaling.yarn_beta_fast': 32, 'rope.scaling.yarn_beta_slow': 1 },
    },
  );
  return settings;
}

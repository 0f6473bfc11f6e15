/** A Llama's sizes and weights, and how they get from a GGUF file to a device: in pieces, so the host holds little. */
import { array, type ArrayType, type Device, type DeviceBuffer, f32, Gpu, u32 } from 'isokernel';
import { type BlockType, FormatError, type Tensor, type TensorFile } from 'isokernel/formats';

export interface Sizes {
  readonly layers: number;
  readonly width: number;
  readonly hidden: number;
  readonly heads: number;
  readonly kvHeads: number;
  readonly headSize: number;
  readonly vocabulary: number;
  readonly context: number;
  readonly epsilon: number;
  readonly rope: { readonly rotated: number; readonly base: number; readonly factors?: ArrayLike<number> };
}

export type Floats = DeviceBuffer<ArrayType<'f32'>>;

/** `m` rows of `k` weights, as the file stores them. */
export interface Matrix {
  readonly w: DeviceBuffer;
  readonly weights: BlockType;
  readonly m: number;
  readonly k: number;
}

export type Layer = Record<'query' | 'key' | 'value' | 'output' | 'gate' | 'up' | 'down', Matrix> &
  Record<'attentionNorm' | 'feedForwardNorm', Floats>;

export interface Model extends Sizes {
  readonly embedding: Matrix;
  readonly blocks: readonly Layer[];
  readonly outputNorm: Floats;
  readonly output: Matrix;
}

/** Where weights come from, by their GGUF names. */
export interface WeightSource {
  has(name: string): boolean;
  matrix(name: string, m: number, k: number): Gpu<Matrix>;
  vector(name: string, length: number): Gpu<Floats>;
}

export const assemble = (sizes: Sizes, { has, matrix, vector }: WeightSource): Gpu<Model> =>
  Gpu.gen(function* () {
    const { width, hidden, heads, kvHeads, headSize, vocabulary } = sizes;
    const embedding = yield* matrix('token_embd.weight', vocabulary, width);
    const blocks: Layer[] = [];
    for (let layer = 0; layer < sizes.layers; layer++) {
      const named = (part: string): string => `blk.${layer}.${part}.weight`;
      blocks.push({
        attentionNorm: yield* vector(named('attn_norm'), width),
        query: yield* matrix(named('attn_q'), heads * headSize, width),
        key: yield* matrix(named('attn_k'), kvHeads * headSize, width),
        value: yield* matrix(named('attn_v'), kvHeads * headSize, width),
        output: yield* matrix(named('attn_output'), width, heads * headSize),
        feedForwardNorm: yield* vector(named('ffn_norm'), width),
        gate: yield* matrix(named('ffn_gate'), hidden, width),
        up: yield* matrix(named('ffn_up'), hidden, width),
        down: yield* matrix(named('ffn_down'), width, hidden),
      });
    }
    const outputNorm = yield* vector('output_norm.weight', width);
    // Small models use their embedding table for the output too.
    const output = has('output.weight') ? yield* matrix('output.weight', vocabulary, width) : embedding;
    return { ...sizes, embedding, blocks, outputNorm, output };
  });

const KNOWN =
  /^(token_embd|output|output_norm|rope_freqs|blk\.\d+\.(attn_(norm|q|k|v|output)|ffn_(norm|gate|up|down)))\.weight$/;

/** The `llama.` settings that are read below, and those that cannot change the output. */
const UNDERSTOOD = [
  /^((embedding|feed_forward|context)_length|block_count|vocab_size|tensor_data_layout)$/,
  /^attention\.(head_count(_kv)?|key_length|layer_norm_(rms_)?epsilon|sliding_window)$/,
  /^rope\.(dimension_count|freq_base|scale_linear|scaling\.(type|factor|original_context_length|finetuned))$/,
];

/** Any other setting may change the output, so it must have the value that a plain Llama implies. */
function refuseOtherSettings(metadata: TensorFile['metadata'], headSize: number): void {
  const plain: Record<string, unknown> = {
    expert_count: 0,
    expert_used_count: 0,
    'attention.causal': true,
    'attention.clamp_kqv': 0,
    'attention.max_alibi_bias': 0,
    'attention.value_length': headSize,
    'rope.scaling.attn_factor': 1,
  };
  for (const [key, value] of metadata) {
    const name = key.slice('llama.'.length);
    if (key.startsWith('llama.') && value !== plain[name] && !UNDERSTOOD.some((pattern) => pattern.test(name)))
      throw new FormatError(`The model sets ${key} to ${String(value)}, which this does not run.`);
  }
}

/** Throws a `FormatError` that names whatever this example cannot run. */
export function sizesOf({ metadata, tensors }: TensorFile): Sizes {
  const architecture = metadata.get('general.architecture') ?? 'not given';
  if (architecture !== 'llama')
    throw new FormatError(`The architecture is ${String(architecture)}, and this runs llama only.`);
  const extra = tensors.find(({ name }) => !KNOWN.test(name));
  if (extra !== undefined) throw new FormatError(`The model has ${extra.name}, which is no part of a plain Llama.`);

  const number = (key: string, fallback?: number): number => {
    const value = metadata.get(`llama.${key}`) ?? fallback;
    if (typeof value === 'number' && value > 0) return value;
    throw new FormatError(`The model's llama.${key} is ${String(value ?? 'missing')}, and must be a number above 0.`);
  };
  const [width, heads] = [number('embedding_length'), number('attention.head_count')];
  const headSize = number('attention.key_length', width / heads);
  const rotated = number('rope.dimension_count', headSize);
  if (rotated % 2 !== 0 || rotated > headSize)
    throw new FormatError(
      `The model's llama.rope.dimension_count is ${rotated}, and must be even and at most ${headSize}.`,
    );
  const layers = number('block_count');
  const spare = tensors.find(({ name }) => name.startsWith('blk.') && Number(name.split('.')[1]) >= layers);
  if (spare !== undefined)
    throw new FormatError(`The model has ${spare.name}, but its llama.block_count is ${layers}.`);
  const scaling = metadata.get('llama.rope.scaling.type') ?? 'linear';
  if (scaling !== 'none' && scaling !== 'linear')
    throw new FormatError(`The model scales RoPE by ${String(scaling)}, which this does not run.`);
  // A factor of 0 says that there is none. `scale_linear` is the older name.
  const factorKey = ['rope.scaling.factor', 'rope.scale_linear'].find(
    (key) => (metadata.get(`llama.${key}`) ?? 0) !== 0,
  );
  const stretch = scaling === 'none' || factorKey === undefined ? 1 : number(factorKey);
  refuseOtherSettings(metadata, headSize);
  const context = number('context_length');
  return {
    layers,
    width,
    hidden: number('feed_forward_length'),
    heads,
    kvHeads: number('attention.head_count_kv', heads),
    headSize,
    vocabulary: tensors.find(({ name }) => name === 'token_embd.weight')?.shape[0] ?? 0,
    // Within a sliding window, attention sees every earlier token.
    context: Math.min(
      context,
      metadata.get('llama.attention.sliding_window') === 0 ? context : number('attention.sliding_window', context),
    ),
    epsilon: number('attention.layer_norm_rms_epsilon'),
    rope: {
      rotated,
      base: number('rope.freq_base', 10000),
      factors: Array.from({ length: rotated / 2 }, () => stretch),
    },
  };
}

const PIECE = 2 ** 24;

/** `onProgress` gets the share of the file that is on the device. */
export const loadModel = (device: Device, file: TensorFile, onProgress?: (share: number) => void): Gpu<Model> =>
  Gpu.gen(function* () {
    const total = file.tensors.reduce((bytes, { byteLength }) => bytes + byteLength, 0);
    let loaded = 0;
    const has = (name: string): boolean => file.tensor(name)._tag === 'Right';

    const find = (name: string, ...shape: number[]): Gpu<Tensor> =>
      Gpu.gen(function* () {
        const tensor = yield* Gpu.fromEither(file.tensor(name));
        if (tensor.shape.join() === shape.join()) return tensor;
        return yield* Gpu.fail(
          new FormatError(`${name} is ${tensor.shape.join('x')}, and should be ${shape.join('x')}.`),
        );
      });
    const values = (name: string, length: number): Gpu<Float32Array> =>
      Gpu.gen(function* () {
        return yield* Gpu.fromTaskEither((yield* find(name, length)).values());
      });
    const matrix = (name: string, m: number, k: number): Gpu<Matrix> =>
      Gpu.gen(function* () {
        const tensor = yield* find(name, m, k);
        const w = yield* device.zeros(array('f16'), tensor.byteLength / 2, { label: name });
        // A type that cannot be read has no bytes, and the first read names it.
        for (let offset = 0; offset === 0 || offset < tensor.byteLength; offset += PIECE) {
          const length = Math.min(PIECE, tensor.byteLength - offset);
          yield* w.writeBytes(yield* Gpu.fromTaskEither(tensor.bytes({ offset, length })), offset);
          yield* device.flush(); // Or the driver would keep a copy of every piece.
          onProgress?.((loaded += length) / total);
        }
        return { w: w.as(array(u32)), weights: tensor.type as BlockType, m, k };
      });
    const vector = (name: string, length: number): Gpu<Floats> =>
      Gpu.gen(function* () {
        return yield* device.buffer(array(f32), yield* values(name, length), { label: name });
      });

    const sizes = sizesOf(file);
    const own = has('rope_freqs.weight') ? yield* values('rope_freqs.weight', sizes.rope.rotated / 2) : [];
    const factors = Array.from(sizes.rope.factors ?? [], (stretch, pair) => stretch * (own[pair] ?? 1));
    return yield* assemble({ ...sizes, rope: { ...sizes.rope, factors } }, { has, matrix, vector });
  });

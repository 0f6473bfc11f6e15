/** A model's weights, and how they get from a GGUF file to a device: as stored and in pieces, so the host holds little. */
import { array, type ArrayType, type Device, type DeviceBuffer, f32, Gpu, u32 } from 'isokernel';
import { type BlockType, FormatError, type Tensor, type TensorFile } from 'isokernel/formats';
import { type Settings, settingsOf } from './settings.js';

export type Floats = DeviceBuffer<ArrayType<'f32'>>;

/** `m` rows of `k` weights, as the file stores them. */
export interface Matrix {
  readonly w: DeviceBuffer<ArrayType<'u32'>>;
  readonly weights: BlockType;
  readonly m: number;
  readonly k: number;
  readonly bias?: Floats | undefined;
}

/** A matrix with a row for each token. It may be larger than one binding, so it is cut into runs of rows. */
export type Table = readonly (Matrix & { readonly first: number })[];

export type Layer = Record<'query' | 'key' | 'value' | 'output' | 'gate' | 'up' | 'down', Matrix> &
  Record<'attentionNorm' | 'feedForwardNorm', Floats> & { readonly headNorms?: Record<'query' | 'key', Floats> };

export interface Model extends Settings {
  readonly embedding: Table;
  readonly blocks: readonly Layer[];
  readonly outputNorm: Floats;
  readonly output: Table;
}

/** Bytes that go to the device at a time. */
const PIECE = 2 ** 24;

/** `onProgress` gets the share of the file that is on the device. */
export const loadModel = (device: Device, file: TensorFile, onProgress?: (share: number) => void): Gpu<Model> =>
  Gpu.gen(function* () {
    const settings = settingsOf(file);
    const { width, hidden, heads, kvHeads, headSize, vocabulary, rope } = settings;
    const unused = new Set(file.tensors.map(({ name }) => name));
    const total = file.tensors.reduce((bytes, { byteLength }) => bytes + byteLength, 0);
    let loaded = 0;

    function* take(name: string, ...shape: number[]): Generator<Gpu<unknown>, Tensor> {
      const tensor = yield* Gpu.fromEither(file.tensor(name));
      unused.delete(name);
      if (tensor.shape.join() === shape.join()) return tensor;
      throw new FormatError(`${name} is ${tensor.shape.join('x')}, and should be ${shape.join('x')}.`);
    }
    function* vector(name: string, length: number): Generator<Gpu<unknown>, Floats> {
      const values = yield* Gpu.fromTaskEither((yield* take(name, length)).values());
      return yield* device.buffer(array(f32), values, { label: name });
    }
    function* rowsOf(tensor: Tensor, first: number, m: number): Generator<Gpu<unknown>, Matrix> {
      const [rows = 1, k = 0] = tensor.shape;
      const [start, size] = [first * (tensor.byteLength / rows), m * (tensor.byteLength / rows)];
      const w = yield* device.zeros(array(u32), Math.ceil(size / 4), { label: tensor.name });
      for (let at = 0; at < size; at += PIECE) {
        const bytes = yield* Gpu.fromTaskEither(
          tensor.bytes({ offset: start + at, length: Math.min(PIECE, size - at) }),
        );
        yield* w.writeBytes(inWholeWords(bytes), at);
        yield* device.flush(); // Or the driver would keep a copy of every piece.
        onProgress?.((loaded += bytes.length) / total);
      }
      return { w, weights: tensor.type as BlockType, m, k };
    }
    function* table(name: string): Generator<Gpu<unknown>, Table> {
      const tensor = yield* take(name, vocabulary, width);
      const { storageBindingSize, bufferSize } = device.abilities.limits;
      // Kernels count weights in a u32. A bound view of the logits starts at a multiple of 256 bytes, which is 64 rows.
      const fitting = Math.min(storageBindingSize, bufferSize) / (tensor.byteLength / vocabulary);
      const most = 64 * Math.max(1, Math.floor(Math.min(fitting, (2 ** 32 - 1) / width) / 64));
      const runs = [];
      for (let first = 0; first < vocabulary; first += most)
        runs.push({ ...(yield* rowsOf(tensor, first, Math.min(most, vocabulary - first))), first });
      return runs;
    }
    function* layer(prefix: string): Generator<Gpu<unknown>, Layer> {
      const gain = (part: string, length = width): ReturnType<typeof vector> =>
        vector(`${prefix}.${part}.weight`, length);
      function* matrix(part: string, m: number, k: number, hasBias = false): Generator<Gpu<unknown>, Matrix> {
        const rows = yield* rowsOf(yield* take(`${prefix}.${part}.weight`, m, k), 0, m);
        return { ...rows, bias: hasBias ? yield* vector(`${prefix}.${part}.bias`, m) : undefined };
      }
      const hasBias = unused.has(`${prefix}.attn_q.bias`);
      return {
        attentionNorm: yield* gain('attn_norm'),
        query: yield* matrix('attn_q', heads * headSize, width, hasBias),
        key: yield* matrix('attn_k', kvHeads * headSize, width, hasBias),
        value: yield* matrix('attn_v', kvHeads * headSize, width, hasBias),
        headNorms: settings.headNorms
          ? { query: yield* gain('attn_q_norm', headSize), key: yield* gain('attn_k_norm', headSize) }
          : undefined,
        output: yield* matrix('attn_output', width, heads * headSize),
        feedForwardNorm: yield* gain('ffn_norm'),
        gate: yield* matrix('ffn_gate', hidden, width),
        up: yield* matrix('ffn_up', hidden, width),
        down: yield* matrix('ffn_down', width, hidden),
      };
    }
    const refuseUnused = (among: (name: string) => boolean): void => {
      const name = [...unused].find(among);
      if (name !== undefined) throw new FormatError(`The model has ${name}, which this does not run.`);
    };

    const blocks: Layer[] = [];
    while (blocks.length < settings.layers) {
      const prefix = `blk.${blocks.length}`;
      blocks.push(yield* layer(prefix));
      refuseUnused((name) => name.startsWith(`${prefix}.`));
    }
    const spare = [...unused].find((name) => name.startsWith('blk.'));
    if (spare !== undefined) throw new FormatError(`The model has ${spare}, but its block_count is ${blocks.length}.`);
    const [embedding, outputNorm] = [yield* table('token_embd.weight'), yield* vector('output_norm.weight', width)];
    // Small models use their embedding table for the output too.
    const output = unused.has('output.weight') ? yield* table('output.weight') : embedding;
    // Llama 3.1 and later divide each frequency by a factor of its own.
    const own = unused.has('rope_freqs.weight')
      ? yield* Gpu.fromTaskEither((yield* take('rope_freqs.weight', rope.rotated / 2)).values())
      : [];
    refuseUnused(() => true);
    const factors = rope.factors.map((factor, pair) => factor * (own[pair] ?? 1));
    return { ...settings, rope: { ...rope, factors }, embedding, blocks, outputNorm, output };
  });

/** A write is a multiple of 4 bytes, and a block need not be. */
function inWholeWords(bytes: Uint8Array): Uint8Array {
  if (bytes.length % 4 === 0) return bytes;
  const padded = new Uint8Array(4 * Math.ceil(bytes.length / 4));
  padded.set(bytes);
  return padded;
}

/** SentencePiece, from a GGUF file's vocabulary: characters merge into the best-scoring pieces, and what has none goes as bytes. */
import { FormatError, type TensorFile } from 'isokernel/formats';

export interface Tokenizer {
  encode(text: string): number[];
  /** A token may be only a part of a character, so this gives UTF-8. */
  bytesOf(token: number): Uint8Array;
  /** The token that ends a text. */
  readonly end: number;
}

const SPACE = '▁';
const [NORMAL, USER_DEFINED, BYTE] = [1, 4, 6];
const utf8 = new TextEncoder();

export function tokenizerOf({ metadata, tensors }: TensorFile): Tokenizer {
  const setting = <A>(key: string, fallback: A): A =>
    (metadata.get(`tokenizer.ggml.${key}`) as A | undefined) ?? fallback;
  const kind = setting<string>('model', 'not given');
  if (kind !== 'llama')
    throw new FormatError(`The tokenizer is ${kind}, and this has only llama, which is SentencePiece.`);
  const pieces = setting<readonly string[]>('tokens', []);
  const [scores, types] = [setting<readonly number[]>('scores', []), setting<readonly number[]>('token_type', [])];
  const rows = tensors.find(({ name }) => name === 'token_embd.weight')?.shape[0] ?? pieces.length;
  // The table may be padded past the vocabulary. Scores and types may be left out.
  if (pieces.length === 0 || pieces.length > rows)
    throw new FormatError(`tokenizer.ggml.tokens has ${pieces.length} entries, for ${rows} rows of token_embd.weight.`);
  for (const [key, { length }] of Object.entries({ scores, token_type: types }))
    if (length !== 0 && length !== pieces.length)
      throw new FormatError(`tokenizer.ggml.${key} has ${length} entries, for ${pieces.length} tokens.`);
  const special = (name: string, fallback: number): number => {
    const token = setting(`${name}_token_id`, fallback);
    if (pieces[token] !== undefined) return token;
    throw new FormatError(`tokenizer.ggml.${name}_token_id is ${token}, and must be below ${pieces.length}.`);
  };
  const isText = (token: number): boolean => [NORMAL, USER_DEFINED].includes(types[token] ?? NORMAL);
  const tokens = new Map(pieces.map((piece, token) => [piece, token]));
  const scoreOf = (piece: string): number => {
    const token = tokens.get(piece);
    return token !== undefined && isText(token) ? (scores[token] ?? 0) : -Infinity;
  };
  const byteToken = (byte: number): number =>
    tokens.get(`<0x${byte.toString(16).toUpperCase().padStart(2, '0')}>`) ?? special('unknown', 0);

  function merge(symbols: string[]): string[] {
    const pairScore = (at: number): number =>
      at + 1 < symbols.length ? scoreOf(symbols.slice(at, at + 2).join('')) : -Infinity;
    const pairs = symbols.map((_, at) => pairScore(at));
    for (;;) {
      const best = pairs.reduce((leader, score, at) => (score > (pairs[leader] as number) ? at : leader), 0);
      if ((pairs[best] ?? -Infinity) === -Infinity) return symbols;
      symbols.splice(best, 2, symbols.slice(best, best + 2).join(''));
      pairs.splice(best, 2, pairScore(best));
      if (best > 0) pairs[best - 1] = pairScore(best - 1);
    }
  }

  return {
    end: special('eos', 2),
    encode(text) {
      const spaced = text !== '' && setting<boolean>('add_space_prefix', true) ? ` ${text}` : text;
      const merged = merge([...spaced.replaceAll(' ', SPACE)]);
      const ids = merged.flatMap((piece) => tokens.get(piece) ?? Array.from(utf8.encode(piece), byteToken));
      if (setting<boolean>('add_eos_token', false)) ids.push(special('eos', 2));
      return setting<boolean>('add_bos_token', true) ? [special('bos', 1), ...ids] : ids;
    },
    bytesOf(token) {
      const piece = pieces[token] ?? '';
      if (types[token] === BYTE) return Uint8Array.of(parseInt(piece.slice(3), 16));
      return utf8.encode(isText(token) ? piece.replaceAll(SPACE, ' ') : '');
    },
  };
}

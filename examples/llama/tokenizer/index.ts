/** A GGUF file's tokenizer: its special tokens, round one of the two schemes. */
import { FormatError, type TensorFile } from 'isokernel/formats';
import { sectionOf } from '../metadata.js';
import { byteLevel } from './byte-level.js';
import { BYTE, CONTROL, NORMAL, UNKNOWN, USER_DEFINED } from './scheme.js';
import { sentencePiece } from './sentencepiece.js';

export interface Tokenizer {
  /** With `special`, the name of a control token, such as `<|im_start|>`, is that token. Otherwise it is text. */
  encode(text: string, special?: boolean): number[];
  /** A token may be only a part of a character, so this gives UTF-8. A control token has none. */
  bytesOf(token: number): Uint8Array;
  /** What `encode` puts before a text. */
  readonly prefix: string;
  /** The tokens that end a text, or a turn of a chat. */
  readonly ends: ReadonlySet<number>;
}

/** Files seldom list every token that ends a turn, and some give them the wrong type. So these are known by name, as in llama.cpp. */
const ENDS =
  /^(<\|(eot_id|eom_id|end_of_text|im_end|endoftext|end|fim_pad|repo_name|file_sep)\|>|<｜end▁of▁sentence｜>)$/;

export function tokenizerOf(file: TensorFile): Tokenizer {
  const keys = sectionOf(file, 'tokenizer.ggml');
  const kind = keys.get<string>('model', '');
  if (kind !== 'llama' && kind !== 'gpt2') keys.refuse('model', 'llama (SentencePiece) or gpt2 (byte-level BPE)');
  const [pieces, types] = [keys.get<readonly string[]>('tokens', []), keys.get<readonly number[]>('token_type', [])];
  const rows = file.tensors.find(({ name }) => name === 'token_embd.weight')?.shape[0] ?? pieces.length;
  // The table may be padded past the vocabulary. Scores and types may be left out.
  if (pieces.length === 0 || pieces.length > rows)
    throw new FormatError(`tokenizer.ggml.tokens has ${pieces.length} entries, for ${rows} rows of token_embd.weight.`);
  for (const key of ['scores', 'token_type']) {
    const { length } = keys.get<readonly number[]>(key, []);
    if (length !== 0 && length !== pieces.length)
      throw new FormatError(`tokenizer.ggml.${key} has ${length} entries, for ${pieces.length} tokens.`);
  }
  const pieceOf = (token: number): string => pieces[token] ?? '';
  const typeOf = (token: number): number => (ENDS.test(pieceOf(token)) ? CONTROL : (types[token] ?? NORMAL));
  const named = (name: string, fallback = -1): number => {
    const token = keys.get(`${name}_token_id`, fallback);
    return pieces[token] === undefined ? keys.refuse(`${name}_token_id`, `below ${pieces.length}`) : token;
  };
  const scheme = (kind === 'llama' ? sentencePiece : byteLevel)(keys, { pieces, typeOf, named });

  const eos = named('eos', kind === 'llama' ? 2 : -1);
  const before = keys.get('add_bos_token', scheme.addsBos) ? [named('bos', kind === 'llama' ? 1 : -1)] : [];
  const after = keys.get<boolean>('add_eos_token', false) ? [eos] : [];
  keys.refuseRest(/^(pre|merges|token_type_count|\w+_token_id)$/, {
    add_space_prefix: false,
    add_sep_token: false,
    remove_extra_whitespaces: false,
  });
  // These tokens are cut out of a text first, the longest first, and the scheme takes what is between them.
  const whole = [...pieces.keys()]
    .filter((token) => [USER_DEFINED, CONTROL, UNKNOWN].includes(typeOf(token)) && pieceOf(token) !== '')
    .sort((one, other) => pieceOf(other).length - pieceOf(one).length);
  // In Qwen's vocabulary `</s>` is a normal token, the HTML tag, and ends nothing.
  const isEnd = (token: number): boolean => ENDS.test(pieceOf(token)) || pieceOf(token) === '</s>';
  const listed = ['eot', 'eom', 'fim_pad', 'fim_rep', 'fim_sep'].map((name) => named(name, eos));

  return {
    prefix: scheme.prefix,
    ends: new Set([eos, ...listed, ...whole.filter(isEnd)]),
    encode(text, special = false) {
      let parts: (string | number)[] = [text];
      for (const token of whole.filter((id) => special || typeOf(id) === USER_DEFINED))
        parts = parts.flatMap((part) =>
          typeof part === 'number'
            ? part
            : part.split(pieceOf(token)).flatMap((each, at) => (at > 0 ? [token, each] : each)),
        );
      const ids = parts.flatMap((part) => (typeof part === 'number' ? part : part === '' ? [] : scheme.encode(part)));
      return [...before, ...ids, ...after];
    },
    bytesOf: (token) =>
      [NORMAL, BYTE].includes(typeOf(token))
        ? scheme.bytesOf(token)
        : new TextEncoder().encode(typeOf(token) === USER_DEFINED ? pieceOf(token) : ''),
  };
}

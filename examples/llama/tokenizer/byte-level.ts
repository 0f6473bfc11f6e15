/** Byte-level BPE, as Llama 3 and Qwen have it. Hugging Face's library does the work, given the file's tokens and merges. */
import { Tokenizer } from '@huggingface/tokenizers';
import { FormatError } from 'isokernel/formats';
import type { Section } from '../metadata.js';
import type { Scheme, Vocabulary } from './scheme.js';

/** Text is first cut into words by a pattern, which a file gives only by name. These differ in how digits group. */
const words = (digits: number): string =>
  String.raw`'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,${digits}}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
const llama3 = { pattern: words(3), takesWholeWords: true, addsBos: true };
const qwen2 = { pattern: words(1), takesWholeWords: false, addsBos: false };
const KINDS = new Map(
  Object.entries({ 'llama-bpe': llama3, llama3, 'llama-v3': llama3, qwen2, 'deepseek-r1-qwen': qwen2 }),
);

function unspellable(): never {
  throw new FormatError('tokenizer.ggml.tokens has no token for a part of the prompt.');
}

export function byteLevel(keys: Section, { pieces }: Vocabulary): Scheme {
  const kind = KINDS.get(keys.get<string>('pre', '')) ?? keys.refuse('pre', `one of ${[...KINDS.keys()].join(', ')}`);
  const merges = keys.get<readonly string[]>('merges', []);
  if (merges.length === 0) keys.refuse('merges', 'a list of merges');
  const vocab = Object.fromEntries(pieces.map((piece, token) => [piece, token]));
  const pretokenizers = [
    { type: 'Split', pattern: { Regex: kind.pattern }, behavior: 'Isolated', invert: false },
    { type: 'ByteLevel', use_regex: false },
  ];
  const tokenizer = new Tokenizer(
    {
      model: { type: 'BPE', vocab, merges, ignore_merges: kind.takesWholeWords },
      pre_tokenizer: { type: 'Sequence', pretokenizers },
      ...{ added_tokens: [], normalizer: null, post_processor: null, decoder: { type: 'ByteLevel' } },
    },
    {},
  );
  // A piece is written with one printable character for each byte.
  const byteOf: Record<string, number> = tokenizer.decoder.byte_decoder;
  return {
    prefix: '',
    addsBos: kind.addsBos,
    encode(text) {
      const tokens: number[] = tokenizer.encode(text).ids;
      // The library drops what the vocabulary has no token for.
      const covered = tokens.reduce((bytes, token) => bytes + (pieces[token] ?? '').length, 0);
      return covered === new TextEncoder().encode(text).length ? tokens : unspellable();
    },
    bytesOf: (token) => Uint8Array.from(pieces[token] ?? '', (character) => byteOf[character] ?? 0x3f),
  };
}

/**
 * SentencePiece, as Llama 2 has it: characters merge into the best-scoring pieces, and what has none goes as bytes.
 * The file has scores and no merges. Merges ranked by them, as the library wants, would break ties in another order.
 */
import type { Section } from '../metadata.js';
import { BYTE, NORMAL, type Scheme, USER_DEFINED, type Vocabulary } from './scheme.js';

const SPACE = '▁';
const utf8 = new TextEncoder();

export function sentencePiece(keys: Section, { pieces, typeOf, named }: Vocabulary): Scheme {
  const scores = keys.get<readonly number[]>('scores', []);
  const prefix = keys.get<boolean>('add_space_prefix', true) ? ' ' : '';
  const tokens = new Map(pieces.map((piece, token) => [piece, token]));
  const scoreOf = (piece: string): number => {
    const token = tokens.get(piece);
    return token !== undefined && [NORMAL, USER_DEFINED].includes(typeOf(token)) ? (scores[token] ?? 0) : -Infinity;
  };
  const byteToken = (byte: number): number =>
    tokens.get(`<0x${byte.toString(16).toUpperCase().padStart(2, '0')}>`) ?? named('unknown', 0);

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

  // Merging is quadratic, so it takes a word at a time, unless some piece runs on from one word into the next.
  const wordEnd = /(?<=[^▁])(?=▁)/;
  const wordsOf = pieces.some((piece) => wordEnd.test(piece))
    ? (text: string) => [text]
    : (text: string) => text.split(wordEnd);

  return {
    prefix,
    addsBos: true,
    encode: (text) =>
      wordsOf((prefix + text).replaceAll(' ', SPACE))
        .flatMap((word) => merge([...word]))
        .flatMap((piece) => tokens.get(piece) ?? Array.from(utf8.encode(piece), byteToken)),
    bytesOf(token) {
      const piece = pieces[token] ?? '';
      return typeOf(token) === BYTE
        ? Uint8Array.of(parseInt(piece.slice(3), 16))
        : utf8.encode(piece.replaceAll(SPACE, ' '));
    },
  };
}

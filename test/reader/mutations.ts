/** Seeded damage to valid shaders. */
import { readFileSync } from 'node:fs';
import { below, randomFrom } from '../../laws/random.js';
import { programs } from './programs.js';
import { shaderOf } from './support.js';

const tokensOf = (text: string) => text.match(/[\p{L}\d_]+|\s+|[^]/gu)!;

const preprocessed = `#define N 4u\n#include "part"\n#if defined(N) && N * 2 > 3 \\\n || M\n#define T vec2<f32>\n#elif 1\n#undef N\n#else\n#error no\n#endif\n`;
const seeds = [
  ...programs.map(([, declarations, body]) => shaderOf(declarations, body)),
  shaderOf(preprocessed, 'var a: array<T, N>; put(i32(a[1].x) + PART);'),
  readFileSync('examples/wgsl/column-sums.wgsl', 'utf8'),
].map(tokensOf);

const hazards = [
  ...String.raw`0 -1 1e38 4294967296 0x1p-1080 0x 1. 1e 2147483648i 65536h < > >> ( ) [ ] { } & * , ; . _ @ # \ " /* */ //`.split(
    ' ',
  ),
  ...'array ptr atomic vec3 mat2x2 bitcast break continue continuing return override constructor toString sampler'.split(
    ' ',
  ),
  ...[
    '\n#if ',
    '\n#endif\n',
    '\n#define ',
    '\n#include "part"\n',
    '\0',
    '\ud800',
    '\u2028',
    '\r',
    '😀',
    'array<f32>',
    'groups',
    '&out',
  ],
];

export const includeForMutants = (name: string) => ({ file: name, text: '#ifndef PART\n#define PART 3\n#endif' });

export function mutant(seed: number): string {
  const random = randomFrom(seed);
  const pick = <A>(items: readonly A[]) => items[below(random, items.length)]!;
  const tokens = [...pick(seeds)];
  const kindOf = (token: string) =>
    /^\d/.test(token) ? 'number' : /^[\p{L}_]/u.test(token) ? 'word' : /^[-+*/%&|^]/.test(token) ? 'operator' : token;
  for (let count = 1 + below(random, 2); count > 0; count--) {
    const at = below(random, tokens.length);
    // Swapping like for like gets past the parser most often, so it is the most common.
    const alike = () =>
      pick(pick([tokens, tokens, pick(seeds)]).filter((token) => kindOf(token) === kindOf(tokens[at] ?? ''))) ?? '';
    pick([
      () => tokens.splice(at, 1, alike()),
      () => tokens.splice(at, 1, alike()),
      () => tokens.splice(at, 1, alike()),
      () => tokens.splice(at, 1 + below(random, 4)),
      () => tokens.splice(at, below(random, 2), pick(hazards)),
      () => tokens.splice(at, 0, ...pick(seeds).slice(at, at + below(random, 12))),
    ])();
  }
  return tokens.join('');
}

/** Seeded random numbers, fast enough to fill a buffer of 2^28 values. fast-check's generators draw whole cases. */

const mix = (word: number): number => {
  const once = Math.imul(word ^ (word >>> 16), 0x21f0aaad);
  const twice = Math.imul(once ^ (once >>> 15), 0x735a2d97);
  return (twice ^ (twice >>> 15)) >>> 0;
};

/** Uniform in [0, 1), with 32 random bits. */
export type Random = () => number;

export function randomFrom(seed: number): Random {
  let state = mix(seed) | 0;
  return () => mix((state = (state + 0x9e3779b9) | 0)) * 2 ** -32;
}

/** A seed of its own for each purpose, so that what one draws does not depend on how much another drew. */
export function seedFor(seed: number, ...purpose: readonly (string | number)[]): number {
  let state = mix(seed);
  for (const character of purpose.join('/')) state = mix(state + (character.codePointAt(0) ?? 0) + 0x9e3779b9);
  return state;
}

/** A whole number from 0 to `count - 1`. */
export const below = (random: Random, count: number): number => Math.floor(random() * count);

/** Stratified sampling: any `count` turns from a multiple of `count` give every number below it, in an order of their own. */
export function stratified(count: number, turn: number, seed: number): number {
  const random = randomFrom(seedFor(seed, Math.floor(turn / count)));
  const left = Array.from({ length: count }, (_, index) => index);
  for (let taken = 0; taken < turn % count; taken++) left.splice(below(random, left.length), 1);
  return left[below(random, left.length)] ?? 0;
}

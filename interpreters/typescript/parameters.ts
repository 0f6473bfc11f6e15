/**
 * Follows a family's scalar parameters into its uniforms. The program is rehearsed with unlike values: a word that always
 * equals one of a parameter's is that word, and can be set at run time. Any other change means that the host computes
 * with the parameter, which a module cannot.
 */
import { type BufferDescription, isFloat, pack, type Scalar, type Type, unpack } from '../../src/index.js';
import { isStruct, partCount, partType, scalarOf } from '../ir/index.js';
import { hostWordsIn, type Quantity, type Rehearsal } from './rehearsal.js';

export type Values = Readonly<Record<string, unknown>>;

/** The nth word of a parameter's bytes. */
export interface Source {
  readonly parameter: string;
  readonly word: number;
}

/** Small, large, negative, zero, one and extreme, so that a clamp, an absolute value or a special case shows. `n` tells scalars apart. */
const draws: readonly ((n: number, isFloat: boolean, isSigned: boolean, most: number) => number)[] = [
  (n, isFloat) => (isFloat ? 0.375 + n / 64 : 3 + n),
  (n) => 30720 + 256 * n,
  (n, _, isSigned) => (isSigned ? -1 : 1) * (41 + n),
  () => 0,
  () => 1,
  (_, __, isSigned) => (isSigned ? -1 : 2),
  (_, __, ___, most) => most,
  (_, __, isSigned, most) => (isSigned ? -most : most - 1),
];

const greatest: Readonly<Record<Scalar, number>> = {
  bool: 1,
  i32: 2 ** 31 - 1,
  u32: 2 ** 32 - 1,
  u64: 2 ** 63,
  f16: 65504,
  bf16: 3e38,
  f32: 3e38,
};

function drawn(type: Type, draw: (typeof draws)[number], next: () => number): unknown {
  if (isStruct(type))
    return Object.fromEntries(type.fields.map((field) => [field.name, drawn(field.type, draw, next)]));
  const part = partType(type);
  if (part !== undefined) return Array.from({ length: partCount(type) ?? 0 }, () => drawn(part, draw, next));
  const scalar = scalarOf(type as 'f32');
  const value = draw(next(), isFloat(scalar), !scalar.startsWith('u'), greatest[scalar]);
  return scalar === 'u64' ? BigInt(value) : value;
}

/** Values for these parameters, for each of the rehearsals. */
export const drawsOf = (types: Readonly<Record<string, Type>>): Values[] =>
  draws.map((draw) => {
    let count = 0;
    return Object.fromEntries(Object.entries(types).map(([name, type]) => [name, drawn(type, draw, () => count++)]));
  });

/** The one value that a description gives a parameter, if it gives one. */
export function givenValue(type: Type, { values }: BufferDescription): unknown {
  if (!(values instanceof Uint8Array)) return typeof values === 'function' ? undefined : values;
  const value = unpack(type, values);
  return value._tag === 'Right' ? value.right : undefined;
}

function wordsOf(type: Type, value: unknown): Uint32Array {
  const packed = pack(type, value);
  const bytes = packed._tag === 'Right' ? packed.right : new Uint8Array();
  const words = new Uint32Array(Math.ceil(bytes.length / 4));
  new Uint8Array(words.buffer).set(bytes);
  return words;
}

/** The quantities that are words of these parameters; undefined if the parameters change anything else. */
export async function follow(
  types: Readonly<Record<string, Type>>,
  rehearse: (values: Values) => Promise<Rehearsal | undefined>,
): Promise<Map<Quantity, Source> | undefined> {
  const sources = new Map<Quantity, Source>();
  if (Object.keys(types).length === 0) return sources;
  const [trials, runs] = [drawsOf(types), [] as (Rehearsal | undefined)[]];
  for (const values of trials) runs.push(await rehearse(values));
  const [first] = runs;
  if (first === undefined || runs.some((run) => run?.outline !== first.outline)) return undefined;
  const byValues = new Map<string, Source>();
  for (const [parameter, type] of Object.entries(types)) {
    const packed = trials.map((values) => wordsOf(type, values[parameter]));
    packed[0]?.forEach((_, word) => byValues.set(packed.map((words) => words[word]).join(), { parameter, word }));
  }
  const hostWords = new Set(hostWordsIn(first).flatMap(({ words }) => words));
  for (const [quantity, value] of first.quantities.entries()) {
    const values = runs.map((run) => run?.quantities[quantity]);
    if (values.every((each) => each === value)) continue;
    const source = byValues.get(values.join());
    if (source === undefined || !hostWords.has(quantity)) return undefined;
    sources.set(quantity, source);
  }
  return sources;
}

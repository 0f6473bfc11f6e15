/** What the families and calls of linear layers share: the input and its norm, their options, and the specification of a sum. */
import type { BlockType } from '../../formats/index.js';
import {
  type Abilities,
  type Arithmetic,
  array,
  type ArrayType,
  type DeviceBuffer,
  f16,
  f32,
  type Family,
  pickTiling,
  type Real,
  u32,
} from '../../index.js';
import {
  demandCounts,
  type DeviceArray,
  elementAmong,
  type Floats,
  oneUnlessAmbiguous,
  refuse,
  weightsOf,
  wholeBlocks,
} from '../common/arguments.js';
import { epsilonOf, specifiedInverseRms } from '../model/norm.js';
import { linearShortlist, withinMethod } from './shortlist.js';
import { linearFault, type LinearTiling, linearTilings, type ProductShape } from './tiling.js';

/** The input of a linear layer: `n` rows of `k`. */
export interface LayerShape extends Pick<ProductShape, 'k' | 'n' | 'activations'> {
  readonly input: 'f32' | 'f16';
  /** Whether each row first goes through an RMS norm. */
  readonly norm: boolean;
}

/** The input of a linear layer. */
export interface LayerBuffers {
  readonly x: DeviceArray<'f32' | 'f16'>;
  /** With it, each row of `x` first goes through an RMS norm with these gains. */
  readonly gain?: Floats | undefined;
}

/** What every linear layer may be told. */
export interface LayerOptions {
  /** The rows of `x`. It may be left out where the buffers have room for only one. */
  readonly n?: number;
  /** Of the norm; 1e-5 by default. */
  readonly epsilon?: number;
  /** By default the type of `x`. With `f16`, activations and weights may be rounded to f16, as matrix hardware needs. */
  readonly activations?: ProductShape['activations'];
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<LinearTiling> | undefined;
}

export const layerOptions = ['n', 'epsilon', 'activations'];

/** `room` is how many tokens the other buffers hold. */
export function layerOf(
  { x, gain }: LayerBuffers,
  options: LayerOptions,
  k: number,
  ...room: number[]
): { shape: LayerShape; parameters: { epsilon: number } } {
  const input = elementAmong('x', x, f32, f16);
  demandCounts({ k });
  const { n = oneUnlessAmbiguous('n', x.length / Math.max(k, 1), ...room), activations = input } = options;
  demandCounts({ n });
  if (input === f16 && activations === f32) refuse("x is an array of f16, so activations cannot be 'f32'");
  if (gain === undefined && options.epsilon !== undefined) refuse('epsilon is for a norm, and there is no gain');
  return { shape: { k, n, activations, input, norm: gain !== undefined }, parameters: { epsilon: epsilonOf(options) } };
}

/** How several matrices are stored: one type for all, or one for each. An array of floats needs none. */
export type WeightTypes<Name extends string> = BlockType | Readonly<Partial<Record<Name, BlockType>>>;

/** The type of each matrix that `rows` names. */
export function typesOf<Name extends string>(
  buffers: Readonly<Record<NoInfer<Name>, DeviceBuffer>>,
  given: WeightTypes<NoInfer<Name>> | undefined,
  rows: Readonly<Record<Name, number>>,
  k: number,
): Record<Name, BlockType> {
  const names = Object.keys(rows) as Name[];
  const unknown = typeof given === 'object' ? Object.keys(given).find((name) => !(name in rows)) : undefined;
  if (unknown !== undefined) refuse(`weights has no "${unknown}". It has ${names.join(', ')}`);
  const typeOf = (name: Name): BlockType =>
    weightsOf(name, buffers[name], typeof given === 'object' ? given[name] : given, [rows[name], k]);
  return Object.fromEntries(names.map((name) => [name, typeOf(name)])) as Record<Name, BlockType>;
}

export const layerSpace = { k: {}, n: {}, activations: [f32, f16], input: [f32, f16], norm: [false, true] } as const;

export const layerBuffers = ({ k, n, input, norm }: LayerShape) =>
  ({
    x: { input: array(input), length: n * k },
    gain: norm ? { input: array(f32), length: k } : undefined,
    epsilon: { parameter: f32, range: [2 ** -10, 2 ** -4] },
  }) as const;

export const matrixOf = (weights: BlockType, m: number, k: number) =>
  ({ input: array(u32), blocks: weights, length: m * k }) as const;

export const biasOf = (has: boolean, m: number): { input: ArrayType<'f32'>; length: number } | undefined =>
  has ? { input: array(f32), length: m } : undefined;

/** Rows of whole blocks of every type, and activations no finer than the input. */
export const adjusted = <S extends LayerShape>(shape: S, ...types: BlockType[]): S => ({
  ...shape,
  k: Math.max(...types.map((type) => wholeBlocks(type, shape.k))),
  activations: shape.input === f16 ? f16 : shape.activations,
});

/** The members of a family that runs as the product that `productOf` gives. */
export const layerFamily = <S>(productOf: (shape: S) => ProductShape) =>
  ({
    tiling: linearTilings,
    impossible: (shape: S, tiling: LinearTiling, abilities: Abilities) =>
      linearFault(productOf(shape), tiling, abilities),
    shortlist: (shape: S, abilities: Abilities) => linearShortlist(productOf(shape), abilities),
    work(shape: S) {
      const { m, k, n } = productOf(shape);
      return 2 * m * k * n;
    },
    unit: 'FLOP',
  }) as const;

/** The `tiling` of a call's plan, where its options name a method. */
export const namedMethod = <S, B>(
  family: Family<S, LinearTiling, B>,
  shape: NoInfer<S>,
  product: ProductShape,
  abilities: Abilities,
  { tiling }: LayerOptions,
): { tiling?: LinearTiling } =>
  tiling?.method === undefined
    ? {}
    : { tiling: pickTiling(family, shape, abilities, withinMethod(product, abilities, tiling)) };

/** The lengths along k and n at which a tiling's behaviour changes. */
export function layerTiles(tiling: LinearTiling): Record<'k' | 'n', number[]> {
  const { method, invocations, piece, tokens, slices, split } = tiling;
  if (method !== 'tiles' && method !== 'staged') return { k: [piece * invocations], n: [2] };
  const step = piece * (method === 'tiles' ? 4 : slices);
  return { k: [step, 2 * step * split], n: [8, tokens] };
}

type Numbers = ArrayLike<number>;

/** For specifications: the sum of a token against a row of a matrix, with its bias. */
export function projected(
  math: Arithmetic,
  { x, gain, epsilon }: { readonly x: Numbers; readonly gain?: Numbers | undefined; readonly epsilon: number },
  { k, activations }: LayerShape,
): (w: Numbers, token: number, row: number, bias?: Numbers) => Real {
  const held = (value: Real): Real => (activations === f16 ? math.at(f16).held(value) : value);
  const inverses = new Map<number, Real>();
  return (w, token, row, bias) => {
    const at = (i: number): number => x[token * k + i] as number;
    let sum = math.sum(k, (i) =>
      math.mul(held(w[row * k + i] as number), held(gain === undefined ? at(i) : math.mul(at(i), gain[i] as number))),
    );
    if (gain !== undefined && k > 0) {
      if (!inverses.has(token)) inverses.set(token, specifiedInverseRms(math, k, epsilon, at));
      sum = math.mul(sum, inverses.get(token) as Real);
    }
    return bias === undefined ? sum : math.add(sum, bias[row] as number);
  };
}

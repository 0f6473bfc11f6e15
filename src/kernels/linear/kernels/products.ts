/** What the two products of block weights with several tokens share: their bindings, and how they read a step's weights. */
import {
  blockLevels,
  blockSize,
  type BlockType,
  type DecodedWeights,
  decodeWeights,
  type SubBlock,
} from '../../../formats/index.js';
import {
  array,
  type ArrayType,
  type Bindings,
  type Exp,
  f32,
  input,
  Shader,
  type ShaderBlock,
  struct,
  u32,
  uniform,
} from '../../../index.js';
import { type Index, type Real, zipWith } from '../../common/packet.js';
import { finishBindings, type Named, type PartPlan } from '../plan.js';
import { quantReader } from './codebook.js';
import { firstColumn } from './pieces.js';

/** What both kernels are specialised on. */
export interface ProductPlan {
  readonly invocations: number;
  readonly rows: number;
  readonly tokens: number;
  /** Whether the last step reaches past k. */
  readonly ragged: boolean;
  /** Whether each token's sums are multiplied by its entry of `scales`. */
  readonly scaled: boolean;
  /** Its matrices have one type, and the tiling suits the sums that its hook takes together. */
  readonly part: PartPlan;
}

/** Workgroup z takes `share` of the `steps`, and gives its sums as further tokens. */
const sizesType = struct({ m: u32, k: u32, n: u32, steps: u32, share: u32 }, { label: 'Sizes' });

export type Sizes = Exp<typeof sizesType>;

export const productBindings = ({ scaled, part }: ProductPlan, x: ArrayType): Bindings => ({
  sizes: uniform(sizesType),
  x: input(x),
  ...Object.fromEntries(part.matrices.map(({ id }) => [`w${id}`, input(array(u32))])),
  ...(scaled && { scales: input(array(f32)) }),
  ...finishBindings([part]),
});

export const weightsIn = ({ part }: ProductPlan): BlockType =>
  (part.matrices[0] as PartPlan['matrices'][number]).weights;

/** A row of one of the matrices. */
export interface Line {
  readonly id: number;
  readonly row: Index;
}

/** An invocation's pieces: in each of its `lines`, those `own` among the `count` of a step. */
export interface Pieces {
  readonly lines: readonly Line[];
  readonly offsets: readonly number[];
  readonly own: readonly Index[];
  readonly count: number;
}

/** A step's pieces, line by line. Those past k read the row's first block, and meet zeros in `x`. */
export function piecesAt(
  plan: ProductPlan,
  handles: Named,
  { lines, offsets, own, count }: Pieces,
  step: Index,
  prefetched?: readonly Exp[][],
): DecodedWeights[] {
  const [weights, { k }] = [weightsIn(plan), handles['sizes'] as Sizes];
  const { elements } = blockSize(weights);
  const places = own.map((piece) => {
    const [inBlock, inRow] = [elements / offsets.length, step.mul(count).add(piece)];
    const block = inRow.div(inBlock).mul(elements);
    // If a step is whole blocks, the column is the same at every step, and so is the work of finding its fields.
    const column = firstColumn((count % inBlock === 0 ? piece : inRow).rem(inBlock), offsets);
    return { column, block: plan.ragged ? block.lt(k).select(block, 0) : block };
  });
  return lines.flatMap(({ id, row }, line) =>
    places.map(({ block, column }, i) => {
      const words = handles[`w${id}`] as Exp<ArrayType<'u32'>>;
      return decodeWeights(words, weights, row.mul(k).add(block), column, offsets, prefetched?.[line * own.length + i]);
    }),
  );
}

/** Gives some of the weights of a piece, in order. */
export type ValueReader = (piece: DecodedWeights, isWanted: (member: number) => boolean) => Shader<Real[]>;

/** The whole workgroup must reach this. CUDA keeps subnormals, and picks a byte out of a word in one instruction. */
export function* valueReader(plan: ProductPlan, isCuda: boolean): ShaderBlock<ValueReader> {
  const weights = weightsIn(plan);
  const quantsOf = yield* quantReader(weights, plan.invocations, isCuda ? 'bytes' : 'codes');
  function* valuesOf(subBlock: SubBlock, wanted: <A>(list: readonly A[]) => A[]): ShaderBlock<Real[]> {
    if (isCuda && blockLevels(weights) === undefined) return wanted(subBlock.bySubnormals);
    const { scale, offset } = subBlock;
    const own = yield* quantsOf(subBlock, wanted);
    return own.map((quant) => (offset === undefined ? quant.mul(scale as Real) : quant.fma(scale as Real, offset)));
  }
  return ({ subBlocks }, isWanted) =>
    Shader.gen(function* () {
      const values: [number, Real][] = [];
      for (const subBlock of subBlocks) {
        const wanted = <A>(list: readonly A[]): A[] => list.filter((_, i) => isWanted(subBlock.members[i] as number));
        values.push(...zipWith(wanted(subBlock.members), yield* valuesOf(subBlock, wanted), (...pair) => pair));
      }
      return values.sort(([a], [b]) => a - b).map(([, value]) => value);
    });
}

/**
 * Random kernels over the whole language: well typed, free of races, and sure to end. `genomes` shrinks, and
 * `grow` makes the same kernel and inputs from a genome every time.
 */
import fc from 'fast-check';
import type { BoundedDispatch } from '../../../interpreters/cpu/bounded.js';
import { placeAt } from '../../../src/passes/emitter.js';
import { addressing, builtin, composite, extremes, infinities, operator } from './arithmetic.js';
import {
  asyncCopy,
  exchange,
  exchangeInStorage,
  matrixProduct,
  subgroup,
  tally,
  tileProduct,
  uniformLoad,
} from './collective.js';
import { block, branch, call, choice, countedLoop, jump, loop, type Grow } from './control.js';
import * as memory from './memory.js';
import { tileLoads, tileStore } from './pipeline.js';
import { strayStore } from './stray.js';
import { mix, Writer, type Gene } from './writer.js';

export interface Genome {
  readonly seed: number;
  readonly genes: readonly Gene[];
}

/** A kernel with a grid and the contents of its bindings. */
export interface Case extends Pick<BoundedDispatch, 'kernel' | 'workgroups' | 'bindings'> {
  /** Its result depends on the size of a subgroup, which must be from 4 to 32. */
  readonly usesSubgroups: boolean;
}

type Piece = (w: Writer, inside: readonly Gene[], grow: Grow) => unknown;

const anywhere = () => true;
const nests = ({ context }: Writer) => context.depth < 3;
const acts = ({ context }: Writer) => !context.isPure;
const together = ({ context }: Writer) => context.isUniform;
const fillsSubgroups = (w: Writer) => w.usesSubgroups && w.invocations % 32 === 0;

/** Each with its weight, and where it may stand. */
const pieces: [Piece, number, (w: Writer) => boolean][] = [
  [operator, 22, anywhere],
  [addressing, 8, anywhere],
  [extremes, 2, anywhere],
  [infinities, 3, anywhere],
  [builtin, 2, anywhere],
  [composite, 3, anywhere],
  [memory.variable, 6, anywhere],
  [memory.constantMemory, 3, anywhere],
  [memory.bufferArray, 1, anywhere],
  [memory.guardedLoad, 2, anywhere],
  [memory.view, 2, anywhere],
  [memory.textureRead, 1, anywhere],
  [memory.record, 3, acts],
  [memory.wideStore, 1, acts],
  [memory.atomicAccess, 4, acts],
  [memory.textureWrite, 1, acts],
  [memory.debugging, 1, acts],
  [strayStore, 3, acts],
  [exchange, 3, together],
  [exchangeInStorage, 1, together],
  [tally, 1, together],
  [uniformLoad, 1, together],
  [asyncCopy, 2, together],
  [subgroup, 20, (w) => w.usesSubgroups && w.context.isConvergent && acts(w)],
  [matrixProduct, 4, (w) => fillsSubgroups(w) && together(w)],
  [tileProduct, 2, (w) => fillsSubgroups(w) && w.invocations <= 64 && together(w)],
  [tileLoads, 2, (w) => w.invocations >= 8 && together(w)],
  [tileStore, 1, (w) => w.invocations % 32 === 0 && together(w)],
  [branch, 6, nests],
  [choice, 2, nests],
  [countedLoop, 4, nests],
  [loop, 3, nests],
  [block, 1, nests],
  [call, 3, nests],
  [jump, 10, ({ context }) => context.jumps.length > 0 || context.leave !== undefined],
];

const growAll: Grow = (w, genes) => {
  for (const { seed, inside } of genes)
    w.rolling(seed, () => {
      const allowed = pieces.filter(([, , isAllowed]) => isAllowed(w));
      w.pick(allowed.flatMap(([piece, weight]) => Array<Piece>(weight).fill(piece)))(w, inside, growAll);
    });
};

export function grow({ seed, genes }: Genome): Case {
  const pick = <const A>(salt: number, items: readonly A[]) => items[mix(seed, salt) % items.length]!;
  const usesSubgroups = pick(1, [true, false, false]);
  const workgroup = usesSubgroups
    ? pick(2, [
        [32, 1, 1],
        [64, 1, 1],
        [32, 1, 1],
        [64, 1, 1],
        [96, 1, 1],
        [32, 2, 1],
        [16, 2, 2],
        [8, 4, 1],
        [4, 4, 4],
        [3, 5, 3],
        [6, 1, 1],
        [45, 1, 1],
      ])
    : pick(2, [
        [1, 1, 1],
        [5, 1, 1],
        [8, 1, 1],
        [4, 3, 1],
        [2, 3, 2],
        [33, 1, 1],
      ]);
  const workgroups = pick(3, [
    [1, 1, 1],
    [2, 1, 1],
    [1, 2, 1],
  ]);
  const shell = { name: 'random', workgroup, globals: [], functions: [], body: [] };
  const w = new Writer(shell, seed, workgroups, usesSubgroups);
  const digest = placeAt(w.global({ space: 'private', type: 'u32', label: 'digest' }));
  const finish = () => w.store(placeAt(w.digests(), w.own()), w.load(digest));
  const leave = () => (finish(), w.effect({ kind: 'return' }));
  const body = w.block(() => {
    w.context = {
      pool: [],
      digest,
      isUniform: true,
      isConvergent: true,
      isPure: false,
      jumps: [],
      jumpsUniformly: false,
      depth: 0,
    };
    // Invocations may leave early only once nothing needs them all.
    const isLate = (gene: Gene) => mix(gene.seed, 0) % 6 === 0;
    growAll(
      w,
      genes.filter((gene) => !isLate(gene)),
    );
    w.context = { ...w.context, isUniform: false, isConvergent: false, leave };
    growAll(w, genes.filter(isLate));
    finish();
  });
  const kernel = { ...shell, globals: w.globals, functions: w.functions, body };
  return { kernel, workgroups, bindings: w.resources, usesSubgroups };
}

const seeds = fc.noBias(fc.noShrink(fc.nat()));

const genesOf = (...lengths: number[]): fc.Arbitrary<Gene[]> =>
  lengths.length === 0
    ? fc.constant([])
    : fc.array(fc.record({ seed: seeds, inside: genesOf(...lengths.slice(1)) }, { noNullPrototype: true }), {
        maxLength: lengths[0],
        size: 'max',
      });

export const genomes: fc.Arbitrary<Genome> = fc.noBias(
  fc.record({ seed: seeds, genes: genesOf(14, 5, 3, 2) }, { noNullPrototype: true }),
);

/** The kernels alone. They shrink as their genomes do. */
export const kernels = genomes.map((genome) => grow(genome).kernel);

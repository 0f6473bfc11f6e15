/**
 * A loop whose steps compute on tiles. The kernel says which tiles a step needs, and the pipeline owns their stages, with every
 * commit, wait and barrier. Copies are `tileLoad` statements, which each back end starts early in its own best way.
 */
import { callback, defer, each, mapResult, pure } from '../../free/free.js';
import { type Callee, misuse } from '../../free/trace.js';
import type { ArrayType, Float } from '../../types/type.js';
import type { Bundle } from '../expressions/bundle.js';
import type { Exp } from '../expressions/exp-types.js';
import { isExp, memoryOf } from '../expressions/exp.js';
import { effectValue, located, type Shader, type ShaderBlock } from '../program.js';
import { siteOf } from '../site.js';
import { slipInPass } from '../slips/bodies.js';
import { optionsOf } from '../slips/options.js';
import { watching } from '../slips/watch.js';
import { fold, when } from '../statements/control.js';
import { barrier, type Labelled } from '../statements/memory.js';
import { pieceOf } from './piece.js';
import { type Count, type MatrixView, Tile, type TileCorner, word } from './tile.js';
import { expectAccess } from './transfer.js';

type Step = Exp<'u32'>;

/** The steps of a pipeline: from `from` (0), while below `to`. A bare count is `to`. */
export type PipelineSteps =
  | Count
  | ({
      readonly from?: Count;
      readonly to: Count;
      /** A hint for Hopper: warpgroups take turns at a step's first products, so that one multiplies while another does the rest. */
      readonly turns?: boolean;
    } & Labelled);

/** An operand that the kernel's own code brings into workgroup memory, such as weights that it decodes. */
export interface Prefetch<L, T> {
  /** Copies in workgroup memory. With 1, a step takes a second barrier. A product that overlaps needs 3. */
  readonly stages: number;
  /** Starts a step's loads, with `define`. It runs during the step before. */
  load(step: Step): ShaderBlock<L>;
  /** Writes what was loaded to a stage. It runs after the body of the step before. */
  store(loaded: L, stage: Step): ShaderBlock<unknown>;
  /** What the body gets for a stage. */
  view(stage: Step): T;
}

/** Something that each step of a pipeline needs, and that its body gets as a `T`. `copied` and `prefetched` make them. */
export class PipelineOperand<T> {
  /** @internal */
  constructor(
    /** @internal */
    readonly at: (step: Step, turns: boolean) => Shader<T>,
    /** @internal */
    readonly prefetch?: Prefetch<unknown, T>,
    /** @internal The tile that it is copied to. */
    readonly tile?: Tile,
  ) {}

  /** Only for the TypeScript compiler: never present. */
  declare readonly _value?: T;
}

function load<S extends Float>(
  callee: Callee,
  tile: Tile<S>,
  matrix: MatrixView<Exp<ArrayType<S>>>,
  corner: TileCorner,
  turns: boolean,
): Shader<Tile<S>> {
  if (!(tile instanceof Tile)) throw misuse(callee, 'Expected a tile from workgroupTile().');
  if (tile.isTransposed)
    throw misuse(callee, 'A transposed tile cannot be filled. Give the tile itself, and transpose what you get.');
  expectAccess(callee, matrix, corner, 1);
  const { array, layout, rows, columns } = tile.memory;
  const start = effectValue<'u32'>({
    kind: 'tileLoad',
    type: 'u32',
    to: array.address.place,
    ...pieceOf(memoryOf(matrix.data), matrix, corner, { rows, columns }),
    // Only a swizzled tile has no padding.
    pitch: layout.length === rows * columns ? undefined : layout.pitch,
    turns: turns ? true : undefined,
  });
  return mapResult(start, (index) => new Tile(tile.memory, index));
}

/** Copies a piece of a read-only matrix into a tile, with zeros past its edges. The tile that it gives lasts to the end of the block. */
export const staged = <S extends Float>(
  tile: Tile<S>,
  matrix: MatrixView<Exp<ArrayType<NoInfer<S>>>>,
  corner: TileCorner,
): Shader<Tile<S>> => located(siteOf(staged), load(staged, tile, matrix, corner, false));

/** For each step, the piece of a read-only matrix at that corner, with zeros past its edges, in one of the tile's stages. */
export function copied<S extends Float>(
  tile: Tile<S>,
  matrix: MatrixView<Exp<ArrayType<NoInfer<S>>>>,
  cornerAt: (step: Step) => TileCorner,
): PipelineOperand<Tile<S>> {
  const at = siteOf(copied);
  if (typeof cornerAt !== 'function') throw misuse(copied, "Expected a function from a step to its tile's corner.");
  const take = (step: Step, turns: boolean): Shader<Tile<S>> =>
    located(at, load(copied, tile, matrix, cornerAt(step), turns));
  return new PipelineOperand(take, undefined, tile as Tile<Float>);
}

/** An operand that passes through registers: loaded a step early, and stored while no one reads its stage. */
export function prefetched<L, T>(prefetch: Prefetch<L, T>): PipelineOperand<T> {
  const { stages } = optionsOf(prefetch, siteOf(prefetched), ['stages', 'load', 'store', 'view']);
  if (!Number.isInteger(stages) || stages < 1)
    throw misuse(prefetched, `stages must be a whole number from 1; got ${stages}.`);
  return new PipelineOperand((step) => pure(prefetch.view(step.rem(stages))), prefetch);
}

/** What a pipeline's body gets for each of its operands. */
export type StepTiles<O> = { readonly [K in keyof O]: O[K] extends PipelineOperand<infer T> ? T : never };

/**
 * A counted loop that carries values, as `fold` does, and gives each step its operands' tiles, which last for that step. The
 * whole workgroup must reach it. Later steps' tiles are on their way while `body` runs.
 */
export function pipeline<O extends Readonly<Record<string, PipelineOperand<unknown>>>, B extends Bundle>(
  steps: PipelineSteps,
  operands: O,
  initial: B,
  body: (carried: B, tiles: StepTiles<O>, step: Step) => NoInfer<ShaderBlock<B>>,
): Shader<B> {
  const at = siteOf(pipeline);
  const given =
    typeof steps === 'number' || isExp(steps) ? { to: steps } : optionsOf(steps, at, ['from', 'to', 'turns', 'label']);
  const [from, to, turns] = [word(given.from ?? 0), word(given.to), given.turns === true];
  const entries = Object.entries(operands);
  const stray = entries.find(([, operand]) => !(operand instanceof PipelineOperand));
  if (stray !== undefined) throw misuse(pipeline, `The operand ${stray[0]} must come from copied() or prefetched().`);
  for (const [name, { tile }] of entries) {
    const [first = name] = entries.find(([, other]) => tile !== undefined && other.tile?.memory === tile.memory) ?? [];
    if (first !== name)
      throw misuse(
        pipeline,
        `The operands ${first} and ${name} are copied to one tile. Give each a workgroupTile() of its own.`,
      );
  }
  if (typeof body !== 'function')
    throw misuse(
      pipeline,
      'A pipeline takes its steps, its operands, the values to carry, and its body as a function.',
    );
  watching()?.hint(slipInPass(body), at);
  const prefetches = entries.flatMap(([, { prefetch }]) => prefetch ?? []);
  const loadAll = (step: Step): Shader<unknown[]> => each(prefetches, (prefetch) => prefetch.load(step));
  const storeAll = (loaded: readonly unknown[], step: Step): Shader<unknown> =>
    each(prefetches, (prefetch, i) => prefetch.store(loaded[i], step.rem(prefetch.stages)));

  function* pass(carried: B, step: Step): Generator<Shader<unknown>, B> {
    const taken = yield* each(entries, ([name, operand]) =>
      mapResult(operand.at(step, turns), (tile) => [name, tile] as const),
    );
    const computed = callback(() => body(carried, Object.fromEntries(taken) as StepTiles<O>, step), body) as Shader<B>;
    if (prefetches.length === 0) return yield* computed;
    yield* barrier();
    // The last step loads its own again: a compiler would move the loads down into a branch round the stores.
    const loaded = yield* loadAll(step.add(1).min(to.sub(1)));
    const next = yield* computed;
    if (prefetches.some(({ stages }) => stages === 1)) yield* barrier();
    yield* storeAll(loaded, step.add(1));
    return next;
  }

  const program = defer(function* () {
    if (prefetches.length > 0) {
      yield* barrier();
      yield* when(from.lt(to), function* () {
        yield* storeAll(yield* loadAll(from), from);
      });
    }
    return yield* fold({ from, to, label: given.label ?? 'step' }, initial, pass);
  });
  return located(at, program);
}

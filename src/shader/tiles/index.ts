/** Matrix products over a whole workgroup, written once and run on whatever matrix hardware the device has. */
import { defer } from '../../free/free.js';
import type { Abilities } from '../../ir/abilities.js';
import { invocationsOf } from '../../ir/kernel.js';
import { bandRows, warpSize } from '../../ir/operations/tiles.js';
import { layoutOf, roundUp } from '../../types/layout.js';
import type { Float } from '../../types/type.js';
import { type Labelled, workgroupMemory } from '../statements/memory.js';
import { located, type Shader, workgroupSize } from '../program.js';
import { siteOf } from '../site.js';
import { Accumulator } from './accumulator.js';
import { fragmentLanes, fragments } from './fragments.js';
import { plain } from './plain.js';
import { products } from './products.js';
import type { Strategy, SumOptions } from './strategy.js';
import { arrayOf, type Sides, Tile } from './tile.js';

/** How a kernel multiplies tiles of `S`. It is plain data, and only `tileMethod` makes one. */
export interface TileMethod<S extends Float = Float> {
  readonly element: S;
  /** `products` and `fragments` use matrix hardware. The union is open. */
  readonly kind: 'plain' | 'products' | 'fragments';
  /** With matrix hardware, `sharers` invocations hold each row of an accumulator, and take its columns in turns of `run`. */
  readonly held?: { readonly run: number; readonly sharers: number };
  /** @internal The size of a subgroup, for fragments. */
  readonly lanes?: number;
}

/** The fastest way for a device to multiply tiles of that element type. */
export function tileMethod<const S extends Float>(abilities: Abilities, element: S): TileMethod<S> {
  if (element !== 'f32' && abilities.tileInvocations !== undefined)
    return { element, kind: 'products', held: { run: 2, sharers: 4 } };
  const lanes = element === 'f16' ? fragmentLanes(abilities) : undefined;
  if (lanes === undefined) return { element, kind: 'plain' };
  return { element, kind: 'fragments', held: { run: 4, sharers: 2 }, lanes };
}

const strategyOf = ({ kind, lanes }: TileMethod): Strategy =>
  kind === 'products' ? products : lanes === undefined ? plain : fragments(lanes);

/** A tile's sides, and how many copies it has: with more than one, some can be filled while another is multiplied. */
export interface TileOptions extends Sides, Labelled {
  readonly stages?: number;
  /**
   * Lays padded stages side by side, so that they share their padding and a row of all of them is stored with no bank
   * conflict. It is for tiles that you fill yourself: a pipeline then uses only the first.
   */
  readonly interleaved?: boolean;
}

/** The layout of a stage, the array of all stages, and how far apart those start. */
function storageOf<S extends Float>(method: TileMethod<S>, { rows, columns, stages = 1, interleaved }: TileOptions) {
  const abreast = interleaved === true && method.kind !== 'products' ? stages : 1;
  const layout = strategyOf(method).layout({ rows, columns: abreast * columns }, method.element);
  return {
    layout,
    type: arrayOf(method.element, layout, stages / abreast),
    stageStride: abreast > 1 ? columns : layout.length,
  };
}

const invocationsFor = (what: string, { rows, columns }: Sides): Shader<number> =>
  defer(function* () {
    const invocations = invocationsOf({ workgroup: yield* workgroupSize });
    if (invocations % warpSize !== 0)
      throw new TypeError(`${what} needs a workgroup of a multiple of ${warpSize} invocations; got ${invocations}.`);
    if (![rows, columns].every((side) => side > 0 && side % 16 === 0))
      throw new TypeError(`${what} needs sides that are multiples of 16; got ${rows} by ${columns}.`);
    return invocations;
  });

/** The bytes of workgroup memory that a tile takes. */
export const tileBytes = (method: TileMethod, options: TileOptions): number =>
  roundUp(layoutOf(storageOf(method, options).type).size, 16);

/**
 * The most bytes of workgroup memory that an accumulator's blocks pass through. Those with as many rows share them. On the
 * `plain` method, each block that is made a left factor takes a tile as well.
 */
export const accumulatorBytes = (method: TileMethod, options: Sides & SumOptions, invocations: number): number =>
  strategyOf(method).scratchBytes(options, invocations, options);

/** Declares a tile in workgroup memory. It starts with no contents. */
export function workgroupTile<S extends Float>(method: TileMethod<S>, options: TileOptions): Shader<Tile<S>> {
  const { rows, columns, stages = 1, label } = options;
  const program = defer(function* () {
    const [{ element }, sides] = [method, { rows, columns }];
    const invocations = yield* invocationsFor('A tile', sides);
    const { layout, type, stageStride } = storageOf(method, options);
    const array = yield* workgroupMemory(type, { label, uninitialized: true });
    return new Tile({ ...sides, element, array, layout, stages, stageStride, invocations });
  });
  return located(siteOf(workgroupTile), program);
}

/** Distributes a matrix of sums over the workgroup. Its rows are a multiple of half the number of invocations. */
export function accumulator(
  method: TileMethod,
  { rows, columns, exchange, paired, coalesced }: Sides & SumOptions,
): Shader<Accumulator> {
  const program = defer(function* () {
    const sides = { rows, columns };
    const invocations = yield* invocationsFor('An accumulator', sides);
    const least = (invocations / warpSize) * bandRows;
    if (rows % least !== 0)
      throw new TypeError(
        `An accumulator over ${invocations} invocations needs a multiple of ${least} rows; got ${rows}.`,
      );
    if (exchange !== undefined && !(exchange > 0 && exchange % 16 === 0))
      throw new TypeError(`An accumulator exchanges a multiple of 16 columns at a time; got ${exchange}.`);
    return new Accumulator(sides, yield* strategyOf(method).sums(sides, invocations, { exchange, paired, coalesced }));
  });
  return located(siteOf(accumulator), program);
}

/**
 * Prefix scans. Everywhere, one pass folds each tile, those totals are scanned in the same way, and a second pass scans
 * each tile from its carry. With few tiles, each folds the earlier totals itself, which saves the scan between the two. Where a workgroup may wait for another, one pass can do it all, and reads the input once.
 */
import {
  type Abilities,
  array,
  type ArrayType,
  atomic,
  type Device,
  type Exp,
  type Family,
  family,
  familyCall,
  Gpu,
  type GpuBlock,
  inout,
  input,
  kernel,
  type Kernel,
  memoised,
  output,
  type Ref,
  Shader,
  type ShaderBlock,
  type Type,
  u32,
  uniform,
  workgroupId,
} from '../index.js';
import { withScanRule } from './collective/gradient.js';
import { lookBack, postsLength, takeTicket } from './collective/look-back.js';
import { type ElementMap, type Fold, foldOf, type Operator, overResults } from './collective/operator.js';
import { sampleNames, samples } from './collective/samples.js';
import { type Teams, teamShape } from './collective/teams.js';
import {
  type PrimitiveTiling,
  Tile,
  tileFault,
  tileLength,
  tileShape,
  type TileShape,
  tileShortlist,
  tileTilings,
} from './collective/tile.js';
import type { Counted, DeviceArray, Operands } from './common/arguments.js';
import { plus, times } from './common/packet.js';
import { tileTotals } from './reduce.js';

/** With `singlePass`, workgroups wait for each other, and the rounding of floats can differ from run to run. */
export interface ScanTiling extends PrimitiveTiling {
  readonly singlePass: boolean;
}

interface Pass {
  readonly fold: Fold;
  readonly shape: TileShape;
  readonly exclusive: boolean;
  /** Where a tile gets the fold of those before it. */
  readonly carry: 'none' | 'buffer' | 'totals' | 'look-back';
}

/** How many tiles' totals each invocation can fold for `foldBefore`. */
const totalsEach = 4;

/** The fold of the first `count` totals, by the whole workgroup. */
function* foldBefore(fold: Fold, teams: Teams, totals: Exp<ArrayType>, count: Exp<'u32'>): ShaderBlock<Exp> {
  const own = times(totalsEach, (k) => {
    const index = plus(teams.rank.mul(totalsEach), k);
    return index.lt(count).select(totals.at(index.min(count)), fold.empty());
  }).reduce((a, b) => fold.combine(a, b));
  return (yield* teams.across(fold, yield* teams.scan(fold, own))).all;
}

const scanTiles = /* @__PURE__ */ memoised(({ fold, shape, exclusive, carry }: Pass): Kernel => {
  const waitsOnWorkgroups = carry === 'look-back';
  const carries = waitsOnWorkgroups ? inout(array(atomic(u32))) : input(array(fold.type));
  const bindings = {
    length: uniform(u32),
    x: input(array(fold.element)),
    y: output(array(fold.type)),
    ...(carry === 'none' ? {} : { carries }),
  };
  return kernel(
    { name: 'scan_tiles', workgroup: [shape.invocations], bindings, waitsOnWorkgroups },
    function* (handles) {
      const source: unknown = Reflect.get(handles, 'carries');
      const posts = source as Ref<ArrayType<'atomic<u32>'>>;
      const position = waitsOnWorkgroups ? yield* takeTicket(posts) : workgroupId.x;
      const tile = new Tile(shape, position, handles.length);
      const values = tile.lift(fold, yield* tile.load(handles.x));
      const earlier =
        carry === 'totals'
          ? yield* foldBefore(fold, tile.teams, source as Exp<ArrayType>, position)
          : carry === 'buffer'
            ? (source as Exp<ArrayType>).at(position)
            : fold.empty();
      const carryInto = (total: Exp): ShaderBlock<Exp> =>
        waitsOnWorkgroups ? lookBack(fold, tile.teams, posts, position, total) : Shader.of(earlier);
      yield* tile.store(handles.y, yield* tile.scan(fold, values, exclusive, carryInto));
    },
  );
});

/** The fold of each tile of `x`. */
function* totalsOf(
  device: Device,
  x: DeviceArray,
  length: number,
  fold: Fold,
  shape: TileShape,
): GpuBlock<DeviceArray> {
  const workgroups = Math.ceil(length / tileLength(shape));
  const y = yield* device.scratch(array(fold.type), workgroups, { label: 'tile totals' });
  yield* device.dispatch(tileTotals({ fold, indexOnly: false }, shape, true), { length, x, y }, { workgroups });
  return y;
}

/** For each tile of `x`, the fold of the tiles before it. */
export function* carriesOf(
  device: Device,
  x: DeviceArray,
  length: number,
  fold: Fold,
  tiling: PrimitiveTiling,
): GpuBlock<DeviceArray> {
  const totals = yield* totalsOf(device, x, length, fold, tileShape(device.abilities, tiling, fold.element));
  const carries = yield* device.scratch(array(fold.type), totals.length, { label: 'carries' });
  const inPasses = { ...tiling, singlePass: false };
  yield* scanPasses(device, { x: totals, y: carries }, totals.length, overResults(fold), true, inPasses);
  return carries;
}

export function* scanPasses(
  device: Device,
  { x, y }: Operands,
  length: number,
  fold: Fold,
  exclusive: boolean,
  tiling: ScanTiling,
): GpuBlock<void> {
  const shape = tileShape(device.abilities, tiling, fold.element);
  const workgroups = Math.ceil(length / tileLength(shape));
  const run = (carry: Pass['carry'], more: object = {}): Gpu<void> =>
    device.dispatch(scanTiles({ fold, shape, exclusive, carry }), { length, x, y, ...more }, { workgroups });
  if (workgroups === 1) yield* run('none');
  else if (workgroups === 0) return;
  else if (tiling.singlePass)
    yield* run('look-back', {
      carries: yield* device.zeros(array(u32), postsLength(workgroups), { label: 'tile states' }),
    });
  else if (workgroups <= totalsEach * shape.invocations)
    yield* run('totals', { carries: yield* totalsOf(device, x, length, fold, shape) });
  else yield* run('buffer', { carries: yield* carriesOf(device, x, length, fold, tiling) });
}

const scanned: typeof scanPasses = (device, buffers, length, fold, exclusive, tiling) =>
  withScanRule(device, buffers, fold, length, (operands, own, isPlain) =>
    scanPasses(device, operands, length, own, exclusive, isPlain ? { ...tiling, singlePass: false } : tiling),
  );

const isWord = (type: Type): boolean => type === 'f32' || type === 'i32' || type === 'u32';

function singlePassFault(
  isOverWords: boolean,
  { invocations }: PrimitiveTiling,
  abilities: Abilities,
): string | undefined {
  if (!abilities.forwardProgress) return 'a single pass needs a device on which workgroups may wait for each other';
  if (!teamShape(abilities, invocations).whole) return 'a single pass needs whole subgroups of one size, at most 32';
  return isOverWords ? undefined : 'a single pass needs results of type f32, i32 or u32';
}

const scanFamily = /* @__PURE__ */ family({
  name: 'scan',
  shape: { length: { max: 2 ** 30 }, operator: sampleNames, exclusive: [false, true] },
  tiling: { ...tileTilings, singlePass: [false, true] },
  buffers: ({ length, operator }) => ({
    x: { input: array(samples[operator].element), length },
    y: { output: array(samples[operator].type), length },
  }),
  program: (device, { x, y }, { length, operator, exclusive }, tiling) =>
    scanned(device, { x, y }, length, samples[operator].fold(), exclusive, tiling),
  specification(math, { x }, { length, operator, exclusive }) {
    const { identity, step } = samples[operator];
    const totals = [identity];
    for (let i = 0; i < length; i++) totals.push(step(math, totals[i], (x as ArrayLike<unknown>)[i], i));
    return { y: (index: number) => totals[exclusive ? index : index + 1] };
  },
  impossible: ({ operator }, tiling, abilities) =>
    tileFault(tiling, abilities) ??
    (tiling.singlePass ? singlePassFault(isWord(samples[operator].type), tiling, abilities) : undefined),
  shortlist: ({ length }, abilities) => [
    // Below this length the second reading comes from the cache, and waiting gains nothing.
    ...(abilities.software || length < 2 ** 22 ? [] : [{ invocations: 512, rounds: 8, singlePass: true }]),
    // A short array is bound by the time that one tile takes.
    ...(abilities.software || length > 2 ** 18 ? [] : [{ invocations: 256, rounds: 1, singlePass: false }]),
    ...tileShortlist(abilities).map((tiling) => ({ ...tiling, singlePass: false })),
  ],
  tiles: (_, { invocations, rounds }) => ({ length: [invocations * rounds, 4 * invocations * rounds] }),
  typical: ({ software }) => ({ length: software ? 2 ** 18 : 2 ** 26, operator: 'add' as const, exclusive: false }),
});

/** What `scan` folds with. */
export interface ScanOptions<E extends Type, T extends Type> extends Counted {
  /** `add` by default. */
  readonly operator?: Operator<T>;
  /** Applied to each element, with its index, as it is loaded. */
  readonly map?: ElementMap<E, T>;
  /** Leaves each element out of its own result, so that the first is the identity. */
  readonly exclusive?: boolean;
  /** Whatever it leaves out is picked for the length and the device. */
  readonly tiling?: Partial<ScanTiling> | undefined;
}

/** Writes to each `y[i]` the fold of `x[0]` to `x[i]`. */
export const scan: {
  <E extends Type, T extends Type>(
    device: Device,
    buffers: { readonly x: DeviceArray<E>; readonly y: DeviceArray<T> },
    options?: NoInfer<ScanOptions<E, T>>,
  ): Gpu<void>;
  readonly family: Family;
} = /* @__PURE__ */ familyCall(scanFamily, {
  options: ['operator', 'map', 'exclusive', 'length'],
  generic: ['x', 'y'],
  plan({ x, y }: Operands, options: ScanOptions<Type, Type>) {
    const { length = x.length, exclusive = false } = options;
    const fold = foldOf(x.type.element, y.type.element, options.operator, options.map);
    return {
      shape: { length, exclusive, operator: isWord(fold.type) ? 'add' : 'composition' } as const,
      program: (device, _buffers, _shape, tiling) => scanned(device, { x, y }, length, fold, exclusive, tiling),
    };
  },
}) as never;

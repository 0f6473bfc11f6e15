/**
 * Reductions along one axis of an array, in order. Each pass folds pieces of the axis into a shorter one, until it has
 * length 1. A long last axis is folded a tile to a workgroup; any other by invocations that each walk along a piece.
 */
import {
  array,
  type Device,
  type Exp,
  family,
  type Family,
  familyCall,
  type Float,
  fold as foldRange,
  globalId,
  Gpu,
  type GpuBlock,
  input,
  kernel,
  localIndex,
  make,
  memoised,
  output,
  struct,
  type Type,
  u32,
  uniform,
  vec,
  when,
  withRule,
  workgroupCount,
  workgroupId,
} from '../index.js';
import { type Axes, withReduceRule } from './collective/gradient.js';
import { type ElementMap, type Fold, foldOf, type Operator, overResults } from './collective/operator.js';
import { sampleNames, samples } from './collective/samples.js';
import { type Tiled, tiledAlongLength } from './collective/strided.js';
import { type PrimitiveTiling, Tile, tileLength, tileShape, type TileShape } from './collective/tile.js';
import {
  type Counted,
  demandCounts,
  type DeviceArray,
  elementAmong,
  type Operands,
  refuse,
} from './common/arguments.js';
import { orderedBits } from './sort/keys.js';

/** `indexOnly` keeps just the second component of each result. */
interface Pass {
  readonly fold: Fold;
  readonly indexOnly: boolean;
}

const resultType = ({ fold, indexOnly }: Pass): Type => (indexOnly ? u32 : fold.type);
const resultOf = ({ indexOnly }: Pass, total: Exp): Exp => (indexOnly ? (total as Exp<'vec2<u32>'>).y : total);

/** One result for each tile of each row. */
export const tileTotals = /* @__PURE__ */ memoised((pass: Pass, shape: TileShape, aligned: boolean) => {
  const { fold } = pass;
  const bindings = { length: uniform(u32), x: input(array(fold.element)), y: output(array(resultType(pass))) };
  return kernel({ name: 'reduce_tiles', workgroup: [shape.invocations], bindings }, function* ({ length, x, y }) {
    const tile = new Tile(shape, workgroupId.x, length);
    const elements = yield* tile.load(x.offset(workgroupId.y.mul(length)), aligned);
    const total = yield* tile.reduce(fold, tile.lift(fold, elements));
    yield* when(
      localIndex.eq(0),
      y.at(workgroupId.y.mul(workgroupCount.x).add(workgroupId.x)).store(resultOf(pass, total)),
    );
  });
});

/** One result for each piece of each line along the axis. */
const pieceTotals = /* @__PURE__ */ memoised((pass: Pass, invocations: number) => {
  const { fold } = pass;
  const sizes = uniform(struct({ results: u32, length: u32, inner: u32, piece: u32, pieces: u32 }));
  const bindings = { sizes, x: input(array(fold.element)), y: output(array(resultType(pass))) };
  return kernel({ name: 'reduce_pieces', workgroup: [invocations], bindings }, ({ sizes, x, y }) =>
    when(globalId.x.lt(sizes.results), function* () {
      const { length, inner, piece, pieces } = sizes;
      const position = globalId.x.div(inner);
      const line = x.offset(position.div(pieces).mul(length).mul(inner).add(globalId.x.rem(inner)));
      const from = position.rem(pieces).mul(piece);
      const total = yield* foldRange({ from, to: from.add(piece).min(length) }, fold.empty(), (sum, index) =>
        fold.combine(sum, fold.lift(line.at(index.mul(inner)), index)),
      );
      yield* y.at(globalId.x).store(resultOf(pass, total));
    }),
  );
});

/** How many invocations keep a large GPU busy. */
const plenty = 2 ** 18;

function* passes(device: Device, { x, y }: Operands, last: Pass, axes: Axes, tiling: PrimitiveTiling): GpuBlock<void> {
  const { outer, length, inner } = axes;
  const { fold } = last;
  if (outer * inner === 0) return;
  const full = tileShape(device.abilities, tiling, fold.element);
  // A short row is walked by one invocation, unless it is the only row: then nothing hides the latency of its loads.
  const isTiled = inner === 1 && length > Math.min(outer === 1 ? 4 : 32, tiling.invocations);
  // Many short rows get a smaller tile, or most of it would be idle.
  const needed = 2 ** Math.ceil(Math.log2(length / full.packet));
  const invocations = Math.min(tiling.invocations, Math.max(32, needed / tiling.rounds));
  const rounds = Math.max(1, Math.min(tiling.rounds, needed / invocations));
  const shape =
    outer > 1
      ? tileShape(device.abilities, { invocations: 2 ** Math.ceil(Math.log2(invocations)), rounds }, fold.element)
      : full;
  const piece = isTiled ? tileLength(shape) : Math.max(8 * tiling.rounds, Math.ceil((outer * inner * length) / plenty));
  const pieces = Math.max(1, Math.ceil(length / piece));
  const results = outer * pieces * inner;
  const target = pieces === 1 ? y : yield* device.scratch(array(fold.type), results, { label: 'partial results' });
  const pass = pieces === 1 ? last : { fold, indexOnly: false };
  if (isTiled) {
    const byTiles = tileTotals(pass, shape, outer === 1 || length % 4 === 0);
    yield* device.dispatch(byTiles, { length, x, y: target }, { workgroups: [pieces, outer] });
  } else {
    const sizes = { results, length, inner, piece, pieces };
    yield* device.dispatch(pieceTotals(pass, tiling.invocations), { sizes, x, y: target }, { invocations: results });
  }
  const next = { ...last, fold: overResults(fold) };
  if (pieces > 1) yield* passes(device, { x: target, y }, next, { outer, length: pieces, inner }, tiling);
}

const reduced = (device: Device, { x, y }: Operands, fold: Fold, axes: Axes, tiling: PrimitiveTiling): Gpu<void> =>
  withReduceRule(device, { x, y }, fold, axes, (own, each) =>
    passes(device, { x: own, y }, { fold: each, indexOnly: false }, axes, tiling),
  );

const common = {
  ...tiledAlongLength,
  tiles: (shape: unknown, tiling: PrimitiveTiling) => ({
    ...tiledAlongLength.tiles(shape, tiling),
    inner: tiling.invocations,
    outer: 2,
  }),
};

/** Most shapes that are drawn reduce the last axis, since that has a kernel of its own. */
const axisShapes = {
  outer: { max: 2 ** 24 },
  length: { max: 2 ** 30 },
  inner: { max: 2 ** 24 },
  axis: ['last', 'only', 'middle'],
} as const;

const alongAxis = <S extends Axes & { readonly axis: string }>(shape: S): S =>
  shape.axis === 'middle' ? shape : { ...shape, inner: 1, outer: shape.axis === 'only' ? 1 : shape.outer };

const typicalAxes = ({ software }: Device['abilities']) =>
  ({ outer: 1, length: software ? 2 ** 18 : 2 ** 26, inner: 1, axis: 'only' }) as const;

/** The elements along the axis that give one result. */
const lineOf = <A>(x: ArrayLike<A>, { length, inner }: Axes, result: number): A[] =>
  Array.from({ length }, (_, i) => x[(Math.floor(result / inner) * length + i) * inner + (result % inner)] as A);

const reduceFamily = /* @__PURE__ */ family({
  name: 'reduce',
  shape: { ...axisShapes, operator: sampleNames },
  ...common,
  buffers: ({ outer, length, inner, operator }) => ({
    x: { input: array(samples[operator].element), length: outer * length * inner },
    y: { output: array(samples[operator].type), length: outer * inner },
  }),
  adjust: alongAxis,
  program: (device, { x, y }, shape, tiling) =>
    reduced(device, { x, y }, samples[shape.operator].fold(), shape, tiling),
  specification(math, { x }, shape) {
    const { identity, step } = samples[shape.operator];
    const total = (result: number): unknown =>
      lineOf(x as ArrayLike<unknown>, shape, result).reduce((sum, value, i) => step(math, sum, value, i), identity);
    return { y: total };
  },
  typical: (abilities) => ({ ...typicalAxes(abilities), operator: 'add' as const }),
});

/** Which axis of an array is folded. */
export interface AxisOptions extends Counted, Tiled {
  /** The lengths of the axes, the last one fastest. By default there is one, of `length`. */
  readonly dimensions?: readonly number[];
  /** By default the last. A negative one counts from the end. */
  readonly axis?: number;
}

function axesOf(x: DeviceArray, options: AxisOptions): Axes & { readonly axis: 'middle' } {
  if (options.length !== undefined && options.dimensions !== undefined) refuse('give length or dimensions, not both');
  const { dimensions = [options.length ?? x.length], axis = -1 } = options;
  if (options.dimensions !== undefined)
    demandCounts(Object.fromEntries(dimensions.map((side, i) => [`dimensions[${i}]`, side])));
  const position = axis < 0 ? axis + dimensions.length : axis;
  const length = dimensions[position] ?? refuse(`there is no axis ${axis} among ${dimensions.length} dimensions`);
  const product = (sides: readonly number[]): number => sides.reduce((a, b) => a * b, 1);
  const [outer, inner] = [product(dimensions.slice(0, position)), product(dimensions.slice(position + 1))];
  return { outer, length, inner, axis: 'middle' };
}

/** What `reduce` folds with. */
export interface ReduceOptions<E extends Type, T extends Type> extends AxisOptions {
  /** `add` by default. */
  readonly operator?: Operator<T>;
  /** Applied to each element, with its index along the axis, as it is loaded. */
  readonly map?: ElementMap<E, T>;
}

/** Folds `x` along an axis into `y`, which has the other axes: for a whole array, `y[0]`. An empty axis gives the identity. */
export const reduce: {
  <E extends Type, T extends Type>(
    device: Device,
    buffers: { readonly x: DeviceArray<E>; readonly y: DeviceArray<T> },
    options?: NoInfer<ReduceOptions<E, T>>,
  ): Gpu<void>;
  readonly family: Family;
} = /* @__PURE__ */ familyCall(reduceFamily, {
  options: ['operator', 'map', 'dimensions', 'axis', 'length'],
  generic: ['x', 'y'],
  plan({ x, y }: Operands, options: ReduceOptions<Type, Type>) {
    const fold = foldOf(x.type.element, y.type.element, options.operator, options.map);
    return {
      shape: { ...axesOf(x, options), operator: 'add' as const },
      program: (device, _, axes, tiling) => reduced(device, { x, y }, fold, axes, tiling),
    };
  },
}) as never;

/** The greatest of pairs of an ordered key and an index; among equal keys, the lowest index. */
const greatest = /* @__PURE__ */ memoised((element: Float | 'i32' | 'u32'): Pass => {
  const pair = vec(2, u32);
  const keyOf = (value: Exp<'f32'>): Exp<'u32'> => {
    const type = element === 'i32' || element === 'u32' ? element : 'f32';
    const bits = value.to(type).bitcast(u32);
    // The two zeros are equal.
    return orderedBits(type === 'f32' ? bits.eq(2 ** 31).select(0, bits) : bits, type);
  };
  const combine = (a: Exp<typeof pair>, b: Exp<typeof pair>): Exp<typeof pair> =>
    b.x
      .gt(a.x)
      .or(b.x.eq(a.x).and(b.y.lt(a.y)))
      .select(b, a);
  const operator = { identity: make(pair, 0, 2 ** 32 - 1), combine, commutes: true };
  return {
    fold: foldOf(element as 'f32', pair, operator, (value, index) => make(pair, keyOf(value), index)),
    indexOnly: true,
  };
});

/** An index has no derivative, so differentiation need not look at the bits that the keys are made of. */
const indexed: typeof passes = (device, { x, y }, pass, axes, tiling) =>
  withRule(
    () => passes(device, { x, y }, pass, axes, tiling),
    () => ({ name: 'argmax', inputs: { x }, outputs: { y: y.slice(0, axes.outer * axes.inner) }, *reverse() {} }),
  );

const argmaxFamily = /* @__PURE__ */ family({
  name: 'argmax',
  shape: { ...axisShapes, element: ['f32', 'i32', 'u32'] },
  ...common,
  buffers: ({ outer, length, inner, element }) => ({
    // Few values, so that the greatest comes more than once.
    x: { input: array(element), length: outer * length * inner, range: element === 'u32' ? undefined : [-50, 20] },
    y: { output: array(u32), length: outer * inner },
  }),
  adjust: alongAxis,
  program: (device, { x, y }, shape, tiling) => indexed(device, { x, y }, greatest(shape.element), shape, tiling),
  specification: (_, { x }, shape) => ({
    y(result) {
      const line = lineOf(x as ArrayLike<number>, shape, result);
      return line.indexOf(line.reduce((a, b) => Math.max(a, b), -Infinity)) >>> 0;
    },
  }),
  typical: (abilities) => ({ ...typicalAxes(abilities), element: 'f32' as const }),
});

/** Writes to `y` the index, along an axis, of the first greatest element of `x`. An empty axis gives 2^32 - 1. */
export const argmax = /* @__PURE__ */ familyCall(argmaxFamily as unknown as Family, {
  options: ['dimensions', 'axis', 'length'],
  generic: ['x'],
  plan(
    { x, y }: { readonly x: DeviceArray<Float | 'i32' | 'u32'>; readonly y: DeviceArray<'u32'> },
    options: AxisOptions,
  ) {
    const [pass, axes] = [greatest(elementAmong('x', x, 'f32', 'f16', 'bf16', 'i32', 'u32')), axesOf(x, options)];
    return {
      shape: { ...axes, element: 'f32' },
      program: (device, _buffers, _shape, tiling) => indexed(device, { x, y }, pass, axes, tiling as never),
    };
  },
});

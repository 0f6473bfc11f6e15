/**
 * The register-tiled matmul. Each invocation keeps `tileM` by `tileN` sums in named values, and the workgroup walks
 * k one staged tile at a time, loading the next from the buffers while it multiplies this one. The ragged last tile
 * is peeled off first, so that the main loop needs no bounds checks.
 */
import { decodeWeights } from '../../formats/index.js';
import {
  array,
  type ArrayType,
  barrier,
  define,
  type Exp,
  f32,
  type Float,
  fold,
  input,
  kernel,
  localIndex,
  make,
  memoised,
  output,
  type Ref,
  Shader,
  struct,
  u32,
  uniform,
  unroll,
  vec,
  when,
  workgroupId,
} from '../../index.js';
import { componentsOf, type Index, packet, type Packet, packetType, plus, times } from '../common/packet.js';
import { biasBinding, type KeyedEpilogue, withBias } from './epilogue.js';
import { type Fetched, stagedTile, type TileSource } from './stage.js';
import type { MatmulPlan } from './tiling.js';

/** For each of an invocation's rows of `x`, its packets along m. */
type Sums = readonly (readonly Exp<Packet>[])[];
/** An invocation's packets of both tiles at one k. */
type Factors = { readonly w: readonly Exp<Packet>[]; readonly x: readonly Exp<Packet>[] };

/** Workgroup z takes `chunk` columns of one batch's k, and writes its sums `z * n` rows further on. */
export const matmulSizes = struct(
  { m: u32, k: u32, n: u32, batches: u32, xStride: u32, yStride: u32, chunk: u32 },
  { label: 'Sizes' },
);

/** Packets of halves are typed as those of f32: they are converted as they are loaded and stored. */
const packetOf = (element: Float, width: number): Packet =>
  (width === 1 ? element : vec(width as 4, element)) as Packet;

/** The element types of a plan's bindings. */
export const elementsOf = (plan: MatmulPlan): Record<'x' | 'y', Packet> & { w: Packet | 'u32' } => ({
  w: plan.weights === 'F32' ? packetOf(f32, plan.w.read) : u32,
  x: packetOf(plan.input, plan.x.read),
  y: packetOf(plan.output, plan.store),
});

const packetsOf =
  (buffer: Exp<ArrayType<Packet>>, run: number): TileSource['read'] =>
  (start, column) => {
    const load = buffer.at(start.div(run).add(column.div(run)));
    return { loads: [load], values: componentsOf(load.to(f32)) };
  };

/**
 * An invocation's place among the sums. 32 neighbours take 8 by 4 places in Z order, so that in both tiles pairs of
 * them read the same packet, which NVIDIA's workgroup memory serves at twice the rate.
 */
function placeOf({ groupM, groupN }: MatmulPlan): { m: Index; n: Index } {
  if (groupM % 8 !== 0 || groupN % 4 !== 0) return { m: localIndex.rem(groupM), n: localIndex.div(groupM) };
  const block = localIndex.shr(5);
  return {
    m: block
      .rem(groupM / 8)
      .mul(8)
      .add(localIndex.shr(1).and(7)),
    n: block
      .div(groupM / 8)
      .mul(4)
      .add(localIndex.shr(3).and(2))
      .add(localIndex.and(1)),
  };
}

/** Adds the outer product of the factors to the sums. */
const accumulate = (sums: Sums, { w, x }: Factors): Shader<Sums> => {
  const scalars = x.flatMap(componentsOf);
  return unroll([scalars.length, w.length], (j, i) =>
    define((w[i] as Exp<Packet>).fma(scalars[j] as Exp<'f32'>, sums[j]?.[i] as Exp<Packet>)),
  );
};

/** The same in serpentine order, so that each multiply-add reuses an operand register of the one before. */
const accumulateSerpentine = (sums: Sums, { w, x }: Factors): Shader<Sums> =>
  Shader.gen(function* () {
    const [weights, rows] = [w.flatMap(componentsOf), sums.map((row) => row.flatMap(componentsOf))];
    for (const [j, factor] of x.flatMap(componentsOf).entries()) {
      const [row, steps] = [rows[j] as Exp<'f32'>[], [...weights.entries()]];
      for (const [i, weight] of j % 2 === 0 ? steps : steps.reverse())
        row[i] = yield* define(weight.fma(factor, row[i] as Exp<'f32'>));
    }
    const width = weights.length / w.length;
    return rows.map((row) => w.map((_, i) => packet(row.slice(i * width, (i + 1) * width))));
  });

interface Target {
  readonly y: Ref<ArrayType<Packet>>;
  /** The invocation's first column and row, and the sizes that bound them. */
  readonly first: { readonly m: Index; readonly n: Index };
  readonly size: { readonly m: Index; readonly n: Index };
  readonly startOf: (row: Index) => Index;
  readonly finish: (sum: Exp<'f32'>, row: Index, column: Index) => Exp<'f32'>;
}

const storeSums = (
  { groupM, groupN, w, x, store, output: element }: MatmulPlan,
  sums: Sums,
  { y, first, size, startOf, finish }: Target,
): Shader<unknown> =>
  unroll(sums.length, (j) => {
    const row = plus(first.n, Math.floor(j / x.width) * groupN * x.width + (j % x.width));
    return when(row.lt(size.n), function* () {
      const start = yield* define(startOf(row));
      for (const [i, sum] of (sums[j] ?? []).entries()) {
        const values = componentsOf(sum);
        for (let part = 0; part < w.width; part += store) {
          const column = plus(first.m, i * groupM * w.width + part);
          const finished = values.slice(part, part + store).map((own, nth) => finish(own, row, plus(column, nth)));
          const value = packet(finished).to(element as 'f32');
          yield* when(column.lt(size.m), y.at(start.add(column).div(store)).store(value));
        }
      }
    });
  });

export const matmulKernel = memoised((plan: MatmulPlan, epilogue: KeyedEpilogue) => {
  const { groupM, groupN, tileM, tileN, weights, prefetch } = plan;
  const { columns: depth, stages } = plan.w;
  const invocations = groupM * groupN;
  const elements = elementsOf(plan);
  const bindings = {
    sizes: uniform(matmulSizes),
    w: input(array(elements.w)),
    x: input(array(elements.x)),
    y: output(array(elements.y)),
    ...biasBinding(plan.bias),
  };
  // Serpentine order is worth 3% to CUDA's largest tiles, and nothing to others, whose text it would only lengthen.
  const addProducts = prefetch && tileM * tileN >= 128 ? accumulateSerpentine : accumulate;
  // 64 sums fit in 128 registers, which leaves room for 512 invocations on a multiprocessor.
  const hints = { minWorkgroups: tileM * tileN <= 64 ? Math.min(8, Math.max(1, Math.floor(512 / invocations))) : 1 };

  return kernel({ name: 'matmul', workgroup: [invocations], bindings, hints }, function* ({ sizes, w, x, y, ...rest }) {
    const { m, k, n, xStride } = sizes;
    // A division would take the main loop's counter and strides out of NVIDIA's uniform registers.
    const batch = plan.batched ? workgroupId.z.rem(sizes.batches) : make(u32, 0);
    const part = plan.batched ? workgroupId.z.div(sizes.batches) : workgroupId.z;
    const corner = { m: workgroupId.x.mul(plan.w.rows), n: workgroupId.y.mul(plan.x.rows) };
    const place = placeOf(plan);
    const readWeights =
      weights === 'F32'
        ? packetsOf(w as Exp<ArrayType<Packet>>, plan.w.read)
        : (start: Index, column: Index) =>
            decodeWeights(w as Exp<ArrayType<'u32'>>, weights, start, column, plan.w.read);
    const wTile = yield* stagedTile(
      'wTile',
      plan.w,
      { start: batch.mul(m).mul(k), firstRow: corner.m, rows: m, stride: plan.w.transposed ? m : k, read: readWeights },
      invocations,
    );
    const xTile = yield* stagedTile(
      'xTile',
      plan.x,
      {
        start: batch.mul(plan.x.transposed ? k : n).mul(xStride),
        firstRow: corner.n,
        rows: n,
        stride: xStride,
        read: packetsOf(x, plan.x.read),
      },
      invocations,
    );

    const factorsAt = (stage: Index, step: Index | number): Shader<Factors> =>
      Shader.gen(function* () {
        return {
          w: yield* unroll(tileM / plan.w.width, (i) => wTile.load(stage, step, place.m, i * groupM)),
          x: yield* unroll(tileN / plan.x.width, (j) => xTile.load(stage, step, place.n, j * groupN)),
        };
      });
    const multiplyTile = (sums: Sums, stage: Index): Shader<Sums> =>
      fold(
        { to: depth, label: 'step' },
        sums,
        function* (before, step) {
          return yield* addProducts(before, yield* factorsAt(stage, step));
        },
        { label: 'sum' },
      );

    const start = yield* define(part.mul(sizes.chunk), { label: 'start' });
    const end = yield* define(start.add(sizes.chunk).min(k), { label: 'end' });
    const wholeTiles = yield* define(end.sub(start).sub(1).div(depth), { label: 'wholeTiles' });
    const firstStage = make(u32, 0);
    const lastColumn = start.add(wholeTiles.mul(depth));
    const first = [yield* wTile.fetch(lastColumn, end), yield* xTile.fetch(lastColumn, end)] as const;
    yield* wTile.store(firstStage, first[0]);
    yield* xTile.store(firstStage, first[1]);

    // Software pipelining: a compiler moves a load down to its use, but not into the next iteration, so `prefetch` loads one ahead.
    const early = { w: prefetch && weights === 'F32', x: prefetch && plan.input === 'f32' };
    function* fetchEarly(column: Index, limit?: Index): Generator<Shader<unknown>, Record<'w' | 'x', Fetched>> {
      return {
        w: early.w ? yield* wTile.fetch(column, limit) : [],
        x: early.x ? yield* xTile.fetch(column, limit) : [],
      };
    }
    const fetched = yield* fetchEarly(start, end);
    yield* barrier();

    const zeros: Sums = times(tileN, () => times(tileM / plan.w.width, () => make(packetType(plan.w.width))));
    const initial = { sums: zeros, fetched, ahead: plan.unroll ? yield* factorsAt(firstStage, 0) : { w: [], x: [] } };
    const last = yield* fold(
      { to: wholeTiles, label: 'tile' },
      initial,
      function* ({ sums, fetched, ahead }, tile) {
        const [stage, nextStage] = [tile.and(1), tile.and(1).xor(1)];
        const column = start.add(tile.mul(depth));
        const weightsNext = early.w ? fetched.w : yield* wTile.fetch(column);
        const xNext = early.x ? fetched.x : yield* xTile.fetch(column);
        const stageNext = Shader.gen(function* () {
          if (stages === 1) yield* barrier();
          yield* wTile.store(nextStage, weightsNext);
          yield* xTile.store(nextStage, xNext);
          fetched = yield* fetchEarly(start.add(tile.add(1).min(wholeTiles.sub(1)).mul(depth)));
          yield* barrier();
        });
        if (!plan.unroll) {
          sums = yield* multiplyTile(sums, stage);
          yield* stageNext;
        }
        for (let step = 1; plan.unroll && step <= depth; step++) {
          if (step === depth) yield* stageNext;
          const following = yield* factorsAt(step === depth ? nextStage : stage, step % depth);
          [sums, ahead] = [yield* addProducts(sums, ahead), following];
        }
        return { sums, fetched, ahead };
      },
      { label: 'carried' },
    );

    yield* storeSums(plan, yield* multiplyTile(last.sums, wholeTiles.and(1)), {
      y,
      first: { m: corner.m.add(place.m.mul(plan.w.width)), n: corner.n.add(place.n.mul(plan.x.width)) },
      size: { m, n },
      startOf: (row) => workgroupId.z.mul(n).add(row).mul(sizes.yStride),
      finish: (sum, row, column) => withBias(rest, epilogue)(sum, { batch, row, column }),
    });
  });
});

/**
 * Flash decoding: attention a query at a time, for when there are few queries or a head is too large for tiles. A query's keys are split
 * into parts. A team of lanes streams one part, for several heads that share it, and a second kernel merges the parts.
 */
import {
  type Abilities,
  array,
  type ArrayType,
  define,
  type Device,
  type DeviceBuffer,
  type Exp,
  f32,
  type Float,
  fold,
  globalId,
  type Gpu,
  input,
  kernel,
  laneId,
  make,
  memoised,
  output,
  type Ref,
  type Shader,
  subgroupId,
  subgroupReduce,
  subgroupSize,
  uniform,
  unroll,
  vec,
  when,
  workgroupId,
} from '../../index.js';
import { componentsOf, each, packetType, type PacketWidth, times, widthFor, zipWith } from '../common/packet.js';
import {
  type Features,
  featuresOf,
  HIDDEN,
  LEAST_TOTAL,
  logSumOf,
  MASKED,
  NO_SCORE,
  optionalBindings,
  sequenceOf,
  type SharedHandles,
  sizesOf,
  sizesType,
  unlessInvalid,
  withMask,
} from './masks.js';
import type { AttentionShape } from './shape.js';

/** Every subgroup is full in a workgroup of this size. */
const INVOCATIONS = 128;
/** The most values of queries that a lane holds, and as many sums. */
const MOST_HELD = 32;

export const partCounts = [1, 2, 4, 8, 16, 32, 64] as const;

interface Plan extends Features {
  readonly headSize: number;
  readonly element: Float;
  readonly width: PacketWidth;
  readonly lanes: number;
  readonly heads: number;
  readonly parts: number;
}

type Index = Exp<'u32'>;
type Real = Exp<'f32'>;
/** Packets are typed as scalars here: their arithmetic is the same at every width. */
type Packets = ArrayType<'f32'>;

const packetsOf = (element: Float, width: PacketWidth): Packets =>
  array(width === 1 ? element : vec(width, element)) as Packets;
const zeros = (width: PacketWidth): Real => make(packetType(width)) as Real;
const storeAs = (element: Float, place: Ref<'f32'>, value: Real): Shader<void> =>
  place.store(value.to(element as 'f32'));
const sumOf = (values: readonly Real[]): Real => values.reduce((a, b) => a.add(b));
const normalised = (sum: Real, total: Real): Real => sum.div(total.max(LEAST_TOTAL));

/** Each part's running maximum and total weight. */
const statistics = array(vec(2, f32));

/** A lane's packets of one token's head. */
type Row = readonly Real[];

/** One head's online softmax. */
type Running = { readonly maximum: Real; readonly total: Real; readonly sums: Row };

/** Takes some keys into it. */
function advanced(before: Running, taken: readonly { readonly score: Real; readonly values: Row }[]): Running {
  const maximum = taken.reduce((greatest, { score }) => greatest.max(score), before.maximum);
  const factor = before.maximum.sub(maximum).exp2();
  return taken.reduce<Running>(
    ({ total, sums }, { score, values }) => {
      const weight = score.sub(maximum).exp2();
      return { maximum, total: total.add(weight), sums: zipWith(sums, values, (sum, value) => value.fma(weight, sum)) };
    },
    { maximum, total: before.total.mul(factor), sums: before.sums.map((sum) => sum.mul(factor)) },
  );
}

const dotOf = (a: Row, b: Row, lanes: number): Shader<Real> =>
  subgroupReduce(sumOf(componentsOf(sumOf(zipWith(a, b, (x, y) => x.mul(y))))), 'add', { width: lanes });

const streamKernel = memoised((plan: Plan) => {
  const { headSize, element, width, lanes, heads, parts } = plan;
  const packets = headSize / width;
  const held = Math.ceil(packets / lanes);
  const atOnce = held * width <= 8 ? 4 : 1;
  const bindings = {
    sizes: uniform(sizesType),
    q: input(packetsOf(element, width)),
    k: input(packetsOf(element, width)),
    v: input(packetsOf(element, width)),
    y: output(packetsOf(parts > 1 ? f32 : element, width)),
    ...(parts > 1 && { weights: output(statistics) }),
    ...optionalBindings({ ...plan, logSumExp: plan.logSumExp && parts === 1 }),
  };
  return kernel(
    { name: 'attention by parts', workgroup: [INVOCATIONS], bindings },
    function* ({ q, k, v, y, ...rest }) {
      const handles = rest as SharedHandles & { readonly weights?: Ref<typeof statistics> };
      const { sizes, weights, logSumExp } = handles;
      const { keys, kvHeads, group } = sizes;
      const member = subgroupId.mul(subgroupSize).add(laneId);
      const [team, lane] = [workgroupId.x.mul(INVOCATIONS / lanes).add(member.div(lanes)), laneId.rem(lanes)];
      const [firstRow, part] = [team.div(parts).mul(heads), team.rem(parts)];
      const token = firstRow.div(kvHeads.mul(group));
      const [batch, query] = [token.div(sizes.queries), token.rem(sizes.queries)];

      yield* when(batch.lt(sizes.batches), function* () {
        const sequence = yield* sequenceOf(plan, handles, batch, firstRow.rem(kvHeads.mul(group)));
        const { mask } = sequence;
        const visible = query.lt(sequence.queries).select(sequence.end(query).sub(sequence.first(query)), 0);
        const share = visible.add(parts - 1).div(parts);
        const boundary = (nth: Index): Index => nth.mul(share).min(visible).add(sequence.first(query));
        const [first, end] = [boundary(part), boundary(part.add(1))];

        // Lanes past the end of a head repeat its last packet, against a query of zeros.
        const columns = times(held, (i) => {
          const column = lane.add(i * lanes);
          return { column, exists: (i + 1) * lanes <= packets ? make('bool', true) : column.lt(packets) };
        });
        const rowOf = (data: Exp<Packets>, row: Index): Row =>
          columns.map(({ column }) => data.at(row.mul(packets).add(column.min(packets - 1))).to(f32));
        const queries = times(heads, (head) =>
          zipWith(rowOf(q, firstRow.add(head)), columns, (packet, { exists }) =>
            exists.select(packet.mul(sizes.scale), zeros(width)),
          ),
        );
        const empty: Running = {
          maximum: make(f32, NO_SCORE),
          total: make(f32, 0),
          sums: times(held, () => zeros(width)),
        };
        const passes = end
          .sub(first)
          .add(atOnce - 1)
          .div(atOnce);

        const last = yield* fold(
          passes,
          times(heads, () => empty),
          function* (running, pass) {
            // All are loaded before any is needed.
            const loaded = yield* unroll(atOnce, function* (i) {
              const wanted = first.add(pass.mul(atOnce)).add(i);
              const key = wanted.min(end.sub(1));
              const row = batch.mul(keys).add(key).mul(kvHeads).add(firstRow.div(group).rem(kvHeads));
              const load = (data: Exp<Packets>): Shader<Row> => each(rowOf(data, row), (packet) => define(packet));
              return { key, exists: wanted.lt(end), keyRow: yield* load(k), values: yield* load(v) };
            });
            return yield* each(
              zipWith(queries, running, (own, before) => ({ own, before })),
              function* ({ own, before }, head) {
                const taken = yield* each(loaded, function* ({ key, exists, keyRow, values }) {
                  const dot = yield* dotOf(own, keyRow, lanes);
                  if (mask === undefined) return { score: exists.select(dot, MASKED), values };
                  const added = mask.data.at(sizes.maskHead.mul(head).add(query.mul(mask.stride)).add(key)).to(f32);
                  // A hidden key's values may be anything, and a weight of 0 would not clear a NaN.
                  const cleared = values.map((packet) => added.le(HIDDEN).select(zeros(width), packet));
                  return { score: exists.select(withMask(dot, 1, added), MASKED), values: cleared };
                });
                return advanced(before, taken);
              },
            );
          },
        );

        for (const [head, { maximum, sums, ...state }] of last.entries()) {
          const total = unlessInvalid(sequence, state.total);
          const slot = firstRow.add(head).mul(parts).add(part);
          if (weights !== undefined) yield* when(lane.eq(0), weights.at(slot).store(make(vec(2, f32), maximum, total)));
          if (logSumExp !== undefined) yield* when(lane.eq(0), logSumExp.at(slot).store(logSumOf(maximum, total)));
          for (const { own, column, exists } of zipWith(sums, columns, (own, place) => ({ own, ...place }))) {
            const [sum, place] = [unlessInvalid(sequence, own), y.at(slot.mul(packets).add(column))];
            yield* when(exists, parts > 1 ? place.store(sum) : storeAs(element, place, normalised(sum, total)));
          }
        }
      });
    },
  );
});

const mergeKernel = memoised((plan: Pick<Plan, 'headSize' | 'width' | 'parts' | 'logSumExp'> & { element: Float }) => {
  const { headSize, element, width, parts } = plan;
  const bindings = {
    weights: input(statistics),
    sums: input(packetsOf(f32, width)),
    y: output(packetsOf(element, width)),
    ...(plan.logSumExp && { logSumExp: output(array(f32)) }),
  };
  const packets = headSize / width;
  return kernel({ name: 'merge attention', workgroup: [32], bindings }, ({ weights, sums, y, ...rest }) => {
    const { logSumExp } = rest as Partial<SharedHandles>;
    const [row, column] = [globalId.x.div(packets), globalId.x.rem(packets)];
    const slots = times(parts, (part) => row.mul(parts).add(part));
    const maximum = slots.map((slot) => weights.at(slot).x).reduce((a, b) => a.max(b));
    const merged = (value: (slot: Exp<'u32'>) => Real): Real =>
      sumOf(slots.map((slot) => value(slot).mul(weights.at(slot).x.sub(maximum).exp2())));
    const [sum, total] = [
      merged((slot) => sums.at(slot.mul(packets).add(column))),
      merged((slot) => weights.at(slot).y),
    ];
    return when(row.lt(weights.length.div(parts)), function* () {
      yield* storeAs(element, y.at(globalId.x), normalised(sum, total));
      if (logSumExp !== undefined) yield* when(column.eq(0), logSumExp.at(row).store(logSumOf(maximum, total)));
    });
  });
});

/** Enough parts to keep the device busy, of at least 16 keys each. */
export function partsFor(
  { batches, queries, keys, kvHeads }: Omit<AttentionShape, 'causal'>,
  { software }: Abilities,
): number {
  const most = software ? 2 : Math.min(keys / 16, 4096 / (batches * queries * kvHeads));
  return partCounts.findLast((parts) => parts <= most) ?? 1;
}

export interface Streamed extends Record<'q' | 'k' | 'v' | 'y', DeviceBuffer<ArrayType<Float>>> {
  readonly logSumExp?: DeviceBuffer<ArrayType<'f32'>> | undefined;
}

export function* stream(
  device: Device,
  buffers: Streamed,
  shape: AttentionShape,
  parts: number,
  scale?: number,
): Generator<Gpu<unknown>, void> {
  const { headSize, group, element } = shape;
  const { q, k, v, y, logSumExp, ...masks } = buffers;
  const width = widthFor(headSize);
  const lanes = Math.min(device.abilities.subgroupSize?.min ?? 1, 2 ** Math.ceil(Math.log2(headSize / width)));
  const heads = [4, 3, 2].find((count) => group % count === 0 && (count * headSize) / lanes <= MOST_HELD) ?? 1;
  const features = featuresOf(shape);
  const rows = shape.batches * shape.queries * shape.kvHeads * group;

  const results = { y: y.as(packetsOf(element, width)), ...(logSumExp && { logSumExp }) };
  const split = parts > 1 && {
    sums: yield* device.scratch(packetsOf(f32, width), (rows * parts * headSize) / width, { label: 'partial sums' }),
    weights: yield* device.scratch(statistics, rows * parts, { label: 'partial weights' }),
  };
  const bound = {
    sizes: sizesOf(shape, scale),
    q: q.as(packetsOf(element, width)),
    k: k.as(packetsOf(element, width)),
    v: v.as(packetsOf(element, width)),
    ...(split === false ? results : { y: split.sums, weights: split.weights }),
    ...masks,
  };
  const streaming = streamKernel({ ...features, headSize, element, width, lanes, heads, parts });
  yield* device.dispatch(streaming, bound as never, { invocations: (rows / heads) * parts * lanes });
  if (split !== false)
    yield* device.dispatch(
      mergeKernel({ headSize, element, width, parts, logSumExp: features.logSumExp }),
      { ...split, ...results },
      { invocations: (rows * headSize) / width },
    );
}

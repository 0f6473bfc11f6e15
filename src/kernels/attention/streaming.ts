/**
 * Flash decoding: attention a query at a time, for when there are few queries or a head is too large for tiles. A query's keys are split
 * into parts. A team of lanes streams one part, for several heads that share it, and a second kernel merges the parts.
 */
import {
  type Abilities,
  array,
  type ArrayType,
  assert,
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
  u32,
  uniform,
  unroll,
  vec,
  when,
  workgroupId,
} from '../../index.js';
import { componentsOf, nanFrom, type Packet, packetType, type PacketWidth, times, widthFor } from '../common/packet.js';
import { type AttentionShape, MASKED, NO_SCORE, sizesOf, sizesType, visibleTo } from './shape.js';

/** Every subgroup is full in a workgroup of this size. */
const INVOCATIONS = 128;
/** The most values of queries that a lane holds, and as many sums. */
const MOST_HELD = 32;

export const partCounts = [1, 2, 4, 8, 16, 32, 64] as const;

interface Plan {
  readonly headSize: number;
  /** Of queries and outputs, and of keys and values. */
  readonly elements: readonly [Float, Float];
  /** Which keys a query sees: all, those up to its own, or those up to a position in a buffer. */
  readonly sees: 'all' | 'causal' | 'positions';
  readonly width: PacketWidth;
  readonly lanes: number;
  readonly heads: number;
  readonly parts: number;
}

type Real = Exp<'f32'>;
/** Packets are typed as scalars here: their arithmetic is the same at every width. */
type Packets = ArrayType<'f32'>;

const packetsOf = (element: Float, width: PacketWidth): Packets =>
  array(width === 1 ? element : vec(width, element)) as Packets;
const zeros = (width: PacketWidth): Real => make(packetType(width)) as Real;
const storeAs = (element: Float, place: Ref<'f32'>, value: Real): Shader<void> =>
  place.store(value.to(element as 'f32'));
/** A total is about 1 or more, unless the query sees no key. */
const normalised = (sum: Real, total: Real): Real => sum.div(total.max(0.5));

/** Each part's running maximum and total weight. */
const statistics = array(vec(2, f32));

const streamKernel = memoised(({ headSize, elements: [element, cached], sees, width, lanes, heads, parts }: Plan) => {
  const packets = headSize / width;
  const held = Math.ceil(packets / lanes);
  const atOnce = held * width <= 8 ? 4 : 1;
  const bindings = {
    sizes: uniform(sizesType),
    q: input(packetsOf(element, width)),
    k: input(packetsOf(cached, width)),
    v: input(packetsOf(cached, width)),
    y: output(packetsOf(parts > 1 ? f32 : element, width)),
    ...(parts > 1 && { weights: output(statistics) }),
    ...(sees === 'positions' && { positions: input(array(u32)) }),
  };
  return kernel({ name: 'attention by parts', workgroup: [INVOCATIONS], bindings }, function* (handles) {
    const { sizes, q, k, v, y } = handles;
    const { weights, positions } = handles as { weights?: Ref<typeof statistics>; positions?: Exp<ArrayType<'u32'>> };
    const { keys, kvHeads, group } = sizes;
    const member = subgroupId.mul(subgroupSize).add(laneId);
    const [team, lane] = [workgroupId.x.mul(INVOCATIONS / lanes).add(member.div(lanes)), laneId.rem(lanes)];
    const [firstRow, part] = [team.div(parts).mul(heads), team.rem(parts)];
    const token = firstRow.div(kvHeads.mul(group));
    const batch = token.div(sizes.queries);

    yield* when(batch.lt(sizes.batches), function* () {
      const position = positions?.at(batch);
      const isCached = position?.lt(keys).or(keys.eq(0));
      if (isCached !== undefined)
        yield* assert(isCached, 'a position is past the end of the cache. Give it a greater capacity');
      const visible =
        position?.min(keys.sub(1)).add(1).min(keys) ??
        (sees === 'causal' ? visibleTo(token.rem(sizes.queries), sizes) : keys);
      const share = visible.add(parts - 1).div(parts);
      const [first, end] = [part.mul(share).min(visible), part.add(1).mul(share).min(visible)];

      const columns = times(held, (i) => lane.add(i * lanes));
      const exists = (i: number): Exp<'bool'> =>
        (i + 1) * lanes <= packets ? make('bool', true) : (columns[i] as Exp<'u32'>).lt(packets);
      const rowOf = (data: Exp<Packets>, row: Exp<'u32'>): Real[] =>
        columns.map((column) => data.at(row.mul(packets).add(column.min(packets - 1))).to(f32));
      const queries = times(heads, (head) =>
        rowOf(q, firstRow.add(head)).map((packet, i) => exists(i).select(packet.mul(sizes.scale), zeros(width))),
      );
      const empty = { maximum: make(f32, NO_SCORE), total: make(f32, 0), sums: times(held, () => zeros(width)) };

      const last = yield* fold(
        end
          .sub(first)
          .add(atOnce - 1)
          .div(atOnce),
        times(heads, () => empty),
        function* (running, pass) {
          const wanted = times(atOnce, (i) => first.add(pass.mul(atOnce)).add(i));
          const rows = wanted.map((key) =>
            batch
              .mul(keys)
              .add(key.min(end.sub(1)))
              .mul(kvHeads)
              .add(firstRow.div(group).rem(kvHeads)),
          );
          // Both are loaded before either is needed.
          const [keyRows, valueRows] = [
            yield* loaded(rows.map((row) => rowOf(k, row))),
            yield* loaded(rows.map((row) => rowOf(v, row))),
          ];
          return yield* unroll(heads, function* (head) {
            const before = running[head] as typeof empty;
            const scores = yield* unroll(atOnce, function* (i) {
              const products = (queries[head] as Real[])
                .map((packet, j) => packet.mul(keyRows[i]?.[j] as Real))
                .reduce((a, b) => a.add(b));
              const dot = yield* subgroupReduce(
                componentsOf(products as Exp<Packet>).reduce((a, b) => a.add(b)),
                'add',
                { width: lanes },
              );
              return (wanted[i] as Exp<'u32'>).lt(end).select(dot, MASKED);
            });
            const maximum = scores.reduce((a, b) => a.max(b), before.maximum);
            const [factor, ...powers] = [before.maximum, ...scores].map((score) => score.sub(maximum).exp2()) as [
              Real,
              ...Real[],
            ];
            return {
              maximum,
              total: powers.reduce((a, b) => a.add(b), before.total.mul(factor)),
              sums: before.sums.map((sum, j) =>
                powers.reduce((total, power, i) => (valueRows[i]?.[j] as Real).fma(power, total), sum.mul(factor)),
              ),
            };
          });
        },
      );

      for (const [head, { maximum, total, sums }] of last.entries()) {
        const slot = firstRow.add(head).mul(parts).add(part);
        if (weights !== undefined) yield* when(lane.eq(0), weights.at(slot).store(make(vec(2, f32), maximum, total)));
        for (const [i, own] of sums.entries()) {
          const sum = isCached?.select(own, nanFrom(keys)) ?? own;
          const place = y.at(slot.mul(packets).add(columns[i] as Exp<'u32'>));
          yield* when(exists(i), parts > 1 ? place.store(sum) : storeAs(element, place, normalised(sum, total)));
        }
      }
    });
  });
});

const loaded = (rows: readonly Real[][]): Shader<Real[][]> =>
  unroll([rows.length, rows[0]?.length ?? 0], (i, j) => define(rows[i]?.[j] as Real));

const mergeKernel = memoised(
  ({ headSize, element, width, parts }: Pick<Plan, 'headSize' | 'width' | 'parts'> & { element: Float }) => {
    const bindings = {
      weights: input(statistics),
      sums: input(packetsOf(f32, width)),
      y: output(packetsOf(element, width)),
    };
    const packets = headSize / width;
    return kernel({ name: 'merge attention', workgroup: [32], bindings }, ({ weights, sums, y }) => {
      const [row, column] = [globalId.x.div(packets), globalId.x.rem(packets)];
      const slots = times(parts, (part) => row.mul(parts).add(part));
      const maximum = slots.map((slot) => weights.at(slot).x).reduce((a, b) => a.max(b));
      const merged = (value: (slot: Exp<'u32'>) => Real): Real =>
        slots.map((slot) => value(slot).mul(weights.at(slot).x.sub(maximum).exp2())).reduce((a, b) => a.add(b));
      const [sum, total] = [
        merged((slot) => sums.at(slot.mul(packets).add(column))),
        merged((slot) => weights.at(slot).y),
      ];
      return when(row.lt(weights.length.div(parts)), storeAs(element, y.at(globalId.x), normalised(sum, total)));
    });
  },
);

/** Enough parts to keep the device busy, of at least 16 keys each. */
export function partsFor(
  { batches, queries, keys, kvHeads }: Omit<AttentionShape, 'causal'>,
  { software }: Abilities,
): number {
  const most = software ? 2 : Math.min(keys / 16, 4096 / (batches * queries * kvHeads));
  return partCounts.findLast((parts) => parts <= most) ?? 1;
}

export interface Streamed extends Record<'q' | 'k' | 'v' | 'y', DeviceBuffer<ArrayType<Float>>> {
  readonly positions?: DeviceBuffer<ArrayType<'u32'>>;
}

export function* stream(
  device: Device,
  buffers: Streamed,
  shape: AttentionShape,
  parts: number,
  scale?: number,
): Generator<Gpu<unknown>, void> {
  const { headSize, group, causal } = shape;
  const { q, k, v, y, positions } = buffers;
  const [element, cached, width] = [q.type.element, k.type.element, widthFor(headSize)];
  const lanes = Math.min(device.abilities.subgroupSize?.min ?? 1, 2 ** Math.ceil(Math.log2(headSize / width)));
  const heads = [4, 3, 2].find((count) => group % count === 0 && (count * headSize) / lanes <= MOST_HELD) ?? 1;
  const sees = positions !== undefined ? 'positions' : causal ? 'causal' : 'all';
  const rows = shape.batches * shape.queries * shape.kvHeads * group;

  const results = y.as(packetsOf(element, width));
  const split = parts > 1 && {
    sums: yield* device.zeros(packetsOf(f32, width), (rows * parts * headSize) / width, { label: 'partial sums' }),
    weights: yield* device.zeros(statistics, rows * parts, { label: 'partial weights' }),
  };
  const bound = {
    sizes: sizesOf(shape, scale),
    q: q.as(packetsOf(element, width)),
    k: k.as(packetsOf(cached, width)),
    v: v.as(packetsOf(cached, width)),
    ...(split === false ? { y: results } : { y: split.sums, weights: split.weights }),
    ...(positions !== undefined && { positions }),
  };
  const streaming = streamKernel({ headSize, elements: [element, cached], sees, width, lanes, heads, parts });
  yield* device.dispatch(streaming, bound as never, { invocations: (rows / heads) * parts * lanes });
  if (split !== false)
    yield* device.dispatch(
      mergeKernel({ headSize, element, width, parts }),
      { ...split, y: results },
      { invocations: (rows * headSize) / width },
    );
}

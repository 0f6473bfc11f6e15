/** The order of the work. An item is one tile of one head's queries. */
import { define, forRange, Shader, type ShaderBlock, u32, workgroupCount, workgroupId } from '../../index.js';
import type { Index } from '../common/packet.js';

type Sizes = Readonly<Record<'batches' | 'queries' | 'kvHeads' | 'group' | 'section', Index>>;

const tilesOf = (sizes: Sizes, rows: number): Index => sizes.queries.add(rows - 1).div(rows);

/** Under a causal mask the last queries have the most keys, so they start first, in each section of heads. */
export const placeOf = (sizes: Sizes, rows: number, item: Index): Shader<Record<'batch' | 'head' | 'first', Index>> =>
  Shader.gen(function* () {
    const { section } = sizes;
    const [tiles, heads] = [tilesOf(sizes, rows), sizes.kvHeads.mul(sizes.group)];
    const firstHead = item.div(tiles.mul(section)).mul(section);
    const [within, count] = [item.sub(firstHead.mul(tiles)), sizes.batches.mul(heads).sub(firstHead).min(section)];
    const head = firstHead.add(within.rem(count));
    return {
      batch: yield* define(head.div(heads), { label: 'batch' }),
      head: yield* define(head.rem(heads), { label: 'head' }),
      first: yield* define(tiles.sub(1).sub(within.div(count)).mul(rows), { label: 'firstRow' }),
    };
  });

/** A persistent workgroup's items. Those of every other round are dealt in reverse, which evens out falling costs. */
export function forEachItem(sizes: Sizes, rows: number, body: (item: Index) => ShaderBlock<void>): Shader<void> {
  const items = tilesOf(sizes, rows).mul(sizes.kvHeads).mul(sizes.group).mul(sizes.batches);
  const count = workgroupCount.x;
  const itemOf = (round: Index): Index =>
    round.mul(count).add(round.and(1).eq(0).select(workgroupId.x, count.sub(1).sub(workgroupId.x)));
  const whole = items.div(count);
  return forRange({ to: whole.add(itemOf(whole).lt(items).to(u32)), label: 'round' }, (round) => body(itemOf(round)));
}

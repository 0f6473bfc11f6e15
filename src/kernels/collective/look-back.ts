/**
 * How a tile of a single-pass scan learns the fold of the tiles before it: Merrill and Garland's decoupled look-back.
 * Each tile posts its own total, and then the running one. A post is two atomic words, each with half of the value and
 * its state, so a reader that finds the same state in both has the whole value with no fence.
 */
import {
  type ArrayType,
  type Atomic,
  barrier,
  breakOut,
  type Exp,
  i32,
  localIndex,
  loop,
  type Ref,
  type ShaderBlock,
  subgroup,
  u32,
  variable,
  when,
  workgroupCount,
  workgroupMemory,
} from '../../index.js';
import type { Fold } from './operator.js';
import type { Teams } from './teams.js';

const [absent, own, running] = [0, 1, 2];

/** The length of `posts`, which starts as zeros: two words a tile, and then the ticket counter. */
export const postsLength = (tiles: number): number => 2 * tiles + 1;

/** This workgroup's tile, from an atomic ticket. Whatever order workgroups start in, each then waits only for ones that have started. */
export function* takeTicket(posts: Ref<ArrayType<Atomic<'u32'>>>): ShaderBlock<Exp<'u32'>> {
  const ticket = yield* workgroupMemory(u32, { label: 'ticket', uninitialized: true });
  yield* when(localIndex.eq(0), function* () {
    yield* ticket.store(yield* posts.at(workgroupCount.x.mul(2)).atomicAdd(1));
  });
  return yield* ticket.uniformLoad();
}

/** `tile` is the workgroup's ticket. The fold's type is 32 bits, and a team is a whole subgroup. */
export function* lookBack(
  fold: Fold,
  teams: Teams,
  posts: Ref<ArrayType<Atomic<'u32'>>>,
  tile: Exp<'u32'>,
  total: Exp,
): ShaderBlock<Exp> {
  const { lane, width } = teams;
  const shared = yield* workgroupMemory(fold.type, { label: 'carry', uninitialized: true });
  const post = (state: number, value: Exp): ShaderBlock<void> => {
    const half = (value as Exp<'f32'>).bitcast(u32).shr(lane.mul(16)).and(0xffff);
    return when(lane.lt(2), posts.at(tile.mul(2).add(lane)).atomicStore(half.or(state << 16)));
  };
  yield* when(teams.team.eq(0), function* () {
    yield* post(own, total);
    const carry = yield* variable(fold.empty(), { label: 'carry' });
    const end = yield* variable(tile.to(i32), { label: 'end' });
    yield* loop(function* () {
      const other = (yield* end.load()).sub(width).add(lane.to(i32));
      const first = other.max(0).to(u32).mul(2);
      const [low, high] = [yield* posts.at(first).atomicLoad(), yield* posts.at(first.add(1)).atomicLoad()];
      const [state, exists] = [low.shr(16), other.ge(0)];
      const isPosted = state.ne(absent).and(state.eq(high.shr(16)));
      // Only the tiles from the last running total on matter.
      const stops = yield* teams.ballot(exists.not().or(isPosted.and(state.eq(running))));
      const matters = exists.and(stops.shr(lane).le(1));
      yield* when(yield* subgroup.all(isPosted.or(matters.not())), function* () {
        const value = low
          .and(0xffff)
          .or(high.shl(16))
          .bitcast(fold.type as 'f32');
        const sums = yield* teams.scan(fold, matters.select(value as Exp, fold.empty()));
        const window = yield* teams.from(width - 1, sums);
        yield* carry.update((later) => fold.combine(window, later));
        yield* when(stops.ne(0), breakOut());
        yield* end.subAssign(width);
      });
    });
    const earlier = yield* carry.load();
    yield* post(running, fold.combine(earlier, total));
    yield* when(lane.eq(0), shared.store(earlier));
  });
  yield* barrier();
  return yield* shared.load();
}

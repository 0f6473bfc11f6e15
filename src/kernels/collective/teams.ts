/**
 * A workgroup as teams: runs of lanes no longer than the device's smallest subgroup, which exchange values by shuffles.
 * On a device with no subgroups each invocation is a team. An invocation's `rank` comes from its lane, since nothing
 * ties lanes to `localIndex`.
 */
import {
  type Abilities,
  array,
  barrier,
  type Exp,
  laneId,
  localIndex,
  make,
  type ShaderBlock,
  subgroup,
  subgroupId,
  subgroupSize,
  type Type,
  u32,
  unroll,
  when,
  workgroupMemory,
} from '../../index.js';
import { identityOf, type Monoid } from './operator.js';

/** `invocations` in teams of `width`. `whole` says that a team is exactly a subgroup. */
export interface TeamShape {
  readonly invocations: number;
  readonly width: number;
  readonly whole: boolean;
}

/** The widest teams, of at most 32 lanes, that a device has in a workgroup of `invocations`, a power of two. */
export function teamShape({ subgroupSize: range }: Abilities, invocations: number): TeamShape {
  const width = Math.min(range?.min ?? 1, 32, invocations);
  return { invocations, width, whole: range?.min === width && range.max === width };
}

/** Applies a subgroup operation to each part of a value that one can take. */
function byParts<T extends Type>(value: Exp<T>, move: (part: Exp<'u32'>) => ShaderBlock<Exp>): ShaderBlock<Exp<T>>;
function* byParts(value: Exp, move: (part: Exp<'u32'>) => ShaderBlock<Exp>): ShaderBlock<Exp> {
  const type: Type = value.type;
  if (type === 'u64')
    return ((yield* move((value as Exp<'u64'>).bitcast('vec2<u32>') as never)) as Exp<'u32'>).bitcast('u64');
  if (typeof type === 'string' && !type.startsWith('mat')) return yield* move(value as Exp<'u32'>);
  if (typeof type === 'object' && type.kind === 'struct') {
    const members: Record<string, Exp> = {};
    for (const { name } of type.fields) members[name] = yield* byParts((value as Exp<typeof type>).field(name), move);
    return make(type, members);
  }
  const count = typeof type === 'string' ? Number(type[3]) : type.kind === 'array' ? (type.length ?? 0) : 0;
  const parts = yield* unroll(count, (i) => byParts((value as Exp<'vec4<u32>'>).at(i), move));
  return make(type as 'vec4<u32>', ...parts);
}

/** An invocation's place among the teams of its workgroup, and their scans. The whole workgroup must reach each method. */
export class Teams {
  readonly width: number;
  readonly count: number;
  /** Its position in the workgroup, team by team. Index by this, and not by `localIndex`. */
  readonly rank: Exp<'u32'>;
  readonly team: Exp<'u32'>;
  readonly lane: Exp<'u32'>;

  constructor(private readonly shape: TeamShape) {
    const { invocations, width, whole } = shape;
    this.width = width;
    this.count = invocations / width;
    this.rank = width === 1 ? localIndex : subgroupId.mul(subgroupSize).add(laneId);
    this.team = whole ? subgroupId : this.rank.div(width);
    this.lane = whole ? laneId : width === 1 ? make(u32, 0) : laneId.rem(width);
  }

  /** The value that a lane of this team has. */
  *from<T extends Type>(lane: Exp<'u32'> | number, value: Exp<T>): ShaderBlock<Exp<T>> {
    if (this.width === 1) return value;
    return yield* byParts(value, (part) =>
      subgroup.shuffle(part, this.shape.whole ? lane : laneId.sub(this.lane).add(lane)),
    );
  }

  /** The value of the lane `distance` before this one, or else the identity. */
  *before<T extends Type>(monoid: NoInfer<Monoid<T>>, value: Exp<T>, distance = 1): ShaderBlock<Exp<T>> {
    if (this.width === 1) return identityOf(monoid, value.type);
    return this.lane
      .ge(distance)
      .select(yield* byParts(value, (part) => subgroup.shuffleUp(part, distance)), identityOf(monoid, value.type));
  }

  /** The inclusive scan of the team's values, by Hillis and Steele's doubling. */
  *scan<T extends Type>(monoid: NoInfer<Monoid<T>>, value: Exp<T>, lanes = this.width): ShaderBlock<Exp<T>> {
    let sum = value;
    for (let distance = 1; distance < lanes; distance *= 2)
      sum = monoid.combine(yield* this.before(monoid, sum, distance), sum);
    return sum;
  }

  /** A bit for each lane of the team where the condition holds. Bits from `width` on mean nothing. */
  *ballot(condition: Exp<'bool'>): ShaderBlock<Exp<'u32'>> {
    if (this.width === 1) return condition.to(u32);
    const votes = yield* subgroup.ballot(condition);
    return this.shape.whole ? votes.x : votes.at(laneId.shr(5)).shr(laneId.sub(this.lane).and(31));
  }

  /** From each team's total, which its last lane has: the fold of the earlier teams', and of all. It has barriers. */
  *across<T extends Type>(monoid: NoInfer<Monoid<T>>, total: Exp<T>): ShaderBlock<Record<'earlier' | 'all', Exp<T>>> {
    const { count, width, team, lane } = this;
    const { type } = total;
    const totals = yield* workgroupMemory(array(type, count), { label: 'totals', uninitialized: true });
    const isLast = lane.eq(width - 1);
    const previous = team.max(1).sub(1);
    const unlessFirst = (value: Exp<T>): Exp<T> => team.gt(0).select(value, identityOf(monoid, type));
    yield* when(isLast, totals.at(team).store(total));
    yield* barrier();
    if (count <= width) {
      const sums = yield* this.scan(monoid, yield* totals.at(lane.min(count - 1)).load(), count);
      return { earlier: unlessFirst(yield* this.from(previous, sums)), all: yield* this.from(count - 1, sums) };
    }
    let sum = total;
    for (let distance = 1; distance < count; distance *= 2) {
      const left = yield* totals.at(team.max(distance).sub(distance)).load();
      sum = monoid.combine(team.ge(distance).select(left, identityOf(monoid, type)), sum);
      yield* barrier();
      yield* when(isLast, totals.at(team).store(sum));
      yield* barrier();
    }
    return { earlier: unlessFirst(yield* totals.at(previous).load()), all: yield* totals.at(count - 1).load() };
  }
}

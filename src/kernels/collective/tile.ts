/**
 * The part of an array that one workgroup holds in registers. Each team has a run of it, which it takes in `rounds`;
 * in a round each lane takes a packet of neighbouring elements. So accesses are coalesced, and order is kept.
 */
import {
  type Abilities,
  type ArrayType,
  type Exp,
  isFloat,
  type Ref,
  type ShaderBlock,
  type Type,
} from '../../index.js';
import { choose, discard, make, vec, when } from '../../index.js';
import { countsFault, invocationsFault } from '../common/limits.js';
import { plus, times } from '../common/packet.js';
import type { Fold } from './operator.js';
import { type TeamShape, Teams, teamShape } from './teams.js';

/** Invocations in a workgroup, and the packets that each takes. */
export interface PrimitiveTiling {
  readonly invocations: number;
  readonly rounds: number;
}

export const tileTilings = { invocations: [4, 32, 64, 128, 256, 512], rounds: [1, 2, 4, 8, 16] } as const;

/** A software GPU compiles long kernels slowly, and gains nothing from them. */
export const tileShortlist = ({ software }: Abilities): PrimitiveTiling[] =>
  software
    ? [{ invocations: 64, rounds: 2 }]
    : [
        { invocations: 256, rounds: 4 },
        { invocations: 256, rounds: 8 },
        { invocations: 128, rounds: 4 },
      ];

export function tileFault({ invocations, rounds }: PrimitiveTiling, { limits }: Abilities): string | undefined {
  if (invocations < 2 || !Number.isInteger(Math.log2(invocations)))
    return 'invocations must be a power of two, 2 or more';
  return countsFault({ rounds }) ?? invocationsFault(invocations, limits);
}

export interface TileShape extends TeamShape {
  readonly rounds: number;
  readonly packet: 1 | 4;
}

/** Whether four of them make a vector. */
const isComponent = (type: Type): type is 'f32' => isFloat(type) || type === 'i32' || type === 'u32';

export const tileShape = (
  abilities: Abilities,
  { invocations, rounds }: PrimitiveTiling,
  element: Type,
): TileShape => ({
  ...teamShape(abilities, invocations),
  rounds,
  packet: isComponent(element) ? 4 : 1,
});

export const tileLength = ({ invocations, rounds, packet }: TileShape): number => invocations * rounds * packet;

/** Something for each element of each of an invocation's packets. */
export type Packets<A = Exp> = A[][];

export class Tile {
  readonly teams: Teams;
  /** The index in the array of each element. */
  readonly indices: Packets<Exp<'u32'>>;
  /** Whether each is in the array. */
  private readonly present: Packets<Exp<'bool'>>;
  private readonly isFull: Exp<'bool'>;

  /** Tile `position` of an array of `length` elements, at least one of which is in it. */
  constructor(
    private readonly shape: TileShape,
    position: Exp<'u32'>,
    private readonly length: Exp<'u32'>,
  ) {
    const { rounds, packet, width } = shape;
    const { team, lane } = (this.teams = new Teams(shape));
    const start = position.mul(tileLength(shape));
    const first = start.add(
      team
        .mul(rounds * width)
        .add(lane)
        .mul(packet),
    );
    const offsets = times(rounds, (round) => times(packet, (k) => round * width * packet + k));
    this.indices = offsets.map((own) => own.map((offset) => plus(first, offset)));
    // Comparing one value with constants keeps the indices out of registers.
    const remaining = length.max(first).sub(first);
    this.present = offsets.map((own) => own.map((offset) => remaining.gt(offset)));
    this.isFull = length.sub(start).ge(tileLength(shape));
    // Which of these a kernel needs depends on its tiling.
    discard(this.present, this.isFull);
  }

  /** Past the array's end, its last element stands in. `aligned` says that it starts at a multiple of 4 elements. */
  *load(source: Exp<ArrayType>, aligned = true): ShaderBlock<Packets> {
    const singly = this.each(this.indices, (_, index) => source.at(index.min(this.length.sub(1))));
    if (this.shape.packet === 1 || !aligned) return singly;
    const quads = this.indices.map(([first]) => (source as Exp<ArrayType<'f32'>>).wide(first as Exp<'u32'>, 4));
    const widely = quads.map((quad): Exp[] => times(4, (k) => quad.at(k)));
    return yield* choose(this.isFull, widely, singly);
  }

  /** The elements through the fold's map, and its identity past the array's end. */
  lift(fold: Fold, elements: Packets): Packets {
    const last = this.length.sub(1);
    return this.each(elements, (element, index, isPresent) =>
      isPresent.select(fold.lift(element, index.min(last)), fold.empty()),
    );
  }

  *store(target: Ref<ArrayType>, values: Packets): ShaderBlock<void> {
    const singly = this.each(values, (value, index, isPresent) =>
      when(isPresent, target.at(index).store(value)),
    ).flat();
    const all = (stores: readonly ShaderBlock<void>[]) =>
      function* (): ShaderBlock<void> {
        for (const store of stores) yield* store;
      };
    const { element } = target.type;
    if (this.shape.packet === 1 || !isComponent(element)) return yield* all(singly)();
    const widely = values.map((packet, round) =>
      (target as Ref<ArrayType<'f32'>>)
        .wide(this.indices[round]?.[0] as Exp<'u32'>, 4)
        .store(make(vec(4, element), ...(packet as Exp<'f32'>[]))),
    );
    yield* when(this.isFull, all(widely), all(singly));
  }

  private each<A, B>(values: Packets<A>, f: (value: A, index: Exp<'u32'>, isPresent: Exp<'bool'>) => B): Packets<B> {
    const { indices, present } = this;
    return values.map((packet, round) =>
      packet.map((value, k) => f(value, indices[round]?.[k] as Exp<'u32'>, present[round]?.[k] as Exp<'bool'>)),
    );
  }

  /** The fold of the whole tile. */
  *reduce(fold: Fold, values: Packets): ShaderBlock<Exp> {
    const join = (parts: readonly Exp[]): Exp => parts.reduce((a, b) => fold.combine(a, b));
    const own = values.map(join);
    const sums: Exp[] = [];
    for (const part of fold.commutes === true ? [join(own)] : own) sums.push(yield* this.teams.scan(fold, part));
    return (yield* this.teams.across(fold, join(sums))).all;
  }

  /**
   * For each element, the fold of all before it, and of itself unless `exclusive`. `carry` is given the fold of this
   * tile, and answers with that of the tiles before it.
   */
  *scan(
    fold: Fold,
    values: Packets,
    exclusive: boolean,
    carry: (total: Exp) => ShaderBlock<Exp>,
  ): ShaderBlock<Packets> {
    const { teams } = this;
    const withinTeam: Packets = [];
    let total: Exp | undefined;
    for (const packet of values) {
      const sums = yield* teams.scan(
        fold,
        packet.reduce((a, b) => fold.combine(a, b)),
      );
      const after = (value: Exp): Exp => (total === undefined ? value : fold.combine(total, value));
      const running = [after(yield* teams.before(fold, sums))];
      for (const value of packet) running.push(fold.combine(running.at(-1) as Exp, value));
      withinTeam.push(exclusive ? running.slice(0, -1) : running.slice(1));
      total = after(yield* teams.from(teams.width - 1, sums));
    }
    const { earlier, all } = yield* teams.across(fold, total as Exp);
    const start = fold.combine(yield* carry(all), earlier);
    return this.each(withinTeam, (value) => fold.combine(start, value));
  }
}

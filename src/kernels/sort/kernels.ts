/**
 * One pass of a radix sort. `countDigits` counts each tile's digits, digit by digit, so that an exclusive scan of the
 * counts says where each tile's run of each digit goes. `moveKeys` sorts a tile in workgroup memory and writes those runs.
 * With few tiles there is no scan between the two: counts lie tile by tile, and each tile adds up what it needs of them.
 */
import {
  array,
  type ArrayType,
  atomic,
  barrier,
  define,
  fold,
  type Exp,
  input,
  type Kernel,
  kernel,
  localIndex,
  make,
  memoised,
  output,
  type Ref,
  type ShaderBlock,
  struct,
  u32,
  uniform,
  unroll,
  vec,
  when,
  workgroupCount,
  workgroupId,
  workgroupMemory,
} from '../../index.js';
import type { Monoid } from '../collective/operator.js';
import { Teams, type TeamShape } from '../collective/teams.js';
import { plus, summed, times } from '../common/packet.js';
import { flipped } from './keys.js';

/** Each invocation takes `items` keys, and a pass sorts by `bits` of them. */
export interface SortShape extends TeamShape {
  readonly items: number;
  readonly bits: number;
  /** Whether the counts are scanned before `moveKeys` gets them. */
  readonly scanned: boolean;
}

const passType = /* @__PURE__ */ struct({ length: u32, shift: u32, mask: u32, always: u32, ifNegative: u32 });
const words = /* @__PURE__ */ array(u32);
const pair = /* @__PURE__ */ vec(2, u32);
type Word = Exp<'u32'>;

/** The second mask shows the compiler that a digit is in bounds. */
const digitOf = (pass: Exp<typeof passType>, key: Word, bits: number): Word =>
  flipped(key, pass)
    .shr(pass.shift)
    .and(pass.mask)
    .and(2 ** bits - 1);

const countOf = ({ bits, scanned }: SortShape, digit: Word, tile: Word = workgroupId.x): Word =>
  scanned ? digit.mul(workgroupCount.x).add(tile) : tile.mul(2 ** bits).add(digit);

export const countDigits = /* @__PURE__ */ memoised((shape: SortShape): Kernel => {
  const { invocations, items, bits } = shape;
  const bindings = { pass: uniform(passType), keys: input(words), counts: output(words) };
  return kernel({ name: 'sort_count', workgroup: [invocations], bindings }, function* ({ pass, keys, counts }) {
    const tally = yield* workgroupMemory(array(atomic(u32), 2 ** bits), { label: 'tally' });
    const last = pass.length.sub(1);
    const indices = times(items, (item) =>
      plus(workgroupId.x.mul(invocations * items).add(localIndex), item * invocations),
    );
    const own = yield* unroll(items, (item) => define(keys.at((indices[item] as Word).min(last))));
    for (const [item, index] of indices.entries())
      yield* when(index.le(last), tally.at(digitOf(pass, own[item] as Word, bits)).atomicAdd(1));
    yield* barrier();
    for (const digit of times(Math.ceil(2 ** bits / invocations), (round) => plus(localIndex, round * invocations)))
      yield* when(digit.lt(2 ** bits), function* () {
        yield* counts.at(countOf(shape, digit)).store(yield* tally.at(digit).atomicLoad());
      });
  });
});

/**
 * For each key, how many of its team's earlier keys have its digit, and in the low bits that digit: one register for both.
 * `tally` ends with the team's count of each digit.
 */
function* rankInTeam(
  teams: Teams,
  tally: Ref<ArrayType<'u32'>>,
  digits: readonly Word[],
  bits: number,
): ShaderBlock<Word[]> {
  const { lane, width } = teams;
  const ranks: Word[] = [];
  for (const digit of digits) {
    let peers = make(u32, 2 ** width - 1);
    for (let bit = 0; bit < bits && width > 1; bit++) {
      const isSet = digit.and(1 << bit).ne(0);
      peers = peers.and((yield* teams.ballot(isSet)).xor(isSet.select(0, 2 ** 32 - 1, u32)));
    }
    const ahead = peers.and(make(u32, 1).shl(lane).sub(1)).countOneBits();
    const before = yield* tally.at(digit).load();
    ranks.push(yield* define(before.add(ahead).shl(bits).or(digit)));
    if (width > 1) yield* barrier('subgroup');
    yield* when(ahead.eq(0), tally.at(digit).store(before.add(peers.countOneBits())));
    if (width > 1) yield* barrier('subgroup');
  }
  return ranks;
}

/** Loads in flight together, as counts are added up. */
const tilesAtOnce = 8;

/** How many keys have a digit in the tiles before this one, and in all. */
const countsUpTo = (shape: SortShape, counts: Exp<ArrayType<'u32'>>, digit: Word): ShaderBlock<Exp<typeof pair>> =>
  fold({ to: workgroupCount.x, step: tilesAtOnce }, make(pair, 0, 0), (sums, first) =>
    times(tilesAtOnce, (k) => {
      const tile = plus(first, k);
      const count = counts.at(countOf(shape, digit, tile.min(workgroupCount.x.sub(1))));
      return make(pair, tile.lt(workgroupId.x).select(count, 0), tile.lt(workgroupCount.x).select(count, 0));
    }).reduce((a, b) => a.add(b), sums),
  );

/** For each invocation's number, the sum of those of lower rank. */
function* sumBefore(teams: Teams, own: Word): ShaderBlock<Word> {
  const sum: Monoid<'u32'> = { identity: 0, combine: (a, b) => a.add(b) };
  const upToHere = yield* teams.scan(sum, own);
  return upToHere.sub(own).add((yield* teams.across(sum, upToHere)).earlier);
}

/** The digits whose runs an invocation places. The last invocations may have none, and repeat another's. */
interface Share {
  readonly digits: readonly Word[];
  readonly hasDigits: Exp<'bool'>;
}

function shareOf({ rank }: Teams, { invocations, bits }: SortShape): Share {
  const share = Math.ceil(2 ** bits / invocations);
  const takers = 2 ** bits / share;
  return { digits: times(share, (k) => plus(rank.min(takers - 1).mul(share), k)), hasDigits: rank.lt(takers) };
}

/** Where in the array this tile's run of each digit starts. */
function* runStarts(
  teams: Teams,
  counts: Exp<ArrayType<'u32'>>,
  shape: SortShape,
  { digits, hasDigits }: Share,
): ShaderBlock<Word[]> {
  if (shape.scanned) return yield* unroll(digits.length, (k) => define(counts.at(countOf(shape, digits[k] as Word))));
  const sums = yield* unroll(digits.length, (k) => countsUpTo(shape, counts, digits[k] as Word));
  const totals = sums.map(({ y }) => y);
  const first = yield* sumBefore(teams, hasDigits.select(summed(totals), 0));
  return sums.map(({ x }, k) => summed([first, ...totals.slice(0, k), x]));
}

/**
 * Turns each team's counts into where its run of each digit starts in the sorted tile, and gives each digit's
 * `shifts`: from a place in the tile to one in the array.
 */
function* placeRuns(
  teams: Teams,
  tallies: Ref<ArrayType<'u32'>>,
  shifts: Ref<ArrayType<'u32'>>,
  starts: Exp<ArrayType<'u32'>>,
  shape: SortShape,
): ShaderBlock<void> {
  const { digits, hasDigits } = shareOf(teams, shape);
  const cell = (digit: Word, team: number): Ref<'u32'> => tallies.at(plus(digit, team * 2 ** shape.bits));
  const inArray = yield* runStarts(teams, starts, shape, { digits, hasDigits });
  const counts = yield* unroll([digits.length, teams.count], (k, team) => cell(digits[k] as Word, team).load());
  const first = yield* sumBefore(teams, hasDigits.select(summed(counts.flat()), 0));
  yield* when(hasDigits, function* () {
    let place = first;
    for (const [k, digit] of digits.entries()) {
      yield* shifts.at(digit).store((inArray[k] as Word).sub(place));
      for (const [team, count] of (counts[k] as Word[]).entries()) {
        yield* cell(digit, team).store(place);
        place = place.add(count);
      }
    }
  });
}

export const moveKeys = /* @__PURE__ */ memoised((shape: SortShape & { readonly withValues: boolean }): Kernel => {
  const { invocations, items, bits, width, withValues } = shape;
  const [radix, tileLength] = [2 ** bits, invocations * items];
  // Left alone, the compiler spends registers that other workgroups could use to hide this one's barriers.
  const hints = { minWorkgroups: Math.max(1, Math.min(16, Math.floor(65536 / invocations / (32 + 3 * items)))) };
  const valueBindings = { values: input(words), sortedValues: output(words) };
  const bindings = {
    pass: uniform(passType),
    starts: input(words),
    keys: input(words),
    sortedKeys: output(words),
    ...((withValues ? valueBindings : {}) as typeof valueBindings),
  };
  return kernel(
    { name: 'sort_move', workgroup: [invocations], bindings, hints },
    function* ({ pass, starts, keys, sortedKeys, values, sortedValues }) {
      const teams = new Teams(shape);
      const tallies = yield* workgroupMemory(array(u32, teams.count * radix), { label: 'tallies' });
      const scratch = (label: string, length: number): ShaderBlock<Ref<ArrayType<'u32'>>> =>
        workgroupMemory(array(u32, length), { label, uninitialized: true });
      const shifts = yield* scratch('shifts', radix);
      const staged = yield* scratch('staged', tileLength);
      const tally = tallies.offset(teams.team.mul(radix));

      const start = workgroupId.x.mul(tileLength);
      const last = pass.length.sub(1);
      const indices = times(items, (item) =>
        plus(start.add(teams.team.mul(items * width)).add(teams.lane), item * width),
      );
      const load = (source: Exp<ArrayType<'u32'>>): ShaderBlock<Word[]> =>
        unroll(items, (item) => define(source.at((indices[item] as Word).min(last))));
      const own = yield* load(keys);
      // Places past the array's end take the last digit, so they end up last in the tile too.
      const digits = own.map((key, item) =>
        (indices[item] as Word).le(last).select(digitOf(pass, key, bits), radix - 1),
      );
      const ranks = yield* rankInTeam(teams, tally, digits, bits);
      yield* barrier();
      yield* placeRuns(teams, tallies, shifts, starts, shape);
      yield* barrier();
      const places = yield* unroll(items, function* (item) {
        const rank = ranks[item] as Word;
        const place = yield* define((yield* tally.at(rank.and(radix - 1)).load()).add(rank.shr(bits)));
        yield* staged.at(place).store(own[item] as Word);
        return place;
      });
      const ownValues = withValues ? yield* load(values) : [];
      yield* barrier();

      const sorted = times(items, (item) => plus(localIndex, item * invocations));
      const targets = yield* unroll(items, function* (item) {
        const place = sorted[item] as Word;
        const key = yield* staged.at(place).load();
        const target = yield* define(place.add(yield* shifts.at(digitOf(pass, key, bits)).load()));
        yield* when(start.add(place).le(last), sortedKeys.at(target).store(key));
        return target;
      });
      if (!withValues) return;
      yield* barrier();
      yield* unroll(items, (item) => staged.at(places[item] as Word).store(ownValues[item] as Word));
      yield* barrier();
      for (const [item, place] of sorted.entries()) {
        const value = yield* staged.at(place).load();
        yield* when(start.add(place).le(last), sortedValues.at(targets[item] as Word).store(value));
      }
    },
  );
});

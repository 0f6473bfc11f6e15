/**
 * The dot product of a piece of weights with its activations. A sub-block gives `scale * sum(quant * x) + offset * sum(x)`,
 * so its factors are applied once, and all that depends on `x` alone is done once for every row.
 */
import { blockLevels, type BlockType, type SubBlock, type SubnormalInteger } from '../../../formats/index.js';
import { define, type Exp, f32, i32, make, Shader, type ShaderBlock, u32, unroll, vec } from '../../../index.js';
import { each, type Real, summed, times } from '../../common/packet.js';
import type { QuantReader } from './codebook.js';

/** Takes the sub-blocks of one row's piece. */
export type Dot = (subBlocks: readonly SubBlock[]) => Shader<Real>;

const multiplyAdd = (a: Real, b: Real, sum: Real | undefined): Real => (sum === undefined ? a.mul(b) : a.fma(b, sum));

/** Adds a sub-block to a sum, from its dot product and the sum of its activations. */
function withFactors({ scale, offset }: SubBlock, dot: Real, xSum: Real | undefined, sum: Real | undefined): Real {
  const scaled = scale === undefined ? (sum?.add(dot) ?? dot) : multiplyAdd(scale, dot, sum);
  return offset === undefined ? scaled : offset.fma(xSum as Real, scaled);
}

/** `like` is the sub-blocks of any row. */
export function* floatDot(xs: readonly Real[], like: readonly SubBlock[], quantsOf: QuantReader): ShaderBlock<Dot> {
  const own = like.map(({ members }) => members.map((member) => xs[member] as Real));
  const xSums = yield* unroll(like[0]?.offset === undefined ? 0 : like.length, (i) => define(summed(own[i] as Real[])));
  return (subBlocks) =>
    Shader.gen(function* () {
      let sum: Real | undefined;
      for (const [i, subBlock] of subBlocks.entries()) {
        const quants = yield* quantsOf(subBlock);
        let dot: Real | undefined;
        for (const [j, quant] of quants.entries()) dot = multiplyAdd(quant, own[i]?.[j] as Real, dot);
        sum = withFactors(subBlock, dot as Real, xSums[i], sum);
      }
      return sum as Real;
    });
}

/** What a product with a subnormal is too small by, as a power of two. An activation could not make up more without overflow. */
const SHORTFALL = 24;

/** A power of two that keeps a piece's products with subnormals in range. */
interface Scaling {
  /** The sum of some activations, scaled, times another power of two. */
  scaled(xs: readonly Real[], by: number): Real;
  /** Scales back a sum that is also too small by the shortfall. */
  restored(sum: Real): Real;
}

const greatestOf = (xs: readonly Real[]): Real =>
  xs.length === 1
    ? (xs[0] as Real).abs()
    : greatestOf(xs.slice(0, xs.length / 2)).max(greatestOf(xs.slice(xs.length / 2)));

/** For subnormal f32s, the greatest activation becomes about 1, and so can be raised by 2^125. */
function* normalising(all: readonly Real[], shortfall: number): ShaderBlock<Scaling> {
  const exponent = greatestOf(all).bitcast(u32).shr(23).clamp(1, 253);
  const unit = yield* define(exponent.shl(23).bitcast(f32));
  const inverse = make(u32, 254).sub(exponent).shl(23).bitcast(f32);
  return {
    scaled: (xs, by) => summed(xs.map((x) => x.mul(inverse))).mul(by),
    restored: (sum) => sum.mul(2 ** shortfall).mul(unit),
  };
}

/** For subnormal halves, activations make up the shortfall if all are under 2. Otherwise no product that matters underflows. */
function* raisingSmall(all: readonly Real[], shortfall: number): ShaderBlock<Scaling> {
  const bits = all.map((x) => x.bitcast(u32)).reduce((a, b) => a.or(b));
  const [isSmall, whole, one] = [bits.and(0x40000000).eq(0), make(f32, 2 ** shortfall), make(f32, 1)];
  const [before, after] = [isSmall.select(whole, one), yield* define(isSmall.select(one, whole))];
  return { scaled: (xs, by) => summed(xs).mul(before.mul(by)), restored: (sum) => sum.mul(after) };
}

/**
 * As `floatDot`, for unsigned quants on a device that keeps subnormals of this type. A quant's bits are a subnormal as they
 * lie, which saves a subtraction for each weight, and so are a sub-block's own factors. The activations are scaled by powers
 * of two to match. A type's `zero` is taken out through their sum.
 */
export function* subnormalDot(xs: readonly Real[], like: readonly SubBlock[], type: 'f32' | 'f16'): ShaderBlock<Dot> {
  const quantsOf = (subBlock: SubBlock): SubBlock['inPlace'] => (type === f32 ? subBlock.inPlace : subBlock.inHalves);
  const shortfall = SHORTFALL * (like[0] as SubBlock).factors.scale.length;
  const { scaled, restored } = yield* (type === f32 ? normalising : raisingSmall)(xs, shortfall);
  const worth = (exponent = SHORTFALL): number => 2 ** (exponent - SHORTFALL);
  /** A scale that is a half and has no zero needs no multiplication of its own: the activations take its worth. */
  const isBare = (scale?: SubnormalInteger): boolean => type !== f32 && scale?.zero === 0;
  const prepared = yield* each(like, function* (subBlock) {
    const [own, { scale, offset }] = [subBlock.members.map((i) => xs[i] as Real), subBlock.subnormalFactors(type)];
    const extra = isBare(scale) ? worth(scale?.exponent) : 1;
    const raised = yield* each(quantsOf(subBlock), ({ exponent }, j) =>
      define(scaled([own[j] as Real], extra * worth(exponent))),
    );
    const factor = subBlock.offset === undefined ? -subBlock.zero * extra : worth(offset?.exponent);
    return { raised, xSum: yield* define(scaled(own, factor * 2 ** -SHORTFALL)) };
  });
  const scaleOf = (scale: SubnormalInteger): Real => {
    const { value, exponent, zero } = scale;
    if (zero !== 0) return value.fma(worth(exponent), -zero * 2 ** -SHORTFALL);
    return isBare(scale) ? value : value.mul(worth(exponent));
  };
  const weigh = (factor: Real | undefined, term: Real, sum: Real | undefined): Real =>
    factor === undefined ? (sum?.add(term) ?? term) : multiplyAdd(factor, term, sum);
  return (subBlocks) => {
    let [dots, xSums]: (Real | undefined)[] = [];
    for (const [i, subBlock] of subBlocks.entries()) {
      const [{ raised, xSum }, { scale, offset }] = [
        prepared[i] as (typeof prepared)[number],
        subBlock.subnormalFactors(type),
      ];
      let dot = subBlock.offset === undefined ? xSum : undefined;
      for (const [j, { value }] of quantsOf(subBlock).entries()) dot = multiplyAdd(value, raised[j] as Real, dot);
      dots = weigh(scale && scaleOf(scale), dot as Real, dots);
      if (subBlock.offset !== undefined) xSums = weigh(offset?.value, xSum, xSums);
    }
    // The block's own factors are applied once.
    const { scale, offset } = (subBlocks[0] as SubBlock).factors;
    return Shader.of(restored(multiplyAdd(scale[0] as Real, dots as Real, offset[0]?.mul(xSums as Real))));
  };
}

/** How many neighbouring activations share a step when they are rounded to 8 bits. */
export const INT8_GROUP = 16;

/** The least power of two, from 2^-126, of which 127 reach every value. Past the finite values it is not finite either. */
function stepOf(group: readonly Real[]): { step: Real; inverse: Real } {
  const greatest = group.map((x) => x.bitcast(u32).and(0x7fffffff)).reduce((a, b) => a.max(b));
  // The sum carries into the exponent where the significand is over 127 / 64.
  const exponent = greatest.add(0x1ffff).shr(23).clamp(7, 255).sub(6);
  return {
    step: greatest.lt(0x7f800000).select(exponent.shl(23), greatest).bitcast(f32),
    inverse: make(u32, 254).sub(exponent).shl(23).bitcast(f32),
  };
}

/** `stepOf`, for specifications. */
export function roundedToInt8(x: ArrayLike<number>, index: number, round: (value: number) => number): number {
  const first = index - (index % INT8_GROUP);
  const greatest = Math.max(...times(INT8_GROUP, (i) => Math.abs(x[first + i] as number)));
  const step = 2 ** Math.max(-126, Math.ceil(Math.log2(greatest / 127)));
  return round((x[index] as number) / step) * step;
}

/** Adding this leaves a small whole number in the low bits of the sum, which saves a conversion. */
const ROUNDING_BIAS = 1.5 * 2 ** 23;

/** As `floatDot`, with the activations rounded. `groupOf` gives all the activations that share a step with a member. */
export function* int8Dot(
  { weights, offsets }: { readonly weights: BlockType; readonly offsets: readonly number[] },
  xs: readonly Real[],
  groupOf: (member: number) => readonly Real[],
  like: readonly SubBlock[],
  quantsOf: QuantReader,
): ShaderBlock<Dot> {
  const groups = offsets.map((offset) => Math.floor(offset / INT8_GROUP));
  const steps = new Map([...new Set(groups)].map((group) => [group, stepOf(groupOf(groups.indexOf(group)))]));
  const stepAt = (member: number): ReturnType<typeof stepOf> => steps.get(groups[member] as number) as never;
  const whole = xs.map((x, member) => x.mul(stepAt(member).inverse).round());
  if (blockLevels(weights) !== undefined) {
    const rounded = yield* unroll(xs.length, (i) => define((whole[i] as Real).mul(stepAt(i).step)));
    return yield* floatDot(rounded, like, quantsOf);
  }

  /** The part of a sub-block that has one step. */
  function* segmentOf({ members, zero }: SubBlock, first: number, length: number) {
    const bytes = members
      .slice(first, first + length)
      .map((member) => (whole[member] as Real).add(ROUNDING_BIAS).bitcast(u32));
    const words = yield* unroll(length / 4, (i) =>
      define(make(vec(4, u32), ...bytes.slice(4 * i, 4 * i + 4)).pack4xU8()),
    );
    const sum = summed(words.map((word) => word.dot4I8Packed(0x01010101)));
    const step = yield* define(stepAt(members[first] as number).step);
    return {
      first,
      words,
      step,
      sum: sum.to(f32).mul(step),
      start: zero === 0 ? [] : [yield* define(sum.mul(make(i32, -zero)))],
    };
  }
  const prepared = yield* unroll(like.length, function* (i) {
    const subBlock = like[i] as SubBlock;
    const length = subBlock.members.filter((member, _, [first = 0]) => groups[member] === groups[first]).length;
    const segments = yield* unroll(subBlock.members.length / length, (j) => segmentOf(subBlock, j * length, length));
    return {
      segments,
      xSum: subBlock.offset === undefined ? undefined : yield* define(summed(segments.map(({ sum }) => sum))),
    };
  });
  return (subBlocks) => {
    let sum: Real | undefined;
    for (const [i, subBlock] of subBlocks.entries()) {
      const [{ segments, xSum }, { packed }] = [prepared[i] as (typeof prepared)[number], subBlock];
      let dot: Real | undefined;
      for (const { first, words, step, start } of segments) {
        const products = words.map((word, j) => (packed[first / 4 + j] as Exp<'u32'>).dot4I8Packed(word));
        dot = multiplyAdd(summed([...start, ...products]).to(f32), step, dot);
      }
      sum = withFactors(subBlock, dot as Real, xSum, sum);
    }
    return Shader.of(sum as Real);
  };
}

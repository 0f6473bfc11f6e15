/** The quants of types with a codebook: looked up in workgroup memory, or, if the levels are small floats, moved into halves. */
import { blockLevels, type BlockType, type SubBlock } from '../../../formats/index.js';
import {
  array,
  type ArrayType,
  type Ref,
  unroll,
  barrier,
  define,
  f32,
  when,
  localIndex,
  make,
  Shader,
  type ShaderBlock,
  u32,
  workgroupMemory,
} from '../../../index.js';
import { each, type Index, plus, type Real, summed, times } from '../../common/packet.js';
import { type Dot, floatDot } from './dots.js';

type Quants = Pick<SubBlock, 'quants' | 'codes'> & Partial<Pick<SubBlock, 'packed' | 'codeBits'>>;

/** Gives a sub-block's quants, or those that `wanted` keeps. */
export type QuantReader = (
  subBlock: Quants,
  wanted?: <A>(all: readonly A[]) => readonly A[],
) => Shader<readonly Real[]>;

const all = <A>(list: readonly A[]): readonly A[] => list;

/** Picks a level out of constant words. A table would cost a load from global memory, which the whole workgroup would wait for. */
function levelAt(levels: readonly number[], code: Index): Real {
  const words = times(levels.length / 4, (i) =>
    make(
      u32,
      levels.slice(4 * i, 4 * i + 4).reduceRight((word, level) => word * 256 + level + 128, 0),
    ),
  );
  const word = words.reduce((before, own, i) => code.lt(4 * i).select(before, own));
  return word.shr(code.rem(4).mul(8)).and(255).to(f32).sub(128);
}

const codebookOf = (length: number): Shader<Ref<ArrayType<'f32'>>> =>
  workgroupMemory(array(f32, length), { label: 'codebook', uninitialized: true });

/** Shares `count` tasks among a workgroup. They are so few that a loop would cost more than they do. */
const shareOut = (count: number, invocations: number, task: (i: Index) => ShaderBlock<unknown>): Shader<unknown> =>
  unroll(Math.ceil(count / invocations), (pass) => {
    const i = plus(localIndex, pass * invocations);
    return when(i.lt(count), () => task(i));
  });

/** A codebook with its levels side by side. */
function* filled(levels: readonly number[], invocations: number, length: number): ShaderBlock<Ref<ArrayType<'f32'>>> {
  const codebook = yield* codebookOf(length);
  yield* shareOut(levels.length, invocations, (code) => codebook.at(code).store(levelAt(levels, code)));
  return codebook;
}

const BANKS = 32;

/** The workgroup memory of a codebook that is read by `shifts`. */
export const SHIFTED_BYTES = 4 * 16 * (2 + BANKS);

/**
 * One shift serves both codes of a byte, and a mask then gives each one's address: the low code's levels are 8 bytes apart,
 * and the high code's 128, with a copy in each bank.
 */
function* byShifts(levels: readonly number[], invocations: number): ShaderBlock<QuantReader> {
  const [low, high] = [yield* codebookOf(32), yield* codebookOf(16 * BANKS)];
  yield* shareOut((16 * BANKS) / 4, invocations, function* (i) {
    const level = yield* define(levelAt(levels, i.div(BANKS / 4)));
    yield* unroll(4, (j) => high.at(plus(i.mul(4), j)).store(level));
    yield* when(i.rem(BANKS / 4).eq(0), () => low.at(i.div(BANKS / 8)).store(level));
  });
  const bank = localIndex.and(BANKS - 1).shl(2);
  // Dawn clamps an index unless it is a remainder, which the driver drops. The complements keep our own passes from dropping it first.
  const indexAt = (byte: Index, length: number): Index => byte.not().not().shr(2).rem(length);
  return ({ codeBits = [] }, wanted = all) =>
    each(wanted(codeBits), ({ word, bit }) => {
      const shifted = bit < 8 ? word.shl(3) : word.shr(bit - (bit % 8) - 3);
      return bit % 8 === 0
        ? low.at(indexAt(shifted.and(0x78), 32)).load()
        : high.at(indexAt(shifted.and(0x780).or(bank), 16 * BANKS)).load();
    });
}

/** A dot product picks each code out of `packed`, which on CUDA gives its address in one instruction. */
function* byBytes(levels: readonly number[], invocations: number): ShaderBlock<QuantReader> {
  // With room for any byte, a lookup needs no bounds check.
  const codebook = yield* filled(levels, invocations, 256);
  return ({ packed = [] }, wanted = all) =>
    each(wanted(packed.flatMap((word) => times(4, (i) => word.dot4U8Packed(256 ** i)))), (code) =>
      codebook.at(code).load(),
    );
}

function* byCodes(levels: readonly number[], invocations: number): ShaderBlock<QuantReader> {
  const codebook = yield* filled(levels, invocations, levels.length);
  return ({ codes }, wanted = all) => each(wanted(codes), (code) => codebook.at(code).load());
}

const lookups = { codes: byCodes, bytes: byBytes, shifts: byShifts };

/** How a code becomes the address of its level. */
export type Lookup = keyof typeof lookups;

/** A codebook goes to workgroup memory, where no two levels that are read together share a bank. The whole workgroup must reach this. */
export const quantReader = (weights: BlockType, invocations: number, lookup: Lookup = 'codes'): Shader<QuantReader> =>
  Shader.gen(function* () {
    const levels = blockLevels(weights);
    if (levels === undefined) return ({ quants }: Quants, wanted = all) => Shader.of(wanted(quants));
    const reader = yield* lookups[lookup](levels, invocations);
    yield* barrier();
    return reader;
  });

/** What a half is too small by, when its low two bits of exponent and its top bit of fraction are a level's three. */
const SHORTFALL = 2 ** 15;

/** Whether the levels are those of a float with a sign, two bits of exponent and one of fraction, whose least is 1. */
export const hasSmallFloats = (weights: BlockType): boolean =>
  blockLevels(weights)?.every((level, code) => {
    const [exponent, fraction] = [(code >> 1) & 3, code & 1];
    return level === (code < 8 ? 1 : -1) * (exponent === 0 ? fraction : (2 + fraction) * 2 ** (exponent - 1));
  }) ?? false;

/** A multiply-add moves two codes to the top bytes of two halves, and carries each one's fourth bit up to the sign. */
const asHalves: QuantReader = ({ packed = [] }) =>
  Shader.of(
    packed.flatMap((word) => {
      const pairAt = (shift: number) => word.shl(shift).add(0x70007000).and(0x8e008e00).unpack2x16float();
      const [even, odd] = [pairAt(9), pairAt(1)];
      return [even.x, odd.x, even.y, odd.y];
    }),
  );

/** As `floatDot`, where `hasSmallFloats` holds and the device keeps subnormals. It needs no lookup. */
export function* smallFloatDot(xs: readonly Real[], like: readonly SubBlock[]): ShaderBlock<Dot> {
  // The activations make up the shortfall, so that no product underflows. If they have no room for it, the sum does.
  const hasRoom = summed(xs.map((x) => x.abs())).lt(2 ** 127 / SHORTFALL);
  const [before, after] = [hasRoom.select(make(f32, SHORTFALL), 1), hasRoom.select(make(f32, 1), SHORTFALL)];
  const [raised, rest] = [yield* each(xs, (x) => define(x.mul(before))), yield* define(after)];
  const dot = yield* floatDot(raised, like, asHalves);
  return (subBlocks) =>
    Shader.gen(function* () {
      return (yield* dot(subBlocks)).mul(rest);
    });
}

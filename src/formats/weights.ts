/** Decodes weights inside a kernel, from the descriptions of their block formats. */
import { each, mapResult } from '../free/free.js';
import { type Callee, misuse } from '../free/trace.js';
import type { Exp } from '../shader/expressions/exp-types.js';
import { make } from '../shader/expressions/make.js';
import type { Shader } from '../shader/program.js';
import { placedAt, type Site, siteOf } from '../shader/site.js';
import type { Ref } from '../shader/statements/ref.js';
import { range } from '../types/inspect.js';
import { type ArrayType, u32, vec } from '../types/type.js';
import { bitPosition, type Bits, type BlockFormat, blockFormats, type BlockType, type Field } from './blocks.js';
import { type FieldReader, fieldReader, type SubnormalInteger } from './in-kernel/fields.js';
import { type BlockElements, type Load, locator } from './in-kernel/loads.js';
import { rotationOf, type WeightRotation } from './in-kernel/rotation.js';

/** Weights that share their factors: each is `scale * quant + offset`. So their dot product needs each factor only once. */
export interface SubBlock {
  /** Their positions among the decoded weights. */
  readonly members: readonly number[];
  /** Absent for plain floats. */
  readonly scale: Exp<'f32'> | undefined;
  readonly offset: Exp<'f32'> | undefined;
  /** The factors of each. The first is the block's own, and the second, if there is one, the sub-block's. */
  readonly factors: { readonly scale: readonly Exp<'f32'>[]; readonly offset: readonly Exp<'f32'>[] };
  readonly quants: readonly Exp<'f32'>[];
  /** For a type with `blockLevels`, each quant's index into them. */
  readonly codes: readonly Exp<'u32'>[];
  /** Where each of the `codes` lies: from `bit` up in `word`, among other bits. */
  readonly codeBits: readonly { readonly word: Exp<'u32'>; readonly bit: number }[];
  /** For integers, the quants plus `zero`, four signed bytes to a word. For a type with `blockLevels`, its `codes`. */
  readonly packed: readonly Exp<'u32'>[];
  readonly zero: number;
  /** For integers with no levels, the weights themselves by way of subnormal halves, which is faster. WGSL may flush those; CUDA keeps them. */
  readonly bySubnormals: readonly Exp<'f32'>[];
  /** For integers with no levels, the quants as subnormal f32s, which take one mask each. */
  readonly inPlace: readonly SubnormalInteger[];
  /** The same as subnormal halves, two to a mask. */
  readonly inHalves: readonly SubnormalInteger[];
  /** The second of each of the `factors`, where there is one, as a subnormal of this type. */
  subnormalFactors(type: 'f32' | 'f16'): Record<'scale' | 'offset', SubnormalInteger | undefined>;
}

/** Some elements of one block. To start their loads early and decode later, `define` the `loads` first. */
export interface DecodedWeights {
  readonly loads: readonly Exp[];
  readonly values: readonly Exp<'f32'>[];
  readonly subBlocks: readonly SubBlock[];
}

function blockFormatOf(type: BlockType): BlockFormat {
  if (Object.hasOwn(blockFormats, type)) return blockFormats[type];
  throw misuse(blockFormatOf, `There is no block type ${type}. There are ${Object.keys(blockFormats).join(', ')}.`);
}

/** Plain floats as blocks of a whole run, so that neighbours share their words. */
function formatOf(type: BlockType, length: number): BlockFormat {
  const format = blockFormatOf(type);
  if (format.elements > 1) return format;
  const parts = format.quant.parts.map((part) => ({ ...part, steps: [{ count: length, stride: part.width }] }));
  return { ...format, elements: length, bytes: format.bytes * length, quant: { ...format.quant, parts } };
}

/** The numbers that have no bit outside `mask`, in order. */
const offsetsIn = (mask: number): number[] => range(mask + 1).filter((offset) => (offset & ~mask) === 0);

/** The weights in one block of a type, and its bytes. A block of floats is one of them. */
export const blockSize = (type: BlockType): { readonly elements: number; readonly bytes: number } =>
  blockFormatOf(type);

/** The codebook of a type whose quants are not evenly spaced, such as IQ4_NL. */
export const blockLevels = (type: BlockType): readonly number[] | undefined =>
  blockFormatOf(type).quant.levels?.slice();

/**
 * The offsets of up to `count` weights, a power of two from 4 to 128, that are best decoded together in rows of `columns`:
 * neighbours, and with them the weights that share their bytes, so that every bit that is loaded is used.
 */
export function weightOffsets(type: BlockType, columns: number, count: number): number[] {
  const { elements, bytes, quant } = blockFormatOf(type);
  if (elements === 1)
    return range([8, 4, 2].find((run) => run <= count && run * bytes <= 16 && columns % run === 0) ?? 1);
  const bits = range(Math.log2(elements)).map((bit) => 2 ** bit);
  const sharing = (part: Bits): number[] => bits.filter((bit) => bitPosition(part, bit) >> 3 === part.bit >> 3);
  const [low = [], high = []] = quant.parts.map(sharing);
  const order = [...new Set([1, 2, ...low, 4, 8, ...high, ...bits])];
  return offsetsIn(order.slice(0, Math.log2(count)).reduce((mask, bit) => mask | bit, 0));
}

const lazy = <A>(build: () => A): (() => A) => {
  let built: A | undefined;
  return () => (built ??= build());
};

function subBlocksOf(format: BlockFormat, count: number, read: (field: Field) => FieldReader): () => SubBlock[] {
  const [scales, quant, offsets] = [format.scale.map(read), read(format.quant), format.offset?.factors.map(read) ?? []];
  const factors = [...scales, ...offsets];
  return lazy(() => {
    const values = range(count).map((i) => factors.map(({ value }) => value(i)));
    const firstLike = values.map((own) => values.findIndex((other) => own.every((value, i) => value === other[i])));
    return [...new Set(firstLike)].map((first) => {
      const members = range(count).filter((i) => firstLike[i] === first);
      const product = (readers: FieldReader[]): Exp<'f32'> | undefined =>
        readers.length === 0 ? undefined : readers.map(({ value }) => value(first)).reduce((a, b) => a.mul(b));
      const [offset, quants] = [product(offsets), lazy(() => members.map(quant.value))];
      return {
        members,
        scale: product(scales),
        offset: format.offset?.sign === -1 ? offset?.neg() : offset,
        factors: {
          scale: scales.map(({ value }) => value(first)),
          offset: offsets.map(({ value }, i) =>
            i === 0 && format.offset?.sign === -1 ? value(first).neg() : value(first),
          ),
        },
        zero: format.quant.zero,
        get quants() {
          return quants();
        },
        get codes() {
          return members.map(quant.code);
        },
        get bySubnormals() {
          const scale = product(scales) as Exp<'f32'>;
          return members.map((member) => {
            const { value, unit, bias } = quant.subnormal(member);
            // No type has both an offset and a bias, and a bias is a power of two, so this rounds as the host does.
            return value.fma(scale.mul(unit), this.offset ?? scale.mul(-bias));
          });
        },
        get inPlace() {
          return members.map((member) => quant.inPlace(member, 'f32'));
        },
        get codeBits() {
          return members.map(quant.bits);
        },
        get inHalves() {
          return members.map((member) => quant.inPlace(member, 'f16'));
        },
        subnormalFactors: (type) => ({
          scale: scales[1]?.inPlace(first, type),
          offset: offsets[1]?.inPlace(first, type),
        }),
        get packed() {
          return range(members.length >> 2).map((word) => quant.bytes(members[4 * word] as number));
        },
      };
    });
  });
}

type Which = number | readonly number[];

function elementsOf(caller: Callee, type: BlockType, which: Which) {
  const mask = typeof which === 'number' ? which - 1 : (which.at(-1) ?? -1);
  const format = formatOf(type, mask + 1);
  const elements = mask >= 0 && mask < format.elements ? offsetsIn(mask) : [];
  const isRun = typeof which === 'number' || blockFormats[type].elements === 1;
  const isListed = typeof which === 'number' || which.join() === elements.join();
  if (elements.length === 0 || !isListed || (isRun && elements.length !== mask + 1))
    throw misuse(
      caller,
      `Decode a power of two of neighbours within one block of ${type}, or what weightOffsets gives.`,
    );
  return { format, mask, elements };
}

const wideOf = ({ bytes }: Load): 2 | 4 => (bytes / 4) as 2 | 4;

const readFrom =
  (words: Exp<ArrayType<'u32'>>) =>
  (load: Load): Exp => {
    if (load.bytes < 4) return load.bytes === 1 ? words.byte(load.address) : words.short(load.address);
    return load.bytes === 4 ? words.at(load.address) : words.wide(load.address, wideOf(load));
  };

function loadFrom(memory: Ref<ArrayType<'u32'>>, load: Load): Shader<Exp> {
  if (load.bytes < 4) return load.bytes === 1 ? memory.byte(load.address) : memory.short(load.address);
  return load.bytes === 4 ? memory.at(load.address).load() : memory.wide(load.address, wideOf(load)).load();
}

function decoded(
  site: Site,
  read: (load: Load) => Exp,
  given: BlockElements,
  prefetched?: readonly Exp[],
): DecodedWeights {
  const { format, elements } = given;
  const loads: Exp[] = [];
  const locate = locator(given, (load) => {
    loads.push(prefetched?.[loads.length] ?? read(load));
    return loads.at(-1) as Exp;
  });
  const subBlocks = placedAt(site, () =>
    subBlocksOf(format, elements.length, (field) =>
      fieldReader(field, elements, field.parts.map(locate), given.nought),
    ),
  );
  if (prefetched !== undefined && prefetched.length !== loads.length)
    throw misuse(decoded, `These weights take ${loads.length} loads, and ${prefetched.length} were prefetched.`);
  const values = lazy(() => {
    const all: Exp<'f32'>[] = [];
    for (const { members, scale, offset, quants } of subBlocks())
      // Every format's product fits an f32's 24 bits, so fusing it with the sum changes nothing.
      quants.forEach((quant, i) => {
        all[members[i] as number] =
          scale === undefined ? quant : offset === undefined ? scale.mul(quant) : scale.fma(quant, offset);
      });
    return all;
  });
  return {
    loads,
    get values() {
      return placedAt(site, values);
    },
    get subBlocks() {
      return placedAt(site, subBlocks);
    },
  };
}

/**
 * Inside a kernel, decodes weights from column `index` on, in the row that starts at weight `row`, to the same values as
 * the host. `which` is a number of neighbours, a power of two that divides both positions, or else `weightOffsets`, whose
 * last has no bit in common with `index`. A row starts a block. The positions come apart so that rows can share the work on `index`.
 * `prefetched` takes the place of the loads: it is the `loads` of a like call, which a loop has carried from its last pass.
 */
export function decodeWeights(
  words: Exp<ArrayType<'u32'>>,
  type: BlockType,
  row: Exp<'u32'>,
  index: Exp<'u32'>,
  which: number | readonly number[],
  prefetched?: readonly Exp[],
): DecodedWeights {
  const block = elementsOf(decodeWeights, type, which);
  const rowStart = (size: number): Exp<'u32'> => row.div(block.format.elements).mul(block.format.bytes / size);
  return decoded(siteOf(decodeWeights), readFrom(words), { ...block, rowStart, index }, prefetched);
}

/** The same columns of any row of a matrix. */
export interface WeightRows {
  /** If present, the weights come in another order, which is the same in every row. */
  readonly rotation: WeightRotation | undefined;
  /** As `decodeWeights`, of the row with this number. */
  at(words: Exp<ArrayType<'u32'>>, row: Exp<'u32'>, prefetched?: readonly Exp[]): DecodedWeights;
}

/**
 * As `decodeWeights`, for a kernel that takes the same columns from many rows of `columns` weights, and can take them in
 * any order. `alignment` divides the bytes of a row. The greater it is, up to 16, the wider the loads of unaligned blocks.
 */
export function weightRows(
  type: BlockType,
  { columns, alignment }: { readonly columns: Exp<'u32'>; readonly alignment: number },
  index: Exp<'u32'>,
  which: number | readonly number[],
): WeightRows {
  const block = elementsOf(weightRows, type, which);
  const { elements, bytes } = block.format;
  const [rotation, blocks] = [rotationOf(block.format, index, block.mask, alignment), columns.div(elements)];
  // Blocks of several parts have an even number of weights.
  const nought = columns.rem(2);
  // The last factor shows that wide loads are aligned.
  const strideOf = (size: number): Exp<'u32'> =>
    rotation === undefined || rotation.step >= 4
      ? blocks.mul(bytes / size)
      : blocks
          .mul(bytes)
          .div(rotation.unit)
          .mul(rotation.unit / size);
  const at: WeightRows['at'] = (words, row, prefetched) =>
    decoded(
      siteOf(at),
      readFrom(words),
      { ...block, rotation, nought, index, rowStart: (size) => row.mul(strideOf(size)) },
      prefetched,
    );
  return { rotation, at };
}

/** The same columns of any row in workgroup memory. */
export interface WorkgroupWeights {
  /** If present, the weights come in another order, which is the same in every row. */
  readonly rotation: WeightRotation | undefined;
  /** Those of a row of zeros, which shows what the sub-blocks are before any row is loaded. */
  readonly zeros: DecodedWeights;
  /** Loads them from the row that starts at this pointer. */
  load(row: Ref<ArrayType<'u32'>>): Shader<DecodedWeights>;
}

/**
 * As `weightRows`, for rows that a kernel has copied to workgroup memory, each to a multiple of 16 bytes. Where blocks are
 * not whole words, it may load and discard the word after a row, and the rest of that word's 16 bytes. With `inOrder`
 * there is no rotation, a row need only be aligned as its blocks are, and nothing is loaded past that word.
 */
export function workgroupWeights(
  type: BlockType,
  index: Exp<'u32'>,
  which: number | readonly number[],
  { inOrder = false }: { readonly inOrder?: boolean } = {},
): WorkgroupWeights {
  const [block, site] = [elementsOf(workgroupWeights, type, which), siteOf(workgroupWeights)];
  const rotation = inOrder ? undefined : rotationOf(block.format, index, block.mask, 4);
  const [given, loads] = [{ ...block, rotation, index, rowStart: () => make(u32, 0) }, [] as Load[]];
  function zero(load: Load): Exp {
    loads.push(load);
    return make(load.bytes > 4 ? vec(wideOf(load), u32) : u32);
  }
  const load: WorkgroupWeights['load'] = (row) =>
    mapResult(
      each(loads, (load) => loadFrom(row, load)),
      (loaded) => decoded(site, zero, given, loaded),
    );
  return { rotation, zeros: decoded(site, zero, given), load };
}

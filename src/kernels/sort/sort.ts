/** A stable radix sort, from the lowest digit up, between the caller's buffers and a scratch copy. No workgroup waits for another. */
import {
  type Abilities,
  array,
  type Device,
  type Family,
  family,
  familyCall,
  Gpu,
  type GpuBlock,
  u32,
} from '../../index.js';
import { foldOf } from '../collective/operator.js';
import { teamShape } from '../collective/teams.js';
import { tileFault, tileShortlist } from '../collective/tile.js';
import { type Counted, type DeviceArray, elementAmong, refuse } from '../common/arguments.js';
import { hasManyRegisters, memoryFault } from '../common/limits.js';
import { scanPasses } from '../scan.js';
import { countDigits, moveKeys, type SortShape } from './kernels.js';
import { flipsOf, type KeyType } from './keys.js';

/** Invocations in a workgroup, the keys that each takes, and the bits of a key that one pass sorts by. */
export interface SortTiling {
  readonly invocations: number;
  readonly items: number;
  readonly bits: number;
}

/** The buffers of a sort, both changed in place. Each value goes with the key at its index. */
export interface SortBuffers {
  readonly keys: DeviceArray<KeyType>;
  readonly values?: DeviceArray<KeyType>;
}

/** The bits of a key from the first number up to the second. */
type BitRange = readonly [from: number, to: number];

/** What keys are put in order by. */
interface Order {
  readonly descending: boolean;
  readonly keyBits: BitRange;
}

/** Up to this many tiles, adding up their counts in each is quicker than a scan between the two kernels. */
const fewTiles = ({ invocations }: SortTiling): number => invocations / 2;

function* passes(
  device: Device,
  { keys, values }: SortBuffers,
  length: number,
  { descending, keyBits: [lowest, end] }: Order,
  tiling: SortTiling,
): GpuBlock<void> {
  if (length < 2 || lowest === end) return;
  const { abilities } = device;
  const { invocations, items, bits } = tiling;
  const workgroups = Math.ceil(length / (invocations * items));
  const scanned = workgroups > fewTiles(tiling);
  const shape: SortShape = { ...teamShape(abilities, invocations), items, bits, scanned };
  const runs = workgroups * 2 ** bits;
  const words = (count: number, label: string): Gpu<DeviceArray<'u32'>> => device.scratch(array(u32), count, { label });
  const counts = yield* words(runs, 'digit counts');
  const starts = scanned ? yield* words(runs, 'run starts') : counts;
  const own = { keys: keys.as(array(u32)), values: values?.as(array(u32)) };
  let from = own;
  let to = {
    keys: yield* words(length, 'keys'),
    values: values === undefined ? undefined : yield* words(length, 'values'),
  };
  const fitting = tileShortlist(abilities).find((each) => tileFault(each, abilities) === undefined);
  const scanTiling = { ...(fitting ?? { invocations, rounds: 4 }), singlePass: false };
  const move = moveKeys({ ...shape, withValues: values !== undefined });
  for (let shift = lowest; shift < end; shift += bits, [from, to] = [to, from]) {
    const mask = 2 ** Math.min(bits, end - shift) - 1;
    const pass = { length, shift, mask, ...flipsOf(keys.type.element, descending) };
    yield* device.dispatch(countDigits(shape), { pass, keys: from.keys, counts }, { workgroups });
    if (scanned) yield* scanPasses(device, { x: counts, y: starts }, runs, foldOf(u32, u32), true, scanTiling);
    const moved = values === undefined ? {} : { values: from.values, sortedValues: to.values };
    yield* device.dispatch(move, { pass, starts, keys: from.keys, sortedKeys: to.keys, ...moved }, { workgroups });
  }
  // An odd number of passes ends in the scratch copy.
  if (from === own) return;
  yield* from.keys.copyTo(own.keys.slice(0, length));
  if (own.values !== undefined) yield* (from.values as DeviceArray).copyTo(own.values.slice(0, length));
}

/** The ranges that the laws try: every bit, whole digits, and a range that starts and ends inside digits. */
const sampleBits = { all: [0, 32], low: [0, 8], middle: [3, 22] } as const;

/** A key's bits in a range, once they are in the key's order. */
function bitsOf(key: number, type: KeyType, [from, to]: BitRange): number {
  const [word = 0] = type === 'f32' ? new Uint32Array(Float32Array.of(key).buffer) : [key];
  const { always, ifNegative } = flipsOf(type);
  return ((word ^ always ^ ((word >> 31) & ifNegative)) >>> from) % 2 ** (to - from);
}

function impossible(_: unknown, tiling: SortTiling, abilities: Abilities): string | undefined {
  const { invocations, items, bits } = tiling;
  if (![1, 2, 4, 8].includes(bits)) return 'bits must be 1, 2, 4 or 8';
  const fault = tileFault({ invocations, rounds: items }, abilities)?.replace('rounds', 'items');
  if (fault !== undefined) return fault;
  const teams = invocations / teamShape(abilities, invocations).width;
  const bytes = 4 * (invocations * items + (teams + 1) * 2 ** bits + 2 * teams) + 64;
  return (
    memoryFault(bytes, abilities.limits) ??
    (teams * Math.ceil(2 ** bits / invocations) > 64
      ? 'its teams are too narrow: each invocation would add up more than 64 counts'
      : undefined)
  );
}

const sortFamily = /* @__PURE__ */ family({
  name: 'sort',
  shape: {
    length: { max: 2 ** 29 },
    key: ['u32', 'i32', 'f32'],
    withValues: [true, false],
    descending: [false, true],
    ties: [false, true],
    keyBits: ['all', 'low', 'middle'],
  },
  tiling: { invocations: [4, 32, 64, 128, 256, 512], items: [1, 2, 4, 8, 12, 16, 24], bits: [8, 4] },
  buffers: ({ length, key, withValues, ties }) => ({
    keys: { inout: array(key), length, range: ties && key !== 'f32' ? [key === 'u32' ? 250 : -5, 260] : undefined },
    values: withValues ? { inout: array(u32), length } : undefined,
  }),
  program: (device, buffers, { length, descending, keyBits = 'all' }, tiling) =>
    passes(device, buffers, length, { descending, keyBits: sampleBits[keyBits] }, tiling),
  specification(_, inputs, { length, key, descending, keyBits = 'all' }) {
    const { keys, values } = inputs as { keys: ArrayLike<number>; values?: Uint32Array };
    const isNegativeZero = (i: number): number => Number(Object.is(keys[i], -0));
    const part = (i: number): number => bitsOf(keys[i] as number, key, sampleBits[keyBits]);
    const compare = (a: number, b: number): number =>
      keyBits === 'all'
        ? (keys[a] as number) - (keys[b] as number) || isNegativeZero(b) - isNegativeZero(a)
        : part(a) - part(b);
    const order = Array.from({ length }, (_, i) => i).sort((a, b) => (descending ? compare(b, a) : compare(a, b)));
    return {
      keys: order.map((i) => keys[i] as number),
      ...(values === undefined ? {} : { values: order.map((i) => values[i] as number) }),
    };
  },
  impossible,
  shortlist: ({ length }, abilities) =>
    abilities.software
      ? [
          { invocations: 64, items: 4, bits: 8 },
          { invocations: 64, items: 4, bits: 4 },
        ]
      : [
          // Short arrays are bound by the time that one tile takes.
          ...(length > 2 ** 19 ? [] : [{ invocations: 256, items: length > 2 ** 15 ? 8 : 4, bits: 8 }]),
          { invocations: 256, items: hasManyRegisters(abilities) ? 16 : 12, bits: 8 },
          { invocations: 256, items: 8, bits: 8 },
          { invocations: 128, items: 8, bits: 8 },
          { invocations: 64, items: 16, bits: 4 },
        ],
  tiles: (_, { invocations, items }) => ({ length: invocations * items }),
  // Every pass reads and writes it all, and a key costs far more than a multiplication.
  work: ({ length }) => 256 * length,
  typical: ({ software }) => ({
    length: software ? 2 ** 16 : 2 ** 22,
    key: 'i32' as const,
    withValues: true,
    descending: false,
    ties: false,
    keyBits: 'all' as const,
  }),
});

/** How to sort. */
export interface SortOptions extends Counted {
  /** Greatest first. Equal keys keep their order all the same. */
  readonly descending?: boolean;
  /**
   * Compares only the bits from the first number up to the second, and so makes fewer passes: `[0, 12]` suits keys from 0 to
   * 4095. By default, `[0, 32]`. A signed key counts with its top bit flipped, and a negative float with all flipped.
   */
  readonly keyBits?: readonly [from: number, to: number];
  /** Whatever it leaves out is picked for the device. */
  readonly tiling?: Partial<SortTiling> | undefined;
}

function validBits(given: unknown): BitRange {
  const [from = NaN, to = NaN] = Array.isArray(given) && given.length === 2 ? (given as number[]) : [];
  return Number.isInteger(from) && Number.isInteger(to) && from >= 0 && from <= to && to <= 32
    ? [from, to]
    : refuse(`keyBits must be [from, to], whole numbers with 0 <= from <= to <= 32; got ${JSON.stringify(given)}`);
}

/** Sorts keys, with their values, stably and in place. Among floats -0 comes before 0, and a NaN beyond the infinity of its sign. */
export const sort = /* @__PURE__ */ familyCall(sortFamily as unknown as Family, {
  options: ['descending', 'keyBits', 'length'],
  optional: ['values'],
  generic: ['values'],
  plan({ keys, values }: SortBuffers, { length = keys.length, descending = false, keyBits = [0, 32] }: SortOptions) {
    const key = elementAmong('keys', keys, 'u32', 'i32', 'f32');
    if (values !== undefined) elementAmong('values', values, 'u32', 'i32', 'f32');
    if (values?.range.buffer === keys.range.buffer && values.range.offset === keys.range.offset)
      refuse('keys and values must be different buffers');
    const order = { descending, keyBits: validBits(keyBits) };
    return {
      shape: { length, key, withValues: values !== undefined, descending, ties: false, keyBits: 'all' },
      program: (device, buffers, _, tiling) => passes(device, buffers, length, order, tiling as never),
    };
  },
});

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

const shapeOf = (abilities: Abilities, { invocations, items, bits }: SortTiling): SortShape => ({
  ...teamShape(abilities, invocations),
  items,
  bits,
});

function* passes(
  device: Device,
  { keys, values }: SortBuffers,
  length: number,
  descending: boolean,
  tiling: SortTiling,
): GpuBlock<void> {
  if (length < 2) return;
  const { abilities } = device;
  const shape = shapeOf(abilities, tiling);
  const workgroups = Math.ceil(length / (tiling.invocations * tiling.items));
  const runs = workgroups * 2 ** tiling.bits;
  const words = (count: number, label: string): Gpu<DeviceArray<'u32'>> => device.zeros(array(u32), count, { label });
  const [counts, starts] = [yield* words(runs, 'digit counts'), yield* words(runs, 'run starts')];
  let from = { keys: keys.as(array(u32)), values: values?.as(array(u32)) };
  let to = {
    keys: yield* words(length, 'keys'),
    values: values === undefined ? undefined : yield* words(length, 'values'),
  };
  const fitting = tileShortlist(abilities).find((each) => tileFault(each, abilities) === undefined);
  const scanTiling = { ...(fitting ?? { invocations: tiling.invocations, rounds: 4 }), singlePass: false };
  const move = moveKeys({ ...shape, withValues: values !== undefined });
  for (let shift = 0; shift < 32; shift += tiling.bits, [from, to] = [to, from]) {
    const pass = { length, shift, ...flipsOf(keys.type.element, descending) };
    yield* device.dispatch(countDigits(shape), { pass, keys: from.keys, counts }, { workgroups });
    yield* scanPasses(device, counts, starts, runs, foldOf(u32, u32), true, scanTiling);
    const moved = values === undefined ? {} : { values: from.values, sortedValues: to.values };
    yield* device.dispatch(move, { pass, starts, keys: from.keys, sortedKeys: to.keys, ...moved }, { workgroups });
  }
}

function impossible(_: unknown, tiling: SortTiling, abilities: Abilities): string | undefined {
  const { invocations, items, bits } = tiling;
  // An even number of passes ends in the caller's buffers.
  if (![1, 2, 4, 8].includes(bits)) return 'bits must be 1, 2, 4 or 8';
  const fault = tileFault({ invocations, rounds: items }, abilities)?.replace('rounds', 'items');
  if (fault !== undefined) return fault;
  const teams = invocations / teamShape(abilities, invocations).width;
  const bytes = 4 * (invocations * items + (teams + 1) * 2 ** bits + teams) + 64;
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
  },
  tiling: { invocations: [4, 32, 64, 128, 256, 512], items: [1, 2, 4, 8, 12, 16, 24], bits: [8, 4] },
  buffers: ({ length, key, withValues, ties }) => ({
    keys: { inout: array(key), length, range: ties && key !== 'f32' ? [key === 'u32' ? 250 : -5, 260] : undefined },
    values: withValues ? { inout: array(u32), length } : undefined,
  }),
  program: (device, buffers, { length, descending }, tiling) => passes(device, buffers, length, descending, tiling),
  specification(_, inputs, { length, descending }) {
    const { keys, values } = inputs as { keys: ArrayLike<number>; values?: Uint32Array };
    const isNegativeZero = (i: number): number => Number(Object.is(keys[i], -0));
    const compare = (a: number, b: number): number =>
      (keys[a] as number) - (keys[b] as number) || isNegativeZero(b) - isNegativeZero(a);
    const order = Array.from({ length }, (_, i) => i).sort((a, b) => (descending ? compare(b, a) : compare(a, b)));
    return {
      keys: order.map((i) => keys[i] as number),
      ...(values === undefined ? {} : { values: order.map((i) => values[i] as number) }),
    };
  },
  impossible,
  shortlist: (_, abilities) =>
    abilities.software
      ? [
          { invocations: 64, items: 4, bits: 8 },
          { invocations: 64, items: 4, bits: 4 },
        ]
      : [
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
  }),
});

/** How to sort. */
export interface SortOptions extends Counted {
  /** Greatest first. Equal keys keep their order all the same. */
  readonly descending?: boolean;
  /** Whatever it leaves out is picked for the device. */
  readonly tiling?: Partial<SortTiling> | undefined;
}

/** Sorts keys, with their values, stably and in place. Among floats -0 comes before 0, and a NaN beyond the infinity of its sign. */
export const sort = /* @__PURE__ */ familyCall(sortFamily as unknown as Family, {
  options: ['descending', 'length'],
  optional: ['values'],
  generic: ['values'],
  plan({ keys, values }: SortBuffers, { length = keys.length, descending = false }: SortOptions) {
    const key = elementAmong('keys', keys, 'u32', 'i32', 'f32');
    if (values !== undefined) elementAmong('values', values, 'u32', 'i32', 'f32');
    if (values?.range.buffer === keys.range.buffer && values.range.offset === keys.range.offset)
      refuse('keys and values must be different buffers');
    return { shape: { length, key, withValues: values !== undefined, descending, ties: false } };
  },
});

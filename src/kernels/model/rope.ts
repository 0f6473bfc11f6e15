/**
 * Rotary position embedding. The cosines and sines come from a table made on the host in double precision: WGSL's own
 * are good to 11 bits within one turn, and promise nothing at the angles of a long context.
 */
import { memoised } from '../../family/memo.js';
import {
  array,
  type ArrayType,
  type Device,
  type DeviceBuffer,
  f32,
  family,
  type Family,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  pickTiling,
  struct,
  u32,
  uniform,
  vec,
  when,
} from '../../index.js';
import { demandBuffers, demandCounts, demandOptions, refuse } from '../collective/sizes.js';
import { flatFamily, type FlatTiling } from './flat.js';
import { demandArrays, type Floats } from './sizes.js';

/** `x` is `tokens` by `heads` by `headSize`. */
export interface RopeShape {
  readonly tokens: number;
  readonly heads: number;
  readonly headSize: number;
  /** How many of a head's first elements turn: an even number. */
  readonly rotated: number;
  /** `adjacent` pairs 0 with 1, as Llama's GGUF files want; `halves` pairs 0 with `rotated / 2`, as GPT-NeoX does. */
  readonly pairs: 'adjacent' | 'halves';
}

const sizes = struct(
  { count: u32, heads: u32, headSize: u32, pairs: u32, step: u32, distance: u32 },
  { label: 'Sizes' },
);
const turnsType = array(vec(2, f32));

const ropeKernel = memoised((invocations: number) => {
  const bindings = {
    sizes: uniform(sizes),
    positions: input(array(u32)),
    turns: input(turnsType),
    x: inout(array(f32)),
  };
  return kernel({ name: 'rope', workgroup: [invocations], bindings }, ({ sizes, positions, turns, x }) =>
    when(globalId.x.lt(sizes.field('count')), function* () {
      const pairs = sizes.field('pairs');
      const [head, pair] = [globalId.x.div(pairs), globalId.x.rem(pairs)];
      const turn = turns.at(
        positions
          .at(head.div(sizes.field('heads')))
          .mul(pairs)
          .add(pair),
      );
      const first = head.mul(sizes.field('headSize')).add(pair.mul(sizes.field('step')));
      const [real, imaginary] = [x.at(first), x.at(first.add(sizes.field('distance')))];
      const [a, b] = [yield* real.load(), yield* imaginary.load()];
      yield* real.store(a.mul(turn.x).sub(b.mul(turn.y)));
      yield* imaginary.store(a.mul(turn.y).add(b.mul(turn.x)));
    }),
  );
});

interface Buffers {
  readonly x: Floats;
  /** Each token's position: a row of `turns`. */
  readonly positions: DeviceBuffer<ArrayType<'u32'>>;
  /** What `ropeTable` gives. */
  readonly turns: Floats;
}

function* program(
  device: Device,
  { x, positions, turns }: Buffers,
  shape: RopeShape,
  { invocations }: FlatTiling,
): Generator<Gpu<unknown>, void> {
  const { tokens, heads, headSize } = shape;
  const pairs = shape.rotated / 2;
  const count = tokens * heads * pairs;
  const [step, distance] = shape.pairs === 'adjacent' ? [2, 1] : [1, pairs];
  if (count === 0) return;
  const bound = { sizes: { count, heads, headSize, pairs, step, distance }, positions, turns: turns.as(turnsType), x };
  yield* device.dispatch(ropeKernel(invocations), bound, { invocations: count });
}

const CHECKED_POSITIONS = 7;

const ropeFamily = family({
  name: 'rope',
  ...flatFamily,
  shape: {
    tokens: {},
    heads: {},
    headSize: { max: 512 },
    rotated: { max: 512, multipleOf: 2 },
    pairs: ['adjacent', 'halves'],
  },
  buffers: ({ tokens, heads, headSize, rotated }: RopeShape) => ({
    x: { inout: array(f32), length: tokens * heads * headSize, columns: headSize },
    positions: { input: array(u32), length: tokens, range: [0, CHECKED_POSITIONS - 1] },
    turns: { input: array(f32), length: CHECKED_POSITIONS * rotated },
  }),
  adjust: (shape) => ({ ...shape, headSize: Math.max(shape.headSize, shape.rotated) }),
  program,
  specification: (math, { x, positions, turns }, { heads, headSize, rotated, pairs }) => ({
    x(index) {
      const element = index % headSize;
      if (element >= rotated) return undefined;
      const distance = pairs === 'adjacent' ? 1 : rotated / 2;
      const isSecond = Math.floor(element / distance) % 2 === 1;
      const pair = pairs === 'adjacent' ? element >> 1 : element % distance;
      const turn = (positions[Math.floor(index / headSize / heads)] as number) * rotated + 2 * pair;
      const own = math.mul(x[index] as number, turns[turn] as number);
      const other = math.mul(x[index + (isSecond ? -distance : distance)] as number, turns[turn + 1] as number);
      return isSecond ? math.add(own, other) : math.sub(own, other);
    },
  }),
  tiles: () => ({ tokens: 2, heads: 4, headSize: 16, rotated: 8 }),
  typical: () => ({ tokens: 128, heads: 32, headSize: 128, rotated: 128, pairs: 'adjacent' as const }),
});

/** The sizes of a rotation, and how to run it. By default it has one token, and turns the whole head in adjacent pairs. */
export interface RopeOptions
  extends Pick<RopeShape, 'heads' | 'headSize'>, Partial<Pick<RopeShape, 'tokens' | 'rotated' | 'pairs'>> {
  readonly tiling?: Partial<FlatTiling> | undefined;
}

/** Turns each pair of `x`, in place, by its token's position. Positions are read on the device, so a recording serves them all. */
export function rope(device: Device, buffers: Buffers, options: RopeOptions): Gpu<void> {
  return Gpu.gen(() => {
    demandBuffers('rope', buffers, 'x', 'positions', 'turns');
    demandOptions('rope', options, 'tokens', 'heads', 'headSize', 'rotated', 'pairs');
    const { tokens = 1, heads, headSize, rotated = headSize, pairs = 'adjacent', tiling } = options;
    demandCounts('rope', { tokens, heads, headSize, rotated });
    if (rotated % 2 !== 0 || rotated > headSize)
      refuse('rope', `rotated must be even and at most headSize, ${headSize}; got ${rotated}`);
    if (!['adjacent', 'halves'].includes(pairs)) refuse('rope', `pairs must be adjacent or halves; got ${pairs}`);
    demandArrays('rope', buffers, {
      x: [f32, tokens * heads * headSize],
      positions: [u32, tokens],
      turns: [f32, tokens === 0 ? 0 : rotated],
    });
    const shape = { tokens, heads, headSize, rotated, pairs };
    return program(device, buffers, shape, pickTiling(ropeFamily, shape, device.abilities, tiling));
  });
}

/** Every tiling of `rope`, for the laws and the tuner. */
rope.family = ropeFamily as Family<RopeShape, FlatTiling, ReturnType<typeof ropeFamily.buffers>>;

/** What `ropeTable` covers. */
export interface RopeTableOptions {
  /** Positions from 0 up to this. */
  readonly capacity: number;
  readonly rotated: number;
  /** 10000 by default. */
  readonly base?: number;
  /** What each pair's frequency is divided by, to stretch the context. */
  readonly factors?: ArrayLike<number>;
}

/** For each position and pair, the cosine and sine of `position * base ** (-2 * pair / rotated)`. Bad sizes throw a `GpuError`. */
export function ropeTable({ capacity, rotated, base = 10000, factors }: RopeTableOptions): Float32Array<ArrayBuffer> {
  const pairs = rotated / 2;
  demandCounts('ropeTable', { capacity, 'half of rotated': pairs });
  if (!(base > 0)) refuse('ropeTable', `base must be above 0; got ${base}`);
  if ((factors?.length ?? pairs) !== pairs)
    refuse('ropeTable', `it needs ${pairs} factors, and got ${factors?.length}`);
  const table = new Float32Array(capacity * rotated);
  for (let pair = 0; pair < pairs; pair++) {
    const frequency = base ** (-pair / pairs) / (factors?.[pair] ?? 1);
    for (let position = 0; position < capacity; position++) {
      table[position * rotated + 2 * pair] = Math.cos(position * frequency);
      table[position * rotated + 2 * pair + 1] = Math.sin(position * frequency);
    }
  }
  return table;
}

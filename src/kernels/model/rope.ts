/**
 * Rotary position embedding. The cosines and sines come from a table made on the host in double precision: WGSL's own
 * are good to 11 bits within one turn, and promise nothing at the angles of a long context.
 */
import {
  array,
  type ArrayType,
  assert,
  type Device,
  type DeviceBuffer,
  f32,
  family,
  type Family,
  familyCall,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  memoised,
  struct,
  u32,
  uniform,
  vec,
  when,
} from '../../index.js';
import { demandCounts, type Floats, oneUnlessAmbiguous, refuse } from '../common/arguments.js';
import { nanFrom } from '../common/packet.js';
import { flatFamily, type FlatTiling } from './flat.js';
import { demandTable } from './rope-table.js';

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
  { count: u32, heads: u32, headSize: u32, pairs: u32, step: u32, distance: u32, capacity: u32 },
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
    when(globalId.x.lt(sizes.count), function* () {
      const { pairs } = sizes;
      const [head, pair] = [globalId.x.div(pairs), globalId.x.rem(pairs)];
      const [position, capacity] = [positions.at(head.div(sizes.heads)), sizes.capacity];
      const isInTable = position.lt(capacity);
      yield* assert(isInTable, 'a position is past the end of turns. Make the table with a greater capacity');
      const turn = isInTable.select(turns.at(position.min(capacity.sub(1)).mul(pairs).add(pair)), nanFrom(position));
      const first = head.mul(sizes.headSize).add(pair.mul(sizes.step));
      const [real, imaginary] = [x.at(first), x.at(first.add(sizes.distance))];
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
  const capacity = Math.floor(turns.length / shape.rotated);
  const bound = {
    sizes: { count, heads, headSize, pairs, step, distance, capacity },
    positions,
    turns: turns.as(turnsType),
    x,
  };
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

/** The sizes of a rotation, and how to run it. By default it has one token, if its buffers hold no more, and turns the whole head in adjacent pairs. */
export interface RopeOptions
  extends Pick<RopeShape, 'heads' | 'headSize'>, Partial<Pick<RopeShape, 'tokens' | 'rotated' | 'pairs'>> {
  readonly tiling?: Partial<FlatTiling> | undefined;
}

function shapeOf({ x, positions }: Buffers, options: RopeOptions): RopeShape {
  const { heads, headSize, rotated = headSize, pairs = 'adjacent' } = options;
  demandCounts({ heads, headSize, rotated });
  if (rotated % 2 !== 0 || rotated > headSize)
    refuse(`rotated must be even and at most headSize, ${headSize}; got ${rotated}`);
  const tokens = options.tokens ?? oneUnlessAmbiguous('tokens', positions.length, x.length / (heads * headSize));
  return { tokens, heads, headSize, rotated, pairs };
}

/** Turns each pair of `x`, in place, by its token's position. Positions are read on the device, so a recording serves them all. */
export const rope = familyCall(ropeFamily as Family<RopeShape, FlatTiling, ReturnType<typeof ropeFamily.buffers>>, {
  options: ['tokens', 'heads', 'headSize', 'rotated', 'pairs'],
  scratch: false,
  plan(buffers: Buffers, options: RopeOptions) {
    const shape = shapeOf(buffers, options);
    const { tokens, heads, rotated } = shape;
    const isEmpty = tokens * heads * rotated === 0;
    const limit = Math.floor(buffers.turns.length / rotated);
    const [check, remedy] = [(): void => demandTable(buffers.turns, rotated), 'Make the table with a greater capacity'];
    return {
      shape,
      lengths: { turns: tokens === 0 ? 0 : rotated },
      indices: isEmpty ? undefined : { buffer: 'positions', count: tokens, limit, check, remedy },
    };
  },
});

/**
 * Rotary position embedding. The cosines and sines come from a table made on the host in double precision: WGSL's own
 * are good to 11 bits within one turn, and promise nothing at the angles of a long context.
 */
import {
  type Arithmetic,
  array,
  assert,
  type Device,
  type Exp,
  f32,
  family,
  type Family,
  familyCall,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  make,
  memoised,
  type Real,
  type ShaderBlock,
  struct,
  u32,
  uniform,
  vec,
  when,
  withRule,
} from '../../index.js';
import { demandCounts, type DeviceArray, type Floats, oneUnlessAmbiguous, refuse } from '../common/arguments.js';
import { type Index, nanFrom } from '../common/packet.js';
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
export const turnsType = array(vec(2, f32));

type Pair = readonly [Exp<'f32'>, Exp<'f32'>];

/** The cosine and sine of one of a position's `pairs`; NaN for a position past the table's `capacity`. */
export function* turnAt(
  turns: Exp<typeof turnsType>,
  position: Index,
  capacity: Index,
  pairs: Index | number,
  pair: Index,
): ShaderBlock<Exp<'vec2<f32>'>> {
  const isInTable = position.lt(capacity);
  yield* assert(isInTable, 'a position is past the end of turns. Make the table with a greater capacity');
  return isInTable.select(turns.at(position.min(capacity.sub(1)).mul(pairs).add(pair)), nanFrom(position));
}

export const turned = ([a, b]: Pair, turn: Exp<'vec2<f32>'>): Pair => [
  a.mul(turn.x).sub(b.mul(turn.y)),
  a.mul(turn.y).add(b.mul(turn.x)),
];

const ropeKernel = memoised((invocations: number, isBack: boolean) => {
  const bindings = {
    sizes: uniform(sizes),
    positions: input(array(u32)),
    turns: input(turnsType),
    x: inout(array(f32)),
  };
  return kernel(
    { name: isBack ? 'rope_reverse' : 'rope', workgroup: [invocations], bindings },
    ({ sizes, positions, turns, x }) =>
      when(globalId.x.lt(sizes.count), function* () {
        const { pairs } = sizes;
        const [head, pair] = [globalId.x.div(pairs), globalId.x.rem(pairs)];
        const turn = yield* turnAt(turns, positions.at(head.div(sizes.heads)), sizes.capacity, pairs, pair);
        const first = head.mul(sizes.headSize).add(pair.mul(sizes.step));
        const [real, imaginary] = [x.at(first), x.at(first.add(sizes.distance))];
        const [a, b] = turned(
          [yield* real.load(), yield* imaginary.load()],
          isBack ? make(vec(2, f32), turn.x, turn.y.neg()) : turn,
        );
        yield* real.store(a);
        yield* imaginary.store(b);
      }),
  );
});

interface Buffers {
  readonly x: Floats;
  /** Each token's position: a row of `turns`. */
  readonly positions: DeviceArray<'u32'>;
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
  const turn = (own: Floats, isBack: boolean): Gpu<void> =>
    device.dispatch(ropeKernel(invocations, isBack), { ...bound, x: own }, { invocations: count });
  yield* withRule(turn(x, false), () => ({
    name: 'rope',
    inputs: { positions, turns },
    inouts: { x },
    needs: [positions, turns],
    constants: [turns],
    // The transpose of a rotation turns the other way.
    reverse: (d) => turn(d.x, true),
  }));
}

/** For specifications: which pair an element of a head is in, and how far on the other element is. */
export function partnerOf(
  element: number,
  { rotated, pairs }: Pick<RopeShape, 'rotated' | 'pairs'>,
): { pair: number; distance: number } {
  const apart = pairs === 'adjacent' ? 1 : rotated / 2;
  const pair = pairs === 'adjacent' ? element >> 1 : element % apart;
  return { pair, distance: Math.floor(element / apart) % 2 === 1 ? -apart : apart };
}

/** For specifications: an element after its turn, by the row of the table that starts at `row`. */
export const turnedElement = (
  math: Arithmetic,
  { pair, distance }: ReturnType<typeof partnerOf>,
  own: Real,
  other: Real,
  turns: ArrayLike<number>,
  row: number,
): Real =>
  math[distance < 0 ? 'add' : 'sub'](
    math.mul(own, turns[row + 2 * pair] as number),
    math.mul(other, turns[row + 2 * pair + 1] as number),
  );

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
      const partner = partnerOf(element, { rotated, pairs });
      const row = (positions[Math.floor(index / headSize / heads)] as number) * rotated;
      return turnedElement(math, partner, x[index] as number, x[index + partner.distance] as number, turns, row);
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

export function rotatedFor({ headSize, rotated = headSize }: Pick<RopeOptions, 'headSize' | 'rotated'>): number {
  demandCounts({ headSize, rotated });
  if (rotated % 2 !== 0 || rotated > headSize)
    refuse(`rotated must be even and at most headSize, ${headSize}; got ${rotated}`);
  return rotated;
}

function shapeOf({ x, positions }: Buffers, options: RopeOptions): RopeShape {
  const { heads, headSize, pairs = 'adjacent' } = options;
  demandCounts({ heads });
  const rotated = rotatedFor(options);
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

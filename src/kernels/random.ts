/**
 * Counter-based random numbers: Threefry-2x32 with 20 rounds (Salmon and others, 2011). A number depends on its key and its
 * counter alone, through integer operations, so it is the same on every back end and at every tiling.
 */
import {
  array,
  type Exp,
  f32,
  type Family,
  family,
  familyCall,
  kernel,
  make,
  memoised,
  output,
  struct,
  u32,
  uniform,
  vec,
  when,
} from '../index.js';
import { stridedGrid, stridedIndices, type Tiled, tiledAlongLength, typicalLength } from './collective/strided.js';
import type { PrimitiveTiling } from './collective/tile.js';
import { type Counted, type DeviceArray, elementAmong, refuse } from './common/arguments.js';

/** The operations on words that the generator needs, so that one text serves kernels and the specification. */
interface Words<W> {
  of(value: number): W;
  add(a: W, b: W): W;
  xor(a: W, b: W): W;
  rotate(x: W, count: number): W;
}

const rotations = [13, 15, 26, 6, 17, 29, 16, 24];

function encrypt<W>({ of, add, xor, rotate }: Words<W>, key: readonly [W, W], counter: readonly [W, W]): [W, W] {
  const schedule = [...key, xor(xor(key[0], key[1]), of(0x1bd11bda))];
  let [a, b] = [add(counter[0], key[0]), add(counter[1], key[1])];
  for (let round = 1; round <= 20; round++) {
    a = add(a, b);
    b = xor(rotate(b, rotations[(round - 1) % 8] as number), a);
    if (round % 4 !== 0) continue;
    a = add(a, schedule[(round / 4) % 3] as W);
    b = add(add(b, schedule[(round / 4 + 1) % 3] as W), of(round / 4));
  }
  return [a, b];
}

const onDevice: Words<Exp<'u32'>> = {
  of: (value) => make(u32, value),
  add: (a, b) => a.add(b),
  xor: (a, b) => a.xor(b),
  rotate: (x, count) => x.shl(count).or(x.shr(32 - count)),
};

const onHost: Words<number> = {
  of: (value) => value,
  add: (a, b) => (a + b) >>> 0,
  xor: (a, b) => (a ^ b) >>> 0,
  rotate: (x, count) => (x << count) | (x >>> (32 - count)),
};

/** 64 random bits for a key and a counter, inside any kernel. */
export const randomBits = (key: Exp<'vec2<u32>'>, counter: Exp<'vec2<u32>'>): Exp<'vec2<u32>'> =>
  make(vec(2, u32), ...encrypt(onDevice, [key.x, key.y], [counter.x, counter.y]));

type Drawn = 'f32' | 'u32' | 'i32';

const fillKernel = /* @__PURE__ */ memoised((element: Drawn, tiling: PrimitiveTiling) => {
  const bindings = {
    draw: uniform(struct({ key: vec(2, u32), stream: u32, length: u32 })),
    y: output(array(element)),
  };
  return kernel({ name: 'random', workgroup: [tiling.invocations], bindings }, function* ({ draw, y }) {
    for (const pair of stridedIndices(tiling)) {
      const bits = randomBits(draw.key, make(vec(2, u32), pair, draw.stream));
      for (const half of [0, 1]) {
        const [index, word] = [pair.mul(2).add(half), bits.at(half)];
        const value: Exp =
          element === 'f32'
            ? word
                .shr(8)
                .to(f32)
                .mul(2 ** -24)
            : word.to(element);
        yield* when(index.lt(draw.length), y.at(index).store(value as Exp<Drawn>));
      }
    }
  });
});

const randomFamily = /* @__PURE__ */ family({
  name: 'random',
  shape: { length: { max: 2 ** 30 }, element: ['f32', 'u32', 'i32'] },
  ...tiledAlongLength,
  buffers: ({ length, element }) => ({
    key: { parameter: vec(2, u32) },
    stream: { parameter: u32 },
    y: { output: array(element), length },
  }),
  program(device, { key, stream, y }, { length }, tiling) {
    const grid = stridedGrid(Math.ceil(length / 2), tiling);
    return device.dispatch(fillKernel(y.type.element, tiling), { draw: { key, stream, length }, y }, grid);
  },
  specification: (_, { key, stream }, { element }) => ({
    y(index: number) {
      const word = encrypt(onHost, key, [index >>> 1, stream])[index % 2] as number;
      return element === 'f32' ? (word >>> 8) / 2 ** 24 : element === 'i32' ? word | 0 : word;
    },
  }),
  typical: (abilities) => ({ length: typicalLength(abilities), element: 'f32' as const }),
});

/** Which random numbers to draw. */
export interface RandomOptions extends Counted, Tiled {
  /** A whole number below 2^64. */
  readonly seed: number | bigint;
  /** A u32, 0 by default. Each stream of a seed is independent of the others. */
  readonly stream?: number;
}

/** Fills `y` with uniform random numbers: f32 in [0, 1), or integers of any value. A longer array starts with the same ones. */
export const random = /* @__PURE__ */ familyCall(randomFamily as unknown as Family, {
  options: ['seed', 'stream', 'length'],
  scratch: false,
  plan({ y }: { readonly y: DeviceArray<Drawn> }, { seed, stream = 0, length = y.length }: RandomOptions) {
    const element = elementAmong('y', y, 'f32', 'u32', 'i32');
    if (!(typeof seed === 'bigint' || Number.isInteger(seed)) || seed < 0 || seed >= 2 ** 64)
      refuse(`seed must be a whole number from 0 to 2^64 - 1; got ${String(seed)}`);
    if (stream >>> 0 !== stream) refuse(`stream must be a u32; got ${stream}`);
    const key = [Number(BigInt(seed) & 0xffffffffn), Number(BigInt(seed) >> 32n)];
    return { shape: { length, element }, parameters: { key, stream } };
  },
});

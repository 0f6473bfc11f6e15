/** Writes tokens' keys or values to their rows of a cache: the family, the call, and the pieces that `qkv` shares. */
import {
  array,
  assert,
  bf16,
  type Device,
  type Draw,
  type Exp,
  f16,
  f32,
  type Family,
  family,
  familyCall,
  type Float,
  globalId,
  type Gpu,
  inout,
  input,
  kernel,
  memoised,
  type ShaderBlock,
  struct,
  u32,
  uniform,
  when,
} from '../../index.js';
import { type DeviceArray, elementAmong, type Floats, oneUnlessAmbiguous } from '../common/arguments.js';
import { times } from '../common/packet.js';
import { flatFamily, type FlatTiling } from './flat.js';

/** `x` is `tokens` by `columns`, and the cache `capacity` by `columns`. */
export interface CacheShape {
  readonly tokens: number;
  readonly columns: number;
  readonly capacity: number;
  readonly element: Float;
}

/** Writes a position's row, if the cache has one. */
export function* cachedRow(
  position: Exp<'u32'>,
  capacity: Exp<'u32'>,
  write: (row: Exp<'u32'>) => ShaderBlock<unknown>,
): ShaderBlock<void> {
  yield* assert(position.lt(capacity), 'a position is past the end of the cache. Give it a greater capacity');
  yield* when(position.lt(capacity), () => write(position));
}

/** For families: positions from anywhere in the cache, wrapping round its end. */
export const distinctPositions = (length: number, capacity: number) =>
  ({
    input: array(u32),
    length,
    values({ random }: Draw) {
      const first = Math.floor(random() * capacity);
      return times(length, (token) => (first + token) % capacity);
    },
  }) as const;

/** For specifications: the token at a position, if any. */
export function tokenAt(positions: Uint32Array, position: number): number | undefined {
  const token = positions.indexOf(position);
  return token < 0 ? undefined : token;
}

const cacheKernel = memoised((invocations: number, element: Float) => {
  const bindings = {
    sizes: uniform(struct({ count: u32, columns: u32, capacity: u32 }, { label: 'Sizes' })),
    x: input(array(f32)),
    positions: input(array(u32)),
    cache: inout(array(element)),
  };
  return kernel({ name: 'write_cache', workgroup: [invocations], bindings }, ({ sizes, x, positions, cache }) => {
    const [i, { columns, capacity }] = [globalId.x, sizes];
    return when(i.lt(sizes.count), () =>
      cachedRow(positions.at(i.div(columns)), capacity, (row) =>
        cache.at(row.mul(columns).add(i.rem(columns))).store(x.at(i).to(element)),
      ),
    );
  });
});

interface Buffers {
  readonly x: Floats;
  /** Each token's row. No two may be the same. */
  readonly positions: DeviceArray<'u32'>;
  readonly cache: DeviceArray<Float>;
}

function* program(
  device: Device,
  { x, positions, cache }: Buffers,
  { tokens, columns, capacity, element }: CacheShape,
  { invocations }: FlatTiling,
): Generator<Gpu<unknown>, void> {
  const sizes = { count: tokens * columns, columns, capacity };
  if (sizes.count > 0)
    yield* device.dispatch(
      cacheKernel(invocations, element),
      { sizes, x, positions, cache },
      { invocations: sizes.count },
    );
}

const cacheFamily = family({
  name: 'writeCache',
  ...flatFamily,
  shape: { tokens: {}, columns: {}, capacity: {}, element: [f16, f32, bf16] },
  buffers: ({ tokens, columns, capacity, element }: CacheShape) => ({
    x: { input: array(f32), length: tokens * columns },
    positions: distinctPositions(tokens, capacity),
    cache: { inout: array(element), length: capacity * columns, columns },
  }),
  adjust: (shape) => ({ ...shape, capacity: Math.max(shape.capacity, shape.tokens) }),
  program,
  specification: (math, { x, positions }, { columns }) => ({
    cache(i: number) {
      const token = tokenAt(positions, Math.floor(i / columns));
      return token === undefined ? undefined : math.held(x[token * columns + (i % columns)] as number);
    },
  }),
  tiles: (_, { invocations }) => ({ tokens: 2, columns: invocations, capacity: 4 }),
  typical: () => ({ tokens: 128, columns: 1024, capacity: 512, element: f16 }),
});

/** The sizes of a write to a cache. By default it has one token, if its buffers hold no more. */
export interface WriteCacheOptions extends Pick<CacheShape, 'columns' | 'capacity'> {
  readonly tokens?: number;
  readonly tiling?: Partial<FlatTiling> | undefined;
}

/** Row `positions[i]` of the cache gets row `i` of `x`, rounded to the cache's type. Positions are read on the device. */
export const writeCache = familyCall(
  cacheFamily as Family<CacheShape, FlatTiling, ReturnType<typeof cacheFamily.buffers>>,
  {
    options: ['tokens', 'columns', 'capacity'],
    scratch: false,
    plan({ x, positions, cache }: Buffers, { columns, capacity, ...options }: WriteCacheOptions) {
      const tokens = options.tokens ?? oneUnlessAmbiguous('tokens', positions.length, x.length / columns);
      return {
        shape: { tokens, columns, capacity, element: elementAmong('cache', cache, f16, bf16, f32) },
        indices: { buffer: 'positions', count: tokens, limit: capacity, remedy: 'Give the cache a greater capacity' },
      };
    },
  },
);

/** Moves elements by a list of indices. An index out of range reads zero and writes nothing, on every back end. */
import {
  array,
  type ArrayType,
  atomic,
  define,
  type Device,
  type Exp,
  f32,
  type Family,
  family,
  familyCall,
  Gpu,
  inout,
  input,
  kernel,
  type Kernel,
  make,
  memoised,
  output,
  type Ref,
  type Type,
  u32,
  uniform,
  unroll,
  vec,
  when,
} from '../index.js';
import { stridedGrid, stridedIndices, type Tiled, tiledAlongLength, typicalLength } from './collective/strided.js';
import type { PrimitiveTiling } from './collective/tile.js';
import { commonElement, type Counted, type DeviceArray, refuse } from './common/arguments.js';

/** The buffers of a gather or a scatter. */
export interface IndexedBuffers<E extends Type> {
  readonly x: DeviceArray<E>;
  readonly indices: DeviceArray<'u32'>;
  readonly y: DeviceArray<E>;
}

type Direction = 'gather' | 'scatter' | 'scatter_add';

const moveKernel = /* @__PURE__ */ memoised(
  ({ direction, element, tiling }: { direction: Direction; element: Type; tiling: PrimitiveTiling }): Kernel => {
    const target =
      direction === 'gather'
        ? output(array(element))
        : inout(array<Type>(direction === 'scatter' ? element : atomic(element as 'u32')));
    const bindings = { length: uniform(u32), x: input(array(element)), indices: input(array(u32)), y: target };
    return kernel(
      { name: direction, workgroup: [tiling.invocations], bindings },
      function* ({ length, x, indices, y }) {
        const positions = stridedIndices(tiling);
        const moves = yield* unroll(positions.length, function* (round) {
          const position = positions[round] as Exp<'u32'>;
          const clamped = position.min(length.sub(1));
          const index = indices.at(clamped);
          if (direction !== 'gather') return { position, to: index, value: yield* define(x.at(clamped)) };
          return {
            position,
            to: position,
            value: yield* define(index.lt(x.length).select(x.at(index), make(element))),
          };
        });
        for (const { position, to, value } of moves) {
          const place = (y as Ref<ArrayType>).at(to);
          const write =
            direction === 'scatter_add'
              ? (place as Ref<'atomic<u32>'>).atomicAdd(value as Exp<'u32'>)
              : place.store(value);
          yield* when(position.lt(length).and(to.lt(y.length)), write);
        }
      },
    );
  },
);

const move = (
  device: Device,
  direction: Direction,
  { x, indices, y }: IndexedBuffers<Type>,
  length: number,
  tiling: PrimitiveTiling,
): Gpu<void> =>
  device.dispatch(
    moveKernel({ direction, element: x.type.element, tiling }),
    { length, x, indices, y },
    stridedGrid(length, tiling),
  );

const elementTypes = { f32, vec3: /* @__PURE__ */ vec(3, u32) } as const;

const gatherFamily = /* @__PURE__ */ family({
  name: 'gather',
  shape: { length: {}, source: {}, element: ['f32', 'vec3'] },
  ...tiledAlongLength,
  buffers: ({ length, source, element }) => ({
    x: { input: array(elementTypes[element] as Type), length: source },
    indices: { input: array(u32), length, range: [0, source + 1] },
    y: { output: array(elementTypes[element] as Type), length },
  }),
  program: (device, buffers, { length }, tiling) => move(device, 'gather', buffers, length, tiling),
  specification: (_, { x, indices }, { element }) => ({
    y: (i: number) => (x as ArrayLike<unknown>)[indices[i] as number] ?? (element === 'f32' ? 0 : [0, 0, 0]),
  }),
  typical: (abilities) => ({
    length: typicalLength(abilities),
    source: typicalLength(abilities),
    element: 'f32' as const,
  }),
});

/** `y[i] = x[indices[i]]` for each of the indices. */
export const gather: {
  <E extends Type>(device: Device, buffers: IndexedBuffers<E>, options?: Counted & Tiled): Gpu<void>;
  readonly family: Family;
} = /* @__PURE__ */ familyCall(gatherFamily, {
  options: ['length'],
  generic: ['x', 'y'],
  scratch: false,
  plan(buffers: IndexedBuffers<Type>, { length = buffers.indices.length }: Counted) {
    commonElement(buffers);
    return { shape: { length, source: buffers.x.length, element: 'f32' as const } };
  },
}) as never;

/** Different numbers, some of them `target` or more. */
function distinct(length: number, target: number, random: () => number): Uint32Array {
  const pool = Uint32Array.from({ length: Math.max(length, target + 2) }, (_, i) => i);
  for (let i = 0; i < length; i++) {
    const other = i + Math.floor(random() * (pool.length - i));
    [pool[i], pool[other]] = [pool[other] as number, pool[i] as number];
  }
  return pool.slice(0, length);
}

const scatterFamily = /* @__PURE__ */ family({
  name: 'scatter',
  shape: { length: {}, target: {}, accumulate: [false, true] },
  ...tiledAlongLength,
  buffers: ({ length, target, accumulate }) => ({
    x: { input: array(f32), length },
    indices: {
      input: array(u32),
      length,
      ...(accumulate
        ? { range: [0, target + 1] as const }
        : { values: ({ random }: { random: () => number }) => distinct(length, target, random) }),
    },
    y: { inout: array(f32), length: target },
  }),
  program: (device, buffers, { length, accumulate }, tiling) =>
    move(device, accumulate ? 'scatter_add' : 'scatter', buffers, length, tiling),
  specification(math, { x, indices, y }, { accumulate }) {
    const expected: Parameters<typeof math.add>[0][] = [...y];
    indices.forEach((to, i) => {
      if (to < y.length) expected[to] = accumulate ? math.add(expected[to] ?? 0, x[i] as number) : (x[i] as number);
    });
    return { y: expected };
  },
  typical: (abilities) => ({ length: typicalLength(abilities), target: typicalLength(abilities), accumulate: false }),
});

/** How to scatter. */
export interface ScatterOptions extends Counted, Tiled {
  /** Adds to what `y` holds, atomically, so an index may come more than once. For f32, i32 and u32. */
  readonly accumulate?: boolean;
}

/** `y[indices[i]] = x[i]` for each of the indices. The rest of `y` stays. Without `accumulate`, an index that comes twice is a race. */
export const scatter: {
  <E extends Type>(device: Device, buffers: IndexedBuffers<E>, options?: ScatterOptions): Gpu<void>;
  readonly family: Family;
} = /* @__PURE__ */ familyCall(scatterFamily, {
  options: ['accumulate', 'length'],
  generic: ['x', 'y'],
  scratch: false,
  plan(buffers: IndexedBuffers<Type>, { length = buffers.indices.length, accumulate = false }: ScatterOptions) {
    const element = commonElement(buffers);
    if (accumulate && !['f32', 'i32', 'u32'].includes(element as string)) refuse('only f32, i32 and u32 can be added');
    return { shape: { length, target: buffers.y.length, accumulate } };
  },
}) as never;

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
  isFloat,
  kernel,
  type Kernel,
  make,
  memoised,
  output,
  type Ref,
  type Type,
  u32,
  uniform,
  vec,
  when,
  withRule,
} from '../index.js';
import { stridedGrid, stridedIndices, type Tiled, tiledAlongLength, typicalLength } from './collective/strided.js';
import type { PrimitiveTiling } from './collective/tile.js';
import { commonElement, type Counted, type DeviceArray, type Floats, refuse } from './common/arguments.js';
import { each } from './common/packet.js';

/** The buffers of a gather or a scatter. */
export interface IndexedBuffers<E extends Type> {
  readonly x: DeviceArray<E>;
  readonly indices: DeviceArray<'u32'>;
  readonly y: DeviceArray<E>;
}

type Direction = 'gather' | 'scatter' | 'scatter_add';

const moveKernel = /* @__PURE__ */ memoised((direction: Direction, element: Type, tiling: PrimitiveTiling): Kernel => {
  const target =
    direction === 'gather'
      ? output(array(element))
      : inout(array<Type>(direction === 'scatter' ? element : atomic(element as 'u32')));
  const bindings = { length: uniform(u32), x: input(array(element)), indices: input(array(u32)), y: target };
  return kernel({ name: direction, workgroup: [tiling.invocations], bindings }, function* ({ length, x, indices, y }) {
    const moves = yield* each(stridedIndices(tiling), function* (position) {
      const clamped = position.min(length.sub(1));
      const index = indices.at(clamped);
      if (direction !== 'gather') return { position, to: index, value: yield* define(x.at(clamped)) };
      return { position, to: position, value: yield* define(index.lt(x.length).select(x.at(index), make(element))) };
    });
    for (const { position, to, value } of moves) {
      const place = (y as Ref<ArrayType>).at(to);
      const write =
        direction === 'scatter_add' ? (place as Ref<'atomic<u32>'>).atomicAdd(value as Exp<'u32'>) : place.store(value);
      yield* when(position.lt(length).and(to.lt(y.length)), write);
    }
  });
});

/** Runs over the first `length` indices. */
type Move = (device: Device, buffers: IndexedBuffers<Type>, length: number, tiling: PrimitiveTiling) => Gpu<void>;

const moving =
  (direction: Direction): Move =>
  (device, { x, indices, y }, length, tiling) =>
    device.dispatch(
      moveKernel(direction, x.type.element, tiling),
      { length, x, indices, y },
      stridedGrid(length, tiling),
    );

const claimKernel = /* @__PURE__ */ memoised((tiling: PrimitiveTiling): Kernel => {
  const bindings = { length: uniform(u32), indices: input(array(u32)), last: inout(array(atomic(u32))) };
  return kernel({ name: 'scatter_claim', workgroup: [tiling.invocations], bindings }, ({ length, indices, last }) =>
    each(stridedIndices(tiling), (position) => {
      const to = indices.at(position.min(length.sub(1)));
      return when(position.lt(length).and(to.lt(last.length)), last.at(to).atomicMax(position));
    }),
  );
});

const lastKernel = /* @__PURE__ */ memoised((element: Type, tiling: PrimitiveTiling): Kernel => {
  const [elements, words] = [array(element), input(array(u32))];
  const bindings = { length: uniform(u32), x: input(elements), indices: words, last: words, y: inout(elements) };
  const options = { name: 'scatter_last', workgroup: [tiling.invocations] as const, bindings };
  return kernel(options, ({ length, x, indices, last, y }) =>
    each(stridedIndices(tiling), (position) => {
      const to = indices.at(position.min(length.sub(1)));
      const wins = to.lt(y.length).and(last.at(to.min(y.length.sub(1))).eq(position));
      return when(position.lt(length).and(wins), () => y.at(to).store(x.at(position)));
    }),
  );
});

/** A scatter whose indices may repeat. One pass finds the last position that names each index, and only that one stores. */
const scatterLast: Move = (device, { x, indices, y }, length, tiling) =>
  Gpu.region(function* () {
    if (length === 0 || y.length === 0) return;
    const [last, grid] = [yield* device.zeros(array(u32), y.length), stridedGrid(length, tiling)];
    yield* device.dispatch(claimKernel(tiling), { length, indices, last }, grid);
    yield* device.dispatch(lastKernel(x.type.element, tiling), { length, x, indices, last, y }, grid);
  });

/** With one element to an invocation, differentiation sees that no two share it, and needs no atomics for it. */
const singly = (tiling: PrimitiveTiling): PrimitiveTiling => ({ ...tiling, rounds: 1 });

/** A gather's gradient is a scatter that adds. Only f32 can be added atomically, so that of vectors and structs is derived. */
function gathered(device: Device, buffers: IndexedBuffers<Type>, length: number, tiling: PrimitiveTiling): Gpu<void> {
  const { x, indices, y } = buffers;
  return withRule(moving('gather')(device, buffers, length, tiling), () => ({
    name: 'gather',
    inputs: { x, indices },
    outputs: { y: y.slice(0, length) },
    needs: [indices],
    reverse: isFloat(x.type.element)
      ? (d) => moving('scatter_add')(device, { x: d.y as Floats, indices, y: d.x as Floats }, length, tiling)
      : undefined,
    derivable: () => moving('gather')(device, buffers, length, singly(tiling)),
  }));
}

/** The gradient of a scatter that adds is a gather. One that overwrites takes the gradient from each element that it stores to. */
function scattered(
  device: Device,
  buffers: IndexedBuffers<Type>,
  length: number,
  kind: 'add' | 'distinct' | 'last',
  tiling: PrimitiveTiling,
): Gpu<void> {
  const { x, indices, y } = buffers;
  const move = kind === 'last' ? scatterLast : moving(kind === 'add' ? 'scatter_add' : 'scatter');
  return withRule(move(device, buffers, length, tiling), () => ({
    name: 'scatter',
    inputs: { x, indices },
    inouts: { y },
    needs: [indices],
    reverse:
      kind !== 'add'
        ? undefined
        : (d) =>
            d.x !== undefined
              ? moving('gather')(device, { x: d.y as Floats, indices, y: d.x as Floats }, length, tiling)
              : Gpu.of(undefined),
    derivable: () => move(device, buffers, length, singly(tiling)),
  }));
}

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
  program: (device, buffers, { length }, tiling) => gathered(device, buffers, length, tiling),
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

const scatterFamily = /* @__PURE__ */ family({
  name: 'scatter',
  shape: { length: {}, target: {}, accumulate: [false, true] },
  ...tiledAlongLength,
  buffers: ({ length, target }) => ({
    x: { input: array(f32), length },
    indices: { input: array(u32), length, range: [0, target + 1] },
    y: { inout: array(f32), length: target },
  }),
  program: (device, buffers, { length, accumulate }, tiling) =>
    scattered(device, buffers, length, accumulate ? 'add' : 'last', tiling),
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
  /** Adds to what `y` holds, atomically. For f32, i32 and u32. */
  readonly accumulate?: boolean;
  /** Promises that no index comes twice, which saves a pass and a scratch buffer. The evaluator reports a race if one does. */
  readonly distinct?: boolean;
}

/** `y[indices[i]] = x[i]` for each of the indices. The rest of `y` stays. Without `accumulate`, the last of equal indices wins. */
export const scatter: {
  <E extends Type>(device: Device, buffers: IndexedBuffers<E>, options?: ScatterOptions): Gpu<void>;
  readonly family: Family;
} = /* @__PURE__ */ familyCall(scatterFamily, {
  options: ['accumulate', 'distinct', 'length'],
  generic: ['x', 'y'],
  scratch: false,
  plan(
    buffers: IndexedBuffers<Type>,
    { length = buffers.indices.length, accumulate = false, distinct }: ScatterOptions,
  ) {
    const element = commonElement(buffers);
    if (accumulate && !['f32', 'i32', 'u32'].includes(element as string)) refuse('only f32, i32 and u32 can be added');
    const shape = { length, target: buffers.y.length, accumulate };
    if (accumulate || distinct !== true) return { shape };
    return {
      shape,
      program: (device, _buffers, _shape, tiling) => scattered(device, buffers, length, 'distinct', tiling),
    };
  },
}) as never;

/** Stream compaction. It is an exclusive scan of the predicate, whose last pass stores each kept element at its count. */
import {
  array,
  type Device,
  type Exp,
  type Family,
  family,
  familyCall,
  Gpu,
  type GpuBlock,
  input,
  kernel,
  memoised,
  output,
  Shader,
  type Type,
  u32,
  uniform,
  vec,
  when,
  workgroupId,
} from '../index.js';
import { type ElementMap, expressionOf, type Fold, foldOf } from './collective/operator.js';
import { type Tiled, tiledAlongLength, typicalLength } from './collective/strided.js';
import { type PrimitiveTiling, Tile, tileLength, tileShape, type TileShape } from './collective/tile.js';
import { commonElement, type Counted, type DeviceArray } from './common/arguments.js';
import type { Index } from './common/packet.js';
import { carriesOf } from './scan.js';

/** The buffers of a compaction. `count[0]` gets the number of elements that were kept. */
export interface CompactBuffers<E extends Type> {
  readonly x: DeviceArray<E>;
  readonly y: DeviceArray<E>;
  readonly count: DeviceArray<'u32'>;
}

const keepKernel = /* @__PURE__ */ memoised((kept: Fold, shape: TileShape) => {
  const elements = array(kept.element);
  const bindings = {
    length: uniform(u32),
    x: input(elements),
    carries: input(array(u32)),
    y: output(elements),
    count: output(array(u32)),
  };
  return kernel(
    { name: 'compact', workgroup: [shape.invocations], bindings },
    function* ({ length, x, carries, y, count }) {
      const tile = new Tile(shape, workgroupId.x, length);
      const own = yield* tile.load(x);
      const flags = tile.lift(kept, own);
      const places = (yield* tile.scan(kept, flags, true, () =>
        Shader.of(carries.at(workgroupId.x)),
      )).flat() as Exp<'u32'>[];
      const [values, indices] = [own.flat(), tile.indices.flat()];
      for (const [i, flag] of (flags.flat() as Exp<'u32'>[]).entries()) {
        const place = places[i] as Exp<'u32'>;
        yield* when(flag.eq(1).and(place.lt(y.length)), y.at(place).store(values[i] as Exp));
        yield* when(length.sub(1).eq(indices[i] as Exp<'u32'>), count.at(0).store(place.add(flag)));
      }
    },
  );
});

/** The sum that counts what `keep` passes. */
function counting<E extends Type>(element: E, keep: ElementMap<E, 'bool'>): Fold {
  const passes = expressionOf([element, u32], 'bool', keep, 'keep must return a bool expression, such as x.gt(0)');
  return foldOf(element, u32, 'add', (value, index) => (passes(value as Exp, index) as Exp<'bool'>).to(u32));
}

function* program<E extends Type>(
  device: Device,
  { x, y, count }: CompactBuffers<E>,
  length: number,
  kept: Fold,
  tiling: PrimitiveTiling,
): GpuBlock<void> {
  if (length === 0) return yield* count.slice(0, 1).clear();
  const shape = tileShape(device.abilities, tiling, kept.element);
  const carries = (yield* carriesOf(device, x, length, kept, tiling)) as DeviceArray<'u32'>;
  const workgroups = Math.ceil(length / tileLength(shape));
  yield* device.dispatch(keepKernel(kept, shape), { length, x, carries, y, count }, { workgroups });
}

const elementTypes = { u32, vec2: /* @__PURE__ */ vec(2, u32) } as const;

const compactFamily = /* @__PURE__ */ family({
  name: 'compact',
  shape: { length: { max: 2 ** 30 }, element: ['u32', 'vec2'], oneIn: [3, 1, 500] },
  ...tiledAlongLength,
  buffers: ({ length, element }) => ({
    x: { input: array(elementTypes[element] as Type), length },
    y: { output: array(elementTypes[element] as Type), length },
    count: { output: array(u32), length: 1 },
  }),
  program(device, buffers, { length, element, oneIn }, tiling) {
    const wordOf = (value: Exp): Index => (element === 'u32' ? (value as Index) : (value as Exp<'vec2<u32>'>).x);
    const kept = counting(buffers.x.type.element, (value, index) => wordOf(value).xor(index).rem(oneIn).eq(0));
    return program(device, buffers, length, kept, tiling);
  },
  specification(_, { x }, { oneIn }) {
    const kept = Array.from(x as ArrayLike<number | number[]>).filter(
      (value, i) => ((([value].flat()[0] as number) ^ i) >>> 0) % oneIn === 0,
    );
    return { y: (i: number) => kept[i], count: [kept.length] };
  },
  typical: (abilities) => ({ length: typicalLength(abilities), element: 'u32' as const, oneIn: 3 }),
});

/** What a compaction keeps. */
export interface CompactOptions<E extends Type> extends Counted, Tiled {
  readonly keep: ElementMap<E, 'bool'>;
}

/** Copies the elements that pass `keep`, in order, to the start of `y`, and counts them. Those that do not fit are counted too. */
export const compact: {
  <E extends Type>(device: Device, buffers: CompactBuffers<E>, options: NoInfer<CompactOptions<E>>): Gpu<void>;
  readonly family: Family;
} = /* @__PURE__ */ familyCall(compactFamily, {
  options: ['keep', 'length'],
  generic: ['x', 'y'],
  plan(buffers: CompactBuffers<Type>, { keep, length = buffers.x.length }: CompactOptions<Type>) {
    const kept = counting(commonElement(buffers), keep);
    return {
      shape: { length, element: 'u32' as const, oneIn: 1 },
      lengths: { y: 0 },
      program: (device, _buffers, _shape, tiling) => program(device, buffers, length, kept, tiling),
    };
  },
}) as never;

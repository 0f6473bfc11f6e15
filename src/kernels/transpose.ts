/** Transposes matrices. A tile goes through workgroup memory, so that both its reads and its writes are along rows. */
import {
  type Abilities,
  array,
  barrier,
  define,
  type Device,
  type Exp,
  type Family,
  family,
  familyCall,
  Gpu,
  type GpuBlock,
  input,
  kernel,
  layoutOf,
  localId,
  memoised,
  output,
  pickTiling,
  struct,
  type Type,
  u32,
  uniform,
  unroll,
  vec,
  when,
  withRule,
  workgroupId,
  workgroupMemory,
} from '../index.js';
import { commonElement, demandCounts, type DeviceArray, type Operands } from './common/arguments.js';
import { invocationsFault, memoryFault } from './common/limits.js';
import { plus } from './common/packet.js';

/** A workgroup of `across` by `down` invocations moves a square tile of that `side`. */
export interface TransposeTiling {
  readonly side: number;
  readonly across: number;
  readonly down: number;
}

/** `x` holds `batches` matrices of `rows` by `columns`, row by row. */
interface TransposeShape {
  readonly batches: number;
  readonly rows: number;
  readonly columns: number;
}

/** Consecutive workgroups go down a column of tiles, so that together they write whole rows. */
const transposeTiles = /* @__PURE__ */ memoised((element: Type, { side, across, down }: TransposeTiling) => {
  const bindings = {
    sizes: uniform(struct({ rows: u32, columns: u32 })),
    x: input(array(element)),
    y: output(array(element)),
  };
  return kernel({ name: 'transpose', workgroup: [across, down], bindings }, function* ({ sizes, x, y }) {
    // A spare column keeps the invocations that read down the tile in different banks.
    const pitch = side + 1;
    const tile = yield* workgroupMemory(array(element, side * pitch), { label: 'tile', uninitialized: true });
    const { rows, columns } = sizes;
    const matrix = workgroupId.z.mul(rows).mul(columns);
    const [top, left] = [workgroupId.x.mul(side), workgroupId.y.mul(side)];
    const steps = [side / down, side / across] as const;
    const slow = (step: number): Exp<'u32'> => plus(localId.y, step * down);
    const fast = (step: number): Exp<'u32'> => plus(localId.x, step * across);
    const elements = yield* unroll(steps, (i, j) => {
      const row = top.add(slow(i)).min(rows.sub(1));
      return define(x.at(matrix.add(row.mul(columns)).add(left.add(fast(j)).min(columns.sub(1)))));
    });
    yield* unroll(steps, (i, j) => tile.at(slow(i).mul(pitch).add(fast(j))).store(elements[i]?.[j] as Exp));
    yield* barrier();
    yield* unroll(steps, function* (i, j) {
      const [column, row] = [left.add(slow(i)), top.add(fast(j))];
      const value = yield* tile.at(fast(j).mul(pitch).add(slow(i))).load();
      yield* when(column.lt(columns).and(row.lt(rows)), y.at(matrix.add(column.mul(rows)).add(row)).store(value));
    });
  });
});

function* move(device: Device, { x, y }: Operands, shape: TransposeShape, tiling: TransposeTiling): GpuBlock<void> {
  const { batches, rows, columns } = shape;
  if (batches * rows * columns === 0) return;
  const workgroups = [Math.ceil(rows / tiling.side), Math.ceil(columns / tiling.side), batches] as const;
  yield* device.dispatch(transposeTiles(x.type.element, tiling), { sizes: { rows, columns }, x, y }, { workgroups });
}

/** The gradient is transposed back. Its elements may be wider, so it has a tiling of its own. */
const program: typeof move = (device, { x, y }, shape, tiling) =>
  withRule(
    () => move(device, { x, y }, shape, tiling),
    () => ({
      name: 'transpose',
      inputs: { x },
      outputs: { y: y.slice(0, shape.batches * shape.rows * shape.columns) },
      needs: [],
      reverse: (d) =>
        transpose(
          device,
          { x: d.y as DeviceArray, y: d.x as DeviceArray },
          { batches: shape.batches, rows: shape.columns, columns: shape.rows },
        ),
    }),
  );

function fault(stride: number, { side, across, down }: TransposeTiling, { limits }: Abilities): string | undefined {
  if (![side, side / across, side / down, across, down].every((count) => Number.isInteger(count) && count > 0))
    return 'across and down must divide side';
  if (side * side > 32 * across * down) return 'an invocation would move more than 32 elements';
  return invocationsFault(across, limits, down) ?? memoryFault(stride * side * (side + 1), limits);
}

/** Tiles no larger than the matrix's shorter side needs come first. */
function shortlist({ rows, columns }: TransposeShape, { software }: Abilities): TransposeTiling[] {
  const all = [
    { side: 32, across: 32, down: 8 },
    { side: 64, across: 32, down: 16 },
    { side: 16, across: 16, down: 4 },
    { side: 8, across: 8, down: 4 },
    { side: 2, across: 2, down: 2 },
  ];
  return all.filter(({ side }) => side <= (software ? 16 : Math.max(16, 2 * Math.min(rows, columns) - 1)));
}

const elementTypes = { f32: 'f32', f16: 'f16', vec3: /* @__PURE__ */ vec(3, u32) } as const;

const transposeFamily = /* @__PURE__ */ family({
  name: 'transpose',
  shape: { rows: {}, columns: {}, batches: {}, element: ['f32', 'f16', 'vec3'] },
  tiling: { side: [2, 8, 16, 32, 64], across: [2, 8, 16, 32, 64], down: [1, 2, 4, 8, 16] },
  buffers: ({ batches, rows, columns, element }) => ({
    x: { input: array(elementTypes[element] as Type), length: batches * rows * columns },
    y: { output: array(elementTypes[element] as Type), length: batches * rows * columns, columns: rows },
  }),
  program: (device, buffers, shape, tiling) => program(device, buffers, shape, tiling),
  specification: (_, { x }, { rows, columns }) => ({
    y(index: number) {
      const within = index % (rows * columns);
      return (x as ArrayLike<unknown>)[index - within + (within % rows) * columns + Math.floor(within / rows)];
    },
  }),
  impossible: ({ element }, tiling, abilities) =>
    fault(layoutOf(array(elementTypes[element])).stride, tiling, abilities),
  shortlist,
  tiles: (_, { side }) => ({ rows: side, columns: side, batches: 1 }),
  typical: ({ software }) => ({
    rows: software ? 512 : 8192,
    columns: software ? 512 : 8192,
    batches: 1,
    element: 'f32' as const,
  }),
});

/** The family for elements of any stride. `pickTiling` remembers its defaults by the object, so each is made once. */
const familyAt = /* @__PURE__ */ memoised((stride: number) => ({
  ...transposeFamily,
  impossible: (_: unknown, tiling: TransposeTiling, abilities: Abilities) => fault(stride, tiling, abilities),
}));

/** The sizes of a transposition. */
export interface TransposeOptions {
  /** Of each matrix in `x`. */
  readonly rows: number;
  readonly columns: number;
  /** How many matrices there are, one after another; 1 by default. */
  readonly batches?: number;
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<TransposeTiling> | undefined;
}

/** Writes to `y` the transpose of each matrix in `x`. Both go row by row, with elements of any type. */
export const transpose: {
  <E extends Type>(
    device: Device,
    buffers: { readonly x: DeviceArray<E>; readonly y: DeviceArray<E> },
    options: TransposeOptions,
  ): Gpu<void>;
  readonly family: Family;
} = /* @__PURE__ */ familyCall(transposeFamily, {
  options: ['rows', 'columns', 'batches'],
  generic: ['x', 'y'],
  scratch: false,
  plan(buffers: Operands, { rows, columns, batches = 1, tiling }: TransposeOptions, abilities) {
    demandCounts({ rows, columns, batches });
    const shape = { rows, columns, batches, element: 'f32' } as const;
    const { stride } = layoutOf(array(commonElement(buffers)));
    return { shape, tiling: pickTiling(familyAt(stride), shape, abilities, tiling) };
  },
}) as never;

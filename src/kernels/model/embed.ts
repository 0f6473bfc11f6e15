/** Embedding lookup: decodes the rows of a table of weights that a list of ids names. */
import { type BlockType, blockTypes, decodeWeights, weightWords } from '../../formats/index.js';
import {
  array,
  type Device,
  type DeviceBuffer,
  f32,
  family,
  type Family,
  familyCall,
  type Float,
  globalId,
  Gpu,
  input,
  kernel,
  make,
  memoised,
  output,
  struct,
  type Type,
  u32,
  uniform,
  when,
  withRule,
} from '../../index.js';
import { type DeviceArray, floatOf, type Floats, weightsOf, wholeBlocks } from '../common/arguments.js';
import { packet, packetType, type PacketWidth, widthFor } from '../common/packet.js';
import { flatFamily, type FlatTiling } from './flat.js';

/** The table is `rows` by `columns`, and `y` is `tokens` by `columns`. */
export interface EmbedShape {
  readonly tokens: number;
  readonly rows: number;
  readonly columns: number;
  readonly weights: BlockType;
}

const sizes = struct({ total: u32, rows: u32, packets: u32 }, { label: 'Sizes' });

const bindingsFor = <T extends Type, Y extends Type>(table: T, y: Y) =>
  ({ sizes: uniform(sizes), table: input(array(table)), ids: input(array(u32)), y: output(array(y)) }) as const;

const embedKernel = memoised((invocations: number, width: PacketWidth, weights: BlockType) => {
  const element = packetType(width);
  const bindings = bindingsFor(u32, element);
  return kernel({ name: 'embed', workgroup: [invocations], bindings }, ({ sizes, table, ids, y }) => {
    const [i, packets] = [globalId.x, sizes.packets];
    const id = ids.at(i.div(packets));
    const { values } = decodeWeights(table, weights, id.mul(packets).mul(width), i.rem(packets).mul(width), width);
    return when(
      i.lt(sizes.total),
      when(id.lt(sizes.rows), y.at(i).store(packet(values)), y.at(i).store(make(element))),
    );
  });
});

/** The same for a table of floats that is bound as such. Its derived adjoint is the usual one, which adds rows atomically. */
const lookUpKernel = memoised((element: Float) => {
  const bindings = bindingsFor(element, f32);
  return kernel({ name: 'embed_floats', workgroup: [128], bindings }, ({ sizes, table, ids, y }) => {
    const [i, columns] = [globalId.x, sizes.packets];
    const id = ids.at(i.div(columns));
    const value = table.at(id.mul(columns).add(i.rem(columns))).to(f32);
    return when(i.lt(sizes.total), when(id.lt(sizes.rows), y.at(i).store(value), y.at(i).store(0)));
  });
});

interface Buffers {
  /** The weights' bytes, whatever its type says. */
  readonly table: DeviceBuffer;
  readonly ids: DeviceArray<'u32'>;
  readonly y: Floats;
}

function* program(
  device: Device,
  { table, ids, y }: Buffers,
  shape: EmbedShape,
  { invocations }: FlatTiling,
): Generator<Gpu<unknown>, void> {
  const { tokens, rows, columns, weights } = shape;
  const width = widthFor(columns);
  const sizes = { total: (tokens * columns) / width, rows, packets: columns / width };
  if (sizes.total === 0) return;
  const bound = { sizes, table: weightWords(table), ids, y: y.as(array(packetType(width))) };
  const [element, total] = [floatOf(weights), tokens * columns];
  yield* withRule(
    device.dispatch(embedKernel(invocations, width, weights), bound, { invocations: sizes.total }),
    () => ({
      name: 'embed',
      inputs: { table },
      outputs: { y: y.slice(0, total) },
      derivable:
        element &&
        (() => {
          const floats = { sizes: { total, rows, packets: columns }, table: table.as(array(element)), ids, y };
          return device.dispatch(lookUpKernel(element), floats, { invocations: total });
        }),
    }),
  );
}

const embedFamily = family({
  name: 'embed',
  ...flatFamily,
  shape: { tokens: {}, rows: { min: 1 }, columns: {}, weights: blockTypes },
  buffers: ({ tokens, rows, columns, weights }: EmbedShape) => ({
    table: { input: array(u32), blocks: weights, length: rows * columns },
    ids: { input: array(u32), length: tokens, range: [0, rows] },
    y: { output: array(f32), length: tokens * columns, columns },
  }),
  adjust: (shape) => ({ ...shape, columns: wholeBlocks(shape.weights, shape.columns) }),
  program,
  specification: (_, { table, ids }, { columns }) => ({
    y: (index) => table[(ids[Math.floor(index / columns)] as number) * columns + (index % columns)] ?? 0,
  }),
  tiles: (_, { invocations }) => ({ tokens: 2, rows: 4, columns: invocations }),
  typical: () => ({ tokens: 128, rows: 1024, columns: 4096, weights: 'Q4_K' as const }),
});

/** The sizes of a lookup, and how to run it. */
export interface EmbedOptions extends Pick<EmbedShape, 'rows' | 'columns'> {
  /** By default, all of `ids`. */
  readonly tokens?: number;
  /** How the table is stored, if it is no array of floats. */
  readonly weights?: BlockType;
  readonly tiling?: Partial<FlatTiling> | undefined;
}

/** Row `i` of `y` is row `ids[i]` of the table, decoded. An id past the table gives zeros. */
export const embed = familyCall(embedFamily as Family<EmbedShape, FlatTiling, ReturnType<typeof embedFamily.buffers>>, {
  options: ['tokens', 'rows', 'columns', 'weights'],
  scratch: false,
  plan: ({ table, ids }: Buffers, { tokens = ids.length, rows, columns, weights }: EmbedOptions) => ({
    shape: { tokens, rows, columns, weights: weightsOf('table', table, weights, [rows, columns]) },
  }),
});

/**
 * Kernels that reduce each row and then rewrite it, as softmax and the norms do. A team of invocations takes a row. If
 * the row fits their registers it is read once; otherwise every pass reads it again.
 */
import {
  type Abilities,
  array,
  type ArrayType,
  type Bindings,
  define,
  type Device,
  type Exp,
  f32,
  fold,
  forRange,
  Gpu,
  type Handles,
  input,
  kernel,
  type Kernel,
  laneId,
  localIndex,
  make,
  memoised,
  output,
  type Ref,
  Shader,
  type ShaderBlock,
  type ShaderBody,
  struct,
  subgroupId,
  subgroupReduce,
  subgroupSize,
  u32,
  uniform,
  unroll,
  when,
  workgroupId,
  workgroupReduce,
} from '../../index.js';
import { type Floats, refuse } from '../common/arguments.js';
import { invocationsFault, widestWorkgroup } from '../common/limits.js';
import { componentsOf, packet, type Packet, packetType, type PacketWidth, plus, widthFor } from '../common/packet.js';

/** A matrix whose rows are worked on apart. */
export interface RowShape {
  readonly rows: number;
  readonly columns: number;
}

/** How a row is shared out. */
export interface RowTiling {
  /** The invocations that take one row: a power of two. */
  readonly team: number;
  /** The packets, of up to four values, that each keeps in registers. With 0, rows may have any length. */
  readonly held: number;
}

const rowTilings = {
  team: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024],
  held: [0, 1, 2, 3, 4, 5, 6, 8, 9, 12, 16],
} as const;

/** All that a kernel is specialised on. */
interface RowPlan extends RowTiling {
  readonly width: PacketWidth;
  /** More than `team` where teams fit in a subgroup, so that a workgroup takes several rows. */
  readonly invocations: number;
}

/** A multiple of every subgroup size, so that all subgroups are full. */
const SHARED_WORKGROUP = 128;

function rowPlan({ columns }: RowShape, { team, held }: RowTiling, { subgroupSize, limits }: Abilities): RowPlan {
  const shares = subgroupSize !== undefined && team <= subgroupSize.min && limits.invocations >= SHARED_WORKGROUP;
  // Scalars suit every length, so a tiling with room for them has one kernel for all.
  const width = columns <= team * held ? 1 : widthFor(columns);
  return { team, held, width, invocations: shares ? SHARED_WORKGROUP : team };
}

function impossibleRows({ columns }: RowShape, { team, held }: RowTiling, { limits }: Abilities): string | undefined {
  if (!Number.isInteger(Math.log2(team)) || team < 1) return 'team must be a power of two';
  if (!Number.isInteger(held) || held < 0 || held > 32) return 'held must be a whole number from 0 to 32';
  const tooWide = invocationsFault(team, limits);
  if (tooWide !== undefined) return tooWide;
  const room = team * held * widthFor(columns);
  return held > 0 && columns > room ? `its registers hold rows of up to ${room}` : undefined;
}

/** Tilings far enough apart that few kernels serve all lengths. */
const roomy: readonly RowTiling[] = [
  { team: 32, held: 4 },
  { team: 256, held: 4 },
  { team: 256, held: 16 },
  { team: 1024, held: 16 },
];

/** Little work ends in microseconds at any tiling, and compiling takes milliseconds. A model's own widths get the best all the same. */
function forLittleWork({ rows, columns }: RowShape, most: number): RowTiling[] {
  const tiling = roomy.find(({ team, held }) => team <= most && columns <= team * held);
  const room = tiling === undefined ? columns : tiling.team * tiling.held;
  return columns % 64 === 0 || rows * room > 2 ** 22 || columns > 2 ** 14 ? [] : [tiling ?? { team: most, held: 0 }];
}

/** Four packets in flight for each invocation fill the memory system. A few rows get wider teams, to end sooner. */
function rowShortlist({ rows, columns }: RowShape, { limits, software }: Abilities): RowTiling[] {
  const packets = Math.max(1, columns / widthFor(columns));
  const most = 2 ** Math.floor(Math.log2(Math.min(widestWorkgroup(limits), software ? 32 : 1024)));
  const teamFor = (held: number): number => 2 ** Math.max(0, Math.ceil(Math.log2(packets / held)));
  const order = packets <= 32 ? [1, 2] : rows < 128 ? [2, 4, 8, 16] : [4, 8, 16, 2];
  const snug = (team: number): RowTiling => ({
    team,
    held: rowTilings.held.find((held) => held * team >= packets) ?? 0,
  });
  const fitting = order.map((held) => snug(teamFor(held))).filter(({ team }) => team <= most);
  // A multiprocessor holds only one or two teams of 1024, and stands idle at their barriers.
  const isCrowded = ({ team, held }: RowTiling): boolean => rows >= 128 && team === 1024 && held <= 6;
  return [
    ...forLittleWork({ rows, columns }, most),
    ...fitting.filter((tiling) => !isCrowded(tiling)),
    ...fitting.filter(isCrowded),
    { team: Math.min(most, teamFor(4)), held: 0 },
  ];
}

/** The shapes and tilings of a family whose program is a `rowProgram`. */
export const rowFamily = {
  shape: { rows: {}, columns: {} },
  tiling: rowTilings,
  impossible: impossibleRows,
  shortlist: rowShortlist,
  tiles: (_: RowShape, { team }: RowTiling) => ({
    rows: Math.min(4, Math.ceil(SHARED_WORKGROUP / team)),
    columns: [team, 4 * team],
  }),
  typical: ({ software }: Abilities): RowShape => ({ rows: software ? 64 : 8192, columns: software ? 1024 : 4096 }),
} as const;

const sizes = struct({ rows: u32, packets: u32 }, { label: 'Sizes' });

/** A function of a packet of a row, and of its place: the number of packets before it in the row. */
export type RowTerm = (value: Exp<Packet>, place: Exp<'u32'>) => Exp<Packet>;

/** The row of this invocation's team. */
export interface Row {
  /** Its number, and the number of its first packet among those of all rows. */
  readonly index: Exp<'u32'>;
  readonly start: Exp<'u32'>;
  /** Its length. */
  readonly columns: Exp<'f32'>;
  /** Its first packet, in every invocation of the team. */
  readonly head: Exp<Packet>;
  /** The sum or the greatest of a function of its values. The whole workgroup must reach it. */
  reduce(operator: 'add' | 'max', term: RowTerm): Shader<Exp<'f32'>>;
  /** Two of those in one pass, with no more barriers. */
  reduceBoth(operator: 'add' | 'max', first: RowTerm, second: RowTerm): Shader<Exp<'vec2<f32>'>>;
  /** Writes the output's row. */
  write(result: RowTerm): Shader<unknown>;
  /** Runs a statement in one invocation of the team. */
  once(statement: ShaderBody<unknown>): Shader<unknown>;
}

/** The lowest finite f32. */
const LOWEST = -(2 - 2 ** -23) * 2 ** 127;

interface RowHandles {
  readonly sizes: Exp<typeof sizes>;
  readonly x: Exp<ArrayType<Packet>>;
  readonly y: Ref<ArrayType<Packet>>;
}

const rowOf = ({ team, held, width, invocations }: RowPlan, { sizes, x, y }: RowHandles): Shader<Row> =>
  Shader.gen(function* () {
    const { rows, packets } = sizes;
    const shares = invocations > team;
    const position = shares ? subgroupId.mul(subgroupSize).add(laneId) : localIndex;
    const row = shares ? workgroupId.x.mul(invocations / team).add(position.div(team)) : workgroupId.x;
    const lane = yield* define(position.rem(team), { label: 'lane' });
    // Teams past the last row repeat it, so that every lane of a subgroup takes part, and store nothing.
    const index = row.min(rows.sub(1));
    const start = yield* define(index.mul(packets), { label: 'start' });
    const kept = yield* unroll(held, function* (i) {
      const place = plus(lane, i * team);
      return { place, value: yield* define(x.at(start.add(place.min(packets.sub(1))))) };
    });
    const strides = {
      to: packets
        .add(team - 1)
        .sub(lane)
        .div(team),
      label: 'stride',
    };
    const placeAt = (stride: Exp<'u32'>): Exp<'u32'> => stride.mul(team).add(lane);

    const reduce = (operator: 'add' | 'max', ...terms: RowTerm[]): Shader<never> =>
      Shader.gen(function* () {
        if (!['add', 'max'].includes(operator)) refuse("A row is reduced by 'add' or 'max'. The least is -max(-x)");
        const identity = packet(terms.map(() => make(f32, operator === 'add' ? 0 : LOWEST))) as Exp<'f32'>;
        const join = (left: Exp<'f32'>, right: Exp<'f32'>): Exp<'f32'> => left[operator as 'add'](right);
        const termOf = (place: Exp<'u32'>, value = x.at(start.add(place))): Exp<'f32'> =>
          packet(terms.map((term) => componentsOf(term(value, place)).reduce(join))) as Exp<'f32'>;
        const own =
          held === 0
            ? yield* fold(strides, identity, (total, stride) => join(total, termOf(placeAt(stride))))
            : kept.reduce(
                (total, { place, value }) =>
                  join(total, place.lt(packets).select(termOf(place.min(packets.sub(1)), value), identity)),
                identity,
              );
        if (team === 1) return own;
        return yield* shares ? subgroupReduce(own, operator, { width: team }) : workgroupReduce(own, operator);
      }) as Shader<never>;

    return {
      index,
      start,
      once: (statement) => when(row.lt(rows).and(lane.eq(0)), statement),
      columns: packets.mul(width).to(f32),
      head: x.at(start),
      reduce,
      reduceBoth: reduce,
      write(result) {
        const store = (value: Exp<Packet>, place: Exp<'u32'>): ShaderBlock<unknown> =>
          y.at(start.add(place)).store(result(value, place));
        return when(row.lt(rows), function* () {
          if (held === 0)
            yield* forRange(strides, (stride) => store(x.at(start.add(placeAt(stride))), placeAt(stride)));
          for (const { place, value } of kept) yield* when(place.lt(packets), () => store(value, place));
        });
      },
    };
  });

/** What a row kernel takes besides `x` and `y`, which are `rows` by `columns` of f32. */
export interface RowInputs<
  Parameter extends string,
  PerColumn extends string,
  Others extends Bindings = Record<never, never>,
> {
  readonly name: string;
  /** The names of single f32 values. */
  readonly parameters?: readonly Parameter[];
  /** The names of buffers of f32, which the body reads as packets: at `place` if there is an f32 for each column, and at `start + place` if for each element. */
  readonly perColumn?: readonly PerColumn[];
  /** Any other bindings, such as those with a value for each row. If one is `y`, the body cannot `write`. */
  readonly bindings?: Others;
}

/** The program of a kernel that reduces each row of `x` and writes that row of `y`, at any tiling of `rowFamily`. */
export function rowProgram<
  const Parameter extends string = never,
  const PerColumn extends string = never,
  const Others extends Bindings = Record<never, never>,
>(
  { name, parameters = [], perColumn = [], bindings: others }: RowInputs<Parameter, PerColumn, Others>,
  body: (
    row: Row,
    inputs: Record<Parameter, Exp<'f32'>> & Record<PerColumn, Exp<ArrayType<Packet>>> & Handles<Others>,
  ) => ShaderBlock<unknown>,
): (
  device: Device,
  buffers: Readonly<Record<'x' | 'y' | PerColumn, Floats> & Record<Parameter, number> & Record<keyof Others, unknown>>,
  shape: RowShape,
  tiling: RowTiling,
) => Gpu<void> {
  const kernelFor = memoised((plan: RowPlan): Kernel => {
    const packets = array(packetType(plan.width));
    const bindings = { sizes: uniform(sizes), x: input(packets), y: output(packets) };
    for (const each of parameters) Object.assign(bindings, { [each]: uniform(f32) });
    for (const each of perColumn) Object.assign(bindings, { [each]: input(packets) });
    Object.assign(bindings, others);
    return kernel({ name, workgroup: [plan.invocations], bindings }, function* (handles) {
      yield* body(yield* rowOf(plan, handles), handles as never);
    });
  });
  return (device, buffers, shape, tiling) => {
    const { rows, columns } = shape;
    if (rows * columns === 0) return Gpu.of(undefined);
    const plan = rowPlan(shape, tiling, device.abilities);
    const packets = array(packetType(plan.width));
    const bound = [
      { rows, packets: columns / plan.width },
      buffers.x.as(packets),
      others !== undefined && 'y' in others ? buffers.y : buffers.y.as(packets),
      ...parameters.map((each) => buffers[each]),
      ...perColumn.map((each) => buffers[each].as(packets)),
      ...Object.keys(others ?? {}).flatMap((each) => (each === 'y' ? [] : [buffers[each]])),
    ];
    return device.dispatch(kernelFor(plan), bound, { workgroups: Math.ceil((rows * plan.team) / plan.invocations) });
  };
}

/** A specification that does its work on a row once, however many of that row's outputs are asked for. */
export function byRow<A>(columns: number, prepare: (start: number) => (column: number) => A): (index: number) => A {
  const prepared = new Map<number, (column: number) => A>();
  return (index) => {
    const start = index - (index % columns);
    const row = prepared.get(start) ?? prepare(start);
    prepared.set(start, row);
    return row(index - start);
  };
}

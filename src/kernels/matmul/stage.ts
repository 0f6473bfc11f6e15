/**
 * One operand's tile in workgroup memory. In its buffer a row's elements are neighbours; here it is transposed, so
 * that one packet holds neighbouring rows at one k. An invocation moves `width` rows by `run` columns at a time and
 * transposes them in registers, so every access to workgroup memory is a whole packet. An operand that is stored
 * transposed has such packets already.
 */
import type { DecodedWeights } from '../../formats/index.js';
import { array, define, type Exp, localIndex, make, Shader, u32, unroll, when, workgroupMemory } from '../../index.js';
import { each, type Index, packet, type Packet, packetType, type PacketWidth, plus } from '../common/packet.js';

export interface TileShape {
  readonly rows: number;
  readonly columns: number;
  /** Rows in a packet. */
  readonly width: PacketWidth;
  /** Neighbouring columns that one invocation reads from a row. */
  readonly run: number;
  /** Elements in one load from the buffer. */
  readonly read: number;
  /** Whether the buffer holds it column by column. Then `run` is 1. */
  readonly transposed: boolean;
  /** Copies of the tile: with two, one is filled while the other is read. */
  readonly stages: number;
}

/** Packets from one k to the next. The padding puts the stores of any eight neighbouring invocations in different banks. */
const pitchOf = ({ rows, columns, width, run, transposed }: TileShape): number =>
  rows / width + (run >= columns || transposed ? 0 : Math.max(1, (8 * run) / columns));

export const tileBytes = (shape: TileShape): number => shape.stages * shape.columns * pitchOf(shape) * shape.width * 4;

/** The matrix that a tile is taken from. */
export interface TileSource {
  /** The element at which it starts. */
  readonly start: Index;
  /** The tile's first row. */
  readonly firstRow: Index;
  /** Rows past the last are read as the last: their sums are never stored. */
  readonly rows: Index;
  readonly stride: Index;
  /** One load's elements, at an offset in the stored row that starts at an element. */
  readonly read: (start: Index, offset: Index) => Pick<DecodedWeights, 'loads' | 'values'>;
}

/** What an invocation has read of a tile: for each of its shares, a run of each row. */
export type Fetched = readonly (readonly (readonly Exp<'f32'>[])[])[];

export interface StagedTile {
  /** Starts to load the tile at `column`, with zeros from column `end` on. Decoding waits until the values are used. */
  fetch(column: Index, end?: Index): Shader<Fetched>;
  store(stage: Index, fetched: Fetched): Shader<unknown>;
  /** Loads packet `first + offset` of column `k` of a stage. */
  load(stage: Index, k: Index | number, first: Index, offset: number): Shader<Exp<Packet>>;
}

export const stagedTile = (
  label: string,
  shape: TileShape,
  source: TileSource,
  invocations: number,
): Shader<StagedTile> =>
  Shader.gen(function* () {
    const { rows, columns, width, run, read, stages, transposed } = shape;
    const [runs, pitch] = [columns / run, pitchOf(shape)];
    const memory = yield* workgroupMemory(array(packetType(width), stages * columns * pitch), {
      label,
      uninitialized: true,
    });
    const startOf = (stage: Index, index: Index): Index =>
      stages === 1 ? index : index.add(stage.mul(columns * pitch));

    const total = (rows / width) * runs;
    const shares = yield* unroll(Math.ceil(total / invocations), function* (round) {
      const mine = plus(localIndex, round * invocations);
      const partial = (round + 1) * invocations > total;
      const within = partial ? mine.min(total - 1) : mine;
      // Neighbouring invocations read neighbouring elements of the buffer.
      const [group, piece] = transposed
        ? [mine.rem(rows / width), within.div(rows / width)]
        : [within.div(runs), mine.rem(runs)];
      const row = source.firstRow.add(group.mul(width));
      const starts = yield* transposed
        ? unroll(width / read, (i) => define(plus(row, i * read).min(source.rows.sub(read))))
        : unroll(width, (i) => define(plus(row, i).min(source.rows.sub(1)).mul(source.stride).add(source.start)));
      return {
        starts,
        column: piece.mul(run),
        slot: yield* define(piece.mul(pitch).add(group)),
        active: partial ? mine.lt(total) : undefined,
      };
    });

    return {
      fetch: (firstColumn, end) =>
        each(shares, function* (share) {
          const column = firstColumn.add(share.column);
          // A run is whole or absent, since its length divides the rows'. An absent one reads the row's first.
          const present = end === undefined ? undefined : column.lt(end);
          const inside = present?.select(column, 0) ?? column;
          const lines = yield* each(share.starts, function* (start) {
            const { loads, values } = transposed
              ? source.read(inside.mul(source.stride).add(source.start), start)
              : source.read(start, inside);
            yield* each(loads, (load) => define(load));
            return values.map((value) => present?.select(value, 0) ?? value);
          });
          return transposed ? lines.flat().map((value) => [value]) : lines;
        }),
      store: (stage, fetched) =>
        each(shares, ({ slot, active }, i): Shader<unknown> => {
          const start = startOf(stage, slot);
          const column = (j: number): Exp<Packet> => packet((fetched[i] ?? []).map((row) => row[j] as Exp<'f32'>));
          const stores = unroll(run, (j) => memory.at(plus(start, j * runs * pitch)).store(column(j)));
          return active === undefined ? stores : when(active, stores);
        }),
      load(stage, k, first, offset) {
        const line =
          typeof k === 'number'
            ? make(u32, ((k % run) * runs + Math.floor(k / run)) * pitch + offset)
            : plus(k.rem(run).mul(runs).add(k.div(run)).mul(pitch), offset);
        return memory.at(startOf(stage, first).add(line)).load();
      },
    };
  });

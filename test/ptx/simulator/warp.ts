/** The instructions that the lanes of a mask run together. `lanes` has a hole for each lane outside the mask. */
import { combining, reader } from './arithmetic.js';
import { bytesAt, type Thread } from './memory.js';
import type { Instruction } from './module.js';
import { scalarInfo } from '../../../src/types/scalars.js';

/** Gives the words of the result in one lane. */
type Collective = (instruction: Instruction, lanes: readonly Thread[], lane: number) => number[];

const wordOf = ({ operands }: Instruction, thread: Thread, operand: number, element = 0) =>
  thread.registers.words[2 * operands[operand]![element]!]!;

const shfl: Collective = (instruction, lanes, lane) => {
  const given = wordOf(instruction, lanes[lane]!, 2) & 31;
  const source = { idx: given, bfly: lane ^ given, up: lane - given, down: lane + given }[instruction.parts[2]!]!;
  const thread = lanes[source < 0 || source > 31 ? lane : source];
  return [thread === undefined ? 0xcdcdcdcd : wordOf(instruction, thread, 1)];
};

const vote: Collective = (instruction, lanes) => {
  const votes = lanes.map((thread) => wordOf(instruction, thread, 1) & 1);
  const mode = instruction.parts[2];
  if (mode === 'ballot') return [votes.reduce((mask, bit, lane) => mask | (bit << lane), 0)];
  return [Number(mode === 'all' ? !votes.includes(0) : votes.includes(1))];
};

const redux: Collective = ({ parts, operands }, lanes) => [
  lanes
    .map(({ registers }) => reader(parts[3]!)(registers, operands[1]![0]!))
    .reduce((a, b) => combining[parts[2]!]!(a, b) as number),
];

const ldmatrix: Collective = (instruction, lanes, lane) =>
  instruction.operands[0]!.map((_, matrix) => {
    const element = (row: number, column: number) => {
      const bytes = bytesAt(lanes[8 * matrix + row]!, instruction, 1, 16);
      return bytes[2 * column]! | (bytes[2 * column + 1]! << 8);
    };
    const [group, pair] = [lane >> 2, 2 * (lane & 3)];
    const [low, high] = [pair, pair + 1].map((along) =>
      instruction.parts.includes('trans') ? element(along, group) : element(group, along),
    );
    return low! | (high! << 16);
  });

const factorOf = ({ parts }: Instruction) => scalarInfo[parts.includes('bf16') ? 'bf16' : 'f16'];

const mma: Collective = (instruction, lanes, lane) => {
  const [depth, isHalf] = [Number(instruction.parts[3]!.split('k')[1]), instruction.parts.at(-1) === 'f16'];
  /** Of a matrix whose line `line % 8` is spread over four lanes, two elements to a register. */
  const half = (operand: number, register: number, line: number, along: number) =>
    factorOf(instruction).fromBits(
      (wordOf(instruction, lanes[4 * (line % 8) + ((along % 8) >> 1)]!, operand, register) >>> (16 * (along & 1))) &
        0xffff,
    );
  const sums = [0, 1, 2, 3].map((element) => {
    const [row, column] = [(lane >> 2) + 8 * (element >> 1), 2 * (lane & 3) + (element & 1)];
    let sum = isHalf
      ? half(3, row >> 3, row, column)
      : lanes[lane]!.registers.floats[2 * instruction.operands[3]![element]!]!;
    for (let k = 0; k < depth; k++) sum += half(1, (row >> 3) + 2 * (k >> 3), row, k) * half(2, k >> 3, column, k);
    return sum;
  });
  if (isHalf)
    return [0, 2].map((first) => scalarInfo.f16.toBits(sums[first]!) | (scalarInfo.f16.toBits(sums[first + 1]!) << 16));
  return [...new Uint32Array(Float32Array.from(sums).buffer)];
};

/** Reads the bits of a factor through a descriptor, by the manual's canonical layouts. */
function described(thread: Thread, low: number, high: number, isTransposed: boolean) {
  const [start, leading, stride] = [low, low >>> 16, high].map((field) => 16 * (field & 0x3fff)) as [
    number,
    number,
    number,
  ];
  const span = 256 >> (high >>> 30);
  return (across: number, depth: number) => {
    const [line, along] = isTransposed ? [depth, across] : [across, depth];
    const plain =
      start +
      (line >> 3) * stride +
      (line & 7) * span +
      ((2 * along) % span) +
      Math.floor((2 * along) / span) * leading;
    const bytes = thread.spaces['shared']!(plain ^ (((plain >> 7) % (span / 16)) << 4), 2);
    return bytes[0]! | (bytes[1]! << 8);
  };
}

/** Runs at once, and each warp for itself. */
const wgmma: Collective = (instruction, lanes, lane) => {
  const { parts, operands } = instruction;
  if (parts[1] !== 'mma_async') return [];
  const [thread, { fromBits }] = [lanes[lane]!, factorOf(instruction)];
  const through = (operand: number, flag: number) =>
    described(
      thread,
      wordOf(instruction, thread, operand),
      thread.registers.words[2 * operands[operand]![0]! + 1]!,
      wordOf(instruction, thread, flag) === 1,
    );
  const stored = operands[1]!.length === 1 ? through(1, 6) : undefined;
  const right = through(2, operands.length - 1);
  const left = [0, 1].map((lower) =>
    Array.from({ length: 16 }, (_, k) =>
      stored === undefined
        ? fromBits(
            (wordOf(instruction, lanes[(lane & ~3) + ((k % 8) >> 1)]!, 1, lower + 2 * (k >> 3)) >>> (16 * (k & 1))) &
              0xffff,
          )
        : fromBits(stored(16 * ((thread.index >> 5) % 4) + (lane >> 2) + 8 * lower, k)),
    ),
  );
  const sums = operands[0]!.map((slot, element) =>
    left[(element >> 1) & 1]!.reduce(
      (sum, factor, k) => sum + factor * fromBits(right(8 * (element >> 2) + 2 * (lane & 3) + (element & 1), k)),
      wordOf(instruction, thread, 3) === 1 ? thread.registers.floats[2 * slot]! : 0,
    ),
  );
  return [...new Uint32Array(Float32Array.from(sums).buffer)];
};

export const collectives: Record<string, Collective> = { shfl, vote, redux, ldmatrix, mma, wgmma, bar: () => [] };

export const maskOf = (instruction: Instruction, thread: Thread): number =>
  instruction.parts.includes('aligned') ? 0xffffffff : wordOf(instruction, thread, instruction.operands.length - 1);

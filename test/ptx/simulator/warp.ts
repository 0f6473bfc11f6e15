/** The instructions that the lanes of a mask run together. `lanes` has a hole for each lane outside the mask. */
import { combining, reader } from './arithmetic.js';
import { swizzled } from './bulk.js';
import { bytesAt, finish, type Thread, wordOf } from './memory.js';
import type { Instruction } from './module.js';
import { scalarInfo } from '../../../src/types/scalars.js';

/** Gives the words of the result in one lane. */
type Collective = (instruction: Instruction, lanes: readonly Thread[], lane: number) => number[];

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

const stmatrix: Collective = (instruction, lanes, lane) => {
  instruction.operands[1]!.forEach((_, matrix) => {
    const row = bytesAt(lanes[8 * matrix + (lane >> 2)]!, instruction, 0, 16);
    new DataView(row.buffer, row.byteOffset).setUint32(
      4 * (lane & 3),
      wordOf(instruction, lanes[lane]!, 1, matrix),
      true,
    );
  });
  return [];
};

/** Picks a lane that is not the first, as the hardware may. */
const elect: Collective = ({ operands }, lanes, lane) => {
  lanes[lane]!.registers.words[2 * operands[1]![0]!] = Number(lane === 5);
  return [];
};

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

/** Reads 16 elements along the depth of a factor through a descriptor, by the manual's canonical layouts. */
function described(thread: Thread, instruction: Instruction, operand: number, flag: number) {
  const { words } = thread.registers;
  const [low, high] = [0, 1].map((word) => words[2 * instruction.operands[operand]![0]! + word]!) as [number, number];
  const [start, leading, stride] = [low, low >>> 16, high].map((field) => 16 * (field & 0x3fff)) as [
    number,
    number,
    number,
  ];
  const [span, isTransposed, { fromBits }] = [
    256 >> (high >>> 30),
    wordOf(instruction, thread, flag) === 1,
    factorOf(instruction),
  ];
  const lines: number[][] = [];
  return (across: number) =>
    (lines[across] ??= Array.from({ length: 16 }, (_, depth) => {
      const [line, along] = isTransposed ? [depth, across] : [across, depth];
      const plain =
        start +
        (line >> 3) * stride +
        (line & 7) * span +
        ((2 * along) % span) +
        Math.floor((2 * along) / span) * leading;
      const bytes = thread.spaces['shared']!(swizzled(plain, span), 2);
      return fromBits(bytes[0]! | (bytes[1]! << 8));
    }));
}

/** Each warp runs it for itself, and as late as it may: it reads its tiles and writes its sums only when it is waited for. */
const wgmma: Collective = (instruction, lanes, lane) => {
  const [{ parts, operands }, first] = [instruction, lanes[0]!];
  if (lane > 0) return [];
  if (parts[1] === 'commit_group') first.products.push([]);
  if (parts[1] === 'wait_group') finish(first.products, wordOf(instruction, first, 0));
  if (parts[1] !== 'mma_async') return [];
  const stored = operands[1]!.length === 1 ? described(first, instruction, 1, 6) : undefined;
  const [right, adds] = [described(first, instruction, 2, operands.length - 1), wordOf(instruction, first, 3) === 1];
  const held = (row: number) =>
    Array.from({ length: 16 }, (_, k) => {
      const pair = wordOf(instruction, lanes[4 * (row % 8) + ((k % 8) >> 1)]!, 1, (row >> 3) + 2 * (k >> 3));
      return factorOf(instruction).fromBits((pair >>> (16 * (k & 1))) & 0xffff);
    });
  first.products.at(-1)!.push(() => {
    const left = Array.from({ length: 16 }, (_, row) => stored?.(16 * ((first.index >> 5) % 4) + row) ?? held(row));
    lanes.forEach(({ registers: { floats } }, own) =>
      operands[0]!.forEach((slot, element) => {
        const column = right(8 * (element >> 2) + 2 * (own & 3) + (element & 1));
        const row = left[(own >> 2) + 8 * ((element >> 1) & 1)]!;
        floats[2 * slot] = row.reduce((sum, factor, k) => sum + factor * column[k]!, adds ? floats[2 * slot]! : 0);
      }),
    );
  });
  return [];
};

export const collectives: Record<string, Collective> = {
  shfl,
  vote,
  redux,
  ldmatrix,
  stmatrix,
  elect,
  mma,
  wgmma,
  bar: () => [],
};

export const maskOf = (instruction: Instruction, thread: Thread): number =>
  instruction.parts.includes('aligned') ? 0xffffffff : wordOf(instruction, thread, instruction.operands.length - 1);

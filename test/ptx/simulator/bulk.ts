/**
 * Hopper's mbarriers and bulk tensor copies. A load spoils its target at once and lands as late as it may, and a store reads its
 * source as late as it may. So a stage that is read early or handed back early gives wrong numbers, and a wrong count hangs.
 */
import { Gate } from './barriers.js';
import { bytesAt, finish, type Space, type Thread, wordOf } from './memory.js';
import { type Instruction, rubbish } from './module.js';

export const swizzled = (address: number, span: number) => address ^ (((address >> 7) % (span / 16)) << 4);

class Mbarrier {
  parity = 0;
  private pending: number;
  private bytes = 0;

  constructor(private readonly count: number) {
    this.pending = count;
  }

  update(arrivals: number, bytes: number) {
    this.bytes += bytes;
    if ((this.pending -= arrivals) < 0) throw new Error('is one arrival too many');
    if (this.pending === 0 && this.bytes === 0) [this.parity, this.pending] = [this.parity ^ 1, this.count];
  }
}

export class Workgroup {
  readonly mbarriers = new Map<number, Mbarrier>();
  readonly loads: (() => void)[] = [];
  /** What `setmaxnreg` has given back, for one lane of each warp. */
  spareRegisters = 0;
  private readonly gates = new Map<unknown, Gate>();
  private running: number;

  constructor(
    readonly cluster: Workgroup[],
    readonly shared: Space,
    readonly threads: number,
    readonly registerCap: number | undefined,
  ) {
    this.running = threads;
    cluster.push(this);
  }

  gate(key: unknown): Gate {
    return this.gates.get(key) ?? this.gates.set(key, new Gate()).get(key)!;
  }

  mbarrier(address: number): Mbarrier {
    if (this.running === 0) throw new Error('reaches a workgroup that has ended');
    if (!this.mbarriers.has(address)) throw new Error(`finds no mbarrier at ${address}`);
    return this.mbarriers.get(address)!;
  }

  /** Lands the newest load, since they keep no order. Answers whether there was one. */
  land(): boolean {
    const load = this.loads.pop();
    load?.();
    return load !== undefined;
  }

  leave({ stores }: Thread) {
    if (stores.some((group) => group.length > 0)) throw new Error('leaves a bulk store without its source');
    this.running--;
  }
}

const addressAt = (instruction: Instruction, thread: Thread, operand: number) =>
  wordOf(instruction, thread, operand) + instruction.offsets[operand]!;

/** A `try_wait`, which is not run until it would succeed. */
export function passes(instruction: Instruction, thread: Thread): boolean {
  if (thread.group.mbarrier(addressAt(instruction, thread, 1)).parity === wordOf(instruction, thread, 2)) return false;
  thread.registers.words[2 * instruction.operands[0]![0]!] = 1;
  return true;
}

function mbarrier(instruction: Instruction, thread: Thread) {
  const [{ parts }, { group }] = [instruction, thread];
  if (parts[1] === 'init')
    return void group.mbarriers.set(addressAt(instruction, thread, 0), new Mbarrier(wordOf(instruction, thread, 1)));
  const address = addressAt(instruction, thread, 1);
  const owner = parts.includes('shared::cluster') ? group.cluster[address >>> 24]! : group;
  owner.mbarrier(address % 2 ** 24).update(1, parts.includes('expect_tx') ? wordOf(instruction, thread, 2) : 0);
}

type Move = (piece: Uint8Array, inside: Uint8Array) => void;

/** A box, by the stand-in driver's form of a tensor map. `move` gets each 16 bytes of it, and as many of them as are in the tensor. */
function boxOf(instruction: Instruction, thread: Thread, operand: number, start: number) {
  const map = new BigUint64Array(thread.spaces['param']!(wordOf(instruction, thread, operand), 128).slice().buffer);
  const [address, rank, columns, rows, ...rest] = Array.from(map, Number) as [number, number, number, number];
  const [sizes, strides] = [rest.slice(0, rank), rest.slice(5)] as [number[], number[]];
  const corner = instruction.operands[operand + 1]!.map(
    (_, axis) => wordOf(instruction, thread, operand + 1, axis) | 0,
  );
  if (corner.length !== rank || corner[0]! % 8 !== 0 || start % (16 * columns) !== 0) throw new Error('is misaligned');
  const visit = (shared: Space, move: Move) => {
    for (let element = 0; element < rows * columns; element += 8) {
      const position = corner.map(
        (first, axis) => first + ([element % columns, Math.floor(element / columns)][axis] ?? 0),
      );
      const from = position.reduce((sum, along, axis) => sum + along * strides[axis]!, address);
      const exists = position.every((along, axis) => along >= 0 && along < sizes[axis]!);
      const inside = exists
        ? thread.spaces['global']!(from, 2 * Math.min(8, sizes[0]! - position[0]!))
        : new Uint8Array();
      move(shared(swizzled(start + 2 * element, 2 * columns), 16), inside);
    }
  };
  return { corner, bytes: 2 * rows * columns, visit };
}

/** The bytes of a copy that has no tensor map. */
function rangeOf(instruction: Instruction, thread: Thread, start: number) {
  const bytes = wordOf(instruction, thread, 2);
  if (start % 16 !== 0 || bytes % 16 !== 0) throw new Error('is misaligned');
  const source = bytesAt(thread, instruction, 1, bytes, 'global', 16);
  return { bytes, visit: (shared: Space, move: Move) => move(shared(start, bytes), source) };
}

function bulk(instruction: Instruction, thread: Thread) {
  const [{ parts }, { group, stores }] = [instruction, thread];
  if (parts[3] === 'commit_group') return void stores.push([]);
  if (parts[3] === 'wait_group') return finish(stores, wordOf(instruction, thread, 0));
  if (parts.includes('bulk_group')) {
    const { corner, visit } = boxOf(instruction, thread, 0, addressAt(instruction, thread, 2));
    if (corner.some((first) => first < 0)) throw new Error('starts before its tensor');
    return void stores
      .at(-1)!
      .push(() => visit(group.shared, (piece, inside) => inside.set(piece.subarray(0, inside.length))));
  }
  const [start, barrier] = [addressAt(instruction, thread, 0), addressAt(instruction, thread, 3)];
  const { bytes, visit } = parts.includes('tensor')
    ? boxOf(instruction, thread, 1, start)
    : rangeOf(instruction, thread, start);
  const mask = parts.includes('multicast::cluster')
    ? wordOf(instruction, thread, 4)
    : 1 << group.cluster.indexOf(group);
  for (const target of group.cluster.filter((_, rank) => (mask >> rank) & 1)) {
    target.shared(start, bytes).fill(rubbish);
    target.loads.push(() => {
      visit(target.shared, (piece, inside) => piece.fill(0).set(inside));
      target.mbarrier(barrier).update(0, -bytes);
    });
  }
}

export function background(instruction: Instruction): (thread: Thread) => void {
  const [name] = instruction.parts;
  return name === 'prefetch' ? () => undefined : (thread) => (name === 'cp' ? bulk : mbarrier)(instruction, thread);
}

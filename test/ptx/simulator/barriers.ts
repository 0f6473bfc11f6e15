/** What holds up a whole warp: named barriers, the cluster's barrier, and a wait for registers. */
import { type Thread, wordOf } from './memory.js';
import type { Instruction } from './module.js';

/** A barrier that counts warps. */
export class Gate {
  private readonly arrived = new Set<number>();
  private readonly waiting = new Set<number>();
  private readonly released = new Set<number>();

  arrive(warp: number, count: number) {
    if (this.arrived.has(warp)) throw new Error(`warp ${warp} arrives twice at a barrier`);
    if (this.arrived.add(warp).size < count) return;
    for (const each of this.waiting) this.released.add(each);
    this.arrived.clear();
    this.waiting.clear();
  }

  /** Arrives the first time, and answers whether the warp may go on. */
  sync(warp: number, count: number): boolean {
    if (!this.waiting.has(warp) && !this.released.has(warp)) {
      this.waiting.add(warp);
      this.arrive(warp, count);
    }
    return this.released.delete(warp);
  }
}

export function synchronises(instruction: Instruction, thread: Thread): boolean {
  const [{ parts, operands }, { group }, warp] = [instruction, thread, thread.index >> 5];
  const warps = Math.ceil(group.threads / 32);
  if (parts[0] === 'setmaxnreg') {
    const more = wordOf(instruction, thread, 0) - group.registerCap!;
    if (!(parts[1] === 'inc' ? more >= 0 : more <= 0) || warps % 4 !== 0)
      throw new Error(`${instruction.text} is undefined`);
    if (more > group.spareRegisters) return false;
    group.spareRegisters -= more;
    return true;
  }
  if (parts[0] === 'barrier') {
    const { cluster } = group;
    return (
      parts[2] === 'arrive' ||
      cluster[0]!.gate('cluster').sync(warps * cluster.indexOf(group) + warp, warps * cluster.length)
    );
  }
  const id = wordOf(instruction, thread, 0);
  const count = operands.length > 1 ? wordOf(instruction, thread, 1) / 32 : warps;
  // Named barriers pair different instructions. The workgroup's own must be the same one for all.
  const gate = group.gate(id === 0 ? instruction : id);
  return parts[1] === 'sync' ? gate.sync(warp, count) : (gate.arrive(warp, count), true);
}

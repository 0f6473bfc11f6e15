/** How a multiprocessor's registers are shared between a kernel's own invocations and its producer. */
import { invocationsOf, type Kernel } from '../../../src/ir/kernel.js';
import { warpSize } from '../../../src/ir/operations/tiles.js';
import { walkKernel } from '../../../src/ir/traversal/walk.js';
import { registersEach, warpgroupSize } from '../target.js';

export interface Roles {
  /** The threads of a launch: the kernel's own, and after them the producer's. */
  readonly threads: number;
  /** How many workgroups should share a multiprocessor. */
  readonly resident: number;
  /** Present if the producer is a whole warpgroup, which gives up most of its registers with `setmaxnreg`. */
  readonly registers?: { readonly entry: number; readonly producer: number; readonly consumer: number };
}

/** About how many registers an invocation needs besides its sums, the most that it can be given, and a producer's fewest. */
const [spare, most, fewest] = [96, 240, 24];

function sumsOf(kernel: Kernel): number {
  const sums = new Map<string, number>();
  walkKernel(kernel, (statement) => {
    if (statement.kind !== 'tileProduct') return;
    const { shape, left } = statement;
    sums.set(JSON.stringify([shape, typeof left]), (shape.rows * shape.columns) / invocationsOf(kernel));
  });
  return [...sums.values()].reduce((total, count) => total + count, 0);
}

export function rolesOf(kernel: Kernel, resident: number): Roles {
  const consumers = invocationsOf(kernel);
  const threads = consumers + warpgroupSize;
  const entry = registersEach(resident * threads);
  // The tensor cores' sums must fit, so a greedy hint gives way.
  const consumer = Math.min(most, 8 * Math.floor((entry * threads - fewest * warpgroupSize) / consumers / 8));
  const sums = sumsOf(kernel);
  if (resident > 1 && consumer < sums + spare / 3) return rolesOf(kernel, resident - 1);
  if (registersEach(resident * (consumers + warpSize)) >= Math.min(consumer, sums + spare))
    return { threads: consumers + warpSize, resident };
  const producer = 8 * Math.floor((entry * threads - consumer * consumers) / warpgroupSize / 8);
  return { threads, resident, registers: { entry, producer, consumer } };
}

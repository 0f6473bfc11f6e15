/** How a multiprocessor's registers are shared between a kernel's own invocations and its producer. */
import { invocationsOf, type Kernel } from '../../../src/ir/kernel.js';
import { warpSize } from '../../../src/ir/operations/tiles.js';
import { walkKernel } from '../../../src/ir/traversal/walk.js';
import { mostColumns, registersEach, warpgroupSize } from '../target.js';

export interface Roles {
  /** The threads of a launch: the kernel's own, and after them the producer's. */
  readonly threads: number;
  /** How many workgroups should share a multiprocessor. */
  readonly resident: number;
  /** Present if the producer is a whole warpgroup, which gives up most of its registers with `setmaxnreg`. */
  readonly registers?: { readonly entry: number; readonly producer: number; readonly consumer: number };
}

/** Registers besides the sums: about as many as an invocation can use, and as many as ptxas demands round a `wgmma`. */
const spare = { wanted: 96, multiplying: 44, least: 32 };
/** The most that a consumer is given, and the fewest that a producer keeps. */
const [most, fewest] = [240, 24];

/** An invocation's sums in all kinds of product together, and in the widest instruction. */
function sumsOf(kernel: Kernel): { all: number; widest: number } {
  const sums = new Map<string, number>();
  let widest = 0;
  walkKernel(kernel, (statement) => {
    if (statement.kind !== 'tileProduct') return;
    const { shape, left } = statement;
    sums.set(JSON.stringify([shape, typeof left]), (shape.rows * shape.columns) / invocationsOf(kernel));
    widest = Math.max(widest, Math.min(shape.columns, mostColumns) / 2);
  });
  return { all: [...sums.values()].reduce((total, count) => total + count, 0), widest };
}

/** With as many resident workgroups as the sums allow, up to `resident`. Gives nothing if a producer leaves them no room. */
export function rolesOf(kernel: Kernel, resident: number): Roles | undefined {
  if (resident < 1) return undefined;
  const [consumers, { all, widest }] = [invocationsOf(kernel), sumsOf(kernel)];
  const threads = consumers + warpgroupSize;
  const [entry, besideWarp] = [registersEach(resident * threads), registersEach(resident * (consumers + warpSize))];
  // ptxas holds each instruction to the count at entry, whatever `setmaxnreg` adds.
  const raised = Math.min(most, 8 * Math.floor((entry * threads - fewest * warpgroupSize) / consumers / 8));
  const consumer = entry < widest + spare.least ? 0 : raised;
  if (Math.max(consumer, besideWarp) < (resident > 1 ? all : widest) + spare.least)
    return rolesOf(kernel, resident - 1);
  const wanted = kernel.hints?.maxRegisters ?? all + spare.wanted;
  if (besideWarp >= Math.min(consumer, wanted)) return { threads: consumers + warpSize, resident };
  const producer = 8 * Math.floor((entry * threads - consumer * consumers) / warpgroupSize / 8);
  return { threads, resident, registers: { entry, producer, consumer } };
}

/** How many registers a consumer has left while it multiplies, in a kernel that does little else. */
export const spareRegisters = (kernel: Kernel, { threads, resident, registers }: Roles): number =>
  (registers?.consumer ?? registersEach(resident * threads)) - sumsOf(kernel).all - spare.multiplying;

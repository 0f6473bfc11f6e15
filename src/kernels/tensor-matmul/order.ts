/**
 * Grouped tile order: tiles that run at the same time form a block, and share what they read in the L2 cache. The tensor
 * cores wait while a workgroup finds its next tile, so that divides by multiplying with reciprocals from the host.
 */
import { define, type Exp, Shader, struct, u32, u64, workgroupId } from '../../index.js';
import type { Index } from '../common/packet.js';
import { type Plan, sidesOf } from './tiling.js';

/** A struct in a uniform takes whole 16 bytes. */
const divisorType = struct({ value: u32, reciprocal: u32, shift: u32, unused: u32 }, { label: 'Divisor' });

type Divisor = Record<'value' | 'reciprocal' | 'shift' | 'unused', number>;
type Order = Record<'batches' | 'matrix' | 'block' | 'lastHeight', Divisor> & { lastBlock: number };

/** Exact for dividends below 2^31. */
function divisorOf(value: number): Divisor {
  const shift = 63 - Math.clz32(value - 1);
  return { value, shift, reciprocal: Number(((1n << BigInt(shift)) - 1n) / BigInt(value) + 1n), unused: 0 };
}

export function divided(
  dividend: Index,
  { value, reciprocal, shift }: Exp<typeof divisorType>,
): [quotient: Index, rest: Index] {
  const quotient = dividend.to(u64).mul(reciprocal.to(u64)).shr(shift).to(u32);
  return [quotient, dividend.sub(quotient.mul(value))];
}

/** How many batches there are, and how many tiles in a matrix, in a block, and down the last block. A cluster's tiles count as one. */
export const orderType = struct(
  { batches: divisorType, matrix: divisorType, block: divisorType, lastHeight: divisorType, lastBlock: u32 },
  { label: 'Order' },
);

const heightOf = ({ cluster, acrossFirst }: Plan): number => (acrossFirst ? 1 : 16 / cluster);

export function orderOf(plan: Plan, m: number, n: number, batches: number): Order {
  const [sides, height] = [sidesOf(plan), heightOf(plan)];
  const [down, across] = [Math.ceil(n / sides.n / plan.cluster), Math.ceil(m / sides.m)];
  const lastBlock = Math.ceil(down / height) - 1;
  return {
    batches: divisorOf(batches),
    matrix: divisorOf(down * across),
    block: divisorOf(height * across),
    lastHeight: divisorOf(down - lastBlock * height),
    lastBlock,
  };
}

/** The workgroups of a cluster take tiles one below the other, and so share their tile of `w`. */
export const cornerOf = (
  plan: Plan,
  order: Exp<typeof orderType>,
  tile: Index,
): Shader<{ row: Index; column: Index }> =>
  Shader.gen(function* () {
    const [{ cluster }, { n: rows, m: columns }, height] = [plan, sidesOf(plan), heightOf(plan)];
    const [block, within] = divided(tile, order.block);
    const [isLast, [across, down]] = [block.eq(order.lastBlock), divided(within, order.lastHeight)];
    const line = block.mul(height).add(isLast.select(down, within.rem(height)));
    return {
      row: yield* define(line.mul(cluster).add(workgroupId.x.rem(cluster)).mul(rows), { label: 'row' }),
      column: yield* define(isLast.select(across, within.div(height)).mul(columns), { label: 'column' }),
    };
  });

import { array, pack, unpack } from 'isokernel';
import { expect, test } from 'vitest';
import { evaluateBounded } from '../../interpreters/cpu/bounded.js';
import { precisions } from '../../interpreters/cpu/bounds/accuracy.js';
import { scalarSize } from '../../src/types/layout.js';
import { hasData } from '../support/data.js';
import type { Group, Pool } from './cases.js';
import { batches, batchOf, pools } from './cases.js';

const isPowerOfTwo = (x: number) => Number.isInteger(Math.log2(Math.abs(x)));

/** The few liberties that the suite grants and the bounds do not. docs/evaluator.md lists them. */
function isTrusted({ operator, types }: Group, operands: number[], value: number, pool: Pool) {
  const { normal } = precisions[pool === 'f16' || types[0]!.includes('f16') ? 'f16' : 'f32'];
  if (Math.abs(value) <= 8 * normal && pool.startsWith('f')) return true;
  if (operator === 'div' || operator === 'rem') return operands.some(isPowerOfTwo);
  if (operator === 'smoothstep') return isPowerOfTwo(operands[1]! - operands[0]!);
  if (operator === 'step') return operands.every((x) => Math.abs(x) < normal);
  if (operator === 'pack2x16float') return operands.includes(0);
  return operator === 'clamp' && operands[1]! > operands[2]!;
}

// The suite lets each step round either way in any order. The bounds allow that for the order that is written, and
// rounding to nearest for the others, so the suite's intervals can be half as wide again.
test.skipIf(!hasData)("the evaluator's bounds cover the Conformance Test Suite's intervals", () => {
  const narrow: string[] = [];
  let [decided, all] = [0, 0];
  for (const { compute, inputs, lengths, placed, invocations } of batches.map(batchOf)) {
    const bindings = pools.flatMap((pool) => [
      { bytes: pack(array(pool), inputs[pool]).right },
      { bytes: new Uint8Array(lengths[pool] * scalarSize(pool)) },
    ]);
    const { outputs } = evaluateBounded({ kernel: compute, workgroups: [Math.ceil(invocations / 32), 1, 1], bindings });
    const values = pools.map((pool, i) => unpack(array(pool), outputs[i]!.bytes).right);
    for (const { group, pool, width, start } of placed)
      for (const [i, [operands, alternatives]] of group.cases.entries())
        for (let part = 0; part < width; part++) {
          const index = start + i * width + part;
          const value = values[pools.indexOf(pool)][index];
          const radius = outputs[pools.indexOf(pool)]!.radiusAt(index * scalarSize(pool));
          const ends = alternatives.flatMap((intervals) => intervals[part]!).map(Number);
          const needed = Math.max(...ends.map((end) => Math.abs(end - value)));
          all++;
          if (radius < Infinity) decided++;
          if (needed > 1.5 * radius && !isTrusted(group, operands.flat().map(Number), value, pool))
            narrow.push(
              `${group.op} ${group.variant} ${JSON.stringify(operands)}: ${value} ± ${radius}, needs ${needed}`,
            );
        }
  }
  expect(narrow.join('\n')).toBe('');
  expect(decided / all).toBeGreaterThan(0.97);
});

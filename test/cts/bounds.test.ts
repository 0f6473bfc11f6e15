import { expect, test } from 'vitest';
import { evaluateBounded } from '../../interpreters/cpu/bounded.js';
import { hasData } from '../support/data.js';
import type { Group } from './cases.js';
import { batches, batchOf, isFloat } from './cases.js';
import { scalarInfo } from '../../src/types/scalars.js';

const isPowerOfTwo = (x: number) => Number.isInteger(Math.log2(Math.abs(x)));

/** The few liberties that the suite grants and the bounds do not. docs/evaluator.md lists them. */
function isTrusted(group: Group, operands: number[], value: number) {
  const { operator, types, result } = group;
  const { leastNormal: normal } = scalarInfo[`${result} ${types[0]}`.includes('f16') ? 'f16' : 'f32'];
  if (Math.abs(value) <= 8 * normal && isFloat(group)) return true;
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
  for (const { compute, length, workgroups, resultsIn, operands } of batches.map(batchOf)) {
    const bindings = [operands.buffer, 4 * length, 4 * length].map((source) => ({ bytes: new Uint8Array(source) }));
    const [floats, words] = evaluateBounded({ kernel: compute, workgroups, bindings }).outputs;
    const results = resultsIn(new Float32Array(floats!.bytes.buffer), new Uint32Array(words!.bytes.buffer));
    for (const { group, operands, alternatives, start, got } of results)
      for (const [part, value] of got.entries()) {
        const radius = (isFloat(group) ? floats : words)!.radiusAt(4 * (start + part));
        const ends = alternatives.flatMap((intervals) => intervals[part]!).map(Number);
        const needed = Math.max(...ends.map((end) => Math.abs(end - value)));
        all++;
        if (radius < Infinity) decided++;
        if (needed > 1.5 * radius && !isTrusted(group, operands, value))
          narrow.push(`${group.op} ${group.variant} (${operands.join()}): ${value} ± ${radius}, needs ${needed}`);
      }
  }
  expect(narrow.join('\n')).toBe('');
  expect(decided / all).toBeGreaterThan(0.97);
});

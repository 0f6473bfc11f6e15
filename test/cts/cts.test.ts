import { array, f32, Gpu, runPromise, u32 } from 'isokernel';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { hasData } from '../support/data.js';
import { accepts, batches, batchOf, groups } from './cases.js';

describe.skipIf(!hasData)("the WebGPU Conformance Test Suite's expected values", () => {
  const kernels = batches.map(batchOf);

  test('every group has an operator here', () => {
    expect(groups.filter(({ result }) => result === undefined)).toEqual([]);
    expect(groups).toHaveLength(592);
  });

  test.each(backends)('hold on $name', async ({ executor }) => {
    const wrong: string[] = [];
    const program = Gpu.withDevice(function* (device) {
      for (const { compute, length, workgroups, resultsIn, ...batch } of kernels) {
        const operands = yield* device.buffer(array(u32), batch.operands);
        const [floats, words] = [yield* device.zeros(array(f32), length), yield* device.zeros(array(u32), length)];
        yield* device.dispatch(compute, { operands, floats, words }, { workgroups });
        for (const { group, operands, alternatives, got } of resultsIn(yield* floats.read(), yield* words.read())) {
          if (accepts(alternatives, got)) continue;
          const expected = JSON.stringify(alternatives.slice(0, 2));
          wrong.push(`${group.op} ${group.variant} (${operands.join()}): got ${got.join()}, not ${expected}`);
        }
      }
    });
    const findings: string[] = [];
    await runPromise(executor({ onFinding: ({ message }) => findings.push(message) }), program);
    // Some of the suite's cases overflow the dot product inside faceForward, and then accept either sign.
    expect(findings.filter((message) => !message.includes('faceForward made NaN or infinite'))).toEqual([]);
    expect(wrong.join('\n')).toBe('');
  });
});

import { array, Gpu, runPromise } from 'isokernel';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { hasData } from '../support/data.js';
import { accepts, batches, batchOf, groups, pools } from './cases.js';
import { isKnownDeviation } from './deviations.js';

describe.skipIf(!hasData)("the WebGPU Conformance Test Suite's expected values", () => {
  const kernels = batches.map(batchOf);

  test('every group has an operator here', () => {
    expect(groups.filter(({ result }) => result === undefined)).toEqual([]);
    expect(groups).toHaveLength(592);
  });

  test.each(backends)('hold on $name', async ({ name, executor }) => {
    const wrong: string[] = [];
    const program = Gpu.withDevice(function* (device) {
      for (const { compute, inputs, lengths, placed, invocations } of kernels) {
        const args = {};
        for (const pool of pools) {
          args[`${pool}In`] = yield* device.buffer(array(pool), inputs[pool]);
          args[`${pool}Out`] = yield* device.zeros(array(pool), lengths[pool]);
        }
        yield* device.dispatch(compute, args, { invocations });
        const outputs = {};
        for (const pool of pools) outputs[pool] = yield* args[`${pool}Out`].read();
        for (const { group, pool, width, start } of placed)
          for (const [i, [operands, alternatives]] of group.cases.entries()) {
            const got = [...outputs[pool].subarray(start + i * width, start + (i + 1) * width)];
            if (accepts(alternatives, got)) continue;
            if (name === 'webgpu' && isKnownDeviation(device.handle.name, group, operands.flat().map(Number), got))
              continue;
            const expected = JSON.stringify(alternatives.slice(0, 2));
            wrong.push(`${group.op} ${group.variant} ${JSON.stringify(operands)}: got ${got.join()}, not ${expected}`);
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

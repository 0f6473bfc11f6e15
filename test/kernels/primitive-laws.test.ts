import * as kernels from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { gpus, onNvidia } from '../support/backends.js';

const on = gpus.map(({ executor }) => executor());
const names = ['reduce', 'argmax', 'scan', 'sort', 'histogram', 'compact', 'gather', 'scatter', 'transpose', 'random'];

// A software GPU is slow to compile, so the whole space is drawn from for the evaluator and real cards.
test.each(names)('%s holds parity', (name) =>
  expect(kernels[name].family).toHoldParity(
    onNvidia ? { on, tilings: 4, cases: 5, budget: 5e5 } : { on: [], tilings: 2, cases: 4, budget: 2e5 },
  ),
);

const tiny = { invocations: 4, rounds: 1 };

test.each([
  ['reduce', tiny, { operator: 'composition', axis: 'only' }],
  ['scan', { ...tiny, singlePass: false }, { operator: 'composition' }],
  ['scan', { invocations: 32, rounds: 1, singlePass: false }, { operator: 'add' }],
  ['compact', tiny, { element: 'vec2', oneIn: 3 }],
  ['sort', { invocations: 32, items: 2, bits: 8 }, { ties: true, withValues: true, key: 'i32' }],
])('%s holds parity through many passes of small tiles', (name, tiling, shape) =>
  expect(kernels[name].family).toHoldParity({ on, tilings: [tiling], shape, cases: 4, budget: 2e5 }),
);

test.each([
  ['reduce', { invocations: 32, rounds: 2 }],
  ['scan', { invocations: 32, rounds: 2, singlePass: false }],
  ['sort', { invocations: 32, items: 4, bits: 4 }],
])('%s holds parity on a device with no subgroups', (name, tiling) =>
  expect(kernels[name].family).toHoldParity({
    on: [],
    abilities: { subgroupSize: undefined },
    tilings: [tiling],
    cases: 4,
    budget: 2e5,
  }),
);

test('a scan holds parity in one pass where it may, beside one in several', () => {
  const tilings = [true, false].map((singlePass) => ({ invocations: 32, rounds: 1, singlePass }));
  const options = { tilings, shape: { operator: ['add', 'weighted'] }, cases: 5, budget: 2e5 };
  return expect(kernels.scan.family).toHoldParity({ on: onNvidia ? on : [], ...options });
});

test.each([
  ['embed', { invocations: 128 }, /128 invocations along x, and the device's limit is 64/],
  ['transpose', { side: 32, across: 8, down: 8 }, /8 invocations along y, and the device's limit is 4/],
  ['scan', { invocations: 512, rounds: 1 }, /512 invocations, and the device's limit is 256/],
])("a tiling of %s is held to each of the device's limits on a workgroup", (name, tiling, reason) => {
  const abilities = { limits: { invocations: 256, workgroupSize: [64, 4, 4], workgroupMemory: 16384 } };
  expect(kernels[name].family.impossible({ element: 'f32' }, tiling, abilities)).toMatch(reason);
});

/** The kernels that only some head sizes and devices get: persistent workgroups, paired subgroups, and two workgroups to a wide head. */
import { bf16, f16, Gpu, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { expect, test } from 'vitest';
import { standIn } from '../cuda/stand-in.js';
import { gpus, onNvidia } from '../support/backends.js';
import { attend, fragments, inputsOf, mismatches, reference, tiled } from './problem.js';

const here = [
  {
    name: 'a simulated sm_90',
    executor: () => standIn({ sm: 90 }).executor(),
    headSize: 8,
    tiling: tiled(128, 64, 16, 'ahead'),
    kvHeads: 3,
  },
  {
    name: 'a simulated sm_90, packed and in parts',
    executor: () => standIn({ sm: 90 }).executor(),
    headSize: 8,
    tiling: tiled(128, 64, 16, 'ahead', 2),
  },
  {
    name: 'a simulated sm_75',
    executor: () => standIn({ sm: 75 }).executor(),
    headSize: 136,
    tiling: tiled(32, 16, 16),
  },
].map((each) => ({ kvHeads: 1, ...each, element: f16, queries: 3, keys: 20 }));

const onCard = gpus.flatMap((gpu) =>
  [
    { element: bf16, headSize: 64, tiling: gpu.name === 'cuda' ? tiled(384, 192, 128, 'ahead') : undefined },
    { element: f16, headSize: 64, tiling: gpu.name === 'cuda' ? tiled(256, 128, 80, 'double') : tiled(128, 128, 32) },
    { element: f16, headSize: 40, tiling: gpu.name === 'cuda' ? tiled(512, 256, 64, 'ahead') : undefined },
    { element: f16, headSize: 100, tiling: undefined },
    { element: f16, headSize: 256, tiling: gpu.name === 'cuda' ? tiled(256, 128, 80, 'ahead') : undefined },
  ].map((each) => ({ ...gpu, ...each, kvHeads: 1, queries: 200, keys: 300 })),
);

test.each([...(onNvidia ? onCard : here)])(
  'heads of $headSize $element skip a hidden NaN on $name',
  async ({ executor, element, headSize, tiling, kvHeads, queries, keys }) => {
    const options = { queries, keys, heads: 3, kvHeads, headSize, causal: true };
    const inputs = inputsOf(options, (name, _, token) => name === 'v' && token === keys - 1);
    const got = await runPromise(executor(), Gpu.withDevice(attend(element, inputs, { ...options, tiling })));
    expect(mismatches(element, got, reference(inputs, options))).toEqual([]);
  },
);

test.each([
  { name: 'paired subgroups', tiling: tiled(256, 128, 32) },
  { name: 'invocations of two rows', tiling: tiled(32, 32, 16) },
])('$name rescale their sums when later keys score far higher', async ({ tiling }) => {
  const options = { queries: 5, keys: 64, heads: 1, headSize: 96, causal: true };
  const { q, k, v } = inputsOf(options);
  // The first query alone meets such a key, so the others' maxima rise with no need of their own.
  const inputs = { q, k: k.map((value, i) => (Math.floor(i / 96) === 40 ? 8 * q[i % 96] : value)), v };
  const abilities = { ...fragments, limits: { invocations: 256, workgroupMemory: 49152 } };
  const program = attend(f16, inputs, { ...options, tiling });
  const { y } = await runPromise(cpu({ abilities }), Gpu.withDevice(program));
  expect(mismatches(f16, { y }, { ...reference(inputs, options), logSumExp: [] })).toEqual([]);
});

test.each([5, 6, 12])('packed heads of %i halves are gathered whole', async (headSize) => {
  const options = { queries: 2, keys: 9, heads: 6, kvHeads: 2, headSize, causal: true };
  const inputs = inputsOf(options);
  const got = await runPromise(cpu(), Gpu.withDevice(attend(f16, inputs, { ...options, tiling: tiled(32, 16, 16) })));
  expect(mismatches(f16, got, reference(inputs, options))).toEqual([]);
});

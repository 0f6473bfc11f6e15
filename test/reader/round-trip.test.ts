import fc from 'fast-check';
import { printWgsl } from 'isokernel/wgsl';
import { expect, test } from 'vitest';
import { orThrow } from '../../laws/target.js';
import { type Abilities, portableLimits } from '../../src/ir/abilities.js';
import { bindingsOf } from '../../src/ir/kernel.js';
import { compare, expected } from '../support/kernels/compare.js';
import { genomes, grow } from '../support/kernels/index.js';
import { kernelOf } from './support.js';

const limits = { ...portableLimits, storageBuffers: 64, storageTextures: 16, workgroupMemory: 2 ** 16 };
const device: Abilities = {
  limits,
  f16: true,
  subgroupSize: { min: 8, max: 8 },
  matrices: [],
  asyncCopy: false,
  forwardProgress: false,
  software: true,
};
const matrices = (['f16', 'f32'] as const).flatMap((result) =>
  [8, 16].map((side) => ({ input: 'f16' as const, result, m: side, n: side, k: side })),
);
const devices = fc.constantFrom(device, { ...device, matrices }, { ...device, f16: false });

test('reading our printed WGSL gives a kernel with the same results', () => {
  const law = fc.property(genomes, devices, (genome, abilities) => {
    const original = grow(genome);
    const kernel = kernelOf(orThrow(printWgsl(original.kernel, { abilities })));
    // The text gives each buffer of an array a binding of its own, and the reading keeps only those that are used.
    const slots = bindingsOf(original.kernel);
    const given = new Map(
      slots.flatMap(({ group, binding }, i) =>
        [original.bindings[i]!].flat().map((resource, n) => [`${group} ${binding + n}`, resource]),
      ),
    );
    const keys = bindingsOf(kernel).map(({ group, binding }) => `${group} ${binding}`);
    const { outputs } = expected({ ...original, kernel, bindings: keys.map((key) => given.get(key)!) });
    const wanted = expected(original);
    const actual = wanted.outputs.map(({ binding, element }) => {
      const key = `${slots[binding]!.group} ${slots[binding]!.binding + element}`;
      return (outputs.find((output) => keys[output.binding] === key) ?? given.get(key)).bytes;
    });
    expect(actual.length).toBeGreaterThan(0);
    compare(original.kernel, wanted, actual);
  });
  fc.assert(law, { numRuns: Number(process.env['ISOKERNEL_ROUND_TRIPS'] ?? 100) });
});

import { type Family, pickTiling } from 'isokernel';
import * as kernels from 'isokernel/kernels';
import { expect, test } from 'vitest';
import { abilitiesOf, targetNamed } from '../../interpreters/ptx/target.js';

test.each([
  ['attention', { rows: 1 }],
  ['attention', { rows: 64, schedule: 'double' }],
  ['tensorMatmul', { overlap: true }],
  ['tensorMatmul', { prefetch: true }],
] as const)('the rest of a tiling of %s is picked to suit %j', (name, given) => {
  const family = kernels[name].family as Family;
  for (const arch of ['sm_75', 'sm_80', 'sm_90a'] as const)
    for (const queries of [1, 500]) {
      const abilities = abilitiesOf(targetNamed(arch));
      const shape = { ...family.typical!(abilities), ...(name === 'attention' && { queries }) };
      expect(pickTiling(family, shape, abilities, given)).toMatchObject(given);
    }
});

/** Attention on each device's matrix hardware. Dawn's is subgroup matrices, which a software GPU emulates. */
import { f16, Gpu, runPromise } from 'isokernel';
import { attention } from 'isokernel/kernels';
import 'isokernel/vitest';
import { printWgsl } from 'isokernel/wgsl';
import { expect, test } from 'vitest';
import { abilitiesOf, targetNamed } from '../../interpreters/ptx/target.js';
import { flashKernel } from '../../src/kernels/attention/flash.js';
import { planOf } from '../../src/kernels/attention/tiling.js';
import { backends, gpus, onNvidia } from '../support/backends.js';
import { hardwareDawn } from '../webgpu/support.js';
import { attend, counting, few, streaming, tiled } from './problem.js';

const [tilings, unmasked] = [
  [tiled(32, 16, 16), streaming(2)],
  { window: 0, keyLengths: false, queryLengths: false, mask: 'none' },
] as const;

test('attention holds parity on every device that is present', () =>
  expect(attention.family).toHoldParity({
    on: onNvidia ? gpus.map(({ executor }) => executor()) : [hardwareDawn()],
    shape: { ...few, ...(onNvidia ? {} : unmasked), element: f16, headSize: 8, causal: true, logSumExp: true },
    tilings,
    cases: 3,
    budget: 5e5,
    subgroupSizes: [8],
  }));

test('its tiles meet subgroup matrices, and are not multiplied by loops', () => {
  const abilities = { ...abilitiesOf(targetNamed('sm_80')), tileInvocations: undefined };
  const plan = planOf({ element: f16, headSize: 16 }, tiled(32, 16, 16, 'double'), abilities);
  expect(printWgsl(flashKernel(plan), { abilities })).toMatchObject({
    right: expect.stringContaining('subgroupMatrixLoad'),
  });
});

test.each(backends)(
  'scores that rise steeply do not overflow on $name, and a query with no key gives zeros',
  ({ name, executor }) => {
    // Each key outscores all before it by 64, so a query takes the value of the last that it sees.
    const [queries, keys] = [43, 40];
    const inputs = {
      q: counting(queries * 8, () => 4),
      k: counting(keys * 8, (i) => i >> 3),
      v: counting(keys * 8, (i) => i + 1),
    };
    const wanted = [...counting(24, () => 0), ...inputs.v];
    const program = Gpu.withDevice(function* (device) {
      for (const tiling of tilings) {
        const { y } = yield* attend(f16, inputs, {
          queries,
          keys,
          heads: 1,
          headSize: 8,
          causal: true,
          scale: 2,
          tiling,
        })(device);
        expect(y.filter((value, i) => !(Math.abs(value - wanted[i]) <= wanted[i] * 2 ** -10))).toEqual([]);
      }
    });
    return runPromise(name === 'webgpu' ? hardwareDawn() : executor(), program);
  },
);

/** Empty problems, and what attention refuses. */
import { array, checkKernel, f32, Gpu, run, runPromise, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { attention } from 'isokernel/kernels';
import { expect, test } from 'vitest';
import { abilitiesOf, targetNamed } from '../../interpreters/ptx/target.js';
import { flashKernel } from '../../src/kernels/attention/flash.js';
import { bytesOf, planOf } from '../../src/kernels/attention/tiling.js';
import { backends, onNvidia } from '../support/backends.js';
import { attend, counting, fragments, streaming, tiled } from './problem.js';

const h100 = abilitiesOf(targetNamed('sm_90a'));
const head = { heads: 1, headSize: 2 };

test.each(backends)('no queries give nothing on $name, and no keys give zeros', async ({ executor }) => {
  const program = Gpu.withDevice(function* (device) {
    return [
      yield* attend(f32, { q: [], k: [1, 2], v: [3, 4] }, { ...head, queries: 0, keys: 1 })(device),
      yield* attend(f32, { q: [1, 2], k: [], v: [] }, { ...head, queries: 1, keys: 0 })(device),
    ];
  });
  expect(await runPromise(executor(), program)).toEqual([
    { y: [], logSumExp: [] },
    { y: [0, 0], logSumExp: [-Infinity] },
  ]);
});

test('each mask alone, and none, gives a kernel that passes the checker, in no more memory than its tiling claims', () => {
  const flags = ['causal', 'windowed', 'keyLengths', 'queryLengths', 'logSumExp'];
  for (const [i, own] of [{}, { tileInvocations: 32 }, fragments].entries())
    for (const [j, flag] of ['none', 'mask', ...flags].entries()) {
      const tiling = tiled(32, 16, 16, ['single', 'double', 'ahead'][(i + j) % 3]);
      const bare = planOf({ element: 'f16', headSize: 16 }, tiling, { limits: h100.limits, matrices: [], ...own });
      const plan = { ...bare, [flag]: flag === 'mask' ? 'f16' : true };
      const limits = { ...h100.limits, workgroupMemory: bytesOf(plan) };
      expect(checkKernel(flashKernel(plan), { abilities: { ...h100, limits } })).toEqual([]);
    }
});

test('a head too large for any tile on the device is streamed', async () => {
  const inputs = { q: counting(5 * 256, () => 1), k: counting(512, () => 1), v: counting(512, (i) => i) };
  const { y } = await runPromise(
    cpu(),
    Gpu.withDevice(attend(f32, inputs, { queries: 5, keys: 2, heads: 1, headSize: 256 })),
  );
  expect(y).toEqual(counting(5 * 256, (i) => (i % 256) + 128));
});

test.each([
  [{ heads: 3, kvHeads: 2 }, {}, 'heads must be a multiple of kvHeads; got 3 and 2'],
  [{ headSize: 257 }, {}, 'headSize is at most 256'],
  [{ keys: 2 }, {}, 'k needs 4 elements, and has 2'],
  [{ queries: 1.5 }, {}, 'queries must be a whole number'],
  [{ scale: -1 }, {}, 'scale must lie between'],
  [{ tiling: tiled(128, 16, 16) }, {}, '128 invocations need a multiple of 64 rows'],
  [{ window: 0 }, {}, 'window must be a whole number, 1 or more'],
  [{ maskShape: [1, 1] }, {}, 'maskShape describes the buffer mask, which is missing'],
  [{ maskShape: [2, 1] }, { mask: [0, 0] }, 'maskShape must be [1, 1, 1, 1]'],
  [{}, { mask: [0, 0] }, 'Say what it holds, with maskShape'],
  [{}, { keyLengths: [2] }, 'A length is at most the option keys'],
  [{}, { keyLengths: [1], queryLengths: [2] }, 'A length is at most the option queries'],
])('attention refuses %j with %j', async (options, more, message) => {
  const program = attend(f32, { q: [1, 2], k: [1, 2], v: [1, 2], ...more }, { ...head, queries: 1, ...options });
  const outcome = await run(cpu())(Gpu.withDevice(program))();
  expect(outcome).toMatchObject({ left: { tag: 'invalid-argument', message: expect.stringContaining(message) } });
});

test.each(backends)(
  'a length that is too great, where only $name knows it, fails or gives NaN',
  async ({ name, executor }) => {
    for (const tiling of onNvidia || name === 'cpu'
      ? [streaming(1), tiled(32, 16, 16), tiled(32, 16, 16, 'single', 2)]
      : [streaming(1)]) {
      const program = Gpu.withDevice(function* (device) {
        const [x, y] = [yield* device.buffer(array(f32), [1, 2]), yield* device.zeros(array(f32), 2)];
        const keyLengths = yield* device.zeros(array(u32), 1);
        yield* (yield* device.buffer(array(u32), [2])).copyTo(keyLengths);
        yield* attention(device, { q: x, k: x, v: x, y, keyLengths }, { ...head, queries: 1, tiling });
        return [...(yield* y.read())];
      });
      const left = { message: expect.stringContaining('a length is more than the tokens') };
      expect(await run(executor())(program)()).toMatchObject(name === 'cpu' ? { left } : { right: [NaN, NaN] });
    }
  },
);

import { type Family, Gpu, type Kernel, pickTiling, runPromise } from 'isokernel';
import * as library from 'isokernel/kernels';
import { describe, expect, test } from 'vitest';
import { abilitiesOf, targetNamed } from '../../interpreters/ptx/target.js';
import { describedIn, roleOf, sizeOf, typeOf } from '../../src/family/buffers.js';
import { isFamily } from '../../src/family/family.js';
import { executorOf } from '../../src/gpu/executor/executor-of.js';
import { byteSize, layoutOf, runtimeLength } from '../../src/types/layout.js';
import { unpack } from '../../src/types/pack.js';
import { hasPtxas, ptxOf, resourcesOf } from './ptxas.js';

const target = 'sm_90a';
const h100 = { ...abilitiesOf(targetNamed(target)), multiprocessors: 132 };

/** The kernels that a family picks for a shape, by default on an H100. Nothing is allocated, and nothing runs. */
async function kernelsOf(family: Family, shape, abilities = h100): Promise<Kernel[]> {
  const kernels: Kernel[] = [];
  const driver = {
    info: { backend: 'cuda', name: 'H100', driver: '', abilities },
    load: (kernel) => kernels.push(kernel),
    readBuffer: (_, __, size) => new Uint8Array(size),
    ...Object.fromEntries(
      ['newBuffer', 'freeBuffer', 'writeBuffer', 'run', 'flush', 'close'].map((name) => [name, () => {}]),
    ),
  };
  const program = Gpu.withDevice(function* (device) {
    const args = {};
    for (const [name, description] of describedIn(family.buffers(shape))) {
      const type = typeOf(description);
      args[name] =
        roleOf(description) === 'parameter'
          ? unpack(type, new Uint8Array(byteSize(type))).right
          : yield* device.zeros(type, runtimeLength(type, sizeOf(description) + layoutOf(type).runtimeStride - 1));
    }
    yield* Gpu.gen(() => family.program(device, args, shape, pickTiling(family, shape, abilities)));
  });
  await runPromise(
    executorOf('cuda', () => driver),
    program,
  );
  return kernels;
}

const families = Object.values(library).flatMap((each) => [each, each.family].filter(isFamily));
const cube = (size: number, weights: string) => ({ m: size, k: size, n: size, weights, xPadding: 0, yPadding: 0 });
const cases = [
  ...families.flatMap((family) => (family.typical === undefined ? [] : [{ family, shape: family.typical(h100) }])),
  { family: library.attention.family, shape: { ...library.attention.family.typical!(h100), headSize: 256 } },
  ...[cube(4096, 'F32'), cube(4097, 'F32'), cube(4096, 'Q4_0')].map((shape) => ({
    family: library.matmul.family,
    shape,
  })),
  ...[{ n: 32 }, { n: 32, weights: 'Q8_0' }, { n: 128, weights: 'Q6_K' }].map((shape) => ({
    family: library.linear.family,
    shape: { ...library.linear.family.typical!(h100), ...shape },
  })),
];

describe.skipIf(!hasPtxas)("the library's default tilings", () => {
  test.for(cases)('$family.name keeps its values in registers at $shape', async ({ family, shape }) => {
    const kernels = await kernelsOf(family, shape);
    expect(kernels).not.toEqual([]);
    for (const kernel of kernels)
      expect(resourcesOf(ptxOf(kernel, { arch: target })), kernel.name).toMatchObject({ stack: 0, spilled: 0 });
  });

  test.each([
    ['sm_75', {}],
    ['sm_75', { headSize: 256, causal: true }],
    ['sm_80', { headSize: 64, mask: 'f32', maskQueries: true }],
  ] as const)('attention keeps them on %s too, with %j', async (arch, shape) => {
    const { family } = library.attention;
    const [kernel] = await kernelsOf(family, { ...family.typical!(h100), ...shape }, abilitiesOf(targetNamed(arch)));
    expect(resourcesOf(ptxOf(kernel!, { arch }))).toMatchObject({ stack: 0, spilled: 0 });
  });
});

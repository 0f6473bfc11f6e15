/** bf16 from end to end: under the laws, and from a tensor file into the library. */
import { array, bf16, f16, f32, globalId, Gpu, input, kernel, output, runPromise, u32, when } from 'isokernel';
import { openTensors } from 'isokernel/formats';
import { argmax, matmul, reduce } from 'isokernel/kernels';
import { check } from 'isokernel/laws';
import { cpu } from 'isokernel/cpu';
import { expect, test } from 'vitest';
import { right, safetensors, value } from '../formats/support.js';
import { backends, gpus } from '../support/backends.js';

const bindings = { x: input(array(bf16)), y: output(array(bf16)) };

async function verdictOf(compute, specify, precision, on = []) {
  const source = kernel({ workgroup: [32], bindings }, ({ x, y }) =>
    when(globalId.x.lt(y.length), y.at(globalId.x).store(compute(x.at(globalId.x)))),
  );
  const specification = (math, { x }) => ({ y: (i) => specify(math, x[i]) });
  return (
    await check(source, {
      shape: { n: { max: 41 } },
      seed: 1,
      cases: on.length > 0 ? 6 : undefined,
      on,
      precision,
      specification,
    })
  ).verdict;
}

test('a right kernel of bf16 holds, on every GPU', async () => {
  const compute = (x) => x.tanh().div(x.abs().add(3));
  const specify = (math, x) => math.div(math.tanh(x), math.add(math.abs(x), 3));
  const on = gpus.map(({ executor }) => executor());
  expect(await verdictOf(compute, specify, bf16, on)).toBe('holds');
});

test.for([
  ['is four units in the last place off', (x) => x.mul(1.03125), bf16],
  ['passes through the range of f16', (x) => x.to(f16).to(bf16), bf16],
  ['computes in bf16 what is specified in f32', (x) => x.add(64).sub(64), f32],
])('a kernel that %s is broken', async ([, compute, precision]) => {
  expect(await verdictOf(compute, (_, x) => x, precision)).toBe('broken');
});

test.for(backends)("a BF16 tensor's bytes are an array of bf16, which the library takes on $name", async (backend) => {
  const stored = Buffer.from(Uint16Array.of(0x3f80, 0x4380, 0xc040).buffer);
  const file = safetensors({ w: { dtype: 'BF16', shape: [1, 3], data_offsets: [0, 6] } }, stored);
  const bytes = await value(right((await value(openTensors(file))).tensor('w')).bytes());
  const program = Gpu.withDevice(function* (device) {
    const w = yield* device.fromBytes(array(bf16), bytes);
    const [product, sum] = [yield* device.zeros(array(f32), 1), yield* device.zeros(array(f32), 1)];
    const greatest = yield* device.zeros(array(u32), 1);
    yield* matmul(device, { w, x: yield* device.buffer(array(f32), [1, 2, 3]), y: product }, { m: 1, k: 3, n: 1 });
    yield* reduce(device, { x: w, y: sum });
    yield* argmax(device, { x: w, y: greatest });
    return [...(yield* w.read()), ...(yield* product.read()), ...(yield* sum.read()), ...(yield* greatest.read())];
  });
  expect(await runPromise(backend.executor(), program)).toEqual([1, 256, -3, 504, 254, 1]);
});

test('an array of bf16 is not taken for weights of another type', async () => {
  const program = Gpu.withDevice(function* (device) {
    const [x, y] = [yield* device.zeros(array(f32), 2), yield* device.zeros(array(f32), 1)];
    yield* matmul(device, { w: yield* device.zeros(array(bf16), 2), x, y }, { m: 1, k: 2, n: 1, weights: 'F16' });
  });
  await expect(runPromise(cpu(), program)).rejects.toThrow('weights is F16, and w is an array of bf16');
});

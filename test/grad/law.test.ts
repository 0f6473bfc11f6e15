/** The fourth law: what it passes, the wrong rules that it fails, and random kernels under it. */
import fc from 'fast-check';
import { family, globalId, input, kernel, output, when } from 'isokernel';
import { withPartials } from 'isokernel/grad';
import { walkKernel } from 'isokernel/ir';
import { check } from 'isokernel/laws';
import { expect, test } from 'vitest';
import { gpus, onNvidia } from '../support/backends.js';
import { holdsGradientLaw } from '../support/kernels/gradients.js';
import { genomes, grow } from '../support/kernels/index.js';
import { floats } from './support.js';

const on = onNvidia ? gpus.map(({ executor }) => executor()) : [];
const i = globalId.x;

const mapping = (size: number, f) =>
  kernel(
    { workgroup: [size], bindings: { x: input(floats), other: input(floats), y: output(floats) } },
    ({ x, other, y }) => when(i.lt(y.length), y.at(i).store(f(x.at(i), other.at(i)))),
  );

/** `x` cubed, with a hand-written gradient if `slope` is given. */
const cubes = ({ f = (x) => x.mul(x).mul(x), slope = undefined, groups = (n, size) => Math.ceil(n / size) }) =>
  family({
    name: 'cubes',
    shape: { n: { max: 40 } },
    tiling: { size: [4, 16] },
    buffers: ({ n }) => ({ x: { input: floats, length: n, range: [-2, 2] }, y: { output: floats, length: n } }),
    program: (device, { x, y }, { n }, { size }) =>
      device.dispatch(mapping(size, f), { x, other: x, y }, { invocations: n }),
    specification: (math, { x }) => ({ y: (at) => math.mul(x[at], math.mul(x[at], x[at])) }),
    gradient:
      slope &&
      ((device, { x }, d, { n }, { size }) =>
        device.dispatch(
          mapping(size, (own, dy) => slope(own).mul(dy)),
          { x, other: d.y, y: d.x },
          { workgroups: groups(n, size) },
        )),
  });

const right = (x) => x.mul(x).mul(3);
const misleading = withPartials(
  (x) => x.mul(x).mul(x),
  ([x]) => [x.mul(x).mul(2.9)],
);
const reportOn = (options) => check(cubes(options), { on, grad: true, cases: 4, budget: 1e5 });

test.each([{}, { slope: right }])('a right gradient holds: %#', async (options) => {
  const { headline, laws } = await reportOn(options);
  expect(headline).toMatch(/the gradient holds at 2 tilings/);
  expect(laws.gradient).toMatchObject({ failed: 0, undecided: 0 });
});

test.each([
  ['is off by a thousandth', { slope: (x) => x.mul(x).mul(3.003) }, /the gradient of x gives/, [4, 16]],
  ['is wrong for negative values', { slope: (x) => x.mul(x.abs()).mul(3) }, /the gradient of x gives/, [4, 16]],
  [
    'misses a ragged tile at one tiling',
    { slope: right, groups: (n, size) => (size === 16 ? n >> 4 : Math.ceil(n / 4)) },
    /the gradient of x gives/,
    [16],
  ],
  ['misleads both modes alike', { f: (x) => misleading(x) }, /differences of the specification/, [4, 16]],
])('a rule that %s breaks it', async (_, options, message, sizes) => {
  const { verdict, failures } = await reportOn(options);
  expect(verdict).toBe('broken');
  expect(failures).toMatchObject(
    sizes.map((size) => ({ law: 'gradient', tiling: { size }, message: expect.stringMatching(message) })),
  );
});

test('an output that is written in part cannot have a rule', async () => {
  const whole = cubes({ slope: right });
  const buffers = (shape) => ({ ...whole.buffers(shape), y: { output: floats, length: shape.n + 1 } });
  const partly = family({
    ...whole,
    buffers,
    program: (device, { x, y }, shape, tiling) => whole.program(device, { x, y: y.slice(0, shape.n) }, shape, tiling),
    specification: (math, inputs, shape) => ({
      y: (at) => (at < shape.n ? whole.specification(math, inputs).y(at) : undefined),
    }),
  });
  const { failures } = await check(partly, { on: [], grad: true, cases: 1, tilings: 1, shape: { n: 3 } });
  expect(failures).toMatchObject([{ law: 'gradient', message: expect.stringMatching(/y\[3\] is left as it was/) }]);
});

function statementsIn({ kernel }) {
  let count = 0;
  walkKernel(kernel, () => count++);
  return count;
}

test('random kernels hold it', async () => {
  const outcomes = [];
  // The evaluator takes a second for a large one. scripts/fuzz.ts runs those, and many more.
  const smallest = fc
    .sample(genomes, 24)
    .map(grow)
    .sort((a, b) => statementsIn(a) - statementsIn(b));
  for (const each of smallest.slice(0, 12)) outcomes.push(await holdsGradientLaw(each, on));
  expect(outcomes).toContain('decided');
});

/** Programs that a driver's compiler is known to get wrong unless the printer works round it. */
import { array, barrier, bool, f16, f32, forRange, fragment, i32, input, kernel, loadFragment } from 'isokernel';
import { localIndex, make, multiplyFragments, output, storeFragment, subgroupId, u32 } from 'isokernel';
import { when, workgroupMemory } from 'isokernel';
import { readWgsl } from 'isokernel/formats';
import { printPtx } from 'isokernel/ptx';
import { printWgsl } from 'isokernel/wgsl';
import { describe, expect, test } from 'vitest';
import { portableLimits } from '../../src/ir/abilities.js';
import { deviceFor } from '../reader/support.js';
import { gpus } from '../support/backends.js';
import { onEveryBackend, range } from './harness.js';

const MIN = -(2 ** 31);

/** Each takes the least i32 to itself, or is otherwise tempting to take as not wrapping. */
const firsts = [
  [(x) => x.abs(), (x) => Math.abs(x) | 0],
  [(x) => x.neg(), (x) => -x | 0],
  [(x) => x.abs().neg(), (x) => -Math.abs(x) | 0],
  [(x) => x.max(x.neg()), (x) => Math.max(x, -x | 0)],
  [(x) => x.lt(0).select(x.neg(), x), (x) => Math.abs(x) | 0],
  [(x) => x.sub(1).abs(), (x) => Math.abs((x - 1) | 0) | 0],
  [(x) => x.mul(x), (x) => Math.imul(x, x)],
  [(x) => x.max(0).add(1), (x) => (Math.max(x, 0) + 1) | 0],
];
const seconds = [
  [(x) => x.rem(6), (x) => (x % 6) | 0],
  [(x) => x.div(6), (x) => (x / 6) | 0],
  [(x) => x.div(8), (x) => (x / 8) | 0],
  [(x) => x.rem(-8), (x) => (x % -8) | 0],
  [(x) => x.lt(0).to(i32), (x) => Number(x < 0)],
  [(x) => x.sign(), Math.sign],
  [(x) => x.max(0), (x) => Math.max(x, 0)],
  [(x) => x.min(5), (x) => Math.min(x, 5)],
  [(x) => x.shr(31), (x) => x >> 31],
  [(x) => x.to(f32).sign().to(i32), Math.sign],
];

const cell = (i) => (i * 5) % 7;
const products = (side) =>
  range(side * side).map((i) =>
    range(side).reduce((sum, j) => sum + cell(i - (i % side) + j) * cell(j * side + (i % side)), 0),
  );

/** A product in workgroup memory, and one more workgroup variable that holds what invocation 3 read. */
const beside = (side, type, spare) =>
  kernel({ workgroup: [32], bindings: { x: input(array(u32)), y: output(array(f32)) } }, function* ({ x, y }) {
    const other = yield* workgroupMemory(type);
    const factor = yield* workgroupMemory(array(f16, side * side + spare));
    const sums = yield* workgroupMemory(array(f32, side * side + spare));
    const word = typeof type === 'string' ? other : other.at(x.at(1).rem(2));
    yield* when(localIndex.eq(3), word.store(x.at(1).to(word.type)));
    const each = (body) => forRange({ from: localIndex, to: side * side, step: 32 }, body);
    yield* each((i) => factor.at(i).store(x.at(i).to(f16)));
    yield* barrier();
    const left = yield* loadFragment(fragment('left', f16, side, side), factor, { stride: side });
    const right = yield* loadFragment(fragment('right', f16, side, side), factor, { stride: side });
    const product = yield* multiplyFragments(left, right, make(fragment('result', f32, side, side)));
    yield* when(subgroupId.eq(0), storeFragment(sums, product, { stride: side }));
    yield* barrier();
    yield* each(function* (i) {
      yield* y.at(i).store(yield* sums.at(i).load());
    });
    yield* when(localIndex.eq(0), function* () {
      yield* y.at(side * side).store((yield* word.load()).to(f32));
    });
  });

onEveryBackend(({ evaluate }) => {
  test('an i32 that has wrapped is negative to whatever comes next', async () => {
    const values = [MIN, MIN + 1, 2 ** 31 - 1, -7, 46341];
    const chains = firsts.flatMap((first) => seconds.map((second) => [first, second]));
    const all = (operands, form) => operands.flatMap((x) => chains.map(([f, g]) => g[form](f[form](x))));
    expect(await evaluate(i32, values, i32, (operands) => all(operands, 0))).toEqual(all(values, 1));
  });

  test.each([i32, u32])('nested minima and maxima of %s keep the negation of any operand', async (type) => {
    const wrap = (x) => (type === i32 ? x | 0 : x >>> 0);
    const onDevice = {
      min: (a, b) => a.min(b),
      max: (a, b) => a.max(b),
      clamp: (a, b, c) => a.clamp(b, c),
      five: make(type, 5),
      changes: [(x) => make(type, 0).sub(x), (x) => x.abs()],
    };
    const onHost = {
      min: Math.min,
      max: Math.max,
      clamp: (a, b, c) => Math.min(Math.max(a, b), c),
      five: 5,
      changes: [(x) => wrap(-x), Math.abs],
    };
    const formsOf = ({ min, max, clamp, five }) =>
      [min, max].flatMap((pick) => [
        (a, b, c) => pick(a, pick(b, c)),
        (a, b, c) => pick(pick(a, b), c),
        (a, b) => pick(a, b),
        (a, b) => pick(pick(a, five), b),
        (a, b) => pick(pick(a, b), five),
        (a, b, c) => pick(clamp(a, b, max(b, c)), five),
      ]);
    // A value with two uses is not merged, so each result has operands of its own.
    const all = (operands, words) =>
      formsOf(words)
        .flatMap((form) => words.changes.flatMap((change) => range(3).map((changed) => ({ form, change, changed }))))
        .map(({ form, change, changed }, i) =>
          form(...operands.slice(3 * i, 3 * i + 3).map((x, at) => (at === changed ? change(x) : x))),
        );
    for (const turn of range(4)) {
      const values = range(216).map((i) => wrap([-70, 9, 300, -4000][((i % 3) + turn) % 4]));
      expect(await evaluate(type, values, type, (operands) => all(operands, onDevice))).toEqual(all(values, onHost));
    }
  });
});

describe.each(gpus)('a fragment product in workgroup memory on $name', (gpu) => {
  const context = deviceFor(gpu);
  const sideOn = ({ matrices }) => (matrices.some(({ m }) => m === 8) ? 8 : 16);
  const outputOf = (source, side) =>
    context().runPromise(function* (device) {
      const x = yield* device.buffer(array(u32), range(side * side).map(cell));
      const y = yield* device.zeros(array(f32), side * side + 1);
      yield* device.dispatch(source, { x, y }, { workgroups: 1 });
      return [...(yield* y.read())];
    });

  test.each([
    ['a u32', u32, 0, 5],
    ['an f16', f16, 0, 5],
    ['a bool', bool, 0, 1],
    ['three u32', array(u32, 3), 0, 5],
    ['an array as ragged as its own', array(u32, 2), 1, 5],
  ])('beside %s', async (_, type, spare, held) => {
    const side = sideOn(context().device.abilities);
    expect(await outputOf(beside(side, type, spare), side)).toEqual([...products(side), held]);
  });

  test('in text that declares a scalar beside it', async () => {
    const side = sideOn(context().device.abilities);
    const type = (use, element) => `subgroup_matrix_${use}<${element}, ${side}, ${side}>`;
    const load = (use) => `subgroupMatrixLoad<${type(use, 'f16')}, row_major>(&factor, 0, ${side})`;
    const text = `enable f16, subgroups, chromium_experimental_subgroup_matrix;
      @group(0) @binding(0) var<storage> x: array<u32>;
      @group(0) @binding(1) var<storage, read_write> y: array<f32>;
      var<workgroup> other: u32;
      var<workgroup> factor: array<f16, ${side * side}>;
      @compute @workgroup_size(32) fn main(@builtin(local_invocation_index) own: u32) {
        if own == 3 { other = x[1]; }
        for (var i = own; i < ${side * side}; i += 32) { factor[i] = f16(x[i]); }
        workgroupBarrier();
        let sums = subgroupMatrixMultiplyAccumulate(${load('left')}, ${load('right')}, ${type('result', 'f32')}());
        subgroupMatrixStore<row_major>(&y, 0, sums, ${side});
        if own == 0 { y[${side * side}] = f32(other); }
      }`;
    expect(await outputOf(readWgsl(text), side)).toEqual([...products(side), 5]);
  });
});

describe.each(gpus)('WGSL text on $name', (gpu) => {
  const context = deviceFor(gpu);

  test('keeps the `abs` inside a maximum', async () => {
    const text = `@group(0) @binding(0) var<storage, read_write> x: array<i32>;
      @compute @workgroup_size(1) fn main() { x[0] = max(abs(x[1] % 55), x[2]); x[3] = min(x[4], min(x[5], -x[6])); }`;
    const values = await context().runPromise(function* (device) {
      const x = yield* device.buffer(array(i32), [0, -40, 3, 0, 8, 9, 70]);
      yield* device.dispatch(readWgsl(text), { x }, { workgroups: 1 });
      return yield* x.read();
    });
    expect([values[0], values[3]]).toEqual([40, -70]);
  });
});

test('the text has nothing that NVIDIA is known to get wrong', () => {
  const matrices = [{ input: f16, result: f32, m: 16, n: 16, k: 16 }];
  const abilities = { f16: true, subgroupSize: { min: 32, max: 32 }, matrices, limits: portableLimits };
  const variables = (type) => printWgsl(beside(16, type, 0), { abilities }).right.match(/var<workgroup>/g).length;
  expect([variables(u32), variables(array(u32, 3)), variables(array(u32, 4))]).toEqual([1, 1, 3]);

  const bindings = { x: input(array(i32)), y: output(array(i32)) };
  const sixths = kernel({ workgroup: [1], bindings }, ({ x, y }) => y.at(0).store(x.at(0).abs().div(6)));
  expect(printPtx(sixths).right).not.toContain('abs.s32');
  expect(printWgsl(sixths).right).not.toMatch(/\babs\(/);
});

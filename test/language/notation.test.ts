import { array, f32, fold, forRange, i32, inout, input, kernel, literal, make, mat, struct } from 'isokernel';
import { u32, variable, vec } from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryBackend } from './harness.js';

onEveryBackend(({ compute, evaluate, perInvocation }) => {
  test("a struct's members are properties, whatever they are called", async () => {
    const inner = struct({ x: f32, length: f32 });
    const outer = struct({ add: f32, at: inner, target: vec(2, f32), type: f32, load: f32, select: f32 });
    const source = kernel({ workgroup: [1], bindings: { a: input(outer), b: inout(outer) } }, function* ({ a, b }) {
      const { add, at, target } = yield* b.load();
      yield* b.add.store(a.add.add(add));
      yield* b.at.length.store(a.at.length.mul(at.x));
      yield* b.target.y.store(target.x.add(a.load));
      yield* b.field('type').store(a.field('type'));
      yield* b.field('load').store(a.select.lt(0).select(a, yield* b.load()).select);
    });
    const value = { add: 1, at: { x: 2, length: 3 }, target: [4, 5], type: 6, load: 7, select: 8 };
    const { b } = await compute(source, { a: value, b: { ...value, type: 0, select: 9 } });
    expect(b).toEqual({ add: 2, at: { x: 2, length: 6 }, target: [4, 11], type: 6, load: 9, select: 9 });
  });

  test('compound assignments', async () => {
    const operands = { add: 5, sub: 1, mul: 3, div: 2, rem: 16, or: 32, and: 0x2e, xor: 3, shl: 2, shr: 1 };
    const got = await perInvocation(2, vec(2, u32), function* (i, own) {
      const value = yield* variable(make(vec(2, u32), i, 10));
      for (const [op, operand] of Object.entries(operands)) yield* value[`${op}Assign`](operand);
      yield* value.y.addAssign(i);
      yield* own.store(yield* value.load());
    });
    expect(got).toEqual([
      [74, 78],
      [74, 79],
    ]);
  });

  test('a literal or a scalar comes first, and a matrix is made of scalars', async () => {
    const got = await evaluate(f32, [2, 8], vec(2, f32), ([a, b]) => {
      const v = make(vec(2, f32), a, b);
      return [
        literal(1).sub(v),
        literal(16).div(v),
        literal(4).step(v),
        literal(0).mix(4, v),
        a.mul(v),
        b.div(v),
        v.gt(4).select(1, -1),
        make(vec(2, f32), a.lt(b).select(0.5, 0), a.gt(b).select(1, 0xffffffff, u32).shr(30).to(f32)),
        make(mat(3, 2, f32), 1, 2, a, b, 5, 6).at(1),
        literal(3)
          .mul(a.mul(make(mat(2, 2, f32), 1, 2, 3, 4)))
          .at(1),
      ];
    });
    expect(got.flat()).toEqual([-1, -7, 8, 2, 0, 1, 8, 32, 4, 16, 4, 1, -1, 1, 0.5, 3, 2, 8, 18, 24]);
  });

  test('a loop from a negative number counts in i32', async () => {
    const got = await perInvocation(2, vec(3, i32), function* (i, own) {
      const digits = (range) => fold(range, make(i32, 0), (sum, k) => sum.mul(10).add(k.add(5)));
      yield* own.x.store(yield* digits({ from: -1, to: 2 }));
      yield* own.y.store(yield* digits({ from: -1, to: -4, step: -2 }));
      yield* forRange({ from: -2, to: i.add(1) }, (k) => own.z.addAssign(k));
    });
    expect(got).toEqual([
      [456, 42, -3],
      [456, 42, -2],
    ]);
  });
});

test('a literal needs an expression beside it', () => {
  expect(() => literal(1).sub(2)).toThrow(/notation\.test\.ts:\d+:\d+: literal\(1\)\.sub needs an expression/);
  expect(() => literal(1).sub(make(array(f32, 2)))).toThrow('needs an expression of numbers');
});

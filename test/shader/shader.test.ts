import { fileURLToPath } from 'node:url';
import {
  array,
  barrier,
  checkKernel,
  choose,
  define,
  type Exp,
  f32,
  fn,
  fold,
  forRange,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  localIndex,
  make,
  output,
  runPromise,
  Shader,
  softmaxStep,
  struct,
  u32,
  uniform,
  unroll,
  variable,
  when,
  workgroupReduce,
  bindingsOf,
  table,
  pointer,
  vec,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { printWgsl } from 'isokernel/wgsl';
import { function as F } from 'fp-ts';
import { describe, expect, test } from 'vitest';
import { walkKernel } from '../../src/ir/traversal/walk.js';

const here = fileURLToPath(import.meta.url);
const line = () => Number(/:(\d+):\d+\)?$/.exec(new Error().stack!.split('\n')[2]!)![1]);
type Untyped = { y: { at(index: unknown): { load(): unknown; store(value: unknown): unknown } } };
const bindings = { y: output(array(f32)) };
const count = (built: Parameters<typeof walkKernel>[0], kind: string) => {
  let found = 0;
  walkKernel(built, (statement) => void (statement.kind === kind && found++));
  return found;
};
const evaluate = async (built: ReturnType<typeof kernel<typeof bindings>>, length: number) => [
  ...(await runPromise(
    cpu(),
    Gpu.withDevice(function* (device) {
      const y = yield* device.zeros(array(f32), length);
      yield* device.dispatch(built, { y }, { workgroups: 1 });
      return yield* y.read();
    }),
  )),
];

describe('the fold into a kernel', () => {
  test('an expression doubled 60 times is computed and printed once at each step', async () => {
    const built = kernel({ workgroup: [1], bindings }, ({ y }) => {
      let value = localIndex.to(f32).add(1);
      for (let i = 0; i < 60; i++) value = value.add(value);
      return y.at(0).store(value);
    });
    expect(count(built, 'apply')).toBe(62);
    expect(printWgsl(built)).toMatchObject({ right: expect.toSatisfy((text: string) => text.length < 3000) });
    expect(await evaluate(built, 1)).toEqual([2 ** 60]);
  });

  test('a chain of 50,000 expressions does not overflow the stack', () => {
    const built = kernel({ workgroup: [1], bindings }, ({ y }) => {
      let value = localIndex;
      for (let i = 0; i < 50_000; i++) value = value.add(1);
      return y.at(0).store(value.to(f32));
    });
    expect(count(built, 'apply')).toBe(50_001);
  });

  test('a load stays under the branch that guards it', () => {
    const built = kernel({ workgroup: [4], bindings: { ...bindings, x: input(array(f32)) } }, ({ x, y }) =>
      when(localIndex.lt(x.length), y.at(localIndex).store(x.at(localIndex))),
    );
    expect(built.body.filter(({ kind }) => kind === 'load')).toEqual([]);
    expect(count(built, 'load')).toBe(1);
  });

  test('one Shader value means the same each time it is run, and in do notation', async () => {
    const counter = Shader.gen(function* () {
      const total = yield* variable(make(f32, 1));
      yield* forRange(3, () => total.update((old) => old.mul(2)));
      return yield* total.load();
    });
    const built = kernel({ workgroup: [1], bindings }, ({ y }) =>
      F.pipe(
        Shader.Do,
        Shader.bind('a', () => counter),
        Shader.bind('b', () => counter),
        Shader.flatMap(({ a, b }) => y.at(0).store(a.add(b))),
      ),
    );
    expect(await evaluate(built, 1)).toEqual([16]);
  });

  test('a function is held once, however often it is called', async () => {
    const square = fn({ parameters: [f32], result: f32 }, (x) => x.mul(x));
    const built = kernel({ workgroup: [1], bindings }, ({ y }) =>
      unroll(3, (i) => y.at(i).store(square(square(i + 1)))),
    );
    expect(built.functions).toHaveLength(1);
    expect(await evaluate(built, 3)).toEqual([1, 16, 81]);
  });

  test('bindings fill the numbers that others leave', () => {
    const built = kernel(
      {
        workgroup: [1],
        bindings: {
          a: uniform(f32),
          b: input(f32, { binding: 1 }),
          c: input(f32, { count: 2 }),
          d: inout(f32, { group: 1 }),
        },
      },
      () => Shader.of(0),
    );
    expect(bindingsOf(built).map(({ group, binding }) => [group, binding])).toEqual([
      [0, 0],
      [0, 1],
      [0, 2],
      [1, 0],
    ]);
  });
});

describe('combinators', () => {
  test('fold carries records and arrays, and updates them all at once', async () => {
    const built = kernel({ workgroup: [1], bindings }, function* ({ y }) {
      const { pair } = yield* fold(10, { pair: [make(f32, 0), make(f32, 1)] }, ({ pair: [a, b] }) => ({
        pair: [b!, a!.add(b!)],
      }));
      yield* unroll(2, (i) => y.at(i).store(pair[i]!));
    });
    expect(await evaluate(built, 2)).toEqual([55, 89]);
  });

  test('choose runs only the arm that is taken; select takes structs', async () => {
    const point = struct({ x: f32, v: vec(2, f32) });
    const built = kernel({ workgroup: [2], bindings }, function* ({ y }) {
      const first = localIndex.eq(0);
      const chosen = yield* choose(first, table(f32, [5]).at(localIndex), make(f32, 7));
      const selected = first.select(make(point, { x: 1, v: 10 }), make(point, { x: 2, v: 20 }));
      yield* y.at(localIndex).store(chosen.add(selected.field('v').y));
    });
    expect(await evaluate(built, 2)).toEqual([15, 27]);
  });

  test('a pointer advances, and its length shrinks', async () => {
    const built = kernel({ workgroup: [1], bindings }, function* ({ y }) {
      const cursor = yield* pointer(y);
      yield* forRange(3, function* () {
        const rest = yield* cursor.current;
        yield* rest.at(1).store(rest.length.to(f32));
        yield* cursor.advance(2);
      });
    });
    expect(await evaluate(built, 6)).toEqual([0, 6, 0, 4, 0, 2]);
  });

  test.each([1, 5, 8, 9])('workgroupReduce keeps the order of %i operands that do not commute', async (size) => {
    const built = kernel({ workgroup: [size], bindings }, function* ({ y }) {
      const digits = yield* workgroupReduce(make(vec(2, u32), localIndex.rem(4), 4), (a, b) =>
        make(vec(2, u32), a.x.mul(b.y).add(b.x), a.y.mul(b.y)),
      );
      yield* y.at(localIndex).store(digits.x.to(f32));
    });
    expect(await evaluate(built, size)).toEqual(Array(size).fill(parseInt('012301230'.slice(0, size), 4)));
  });

  test('the online softmax passes over masked scores, even when they come first', async () => {
    const built = kernel({ workgroup: [1], bindings }, function* ({ y }) {
      const scores = table(f32, [-Infinity, -Infinity, 1000, 1000, -Infinity]);
      const { max, sum } = yield* fold(
        5,
        { max: make(f32, -Infinity), sum: make(f32, 0) },
        (state, i) => softmaxStep(state, scores.at(i)).state,
      );
      yield* y.at(0).store(max);
      yield* y.at(1).store(sum);
    });
    expect(await evaluate(built, 2)).toEqual([1000, 2]);
  });
});

describe('mistakes', () => {
  const faultOf = (built: Parameters<typeof checkKernel>[0]) =>
    checkKernel(built).map(({ kind, at }) => ({ kind, file: at?.file, line: at?.line }))[0];

  test("a barrier inside a combinator is blamed on the user's call", () => {
    let expected = 0;
    const built = kernel({ workgroup: [64], bindings }, ({ y }) =>
      when(globalId.x.lt(3), function* () {
        const [sum] = [yield* workgroupReduce(make(f32, 1), (a, b) => a.add(b)), (expected = line())];
        yield* y.at(0).store(sum);
      }),
    );
    expect(faultOf(built)).toEqual({ kind: 'divergence', file: here, line: expected });
  });

  test("another kernel's value is out of scope", () => {
    let leaked: Exp<'f32'> | undefined;
    kernel({ workgroup: [1], bindings }, function* () {
      leaked = yield* define(localIndex.to(f32));
    });
    const [built, expected] = [kernel({ workgroup: [1], bindings }, ({ y }) => y.at(0).store(leaked!)), line()];
    expect(faultOf(built)).toEqual({ kind: 'invalid', file: here, line: expected });
  });

  test.each([
    [/get its value with yield\*/, ({ y }: Untyped) => y.at(0).store(y.at(1).load())],
    [/read it with yield\* and load/, ({ y }: Untyped) => y.at(0).store(y.at(1))],
    [/has no value on the host/, ({ y }: Untyped) => y.at((localIndex as never) + 1).store(0)],
    [/must return a program/, () => void barrier()],
    [/same form/, () => fold(2, [make(f32, 0)], () => [])],
    [/whole number on the host/, () => unroll(localIndex as never, () => barrier())],
  ])('plain JavaScript is told: %s', (message, body) => {
    expect(() => kernel({ workgroup: [1], bindings }, body as never)).toThrow(message);
  });
});

import fc from 'fast-check';
import { function as F, readonlyArray as RA } from 'fp-ts';
import { executor, Gpu, inout, kernel, make, run, Shader, u32, when } from 'isokernel';
import { describe, expect, test } from 'vitest';
import { hashKernel } from '../../../src/ir/json/hash.js';

// Programs give numbers, and have an effect for each: the laws must keep both the results and the order of effects.
const monads = {
  Gpu: {
    M: Gpu,
    effect: (n: number) => (n % 13 === 0 ? Gpu.fail(n) : Gpu.command({ tag: 'Open', ordinal: n })),
    around: (inner: Gpu<number>) => Gpu.region(inner),
    async meaning(program: Gpu<unknown>) {
      const seen: unknown[] = [];
      const logging = executor('log', { otherwise: (command) => ({ _tag: 'Right', right: seen.push(command) }) });
      const outcome = await run(logging)(program)();
      return { seen, outcome: outcome._tag === 'Left' ? { failed: outcome.left.cause } : outcome.right };
    },
  },
  Shader: {
    M: Shader,
    effect: (n: number) => Shader.gen(() => cell!.update((old) => old.mul(3).add(n))),
    around: (inner: Shader<number>) => Shader.map(() => 0)(when(make('bool', true), inner)),
    async meaning(program: Shader<unknown>) {
      let outcome;
      const built = kernel({ workgroup: [1], bindings: { out: inout(u32) } }, function* ({ out }) {
        cell = out;
        outcome = yield* program;
      });
      return { seen: hashKernel(built), outcome };
    },
  },
};
let cell: import('isokernel').Ref<'u32'> | undefined;

describe.each(Object.entries(monads) as [string, typeof monads.Gpu][])('%s', (_, { M, effect, around, meaning }) => {
  const number = fc.nat(1000);
  const { program } = fc.letrec<{ program: Gpu<number> }>((tie) => ({
    program: fc.oneof(
      { maxDepth: 3 },
      number.map((n) => M.of(n)),
      number.map((n) => M.map(() => n)(effect(n))),
      tie('program').map(around),
      fc.tuple(tie('program'), tie('program')).map(([first, second]) =>
        M.gen(function* () {
          return (yield* first) + 2 * (yield* second);
        }),
      ),
    ),
  }));
  const f = fc.func<[number], number>(number);
  const arrow = fc.func<[number], Gpu<number>>(program);
  const inner = fc.tuple(program, f).map(([effects, g]) => M.map(() => g)(effects));
  const { map } = M.Functor;
  const { of, ap } = M.Applicative;
  const { chain } = M.Monad;

  const law = <T extends [unknown, ...unknown[]]>(
    name: string,
    arbitraries: { [K in keyof T]: fc.Arbitrary<T[K]> },
    sides: (...values: T) => [Gpu<unknown>, Gpu<unknown>],
  ) =>
    test(name, () =>
      fc.assert(
        fc.asyncProperty(fc.tuple<T>(...arbitraries), async (values) => {
          const [left, right] = sides(...values);
          expect(await meaning(left)).toEqual(await meaning(right));
        }),
        { numRuns: 60 },
      ),
    );

  test('the meaning tells orders of effects apart', async () => {
    const inOrder = (...ns: number[]) => meaning(M.map(() => 0)(M.traverseArray(effect)(ns)));
    expect(await inOrder(1, 2)).not.toEqual(await inOrder(2, 1));
  });

  law('Functor: identity', [program], (m) => [map(m, F.identity), m]);
  law('Functor: composition', [program, f, f], (m, g, h) => [map(m, F.flow(g, h)), map(map(m, g), h)]);
  law('Apply: composition', [inner, inner, program], (u, v, w) => [
    ap(
      ap(
        map(u, (g) => (h: (n: number) => number) => (n: number) => g(h(n))),
        v,
      ),
      w,
    ),
    ap(u, ap(v, w)),
  ]);
  law('Applicative: identity', [program], (m) => [ap(of(F.identity), m), m]);
  law('Applicative: homomorphism', [f, number], (g, n) => [ap(of(g), of(n)), of(g(n))]);
  law('Applicative: interchange', [inner, number], (u, n) => [
    ap(u, of(n)),
    ap(
      of((g: (n: number) => number) => g(n)),
      u,
    ),
  ]);
  law('Monad: left identity', [number, arrow], (n, k) => [chain(of(n), k), k(n)]);
  law('Monad: right identity', [program], (m) => [chain(m, of), m]);
  law('Monad: associativity', [program, arrow, arrow], (m, k, h) => [
    chain(chain(m, k), h),
    chain(m, (n) => chain(k(n), h)),
  ]);
  law('Monad: ap agrees with chain', [inner, program], (u, m) => [ap(u, m), chain(u, (g) => map(m, g))]);
  law('generators agree with do notation', [program, arrow], (m, k) => [
    M.gen(function* () {
      const a = yield* m;
      return { a, b: yield* k(a) };
    }),
    F.pipe(
      M.Do,
      M.bind('a', () => m),
      M.bind('b', ({ a }) => k(a)),
    ),
  ]);
  law('tap runs its effects, and keeps the result', [program, arrow], (m, k) => [
    M.tap((n: number) => k(n))(m),
    chain(m, (n) => map(k(n), () => n)),
  ]);
  law('bindTo, let and apS agree with generators', [program, f, program], (m, g, next) => [
    F.pipe(
      m,
      M.bindTo('a'),
      M.let('b', ({ a }) => g(a)),
      M.apS('c', next),
    ),
    M.gen(function* () {
      const a = yield* m;
      return { a, b: g(a), c: yield* next };
    }),
  ]);
  if (M === Gpu)
    law('orElse agrees with catch', [program, arrow], (m, k) => [
      Gpu.orElse(({ cause }) => k(cause as number))(m),
      Gpu.gen(function* () {
        try {
          return yield* m;
        } catch (error) {
          return yield* k(error.cause);
        }
      }),
    ]);
  law("traverseArray agrees with fp-ts's traverse", [fc.array(number, { maxLength: 4 }), arrow], (items, k) => [
    M.traverseArray((n: number) => k(n))(items),
    RA.traverse(M.Applicative)((n: number) => k(n))(items),
  ]);
});

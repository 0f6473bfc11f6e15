import {
  array,
  barrier,
  checkKernel,
  choose,
  compute,
  fold,
  forRange,
  inout,
  type Kernel,
  kernel,
  localIndex,
  make,
  runPromise,
  u32,
  continueLoop,
  when,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { foldKernel, mapBlocks, rewrite, type Statement, walkKernel, withVariables } from 'isokernel/ir';
import { expect, test } from 'vitest';

const built = (body) => kernel({ workgroup: [2], bindings: { y: inout(array(u32)) } }, body);
const resultOf = async (source: Kernel) => [...(await runPromise(cpu(), compute(source, { y: [0, 0] }))).y];
const messagesOf = (source: Kernel) => checkKernel(source).map(({ message }) => message);

function kindsOf(source: Kernel) {
  const kinds = new Set<string>();
  walkKernel(source, ({ kind }) => kinds.add(kind));
  return [...kinds];
}

const fibonacci = built(function* ({ y }) {
  const [a, b] = yield* fold(6, [make(u32, 0), make(u32, 1)], function* ([a, b], i) {
    yield* when(i.eq(2), continueLoop());
    return [b, a.add(b)];
  });
  yield* y.at(localIndex).store(yield* choose(localIndex.eq(0), a, b.mul(1)));
});

test('fold and choose build no variables, until a target asks for them', async () => {
  expect(kindsOf(fibonacci)).not.toContain('variable');
  const plain = withVariables(fibonacci);
  expect(kindsOf(plain)).toContain('variable');
  expect([await resultOf(fibonacci), await resultOf(plain)]).toEqual([
    [5, 8],
    [5, 8],
  ]);
});

test('a rewrite reaches the values that are read at the end of a block', async () => {
  const changed = rewrite(fibonacci, (each, emit) =>
    each.kind === 'apply' && ['add', 'mul'].includes(each.op)
      ? emit.apply('add', emit.apply(each.op, ...each.args), emit.u32(1))
      : undefined,
  );
  expect(await resultOf(changed)).toEqual([12, 21]);
});

const loop = fibonacci.body.find(({ kind }) => kind === 'for');
const [first] = loop.carried;
const [result] = fibonacci.body.find(({ results }) => results).results;

test.each([
  ['a next value from after the loop', 'carried', { next: first.result }, /outside its scope/],
  ['a first value from inside it', 'carried', { initial: first.id }, /outside its scope/],
  ['a carried value of another type', 'carried', { type: 'f32' }, /A carried value.*f32/],
  ['one id for the body and the result', 'carried', { result: first.id }, /defined twice/],
  ['a result from the other arm', 'results', { then: result.otherwise }, /outside its scope/],
  ['a result of another type', 'results', { type: 'f32' }, /A carried value.*f32/],
])('%s is refused', (_, field, change, message) => {
  const spoil = (each: Statement) => ({
    ...mapBlocks(each, (body) => body.map(spoil)),
    [field]: each[field]?.map((value, i) => (i === 0 ? { ...value, ...change } : value)),
  });
  expect(messagesOf({ ...fibonacci, body: fibonacci.body.map(spoil) })[0]).toMatch(message);
});

test.each([
  ['uniform values', () => fold(2, make(u32, 1), (n) => n.add(1)), false],
  ['a first value that differs', () => fold(2, localIndex, (n) => n.add(1)), true],
  ['a next value that differs', () => fold(2, make(u32, 1), (n) => n.add(localIndex)), true],
  ['a count that differs', () => fold(localIndex, make(u32, 1), (n) => n.add(1)), true],
  ['a condition that differs', () => choose(localIndex.eq(0), make(u32, 1), make(u32, 2)), true],
])('uniformity follows %s to a barrier', (_, count, diverges) => {
  const waiting = built(function* () {
    yield* forRange(yield* count(), () => barrier());
  });
  expect(checkKernel(waiting).map(({ kind }) => kind)).toEqual(diverges ? ['divergence'] : []);
});

test.each([
  ['A rule must answer', () => false],
  ['A rule must answer', (statement) => statement],
  ['A pass applied plus', (_, emit) => emit.apply('plus', emit.u32(1))],
  ['A pass applied add', (_, emit) => emit.apply('add', emit.u32(1), emit.constant('f32', 1))],
  ['which has no type', (_, emit) => emit.typeOf(999)],
])("a faulty rule is refused on its user's line: %s", (cause, rule) => {
  const source = built(({ y }) => y.at(localIndex).store(1));
  expect(() => rewrite(source, rule)).toThrow(new RegExp(`carried.test.ts:\\d+.*${cause}`));
});

test('a fold with a misspelt kind, or with no fallback, is refused', () => {
  const source = built(({ y }) => y.at(localIndex).store(1));
  expect(() => foldKernel(source, { stor: () => 1, otherwise: () => 0 })).toThrow(/carried.test.ts.*kind 'stor'/);
  expect(() => foldKernel(source, { store: () => 1 })).toThrow('needs `otherwise`');
});

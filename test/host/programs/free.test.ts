import { expect, test } from 'vitest';
import { Cursor } from '../../../src/free/cursor.js';
import { andThen, defer, each, type Free, mapResult, perform, pure } from '../../../src/free/free.js';

type Program<A> = Free<number, A>;

/** Answers each operation with `answer` of it, or fails it if that throws. */
function interpret(program: Program<unknown>, answer = (operation: number): unknown => operation * 2) {
  const operations: number[] = [];
  const cursor = new Cursor(program);
  let position = cursor.advance();
  while (position.tag === 'operation') {
    operations.push(position.operation);
    let value;
    try {
      value = answer(position.operation);
    } catch (error) {
      position = cursor.fail(error);
      continue;
    }
    position = cursor.advance(value);
  }
  return { operations, value: position.value };
}

const ask = (operation: number) => perform<number, number>(operation);
const million = 1_000_000;

test('a million binds nest to the left', () => {
  let program: Program<number> = pure(0);
  for (let i = 0; i < million; i++) program = andThen(program, (sum) => mapResult(ask(1), (two) => sum + two));
  expect(interpret(program).value).toBe(2 * million);
});

test('a million binds nest to the right', () => {
  const count = (left: number, sum: number): Program<number> =>
    left === 0 ? pure(sum) : andThen(ask(1), (two) => count(left - 1, sum + two));
  expect(interpret(count(million, 0)).value).toBe(2 * million);
});

test('generators recurse deeper than the stack, and a failure unwinds them all', () => {
  const depth = (levels: number): Program<number> =>
    defer(function* () {
      return levels === 0 ? yield* ask(0) : 1 + (yield* depth(levels - 1));
    });
  expect(interpret(depth(50_000)).value).toBe(50_000);
  expect(() => interpret(depth(50_000), refuse(0))).toThrow('refused 0');
});

test('a traversal is in order, and long ones finish', () => {
  const items = Array.from({ length: 200_000 }, (_, i) => i);
  const { value } = interpret(each(items, (item, index) => ask(item + index)));
  expect((value as number[]).every((result, i) => result === 4 * i)).toBe(true);
  expect(value).toHaveLength(items.length);
});

test('one value is interpreted afresh each time, even by two cursors at once', () => {
  const program = defer(function* () {
    const first = yield* ask(1);
    return yield* each([first, first + 1], ask);
  });
  const suspended = new Cursor(program);
  suspended.advance();
  expect(interpret(program)).toEqual({ operations: [1, 2, 3], value: [4, 6] });
  expect(interpret(program, (n) => -n)).toEqual({ operations: [1, -1, 0], value: [1, -0] });
  expect(suspended.advance(7)).toEqual({ tag: 'operation', operation: 7 });
});

test('a result that is itself a program or a generator is not run', () => {
  const inner = ask(1);
  expect(interpret(andThen(pure(inner), pure))).toEqual({ operations: [], value: inner });
});

function refuse(refused: number) {
  return (operation: number) => {
    if (operation === refused) throw new Error(`refused ${operation}`);
    return operation;
  };
}

test('a failure skips binds, and reaches catch and finally', () => {
  const program = defer(function* () {
    try {
      yield* andThen(ask(1), () => ask(2));
      return 'unreached';
    } catch (error) {
      return (error as Error).message;
    } finally {
      yield* ask(3);
    }
  });
  expect(interpret(program, refuse(1))).toEqual({ operations: [1, 3], value: 'refused 1' });
});

test.each([
  ['nothing', () => undefined, /got undefined/],
  ['a number', () => 3, /type number/],
  ['a promise', async () => pure(1), /async function/],
  ['an async generator', async function* () {}, /async function/],
])('a callback that returns %s is told so', (_, callback, message) => {
  expect(() => interpret(defer(callback as never))).toThrow(message);
  expect(() => interpret(each([1], callback as never))).toThrow(message);
});

import { array, f32, family, i32 } from 'isokernel';
import { check } from 'isokernel/laws';
import { describe, expect, test } from 'vitest';
import { outputJudge } from '../../../laws/judge/outputs.js';
import { roundingsOf } from '../../../laws/judge/specification/run-rounding.js';
import { onNvidia } from '../../support/backends.js';
import { pretendGpu } from '../pretend.js';
import { right, wrong } from './examples.js';
import { floats, map } from './shapes.js';

const brief = { on: [], seed: 1, budget: onNvidia ? 2e6 : 7e5 };

test.each(Object.entries(right))('%s is right', async (_, subject) => {
  const { failures, laws } = await check(subject, brief);
  expect(failures).toEqual([]);
  expect(laws.specification.passed).toBeGreaterThan(2 * laws.specification.undecided);
});

test('a large integer made from a float may be rounded to the side on which no sample fell', async () => {
  expect((await check(right.quantiserInJavaScript, { on: [], seed: 4207 })).failures).toEqual([]);
});

// A check stops at its first failure, so these need no budget.
test.each(Object.entries(wrong))('%s is wrong', async (_, subject) => {
  expect((await check(subject, { on: [], seed: 1 })).failures[0]).toMatchObject({ kind: 'wrong' });
});

const sentinel = new Int32Array(Uint16Array.of(0xf55a, 0xf55a).buffer)[0]!;
const bytesOf = ({ buffer }) => new Uint8Array(buffer);

/** The verdict on outputs that no kernel made. */
function verdictOn(specify, x: number[], y: Int32Array | Float32Array, ulps = undefined) {
  const subject = family({
    name: 'given',
    buffers: () => ({
      x: { input: floats, length: x.length },
      y: { output: array(y instanceof Int32Array ? i32 : f32), length: y.length, ulps },
    }),
    program: () => undefined,
    specification: (math, inputs) => ({ y: specify(math, inputs.x) }),
  });
  const inputs = { x: bytesOf(Float32Array.from(x)), y: bytesOf(new Int32Array(y.length).fill(sentinel)) };
  return outputJudge(subject, {}, inputs, Infinity, 1).judge({ outputs: { y: bytesOf(y) } });
}

describe('a rounding that could go either way', () => {
  const thirds = (math, x) => (i) => [10, 20, 40, 80][math.floor(math.div(x[i], 3))];
  const outcomeOf = (...y: number[]) => verdictOn(thirds, [6, 7, 9], Int32Array.from(y)).outcome;

  test('allows either outcome in each element, and nothing else', () => {
    expect([outcomeOf(40, 40, 80), outcomeOf(20, 40, 80), outcomeOf(20, 40, 40)]).toEqual(Array(3).fill('passed'));
    expect([outcomeOf(30, 40, 80), outcomeOf(80, 40, 80), outcomeOf(40, 20, 80)]).toEqual(Array(3).fill('failed'));
  });

  test('may move a count by as many as go the other way', () => {
    const counted = (math, x) => [x.filter((value) => math.lt(math.div(value, 3), value / 3)).length];
    const many = Array.from({ length: 20 }, (_, i) => 3 * (i + 1));
    expect(verdictOn(counted, many, Int32Array.of(20)).outcome).toBe('passed');
    expect(verdictOn(counted, many, Int32Array.of(21)).outcome).toBe('failed');
    expect(verdictOn(counted, many, Int32Array.of(1)).outcome).toBe('passed');
    expect(verdictOn(counted, many, Int32Array.of(18))).toMatchObject({
      outcome: 'undecided',
      message: expect.stringMatching(/y\[0\] .* lt at .*judging\.test\.ts/),
    });
  });

  test('allows a GPU either outcome, and nothing else', async () => {
    const options = { seed: 1, cases: 1, shape: { n: 1 } };
    const floor = map((a) => a.div(3).floor().mul(10), undefined, { ranges: [[6, 6]] });
    const giving = (value: number) =>
      pretendGpu({ afterDispatch: ({ buffer }) => new Float32Array(buffer).fill(value) });
    const isOk = async (value: number) => (await check(floor, { ...options, on: [giving(value)] })).ok;
    expect([await isOk(10), await isOk(15), await isOk(30)]).toEqual([true, false, false]);
  });
});

describe('outside the domain', () => {
  const logarithms = (math, x) => (i) => math.log(x[i]);

  test('an element may hold anything, and is not counted as decided', () => {
    expect(verdictOn(logarithms, [-1, 1, 0], Float32Array.of(7, 0, NaN))).toMatchObject({
      outcome: 'passed',
      elements: { decided: 1, undecided: 0, outside: 2 },
    });
    expect(verdictOn((_, x) => [x[0] * 2 ** 40], [1], Int32Array.of(0)).outcome).toBe('empty');
  });

  test('it must still be written', () => {
    const unwritten = new Float32Array(Int32Array.of(sentinel, 0).buffer);
    expect(verdictOn(logarithms, [-1, 1], unwritten)).toMatchObject({ difference: { cause: 'unwritten', index: 0 } });
  });
});

describe('accuracy', () => {
  const total = (math, x) => [math.sum(x.length, (i) => x[i])];
  const [tenths, off] = [Array(1000).fill(0.1), Float32Array.of(100 + 5 * 2 ** -17)];

  test('`ulps` asks for more, and a near miss says how near', () => {
    expect(verdictOn(total, tenths, off).outcome).toBe('passed');
    expect(verdictOn(total, tenths, off, 2).message).toMatch(/a miss of only 3 units in the last place/);
    expect(() => verdictOn(total, tenths, off, 0)).toThrow(/ulps must be a number, 0.5 or more/);
  });

  test('however wide its bound, a result is decided within a few last places of the coarsest precision on the way', () => {
    const x = Array.from({ length: 2 ** 14 }, (_, i) => (i % 2 === 0 ? 0.3 : -0.3 + 2 ** -13));
    const held = (math, x) => [math.sum(x.length, (i) => math.at('f16').held(x[i]))];
    const outcomeOf = (specify, y) => verdictOn(specify, x, Float32Array.of(y)).outcome;
    expect([outcomeOf(held, 1.002), outcomeOf(held, 1.02)]).toEqual(['passed', 'undecided']);
    expect(outcomeOf(total, 1.002)).toBe('undecided');
  });

  test('a stated error decides, however small the value', () => {
    const stated = () => [{ value: 0, error: 1e-6 }];
    expect([5e-7, 2e-6].map((y) => verdictOn(stated, [1], Float32Array.of(y)).outcome)).toEqual(['passed', 'failed']);
  });

  test('a sum in plain JavaScript allows partial sums that grow and then cancel', async () => {
    const x = Float32Array.from({ length: 4096 }, (_, i) => (i - 2047.5) * 0.0488 + Math.sin(i) / 100);
    const { failures } = await check(right.sumInJavaScript, { ...brief, at: { shape: { n: 4096 }, inputs: { x } } });
    expect(failures).toEqual([]);
  });

  test('once smaller runs have drifted, a sampled one is not held to a plain number that happens to be exact', () => {
    const from = { rig: {}, run: { log: [{}] }, isGpu: false };
    const ownOf = (isPartial) => roundingsOf({ ...from, isPartial })('y', {}, false).own;
    expect(ownOf(true).radiusAt(0, true)).toBe(0);
    ownOf(false).noteDrift();
    expect([ownOf(true).radiusAt(0, true), ownOf(true).mayJump(true)]).toEqual([Infinity, true]);
  });

  const failuresAt = async (subject, inputs) =>
    (await check(subject, { on: [], seed: 1, cases: 1, at: { shape: { n: 1 }, inputs } })).failures;

  test('a formula that mixes its inputs may err by the largest of them', async () => {
    const inputs = { a: [0], b: [951898.13], c: [-0.025587093], d: [-432880.16] };
    expect(await failuresAt(right.karatsuba, inputs)).toEqual([]);
  });

  test('a formula may cancel as much as the plain specification does, and no more', async () => {
    expect(await failuresAt(right.wideHuberInJavaScript, { a: [0.3] })).toEqual([]);
    expect(await failuresAt(wrong.cancellingHuberInJavaScript, { a: [0.3] })).toMatchObject([{ kind: 'wrong' }]);
  });

  test('a kernel may be more accurate than doubles that cancel', async () =>
    expect(await failuresAt(right.geluByExpInJavaScript, { a: [-9] })).toEqual([]));

  test('a loss that only tiny inputs show is undecided and named, and fails once `ulps` is asked for', async () => {
    const naive = (ulps) =>
      map(
        (a) => a.add(1).log(),
        (_, a) => Math.log1p(a),
        { ranges: [[0, 1]], ulps },
      );
    expect((await check(naive(undefined), { ...brief, cases: 40 })).laws.specification.whyUndecided).toMatch(
      /extremes .* rounding is large/,
    );
    expect((await check(naive(8), brief)).failures).toMatchObject([{ kind: 'wrong' }]);
  });

  test('a run that is too large to measure that goes by the smaller ones', async () => {
    const at = { shape: { n: 140_000 } };
    expect((await check(right.wideHuberInJavaScript, { on: [], seed: 1, cases: 3, at })).failures).toEqual([]);
  });

  test('an unstable formula is named as one, with its line', async () => {
    const { failures } = await check(wrong.onePassVariance, { on: [], seed: 1 });
    expect(failures[0]!.message).toMatch(/own rounding explains it, most of all at sub at .*examples\.ts/);
  });
});

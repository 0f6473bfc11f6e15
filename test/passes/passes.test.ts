/** That each pass does its work. That it keeps the result is shown on random kernels, in random.test.ts. */
import { either as E } from 'fp-ts';
import { array, checkKernel, fold, hashKernel, input, kernel, make, output, when, type Kernel } from 'isokernel';
import { printPtx } from 'isokernel/ptx';
import { printWgsl } from 'isokernel/wgsl';
import { describe, expect, test } from 'vitest';
import { blocksOf } from '../../src/ir/traversal/walk.js';
import { dropDeadCode } from '../../src/passes/dead-code.js';
import { placeAt, type Emitter } from '../../src/passes/emitter.js';
import { hoist } from '../../src/passes/hoist.js';
import { optimise } from '../../src/passes/optimise.js';
import { rangesOf } from '../../src/passes/ranges.js';
import { build, data, out } from '../ir/build.js';

/** The statements by operator or kind, without constants. */
const outline = (body: Kernel['body']): string =>
  body
    .filter(({ kind }) => kind !== 'constant')
    .map(
      (each) =>
        ('op' in each ? each.op : each.kind) +
        blocksOf(each)
          .map((block) => `{${outline(block)}}`)
          .join(''),
    )
    .join(' ');

const word = (e: Emitter, index = 0) => e.load(placeAt(data, e.u32(index)));
const keep = (e: Emitter, value: number) => e.store(placeAt(out, e.u32(0)), value);
const by = (e: Emitter, op, left: number, right: number) =>
  e.apply(op, left, e.constant(e.typeOf(left) as 'u32', right));
const no = (e: Emitter) => e.constant('bool', 0);
const stop = (e: Emitter) => () => e.effect({ kind: 'break' });

function after(pass: (kernel: Kernel) => Kernel, write: (e: Emitter) => unknown) {
  const before = build(write);
  const result = pass(before);
  expect([checkKernel(before), checkKernel(result), result.globals]).toEqual([[], [], before.globals]);
  return result;
}

describe('folding', () => {
  test.each<[number, (e: Emitter) => number]>([
    [7, (e) => by(e, 'div', e.u32(7), 0)],
    [1, (e) => by(e, 'mul', e.u32(2 ** 32 - 1), 2 ** 32 - 1)],
    [25, (e) => ((v) => e.apply('dot', v, v))(e.construct('vec2<u32>', [e.u32(3), e.u32(4)]))],
    [0, (e) => by(e, 'shr', e.builtin('localIndex'), 6)],
    [0, (e) => by(e, 'mul', word(e), 0)],
  ])('gives %d', (value, write) => {
    const { body } = after(optimise, (e) => keep(e, write(e)));
    expect(outline(body)).toBe('store');
    expect(body.find(({ id }) => id === body.at(-1)!.value)).toMatchObject({ value });
  });

  test.each<[string, string, (e: Emitter) => unknown]>([
    ['integer identities', 'load store', (e) => keep(e, by(e, 'add', by(e, 'mul', word(e), 1), 0))],
    [
      'idle masks and clamps',
      'builtin store',
      (e) => keep(e, by(e, 'rem', by(e, 'min', by(e, 'and', e.builtin('localIndex'), 63), 63), 64)),
    ],
    [
      'a part of a construct',
      'load store',
      (e) => keep(e, e.apply('index', e.construct('vec2<u32>', [word(e), word(e, 1)]), e.u32(1))),
    ],
    [
      'a guard that always holds',
      'store',
      (e) => e.if(by(e, 'lt', e.builtin('localIndex'), 64), () => keep(e, e.u32(1))),
    ],
    [
      'no float identity',
      'load bitcast add bitcast store',
      (e) => keep(e, e.bitcast('u32', by(e, 'add', e.bitcast('f32', word(e)), 0))),
    ],
    [
      "not a NaN's bits",
      'bitcast bitcast store',
      (e) => keep(e, e.bitcast('u32', e.bitcast('f32', e.u32(0x7fc00123)))),
    ],
    ["not a loop's only exit", 'loop{if{break}{}}{}', (e) => e.loop(() => e.if(no(e), stop(e)))],
  ])('%s', (_, expected, write) => expect(outline(after(optimise, write).body)).toBe(expected));
});

test.each<[string, string, (e: Emitter) => unknown]>([
  ['loads of an input', 'load add store', (e) => keep(e, e.apply('add', word(e), word(e)))],
  [
    'no loads of what can change',
    'load store load store',
    (e) => [1, 2].map(() => keep(e, e.load(placeAt(out, e.u32(1))))),
  ],
  [
    'nothing between branches',
    'builtin eq if{load store}{load store} load store',
    (e) => [
      e.if(
        by(e, 'eq', e.builtin('laneId'), 0),
        () => keep(e, word(e)),
        () => keep(e, word(e)),
      ),
      keep(e, word(e)),
    ],
  ],
])('sharing takes %s', (_, expected, write) => expect(outline(after(optimise, write).body)).toBe(expected));

describe('hoisting', () => {
  const looping = (end: (e: Emitter) => number, inside: (e: Emitter, base: number) => unknown) =>
    outline(
      after(hoist, (e) => ((base) => e.for(e.u32(0), end(e), () => inside(e, base)))(e.builtin('localIndex'))).body,
    );
  const twice = (e: Emitter) => e.u32(2);
  const perhaps = (e: Emitter) => e.builtin('laneId');

  test('moves arithmetic, and a load that is sure to happen', () => {
    expect(looping(perhaps, (e, base) => keep(e, by(e, 'mul', base, 3)))).toBe('builtin builtin mul for{store}');
    expect(looping(twice, (e) => keep(e, word(e)))).toBe('builtin load for{store}');
  });

  test('never lifts a load above its guard', () => {
    expect(looping(perhaps, (e) => keep(e, word(e)))).toBe('builtin builtin for{load store}');
    expect(looping(twice, (e) => e.if(no(e), () => keep(e, word(e))))).toBe('builtin for{if{load store}{}}');
    expect(looping(twice, (e) => [e.if(no(e), stop(e)), keep(e, word(e))])).toBe('builtin for{if{break}{} load store}');
  });

  test('spares registers', () => {
    expect(looping(twice, (e, base) => keep(e, by(e, 'add', base, 3)))).toBe('builtin for{add store}');
    const many = looping(twice, (e, base) => Array.from({ length: 100 }, (_, i) => keep(e, by(e, 'xor', base, i))));
    expect(many.split('for')[0]!.match(/xor/g)).toHaveLength(16);
  });
});

test('dead code goes, and effects stay', () => {
  const { body, functions } = after(dropDeadCode, (e) => {
    const total = e.variable('u32');
    e.for(e.u32(0), word(e), (i) => e.if(no(e), () => e.store(total, e.apply('add', e.load(total), i))));
    e.call(e.function('pure', [], () => word(e)));
    e.call(e.function('stores', [], () => (keep(e, e.u32(1)), word(e))));
    e.effect({ kind: 'barrier', scope: 'workgroup' });
    e.effect({ kind: 'return' });
    keep(e, word(e));
  });
  expect([outline(body), functions.map(({ label }) => label)]).toEqual(['call barrier return', ['stores']]);
});

describe('ranges', () => {
  const top = 2 ** 32 - 1;
  const counter = (e: Emitter, from: number, to: number, step: number) => {
    let id = 0;
    e.for(from, to, (i) => (id = i), e.u32(step));
    return id;
  };

  test.each<[number[], (e: Emitter) => number]>([
    [[8, 260, 4], (e) => by(e, 'add', by(e, 'shl', e.builtin('localIndex'), 2), 8)],
    [[0, top - 3, 4], (e) => by(e, 'mul', word(e), 12)],
    [[0, top, 1], (e) => by(e, 'sub', e.builtin('localIndex'), 1)],
    [[0, 240, 16], (e) => by(e, 'and', word(e), 0xf0)],
    [[0, 9, 1], (e) => by(e, 'rem', word(e), 10)],
    [[16, 96, 8], (e) => counter(e, e.u32(16), e.u32(100), 8)],
    [[0, top - 7, 8], (e) => counter(e, e.u32(16), word(e), 8)],
  ])('min, max and multiple are %j', (expected, write) => {
    let id = 0;
    const { min, max, multiple } = rangesOf(build((e) => (id = write(e)))).of(id)!;
    expect([min, max, multiple]).toEqual(expected);
  });

  test('a condition counts only where it has been passed, and only for its own array', () => {
    let index = 0;
    const built = build((e) => {
      index = word(e);
      const store = () => e.store(placeAt(out, index), index);
      store();
      e.if(e.apply('ge', index, e.length(placeAt(out))), () => e.effect({ kind: 'return' }));
      store();
    });
    const [early, late] = built.body.filter(({ kind }) => kind === 'store');
    const { isWithin } = rangesOf(built);
    expect([
      isWithin(index, placeAt(out), early!),
      isWithin(index, placeAt(out), late!),
      isWithin(index, placeAt(data), late!),
    ]).toEqual([false, true, false]);
  });
});

test('a carried value, of which nothing is known, may be a condition', () => {
  const flipping = kernel({ workgroup: [1], bindings: { y: output(array('u32')) } }, function* ({ y }) {
    const last = yield* fold({ to: y.length }, make('bool', false), function* (isOdd, i) {
      yield* when(isOdd, y.at(i).store(i));
      return isOdd.not();
    });
    yield* when(last, y.at(0).store(1));
  });
  const loop = flipping.body.find(({ kind }) => kind === 'for');
  const { of } = rangesOf(flipping);
  expect([of(loop.carried[0].id), of(loop.carried[0].result)]).toMatchObject([{ max: 1 }, { max: 1 }]);
});

describe('size', () => {
  test('an expression doubled 60 times prints in linear size', () => {
    const doubled = kernel(
      { workgroup: [1], bindings: { x: input(array('f32')), y: output(array('f32')) } },
      ({ x, y }) => y.at(0).store(Array.from({ length: 60 }).reduce((sum) => sum.add(sum), x.at(0))),
    );
    for (const text of [printWgsl(doubled), printPtx(doubled)])
      expect((E.toUnion(text) as string).length).toBeLessThan(5000);
  });

  test('100,000 statements, in one chain of values and with thousands of variables and jumps, go through', () => {
    const long = build((e) => {
      const variables = Array.from({ length: 10_000 }, () => e.variable('u32'));
      e.loop(() => {
        let value = word(e);
        for (const variable of variables) {
          value = by(e, 'mul', e.apply('xor', value, e.load(variable)), 3);
          e.store(variable, value);
          e.if(by(e, 'eq', value, 7), stop(e));
        }
        e.effect({ kind: 'barrier', scope: 'workgroup' });
      });
    });
    const optimised = optimise(long);
    expect([checkKernel(long), checkKernel(optimised)]).toEqual([[], []]);
    expect(hashKernel(optimised)).not.toBe(hashKernel(long));
  });
});

import {
  array,
  assert,
  barrier,
  commitCopies,
  copyAsync,
  f16,
  f32,
  forRange,
  fragment,
  i32,
  input,
  kernel,
  laneId,
  loadFragment,
  localIndex,
  loop,
  make,
  output,
  print,
  returnEarly,
  storeFragment,
  subgroup,
  table,
  u32,
  variable,
  waitCopies,
  when,
  workgroupMemory,
  breakOut,
} from 'isokernel';
import { describe, expect, test } from 'vitest';
import { evaluateBounded } from '../../interpreters/cpu/bounded.js';
import { dispatch, here, onWords, range, zeros } from './support.js';

const bindings = { x: input(array(f32)), y: output(array(f32)) };

/** Eight invocations, six inputs and eight outputs. */
const onFloats = (body, { x = [1, 2, 3, 4, 5, 6], unchecked = false, ...options } = {}) =>
  dispatch(kernel({ workgroup: [8], bindings, unchecked }, body), { x, y: zeros(8) }, options);

const mapping =
  (f) =>
  ({ x, y }) =>
    y.at(localIndex).store(f(x.at(localIndex), x));
const inRange = localIndex.lt(6);
const discarding = mapping((value) => inRange.select(value.mul(2), 0));

describe('out-of-bounds', () => {
  test('a store, with its line, buffer, index and invocation', async () => {
    const [line, { findings }] = [here(), await onWords(4, (out) => out.at(localIndex.add(2)).store(1))];
    const invocations = [{ workgroup: [0, 0, 0], local: [2, 0, 0] }];
    expect(findings).toMatchObject([{ kind: 'out-of-bounds', buffer: 'out', index: 4, at: { line }, invocations }]);
  });

  test('a negative index is shown as one', async () => {
    expect((await onWords(4, (out) => out.at(localIndex.to(i32).sub(1)).store(1))).findings).toMatchObject([
      { index: -1 },
    ]);
  });

  test('an inner index may not reach the next row', async () => {
    const { findings } = await onWords(4, function* () {
      const grid = yield* workgroupMemory(array(array(u32, 3), 4), { label: 'grid' });
      yield* grid.at(0).at(localIndex).store(1);
    });
    expect(findings).toMatchObject([{ kind: 'out-of-bounds', buffer: 'grid', index: 3 }]);
  });

  test('a load that is discarded is legal, unless nothing guards it', async () => {
    const { findings, buffers } = await onFloats(discarding);
    expect([findings, buffers.y]).toEqual([[], [2, 4, 6, 8, 10, 12, 0, 0]]);
    expect((await onFloats(mapping((value) => inRange.and(value.gt(3)).to(f32)))).kinds).toEqual([]);
    expect((await onFloats(discarding, { unchecked: true })).findings).toMatchObject([{ buffer: 'x', index: 6 }]);
    expect((await onFloats(discarding, { assume: ['no-robustness'] })).kinds).toEqual(['out-of-bounds']);
  });

  test('a loaded taint goes through arithmetic, a variable, workgroup memory and a shuffle to a buffer', async () => {
    const lines = { load: 0, store: 0 };
    const { findings } = await onFloats(function* ({ x, y }) {
      const shared = yield* workgroupMemory(array(f32, 8));
      const held = yield* variable(((lines.load = here()), x.at(localIndex)).mul(0));
      yield* shared.at(localIndex).store(yield* held.load());
      yield* barrier();
      const value = yield* subgroup.shuffleXor(yield* shared.at(make(u32, 7).sub(localIndex)).load(), 2);
      yield* ((lines.store = here()), y.at(localIndex).store(value));
    });
    expect(findings).toMatchObject([
      { kind: 'out-of-bounds', buffer: 'x', index: 7, at: { line: lines.store }, related: { line: lines.load } },
    ]);
    expect(findings[0]!.invocations![0]!.local).toEqual([2, 0, 0]);
  });

  test('a taint is reported at a branch and at an index, and ends when it is overwritten', async () => {
    const branch = await onFloats(({ x, y }) => when(x.at(localIndex).gt(0), y.at(localIndex).store(1)));
    expect(branch.findings).toMatchObject([{ message: expect.stringContaining('branches on') }]);
    const index = await onFloats(mapping((value, x) => inRange.select(x.at(value.to(u32).min(5)), 0)));
    expect(index.findings).toMatchObject([{ message: expect.stringContaining('takes as an index') }]);
    const overwritten = await onFloats(function* ({ x, y }) {
      const held = yield* variable(x.at(localIndex));
      yield* when(inRange.not(), held.store(0));
      yield* y.at(localIndex).store(yield* held.load());
    });
    expect(overwritten.kinds).toEqual([]);
  });

  test('tables, values and variables have bounds too', async () => {
    const sources = [() => table(u32, [1, 2, 3]), () => make(array(u32, 3), 1, 2, 3)];
    for (const source of sources)
      expect((await onWords(4, (out) => out.at(localIndex).store(source().at(localIndex)))).findings).toMatchObject([
        { kind: 'out-of-bounds', index: 3 },
      ]);
    const stored = await onWords(4, function* () {
      yield* (yield* variable(array(u32, 3), { label: 'own' })).at(localIndex).store(1);
    });
    expect(stored.findings).toMatchObject([{ kind: 'out-of-bounds', buffer: 'own', index: 3 }]);
  });
});

describe('non-finite', () => {
  const x = [0, 1, 2, 100, 1000, 70000, -1, -Infinity];

  test.each([
    ['exp', (value) => value.exp()],
    ['div', (value) => value.div(value)],
    ['sqrt', (value) => value.sqrt()],
    ['pow', (value) => value.min(2).pow(2)],
    ['convert', (value) => value.to(f16).to(f32)],
    ['exp', (value) => make(f32, 1).div(value.exp().add(1))],
  ])('%s names itself', async (op, f) => {
    const { findings } = await onFloats(mapping(f), { x });
    expect(findings).toMatchObject([{ kind: 'non-finite', message: expect.stringContaining(`that ${op} made`) }]);
  });

  test('an infinite input or constant is legal, and so is a discarded overflow', async () => {
    const masked = await onFloats(
      mapping((value) =>
        value
          .min(1)
          .add(inRange.select(make(f32, 0), -Infinity))
          .exp(),
      ),
      { x },
    );
    expect([masked.kinds, masked.buffers.y!.slice(6)]).toEqual([[], [0, 0]]);
    expect(
      (
        await onFloats(
          mapping((value) => value.gt(0).select(value.log(), 0)),
          { x },
        )
      ).kinds,
    ).toEqual([]);
  });
});

describe('uninitialized', () => {
  const halfWritten = (uninitialized: boolean) =>
    function* (out) {
      const shared = yield* workgroupMemory(array(u32, 8), { label: 'shared', uninitialized });
      yield* when(localIndex.lt(4), shared.at(localIndex).store(1));
      yield* out.at(localIndex).store(yield* shared.at(localIndex).load());
    };

  test('memory that opted out of zeroing, or on an engine that does not zero', async () => {
    expect((await onWords(8, halfWritten(false))).kinds).toEqual([]);
    expect((await onWords(4, halfWritten(true))).kinds).toEqual([]);
    expect((await onWords(8, halfWritten(true))).findings).toMatchObject([
      { kind: 'uninitialized', buffer: 'shared', index: 4 },
    ]);
    expect((await onWords(8, halfWritten(false), { assume: ['no-zeroing'] })).kinds).toEqual(['uninitialized']);
  });

  const staged = (steps: string) =>
    onFloats(function* ({ x, y }) {
      const tile = yield* workgroupMemory(array(f32, 8), { label: 'tile' });
      const actions = {
        copy: copyAsync(tile.offset(localIndex), x.offset(localIndex), { count: 1, valid: inRange.to(u32) }),
        commit: commitCopies(),
        wait: waitCopies(0),
        lag: waitCopies(1),
        barrier: barrier(),
        store: tile.at(localIndex).store(0),
      };
      for (const step of steps.split(' ')) yield* actions[step];
      yield* y.at(localIndex).store(yield* tile.at(localIndex.xor(1)).load());
    });

  test.each([
    ['copy commit wait barrier', []],
    ['copy commit commit lag barrier', []],
    ['copy commit barrier', ['uninitialized']],
    ['copy wait barrier', ['uninitialized']],
    ['copy commit lag barrier', ['uninitialized']],
    ['copy commit barrier wait', ['race']],
    ['copy commit store wait barrier', ['race']],
  ])('an async copy: %s', async (steps, kinds) => {
    const result = await staged(steps);
    expect(result.kinds).toEqual(kinds);
    if (kinds.length === 0) expect(result.buffers.y).toEqual([2, 1, 4, 3, 6, 5, 0, 0]);
  });
});

describe('divergence', () => {
  const divergent = [
    () => when(localIndex.lt(64), barrier()),
    function* () {
      yield* when(localIndex.ge(64), returnEarly());
      yield* barrier();
    },
  ];

  test.each(divergent)('the checker refuses it, and the evaluator would see it too', async (body) => {
    await expect(onWords(256, body)).rejects.toMatchObject({ tag: 'refused', findings: [{ kind: 'divergence' }] });
    const source = kernel({ workgroup: [256], bindings: {} }, body);
    const { findings } = evaluateBounded({ kernel: source, workgroups: [1, 1, 1], bindings: [] });
    expect(findings).toMatchObject([{ kind: 'divergence', message: expect.stringContaining('only 64 of 256') }]);
  });
});

describe('inactive-lane', () => {
  const shuffled = (f, options = {}) =>
    onWords(
      8,
      function* (out) {
        yield* out.at(localIndex).store(yield* f());
      },
      options,
    );

  test('assuming subgroups of 8 shows at 4', async () => {
    const far = () => subgroup.shuffleXor(localIndex, 4);
    expect((await shuffled(far, { subgroupSize: 8 })).buffers.out).toEqual([4, 5, 6, 7, 0, 1, 2, 3]);
    expect((await shuffled(far, { subgroupSize: 4 })).kinds).toEqual(['inactive-lane']);
  });

  test('a lane that took the other branch is absent', async () => {
    const { kinds } = await onWords(8, (out) =>
      when(localIndex.lt(4), function* () {
        yield* out.at(localIndex).store(yield* subgroup.shuffle(localIndex, 5));
      }),
    );
    expect(kinds).toEqual(['inactive-lane']);
  });

  test('a scan may read below lane 0 and discard it', async () => {
    const { kinds, buffers } = await shuffled(function* () {
      return laneId.ge(1).select(yield* subgroup.shuffleUp(localIndex, 1), 9);
    });
    expect([kinds, buffers.out]).toEqual([[], [9, 0, 1, 2, 3, 4, 5, 6]]);
  });

  test('a fragment needs its whole subgroup, and all of itself in bounds', async () => {
    const copy = function* ({ x, y }) {
      yield* storeFragment(y, yield* loadFragment(fragment('result', f32, 8, 8), x, { stride: 8 }), { stride: 8 });
    };
    const run = (length: number, subgroupSize: number) =>
      dispatch(kernel({ workgroup: [8], bindings }, copy), { x: range(length), y: zeros(64) }, { subgroupSize });
    expect((await run(64, 8)).buffers.y).toEqual(range(64));
    expect((await run(63, 8)).findings).toMatchObject([{ kind: 'out-of-bounds', buffer: 'x', index: 63 }]);
    expect((await run(64, 16)).kinds).toContain('inactive-lane');
  });
});

test('misaligned: a wide access off its alignment is found and rounded down', async () => {
  const { findings, buffers } = await onFloats(mapping((_, x) => x.wide(localIndex.min(3), 2).y));
  expect(findings).toMatchObject([{ kind: 'misaligned', buffer: 'x', index: 1 }]);
  expect(buffers.y!.slice(0, 4)).toEqual([2, 2, 4, 4]);
});

test('assertion: the first invocation that fails it, once, even with checks off', async () => {
  const { findings } = await onWords(8, () => assert(localIndex.lt(5), 'five at most'), {
    workgroups: 3,
    checks: false,
  });
  expect(findings).toMatchObject([
    { kind: 'assertion', message: expect.stringContaining('five at most'), invocations: [{ local: [5, 0, 0] }] },
  ]);
});

test('step-limit: an endless loop ends the dispatch, with its line', async () => {
  const [line, spin] = [here(), () => loop(when(localIndex.ne(3), breakOut()))];
  const { findings } = await onWords(8, spin, { workgroups: 1000, stepLimit: 1e5 });
  expect(findings).toMatchObject([{ kind: 'step-limit', at: { line }, invocations: [{ local: [3, 0, 0] }] }]);
  expect((await onWords(8, () => forRange(100, function* () {}), { workgroups: 1000, stepLimit: 1e5 })).kinds).toEqual(
    [],
  );
});

test('an unrolled line is one finding', async () => {
  const { kinds } = await onWords(1, function* (out) {
    for (const i of range(50)) yield* out.at(localIndex.add(i + 1)).store(1);
  });
  expect(kinds).toEqual(['out-of-bounds']);
});

test('print gives a line for each active invocation', async () => {
  const lines: string[] = [];
  const body = () => when(localIndex.lt(2), print`${localIndex} halved is ${localIndex.to(f32).mul(0.5)}`);
  await onWords(4, body, { onPrint: (line) => lines.push(line) });
  expect(lines).toEqual(['0 halved is 0', '1 halved is 0.5']);
});

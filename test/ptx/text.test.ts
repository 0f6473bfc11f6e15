import {
  accumulator,
  array,
  barrier,
  commitCopies,
  copyAsync,
  define,
  f16,
  f32,
  forRange,
  fragment,
  globalId,
  input,
  kernel,
  laneId,
  loadFragment,
  localIndex,
  make,
  multiplyFragments,
  output,
  print,
  procedure,
  returnEarly,
  sampledTexture,
  staged,
  storeFragment,
  subgroup,
  subgroupId,
  tileMethod,
  u32,
  uniform,
  unroll,
  variable,
  vec,
  when,
  workgroupMemory,
  workgroupTile,
} from 'isokernel';
import { printPtx } from 'isokernel/ptx';
import { describe, expect, test } from 'vitest';
import { abilitiesOf, targetFor, targets } from '../../interpreters/ptx/target.js';
import { hasPtxas, ptxas, ptxOf, resourcesOf } from './ptxas.js';

const bindings = { n: uniform(u32), x: input(array(f32)), y: output(array(f32)) };
const over = (body, options = {}) => kernel({ workgroup: [64], bindings, ...options }, body);
const count = (text: string, opcode: string) => text.split(opcode).length - 1;

const strided = ({ x, y }) =>
  unroll(4, (step) => {
    const index = globalId.x.mul(4).add(1024 * step);
    return y.wide(index, 4).store(x.wide(index, 4));
  });

const tensor = kernel(
  { workgroup: [32], bindings: { x: input(array(f16)), y: output(array(f32)) } },
  function* ({ x, y }) {
    const tile = yield* workgroupMemory(array(f16, 256), { uninitialized: true });
    yield* copyAsync(tile.offset(localIndex.mul(8)), x.offset(localIndex.mul(8)), { count: 8 });
    yield* commitCopies();
    yield* barrier();
    const left = yield* loadFragment(fragment('left', f16, 16, 16), tile, { stride: 16 });
    const right = yield* loadFragment(fragment('right', f16, 16, 16), tile, { stride: 16 });
    yield* storeFragment(y, yield* multiplyFragments(left, right, make(fragment('result', f32, 16, 16))), {
      stride: 16,
    });
  },
);

test('wide accesses take one instruction and one guard or clamp each, and unclamped ones share their address', () => {
  const text = ptxOf(over(strided));
  expect(
    ['ld.global.nc.v4.b32', 'st.global.v4.b32', 'min.u32', 'setp.lt', 'mul.wide'].map((opcode) => count(text, opcode)),
  ).toEqual([4, 4, 4, 4, 5]);
  expect(text).toContain('+12288]');
  const unchecked = ptxOf(over(strided, { unchecked: true }));
  expect(['setp.', 'min.', 'mul.wide'].map((opcode) => count(unchecked, opcode))).toEqual([0, 0, 1]);
});

test('indices that are provably in bounds have no guard', () => {
  const text = ptxOf(
    over(function* ({ y }) {
      const tile = yield* workgroupMemory(array(f32, 128), { uninitialized: true });
      yield* tile.at(localIndex.mul(2).add(1)).store(1);
      yield* when(globalId.x.lt(y.length), function* () {
        yield* y.at(globalId.x).store(yield* tile.at(localIndex.add(64)).load());
      });
    }),
  );
  expect([count(text, 'setp.'), count(text, 'min.'), count(text, 'bar.sync')]).toEqual([1, 0, 0]);
});

test('a uniform is a parameter', () => {
  const text = ptxOf(over(({ n, y }) => y.at(0).store(n.to(f32))));
  expect(text).toContain('.param .align 16 .b8 n_0[4]');
  expect(text).not.toContain('ld.global');
});

test('where a warp stays together, a reduction is bare shuffles or one redux', () => {
  const source = over(function* ({ n, x, y }) {
    yield* when(subgroupId.ge(n), returnEarly());
    yield* forRange({ from: localIndex.div(32), to: n }, function* (row) {
      const sum = yield* subgroup.add(x.at(row.add(laneId)));
      const most = yield* subgroup.max(laneId.mul(n));
      yield* when(laneId.eq(0), y.at(most).store(sum));
    });
  });
  const [turing, ampere] = [ptxOf(source, { arch: 'sm_75' }), ptxOf(source)];
  expect([count(turing, 'shfl.sync.bfly'), count(ampere, 'shfl.sync.bfly'), count(ampere, 'redux.sync')]).toEqual([
    10, 5, 1,
  ]);
  expect(ampere).not.toContain('vote');
});

test('aligned tiles go through cp.async, ldmatrix and mma', () => {
  const text = ptxOf(tensor);
  const opcodes = ['cp.async.cg', 'ldmatrix.sync.aligned.m8n8.x4', 'mma.sync.aligned.m16n8k16', 'st.global', 'bra'];
  expect(opcodes.map((opcode) => count(text, opcode))).toEqual([1, 2, 2, 8, 0]);
});

test('print costs nothing without debug', () => {
  const source = over(function* ({ n, y }) {
    yield* print`${n}`;
    yield* y.at(0).store(1);
  });
  expect([false, true].map((debug) => ptxOf(source, { debug }).includes('atom.'))).toEqual([false, true]);
});

test('what cannot be printed is a Left that says why', () => {
  const refusal = (tag, pattern) => ({ left: { tag, message: expect.stringMatching(pattern) } });
  expect(printPtx(over(strided), { arch: 'sm_70' })).toMatchObject(refusal('invalid-argument', /sm_75, sm_80/));
  const roomy = over(function* ({ y }) {
    yield* y.at(0).store(yield* (yield* workgroupMemory(array(f32, 20000))).at(localIndex).load());
  });
  expect(printPtx(roomy, { arch: 'sm_75' })).toMatchObject(refusal('refused', /workgroupMemory limit is 65536/));
  expect(ptxOf(roomy)).toContain('Launch with 80000 bytes');
  const doubled = over(({ y }) => {
    let step = procedure({ parameters: [] }, () => y.at(0).store(1));
    for (let depth = 0; depth < 40; depth++)
      step = ((inner) => procedure({ parameters: [] }, () => unroll(2, () => inner())))(step);
    return step();
  });
  expect(printPtx(doubled)).toMatchObject(refusal('limit', /Call from a loop/));
});

describe.skipIf(!hasPtxas)('ptxas', () => {
  test('takes each target at the version printed, and at no lower one', () => {
    const versions = [
      '6.2',
      '6.3',
      '6.4',
      '6.5',
      '7.0',
      '7.1',
      '7.3',
      '7.4',
      '7.7',
      '7.8',
      '8.0',
      '8.5',
      '8.6',
      '8.7',
      '8.8',
      '9.0',
    ];
    for (const text of [
      ...targets.map(({ name }) => ptxOf(over(strided), { arch: name })),
      ptxOf(tensor, { arch: 'sm_75' }),
    ]) {
      ptxas(text, '-O0');
      const lower = versions[versions.indexOf(text.slice(9, 12)) - 1];
      expect(() => ptxas(text.replace(/\d\.\d/, lower!), '-O0'), text.slice(0, 30)).toThrow();
    }
  });

  test('takes any name', () => {
    const names = ['größe', '9', '_', 'ret', 'a;\n}', 'workgroup'];
    const source = kernel(
      { name: '*/ .entry', workgroup: [1], bindings: Object.fromEntries(names.map((name) => [name, output(u32)])) },
      (all) => unroll(names.length, (at) => all[names[at]!].store(at)),
    );
    expect(ptxas(ptxOf(source))).toBe('');
  });

  test('keeps arrays in registers when their indices are constants or few', () => {
    const source = over(function* ({ n, x, y }) {
      const [many, few] = [yield* variable(array(f32, 48)), yield* variable(array(f32, 4))];
      yield* forRange(n, function* (step) {
        yield* unroll(48, (at) => many.at(at).update((old) => old.add(x.at(step.add(at)))));
        yield* few.at(step).update((old) => old.add(1));
      });
      yield* unroll(48, function* (at) {
        yield* y.at(at).store((yield* many.at(at).load()).add(yield* few.at(n).load()));
      });
    });
    expect(ptxOf(source)).not.toContain('.local');
    expect(resourcesOf(ptxOf(source, { arch: 'sm_90' }))).toMatchObject({ stack: 0, spilled: 0 });
    const hinted = (hints, workgroup = source.workgroup) => ptxOf({ ...source, hints, workgroup });
    expect(resourcesOf(hinted({ maxRegisters: 40 })).registers).toBeLessThanOrEqual(40);
    expect(resourcesOf(hinted({ minWorkgroups: 24 })).registers).toBeLessThanOrEqual(40);
    expect(hinted({ maxRegisters: 200 }, [1024, 1, 1])).toContain('.maxnreg 64');
  });
});

describe('the hint early', () => {
  test('leaves no load that ptxas may move above the wait', () => {
    const options = { bindings: { ...bindings, image: sampledTexture(f32) }, hints: { early: ['x'] } };
    const source = over(({ x, y, image }) => y.at(0).store(x.at(0).mul(image.at(make(vec(2, u32))).x)), options);
    const text = ptxOf(source, { arch: 'sm_90a' });
    expect(text).not.toContain('.nc');
    expect(text.slice(0, text.indexOf('ld.global'))).toContain('griddepcontrol.wait');
  });

  test('lets consumers load at once, while a producer waits before its bulk copies', () => {
    const method = tileMethod(abilitiesOf(targetFor(90)!), f16);
    const options = { workgroup: [128], bindings: { ...bindings, a: input(array(f16)) }, hints: { early: ['x'] } };
    const source = over(function* ({ a, x, y }) {
      const [sides, corner] = [
        { rows: 64, columns: 64 },
        { row: 0, column: 0 },
      ];
      const tile = yield* staged(yield* workgroupTile(method, sides), { data: a, stride: 64, ...sides }, corner);
      const result = yield* accumulator(method, sides);
      const [[sum]] = yield* result.values(yield* result.multiply(tile, tile));
      yield* y.at(yield* define(x.at(0).to(u32))).store(sum);
    }, options);
    const steps = ptxOf(source, { arch: 'sm_90a' }).match(
      /griddepcontrol\.\w+|(ld|st)\.global|cp\.async\.bulk|^\$producer/gm,
    );
    expect(steps?.join(' ').replaceAll('griddepcontrol.', '')).toMatch(
      /^ld.global wait st.global \$producer wait launch_dependents cp.async.bulk/,
    );
  });

  test.each(['x', true, false])('is refused as %j', (early) => {
    expect(printPtx(over(strided, { hints: { early } }))).toMatchObject({
      left: { message: expect.stringContaining('The hint early must be an array') },
    });
  });
});

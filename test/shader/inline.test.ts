import { readFileSync } from 'node:fs';
import { array, bool, checkKernel, f32, forRange, globalId, Gpu, hashKernel, inout, kernel, make } from 'isokernel';
import { compute, f16, i32, print, run, runPromise, showFinding, u32, variable, when } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { wgsl, wgslModule } from 'isokernel/inline';
import { expect, test, vi } from 'vitest';
import { parse } from '../../src/wgsl/syntax/parse.js';

vi.mock('../../src/wgsl/syntax/parse.js', { spy: true });

const lines = readFileSync(new URL(import.meta.url), 'utf8').split('\n');
const [i, real] = [globalId.x, wgsl(f32)];
const a = i.to(f32);
const build = (body) => kernel({ workgroup: [4], bindings: { x: inout(array(f32)) } }, body);

function refusalOf(body): string {
  try {
    return checkKernel(build(body)).map(showFinding)[0] ?? 'accepted';
  } catch (error) {
    return (error as Error).message;
  }
}

// The line that each refusal must name ends in "here".
// prettier-ignore
const faults: [string, (bindings) => unknown][] = [
  ["'+' does not take (f32, u32)", () => real`${a} + ${i}`], // here
  ['expected f32, found u32', () => real`${i} + 1`], // here
  ['expected u32, found abstract-float', () => wgsl(u32)`${7} / 2`], // here
  ['cannot hold this one', () => real`${(v) => v}(${2 ** 24 + 1})`], // here
  ['expected i32, found f32', () => wgsl(i32)`select(${1}, ${3}, ${a} > 0) / 2`], // here
  ['It is memory', ({ x }) => x.at(0).addAssign(x.at(1))], // here
  ['It is memory', ({ x }) => print`${x.at(0)}`], // here
  ['It is memory', ({ x }) => make(array(f32, 2)).at(x.at(0))], // here
  ['-1 does not fit in u32', () => wgsl(u32)`${i} + ${-1}`], // here
  ['needs parentheses', () => wgsl(u32)`${i} & 1 + 2`], // here
  ["'b' is not declared. A JavaScript value goes inside ${}", () => real`
    ${a} +
    b`], // here
  ['pow(x, y)', () => real`${a} ** 2`], // here
  ['select(f, t, c)', () => real`${a} > 0 ? 1 : 0`], // here
  ['compares with ==', () => wgsl(bool)`${a} === 0`], // here
  ['no Math.', () => real`Math.sin(${a})`], // here
  ['never closed', () => real`sin(${a}`], // here
  ['In this wgsl template', () => real`1${2}`], // here
  ['In this wgsl template', () => real``], // here
  ['one expression', () => real`1; const b = 2`], // here
  ['is not declared', () => real`${1} + ǂ`], // here
  ['text is never code', () => real`${a} ${'+'} 1`], // here
  ['text is never code', () => real`${'1'}`], // here
  ['this value is undefined', () => real`${undefined}`], // here
  ['yield* ref.load()', ({ x }) => real`${x}[0]`], // here
  ['get its value with yield*', ({ x }) => real`${x.at(0).load()}`], // here
  ['is a statement', () => real`subgroupAdd(${a})`], // here
  ['type of the result first', () => wgsl`1`], // here
  ['is a template tag', () => real('1')], // here
  ['condition is never used', function* ({ x }) {
    if (wgsl(bool)`${a} > 1`) yield* x.at(i).store(0); // here
  }],
  ['condition is never used', function* ({ x }) {
    yield* x.at(i).store(real`1 /* ${a.lt(0)} */`); // here
  }],
  ['|| follows a condition', function* ({ x }) {
    yield* when(wgsl(bool)`${a} > 1` || wgsl(bool)`${a} < 0`, x.at(i).store(0)); // here
  }],
  ['Use variable()', function* ({ x }) {
    let sum = make(f32, 0);
    yield* forRange(4, function* () {
      sum = real`${sum} + 1`; // here
      yield* x.at(i).store(sum);
    });
    yield* x.at(i).store(real`${sum} * 2`);
  }],
  ['assigns sum', function* ({ x }) {
    let sum = make(f32, 0);
    yield* forRange(4, function* (k) { // here
      sum = wgsl(f32)`${sum} + 1`;
      yield* x.at(k).store(sum);
    });
  }],
];

test.each(faults)('a template is refused: %s', (cause, body) => {
  const message = refusalOf(body);
  expect(message).toContain(cause);
  expect(lines[Number(/inline\.test\.ts:(\d+)/.exec(message)?.[1]) - 1], message).toMatch(/here$/);
});

// Each is computed where `i` is 0.
test.each([
  [1.5, () => real`f32(select(${1}, ${3}, ${i} == 0) / 2)`],
  [0.5, () => real`f32(${[1, 2]}[${i}] / 2)`],
  [0.25, () => real`f32(1 / (max(vec2(${3}, 1)[${i}], 0) + 1))`],
  [1, () => real`f32(select(1, 3, ${i} == 0) / 2)`],
  [1, () => real`f32(u32(${[3, 2]}[${i}]) / 2)`],
  [3, () => real`f32(${make(i32, 7)} / ${[2, 3]}[${i}])`],
  [3, () => wgsl(i32)`(${7} >> ${i}) / 2`],
  [0xef, () => real`f32(u32(select(${1}, ${0xdeadbeef}, ${i} == 0)) & 255)`],
  [4, () => wgsl(u32)`${[4, 5]}[${i}] + ${i}`],
  [8, () => wgsl(u32)`${1} << (${i} + 3)`],
  [1.5, () => real`f32(${(v) => v.div(2)}(${3}))`],
  [1.5, () => real`f32(${(v) => v.div(2)}(${[3, 5]}[${i}]))`],
  [1, () => real`f32(${(v) => v.div(2)}(u32(${3})))`],
  [1.5, () => wgsl(f16)`${[3, 5]}[${i}] / 2`],
])('host numbers that the device picks take the type that fits: %d, case %#', async (expected, formula) => {
  const source = build(({ x }) => when(i.eq(0), x.at(0).store(formula().to(f32))));
  const { x } = await runPromise(cpu(), compute(source, { x: 1 }, { grid: { workgroups: 1 } }));
  expect(x[0]).toBe(expected);
});

test('a refusal points into the template', () => {
  expect(() => real`2 * ${a} + ${i}`).toThrow('\n  2 * ${…} + ${…}\n           ^');
});

test('|| inside a template is no slip', () => {
  const body = function* ({ x }) {
    yield* when(wgsl(bool)`${a.lt(1)} || ${wgsl(bool)`${a} > 2 || ${a.eq(3)}`} || ${a.gt(5)}`, x.at(i).store(0));
  };
  expect(refusalOf(body)).toBe('accepted');
});

test('a template is parsed once, and builds what the methods do', () => {
  const scaled = (by) => build(({ x }) => x.at(i).store(real`sqrt(${a}) * ${by} + 1`));
  const parses = parse.mock.calls.length;
  for (const by of [2, 0.1, a])
    expect(hashKernel(scaled(by))).toBe(hashKernel(build(({ x }) => x.at(i).store(a.sqrt().mul(by).add(1)))));
  expect(parse.mock.calls.length).toBe(parses + 1);
});

const text = `#include "table.wgsl"
@group(0) @binding(0) var<storage> data: array<f32>;
var<private> seed: u32;
fn pick(i: u32) -> f32 {
  return TABLE[i];
}
fn first() -> f32 { return data[0]; }
fn next() -> u32 { seed++; return seed; }
fn swap(a: ptr<function, f32>, b: ptr<function, f32>) { let c = *a; *a = *b; *b = c; }
fn wrong() -> f32 { return 1u; }
`;
const include = () => ({ file: 'table.wgsl', text: 'const TABLE = array(1.0, 2.0);' });
const library = wgslModule(text, { file: 'lib.wgsl', include });

test("a finding in a WGSL function has the text's line", async () => {
  const pick = library.fn('pick', { parameters: [u32], result: f32 });
  const source = build(({ x }) => x.at(i).store(pick(i)));
  const program = Gpu.withDevice(function* (device) {
    yield* device.dispatch(source, { x: yield* device.zeros(array(f32), 4) }, { workgroups: 1 });
  });
  const { left } = await run(cpu())(program)();
  expect(showFinding(left.findings[0])).toMatch(/out-of-bounds: .* from TABLE, at index 2, at lib\.wgsl:5:10/);
});

test('a WGSL function is refused with its cause', () => {
  const take = (name, parameters, result) => () => library.fn(name, { parameters, result });
  expect(take('pik', [u32], f32)).toThrow("no function 'pik' to call. It has: pick, first");
  expect(take('pick', [f32], f32)).toThrow('lib.wgsl:4:1: pick is (u32) -> f32, but is given (f32) -> f32');
  expect(take('first', [], f32)).toThrow("uses the binding 'data'");
  expect(take('next', [], u32)).toThrow('Take it with procedure()');
  expect(take('wrong', [], f32)).toThrow(/^lib\.wgsl:10:\d+: expected f32, found u32/);
  expect(() => take('pick', [u32], f32)()()).toThrow('pick takes 1 arguments, but is given 0');
  expect(() => wgslModule('\uFEFF\r\nfn f( {}')).toThrow(/^shader\.wgsl:2:/);
  expect(() => wgslModule('', { constants: { N: 1 } })).toThrow('no such override');

  const swap = library.procedure('swap', { parameters: [{ pointer: f32 }, { pointer: f32 }] });
  expect(() => swap(a, a)).toThrow('is a pointer: pass a Ref');
  const aliased = function* () {
    const one = yield* variable(f32);
    yield* swap(one, one);
  };
  expect(refusalOf(aliased)).toContain('Two pointers to one variable');
});

import { readFileSync } from 'node:fs';
import * as k from 'isokernel';
import { array, atomic, checkKernel, f32, localIndex, struct, u32 } from 'isokernel';
import { describe, expect, test } from 'vitest';
import { settingsOf } from '../../interpreters/cpu/settings.js';
import { portableLimits } from '../../src/ir/abilities.js';
import { placeAt } from '../../src/passes/emitter.js';
import { build, data, out } from './build.js';

const lines = readFileSync(new URL(import.meta.url), 'utf8').split('\n');
const lineOf = (at?: k.SourceLocation) => (at?.file.endsWith('check.test.ts') ? lines[at.line - 1] : at?.file);
const written = (body) =>
  k.kernel({ workgroup: [256], bindings: { x: k.input(array(f32)), y: k.output(array(f32)) } }, body);

function only(kernel: k.Kernel, abilities?: k.Abilities) {
  const findings = checkKernel(kernel, { abilities });
  expect(findings.map(({ message }) => message)).toHaveLength(1);
  return findings[0]!;
}

describe("refusals point at the user's line", () => {
  test('a value used outside its scope', () => {
    const { message, at, related } = only(
      written(function* ({ y }) {
        let escaped;
        yield* k.when(localIndex.lt(1), function* () {
          escaped = yield* y.at(0).load(); // made
        });
        yield* y.at(1).store(escaped); // used
      }),
    );
    expect(message).toMatch(/outside its scope/);
    expect([lineOf(at), lineOf(related)]).toEqual([expect.stringMatching(/used$/), expect.stringMatching(/made$/)]);
  });

  test.each([
    ['that 64 of 256 invocations reach', (inside) => k.when(localIndex.lt(64), inside)],
    [
      'after an early return',
      function* (inside) {
        yield* k.when(localIndex.ge(64), k.returnEarly());
        yield* inside;
      },
    ],
    ['in a loop whose length varies', (inside) => k.forRange(localIndex, () => inside)],
    [
      'in a function that only some call',
      (inside) => k.when(localIndex.lt(64), k.procedure({ parameters: [] }, () => inside)()),
    ],
  ])('a barrier %s', (_, around) => {
    const { kind, message, at } = only(
      written(function* ({ y }) {
        yield* y.at(localIndex).store(1);
        const wait = k.barrier(); // barrier
        yield* around(wait);
      }),
    );
    expect([kind, lineOf(at)]).toEqual(['divergence', expect.stringMatching(/barrier$/)]);
    expect(message).toMatch(/depends on localIndex/);
  });

  test('an output that nothing writes', () => {
    const finding = only(
      written(function* ({ y }) {
        y.at(0).store(1);
      }),
    );
    expect(finding).toMatchObject({ buffer: 'y', message: expect.stringMatching(/'y'.*yield\*/) });
    expect(lineOf(finding.at)).toMatch(/k\.output|k\.kernel/);
  });

  test.each([
    [u32, -1],
    [u32, 2 ** 32],
    [k.i32, 2 ** 31],
    [k.i32, 0.5],
    [f32, 1e39],
    [k.f16, 70000],
  ])('a literal that does not fit %s: %d', (type, value) => {
    const { message, at } = only(
      written(function* ({ y }) {
        yield* y.at(0).store(1);
        yield* k.variable(k.make(type, value)); // literal
      }),
    );
    expect([message, lineOf(at)]).toEqual([
      expect.stringContaining(`${value} does not fit ${type}`),
      expect.stringMatching(/literal$/),
    ]);
  });

  test('operands of different types', () => {
    const { message, at } = only(written(({ x, y }) => y.at(0).store(x.at(0).add(localIndex)))); // mixed
    expect(message).toMatch(/no add of \(f32, u32\)/);
    expect(lineOf(at)).toMatch(/mixed$/);
  });
});

const buffer = (fields: object) => (e) =>
  e.global({ name: 'b', group: 1, binding: 0, space: 'storage', access: 'read', type: u32, ...fields });
const texture = (fields: object) => (e) =>
  e.global({ name: 't', group: 1, binding: 0, space: 'texture', access: 'read', texel: 'f32', ...fields });
const yes = (e) => e.constant('bool', 1);
const origin = (e) => e.construct('vec2<u32>');
const nested = (depth: number, wrap, inner) => Array.from({ length: depth }).reduce(wrap, inner);
const tile = (e, use, rows = 8) => e.construct(k.fragment(use, f32, rows, 8));

test.each<[RegExp, (e) => unknown]>([
  [/'data' is a read-only input/, (e) => e.store(placeAt(data, e.u32(0)), e.u32(0))],
  [/stored value must be u32, not bool/, (e) => e.store(placeAt(out, e.u32(0)), yes(e))],
  [/index must be u32 or i32, not bool/, (e) => e.load(placeAt(data, yes(e)))],
  [/from 0 to 1, not 2/, (e) => e.member(origin(e), 2)],
  [/cannot be a value/, (e) => e.load(placeAt(data))],
  [/type of this builtin must be u32/, (e) => e.value({ kind: 'builtin', name: 'laneId', type: f32 })],
  [/is a variable, not a value/, (e) => e.apply('not', e.variable(u32).root)],
  [/is not memory/, (e) => e.load(placeAt(e.u32(0)))],
  [/from later on/, (e) => e.store(placeAt(out, 99), e.u32(0))],
  [/defined twice/, (e) => e.push({ kind: 'constant', id: e.u32(0), type: u32, value: 0 })],
  [/outside its scope/, (e) => ((outer) => e.function('f', [], () => outer))(e.u32(0))],
  [/break must be inside/, (e) => e.effect({ kind: 'break' })],
  [
    /continue must be inside/,
    (e) => e.effect({ kind: 'switch', selector: e.u32(0), cases: [], otherwise: [{ kind: 'continue' }] }),
  ],
  [/continuing block/, (e) => e.effect({ kind: 'loop', body: [{ kind: 'break' }], continuing: [{ kind: 'return' }] })],
  [/no exit/, (e) => e.loop(() => undefined)],
  [
    /no exit/,
    (e) => e.loop(() => e.effect({ kind: 'switch', selector: e.u32(0), cases: [], otherwise: [{ kind: 'break' }] })),
  ],
  [
    /case 1 twice/,
    (e) => e.effect({ kind: 'switch', selector: e.u32(0), cases: [{ values: [1, 1], body: [] }], otherwise: [] }),
  ],
  [/Only a function with a result/, (e) => e.effect({ kind: 'return', value: e.u32(0) })],
  [/without a result/, (e) => e.functions.push({ id: e.fresh(), parameters: [], result: u32, body: [] })],
  [
    /cannot recurse/,
    (e) => e.functions.push({ id: 50, parameters: [], body: [{ kind: 'call', callee: 50, args: [] }] }),
  ],
  [/needs 1 arguments, not 0/, (e) => e.call(e.function('f', [u32], () => undefined))],
  [
    /Calls nest more than 64/,
    (e) =>
      nested(
        65,
        (callee) => e.function('f', [], () => void e.call(callee)),
        e.function('f', [], () => undefined),
      ),
  ],
  [/nest too deep/, (e) => e.effect(nested(50_000, (inner) => ({ kind: 'block', body: [inner] }), { kind: 'return' }))],
  [/type nests more than 15/, buffer({ type: nested(50_000, (inner) => array(inner, 1), u32) })],
  [/'data' and 'b' are both at group 0, binding 0/, buffer({ group: 0 })],
  [
    /'b' and 'c' are both at group 1, binding 2/,
    (e) => [buffer({ count: 3 })(e), buffer({ name: 'c', binding: 2 })(e)],
  ],
  [/Two bindings are called 'data'/, buffer({ name: 'data' })],
  [/holds no bool/, buffer({ type: array(k.bool) })],
  [/must be a writable storage buffer/, buffer({ type: atomic(u32) })],
  [/uniform 'b' needs a fixed size/, buffer({ space: 'uniform', type: array(u32) })],
  [/'first' has no fixed size/, buffer({ type: struct({ first: array(u32), second: u32 }) })],
  [/array's length must be/, buffer({ type: array(u32, 0) })],
  [/stride must be a multiple of 4/, buffer({ type: { ...array(u32), stride: 6 } })],
  [/power of two/, buffer({ type: { kind: 'struct', fields: [{ name: 'a', type: u32, align: 12 }] } })],
  [/Workgroup memory needs a fixed size/, (e) => e.global({ space: 'workgroup', type: array(u32) })],
  [/atomics live in storage or workgroup/, (e) => e.global({ space: 'private', type: atomic(u32) })],
  [/at most 65535 elements/, (e) => e.variable(array(k.f16, 65536))],
  [/needs 2 scalars, and has 1/, (e) => e.global({ space: 'constant', type: array(u32, 2), values: [1] })],
  [
    /needs atomic memory/,
    (e) => e.value({ kind: 'atomic', op: 'load', type: u32, args: [], place: placeAt(out, e.u32(0)) }),
  ],
  [
    /must be a literal/,
    (e) => e.value({ kind: 'subgroup', op: 'broadcast', type: u32, args: [e.u32(0), e.builtin('laneId')] }),
  ],
  [
    /wide access must be/,
    (e) => e.value({ kind: 'load', view: 'wide', type: 'vec3<u32>', place: placeAt(data, e.u32(0)) }),
  ],
  [/reads workgroup memory alone/, (e) => e.value({ kind: 'uniformLoad', type: u32, place: placeAt(out, e.u32(0)) })],
  [
    /goes to an index of a workgroup array/,
    (e) => e.effect({ kind: 'copyAsync', count: 1, to: placeAt(out, e.u32(0)), from: placeAt(data, e.u32(0)) }),
  ],
  [/only the r32 formats/, texture({ access: 'read-write', format: 'rgba8unorm' })],
  [
    /'t' is a read-only input/,
    (e) =>
      e.effect({
        kind: 'textureStore',
        texture: texture({})(e),
        coordinates: origin(e),
        value: e.construct('vec4<f32>'),
      }),
  ],
  [
    /no product of/,
    (e) =>
      e.value({
        kind: 'fragmentMultiply',
        type: k.fragment('result', f32, 8, 8),
        left: tile(e, 'left', 16),
        right: tile(e, 'right'),
        addend: tile(e, 'result'),
      }),
  ],
])('refuses with %s', (message, write) => {
  expect(only(build(write))).toMatchObject({ kind: 'invalid', message: expect.stringMatching(message) });
});

test('a fragment needs its whole subgroup, and no more', () => {
  const filledIf = (name) =>
    build((e) =>
      e.if(e.apply('eq', e.builtin(name), e.u32(0)), () =>
        e.construct(k.fragment('result', f32, 8, 8), [e.constant(f32, 1)]),
      ),
    );
  expect(checkKernel(filledIf('subgroupId'))).toEqual([]);
  expect(only(filledIf('laneId'))).toMatchObject({
    kind: 'divergence',
    message: expect.stringMatching(/subgroup.*laneId/),
  });
});

describe("a device's limits", () => {
  const portable = { ...settingsOf({}).abilities, limits: portableLimits, forwardProgress: false };
  const several = (count: number, declare) => (e) =>
    Array.from({ length: count }, (_, i) => declare({ name: `b${i}`, binding: i })(e));
  const shared = (length: number) => (e) =>
    e.load(placeAt(e.global({ space: 'workgroup', type: array(u32, length) }), e.u32(0)));

  test.each<[string, k.Kernel]>([
    ['workgroupSize limit is 64', build(() => undefined, { workgroup: [1, 1, 65] })],
    ['invocations limit is 256', build(() => undefined, { workgroup: [32, 16, 1] })],
    ['16400 bytes of workgroup memory', build(shared(4097))],
    ['bindGroups limit is 4', build(buffer({ group: 4 }))],
    ['storageBuffers limit is 8', build(buffer({ count: 7 }))],
    ['uniformBuffers limit is 12', build(several(13, (fields) => buffer({ ...fields, space: 'uniform' })))],
    ['sampledTextures limit is 16', build(several(17, texture))],
    ['storageTextures limit is 4', build(several(5, (fields) => texture({ ...fields, format: 'r32float' })))],
    ['uniformBindingSize limit is 65536', build(buffer({ space: 'uniform', type: array('vec4<u32>', 4097) }))],
    ['storageBindingSize limit', build(buffer({ type: array(u32, 2 ** 25 + 1) }))],
    ['forwardProgress', build(() => undefined, { waitsOnWorkgroups: true })],
  ])('%s', (message, kernel) => {
    expect(checkKernel(kernel)).toEqual([]);
    expect(only(kernel, portable).message).toContain(message);
  });

  test('may be reached, and memory that no statement names is not counted', () => {
    const kernel = build((e) => [shared(4096)(e), e.global({ space: 'workgroup', type: u32 })], {
      workgroup: [256, 1, 1],
    });
    expect(checkKernel(kernel, { abilities: portable })).toEqual([]);
  });
});

test('a kernel that is accepted has none of its locations read', () => {
  const at = new Proxy({}, { get: () => expect.unreachable() }) as k.SourceLocation;
  const kernel = build((e) => {
    e.at = at;
    e.for(e.u32(0), e.u32(2), (i) => [e.effect({ kind: 'barrier', scope: 'storage' }), e.store(placeAt(out, i), i)]);
  });
  expect(checkKernel(kernel)).toEqual([]);
  expect(k.hashKernel(kernel)).toMatch(/^[0-9a-f]{32}$/);
});

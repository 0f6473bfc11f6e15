import { array, bool, elements, f16, f32, fn, globalId, i32, input, kernel, make, mat, output } from 'isokernel';
import { struct, u32, u64, uniform, variable, vec, when } from 'isokernel';
import { wgsl, wgslModule } from 'isokernel/inline';
import { expect, test } from 'vitest';
import { onEveryBackend } from './harness.js';

const library = wgslModule(
  `
  const GAIN = 3.0;
  override BIAS: f32 = 0;
  const WEIGHTS = array(1.0, 2.0, 4.0);
  struct Pair { low: f32, @align(16) high: f32 }
  var<private> counter = 10u;

  fn weight(i: u32) -> f32 { return WEIGHTS[i] * GAIN + BIAS; }
  fn total(n: u32) -> f32 {
    var sum = 0.0;
    var i = 0u;
    loop { sum += weight(i); continuing { i++; break if i == n; } }
    return sum;
  }
  fn sorted(p: Pair) -> Pair { return Pair(min(p.low, p.high), max(p.low, p.high)); }
  fn tick() -> u32 { counter++; return counter; }
  fn skip(by: u32) { counter += by; }
  fn advance(state: ptr<function, u32>, by: u32) -> u32 { *state += by; return *state * 2; }
  fn twice(state: ptr<function, u32>) { _ = advance(state, 1); _ = advance(state, 1); }
  `,
  { constants: { BIAS: 0.5 } },
);
const pair = struct({ low: f32, high: f32 });
const weight = library.fn('weight', { parameters: [u32], result: f32 });
const total = library.fn('total', { parameters: [u32], result: f32 });
const sorted = library.fn('sorted', { parameters: [pair], result: pair });

onEveryBackend(({ compute, evaluate, perInvocation, withDevice }) => {
  test("a template has WGSL's precedence, literals and built-in functions", async () => {
    const square = fn({ parameters: [f32], result: f32 }, (x) => x.mul(x));
    const real = wgsl(f32);
    const got = await evaluate(f32, [2, 8], f32, ([a, b]) => [
      real`1 - ${a} * 3 - -${b} / 4`,
      real`${b} / (1 - pow(0.5, ${1}))`,
      real`${a} * (7 / 2)`,
      real`select(${0}, ${1}, ${a} < ${b} && !(${b} < ${a} + 1))`,
      real`(mat2x2(1, 2, 3, 4) * vec2(${a}, ${b})).y`,
      real`(${a} * vec3(1, 2, 3)).zy[1]`,
      real`${square}(3) + ${(x) => x.neg()}(${b})`,
      real`f32(${f16}(${a}) + 0.5h) // a comment`,
      real`${[1, 2, 4]}[u32(${a})] * ${[a, b]}[1]`,
      real`${pair}(${a}, 5).high + frexp(${b}).fract`,
      real`${a} * (1 / ${4})`,
      real`${[a, b]}[${1}] * ${[1, 2, 3]}[u32(${a}) - ${1}]`,
    ]);
    expect(got).toEqual([-3, 16, 6, 1, 36, 4, 1, 2.5, 32, 5.5, 0.5, 16]);
  });

  test('a template computes with integers of each width', async () => {
    const got = await evaluate(u32, [7, 2], u32, ([a, b]) => [
      wgsl(u32)`(${a} << 2) | (${b} & 0x3)`,
      wgsl(u32)`${a} / ${b} + ${6} / 2 + u32(${7}) / 2`,
      wgsl(u32)`u32(${false} && 1 / ${0} > 0) + u32(${a.lt(b)} || ${b.lt(a)})`,
      wgsl(u32)`u32(((${a.to(u64)} << 40) + ${u64}(${2n ** 33n})) >> 33)`,
      wgsl(i32)`i32(${b}) - ${-3}`.to(u32),
    ]);
    expect(got).toEqual([30, 9, 1, 7 * 128 + 1, 5]);
  });

  test('a template reads bindings, and && guards a load', async () => {
    const settings = struct({ step: f32, scale: vec(2, f32) });
    const bindings = { s: uniform(settings), x: input(array(f32)), y: output(array(f32)) };
    const source = kernel({ workgroup: [4], bindings, unchecked: true }, function* ({ s, x, y }) {
      const [i, rest] = [globalId.x, x.offset(1)];
      const isPositive = wgsl(bool)`${i} < arrayLength(&${rest}) && (${i} == 4 || ${rest.at(i)} > 0)`;
      yield* when(isPositive, y.at(i).store(wgsl(f32)`${rest}[${i}] * ${s}.scale.y + ${s.step} + ${x}[0]`));
    });
    const { y } = await compute(source, { s: { step: 0.5, scale: [0, 10] }, x: [100, 1, -2, 3], y: 4 });
    expect(y).toEqual([110.5, 0, 130.5, 0]);
  });

  test('WGSL functions bring their helpers, constants and structs', async () => {
    const got = await evaluate(u32, [1, 3], f32, ([one, three]) => [
      total(three),
      weight(one),
      wgsl(f32)`${weight}(2) - 1`,
      sorted(make(pair, { low: three.to(f32), high: -1 })).high,
    ]);
    expect(got).toEqual([22.5, 6.5, 11.5, 3]);
  });

  test('WGSL procedures share private memory, and write through pointers', async () => {
    const tick = library.procedure('tick', { parameters: [], result: u32 });
    const skip = library.procedure('skip', { parameters: [u32] });
    const advance = library.procedure('advance', { parameters: [{ pointer: u32 }, u32], result: u32 });
    const twice = library.procedure('twice', { parameters: [{ pointer: u32 }] });
    const got = await perInvocation(2, vec(4, u32), function* (i, own) {
      const state = yield* variable(i);
      yield* own.x.store(yield* tick());
      yield* skip(i);
      yield* own.y.store(yield* tick());
      yield* twice(state);
      yield* own.z.store(yield* advance(state, 5));
      yield* own.w.store(yield* state.load());
    });
    expect(got).toEqual([
      [11, 12, 14, 7],
      [11, 13, 16, 8],
    ]);
  });

  test('both work in a map', async () => {
    const got = await withDevice((device) =>
      elements(Uint32Array.of(0, 2))
        .map((x, i) => wgsl(f32)`${weight(x)} + (${make(mat(2, 2, f32), 1, 2, 3, 4)}[${i}]).x`)
        .read({ device }),
    );
    expect([...got]).toEqual([4.5, 15.5]);
  });
});

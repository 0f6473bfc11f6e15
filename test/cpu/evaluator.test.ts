import fc from 'fast-check';
import {
  array,
  barrier,
  f32,
  inout,
  input,
  kernel,
  localIndex,
  make,
  output,
  u32,
  workgroupMemory,
  workgroupReduce,
} from 'isokernel';
import { describe, expect, test } from 'vitest';
import { loopOf } from '../../interpreters/cpu/compile/control/loops.js';
import { operationOf } from '../../interpreters/cpu/compile/arithmetic/operation.js';
import { programOf } from '../../interpreters/cpu/compile/program.js';
import { Registers } from '../../interpreters/cpu/machine/registers.js';
import { applyConstant } from '../../src/ir/meaning/constant.js';
import { dispatch, here, onWords, range, zeros } from './support.js';

describe('the meaning of operators', () => {
  const word = fc.oneof(
    fc.integer(),
    fc.integer({ min: -40, max: 40 }),
    fc.constantFrom(0x7f800000, 0x7fc00000, 0x3f800000, -(2 ** 31)),
  );

  test("each loop of its own gives its primitive's meaning", () => {
    const ops = 'add sub mul div rem fma and or xor shl shr min eq ne lt le select convert'.split(' ');
    const cases = ops.flatMap((op) =>
      ['f32', 'i32', 'u32'].flatMap((type) => {
        const result = op === 'convert' ? 'f32' : ['eq', 'ne', 'lt', 'le'].includes(op) ? 'bool' : type;
        const loop = loopOf(op, type, result);
        return loop === undefined ? [] : [{ loop, ...operationOf(op, type, result) }];
      }),
    );
    expect(cases.length).toBeGreaterThan(35);
    fc.assert(
      fc.property(word, word, word, (...bits) => {
        const heap = new Registers(0, Int32Array.of(...bits, 0), 1, false);
        for (const { loop, meaning, views } of cases) {
          loop(heap, 0, 1, 3, 0, 0, 1, 0, 2, 0);
          const [a, b, c, got] = views.map((view, slot) => heap.view(view)[slot]);
          if (!Object.is(got, meaning(a, b, c))) throw new Error(`${loop.name}(${a}, ${b}, ${c}) gave ${got}`);
        }
      }),
      { numRuns: 3000 },
    );
  });

  test('fma rounds once', async () => {
    const fma = (...args: number[]) =>
      applyConstant(
        'fma',
        [f32, f32, f32],
        f32,
        args.map((x) => [x]),
      )[0];
    // The product lies exactly between two f32, and an addend too small for a double decides.
    const root = 1 + 2 ** -12;
    expect([2 ** -80, 0, -(2 ** -80)].map((c) => fma(root, root, c))).toEqual([
      1 + 2 ** -11 + 2 ** -23,
      1 + 2 ** -11,
      1 + 2 ** -11,
    ]);
    const source = kernel({ workgroup: [3], bindings: { x: inout(array(f32)) } }, ({ x }) =>
      x.at(localIndex).update((addend) => make(f32, root).fma(root, addend)),
    );
    const addends = [2 ** -80, 0, -(2 ** -80)];
    expect((await dispatch(source, { x: addends })).buffers.x).toEqual(addends.map((c) => fma(root, root, c)));
  });

  test('the bit operators agree with strings of bits', () => {
    const bits = (x: number) => [...(x >>> 0).toString(2).padStart(32, '0')].reverse().join('');
    const number = (text: string) => parseInt([...text].reverse().join(''), 2);
    fc.assert(
      fc.property(word, word, fc.nat(40), fc.nat(40), fc.constantFrom('i32', 'u32'), (x, y, offset, count, type) => {
        const fit = (value: number) => (type === 'i32' ? value | 0 : value >>> 0);
        const apply = (op, ...args: number[]) =>
          applyConstant(
            op,
            [type, type, u32, u32],
            type,
            args.map((arg) => [arg]),
          )[0];
        const [text, start] = [bits(x), Math.min(offset, 32)];
        const field = text.slice(start, start + count);
        const sign = (of: string) => (type === 'i32' && of.endsWith('1') ? '1' : '0');
        expect(apply('extractBits', fit(x), offset, count)).toBe(fit(number(field.padEnd(32, sign(field)))));
        const inserted = text.slice(0, start) + bits(y).slice(0, field.length) + text.slice(start + field.length);
        expect(apply('insertBits', fit(x), fit(y), offset, count)).toBe(fit(number(inserted)));
        expect(apply('firstTrailingBit', fit(x))).toBe(fit(text.indexOf('1')));
        expect(apply('firstLeadingBit', fit(x))).toBe(fit(text.lastIndexOf(sign(text) === '1' ? '0' : '1')));
        expect(apply('countTrailingZeros', fit(x))).toBe(`${text}1`.indexOf('1'));
        expect(apply('countOneBits', fit(x))).toBe(text.replaceAll('0', '').length);
        expect(apply('reverseBits', fit(x))).toBe(fit(parseInt(text, 2)));
      }),
      { numRuns: 500 },
    );
  });

  test.each([
    ['pack4x8snorm', 'vec4<f32>', u32, [1, -1, 0.5, -7], [0x8140817f]],
    ['pack4x8unorm', 'vec4<f32>', u32, [1, 0, 0.5, 7], [0xff8000ff]],
    ['pack2x16snorm', 'vec2<f32>', u32, [-1, 0.5], [0x40008001]],
    ['pack2x16unorm', 'vec2<f32>', u32, [0.5, 2], [0xffff8000]],
    ['pack4xI8', 'vec4<i32>', u32, [-1, 257, 2, -128], [0x800201ff]],
    ['pack4xI8Clamp', 'vec4<i32>', u32, [-999, 257, 2, -1], [0xff027f80]],
    ['pack4xU8Clamp', 'vec4<u32>', u32, [999, 0, 2, 255], [0xff0200ff]],
    ['unpack4xI8', u32, 'vec4<i32>', [0x800201ff], [-1, 1, 2, -128]],
    ['bitcast', 'vec2<u32>', 'u64', [1, 0xffffffff], [0xffffffff00000001n]],
    ['bitcast', 'vec4<f16>', 'vec2<i32>', [1, -2, 0, 0.5], [0xc0003c00 | 0, 0x38000000]],
    ['convert', 'vec2<f32>', 'vec2<i32>', [1e20, -1e20], [2147483520, -2147483648]],
    ['convert', 'vec2<f32>', 'vec2<u32>', [1e20, -1], [4294967040, 0]],
  ])('%s of %s', (op, from, to, operand, expected) => {
    expect(applyConstant(op, [from], to, [operand])).toEqual(expected);
  });
});

test.each([4, 8, 16, 32, 64, 128])(
  'a two-stage reduction has the same sum with subgroups of %i',
  async (subgroupSize) => {
    const body = function* (out) {
      yield* out.at(localIndex).store(yield* workgroupReduce(localIndex, 'add'));
    };
    const { findings, buffers } = await onWords(256, body, { subgroupSize });
    expect([findings, buffers.out]).toEqual([[], Array(256).fill(32640)]);
  },
);

test('traffic and bank conflicts are counted by line', async () => {
  const lines = { stage: 0, column: 0 };
  const transpose = (pitch: number) =>
    kernel({ workgroup: [32], bindings: { x: input(array(f32)), y: output(array(f32)) } }, function* ({ x, y }) {
      const tile = yield* workgroupMemory(array(f32, 32 * pitch));
      yield* ((lines.stage = here()), tile.at(localIndex).store(x.at(localIndex)));
      yield* barrier();
      const value = yield* ((lines.column = here()), tile.at(localIndex.mul(pitch)).load());
      yield* y.at(localIndex).store(value.add(yield* tile.at(0).load()));
    });
  const trafficOf = async (pitch: number) => {
    const seen = [];
    await dispatch(
      transpose(pitch),
      { x: range(32), y: zeros(32) },
      { onTraffic: (traffic) => seen.push(...traffic.lines) },
    );
    return seen;
  };
  expect(await trafficOf(32)).toMatchObject([
    { at: { line: lines.stage }, globalRead: 128, workgroupWritten: 128, bankConflicts: 0 },
    { at: { line: lines.column }, workgroupRead: 128, bankConflicts: 31 },
    { globalWritten: 128, workgroupRead: 128, bankConflicts: 0 },
  ]);
  expect((await trafficOf(33)).map(({ bankConflicts }) => bankConflicts)).toEqual([0, 0, 0]);
});

test('100,000 statements run in a handful of registers', async () => {
  const source = kernel({ workgroup: [4], bindings: { out: output(array(u32)) } }, ({ out }) =>
    out.at(localIndex).store(range(50_000).reduce((value) => value.mul(3).add(1), localIndex)),
  );
  expect(programOf(source, 32).rows).toBeLessThan(8);
  const expected = range(4).map((start) => range(50_000).reduce((value) => (Math.imul(value, 3) + 1) >>> 0, start));
  expect((await dispatch(source, { out: zeros(4) })).buffers.out).toEqual(expected);
});

test.each([
  [{ subgroupSize: 24 }, /power of two from 4 to 128; got 24/],
  [{ seed: 0.5 }, /seed is a whole number/],
  [{ stepLimit: 0 }, /step limit/],
  [{ assume: ['no-zeros'] }, /no-zeroing and no-robustness; got no-zeros/],
])('the option %j is refused', async (options, message) => {
  await expect(onWords(1, function* () {}, options)).rejects.toMatchObject({ tag: 'invalid-argument', message });
});

test('it refuses what the device that it acts as would', async () => {
  const run = onWords(512, function* () {}, { abilities: { limits: { invocations: 256 } } });
  await expect(run).rejects.toMatchObject({ tag: 'refused', message: expect.stringContaining('256') });
});

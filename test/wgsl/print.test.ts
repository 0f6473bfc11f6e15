import {
  accumulator,
  array,
  atomic,
  barrier,
  breakOut,
  define,
  f16,
  f32,
  fn,
  fold,
  forRange,
  fragment,
  globalId,
  i32,
  inout,
  input,
  kernel,
  loadFragment,
  localIndex,
  loop,
  make,
  multiplyFragments,
  output,
  returnEarly,
  storeFragment,
  struct,
  subgroup,
  table,
  u32,
  uniform,
  variable,
  vec,
  when,
  whileLoop,
  workgroupMemory,
  staged,
  tileMethod,
  workgroupTile,
} from 'isokernel';
import { printWgsl } from 'isokernel/wgsl';
import { afterAll, describe, expect, test } from 'vitest';
import { describeDevice, requestDevice } from '../../interpreters/webgpu/device.js';
import { signatures, resultType } from '../../src/ir/operations/operators.js';
import { rewrite } from '../../src/passes/rewrite.js';
import { fullTextOf } from '../../interpreters/wgsl/on-demand/all-rules.js';
import { dimensionsOf, numericTypes } from '../../src/types/inspect.js';
import { dawnAdapter } from '../webgpu/support.js';

const device = await requestDevice(await dawnAdapter());
const { abilities } = describeDevice(device, { has: () => true });
afterAll(() => device.destroy());

async function compiled(code) {
  device.pushErrorScope('validation');
  device.createShaderModule({ code });
  expect((await device.popErrorScope())?.message).toBeUndefined();
  return code;
}

async function printed(source, options) {
  const text = printWgsl(source, options);
  if (text._tag === 'Left') throw text.left;
  return compiled(text.right);
}

const writing = (type, body) =>
  kernel({ workgroup: [64], bindings: { out: output(array(type)) } }, ({ out }) => body(out.at(localIndex), out));

describe('the text reads as if written by hand', () => {
  test('saxpy', async () => {
    const bindings = { a: uniform(f32), x: input(array(f32)), y: inout(array(f32)) };
    const saxpy = kernel({ workgroup: [256], bindings }, ({ a, x, y }) =>
      when(
        globalId.x.lt(y.length),
        y.at(globalId.x).update((old) => old.add(a.mul(x.at(globalId.x)))),
      ),
    );
    expect(await printed(saxpy)).toBe(`@group(0) @binding(0) var<uniform> a: f32;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) global_id: vec3u) {
  if (global_id.x < arrayLength(&y)) {
    y[global_id.x] += a * x[global_id.x];
  }
}
`);
  });

  test('while, else if, swizzles and labels', async () => {
    const text = await printed(
      writing(vec(2, u32), function* (out) {
        const count = yield* variable(u32, { label: 'count' });
        const isBelow = function* () {
          return (yield* count.load()).lt(localIndex);
        };
        yield* whileLoop(
          isBelow,
          count.update((old) => old.add(3)),
        );
        const total = yield* count.load();
        yield* when(total.eq(3), out.store(globalId.swizzle('zx')), when(total.gt(9), out.store(1), out.store(2)));
      }),
    );
    for (const line of [
      'while (count < local_index) {',
      'count += 3u;',
      '= global_id.zx;',
      '} else if (count > 9u) {',
      '= vec2u(1u);',
    ])
      expect(text).toContain(line);
  });

  test('a prefetch stays ahead of the work that hides it', async () => {
    const bindings = { x: input(array(f32)), y: output(array(f32)) };
    const text = await printed(
      kernel({ workgroup: [64], bindings }, function* ({ x, y }) {
        const [tile, next] = [yield* workgroupMemory(array(f32, 64)), yield* define(x.at(localIndex))];
        yield* y.at(localIndex).store(yield* tile.at(localIndex.xor(1)).load());
        yield* barrier();
        yield* tile.at(localIndex).store(next);
      }),
    );
    expect(text).toMatch(/= x\[local_index\];[^]* y\[local_index\] =[^]*workgroupBarrier/);
  });
});

describe('size and depth', () => {
  test('an expression doubled 60 times is linear', async () => {
    const doubled = (times) =>
      writing(u32, (out) => out.store(Array.from({ length: times }).reduce((x) => x.mul(x), localIndex)));
    expect((await printed(doubled(60))).length).toBeLessThan(2.2 * (await printed(doubled(30))).length);
  });

  test('a chain of 5000 operations nests within what WGSL allows', async () => {
    const chain = Array.from({ length: 2500 }).reduce((x) => x.neg().sin(), localIndex.to(f32));
    expect((await printed(writing(f32, (out) => out.store(chain)))).match(/sin\(/g)).toHaveLength(2500);
  });

  test('the deepest nesting that the checker accepts compiles, lowerings included', async () => {
    const bindings = { sums: inout(array(atomic(f32)), { count: 2 }) };
    const wrappers = [
      (body, i) => when(localIndex.ne(i), body),
      (body) => forRange(localIndex, () => body),
      (body) =>
        loop(function* () {
          yield* body;
          yield* breakOut();
        }),
    ];
    for (const wrap of wrappers) {
      const nested = (depth) =>
        kernel({ workgroup: [64], bindings }, ({ sums }) =>
          Array.from({ length: depth }).reduce((body, _, i) => wrap(body, i), sums.at(localIndex).at(0).atomicAdd(1)),
        );
      let depth = 70;
      while (printWgsl(nested(depth))._tag === 'Left') depth--;
      expect(depth).toBeGreaterThan(40);
      await printed(nested(depth));
    }
  });
});

describe('what WGSL would refuse', () => {
  test('every operator compiles on awkward constants, alone or beside a run-time operand', async () => {
    const awkward = {
      bool: [0, 1],
      i32: [-(2 ** 31), -1, 0, 200],
      u32: [0xffffffff, 0, 40],
      f32: [3.4028234663852886e38, -2, 0],
      f16: [65504, -2, 0],
    };
    const types = numericTypes().filter(
      (type) =>
        /^(.32|f16|bool|vec[34]<.32>|vec2<f..>|mat2x2<f32>)$/.test(type) && (abilities.f16 || !type.includes('f16')),
    );
    const overloads = (op) => {
      const found = [];
      const grow = (args) => {
        for (const target of ['convert', 'bitcast'].includes(op) ? types : [undefined])
          if (resultType(op, args, target) !== undefined) found.push([args, target]);
        if (args.length < 4)
          for (const type of args.length < 2 ? types : new Set([args[0], 'u32', 'f32', 'bool'])) grow([...args, type]);
      };
      grow([]);
      return found;
    };
    for (const op of Object.keys(signatures).filter((name) => name !== 'construct')) {
      const found = overloads(op);
      expect(found.length, op).toBeGreaterThan(0);
      const enter = (emit) => {
        for (const [args, target] of found.filter((_, i) => found.length < 12 || i % 3 === 0))
          for (let turn = 0; turn < 8; turn++) {
            const operands = args.map((type, position) => {
              if (position === 0 && turn >= 4) return emit.load(emit.variable(type));
              const { scalar, rows, columns } = dimensionsOf(type);
              const value = emit.constant(
                scalar,
                awkward[scalar][(turn + position * (turn >> 1)) % awkward[scalar].length],
              );
              const column = rows === 1 ? value : emit.construct(`vec${rows}<${scalar}>`, [value]);
              return columns === 1 ? column : emit.construct(type, [column, column]);
            });
            const type = resultType(op, args, target);
            emit.variable(type, emit.value({ kind: 'apply', op, type, args: operands }));
          }
      };
      // Unoptimised, so that the printer meets the constants itself.
      await compiled(
        fullTextOf(
          rewrite(
            kernel({ workgroup: [1], bindings: {} }, function* () {}),
            () => undefined,
            { enter },
          ),
        ),
      );
    }
  });

  test('constant indices out of bounds, constant lanes, and tables of infinities', async () => {
    const source = writing(f32, function* (out, all) {
      const local = yield* variable(array(f32, 2));
      const shuffled = yield* subgroup.shuffleXor(table(f32, [NaN, 1]).at(localIndex), make(u32, 100).add(100));
      yield* local.at(make(u32, 1).add(1)).store(shuffled);
      yield* out.store((yield* all.at(make(i32, 1).sub(2)).load()).add(yield* local.at(localIndex).load()));
    });
    expect(await printed(source)).toContain('f32_from_bits(0x7fc00000u)');
  });

  test('a loop whose only way out is folded away, and code that cannot be reached', async () => {
    const text = await printed(
      writing(u32, function* (out) {
        yield* when(localIndex.eq(0), loop(when(make('bool', false), breakOut(), out.store(1))));
        yield* when(localIndex.eq(1), returnEarly(), returnEarly());
        yield* out.store(12345);
      }),
    );
    expect(text).not.toContain('12345');
  });

  test('any label or member name', async () => {
    const labels = [
      '',
      '_',
      '__a',
      '9',
      'let',
      'array',
      'vec3f',
      'u32',
      'select',
      'workgroupBarrier',
      'read_write',
      'v1',
      'v',
      'i',
      'global_id',
      'tanh_f32',
      'a b',
      'a_b',
      'Self',
      'non_coherent',
    ];
    const record = struct(Object.fromEntries(labels.map((label) => [label, f32])), { label: 'f32' });
    await printed(
      writing(record, function* (out) {
        for (const label of labels) {
          const named = fn({ label, parameters: [f32], result: f32 }, (x) => x.tanh());
          const value = yield* define(named(globalId.x.to(f32)), { label });
          yield* out.field(label).store(yield* fold({ to: 2, label }, value, (sum) => sum.add(value), { label }));
        }
      }),
    );
  });

  test('a kernel that the checker refuses is an error, and so is one over the limits', () => {
    const divergent = writing(u32, function* (out) {
      yield* when(localIndex.lt(4), barrier());
      yield* out.store(1);
    });
    expect(printWgsl(divergent).left).toMatchObject({ tag: 'refused', findings: [{ kind: 'divergence' }] });
    const small = { ...abilities, limits: { ...abilities.limits, invocations: 32 } };
    expect(
      printWgsl(
        writing(u32, (out) => out.store(1)),
        { abilities: small },
      ).left.message,
    ).toContain('invocations');
  });
});

describe('fast forms', () => {
  const copying = (body) =>
    kernel({ workgroup: [64], bindings: { x: input(array(f32)), y: output(array(f32)) } }, ({ x, y }) =>
      body(x, y, localIndex.mul(4)),
    );

  test('wide accesses are vector accesses unless the tail or a neighbour could tell', async () => {
    expect((await printed(copying((x, y, i) => y.wide(i, 4).store(x.wide(i, 4))))).match(/array<vec4f>/g)).toHaveLength(
      2,
    );
    const mixed = copying(function* (x, y, i) {
      yield* y.wide(i, 4).store(x.wide(i, 4));
      yield* y.at(i.add(256)).store(x.length.to(f32));
    });
    expect(await printed(mixed)).not.toContain('array<vec4f>');
  });

  test("sums pass through a tile's memory, unless the tile is used again", () => {
    const matrices = [{ input: f16, result: f32, m: 16, n: 16, k: 16 }];
    const device = { ...abilities, f16: true, software: false, subgroupSize: { min: 32, max: 32 }, matrices };
    const method = tileMethod(device, f16);
    const arraysWith = (again, byRuns = false) => {
      const bindings = { a: input(array(f16)), words: input(array(u32)), c: output(array(f32)) };
      const square = kernel({ workgroup: [32], bindings }, function* ({ a, words, c }) {
        const [sides, corner] = [
          { rows: 32, columns: 32 },
          { row: 0, column: 0 },
        ];
        let tile = yield* workgroupTile(method, sides);
        if (byRuns) {
          const halves = words.wide(localIndex.mul(2), 2).bitcast(vec(4, f16));
          yield* tile.storeRun({ row: localIndex, column: 0 }, halves, halves);
          yield* barrier();
        } else tile = yield* staged(tile, { data: a, stride: 32, ...sides }, corner);
        const sums = yield* accumulator(method, sides);
        let block = yield* sums.block(yield* sums.multiply(tile, tile));
        if (again) block = block.add(yield* sums.block(yield* sums.multiply(tile, tile.transposed)));
        yield* sums.store({ data: c, stride: 32, ...sides }, corner, block);
      });
      return printWgsl(square, { abilities: device }).right.match(/(?<=var<workgroup> \w+: array<)\w+/g);
    };
    expect(arraysWith(false)).toEqual(['vec4u']);
    expect(arraysWith(false, true)).toEqual(['vec4u']);
    expect(arraysWith(true)).toEqual(['vec4h', 'vec4f']);
  });

  test('the limit on workgroup memory counts such sums once, and a tile of halves is packed to make room for them', () => {
    const matrices = [{ input: f16, result: f32, m: 16, n: 16, k: 16 }];
    const device = { ...abilities, f16: true, software: false, subgroupSize: { min: 32, max: 32 }, matrices };
    const [method, sides] = [tileMethod(device, f16), { rows: 32, columns: 32 }];
    const bindings = { a: input(array(f16)), c: output(array(f32)) };
    const square = kernel({ workgroup: [32], bindings }, function* ({ a, c }) {
      const tile = yield* workgroupTile(method, sides);
      yield* tile.storeRun({ row: localIndex, column: 0 }, a.wide(0, 4), a.wide(4, 4));
      yield* barrier();
      const sums = yield* accumulator(method, sides);
      const block = yield* sums.block(yield* sums.multiply(tile, tile));
      yield* sums.store({ data: c, stride: 32, ...sides }, { row: 0, column: 0 }, block);
    });
    const within = (workgroupMemory) =>
      printWgsl(square, { abilities: { ...device, limits: { ...device.limits, workgroupMemory } } });
    const arraysOf = ({ right }) => right.match(/(?<=var<workgroup> \w+: array<)\w+/g);
    expect(arraysOf(within(2560 + 1024))).toEqual(['vec4h', 'vec4f']);
    expect(arraysOf(within(2560))).toEqual(['vec2u']);
    expect(within(2544).left.message).toMatch(/needs 2560 bytes of workgroup memory/);
  });

  test("fragments use the device's shape, as they are or as tiles, and otherwise loops", async () => {
    const product = (side, stride = side) =>
      kernel({ workgroup: [128], bindings: { a: input(array(f16)), c: output(array(f32)) } }, function* ({ a, c }) {
        const left = yield* loadFragment(fragment('left', f16, side, side), a, { stride });
        const right = yield* loadFragment(fragment('right', f16, side, side), a, { stride: side });
        yield* storeFragment(c, yield* multiplyFragments(left, right, make(fragment('result', f32, side, side))), {
          stride: side,
        });
      });
    const eights = { ...abilities, f16: true, matrices: [{ input: f16, result: f32, m: 8, n: 8, k: 8 }] };
    const products = (...sizes) =>
      printWgsl(product(...sizes), { abilities: eights }).right.match(/MultiplyAccumulate/g)?.length;
    expect([products(8), products(16), products(12), products(8, 12)]).toEqual([1, 8, undefined, undefined]);
  });
});

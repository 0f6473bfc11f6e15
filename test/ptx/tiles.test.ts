import {
  array,
  barrier,
  commitCopies,
  copyAsync,
  f16,
  f32,
  forRange,
  fragment,
  input,
  kernel,
  loadFragment,
  localIndex,
  make,
  multiplyFragments,
  output,
  storeFragment,
  u32,
  uniform,
  waitCopies,
  workgroupMemory,
} from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryCard, range } from './cards.js';

const orders = ['row-major', 'column-major'];
const small = (count: number, seed: number) => range(count).map((at) => ((at * at + seed * at) % 11) - 5);

function product([m, n, k], sums, staged: boolean, order: string, stride) {
  const bindings = {
    pitch: uniform(u32),
    a: input(array(f16)),
    b: input(array(f16)),
    c: input(array(sums)),
    out: output(array(sums)),
  };
  return kernel({ workgroup: [32], bindings }, function* ({ pitch, a, b, c, out }) {
    const layout = { stride: stride ?? pitch, order };
    function* loaded(type, from) {
      if (!staged) return yield* loadFragment(type, from.offset(8), layout);
      const tile = yield* workgroupMemory(array(type.element, 1024));
      yield* forRange(32, (pass) => tile.at(pass.mul(32).add(localIndex)).store(from.at(pass.mul(32).add(localIndex))));
      yield* barrier();
      return yield* loadFragment(type, tile.offset(8), layout);
    }
    const [left, right] = [
      yield* loaded(fragment('left', f16, m, k), a),
      yield* loaded(fragment('right', f16, k, n), b),
    ];
    const result = fragment('result', sums, m, n);
    yield* storeFragment(out, yield* multiplyFragments(left, right, yield* loaded(result, c)), layout);
    yield* storeFragment(out.offset(1024), yield* multiplyFragments(left, right, make(result, 3)), layout);
  });
}

onEveryCard(({ agrees, compute }) => {
  const values = { pitch: 17, a: small(1024, 1), b: small(1024, 2), c: small(1024, 3), out: 2048 };

  test.for(
    [
      [16, 16, 16],
      [16, 8, 16],
      [16, 8, 8],
    ].flatMap((shape) => [f32, f16].map((sums) => ({ shape, sums }))),
  )('multiplies fragments of $shape into $sums, in either order and at any stride', async ({ shape, sums }) => {
    for (const order of orders)
      for (const [staged, stride] of [
        [true, 24],
        [true, undefined],
        [false, 18],
      ])
        await agrees(product(shape, sums, staged, order, stride), values);
  });

  test('multiplies fragments in shapes that the tensor cores lack', async () => {
    await agrees(product([32, 24, 8], f32, true, 'row-major', 24), values);
    await agrees(product([8, 8, 8], f32, false, 'column-major', undefined), values);
  });

  test.for([
    { type: f32, count: 4 },
    { type: f32, count: 6 },
    { type: u32, count: 1 },
    { type: f16, count: 16 },
    { type: f16, count: 3 },
  ])('copies $count of $type from any index, and fills with zeros past the valid length', async ({ type, count }) => {
    for (const step of [16, 5]) {
      const source = kernel(
        { workgroup: [32], bindings: { from: input(array(type)), out: output(array(type)) } },
        function* ({ from, out }) {
          const tile = yield* workgroupMemory(array(type, 32 * count), { uninitialized: true });
          const options = { count, valid: localIndex.rem(count + 3), cache: step === 5 ? 'all' : 'global' };
          yield* copyAsync(tile.offset(localIndex.mul(count)), from.offset(localIndex.mul(step)), options);
          yield* commitCopies();
          yield* waitCopies();
          yield* barrier();
          yield* forRange(count, function* (pass) {
            const at = pass.mul(32).add(localIndex);
            yield* out.at(at).store(yield* tile.at(at).load());
          });
        },
      );
      await agrees(source, { from: range(600), out: 32 * count });
    }
  });

  test('has zeroed workgroup memory past 48 KiB', async () => {
    const length = 15000;
    const source = kernel({ workgroup: [96], bindings: { out: output(array(u32)) } }, function* ({ out }) {
      const tile = yield* workgroupMemory(array(u32, length));
      yield* tile.at(localIndex.mul(2).add(length - 192)).store(localIndex);
      yield* barrier();
      yield* out.at(localIndex).store(yield* tile.at(localIndex.add(length - 96)).load());
    });
    expect((await compute(source, { out: 96 })).out).toEqual(range(96).map((at) => (at % 2 === 0 ? 48 + at / 2 : 0)));
  });
});

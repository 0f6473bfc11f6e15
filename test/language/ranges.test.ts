import { array, fold, i32, input, kernel, make, output, u32 } from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryBackend } from './harness.js';

const [least, most, top] = [-(2 ** 31), 2 ** 31 - 1, 2 ** 32 - 1];

/** How many indices a range has, and a hash of them in order. */
function expected([from, to, step]: number[]): number[] {
  let [count, hash] = [0, 0];
  for (let index = from; step > 0 ? index < to : index > to; index += step)
    [count, hash] = [count + 1, (Math.imul(hash, 31) + index) >>> 0];
  return [count, hash];
}

// prettier-ignore
const ranges = {
  [i32]: [[3, 0, -1], [3, -4, -2], [0, 0, -1], [0, 5, -1], [5, 0, 2], [-3, 4, 3], [least + 3, least, -2], [most - 3, most, 2],
    [most, least, least], [least, most, most]],
  [u32]: [[3, 0, -1], [5, 0, -2], [5, -1, -1], [4, -1, -2], [0, -1, -3], [0, 0, -1], [2, 7, -1], [top, top - 5, -2],
    [top, 0, -most], [top - 5, top, 4]],
};

onEveryBackend(({ compute }) => {
  test.each([i32, u32])('%s ranges go down, and stop at the ends of the type', async (type) => {
    const all = ranges[type];
    const bindings = { given: input(array(type)), out: output(array(u32)) };
    const source = kernel({ workgroup: [1], bindings }, function* ({ given, out }) {
      let place = 0;
      for (const [row, [from, to, step]] of all.entries()) {
        const known = { from: make(type, from), to, step };
        const late = (part: number) => given.at(3 * row + part);
        const unknown = type === i32 ? { from: late(0), to: late(1), step: late(2) } : { ...known, from: late(0) };
        for (const range of [known, unknown]) {
          const totals = yield* fold(range, [make(u32, 0), make(u32, 0)], ([count, hash], index) => [
            count.add(1),
            hash.mul(31).add(index.bitcast(u32)),
          ]);
          for (const total of totals) yield* out.at(place++).store(total);
        }
      }
    });
    const given = all.flat().map((value) => (type === u32 ? value >>> 0 : value));
    const { out } = await compute(source, { given, out: 4 * all.length });
    expect(out).toEqual(all.flatMap((range) => [...expected(range), ...expected(range)]));
  });

  test('counting down from n - 1 gives no passes where n is 0', async () => {
    const bindings = { n: input(array(u32)), out: output(array(u32)) };
    const source = kernel({ workgroup: [1], bindings }, function* ({ n, out }) {
      const range = { from: n.at(0).sub(1), to: -1, step: -2 };
      yield* out.at(0).store(yield* fold(range, make(u32, 7), (count) => count.add(1)));
    });
    expect((await compute(source, { n: [0], out: 1 })).out).toEqual([7]);
  });
});

import { array, barrier, input, kernel, localIndex, output, u32, unroll, workgroupMemory } from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryCard, range } from './cards.js';

const words = range(256).map((i) => (i === 0 ? 2 ** 32 - 1 : Math.imul(i, 0x9e3779b9) >>> 0));
const bindings = { from: input(array(u32)), out: output(array(u32)) };
const weighed = (word: number, weights: number): number =>
  [0, 8, 16, 24].reduce((sum, bit) => sum + ((word >>> bit) & 255) * ((weights >>> bit) & 255), 0);

onEveryCard(({ compute }) => {
  test('a sum of bytes with constant weights may be scaled and added to, whether or not the weights can take the factor', async () => {
    const cases = [1, 0x01000000, 0x3f000102, 0x00400000, 0xffffffff].flatMap((weights) =>
      [1, 3, 4, 255, 256, 2 ** 32 - 1].map((factor) => [weights, factor] as const),
    );
    const source = kernel({ workgroup: [256], bindings }, ({ from, out }) =>
      unroll(cases.length, (i) => {
        const [weights, factor] = cases[i]!;
        const sum = from.at(localIndex).dot4U8Packed(weights).mul(factor);
        return out.at(localIndex.mul(cases.length).add(i)).store(localIndex.add(7).add(sum));
      }),
    );
    const out = words.flatMap((word, i) =>
      cases.map(([weights, factor]) => (i + 7 + Math.imul(weighed(word, weights), factor)) >>> 0),
    );
    expect(await compute(source, { from: words, out: out.length }, { workgroups: 1 })).toEqual({ out });
  });

  test('each byte of a word can index a table in workgroup memory', async () => {
    const source = kernel({ workgroup: [256], bindings }, function* ({ from, out }) {
      const squares = yield* workgroupMemory(array(u32, 256));
      yield* squares.at(localIndex).store(localIndex.mul(localIndex));
      yield* barrier();
      yield* unroll(4, function* (i) {
        const square = yield* squares.at(from.at(localIndex).dot4U8Packed(256 ** i)).load();
        yield* out.at(localIndex.mul(4).add(i)).store(square);
      });
    });
    const out = words.flatMap((word) => range(4).map((i) => weighed(word, 256 ** i) ** 2));
    expect(await compute(source, { from: words, out: out.length }, { workgroups: 1 })).toEqual({ out });
  });
});

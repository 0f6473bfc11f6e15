import fc from 'fast-check';
import { array, f16, f32, input, kernel, localIndex, output, u32, u64, uniform, variable } from 'isokernel';
import { expect, test } from 'vitest';
import { isArray, isHostShareable, isStruct, numericTypes, partCount, partType } from '../../src/types/inspect.js';
import { layoutOf, roundUp } from '../../src/types/layout.js';
import { onNvidia } from '../support/backends.js';
import { onEveryBackend, range } from './harness.js';

const padding = fc.constantFrom(0, 0, 0, 1, 2);

/** Fixed-size types that a buffer can hold, some with explicit strides, sizes and alignments. */
const { type: hostShareable } = fc.letrec((tie) => ({
  type: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(f16, f32, u64, ...numericTypes().filter(isHostShareable)),
    tie('array'),
    tie('struct'),
  ),
  array: fc.tuple(tie('type'), fc.integer({ min: 1, max: 3 }), padding).map(([element, length, extra]) => {
    const { size, align } = layoutOf(element);
    return { ...array(element, length), ...(extra > 0 && { stride: roundUp(size, align) + extra * align }) };
  }),
  struct: fc.array(fc.tuple(tie('type'), padding, padding), { minLength: 1, maxLength: 4 }).map((members) => ({
    kind: 'struct',
    fields: members.map(([type, looser, longer], i) => ({
      name: `member${i}`,
      type,
      ...(looser > 0 && { align: layoutOf(type).align << looser }),
      ...(longer > 0 && { size: layoutOf(type).size + 4 * longer }),
    })),
  })),
}));

/** A host value whose scalars count up. */
function counting(type, next) {
  if (isStruct(type)) return Object.fromEntries(type.fields.map((field) => [field.name, counting(field.type, next)]));
  if (partCount(type) > 0) return range(partCount(type)).map(() => counting(partType(type), next));
  return type === u64 ? (BigInt(next()) << 32n) + 1n : next();
}

/** Its scalars in the same order, each read by a path of its own. `zero` makes array indices run-time values. */
function scalarsOf(value, zero) {
  if (isStruct(value.type)) return value.type.fields.flatMap(({ name }) => scalarsOf(value.field(name), zero));
  const parts = range(partCount(value.type)).map((i) => value.at(isArray(value.type) ? zero.add(i) : i));
  return parts.length > 0
    ? parts.flatMap((part) => scalarsOf(part, zero))
    : [(value.type === u64 ? value.shr(32) : value).to(u32)];
}

onEveryBackend(({ compute }) => {
  test.each([
    ['storage', input],
    ['uniform', uniform],
  ])('the device reads and writes a random type in %s where the host packs it', (_, declare) =>
    fc.assert(
      fc.asyncProperty(
        hostShareable.filter((type) => typeof type === 'object' && layoutOf(type).size < 600),
        async (type) => {
          let count = 0;
          const value = counting(type, () => ++count);
          const source = declare(type);
          const bindings = { source, scalars: output(array(u32)), copies: output(array(source.type)) };
          const unpack = kernel({ workgroup: [1], bindings }, function* ({ source, scalars, copies }) {
            for (const [i, scalar] of scalarsOf(source, localIndex).entries()) yield* scalars.at(i).store(scalar);
            yield* copies.at(1).store(yield* (yield* variable(source)).load());
          });
          const { scalars, copies } = await compute(unpack, { source: value, scalars: count, copies: 2 });
          expect(scalars).toEqual(range(count).map((i) => i + 1));
          expect(copies[1]).toEqual(value);
        },
      ),
      { numRuns: Number(process.env['ISOKERNEL_RUNS'] ?? (onNvidia ? 20 : 10)) },
    ),
  );
});

import { array, portableLimits, std140, struct, type Kernel, type Type } from 'isokernel';
import { expect, test } from 'vitest';
import { fullTextOf } from '../../interpreters/wgsl/on-demand/all-rules.js';
import { needsPasses, type Target } from '../../interpreters/wgsl/legal.js';
import { isPlain } from '../../interpreters/wgsl/plain.js';
import { rareTextOf } from '../../interpreters/wgsl/on-demand/rare-rules.js';
import { textOf } from '../../interpreters/wgsl/text.js';
import { builtinTypes } from '../../src/ir/operations/effects.js';
import { type Operator, resultType, signatures } from '../../src/ir/operations/operators.js';
import { numericTypes } from '../../src/types/inspect.js';
import { build } from '../ir/build.js';

const poorest: Target = {
  abilities: {
    limits: portableLimits,
    f16: false,
    matrices: [],
    missingExtensions: ['subgroup_id', 'packed_4x8_integer_dot_product'],
  },
};

/** Holds each kernel that needs no pass to the whole printer's text, and counts the plain ones. */
function plainAmong(kernels: readonly Kernel[]): number {
  for (const kernel of kernels) if (!needsPasses(kernel, poorest)) expect(rareTextOf(kernel)).toBe(fullTextOf(kernel));
  const plain = kernels.filter(isPlain);
  for (const kernel of plain) {
    expect(textOf(kernel)).toBe(fullTextOf(kernel));
    expect(needsPasses(kernel, poorest), textOf(kernel)).toBe(false);
  }
  return plain.length;
}

test('a plain kernel gets the same text from the rules of a simple page, whatever its operators', () => {
  const types = numericTypes().filter((type) => /^([^<]+|vec[24].*|mat2x2.*)$/.test(type));
  const kernels = (Object.keys(signatures) as Operator[]).flatMap((op) =>
    types.flatMap((type) =>
      [1, 2, 3].flatMap((arity) => {
        const operands = Array<Type>(arity).fill(type);
        const result = resultType(op, operands);
        if (result === undefined) return [];
        return build((emit) => {
          const args = operands.map((each) => emit.load(emit.variable(each)));
          emit.variable(result, emit.value({ kind: 'apply', op, type: result, args }));
        });
      }),
    ),
  );
  expect(plainAmong(kernels)).toBeGreaterThan(300);
});

test('and whatever its literals, builtins and types', () => {
  const literals = [1.5, 0, -0, Infinity, NaN].map((value) =>
    build((emit) => emit.variable('f32', emit.constant('f32', value))),
  );
  expect(plainAmong(literals)).toBe(2);
  const builtins = Object.entries(builtinTypes).map(([name, type]) =>
    build((emit) =>
      emit.variable(type, emit.value({ kind: 'builtin', name: name as keyof typeof builtinTypes, type })),
    ),
  );
  expect(plainAmong(builtins)).toBe(5);
  const types: Type[] = [array('f32', 2), std140(array('f32', 2)), array('f16', 2), array('u64', 2)];
  types.push(struct({ a: 'f32', b: 'vec3<f32>', c: 'u32' }), std140(struct({ a: 'f32', b: struct({ c: 'f32' }) })));
  expect(plainAmong(types.map((type) => build((emit) => emit.variable(type))))).toBe(2);
});

/** Pieces that the lowerings share. */
import { remembered } from '../../ir/cached.js';
import type { Kernel } from '../../ir/kernel.js';
import type { Operator } from '../../ir/operations/operators.js';
import type { Id, Place, Statement, Step } from '../../ir/statement.js';
import { mapBlocks } from '../../ir/traversal/map.js';
import { walkKernel } from '../../ir/traversal/walk.js';
import { isArray, isStruct, numericOf } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';
import type { Emitter } from '../emitter.js';
import { rangesOf, type Ranges } from '../ranges.js';
import { rewrite } from '../rewrite.js';
import { someStatement } from './search.js';

/**
 * Replaces the types inside arrays and structs. With `repack`, those that change lose their explicit strides, sizes and
 * alignments, which a larger replacement might not fit.
 */
export function typeMapper(leaf: (type: Type) => Type, repack = false): (type: Type) => Type {
  const known = new Map<Type, Type>();
  const compute = (type: Type): Type => {
    if (isArray(type)) {
      const element = map(type.element);
      return element === type.element ? type : { ...type, element, ...(repack && { stride: undefined }) };
    }
    if (!isStruct(type)) return leaf(type);
    if (type.fields.every((field) => map(field.type) === field.type)) return type;
    const fields = type.fields.map((field) => ({ ...(!repack && field), name: field.name, type: map(field.type) }));
    return { ...type, fields };
  };
  const map = (type: Type): Type => remembered(known, type, () => compute(type));
  return map;
}

/** The kernel with every declared type mapped. It is ill typed until a rewrite has mended the operations on them. */
export function mapTypes(kernel: Kernel, map: (type: Type) => Type): Kernel {
  const typed = <A extends object>(item: A): A =>
    'type' in item && item.type !== undefined ? { ...item, type: map(item.type as Type) } : item;
  const body = (statements: readonly Statement[]): Statement[] =>
    statements.map((statement) => mapBlocks(typed(statement), body));
  return {
    ...kernel,
    globals: kernel.globals.map(typed),
    functions: kernel.functions.map((definition) => ({
      ...definition,
      parameters: definition.parameters.map(typed),
      result: definition.result === undefined ? undefined : map(definition.result),
      body: body(definition.body),
    })),
    body: body(kernel.body),
  };
}

/** The statements that pass the test, at any depth, in the order of `walkKernel`. */
export function statementsWhere<S extends Statement>(kernel: Kernel, test: (each: Statement) => each is S): S[] {
  const found: S[] = [];
  walkKernel(kernel, (statement) => test(statement) && found.push(statement));
  return found;
}

/** Rewrites the statements that pass the test. A kernel that has none is given back itself. */
export const lowerEach = <B, S extends Statement>(
  kernel: Kernel<B>,
  test: (statement: Statement) => statement is S,
  rule: (statement: S, emit: Emitter) => Id | null,
): Kernel<B> =>
  someStatement(kernel, test) ? rewrite(kernel, (each, emit) => (test(each) ? rule(each, emit) : undefined)) : kernel;

/** `op(value, constant)` in u32. */
export const withU32 = (emit: Emitter, op: Operator, value: Id, constant: number): Id =>
  emit.apply(op, value, emit.u32(constant));

/** A constant vector of u32. */
export function vectorOf(emit: Emitter, ...words: number[]): Id {
  const components = words.map((word) => emit.u32(word));
  return emit.construct(numericOf('u32', words.length), components);
}

export const sum = (emit: Emitter, ...terms: Id[]): Id => terms.reduce((total, term) => emit.apply('add', total, term));

/** `value / unit % count * scale` in u32. */
export const digit = (emit: Emitter, value: Id, unit: number, count: number, scale = 1): Id =>
  withU32(emit, 'mul', withU32(emit, 'rem', withU32(emit, 'div', value, unit), count), scale);

/** The u32 that a step stands for. A negative index becomes one that is out of bounds still. */
export const indexOfStep = (emit: Emitter, step: Step): Id =>
  'member' in step ? emit.u32(step.member) : emit.bitcast('u32', step.index);

export const into = ({ root, path }: Place, ...steps: Step[]): Place => ({ root, path: [...path, ...steps] });

export const parentOf = ({ root, path }: Place): Place => ({ root, path: path.slice(0, -1) });

/** The array that a place's last step goes into, and that step as a u32. */
export const splitPlace = (emit: Emitter, place: Place): [Place, Id] => [
  parentOf(place),
  indexOfStep(emit, place.path.at(-1) as Step),
];

/** The element `offset` after the one at `index`. */
export const elementAt = (emit: Emitter, array: Place, index: Id, offset: number): Place =>
  into(array, { index: offset === 0 ? index : withU32(emit, 'add', index, offset) });

/** Tells whether an integer of the kernel is provably a multiple of a power of two. The analysis runs on first use. */
export function multiplesIn(kernel: Kernel): (id: Id, of: number) => boolean {
  let ranges: Ranges | undefined;
  return (id, of) => ((ranges ??= rangesOf(kernel)).of(id)?.multiple ?? 1) % of === 0;
}

/** Replaces the u32 in an atomic with `change` of it, and answers with what was there. */
export function updateAtomically(emit: Emitter, place: Place, change: (old: Id) => Id): Id {
  const seen = emit.variable('u32', emit.value({ kind: 'atomic', type: 'u32', op: 'load', place, args: [] }), 'seen');
  emit.loop(() => {
    const expected = emit.load(seen);
    const args = [expected, change(expected)];
    const found = emit.value({ kind: 'atomic', type: 'u32', op: 'compareExchange', place, args });
    emit.if(emit.apply('eq', found, expected), () => emit.effect({ kind: 'break' }));
    emit.store(seen, found);
  });
  return emit.load(seen);
}

/**
 * For a device without f16: values are f32, rounded to the nearest f16 after every operation that can leave the f16s.
 * Buffers keep their layout; see packed.ts.
 */
import type { FunctionDefinition, Kernel } from '../../../ir/kernel.js';
import type { Apply, Id } from '../../../ir/statement.js';
import { symbolsOf } from '../../../ir/symbols.js';
import { isMatrix, partCount, scalarIn, withScalar } from '../../../types/inspect.js';
import { layoutOf, roundUp } from '../../../types/layout.js';
import type { Numeric, Scalar, Type } from '../../../types/type.js';
import type { Emitter } from '../../emitter.js';
import { remembered } from '../../remembered.js';
import { rewrite } from '../../rewrite.js';
import { lowerPackedBuffers } from './packed.js';
import { mentions, someStatement } from '../search.js';
import { mapTypes, range, typeMapper } from '../toolkit.js';

const isHalf = (type: Type | undefined): type is Numeric => scalarIn(type) === 'f16';

/** Operators, plain and subgroup, whose result is an f16 already. */
const exact =
  /^(construct|index|select|neg|abs|sign|min|max|clamp|ceil|floor|round|trunc|saturate|step|transpose|(frexp|modf|broadcast|shuffle|quad).*)$/;

/** Ties go to even on every driver, and subnormals stay: `quantizeToF16` promises neither. */
function nearest(emit: Emitter, x: Id): Id {
  const type = emit.typeOf(x) as Numeric;
  const like = (scalar: Scalar, value: number): Id =>
    type === 'f32'
      ? emit.constant(scalar, value)
      : emit.construct(withScalar(type, scalar), [emit.constant(scalar, value)]);
  const [word, float] = [(value: number) => like('u32', value), (value: number) => like('f32', value)];
  const bits = emit.bitcast(withScalar(type, 'u32'), x);
  const bias = emit.apply('add', emit.apply('and', emit.apply('shr', bits, word(13)), word(1)), word(0xfff));
  const normal = emit.bitcast(type, emit.apply('and', emit.apply('add', bits, bias), word(0xffffe000)));
  const subnormal = emit.apply('mul', emit.apply('round', emit.apply('mul', x, float(2 ** 24))), float(2 ** -24));
  const isBelow = (limit: number): Id => emit.apply('lt', emit.apply('abs', x), float(limit));
  const finite = emit.apply('select', normal, subnormal, isBelow(2 ** -14));
  return emit.apply('select', emit.apply('mul', x, float(2 ** 127)), finite, isBelow(65520));
}

/** A bitcast with a vector of f16 on one side, through words. That vector is given, or made, as f32. */
function bitcast(emit: Emitter, value: Id, fromHalves: boolean, type: Type): Id {
  const count = (partCount(fromHalves ? emit.typeOf(value) : type) as number) / 2;
  const wordType = count === 1 ? 'u32' : 'vec2<u32>';
  const join = (whole: Type, parts: Id[]): Id => (count === 1 ? (parts[0] as Id) : emit.construct(whole, parts));
  if (fromHalves) {
    const pairOf = (i: number): Id =>
      emit.construct('vec2<f32>', [emit.member(value, 2 * i), emit.member(value, 2 * i + 1)]);
    return emit.bitcast(
      type,
      join(
        wordType,
        range(count).map((i) => emit.apply('pack2x16float', pairOf(i))),
      ),
    );
  }
  const words = emit.bitcast(wordType, value);
  return join(
    type,
    range(count).map((i) => emit.apply('unpack2x16float', count === 1 ? words : emit.member(words, i))),
  );
}

export const castsHalves = (kernel: Kernel): boolean =>
  someStatement(
    kernel,
    (each) =>
      each.kind === 'apply' &&
      each.op === 'bitcast' &&
      (isHalf(each.type) || isHalf(symbolsOf(kernel).types.get(each.args[0] as number))),
  );

/** For a compiler that has f16 and, like naga, no bitcast that changes the number of components. */
export function lowerHalfBitcasts(kernel: Kernel): Kernel {
  if (!castsHalves(kernel)) return kernel;
  return rewrite(kernel, (statement, emit) => {
    if (statement.kind !== 'apply' || statement.op !== 'bitcast') return undefined;
    const [value, type] = [statement.args[0] as Id, statement.type];
    const from = emit.typeOf(value);
    if (isHalf(from))
      return from === type ? value : bitcast(emit, emit.convert(withScalar(from, 'f32'), value), true, type);
    return isHalf(type) ? emit.convert(type, bitcast(emit, value, false, withScalar(type, 'f32'))) : undefined;
  });
}

/** Every other lowering must have been done. Workgroup memory is packed too if, widened, it would pass `workgroupMemory` bytes. */
export function lowerF16(original: Kernel, workgroupMemory = Infinity): Kernel {
  if (!mentions(original, isHalf)) return original;
  const map = typeMapper((type) => (isHalf(type) ? withScalar(type, 'f32') : type), true);
  let widened = 0;
  for (const global of original.globals)
    if (global.space === 'workgroup') widened += roundUp(layoutOf(map(global.type)).size, 16);
  const kernel = lowerPackedBuffers(original, widened > workgroupMemory);
  const { definitions, types } = symbolsOf(kernel);
  const functions = new Map<Type, FunctionDefinition>();
  const round = (emit: Emitter, value: Id): Id => {
    const type = emit.typeOf(value);
    if (isMatrix(type))
      return emit.construct(
        type,
        range(partCount(type) as number).map((i) => round(emit, emit.member(value, i))),
      );
    const make = (): FunctionDefinition => emit.function('round_to_f16', [type], (x) => nearest(emit, x as Id));
    return emit.call(remembered(functions, type, make), value);
  };

  return rewrite(mapTypes(kernel, map), (statement, emit) => {
    if (statement.kind !== 'apply' && statement.kind !== 'subgroup') return undefined;
    const toHalf = isHalf(types.get(statement.id));
    const fromHalf = isHalf(types.get((definitions.get(statement.id) as Apply).args[0] ?? -1));
    if (statement.op === 'bitcast')
      return fromHalf === toHalf ? undefined : bitcast(emit, statement.args[0] as Id, fromHalf, statement.type);
    return toHalf && !exact.test(statement.op) ? round(emit, emit.value(statement)) : undefined;
  });
}

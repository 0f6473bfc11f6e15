/**
 * For a target that lacks a 16-bit float: its values are f32, rounded to the nearest of the type after every operation
 * that can leave it. Buffers keep their layout; see packed.ts.
 */
import { remembered } from '../../../ir/cached.js';
import type { FunctionDefinition, Kernel } from '../../../ir/kernel.js';
import { Arithmetic, literal } from '../../../ir/meaning/arithmetic.js';
import { nearestBf16, roundedToOdd } from '../../../ir/meaning/bf16.js';
import type { Apply, Id } from '../../../ir/statement.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { isMatrix, partCount, range, scalarIn, scalarOf, withScalar } from '../../../types/inspect.js';
import { layoutOf, roundUp } from '../../../types/layout.js';
import { isWord } from '../../../types/scalars.js';
import type { Half, Numeric, Type } from '../../../types/type.js';
import type { Emitter } from '../../emitter.js';
import { rewrite } from '../../rewrite.js';
import { lowerPackedBuffers } from './packed.js';
import { mentions, someStatement } from '../search.js';
import { mapTypes, typeMapper, withU32 } from '../toolkit.js';

/** Operators, plain and subgroup, whose result needs no rounding. */
const exact =
  /^(construct|index|select|neg|abs|sign|min|max|clamp|ceil|floor|round|trunc|saturate|step|transpose|(frexp|modf|broadcast|shuffle|quad).*)$/;

/** Emits formulas on values with the dimensions of `like`, a scalar or a vector. */
function arithmeticLike(emit: Emitter, like: Id): Arithmetic<Id> {
  const shape = emit.typeOf(like) as Numeric;
  return new Arithmetic<Id>(
    {
      constant: (scalar, value) =>
        partCount(shape) === 0
          ? emit.constant(scalar, value)
          : emit.construct(withScalar(shape, scalar), [emit.constant(scalar, value)]),
      primitive: (op, _, args, result) =>
        op === 'convert' || op === 'bitcast'
          ? emit[op](withScalar(shape, result), args[0] as Id)
          : emit.apply(op, ...args),
    },
    scalarOf(shape),
  );
}

/** Ties go to even on every driver, and subnormals stay: `quantizeToF16` promises neither. */
function nearestF16(on: Arithmetic<Id>, x: Id): Id {
  const word = on.over('u32');
  const bits = on.bitcast(x, 'u32');
  const bias = word.do('add', word.do('and', word.shift('shr', bits, 13), literal(1)), literal(0xfff));
  const normal = word.bitcast(word.do('and', word.do('add', bits, bias), literal(0xffffe000)), 'f32');
  const subnormal = on.do('mul', on.do('round', on.do('mul', x, literal(2 ** 24))), literal(2 ** -24));
  const isBelow = (limit: number): Id => on.test('lt', on.do('abs', x), literal(limit));
  const finite = on.do('select', normal, subnormal, isBelow(2 ** -14));
  return on.do('select', on.do('mul', x, literal(2 ** 127)), finite, isBelow(65520));
}

/** How an f32 is rounded to the type, and how a `vec2<f32>` of its values goes to a word and back. */
interface Emulation {
  readonly nearest: (on: Arithmetic<Id>, x: Id) => Id;
  readonly pack: (emit: Emitter, pair: Id) => Id;
  readonly unpack: (emit: Emitter, word: Id) => Id;
}

const emulations: Record<Half, Emulation> = {
  f16: {
    nearest: nearestF16,
    pack: (emit, pair) => emit.apply('pack2x16float', pair),
    unpack: (emit, word) => emit.apply('unpack2x16float', word),
  },
  // A bf16 is the high half of its f32.
  bf16: {
    nearest: nearestBf16,
    pack(emit, pair) {
      const [low, high] = range(2).map((i) => emit.bitcast('u32', emit.member(pair, i))) as [Id, Id];
      return emit.apply('or', withU32(emit, 'shr', low, 16), withU32(emit, 'and', high, 0xffff0000));
    },
    unpack: (emit, word) =>
      emit.bitcast(
        'vec2<f32>',
        emit.construct('vec2<u32>', [withU32(emit, 'shl', word, 16), withU32(emit, 'and', word, 0xffff0000)]),
      ),
  },
};

/** A bitcast with a vector of `half` on one side, through words. That vector is given, or made, as f32. */
function bitcast(emit: Emitter, half: Half, value: Id, fromHalves: boolean, type: Type): Id {
  const { pack, unpack } = emulations[half];
  const count = (partCount(fromHalves ? emit.typeOf(value) : type) as number) / 2;
  const wordType = count === 1 ? 'u32' : 'vec2<u32>';
  const join = (whole: Type, part: (i: number) => Id): Id =>
    count === 1 ? part(0) : emit.construct(whole, range(count).map(part));
  if (fromHalves) {
    const pairOf = (i: number): Id =>
      emit.construct('vec2<f32>', [emit.member(value, 2 * i), emit.member(value, 2 * i + 1)]);
    const packed = join(wordType, (i) => pack(emit, pairOf(i)));
    return emit.bitcast(type, packed);
  }
  const words = emit.bitcast(wordType, value);
  return join(type, (i) => unpack(emit, count === 1 ? words : emit.member(words, i)));
}

const isOver = (half: Half, type: Type | undefined): type is Numeric => scalarIn(type) === half;

export const castsHalves = (kernel: Kernel): boolean =>
  someStatement(
    kernel,
    (each) =>
      each.kind === 'apply' &&
      each.op === 'bitcast' &&
      (isOver('f16', each.type) || isOver('f16', symbolsOf(kernel).types.get(each.args[0] as number))),
  );

/** For a compiler that has f16 and, like naga, no bitcast that changes the number of components. */
export function lowerHalfBitcasts(kernel: Kernel): Kernel {
  if (!castsHalves(kernel)) return kernel;
  return rewrite(kernel, (statement, emit) => {
    if (statement.kind !== 'apply' || statement.op !== 'bitcast') return undefined;
    const [value, type] = [statement.args[0] as Id, statement.type];
    const from = emit.typeOf(value);
    if (isOver('f16', from))
      return from === type ? value : bitcast(emit, 'f16', emit.convert(withScalar(from, 'f32'), value), true, type);
    if (!isOver('f16', type)) return undefined;
    return emit.convert(type, bitcast(emit, 'f16', value, false, withScalar(type, 'f32')));
  });
}

/** Subgroup sums and products of bf16 are made in f32 and rounded once, whatever then computes them. */
export function widenBf16Subgroups(kernel: Kernel): Kernel {
  if (!mentions(kernel, (type) => isOver('bf16', type))) return kernel;
  return rewrite(kernel, (statement, emit) => {
    if (statement.kind !== 'subgroup' || !isOver('bf16', statement.type) || exact.test(statement.op)) return undefined;
    const type = withScalar(statement.type, 'f32');
    const args = statement.args.map((arg) => emit.convert(type, arg));
    return emit.convert(statement.type, emit.value({ ...statement, type, args }));
  });
}

/** Every other lowering must have been done. Workgroup memory is packed too if, widened, it would pass `workgroupMemory` bytes. */
export function lowerHalf(original: Kernel, half: Half, workgroupMemory = Infinity): Kernel {
  if (!mentions(original, (type) => isOver(half, type))) return original;
  const map = typeMapper((type) => (isOver(half, type) ? withScalar(type, 'f32') : type), true);
  let widened = 0;
  for (const global of original.globals)
    if (global.space === 'workgroup') widened += roundUp(layoutOf(map(global.type)).size, 16);
  const kernel = lowerPackedBuffers(original, half, widened > workgroupMemory);
  const { definitions, types } = symbolsOf(kernel);
  const functions = new Map<Type, FunctionDefinition>();
  const round = (emit: Emitter, value: Id): Id => {
    const type = emit.typeOf(value);
    if (isMatrix(type))
      return emit.construct(
        type,
        range(partCount(type) as number).map((i) => round(emit, emit.member(value, i))),
      );
    const make = (): FunctionDefinition =>
      emit.function(`round_to_${half}`, [type], (x) =>
        emulations[half].nearest(arithmeticLike(emit, x as Id), x as Id),
      );
    return emit.call(remembered(functions, type, make), value);
  };

  return rewrite(mapTypes(kernel, map), (statement, emit) => {
    if (statement.kind !== 'apply' && statement.kind !== 'subgroup') return undefined;
    const first = statement.args[0] as Id;
    const from = types.get((definitions.get(statement.id) as Apply).args[0] ?? -1);
    const [fromHalf, toHalf] = [isOver(half, from), isOver(half, types.get(statement.id))];
    if (statement.op === 'bitcast')
      return fromHalf === toHalf ? undefined : bitcast(emit, half, first, fromHalf, statement.type);
    if (!toHalf || exact.test(statement.op)) return undefined;
    // Every integer in the range of f16 is an f32, so only bf16 could be rounded twice.
    const isWide = half === 'bf16' && statement.op === 'convert' && isWord(scalarIn(from));
    return round(emit, isWide ? roundedToOdd(arithmeticLike(emit, first), first) : emit.value(statement));
  });
}

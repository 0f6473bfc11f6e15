/**
 * The wrong results that the printer and its passes cure, as tests of the reading of a user's WGSL. Text that passes
 * one runs as printed from its reading. initialisers.ts cures one more in the text itself. A simple page never loads this.
 */
import { symbolsOf } from '../../../src/ir/analysis/symbols.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import type { Operator } from '../../../src/ir/operations/operators.js';
import type { Apply, Id } from '../../../src/ir/statement.js';
import { storesComponents } from '../../../src/passes/lower/memory/component-stores.js';
import { needsWorkgroupBlock } from '../../../src/passes/lower/memory/workgroup-block.js';
import { mentions, someStatement } from '../../../src/passes/lower/search.js';
import { keepRoundTrips, roundTripsIn } from '../../../src/passes/lower/types/round-trips.js';
import { optimise } from '../../../src/passes/optimise.js';
import { rewrite } from '../../../src/passes/rewrite.js';
import { isFragment, isStruct, scalarIn, withScalar } from '../../../src/types/inspect.js';
import { layoutOf } from '../../../src/types/layout.js';
import { isFloat } from '../../../src/types/scalars.js';
import type { Numeric, Scalar, Type } from '../../../src/types/type.js';
import { alignsMatrices } from '../matrices.js';
import { isInfinityBits } from '../plain.js';
import { naturalAlign } from './full-module.js';
import { hasInfinity, type Respelt } from './respelt.js';

interface Deviation {
  readonly affects: (reading: Kernel) => boolean;
  /** For the forms that the printer does not see by itself. */
  readonly cure?: (reading: Kernel) => Kernel;
}

export const someApply = (kernel: Kernel, ops: readonly Operator[], test: (apply: Apply) => boolean): boolean =>
  someStatement(kernel, (each) => each.kind === 'apply' && ops.includes(each.op) && test(each));

const isOfI32 = ({ type }: Apply): boolean => scalarIn(type) === 'i32';
const isOfFloats = ({ type }: Apply): boolean => isFloat(scalarIn(type) as Scalar);

/** Whether a value is a constant, or a vector of constants, that passes the test. */
function isConstant(kernel: Kernel, id: Id | undefined, test: (value: number) => boolean): boolean {
  const found = symbolsOf(kernel).definitions.get(id as Id);
  if (found?.kind === 'constant') return test(Number(found.value));
  if (found?.kind !== 'apply' || found.op !== 'construct') return false;
  return found.args.length === 0 ? test(0) : found.args.every((arg) => isConstant(kernel, arg, test));
}

/** Whether it has a member that is placed by an `@align` inside that member, which naga forgets. */
export const nestsAlignment = (type: Type): boolean =>
  isStruct(type) &&
  type.fields.some((field) => field.align === undefined && naturalAlign(field.type) !== layoutOf(field.type).align);

/** A compiler takes `0 - x` and `x * -1` for negations too. */
const negates = (kernel: Kernel): boolean =>
  someApply(kernel, ['neg', 'abs'], isOfI32) ||
  someApply(kernel, ['sub'], (each) => isOfI32(each) && isConstant(kernel, each.args[0], (value) => value === 0)) ||
  someApply(
    kernel,
    ['mul', 'div'],
    (each) => isOfI32(each) && each.args.some((arg) => isConstant(kernel, arg, (value) => value === -1)),
  );

const lostNegation: Deviation = {
  affects: (reading) => someApply(reading, ['min', 'max', 'clamp'], isOfI32) && negates(reading),
};

/** WGSL has no constant infinity, so text passes the bits of one through a variable or a function, and casts them. */
const castsInfinity = (kernel: Kernel): boolean =>
  someApply(kernel, ['bitcast'], isOfFloats) && someStatement(kernel, isInfinityBits);

const negativeAbs: Deviation = {
  affects: (reading) =>
    someApply(reading, ['abs'], isOfFloats) && (castsInfinity(reading) || hasInfinity(optimise(reading))),
  cure: (reading) =>
    rewrite(reading, (statement, emit) => {
      if (statement.kind !== 'apply' || statement.op !== 'abs' || !isOfFloats(statement)) return undefined;
      const { type, args } = statement;
      const [floats, words] = [withScalar(type as Numeric, 'f32'), withScalar(type as Numeric, 'u32')];
      const bits = emit.bitcast(words, emit.convert(floats, args[0] as Id));
      const sign = words === 'u32' ? emit.u32(2 ** 31) : emit.construct(words, [emit.u32(2 ** 31)]);
      return emit.convert(type, emit.bitcast(floats, emit.apply('min', bits, emit.apply('xor', bits, sign))));
    }),
};

/** Many shaders clamp the operand themselves, to where `exp(2 * x)` is finite. */
const overflowingTanh: Deviation = {
  affects: (reading) =>
    someApply(reading, ['tanh'], ({ type, args }) => {
      const operand = symbolsOf(reading).definitions.get(args[0] as Id);
      const isSafe = (bound: Id): boolean =>
        isConstant(reading, bound, (value) => Math.abs(value) <= (scalarIn(type) === 'f16' ? 5 : 44));
      return !(operand?.kind === 'apply' && operand.op === 'clamp' && operand.args.slice(1).every(isSafe));
    }),
};

/** Fails to compile until a newly respelt operator has its deviation here, or `undefined` if drivers get it right. */
const ofOperators: Record<Respelt, Deviation | undefined> = {
  abs: negativeAbs,
  min: lostNegation,
  max: lostNegation,
  clamp: lostNegation,
  tanh: overflowingTanh,
  frexpFract: undefined,
  frexpExp: undefined,
  modfFract: undefined,
  modfWhole: undefined,
};

/** One for each row of the table in docs/backends.md whose text is "Translated". A test counts them. */
export const deviations: readonly Deviation[] = [
  { affects: (reading) => !alignsMatrices(reading) },
  { affects: (reading) => mentions(reading, isFragment) && needsWorkgroupBlock(reading) },
  { affects: storesComponents },
  { affects: (reading) => roundTripsIn(reading).size > 0, cure: keepRoundTrips },
  { affects: (reading) => mentions(reading, nestsAlignment) },
  ...new Set(Object.values(ofOperators).filter((deviation) => deviation !== undefined)),
];

/** Whether a driver could give a wrong result for the text that this was read from. */
export const isAtRisk = (reading: Kernel): boolean => deviations.some(({ affects }) => affects(reading));

/** The kernel to print in the place of a user's text, or of a kernel on a software GPU. It must carry no values. */
export const cured = (reading: Kernel): Kernel =>
  deviations.reduce(
    (kernel, { affects, cure }) => (cure !== undefined && affects(kernel) ? cure(kernel) : kernel),
    reading,
  );

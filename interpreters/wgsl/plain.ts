/** The kernels that a simple page can print with what it has: they need no pass, and neither `rareRules` nor `FullModule`. */
import { symbolsOf } from '../../src/ir/analysis/symbols.js';
import type { Global, Kernel } from '../../src/ir/kernel.js';
import type { Statement } from '../../src/ir/statement.js';
import { carriedBy } from '../../src/ir/traversal/walk.js';
import { indexesVariable, mentions, someStatement } from '../../src/passes/lower/search.js';
import { isFragment, isStruct, scalarIn } from '../../src/types/inspect.js';
import type { Type } from '../../src/types/type.js';
import { plainRules } from './statements.js';

/** Up to this many values, the driver's compiler does all that our passes would, as fast. */
export const SMALL = 100;

const isRareGlobal = (global: Global): boolean => !('type' in global) || 'values' in global || 'count' in global;

const isRareType = (type: Type): boolean =>
  typeof type === 'string'
    ? /16|64|atomic<f32>/.test(type)
    : isStruct(type)
      ? type.fields.some(({ align, size }) => (align ?? size) !== undefined)
      : isFragment(type) || 'stride' in type;

/** Whether it is a constant with the bits of an infinite f32. */
export const isInfinityBits = (statement: Statement): boolean =>
  statement.kind === 'constant' && (Number(statement.value) & 0x7fffffff) === 0x7f800000;

const isRare = (statement: Statement): boolean =>
  !(statement.kind in plainRules) ||
  carriedBy(statement).length > 0 ||
  isInfinityBits(statement) ||
  ('view' in statement && statement.view !== undefined) ||
  (statement.kind === 'constant' && (!Number.isFinite(statement.value) || Object.is(statement.value, -0))) ||
  (statement.kind === 'builtin' && /lane|subgroup/.test(statement.name)) ||
  ('op' in statement &&
    (/^tanh|frexp|modf|[IU]8|compareExchange/.test(statement.op) ||
      (scalarIn(statement.type) === 'i32' && /abs|min|max|clamp/.test(statement.op))));

/** It errs towards no. */
export const isPlain = (kernel: Kernel): boolean =>
  symbolsOf(kernel).definitions.size <= SMALL &&
  !kernel.globals.some(isRareGlobal) &&
  !mentions(kernel, isRareType) &&
  !indexesVariable(kernel) &&
  !someStatement(kernel, isRare);

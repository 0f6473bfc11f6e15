/** The operators on f16 that a compiler lacks or gets wrong, spelt another way. A simple page never loads this. */
import type { Apply, Id } from '../../src/ir/statement.js';
import { isMatrix, scalarIn, withScalar } from '../../src/types/inspect.js';
import type { Numeric } from '../../src/types/type.js';
import type { Body } from './body.js';
import { atom, call, part, type Expression } from './expression.js';
import { printApply, safeOperands } from './operators.js';

export function printApplyWithHalves(statement: Apply, body: Body): Expression {
  const { op, type, args } = statement;
  const { module } = body;
  const from = args.length === 1 ? module.typeOf(args[0] as Id) : undefined;
  const ends = [scalarIn(from), scalarIn(type)];
  if (!ends.includes('f16')) return printApply(statement, body);
  const widened = (): Expression =>
    call(module.type(withScalar(from as Numeric, 'f32')), safeOperands(statement, body));
  // naga has no `saturate` or `frexp` of f16, and no conversion between it and bool. Through f32 they are exact.
  if (op === 'saturate')
    return call('clamp', [
      ...safeOperands(statement, body),
      ...[0, 1].map((end) => atom(`${module.type(type)}(${end})`)),
    ]);
  if (op === 'frexpExp') return part(call('frexp', [widened()]), '.exp');
  if (op === 'frexpFract') return call(module.type(type), [part(call('frexp', [widened()]), '.fract')]);
  if (op === 'convert' && ends.includes('bool')) return call(module.type(type), [widened()]);
  // Drivers take a conversion to f16 and back for no change at all.
  const source = module.symbols.definitions.get(args[0] as Id);
  const isRoundTrip =
    op === 'convert' && ends[1] === 'f32' && !isMatrix(type) && source?.kind === 'apply' && source.op === 'convert';
  const result = printApply(statement, body);
  return isRoundTrip ? call('quantizeToF16', [result]) : result;
}

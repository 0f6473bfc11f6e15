/** The builtin functions of subgroup matrices, in both spellings: the order as a template or as a bool argument. */
import type { FragmentAddress } from '../../ir/statement.js';
import { isArray, isFragment } from '../../types/inspect.js';
import type { FragmentType } from '../../types/type.js';
import { cast } from './apply.js';
import { type Builtin, type BuiltinCall, expectArguments, nothing, pointerTo, templateArgument } from './builtins.js';
import { assemble } from './construct.js';
import { type Argument, type Computed, define, emit, type Value } from '../context.js';
import { concrete } from './numbers.js';
import { enumerantOf } from '../syntax/parse.js';
import { refuse } from '../refusal.js';
import { typeOf } from '../declarations/types.js';
import { asValue, coerce, describe, idOf } from '../values.js';

function matrixIn(argument: Argument): Computed & { readonly type: FragmentType } {
  const value = asValue(argument);
  if (value.kind === 'computed' && isFragment(value.type)) return { ...value, type: value.type };
  return refuse(argument, `expected a subgroup matrix, found ${describe(value)}`);
}

/** `before` arguments come ahead of the order and the stride, the first two being the array and the offset. */
function addressIn(call: BuiltinCall, before: number): FragmentAddress {
  const { context } = call;
  const args = expectArguments(call, before + 1, before + 2);
  const count = (argument: Argument): number => {
    const value = concrete(asValue(argument), argument, 'u32');
    const unsigned = value.type === 'i32' ? cast(context, argument, 'convert', value, 'u32') : value;
    return idOf(context, argument, coerce(unsigned, 'u32', argument));
  };
  const flag = call.args.length === before + 2 ? asValue(args[before] as Argument) : undefined;
  const order =
    flag?.kind === 'known' && flag.type === 'bool'
      ? ['row_major', 'col_major'][Number(flag.scalars[0])]
      : enumerantOf(call.template.at(-1));
  if (order !== 'row_major' && order !== 'col_major')
    refuse(call, `${call.name} needs row_major or col_major in angle brackets, or a constant bool before its stride`);
  const { place } = pointerTo(args[0], 'an array', ({ type }) => isArray(type));
  return {
    place: { root: place.root, path: [...place.path, { index: count(args[1]) }] },
    stride: count(args.at(-1) as Argument),
    order: order === 'row_major' ? 'row-major' : 'column-major',
  };
}

function product(call: BuiltinCall, sum: Value): Computed {
  const [left, right] = call.args.slice(0, 2).map((argument) => matrixIn(argument).id) as [number, number];
  const addend = idOf(call.context, call, sum);
  return define(call.context, call, { kind: 'fragmentMultiply', type: sum.type, left, right, addend });
}

export const matrixBuiltins: Readonly<Record<string, Builtin>> = {
  subgroupMatrixLoad: (call) => {
    const type = typeOf(call.context, templateArgument(call));
    if (!isFragment(type)) refuse(call, 'subgroupMatrixLoad needs a subgroup matrix type in angle brackets');
    return define(call.context, call, { kind: 'fragmentLoad', type, ...addressIn(call, 2) });
  },
  subgroupMatrixStore: (call) => {
    const address = addressIn(call, 3);
    emit(call.context, call, { kind: 'fragmentStore', value: matrixIn(call.args[2] as Argument).id, ...address });
    return nothing;
  },
  subgroupMatrixMultiplyAccumulate: (call) => product(call, matrixIn(expectArguments(call, 3)[2])),
  subgroupMatrixMultiply: (call) => {
    const [left, right] = expectArguments(call, 2);
    const named = typeOf(call.context, templateArgument(call));
    const element = isFragment(named) ? named.element : named;
    if (element !== 'f32' && element !== 'f16')
      refuse(call, 'subgroupMatrixMultiply needs f32 or f16 in angle brackets');
    const [rows, columns] = [matrixIn(left).type.rows, matrixIn(right).type.columns];
    return product(call, assemble(call.context, call, { kind: 'fragment', use: 'result', element, rows, columns }, []));
  },
};

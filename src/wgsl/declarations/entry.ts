/** A compute entry point as a kernel, with only the memory and functions that it uses. */
import type { FnElem, TypeRefElem } from 'wesl/core';
import { type BuiltinName, builtinTypes } from '../../ir/operations/effects.js';
import type { Global, Kernel } from '../../ir/kernel.js';
import { someStatement } from '../../passes/lower/search.js';
import { isStruct } from '../../types/inspect.js';
import { partOfValue } from '../expressions/access.js';
import { assemble } from '../expressions/construct.js';
import { type Context, declare, define, moduleContext, noteSubgroups, type Value } from '../context.js';
import type { Declarations } from './declarations.js';
import { applyBinary } from '../expressions/expressions.js';
import { functionName, readBody } from './functions.js';
import { withLayout } from './layout.js';
import { known } from '../expressions/numbers.js';
import { allowAttributes, type Attributed, attributeOf, localName, nameOf } from '../syntax/parse.js';
import { type Positioned, refuse } from '../refusal.js';
import { typeOf } from './types.js';
import { integerOf, typeName } from '../values.js';

const builtinNames = new Map<string, BuiltinName>([
  ['global_invocation_id', 'globalId'],
  ['local_invocation_id', 'localId'],
  ['local_invocation_index', 'localIndex'],
  ['workgroup_id', 'workgroupId'],
  ['num_workgroups', 'workgroupCount'],
  ['subgroup_invocation_id', 'laneId'],
  ['subgroup_id', 'subgroupId'],
  ['subgroup_size', 'subgroupSize'],
  ['num_subgroups', 'subgroupCount'],
]);

type Workgroup = Kernel['workgroup'];

function builtinValue(context: Context, where: Positioned, spelling: string, workgroup: Workgroup): Value {
  const read = (name: BuiltinName): Value =>
    define(context, where, { kind: 'builtin', name, type: builtinTypes[name] });
  const flattened = (position: Value, extent: Value): Value =>
    [1, 0].reduce(
      (sum, axis) => {
        const scaled = applyBinary(context, where, '*', sum, partOfValue(context, where, extent, axis));
        return applyBinary(context, where, '+', scaled, partOfValue(context, where, position, axis));
      },
      partOfValue(context, where, position, 2),
    );
  if (spelling === 'workgroup_index') return flattened(read('workgroupId'), read('workgroupCount'));
  if (spelling === 'global_invocation_index')
    return flattened(
      read('globalId'),
      applyBinary(context, where, '*', read('workgroupCount'), known('vec3<u32>', workgroup)),
    );
  if (spelling.includes('subgroup')) noteSubgroups(context);
  return read(builtinNames.get(spelling) ?? refuse(where, `'${spelling}' is not a builtin value of compute shaders`));
}

/** A parameter of the entry point: a builtin value, or a struct of them. */
function inputOf(
  declarations: Declarations,
  context: Context,
  input: Attributed,
  typeRef: TypeRefElem,
  workgroup: Workgroup,
): Value {
  allowAttributes(input, 'builtin', 'align', 'size');
  const type = typeOf(moduleContext(context.module), typeRef);
  const builtin = input.attributes?.flatMap(({ attribute }) =>
    attribute.kind === '@builtin' ? [attribute.param] : [],
  )[0];
  if (builtin !== undefined) {
    const value = builtinValue(context, builtin, builtin.name, workgroup);
    return value.type === type
      ? value
      : refuse(typeRef, `${builtin.name} is ${typeName(value.type)}, not ${typeName(type)}`);
  }
  const struct = declarations.byName.get((isStruct(type) ? type.label : undefined) ?? nameOf(typeRef));
  if (struct?.kind !== 'struct') refuse(input, 'an input of a compute entry point needs @builtin');
  const members = struct.members.map((member) => inputOf(declarations, context, member, member.typeRef, workgroup));
  return assemble(context, input, type, members);
}

function workgroupOf(context: Context, node: FnElem): Workgroup {
  const sizes = attributeOf(node, 'workgroup_size') ?? [];
  if (sizes.length < 1 || sizes.length > 3)
    refuse(node, 'a compute entry point needs @workgroup_size, with 1 to 3 sizes');
  const [x = 1, y = 1, z = 1] = sizes.map((size) => integerOf(context, size, 'a workgroup size', 1));
  return [x, y, z];
}

const markedIfUnwritten = (kernel: Kernel, global: Global): Global =>
  global.space === 'texture' &&
  global.access === 'write' &&
  !someStatement(kernel, (each) => each.kind === 'textureStore' && each.texture === global.id)
    ? { ...global, unwritten: true }
    : global;

export function readEntry(declarations: Declarations, node: FnElem): Kernel {
  const { module } = declarations;
  allowAttributes(node, 'compute', 'workgroup_size', 'diagnostic');
  if (node.returnType !== undefined) refuse(node.returnType, 'a compute entry point returns nothing');
  const context = moduleContext(module);
  const workgroup = workgroupOf(context, node);
  for (const parameter of node.params) {
    const typeRef = parameter.name.typeRef ?? refuse(parameter, 'a parameter needs a type');
    declare(context, localName(parameter), parameter, inputOf(declarations, context, parameter, typeRef, workgroup));
  }
  readBody(context, node);
  const kernel: Kernel = {
    name: functionName(node),
    workgroup,
    globals: [...module.globals],
    functions: [...module.functions],
    body: [...module.prologue, ...context.out],
    at: module.locate(node),
  };
  return withLayout({ ...kernel, globals: kernel.globals.map((global) => markedIfUnwritten(kernel, global)) });
}

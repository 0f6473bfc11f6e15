/** The typing rule of each kind of statement. A rule answers with the type of the value that its statement defines. */
import {
  isArray,
  isAtomic,
  isFragment,
  isNumeric,
  isScalar,
  sameType,
  scalarOf,
  showType,
} from '../../types/inspect.js';
import type { FragmentType, FragmentUse, Type } from '../../types/type.js';
import { atomicAllows, atomicArity, builtinTypes, subgroupSignatures } from '../effects.js';
import type { TextureSlot } from '../kernel.js';
import { resultType } from '../operators.js';
import type { FragmentAddress, Id, Load, Statement, StatementTable } from '../statement.js';
import { isReadWriteFormat } from './globals.js';
import { expectCount, expectType, nameOf, refuse } from './refusal.js';
import { memberType, type Memory, type Scope } from './scope.js';
import { checkTileProduct } from './tiles.js';
import { checkConstant } from './types.js';

const noOverload = (op: string, args: readonly Type[], target?: Type): never =>
  refuse(
    `There is no ${op} of (${args.slice(0, 17).map(showType).join(', ')})` +
      `${target === undefined ? '' : ` to ${showType(target)}`}: no operand is converted unless you convert it`,
  );

const targeted = new Set(['construct', 'convert', 'bitcast']);

function viewed({ type, within }: Memory, view: Load['view'], wanted: Type): Type {
  if (view === undefined) return type;
  if (within === undefined || within.stride !== undefined || !isScalar(type))
    refuse(`A ${view} access needs an index into an unpadded array of scalars`);
  if (view === 'wide') expectType('A wide access', wanted, `vec2<${type}>` as Type, `vec4<${type}>` as Type);
  else expectType(`The element under a ${view} load`, type, 'u32');
  return view === 'wide' ? wanted : type;
}

function textureOf(id: Id, scope: Scope, writes = false): TextureSlot {
  const global = scope.global(id, writes);
  return global.space === 'texture' ? global : refuse(`${nameOf(global, 'A variable')} is not a texture`);
}

function texelAt(texture: TextureSlot, coordinates: Id, scope: Scope): Type {
  expectType("A texel's coordinates", scope.typeOf(coordinates), 'vec2<u32>', 'vec2<i32>');
  return `vec4<${texture.texel}>`;
}

const fragmentOf = (type: Type, use?: FragmentUse): FragmentType =>
  isFragment(type) && type.use === (use ?? type.use)
    ? type
    : refuse(`Expected a ${use ?? 'matrix'} fragment, not ${showType(type)}`);

function checkAddress({ place, stride }: FragmentAddress, type: Type, scope: Scope, writes: boolean): void {
  const { type: element, within, global } = scope.memory(place, writes);
  if (
    within === undefined ||
    within.stride !== undefined ||
    (global?.space !== 'storage' && global?.space !== 'workgroup')
  )
    refuse('A fragment lies at an index of an unpadded storage or workgroup array');
  expectType("The elements of a fragment's array", element, fragmentOf(type).element);
  expectType("A fragment's stride", scope.typeOf(stride), 'u32');
}

const nothing = (): undefined => undefined;

const condition = (statement: { readonly condition: Id }, scope: Scope): undefined =>
  void expectType('A condition', scope.typeOf(statement.condition), 'bool');

export const typingRules: StatementTable<Type | undefined, [Scope]> = {
  constant({ type, value }) {
    if (!isScalar(type)) refuse(`A constant must be a scalar, not ${showType(type)}`);
    checkConstant(type, value);
    return type;
  },
  builtin: ({ name }) => builtinTypes[name],
  apply({ op, args, type }, scope) {
    const types = args.map(scope.typeOf);
    if (args.length > 32767) refuse(`A constructor takes at most 32767 operands, not ${args.length}: use a buffer`);
    return resultType(op, types, type) ?? noOverload(op, types, targeted.has(op) ? type : undefined);
  },
  member: ({ of, index }, scope) => memberType(scope.typeOf(of), index),
  length({ place }, scope) {
    const { type } = scope.memory(place);
    return isArray(type) && type.length === undefined
      ? 'u32'
      : refuse(`${showType(type)} is not a run-time-sized array`);
  },
  load: ({ place, view, type }, scope) => viewed(scope.memory(place), view, type),
  store({ place, view, value }, scope) {
    const memory = scope.memory(place, true);
    const type = scope.typeOf(value);
    expectType('The stored value', type, viewed(memory, view, type));
  },
  variable({ type, initial }, scope) {
    if (initial !== undefined) expectType('The initial value', scope.typeOf(initial), type);
    return type;
  },
  atomic({ op, place, args }, scope) {
    const { type } = scope.memory(place, op !== 'load');
    if (!isAtomic(type)) refuse(`An atomic ${op} needs atomic memory, not ${showType(type)}`);
    const types = args.map(scope.typeOf);
    const fits =
      atomicAllows(type, op) && types.length === atomicArity[op] && types.every((arg) => arg === scalarOf(type));
    return fits ? scalarOf(type) : noOverload(op, [type, ...types]);
  },
  subgroup({ op, args }, scope) {
    const types = args.map(scope.typeOf);
    const type = subgroupSignatures[op](types) ?? noOverload(`subgroup ${op}`, types);
    if (op !== 'broadcast' && op !== 'quadBroadcast') return type;
    const lane = scope.declarationOf(args[1] as Id) as Statement;
    if (lane.kind !== 'constant') refuse(`The lane of a ${op} must be a literal: use a shuffle`);
    expectCount(`The lane of a ${op}`, Number(lane.value), 0, op === 'broadcast' ? 127 : 3);
    return type;
  },
  barrier: nothing,
  uniformLoad({ place }, scope) {
    const { type, global } = scope.memory(place);
    if (global?.space !== 'workgroup') refuse('A uniform load reads workgroup memory alone');
    return isAtomic(type) ? scalarOf(type) : type;
  },
  if: condition,
  switch({ selector, cases }, scope) {
    const type = scope.typeOf(selector);
    expectType('A selector', type, 'u32', 'i32');
    const seen = new Set<number>();
    for (const { values } of cases) {
      if (values.length === 0) refuse('A case needs a value');
      for (const value of values) {
        checkConstant(type as 'u32', value);
        if (seen.has(value)) refuse(`A switch has case ${value} twice`);
        seen.add(value);
      }
    }
    expectCount('The number of cases', seen.size, 0, 16382);
  },
  loop: nothing,
  for({ type, from, to, step, carried = [] }, scope) {
    for (const each of carried) expectType('A carried value', scope.typeOf(each.initial), each.type);
    expectType("A loop's counter", type, 'u32', 'i32');
    for (const bound of [from, to, step]) expectType("A loop's bounds and step", scope.typeOf(bound), type);
    return type;
  },
  block: nothing,
  break: nothing,
  continue: nothing,
  return: nothing,
  call({ callee, args, id, type }, scope) {
    const definition = scope.callee(callee);
    const { parameters, result } = definition;
    const name = nameOf(definition, 'the function');
    if (args.length !== parameters.length)
      refuse(`A call of ${name} needs ${parameters.length} arguments, not ${args.length}`);
    for (const [i, parameter] of parameters.entries())
      expectType(`Argument ${i + 1} of ${name}`, scope.typeOf(args[i] as Id), parameter.type);
    if ((id === undefined) !== (result === undefined) || (type === undefined) !== (result === undefined))
      refuse(`A call has an id and a type exactly when ${name} has a result`);
    return result;
  },
  textureSize({ texture }, scope) {
    textureOf(texture, scope);
    return 'vec2<u32>';
  },
  textureLoad({ texture, coordinates }, scope) {
    const slot = textureOf(texture, scope);
    if (slot.access !== 'read' && !isReadWriteFormat(slot))
      refuse(`'${slot.name}' is written, and only the r32 formats can be read as well: use two textures`);
    return texelAt(slot, coordinates, scope);
  },
  textureSample({ texture, sampler, coordinates }, scope) {
    const { format, texel, name } = textureOf(texture, scope);
    if (format !== undefined || texel !== 'f32') refuse(`'${name}' is not a sampled texture of f32: load its texels`);
    if (scope.global(sampler).space !== 'sampler') refuse('Sampling needs a sampler');
    expectType("A sample's coordinates", scope.typeOf(coordinates), 'vec2<f32>');
    return 'vec4<f32>';
  },
  textureStore({ texture, coordinates, value }, scope) {
    const texel = texelAt(textureOf(texture, scope, true), coordinates, scope);
    expectType('The stored texel', scope.typeOf(value), texel);
  },
  fragmentLoad(statement, scope) {
    checkAddress(statement, statement.type, scope, false);
    return statement.type;
  },
  fragmentStore: (statement, scope) => void checkAddress(statement, scope.typeOf(statement.value), scope, true),
  fragmentMultiply(statement, scope) {
    const left = fragmentOf(scope.typeOf(statement.left), 'left');
    const right = fragmentOf(scope.typeOf(statement.right), 'right');
    const addend = fragmentOf(scope.typeOf(statement.addend), 'result');
    const fits = left.columns === right.rows && left.rows === addend.rows && right.columns === addend.columns;
    return fits && left.element === right.element ? addend : noOverload('product', [left, right, addend]);
  },
  tileProduct: checkTileProduct,
  tileWait: ({ sums }, scope) => scope.typeOf(sums),
  copyAsync({ to, from, count, valid }, scope) {
    const [target, source] = [scope.memory(to, true), scope.memory(from)];
    if (target.within === undefined || target.global?.space !== 'workgroup')
      refuse('An async copy goes to an index of a workgroup array');
    if (source.within === undefined || source.global?.space !== 'storage' || source.global.access !== 'read')
      refuse('An async copy comes from an index of a read-only storage array');
    if (!sameType(source.type, target.type)) noOverload('async copy', [source.type], target.type);
    expectCount("An async copy's count", count, 1, target.within.length ?? 1);
    if (valid !== undefined) expectType("An async copy's valid length", scope.typeOf(valid), 'u32');
  },
  commitCopies: nothing,
  waitCopies: ({ pending }) => void expectCount('The number of pending groups', pending, 0, 63),
  print({ parts, args }, scope) {
    if (parts.length !== args.length + 1) refuse('A print has one more part than it has values');
    for (const type of args.map(scope.typeOf))
      if (!isNumeric(type)) refuse(`${showType(type)} cannot be printed: print its members`);
  },
  assert: condition,
};

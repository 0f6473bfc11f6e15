/** The typing rule of every kind of statement. Those here are the ones that a simple page does without. */
import { isAtomic, isFragment, isNumeric, sameType, scalarOf, showType } from '../../../types/inspect.js';
import type { FragmentType, FragmentUse, Type } from '../../../types/type.js';
import type { FragmentAddress, Id, Statement } from '../../statement.js';
import { subgroupSignatures } from '../../operations/subgroup-operators.js';
import { expectCount, expectType, refuse } from '../refusal.js';
import type { Scope } from '../scope.js';
import { commonRules, condition, noOverload, type TypingRules } from '../statements.js';
import { textureRules } from './textures.js';
import { checkTileLoad, checkTileProduct, checkTileStore } from './tiles.js';

const fragmentOf = (type: Type, use?: FragmentUse): FragmentType =>
  isFragment(type) && type.use === (use ?? type.use)
    ? type
    : refuse(`Expected a ${use ?? 'matrix'} fragment, not ${showType(type)}`);

function checkAddress({ place, stride }: FragmentAddress, type: Type, scope: Scope, writes: boolean): void {
  const { type: element, within, global } = scope.memory(place, writes);
  const isShared = global?.space === 'storage' || global?.space === 'workgroup';
  if (within === undefined || within.stride !== undefined || !isShared)
    refuse('A fragment lies at an index of an unpadded storage or workgroup array');
  expectType("The elements of a fragment's array", element, fragmentOf(type).element);
  expectType("A fragment's stride", scope.typeOf(stride), 'u32');
}

export const allRules: TypingRules = {
  ...commonRules,
  ...textureRules,
  subgroup({ op, args }, scope) {
    const types = args.map(scope.typeOf);
    const type = subgroupSignatures[op](types) ?? noOverload(`subgroup ${op}`, types);
    if (op !== 'broadcast' && op !== 'quadBroadcast') return type;
    const lane = scope.declarationOf(args[1] as Id) as Statement;
    if (lane.kind !== 'constant') refuse(`The lane of a ${op} must be a literal: use a shuffle`);
    expectCount(`The lane of a ${op}`, Number(lane.value), 0, op === 'broadcast' ? 127 : 3);
    return type;
  },
  uniformLoad({ place }, scope) {
    const { type, global } = scope.memory(place);
    if (global?.space !== 'workgroup') refuse('A uniform load reads workgroup memory alone');
    return isAtomic(type) ? scalarOf(type) : type;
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
  tileLoad: checkTileLoad,
  tileStore: checkTileStore,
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
  commitCopies: () => undefined,
  waitCopies: ({ pending }) => void expectCount('The number of pending groups', pending, 0, 63),
  print({ parts, args }, scope) {
    if (parts.length !== args.length + 1) refuse('A print has one more part than it has values');
    for (const type of args.map(scope.typeOf))
      if (!isNumeric(type)) refuse(`${showType(type)} cannot be printed: print its members`);
  },
  assert: condition,
};

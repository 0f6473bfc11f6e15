/**
 * Random work that invocations do together. Each piece ends with a barrier, so that it may be repeated.
 * Those with subgroups take it that a workgroup is dealt out to subgroups in the order of `localIndex`. The last
 * subgroup may be partly empty.
 */
import { subgroupSignatures, type SubgroupOperator } from '../../../src/ir/operations/subgroup-operators.js';
import type { Id } from '../../../src/ir/statement.js';
import { placeAt } from '../../../src/passes/emitter.js';
import { numericOf } from '../../../src/types/inspect.js';
import { array, atomic, fragment } from '../../../src/types/type.js';
import { texture } from './memory.js';
import { inputLength, isFloat, type Writer } from './writer.js';

export function exchange(w: Writer) {
  const type = w.randomType(false, 1);
  const root = w.shared(array(type, w.invocations));
  if (root === undefined) return;
  const scope = w.usesSubgroups && w.chance(0.4) ? 'subgroup' : 'workgroup';
  const mine = w.into(placeAt(root, w.builtin('localIndex')));
  w.store(mine, w.any(w.typeOf(mine)));
  w.barrier(scope);
  const inQuad = () => w.op('min', w.op('xor', w.builtin('localIndex'), 1 + w.roll(3)), w.invocations - 1);
  const other = scope === 'subgroup' ? inQuad() : w.below(w.invocations);
  w.yield(w.load(w.into(placeAt(root, other))));
  w.barrier(scope);
}

export function exchangeInStorage(w: Writer) {
  const scope = w.pick(['storage', 'storage', 'texture']);
  const other = w.apply('add', w.firstOfWorkgroup(), w.below(w.invocations));
  if (scope === 'storage') {
    const cell = (owner: Id) => placeAt(w.digests(), w.op('add', owner, w.total));
    w.store(cell(w.own()), w.any('u32'));
    w.barrier(scope);
    w.yield(w.load(cell(other)));
  } else {
    const board = texture(w, 'board', 'read-write', ['r32uint'], w.total, 1);
    const texel = (owner: Id) => ({ texture: board, coordinates: w.construct('vec2<u32>', [owner, w.u32(0)]) });
    w.effect({ kind: 'textureStore', ...texel(w.own()), value: w.any('vec4<u32>') });
    w.barrier(scope);
    w.yield(w.node({ kind: 'textureLoad', ...texel(other), type: 'vec4<u32>' }));
  }
  w.barrier(scope);
}

export function tally(w: Writer) {
  const type = w.pick(['u32', 'i32', 'f32']);
  const root = w.shared(array(atomic(type), 3));
  if (root === undefined) return;
  const op = w.pick(type === 'f32' ? ['add', 'sub'] : ['add', 'sub', 'min', 'max', 'or', 'xor']);
  w.node({ kind: 'atomic', op, place: placeAt(root, w.below(3)), args: [w.any(type)], type });
  w.barrier();
  w.yieldExact(w.node({ kind: 'atomic', op: 'load', place: placeAt(root, w.below(3)), args: [], type }));
  w.barrier();
}

export function uniformLoad(w: Writer) {
  const type = w.chance(0.6) ? 'u32' : w.randomType(false, 1);
  const root = w.shared(type);
  if (root === undefined) return;
  const value = w.any(type);
  w.if(w.op('eq', w.builtin('localIndex'), w.roll(w.invocations)), () => w.store(placeAt(root), value));
  w.observe(w.keep(w.node({ kind: 'uniformLoad', place: placeAt(root), type }), { isUniform: type === 'u32' }));
}

export function asyncCopy(w: Writer) {
  const [scalar, count] = [w.pick(['u32', 'f32']), w.pick([1, 2, 3, 4, 4, 8])];
  const root = w.shared(array(scalar, count * w.invocations));
  if (root === undefined) return;
  const first = w.op('mul', w.below(Math.floor(inputLength / count) - 1), w.chance(0.7) ? count : 1);
  w.effect({
    kind: 'copyAsync',
    to: placeAt(root, w.op('mul', w.builtin('localIndex'), count)),
    from: placeAt(w.input(scalar), first),
    count,
    ...(w.chance(0.5) && { valid: w.below(count + 2) }),
    ...(w.chance(0.5) && { cache: w.pick(['all', 'global']) }),
  });
  const pending = w.roll(2);
  for (let group = 0; group <= pending; group++) w.effect({ kind: 'commitCopies' });
  w.effect({ kind: 'waitCopies', pending });
  w.barrier();
  w.yield(w.load(placeAt(root, w.below(count * w.invocations))));
  w.barrier();
}

const needsAllLanes = /^(broadcast$|shuffle|quad)/;

export function subgroup(w: Writer) {
  const operators = Object.keys(subgroupSignatures) as SubgroupOperator[];
  const op = w.pick(operators.filter((each) => w.context.isUniform || !needsAllLanes.test(each)));
  const scalar = w.pick(/^(and|or|xor)$/.test(op) ? ['u32', 'i32'] : ['u32', 'i32', 'f32', 'f16', 'bf16']);
  const type = /^(elect|all|any|ballot)$/.test(op) ? 'bool' : numericOf(scalar, w.pick([1, 1, 2, 3, 4]));
  let value = w.any(type);
  // Only a product of ones and minus ones stays exact.
  if (isFloat(type) && /mul$/i.test(op)) value = w.apply('sign', w.op('add', value, 0.25));
  const args = op === 'elect' ? [] : [value];
  const distance = w.roll(4);
  if (op === 'shuffle') args.push(w.apply('rem', w.any('u32'), w.builtin('subgroupSize')));
  else if (/^(broadcast$|shuffle|quadBroadcast)/.test(op)) args.push(w.u32(distance));
  const result = w.node({
    kind: 'subgroup',
    op,
    args,
    type: subgroupSignatures[op](args.map((arg) => w.typeOf(arg)))!,
  });
  if (!needsAllLanes.test(op)) return w.yieldExact(result);
  const lane = w.builtin('laneId');
  const sources = {
    shuffleUp: () => w.op('sub', lane, distance),
    shuffleDown: () => w.op('add', lane, distance),
    shuffleXor: () => w.op('xor', lane, distance),
    shuffle: () => args[1],
    broadcast: () => args[1],
  };
  // A quad is used only if it is whole.
  const source = sources[op]?.() ?? w.op('or', lane, 3);
  const left = w.apply('sub', w.u32(w.invocations), w.apply('sub', w.builtin('localIndex'), lane));
  const present = w.apply('min', left, w.builtin('subgroupSize'));
  w.yieldExact(w.apply('select', value, result, w.apply('lt', source, present)));
}

export function matrixProduct(w: Writer) {
  const [m, n, k] = w.pick([
    [8, 8, 8],
    [16, 16, 16],
    [16, 8, 16],
    [16, 8, 8],
  ]);
  const element = w.pick(['f32', 'f16']);
  const sum = element === 'f16' && w.chance(0.7) ? 'f32' : element;
  const staged = element === 'f16' || w.chance(0.5) ? w.shared(array(element, inputLength)) : w.input('f32');
  const product = w.shared(array(sum, 24 * 16 + w.pick([0, 0, 1, 2])));
  if (staged === undefined || product === undefined) return;
  // Other workgroup variables may move the matrices' memory.
  if (w.chance(0.3)) uniformLoad(w);
  if (staged !== w.input('f32')) {
    const copy = (i: Id) => w.store(placeAt(staged, i), w.convert(element, w.load(placeAt(w.input('f32'), i))));
    w.for(w.builtin('localIndex'), w.u32(inputLength), copy, w.u32(w.invocations));
    w.barrier();
  }
  const address = (root: Id, first: number) => ({
    place: placeAt(root, w.u32(first)),
    stride: w.u32(w.pick([16, 24, 17])),
    order: w.pick(['row-major', 'column-major']),
  });
  const load = (type: ReturnType<typeof fragment>) =>
    w.node({ kind: 'fragmentLoad', type, ...address(staged, w.pick([0, 8, 64, 3])) });
  const type = fragment('result', sum, m, n);
  let addend = w.construct(type, w.chance(0.5) ? [] : [w.constant(sum, w.scalarValue(sum))]);
  for (let products = sum === 'f32' ? 1 + w.roll(2) : 1; products > 0; products--) {
    const [left, right] = [load(fragment('left', element, m, k)), load(fragment('right', element, k, n))];
    addend = w.node({ kind: 'fragmentMultiply', type, left, right, addend });
  }
  w.if(w.op('eq', w.builtin('subgroupId'), 0), () =>
    w.effect({ kind: 'fragmentStore', value: addend, ...address(product, 0) }),
  );
  w.barrier();
  w.for(w.builtin('localIndex'), w.u32(24 * 16), (i) => w.observe(w.load(placeAt(product, i))), w.u32(w.invocations));
  w.barrier();
}

/** Any f16 values make a tile, so this need not know how one is laid out. */
export function tileProduct(w: Writer) {
  const shape = { rows: w.invocations / 2, columns: w.pick([16, 32]), depth: 16 };
  const half = w.pick(['f16', 'f16', 'bf16']);
  const root = w.shared(array(half, 2 * inputLength));
  if (root === undefined) return;
  const fill = (i: Id) =>
    w.store(placeAt(root, i), w.convert(half, w.load(placeAt(w.input('f32'), w.op('rem', i, 509)))));
  w.for(w.builtin('localIndex'), w.u32(2 * inputLength), fill, w.u32(w.invocations));
  w.barrier();
  const tile = () => placeAt(root, w.u32(w.roll(2) * inputLength));
  const [isHeld, overlaps] = [w.chance(0.3), w.chance(0.5)];
  const type = array('f32', shape.columns / 2);
  const sums = w.node({
    kind: 'tileProduct',
    type,
    shape,
    left: isHeld ? w.any(array(half, 8)) : tile(),
    right: tile(),
    transposed: { left: !isHeld && w.chance(0.5), right: w.chance(0.5) },
    ...(w.chance(0.5) && { addend: w.any(type) }),
    ...(overlaps && { overlap: true }),
  });
  w.observe(overlaps ? w.node({ kind: 'tileWait', type, sums }) : sums);
  w.barrier();
}

/** Random accesses that need no other invocation: each reads what none writes, or what it alone owns. */
import { atomicAllows, atomicArity, type AtomicOperator } from '../../../src/ir/operations/effects.js';
import { scalarsOf } from '../../../src/ir/meaning/scalarise.js';
import type { Place } from '../../../src/ir/statement.js';
import { texelSize, type TextureFormat, texelOf } from '../../../src/ir/operations/texture.js';
import { placeAt } from '../../../src/passes/emitter.js';
import { std140 } from '../../../src/types/layout.js';
import { array, atomic, struct, vec } from '../../../src/types/type.js';
import { inputLength, range, type Writer } from './writer.js';

function readAndWrite(w: Writer, whole: Place) {
  if (w.chance(0.7)) {
    const part = w.into(whole);
    w.store(part, w.any(w.typeOf(part)));
  }
  if (w.chance(0.8)) w.yield(w.load(w.into(whole)));
}

export function variable(w: Writer) {
  let root = w.find(({ isVariable }) => isVariable === true);
  if (root === undefined || w.chance(0.3)) {
    const type = w.randomType(false);
    const isPrivate = !w.context.isPure && w.chance(0.2);
    root = isPrivate
      ? w.global({ space: 'private', type })
      : w.variable(type, w.chance(0.5) ? w.any(type) : undefined).root;
    w.keep(root, { isVariable: true });
  }
  readAndWrite(w, placeAt(root));
}

export function record(w: Writer) {
  const type = () => {
    const items = array(w.randomType(true));
    return w.chance(0.5) ? items : struct({ head: w.randomType(true, 0), items });
  };
  const root = w.buffer('records', 'read-write', type, w.total);
  const path = w.typeOf(root).kind === 'struct' ? [{ member: 1 }] : [];
  readAndWrite(w, { root, path: [...path, { index: w.own() }] });
}

export function constantMemory(w: Writer) {
  const table = () => {
    const type = array(w.randomType(false, 1), 1 + w.roll(4));
    return w.global({ space: 'constant', type, values: scalarsOf(type).map((scalar) => w.scalarValue(scalar)) });
  };
  const uniform = () =>
    w.binding('settings', () => {
      const type = std140(struct({ first: w.randomType(true), second: w.randomType(true, 1) }));
      return [{ space: 'uniform', access: 'read', type }, w.contents(type)];
    });
  w.yield(w.load(w.into(placeAt(w.pick([table, uniform])()))));
}

export function bufferArray(w: Writer) {
  const root = w.binding('parts', () => [
    { space: 'storage', access: 'read', type: array('i32'), count: 2 },
    [w.contents(array('i32'), 5), w.contents(array('i32'), 9)],
  ]);
  const which = w.below(2);
  w.yield(w.load(placeAt(root, which, w.apply('rem', w.any('u32'), w.length(placeAt(root, which))))));
}

/** An index that may be out of bounds, behind a branch or with its value discarded. */
export function guardedLoad(w: Writer) {
  const root = w.input('u32');
  const index = w.chance(0.5) ? w.any('u32') : w.below(2 * inputLength);
  const isInside = w.apply('lt', index, w.length(placeAt(root)));
  if (w.chance(0.6)) w.if(isInside, () => w.observe(w.load(placeAt(root, index))));
  else w.yield(w.apply('select', w.any('u32'), w.load(placeAt(root, index)), isInside));
}

export function view(w: Writer) {
  const form = w.pick(['u8', 'u16', 'wide', 'wide']);
  const width = form === 'u8' ? 1 : form === 'u16' ? 2 : w.pick([2, 4]);
  const scalar = form === 'wide' ? w.pick(['u32', 'f32']) : 'u32';
  const place = placeAt(w.input(scalar), w.op('mul', w.below(inputLength / width), width));
  const type = form === 'wide' ? vec(width as 2, scalar) : scalar;
  w.yield(w.node({ kind: 'load', place, view: form, type }));
}

export function wideStore(w: Writer) {
  const width = w.pick([2, 4]);
  const first = w.op('mul', w.op('add', w.own(), w.total), 4);
  w.effect({ kind: 'store', place: placeAt(w.digests(), first), view: 'wide', value: w.any(vec(width, 'u32')) });
  w.yield(w.load(placeAt(w.digests(), w.apply('add', first, w.below(4)))));
}

const commutative = ['add', 'min', 'max', 'and', 'or', 'xor'];

/** Any atomic on a cell that the invocation owns; or, on a cell for each, one whose order does not show. */
export function atomicAccess(w: Writer) {
  const scalars = ['u32', 'i32', 'f32'] as const;
  const cells = () => array(struct(Object.fromEntries(scalars.map((scalar) => [scalar, atomic(scalar)]))));
  const root = w.buffer('counters', 'read-write', cells, commutative.length + w.total);
  const member = w.roll(3);
  const type = scalars[member]!;
  const op = w.pick((Object.keys(atomicArity) as AtomicOperator[]).filter((each) => atomicAllows(atomic(type), each)));
  const isShared = commutative.includes(op) && w.chance(0.4);
  const index = isShared ? w.u32(commutative.indexOf(op)) : w.op('add', w.own(), commutative.length);
  const place = { root, path: [{ index }, { member }] };
  const args = range(atomicArity[op]).map(() => w.any(type));
  if (op === 'compareExchange' && w.chance(0.5))
    args[0] = w.node({ kind: 'atomic', op: 'load', place, args: [], type });
  const before = w.node({ kind: 'atomic', op, place, args, type });
  if (!isShared && op !== 'store') w.yieldExact(before);
}

export const texture = (
  w: Writer,
  name: string,
  access: string,
  formats: TextureFormat[],
  width: number,
  height: number,
) =>
  w.binding(name, () => {
    const format = w.pick(formats);
    const size = width * height * texelSize(format);
    const { bytes } = w.contents(
      array(format.endsWith('16float') ? 'f16' : format.endsWith('32float') ? 'f32' : 'u32'),
      size,
    );
    const declaration = { space: 'texture', access, texel: texelOf(format), ...(access !== 'read' && { format }) };
    return [declaration, { width, height, format, bytes: bytes.slice(0, size) }];
  });

export const texelType = (w: Writer, id: number) => vec(4, w.globals.find((global) => global.id === id)!.texel);

export function textureRead(w: Writer) {
  if (w.chance(0.3)) {
    const image = texture(w, 'image', 'read', ['rgba8unorm', 'rgba16float'], 4, 2);
    const sampler = w.binding('sampler', () => [
      { space: 'sampler' },
      { filter: w.pick(['nearest', 'linear']), address: w.pick(['clamp-to-edge', 'repeat', 'mirror-repeat']) },
    ]);
    const coordinates = w.op('add', w.op('mul', w.any('vec2<f32>'), 0.5), 0.0625);
    return w.yieldInexact(w.node({ kind: 'textureSample', texture: image, sampler, coordinates, type: 'vec4<f32>' }));
  }
  const texels = texture(
    w,
    'texels',
    'read',
    ['rgba8uint', 'rgba8sint', 'rgba16sint', 'rg32uint', 'rgba32float'],
    3,
    5,
  );
  const size = w.yield(w.node({ kind: 'textureSize', texture: texels, type: 'vec2<u32>' }));
  const coordinates = w.convert(w.pick(['vec2<u32>', 'vec2<i32>']), w.apply('rem', w.any('vec2<u32>'), size));
  w.yield(w.node({ kind: 'textureLoad', texture: texels, coordinates, type: texelType(w, texels) }));
}

export function textureWrite(w: Writer) {
  const canvas = texture(
    w,
    'canvas',
    'write',
    ['rgba32uint', 'rg32sint', 'r32uint', 'rgba8uint', 'rgba16uint'],
    w.total,
    1,
  );
  const coordinates = w.construct('vec2<u32>', [w.own(), w.u32(0)]);
  w.effect({
    kind: 'textureStore',
    texture: canvas,
    coordinates,
    value: w.op('and', w.any(texelType(w, canvas)), 255),
  });
}

export function debugging(w: Writer) {
  const value = w.any('u32');
  if (w.chance(0.5)) w.effect({ kind: 'print', parts: ['', ' and ', ''], args: [value, w.any('vec2<f32>')] });
  else w.effect({ kind: 'assert', condition: w.apply('ge', w.op('or', value, 1), value), message: 'or never lowers' });
}

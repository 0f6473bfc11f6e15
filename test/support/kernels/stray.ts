/**
 * Stores out of bounds. Such a store is dropped or lands elsewhere in its own variable, so each goes to memory named
 * `stray…`, whose contents count only on a back end that drops them. Everything around it must be unharmed.
 */
import type { Id, Place } from '../../../src/ir/statement.js';
import { placeAt } from '../../../src/passes/emitter.js';
import { array, atomic, vec } from '../../../src/types/type.js';
import { texture } from './memory.js';
import type { Writer } from './writer.js';

export const isStray = (name: string | undefined) => name?.startsWith('stray') === true;

/** `own`, or in some invocations an index from `count` on: just past the end, far past it, or negative. */
function astray(w: Writer, own: Id, count: number) {
  const loaded = w.load(placeAt(w.input('u32'), w.op('add', w.builtin('localIndex'), w.roll(100))));
  const wild = w.chance(0.5) ? w.op('add', w.op('and', loaded, 7), count) : w.op('max', loaded, count);
  return w.apply('select', own, wild, w.op('ne', w.op('rem', loaded, 3), 0));
}

const signedOrNot = (w: Writer, index: Id) => w.convert(w.pick(['u32', 'i32']), index);

/** Four words for each invocation. The last few keep the binding from ending at a round address. */
const strayWords = (w: Writer) => w.buffer('stray', 'write', () => array('u32'), 4 * w.total + (w.seed % 4));

function inBuffer(w: Writer) {
  const first = w.op('mul', w.own(), 4);
  const index = astray(w, first, 4 * w.total + (w.seed % 4));
  if (w.chance(0.6)) return w.store(placeAt(strayWords(w), signedOrNot(w, index)), w.any('u32'));
  // The last vector may be partly inside, and is out of bounds all the same.
  const place = placeAt(strayWords(w), w.op('and', index, 2 ** 32 - 4));
  w.effect({ kind: 'store', place, view: 'wide', value: w.any(vec(4, 'u32')) });
}

function inAtomics(w: Writer) {
  const root = w.buffer('strayCounters', 'read-write', () => array(atomic('u32')), w.total);
  const place = placeAt(root, signedOrNot(w, astray(w, w.own(), w.total)));
  w.node({ kind: 'atomic', op: w.pick(['add', 'max', 'store', 'exchange']), place, args: [w.any('u32')], type: 'u32' });
}

function inTexture(w: Writer) {
  const target = texture(w, 'strayTexels', 'write', ['r32uint'], w.total, 1);
  const [x, y] = w.chance(0.5) ? [astray(w, w.own(), w.total), w.u32(0)] : [w.own(), astray(w, w.u32(0), 1)];
  const coordinates = w.convert(w.pick(['vec2<u32>', 'vec2<i32>']), w.construct('vec2<u32>', [x, y]));
  w.effect({ kind: 'textureStore', texture: target, coordinates, value: w.any('vec4<u32>') });
}

/** Between two neighbours, which are read afterwards. */
function inVariable(w: Writer) {
  const space = w.pick(['function', 'private', 'workgroup']);
  const rows = space === 'workgroup' ? w.invocations : w.pick([1, 3, 12]);
  const type = array(w.pick([array('u32', 2), vec(2, 'u32')]), rows);
  const declare = (label?: string): Id | undefined =>
    space === 'workgroup'
      ? w.shared(type, label)
      : space === 'private'
        ? w.global({ space, type, label })
        : w.variable(type, undefined, label).root;
  const [before, stray, after] = [declare(), declare('strayVariable'), declare()];
  if (before === undefined || stray === undefined || after === undefined) return;
  const row = space === 'workgroup' ? w.builtin('localIndex') : w.below(rows);
  const column = w.below(2);
  const neighbours = [before, after].map((root): Place => placeAt(root, row, column));
  for (const place of neighbours) w.store(place, w.any('u32'));
  const path = w.chance(0.6) ? [astray(w, row, rows), column] : [row, astray(w, column, 2)];
  w.store(placeAt(stray, ...path.map((index) => signedOrNot(w, index))), w.any('u32'));
  for (const place of neighbours) w.observe(w.load(place));
  w.store(placeAt(strayWords(w), w.op('mul', w.own(), 4)), w.load(placeAt(stray, row, column)));
}

export const strayStore = (w: Writer) => w.pick([inBuffer, inBuffer, inVariable, inVariable, inAtomics, inTexture])(w);

/** Random tile loads, alone or at the head of a loop, and tile stores. Their matrices have ragged edges and batches. */
import type { Id } from '../../../src/ir/statement.js';
import { placeAt } from '../../../src/passes/emitter.js';
import { array } from '../../../src/types/type.js';
import { range, type Writer } from './writer.js';

const matrixLength = 2304;

/** A piece whose counts are multiples of `unit`, in a matrix that ends within `matrixLength` elements of `start`. */
function piece(w: Writer, root: Id, start: Id, unit: number, sides: { rows: number; columns: number }) {
  const count = (most: number) => w.op('mul', w.op('rem', w.uniformWord(), Math.floor(most / unit) + 1), unit);
  const batches = range(w.roll(2));
  const before = (position: Id) => w.op('sub', position, w.chance(0.3) ? 8 : 0);
  return {
    place: placeAt(root, w.apply('add', start, count(8))),
    extents: [w.chance(0.5) ? w.u32(40) : count(40), w.op('rem', w.uniformWord(), 24), ...batches.map(() => w.u32(2))],
    strides: [w.op('add', count(8), 40), ...batches.map(() => w.u32(1144))],
    corner: [
      before(count(16)),
      before(w.op('rem', w.uniformWord(), 8)),
      ...batches.map(() => w.op('rem', w.uniformWord(), 3)),
    ],
    sides,
  };
}

function operand(w: Writer, stages: number) {
  const element = w.pick(['f16', 'bf16', 'f32']);
  const sides = { rows: 16, columns: w.pick([16, 32]) };
  const pitch = element === 'f32' || w.chance(0.4) ? sides.columns + w.pick([0, 8]) : undefined;
  const root = w.shared(array(element, stages * sides.rows * (pitch ?? sides.columns)));
  if (root === undefined) return [];
  const source = w.buffer(`${element} matrix`, 'read', () => array(element), matrixLength);
  const { corner, ...matrix } = piece(w, source, w.u32(0), w.pick([8, 8, 4, 2, 1]), sides);
  const moving = w.roll(2);
  const load = (step: Id) =>
    w.node({
      kind: 'tileLoad',
      type: 'u32',
      to: placeAt(root),
      ...matrix,
      corner: corner.map((first, axis) => (axis === moving ? w.apply('add', first, w.op('mul', step, 8)) : first)),
      ...(pitch !== undefined && { pitch }),
    });
  const read = (start: Id) => {
    for (let reads = 0; reads < 3; reads++) {
      const index = w.apply('add', w.op('mul', w.below(sides.rows), pitch ?? sides.columns), w.below(sides.columns));
      w.observe(w.load(placeAt(root, w.apply('add', start, index))));
    }
  };
  return [{ load, read }];
}

export function tileLoads(w: Writer) {
  const stages = w.pick([1, 1, 2, 3]);
  const operands = range(1 + w.roll(2)).flatMap(() => operand(w, stages));
  const body = (step: Id) =>
    w.within({}, () => {
      const starts = operands.map(({ load }) => load(step));
      if (w.chance(0.2)) w.barrier();
      operands.forEach(({ read }, i) => read(starts[i]!));
      if (w.chance(0.3)) operands[0]?.read(starts[0]!);
    });
  if (w.chance(0.2)) body(w.u32(0));
  else
    for (let loops = 1 + w.roll(2); loops > 0; loops--) w.for(w.u32(w.roll(2)), w.op('rem', w.uniformWord(), 6), body);
}

export function tileStore(w: Writer) {
  const [element, width] = [w.pick(['f16', 'bf16', 'f32']), w.pick([1, 2, 4])];
  const workgroups = w.total / w.invocations;
  const root = w.buffer(`${element} results`, 'write', () => array(element), workgroups * matrixLength);
  const start = w.op('mul', w.op('div', w.firstOfWorkgroup(), w.invocations), matrixLength);
  const sides = { rows: w.invocations / 2, columns: 16 };
  w.effect({ kind: 'tileStore', ...piece(w, root, start, width, sides), values: w.any(array(element, 8)), width });
  w.barrier('storage');
}

/**
 * Lets a kernel run over a grid that is longer along some axis than the device allows. The folded kernel numbers
 * the workgroups that really run, and works out its ids from that number and the wanted grid, which it takes as
 * one more uniform, after all other bindings. Tuning files hold its hash, so its ids and their order must not change.
 */
import { cached } from '../ir/cached.js';
import type { Kernel } from '../ir/kernel.js';
import type { BuiltinName } from '../ir/operations/effects.js';
import type { Id, Statement } from '../ir/statement.js';
import { mapBlocks, mapBodies } from '../ir/traversal/map.js';
import { Emitter, nextBinding, placeAt } from './emitter.js';

type Counts = readonly [number, number, number];

/** A grid within `limit` with at least as many workgroups as `wanted`, if one exists whose numbers fit a u32. */
export function foldedGrid(wanted: Counts, limit: Counts): Counts | undefined {
  const total = wanted[0] * wanted[1] * wanted[2];
  const rows = Math.ceil(total / limit[0]);
  const columns = Math.ceil(total / rows);
  return rows <= limit[1] && rows * columns <= 2 ** 32 ? [columns, rows, 1] : undefined;
}

/** A builtin's value in the wanted `grid` or, with no `name`, whether this workgroup is surplus. */
function derive(emit: Emitter, grid: Id, name?: BuiltinName): Id {
  const wanted = emit.load(placeAt(grid));
  if (name === 'workgroupCount') return wanted;
  const running = emit.builtin('workgroupId');
  const before = emit.apply('mul', emit.member(running, 1), emit.member(emit.builtin('workgroupCount'), 0));
  const number = emit.apply('add', before, emit.member(running, 0));
  const [width, height] = [emit.member(wanted, 0), emit.member(wanted, 1)];
  const row = emit.apply('div', number, width);
  const layer = emit.apply('div', row, height);
  if (name === undefined) return emit.apply('ge', layer, emit.member(wanted, 2));
  const own = emit.construct('vec3<u32>', [emit.apply('rem', number, width), emit.apply('rem', row, height), layer]);
  if (name === 'workgroupId') return own;
  const sides = emit.kernel.workgroup.map((side) => emit.u32(side));
  return emit.apply('add', emit.apply('mul', own, emit.construct('vec3<u32>', sides)), emit.builtin('localId'));
}

function fold(kernel: Kernel): Kernel {
  const emit = new Emitter(kernel);
  const slot = { name: 'isokernel.grid', label: 'grid', group: 0, binding: nextBinding(kernel) };
  const grid = emit.global({ ...slot, space: 'uniform', access: 'read', type: 'vec3<u32>' });
  const rewrite = (body: readonly Statement[]): Statement[] =>
    body.flatMap((statement) => {
      if (statement.kind !== 'builtin' || !['globalId', 'workgroupId', 'workgroupCount'].includes(statement.name))
        return mapBlocks(statement, rewrite);
      const { id, type, at, name } = statement;
      return emit.block(() =>
        emit.push({ kind: 'apply', id, type, at, op: 'construct', args: [derive(emit, grid, name)] }),
      );
    });
  const rewritten = mapBodies(kernel, rewrite);
  const guard = emit.block(() => emit.if(derive(emit, grid), () => emit.effect({ kind: 'return' })));
  return { ...rewritten, globals: emit.globals, body: [...guard, ...rewritten.body] };
}

/** The kernel that each folded one was made from. */
export const unfolded = new WeakMap<Kernel, Kernel>();

export const foldGrid = /* @__PURE__ */ cached((kernel: Kernel): Kernel => {
  const variant = fold(kernel);
  unfolded.set(variant, kernel);
  return variant;
});

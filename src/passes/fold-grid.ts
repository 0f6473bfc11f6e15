/**
 * Lets a kernel run over a grid that is longer along some axis than the device allows. The folded kernel numbers
 * the workgroups that really run, and works out its ids from that number and the wanted grid, which it takes as
 * one more uniform, after all other bindings. Tuning files hold its hash, so its ids and their order must not change.
 */
import { cached } from '../ir/cached.js';
import { type Kernel, nextBinding } from '../ir/kernel.js';
import type { Operator } from '../ir/operations/operators.js';
import type { Builtin, Id, Statement } from '../ir/statement.js';
import { symbolsOf } from '../ir/analysis/symbols.js';
import { mapBlocks, mapBodies } from '../ir/traversal/map.js';
import type { Type } from '../types/type.js';

type Counts = readonly [number, number, number];

/** A grid within `limit` with at least as many workgroups as `wanted`, if one exists whose numbers fit a u32. */
export function foldedGrid(wanted: Counts, limit: Counts): Counts | undefined {
  const total = wanted[0] * wanted[1] * wanted[2];
  const rows = Math.ceil(total / limit[0]);
  const columns = Math.ceil(total / rows);
  return rows <= limit[1] && rows * columns <= 2 ** 32 ? [columns, rows, 1] : undefined;
}

function fold(kernel: Kernel): Kernel {
  const grid = symbolsOf(kernel).nextId;
  let nextId = grid + 1;

  /** Statements that work out one id into `target`; without one, those that end a surplus workgroup. */
  function derive(target?: Builtin): Statement[] {
    const statements: Statement[] = [];
    const define = (make: (id: Id) => Statement): Id => {
      const id = nextId++;
      statements.push(make(id));
      return id;
    };
    const apply = (op: Operator, args: Id[], type: Type = 'u32'): Id =>
      define((id) => ({ kind: 'apply', id, type, op, args }));
    const builtin = (name: Builtin['name']): Id => define((id) => ({ kind: 'builtin', id, type: 'vec3<u32>', name }));
    const part = (of: Id, index: number): Id => define((id) => ({ kind: 'member', id, type: 'u32', of, index }));
    const finish = (value: Id, { id, type, at }: Builtin): Statement[] => [
      ...statements,
      { kind: 'apply', id, type, at, op: 'construct', args: [value] },
    ];

    const wanted = define((id) => ({ kind: 'load', id, type: 'vec3<u32>', place: { root: grid, path: [] } }));
    if (target?.name === 'workgroupCount') return finish(wanted, target);
    const running = builtin('workgroupId');
    const number = apply('add', [
      apply('mul', [part(running, 1), part(builtin('workgroupCount'), 0)]),
      part(running, 0),
    ]);
    const [width, height] = [part(wanted, 0), part(wanted, 1)];
    const row = apply('div', [number, width]);
    const layer = apply('div', [row, height]);
    if (target === undefined) {
      const condition = apply('ge', [layer, part(wanted, 2)], 'bool');
      return [...statements, { kind: 'if', condition, then: [{ kind: 'return' }], otherwise: [] }];
    }
    const workgroupId = apply(
      'construct',
      [apply('rem', [number, width]), apply('rem', [row, height]), layer],
      'vec3<u32>',
    );
    if (target.name === 'workgroupId') return finish(workgroupId, target);
    const sides = kernel.workgroup.map((value) => define((id) => ({ kind: 'constant', id, type: 'u32', value })));
    const corner = apply('mul', [workgroupId, apply('construct', sides, 'vec3<u32>')], 'vec3<u32>');
    return finish(apply('add', [corner, builtin('localId')], 'vec3<u32>'), target);
  }

  const rewrite = (body: readonly Statement[]): Statement[] =>
    body.flatMap((statement) =>
      statement.kind === 'builtin' && ['globalId', 'workgroupId', 'workgroupCount'].includes(statement.name)
        ? derive(statement)
        : mapBlocks(statement, rewrite),
    );

  const rewritten = mapBodies(kernel, rewrite);
  const binding = nextBinding(kernel);
  return {
    ...rewritten,
    globals: [
      ...kernel.globals,
      {
        id: grid,
        name: 'isokernel.grid',
        label: 'grid',
        space: 'uniform',
        access: 'read',
        type: 'vec3<u32>',
        group: 0,
        binding,
      },
    ],
    body: [...derive(), ...rewritten.body],
  };
}

/** The kernel that each folded one was made from. */
export const unfolded = new WeakMap<Kernel, Kernel>();

export const foldGrid = /* @__PURE__ */ cached((kernel: Kernel): Kernel => {
  const variant = fold(kernel);
  unfolded.set(variant, kernel);
  return variant;
});

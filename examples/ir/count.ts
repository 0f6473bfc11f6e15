import { type Kernel, layoutOf, type Type } from 'isokernel';
import { foldKernel, type Id, partCount, type Place, symbolsOf } from 'isokernel/ir';

/** Operations on scalars, and bytes that storage buffers are asked for. */
export interface Count {
  readonly operations: number;
  readonly bytes: number;
}

const sum = (counts: readonly Count[], times = 1): Count => ({
  operations: times * counts.reduce((total, { operations }) => total + operations, 0),
  bytes: times * counts.reduce((total, { bytes }) => total + bytes, 0),
});

/**
 * What one invocation does if it takes every arm of every branch. A loop whose bounds are not constants counts as
 * `passes` passes. Of memory accesses, it counts loads and stores.
 */
export function count(kernel: Kernel, passes = 1): Count {
  const { definitions, globals, types } = symbolsOf(kernel);
  const valueOf = (id: Id): number => {
    const definition = definitions.get(id);
    return definition?.kind === 'constant' ? Number(definition.value) : NaN;
  };
  const access = ({ root }: Place, size: number): Count => ({
    operations: 0,
    bytes: globals.get(root)?.space === 'storage' ? size : 0,
  });
  const { body } = foldKernel<Count>(kernel, {
    apply: ({ op, type }) => ({ operations: op === 'construct' ? 0 : Math.max(1, partCount(type) ?? 1), bytes: 0 }),
    load: ({ place, type, view }) => access(place, view === 'u8' ? 1 : view === 'u16' ? 2 : layoutOf(type).size),
    store: ({ place, value }) => access(place, layoutOf(types.get(value) as Type).size),
    for({ from, to, step }, inside) {
      const known = Math.ceil((valueOf(to) - valueOf(from)) / valueOf(step));
      return sum(inside, Number.isNaN(known) ? passes : Math.max(0, known));
    },
    loop: (_, ...blocks) => sum(blocks.flat(), passes),
    otherwise: (_, ...blocks) => sum(blocks.flat()),
  });
  return sum(body);
}

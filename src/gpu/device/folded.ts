/** Dispatches a grid that is over the device's limit along some axis. A page loads this only if it has one. */
import { andThen } from '../../free/free.js';
import type { Kernel } from '../../ir/kernel.js';
import { foldedGrid, foldGrid } from '../../passes/fold-grid.js';
import type { Bound, PipelineHandle, Workgroups } from '../command.js';
import { gpuError } from '../error.js';
import { type Gpu, send } from '../program.js';

export function launchFolded(
  loader: { load(kernel: Kernel): Gpu<PipelineHandle> },
  kernel: Kernel,
  given: readonly Bound[],
  wanted: Workgroups,
  limit: Workgroups,
): Gpu<void> {
  const workgroups = foldedGrid(wanted, limit);
  if (workgroups === undefined)
    throw gpuError(
      'limit',
      `${wanted.join(' by ')} workgroups are more than the device's workgroups limit lets one dispatch have. Split the work.`,
    );
  const bytes = new Uint8Array(Uint32Array.of(...wanted, 0).buffer);
  const bindings: Bound[] = [...given, { kind: 'inline', bytes }];
  return andThen(loader.load(foldGrid(kernel)), (pipeline) =>
    send({ tag: 'Dispatch', pipeline, bindings, workgroups }),
  );
}

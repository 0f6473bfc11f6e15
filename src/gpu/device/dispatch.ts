/** From a kernel, its arguments and a grid to `Load` and `Dispatch`. A grid over the device's limits is folded into them. */
import { andThen, defer, mapResult, pure } from '../../free/free.js';
import { bindArguments } from './arguments.js';
import { withOwnBytes } from './borrow.js';
import { DeviceBuffer } from './buffer.js';
import type { Bound, DeviceHandle, PipelineHandle, Workgroups } from '../command.js';
import { eagerly, invalidArgument } from '../error.js';
import { type Gpu, onDemand, send } from '../program.js';
import { isWgsl, kernelOf, slotsOf, type Source } from '../../ir/source.js';
import { assertCount } from '../executor/validate.js';

/** A count along x, or along up to three axes. */
export type Extent = number | readonly [number, number?, number?];

/**
 * How much to dispatch: so many `workgroups`, enough of them for so many `invocations`, or as many as the first
 * three u32 of an `indirect` buffer say. The first two may pass the device's limit along an axis.
 */
export type Grid =
  { readonly workgroups: Extent } | { readonly invocations: Extent } | { readonly indirect: DeviceBuffer };

const notAGrid = (): Error =>
  invalidArgument(
    'A grid is either { workgroups } or { invocations }, with one to three counts, or { indirect }, with a buffer.',
  );

const counted = (count: number): number => assertCount(count, "A grid's count");

function axes(extent: Extent | undefined): Workgroups {
  if (typeof extent !== 'number' && !(Array.isArray(extent) && extent.length >= 1 && extent.length <= 3))
    throw notAGrid();
  return typeof extent === 'number'
    ? [counted(extent), 1, 1]
    : [counted(extent[0]), counted(extent[1] ?? 1), counted(extent[2] ?? 1)];
}

function workgroupsOf(source: Source, grid: Exclude<Grid, { indirect: unknown }>): Workgroups {
  if ('workgroups' in grid)
    return axes((grid as { invocations?: Extent }).invocations === undefined ? grid.workgroups : undefined);
  const size = kernelOf(source)?.workgroup;
  if (size === undefined)
    throw invalidArgument(`The workgroup size of "${source.name}" could not be read. Give { workgroups }.`);
  const [x, y, z] = axes(grid.invocations);
  return [Math.ceil(x / size[0]), Math.ceil(y / size[1]), Math.ceil(z / size[2])];
}

/** Few pages have so large a grid, so the pass is loaded for the first one. */
const withFolding = /* @__PURE__ */ onDemand(() => import('./folded.js'));

/** Dispatches on one device, loading each kernel the first time that it is met. */
export class Dispatcher {
  readonly #pipelines = new WeakMap<Source, PipelineHandle>();

  constructor(private readonly device: DeviceHandle) {}

  load(source: Source): Gpu<PipelineHandle> {
    const known = this.#pipelines.get(source);
    if (known !== undefined) return pure(known);
    return mapResult(send({ tag: 'Load', device: this.device, source }), (pipeline) => {
      this.#pipelines.set(source, pipeline);
      return pipeline;
    });
  }

  dispatch(source: Source, args: object, grid: Grid): Gpu<void> {
    return defer(() => {
      const known = this.#pipelines.get(source);
      if (known !== undefined) return this.#launch(source, known, bindArguments(source, known.bindings, args), grid);
      // Host values are taken before the wait for the compiler, but a refused kernel is the first thing to report.
      const bindings = eagerly(() => bindArguments(source, slotsOf(source), args).map(withOwnBytes));
      return andThen(this.load(source), (pipeline) => this.#launch(source, pipeline, bindings(), grid));
    });
  }

  /** The pipeline may be that of an equal kernel, so a folded variant is made from `source`, whose lines a refusal must name. */
  #launch(source: Source, pipeline: PipelineHandle, bindings: readonly Bound[], grid: Grid): Gpu<void> {
    if (typeof grid !== 'object' || (grid as unknown) === null) throw notAGrid();
    if ('indirect' in grid) {
      if (!(grid.indirect instanceof DeviceBuffer) || 'workgroups' in grid || 'invocations' in grid) throw notAGrid();
      return send({ tag: 'Dispatch', pipeline, bindings, workgroups: grid.indirect.range });
    }
    const wanted = workgroupsOf(source, grid);
    const workgroups: Workgroups = wanted[0] * wanted[1] * wanted[2] === 0 ? [0, 0, 0] : wanted;
    const limit = this.device.abilities.limits.workgroups;
    // A user's own text runs as it is, so the executor refuses a grid that is too large for it.
    if ((workgroups[0] <= limit[0] && workgroups[1] <= limit[1] && workgroups[2] <= limit[2]) || isWgsl(source))
      return send({ tag: 'Dispatch', pipeline, bindings, workgroups });
    const own = bindings.map(withOwnBytes);
    return withFolding(({ launchFolded }) => launchFolded(this, source, own, workgroups, limit));
  }
}

/** Linear layers with hooks of the user's own: the checks of their arguments, and the call. */
import { blockSize, type BlockType } from '../../formats/index.js';
import { type Device, type DeviceBuffer, f32, Gpu, pickTiling } from '../../index.js';
import { demandCounts, type Floats, refuse, weightsOf } from '../common/arguments.js';
import { type LayerBuffers, layerOf, type LayerOptions, layerOptions } from './common.js';
import { keyedHook, type LinearHook, rowsTogether } from './hook.js';
import { linear } from './linear.js';
import { type Matrix, type Named, type Part, RESERVED } from './plan.js';
import { runLayer } from './program.js';
import { withinMethod } from './shortlist.js';

/** One or two matrices of `m` rows, whose sums go to one hook. */
export interface Projection {
  readonly m: number;
  /** Each `w` is an array of floats, or else holds raw blocks of the type `weights`. */
  readonly matrices: readonly {
    readonly w: DeviceBuffer;
    readonly weights?: BlockType;
    readonly bias?: Floats | undefined;
  }[];
  readonly hook: LinearHook;
}

/** The projections of one input, whose rows are `k` long, and how to run them. */
export interface ProjectOptions extends LayerOptions {
  readonly k: number;
  readonly projections: readonly Projection[];
}

function demandFloats(name: string, buffer: Floats | undefined, length: number): void {
  if (buffer === undefined) return;
  if (buffer.type.element !== f32) refuse(`${name} must be an array of f32`);
  if (buffer.length < length) refuse(`${name} needs ${length} elements, and has ${buffer.length}`);
}

function partOf({ m, matrices, hook }: Projection, k: number): Part {
  demandCounts({ m });
  if (matrices.length < 1 || matrices.length > 2)
    refuse(`a projection has one or two matrices; got ${matrices.length}`);
  if (m % rowsTogether(hook) !== 0) refuse(`a hook that takes pairs needs an even m; got ${m}`);
  const reserved = Object.keys(hook.bindings).find((name) => RESERVED.test(name));
  if (reserved !== undefined) refuse(`a hook cannot bind "${reserved}", which the kernels bind themselves`);
  const checked = matrices.map(({ w, weights: given, bias }): Matrix => {
    const weights = weightsOf('w', w, given, [m, k]);
    const bytes = ((m * k) / blockSize(weights).elements) * blockSize(weights).bytes;
    if (w.size < bytes) refuse(`w needs ${bytes} bytes of ${weights} at this shape, and has ${w.size}`);
    demandFloats('bias', bias, m);
    return { w, weights, bias };
  });
  return { m, matrices: checked, hook: keyedHook(hook, matrices.length) };
}

function demandKnown(noun: string, given: object, known: readonly string[]): void {
  const unknown = Object.keys(given).find((name) => !known.includes(name));
  if (unknown !== undefined) refuse(`project has no ${noun} "${unknown}". It has ${known.join(', ')}`);
}

/**
 * Projects `n` rows of `x` by several matrices, after an RMS norm if there is a `gain`, and gives the sums to hooks.
 * `buffers` also has the argument of each binding of the hooks. For one token it is one dispatch.
 */
export const project = (device: Device, buffers: LayerBuffers & Named, options: ProjectOptions): Gpu<void> =>
  Gpu.region(function* () {
    const [{ x, gain }, { k, projections }] = [buffers, options];
    demandKnown('option', options, ['k', 'projections', 'tiling', ...layerOptions]);
    demandKnown('buffer', buffers, ['x', 'gain', ...projections.flatMap(({ hook }) => Object.keys(hook.bindings))]);
    if ((x as unknown) === undefined) refuse('the buffer x is missing');
    const { shape, parameters } = layerOf(buffers, options, k);
    if (x.length < shape.n * k) refuse(`x needs ${shape.n * k} elements, and has ${x.length}`);
    demandFloats('gain', gain, k);
    const parts = projections.map((projection) => partOf(projection, k));
    const m = parts.reduce((rows, part) => rows + part.m * part.matrices.length, 0);
    const [weights, { abilities }] = [parts[0]?.matrices[0]?.weights ?? 'F32', device];
    const like = { ...shape, m, weights, output: f32, bias: false, accumulate: false } as const;
    const tiling = pickTiling(linear.family, like, abilities, withinMethod(like, abilities, options.tiling));
    yield* runLayer(device, { ...shape, ...parameters, x, gain, parts, given: buffers }, tiling);
  });

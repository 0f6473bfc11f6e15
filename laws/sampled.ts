/** Checks a run that is too large for the evaluator, such as a benchmark's, at sampled outputs. */
import { type Family, type FamilyArguments, untyped } from '../src/family/family.js';
import type { Point } from '../src/family/space.js';
import { defer, mapResult } from '../src/free/free.js';
import type { Device } from '../src/gpu/device/device.js';
import type { Gpu } from '../src/gpu/program.js';
import { drawExactInputs } from './cases/exact.js';
import { type Bytes, drawInputs } from './cases/inputs.js';
import { outputJudge } from './judge/outputs.js';
import type { Verdict } from './judge/verdict.js';
import { download, upload } from './run/execute.js';

export const defaultSamples = 512;

export interface SampledOptions {
  readonly seed?: number;
  /** Draws inputs whose sums are exact. A sum of millions of terms is undecided on any others. */
  readonly exact?: boolean;
  /** Values or bytes for some of the buffers. */
  readonly given?: Readonly<Record<string, unknown>>;
  readonly samples?: number;
}

export interface Filled<Buffers> {
  /** What the family's program takes. */
  readonly buffers: FamilyArguments<Buffers>;
  readonly inputs: Bytes;
  /** Reads the outputs and judges them. An inout must have been updated exactly once. */
  readonly verify: Gpu<Verdict>;
}

/** A family's buffers on a device, with random inputs and sentinels. They last until the region ends. */
export const fillBuffers = <Shape, Tiling, Buffers>(
  device: Device,
  typed: Family<Shape, Tiling, Buffers>,
  typedShape: NoInfer<Shape>,
  { seed = 1, exact = false, given, samples = defaultSamples }: SampledOptions = {},
): Gpu<Filled<Buffers>> =>
  defer(function* () {
    const [family, shape] = [untyped(typed), typedShape as Point];
    const descriptions = family.buffers(shape);
    const inputs = exact ? drawExactInputs(family, shape, { seed, given }) : drawInputs(descriptions, { seed, given });
    const uploaded = yield* upload(device, descriptions, inputs, false);
    let judge: ReturnType<typeof outputJudge> | undefined;
    const verify = mapResult(download(descriptions, uploaded, false), (results) =>
      (judge ??= outputJudge(family, shape, inputs, samples, seed)).judge(results),
    );
    return { buffers: uploaded.arguments as FamilyArguments<Buffers>, inputs, verify };
  });

/** One tiling up close: its printed text, and its outputs beside a reference. The verdicts are the laws', not these. */
import { either as E } from 'fp-ts';
import { type Executor, Gpu, type GpuError, run, type Type, unpack } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import type { Report } from 'isokernel/laws';
import { printPtx } from 'isokernel/ptx';
import { printWgsl } from 'isokernel/wgsl';
import type { WgslCase } from '../../laws/case-file/family.js';
import { type Bytes, drawInputs } from '../../laws/cases/inputs.js';
import { execute } from '../../laws/run/execute.js';
import { describedIn, typeOf } from '../../src/family/buffers.js';
import { type Point, pointKey } from '../../src/family/space.js';
import { kernelOf } from '../../src/ir/source.js';
import { type Detail, Match, type Picture } from './protocol.js';

export interface Subject extends WgslCase {
  readonly report: Report;
  readonly gpu: Executor | undefined;
}

const mostScalars = 512 * 512;

const flat = (value: unknown): number[] =>
  typeof value === 'object' && value !== null ? Object.values(value).flatMap(flat) : [Number(value)];

const scalarsOf = (type: Type, bytes: Uint8Array): Float64Array =>
  Float64Array.from(flat(E.getOrElseW(() => [])(unpack(type, bytes))).slice(0, mostScalars));

function matchesOf(reference: Float64Array, values: Float64Array): Uint8Array {
  const typical = reference.map(Math.abs).sort()[reference.length >> 1] ?? 0;
  return Uint8Array.from(reference, (wanted, i) => {
    const got = values[i] ?? NaN;
    if (got === wanted || Object.is(got, wanted)) return Match.same;
    const isRounding =
      !Number.isInteger(wanted) && Math.abs(got - wanted) <= 1e-4 * Math.max(typical, Math.abs(wanted));
    return isRounding ? Match.close : Match.different;
  });
}

export async function detailOf({ family, sourceAt, report, gpu }: Subject, tiling: Point): Promise<Detail> {
  const kernel = kernelOf(sourceAt(tiling));
  const printed = (print: typeof printWgsl | typeof printPtx): string =>
    kernel === undefined
      ? '// The shader is refused at this tiling.'
      : E.getOrElse((error: GpuError) => `/* ${error.message} */`)(print(kernel));

  const buffers = family.buffers({});
  const inputs = drawInputs(buffers, { seed: report.seed });
  const outputsOn = (executor: Executor, at: Point): Promise<E.Either<GpuError, Bytes>> =>
    run(executor)(Gpu.withDevice((device) => execute(device, family, {}, at, inputs)))();
  let isEndless = false as boolean;
  const evaluatorAt = (subgroupSize?: number): Executor =>
    cpu({ subgroupSize, onPrint: () => undefined, onFinding: ({ kind }) => (isEndless ||= kind === 'step-limit') });

  const reference = report.tilings.find(({ ok }) => ok)?.tiling ?? tiling;
  const failure =
    report.failures.find((each) => pointKey(each.found?.tiling ?? each.tiling) === pointKey(tiling)) ??
    report.failures[0];
  const wanted = await outputsOn(evaluatorAt(), reference);
  const outcomes = new Map([['cpu', await outputsOn(evaluatorAt(failure?.subgroupSize), tiling)]]);
  if (gpu !== undefined && !isEndless) outcomes.set('webgpu', await outputsOn(gpu, tiling));

  const pictures = describedIn(buffers).flatMap(([buffer, description]): Picture[] => {
    const scalars = (outcome: E.Either<GpuError, Bytes>): Float64Array[] => {
      const bytes = E.isRight(outcome) ? outcome.right[buffer] : undefined;
      return bytes === undefined ? [] : [scalarsOf(typeOf(description), bytes)];
    };
    return scalars(wanted).map((values) => {
      const matches = [...outcomes].flatMap(([backend, outcome]) =>
        scalars(outcome).map((got) => [backend, matchesOf(values, got)] as const),
      );
      return { buffer, values, matches: Object.fromEntries(matches) };
    });
  });
  const notes = [...outcomes.values()].flatMap((outcome) => (E.isLeft(outcome) ? [outcome.left.message] : []));
  return { tiling, reference, wgsl: printed(printWgsl), ptx: printed(printPtx), pictures, notes: [...new Set(notes)] };
}

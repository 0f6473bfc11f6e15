/**
 * The tuning file: the fastest tiling that passed the laws, for each kernel, device, driver and class of shapes.
 * Reading it is pure, so a page can fetch one. A winner counts only while its kernels are the ones that were tuned.
 */
import { either as E } from 'fp-ts';
import * as t from 'io-ts';
import { defer, mapResult } from '../free/free.js';
import type { DeviceInfo } from '../gpu/command.js';
import type { Device } from '../gpu/device/device.js';
import { attempt, type Gpu } from '../gpu/program.js';
import { kernelOf, type Source } from '../ir/source.js';
import { hashKernel } from '../ir/json/hash.js';
import type { Kernel } from '../ir/kernel.js';
import type { Statement } from '../ir/statement.js';
import { mapBlocks, mapBodies } from '../ir/traversal/map.js';
import { foldGrid, unfolded } from '../passes/fold-grid.js';
import { storedForms } from '../shader/builder.js';
import { type Family, untyped } from './family.js';
import { rehearse } from './rehearse.js';
import { type Choice, completed, isChoices, type Point, showPoint } from './space.js';
import { mapValues } from '../types/records.js';

const point = t.record(t.string, t.union([t.string, t.number, t.boolean], 'a string, a number or a boolean'));

const winnerCodec = t.type({
  family: t.string,
  kernel: t.string,
  backend: t.string,
  device: t.string,
  driver: t.string,
  shapeClass: t.string,
  shape: point,
  tiling: point,
  milliseconds: t.number,
});

/**
 * One result of tuning. `kernel` holds the hashes of the kernels that `tiling` ran at `shape`. `label` tells apart
 * problems that the shape does not, such as two case files of one shader.
 */
export type Winner = Readonly<t.TypeOf<typeof winnerCodec>> & { readonly label?: string };

/** The contents of a tuning file. */
export interface Tuning {
  readonly version: 1;
  readonly winners: readonly Winner[];
}

/** What is wrong with a tuning file's parsed JSON, and where. */
export function tuningFault(json: unknown): { path: (string | number)[]; message: string } | undefined {
  const { version } = (json ?? {}) as { version?: unknown };
  if (typeof version === 'number' && version > 1)
    return { path: ['version'], message: `it has version ${version}, and this isokernel reads version 1: upgrade it` };
  const decoded = t.type({ version: t.literal(1), winners: t.array(winnerCodec, 'a list') }, 'an object').decode(json);
  if (decoded._tag === 'Right') return undefined;
  const context = decoded.left[0]?.context ?? [];
  const union = context.findIndex(({ type }) => type instanceof t.UnionType);
  const steps = union < 0 ? context : context.slice(0, union + 1);
  const path = steps.slice(1).map(({ key }, depth) => (Array.isArray(steps[depth]?.actual) ? Number(key) : key));
  return { path, message: `${path.join('.') || 'it'} should be ${steps.at(-1)?.type.name ?? 'something else'}` };
}

/** Reads a tuning file's parsed JSON, or says what is wrong with it. */
export function decodeTuning(json: unknown): E.Either<string, Tuning> {
  const fault = tuningFault(json);
  return fault === undefined ? E.right(json as Tuning) : E.left(fault.message);
}

/** Shapes are in one class when their choices are equal, and their sizes have the same nearest power of two and are alike in being multiples of 32. */
export function shapeClassOf(family: Family, given: Point): string {
  const shape = completed(family.shape, given);
  const classOf = (size: number): string => `${2 ** Math.round(Math.log2(size))}${size % 32 === 0 ? '' : '~'}`;
  return showPoint(
    mapValues(family.shape, (axis, name) => (isChoices(axis) ? (shape[name] as Choice) : classOf(Number(shape[name])))),
  );
}

const asStored = (body: readonly Statement[]): Statement[] =>
  (storedForms.get(body) ?? body).map((statement) => ({
    ...mapBlocks(statement, asStored),
    carried: undefined,
    results: undefined,
  }));

/** A kernel as version 1 of the IR has it. */
function storedForm(kernel: Kernel): Kernel {
  const original = unfolded.get(kernel);
  return original === undefined ? mapBodies(kernel, asStored) : foldGrid(storedForm(original));
}

const hashOf = (source: Source): string => {
  const kernel = kernelOf(source);
  return kernel === undefined ? 'unread' : hashKernel(storedForm(kernel));
};

/** What a winner's `kernel` field holds for this tiling today. */
export const kernelsHash = (family: Family, shape: Point, tiling: Point, device: DeviceInfo): Gpu<string> =>
  mapResult(rehearse(family, shape, tiling, device.abilities), (sources) =>
    [...new Set(sources.map(hashOf))].join('+'),
  );

/** The winners for this device and class of shapes whose kernels the family still builds, the newest last. */
export const currentWinners = (tuning: Tuning, family: Family, shape: Point, device: DeviceInfo): Gpu<Winner[]> =>
  defer(function* () {
    const shapeClass = shapeClassOf(family, shape);
    const current: Winner[] = [];
    for (const winner of tuning.winners) {
      if (winner.family !== family.name || winner.shapeClass !== shapeClass) continue;
      if (winner.backend !== device.backend || winner.device !== device.name || winner.driver !== device.driver)
        continue;
      // An old tiling may no longer build at all, which makes it stale like any other change.
      const hash = yield* attempt(kernelsHash(family, winner.shape, winner.tiling, device));
      if (hash._tag === 'Right' && hash.right === winner.kernel) current.push(winner);
    }
    return current;
  });

/**
 * The tiling that won for this device and this class of shapes, or undefined if none did. It builds the winner's
 * kernels to compare their hash, so look a tiling up once and keep it.
 */
export const tunedTiling = <Shape, Tiling, Buffers>(
  tuning: Tuning,
  typed: Family<Shape, Tiling, Buffers>,
  shape: NoInfer<Shape>,
  device: Device,
): Gpu<Tiling | undefined> =>
  mapResult(currentWinners(tuning, untyped(typed), shape as Point, device.handle), (winners) => {
    const tilings = winners.map(({ tiling }) => tiling as Tiling);
    return tilings.findLast((tiling) => typed.impossible?.(shape, tiling, device.abilities) === undefined);
  });

/** What can be learnt of the rounding in the run that left some outputs. Nothing is evaluated until it is asked for. */
import type { BufferRange } from '../../../src/gpu/command.js';
import type { Abilities } from '../../../src/ir/abilities.js';
import { remembered } from '../../../src/ir/cached.js';
import type { Rig, CaseRun } from '../../run/rig.js';
import { type Bounds, boundsAfter, type ProgramBounds, widestOf } from '../bounded.js';
import type { RunRounding } from './specified.js';

/** The run that left some results. With it, a result that misses the specification's own bound gets a closer look. */
export interface Provenance {
  readonly rig: Rig;
  readonly run: CaseRun;
  readonly abilities: Abilities;
  readonly isGpu: boolean;
  /** Only some workgroups ran, so an element that still holds what it held before is passed over. */
  readonly isPartial?: boolean;
}

/** For each check, the outputs that were right though the specification's formula could not give them. */
const departures = new WeakMap<Rig, Set<string>>();

/** `isReordered`: the output is compared in its canonical form. */
export function roundingsOf(
  from: Provenance | undefined,
): (name: string, range: BufferRange | undefined, isReordered: boolean) => RunRounding {
  const departed = (from && departures.get(from.rig)) ?? new Set<string>();
  if (from !== undefined) departures.set(from.rig, departed);
  const isPartial = from?.isPartial === true;
  let program: ProgramBounds | undefined;
  const finePrograms = new Map<number, ProgramBounds>();
  return (name, range, isReordered) => {
    const key = (isExact: boolean): string => `${name} ${isExact}`;
    const [drift, noise] = [`${name} drifts`, `${name} is noisy`];
    const wasNoisy = (): boolean => departed.has(noise);
    // Where results drift, a plain number that happens to be exact, as at the crest of a sine, drifts like any other.
    const hasDeparted = (isExact: boolean): boolean => departed.has(key(isExact)) || departed.has(drift);
    if (from === undefined || range === undefined || isPartial || from.run.log.length === 0)
      // A run that is too large to evaluate again is taken to be exact wherever the smaller ones were.
      return {
        isPartial,
        onDeparture: () => undefined,
        own: {
          isGpu: (from?.isGpu ?? true) && (hasDeparted(true) || hasDeparted(false)),
          radiusAt: (_, isExact) => (isExact && !hasDeparted(true) ? 0 : Infinity),
          fineRadiusAt: () => Infinity,
          mayJump: hasDeparted,
          mayDrift: () => departed.has(drift),
          noteDrift: () => undefined,
          wasNoisy,
          noteNoise: () => undefined,
          width: () => undefined,
        },
      };
    const measured = (): ProgramBounds => (program ??= boundsAfter(from.rig, from.run, from.abilities));
    const within = ({ of }: ProgramBounds): Bounds => (isReordered ? widestOf(of(range), range.size) : of(range));
    const fineProgram = (epsilon: number): ProgramBounds =>
      remembered(finePrograms, epsilon, () => boundsAfter(from.rig, from.run, from.abilities, [], epsilon));
    const fineBounds = new Map<number, Bounds>();
    let bounds: Bounds | undefined;
    return {
      isPartial,
      onDeparture: (isExact) => void departed.add(key(isExact)),
      own: {
        isGpu: from.isGpu,
        radiusAt: (offset) => (bounds ??= within(measured())).radiusAt(offset),
        fineRadiusAt: (offset, epsilon) =>
          measured().coarsest > epsilon
            ? remembered(fineBounds, epsilon, () => within(fineProgram(epsilon))).radiusAt(offset)
            : Infinity,
        mayJump: () => measured().jumps > 0,
        mayDrift: () => true,
        // A GPU must not change what the evaluator's later runs are held to.
        noteDrift: () => void (from.isGpu || departed.add(drift)),
        wasNoisy,
        noteNoise: () => void (from.isGpu || departed.add(noise)),
        width: measured,
      },
    };
  };
}

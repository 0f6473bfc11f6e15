/** What the rules that pick tilings share. Each reason why a tiling is impossible is undefined where there is no such fault. */
import type { Abilities, Device, Limits } from '../../index.js';

/** Whether the register file is known to be large enough for each invocation to hold more than it otherwise would. */
export const hasManyRegisters = ({ registers = 0 }: Abilities): boolean => registers >= 65536;

/** Whether a workgroup may have more than 64 KiB of memory. */
export const hasLargeMemory = ({ limits }: Abilities): boolean => limits.workgroupMemory > 2 ** 16;

/** The most invocations in a workgroup of one dimension. */
export const widestWorkgroup = ({ invocations, workgroupSize }: Limits): number =>
  Math.min(invocations, workgroupSize[0]);

/** The workgroup of a kernel that takes an element to an invocation, and has no tiling. */
export const flatWorkgroup = ({ abilities }: Device): Flat => [Math.min(256, widestWorkgroup(abilities.limits))];
export type Flat = readonly [invocations: number];

/** For a workgroup of `across` invocations along x, by `down` along y. */
export function invocationsFault(across: number, limits: Limits, down = 1): string | undefined {
  const over = (count: number, most: number, where = ''): string | undefined =>
    count > most ? `it needs ${count} invocations${where}, and the device's limit is ${most}` : undefined;
  return (
    over(across * down, limits.invocations) ??
    over(across, limits.workgroupSize[0], ' along x') ??
    over(down, limits.workgroupSize[1], ' along y')
  );
}

export const memoryFault = (bytes: number, { workgroupMemory }: Limits): string | undefined =>
  bytes > workgroupMemory
    ? `it needs ${bytes} bytes of workgroup memory, and the device's limit is ${workgroupMemory}`
    : undefined;

/** For split-k, where each part writes so many `sums`. */
export const partialSumsFault = (split: number, sums: number, { storageBindingSize }: Limits): string | undefined =>
  split > 1 && 4 * split * sums > storageBindingSize
    ? "its partial sums are over the device's storageBindingSize limit"
    : undefined;

export function countsFault(counts: Readonly<Record<string, number>>): string | undefined {
  const [unfit] = Object.entries(counts).find(([, value]) => !Number.isInteger(value) || value < 1) ?? [];
  return unfit === undefined ? undefined : `${unfit} must be a whole number, 1 or more`;
}

export function fastestFirst<T>(candidates: readonly T[], timeOf: (candidate: T) => number): T[] {
  const rated = candidates.map((candidate) => ({ candidate, time: timeOf(candidate) }));
  return rated.sort((a, b) => a.time - b.time).map(({ candidate }) => candidate);
}

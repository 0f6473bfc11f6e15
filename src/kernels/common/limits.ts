/** Reasons why a tiling is impossible that several families share. Each is undefined where there is no such fault. */
import type { Limits } from '../../index.js';

/** The most invocations in a workgroup of one dimension. */
export const widestWorkgroup = ({ invocations, workgroupSize }: Limits): number =>
  Math.min(invocations, workgroupSize[0]);

export function invocationsFault(invocations: number, limits: Limits): string | undefined {
  const most = widestWorkgroup(limits);
  return invocations > most ? `it needs ${invocations} invocations, and the device's limit is ${most}` : undefined;
}

export const memoryFault = (bytes: number, { workgroupMemory }: Limits): string | undefined =>
  bytes > workgroupMemory
    ? `it needs ${bytes} bytes of workgroup memory, and the device's limit is ${workgroupMemory}`
    : undefined;

export function countsFault(counts: Readonly<Record<string, number>>): string | undefined {
  const [unfit] = Object.entries(counts).find(([, value]) => !Number.isInteger(value) || value < 1) ?? [];
  return unfit === undefined ? undefined : `${unfit} must be a whole number, 1 or more`;
}

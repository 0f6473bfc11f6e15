/** Cases in which a driver, given correct WGSL, leaves the standard's interval. docs/backends.md lists them. */
import type { Group } from './cases.js';

interface Deviation {
  /** Matches the device's name. */
  readonly device: RegExp;
  /** Matches `op variant`. */
  readonly group: RegExp;
  readonly applies: (operands: number[], got: number[]) => boolean;
}

const deviations: Deviation[] = [];

export const isKnownDeviation = (device: string, { op, variant }: Group, operands: number[], got: number[]) =>
  deviations.some(
    (known) => known.device.test(device) && known.group.test(`${op} ${variant}`) && known.applies(operands, got),
  );

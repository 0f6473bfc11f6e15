/** Checks of the buffers, sizes and options that the library's kernels are given. Failures are thrown `GpuError`s. */
import type { ArrayType, DeviceBuffer, Type } from '../../index.js';
import { gpuError } from '../../index.js';

export { blaming, eagerly } from '../../gpu/error.js';
export { siteOf } from '../../shader/site.js';

/** A buffer of an array of `E`. */
export type DeviceArray<E extends Type = Type> = DeviceBuffer<ArrayType<E>>;

export function refuse(who: string, why: string): never {
  throw gpuError('invalid-argument', `${who}: ${why}.`);
}

export function elementOf<E extends Type>(who: string, name: string, buffer: DeviceArray<E>): E {
  const type = (buffer as DeviceBuffer | undefined)?.type;
  if (typeof type !== 'object' || type.kind !== 'array') refuse(who, `${name} must be a buffer of an array`);
  return type.element as E;
}

/** A misspelt name would otherwise give a wrong answer in silence. */
function demandKnown(who: string, noun: string, given: unknown, known: readonly string[]): void {
  if (typeof given !== 'object' || given === null) refuse(who, `it takes an object of ${noun}s: ${known.join(', ')}`);
  const unknown = Object.keys(given).find((name) => !known.includes(name));
  if (unknown !== undefined) refuse(who, `it has no ${noun} "${unknown}". It has ${known.join(', ')}`);
}

export const demandBuffers = (who: string, buffers: unknown, ...names: string[]): void =>
  demandKnown(who, 'buffer', buffers, names);

const flags = ['accumulate', 'causal', 'descending', 'exclusive', 'wTransposed', 'xTransposed'];

/** Every kernel takes `tiling` too. A flag is a boolean, since text such as 'false' would count as true. */
export function demandOptions(who: string, options: unknown, ...names: string[]): void {
  demandKnown(who, 'option', options, [...names, 'tiling']);
  for (const name of flags) {
    const flag = (options as Record<string, unknown>)[name] ?? false;
    if (typeof flag !== 'boolean') refuse(who, `${name} must be true or false; got a value of type ${typeof flag}`);
  }
}

export function demandCounts(who: string, counts: Readonly<Record<string, number>>): void {
  for (const [name, count] of Object.entries(counts))
    if (!Number.isInteger(count) || count < 0)
      refuse(who, `${name} must be a whole number, 0 or more; got ${String(count)}`);
}

/** Each buffer must be an array with at least that many elements. */
export function demandLengths(who: string, needs: Readonly<Record<string, readonly [DeviceArray, number]>>): void {
  for (const [name, [buffer, length]] of Object.entries(needs)) {
    elementOf(who, name, buffer);
    if (buffer.length < length) refuse(who, `${name} needs ${length} elements, and has ${buffer.length}`);
  }
}

export function demandAlike(who: string, x: DeviceArray, y: DeviceArray): Type {
  const element = elementOf(who, 'x', x);
  if (JSON.stringify(element) !== JSON.stringify(elementOf(who, 'y', y)))
    refuse(who, 'x and y must have elements of one type');
  return element;
}

/** Which part of an array a primitive takes. */
export interface Counted {
  /** How many elements to take, from the first. By default, all. */
  readonly length?: number;
}

export function lengthOf(who: string, name: string, buffer: DeviceArray, { length }: Counted): number {
  elementOf(who, name, buffer);
  const count = length ?? buffer.length;
  demandCounts(who, { length: count });
  demandLengths(who, { [name]: [buffer, count] });
  return count;
}

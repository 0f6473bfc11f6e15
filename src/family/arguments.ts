/** The checks of a call's arguments that follow from its family. Each throws a `GpuError` that names the argument. */
import { blockFormats } from '../formats/blocks.js';
import { agrees } from '../gpu/device/arguments.js';
import { DeviceBuffer } from '../gpu/device/buffer.js';
import { gpuError } from '../gpu/error.js';
import { isArray, isRuntimeSized, showType } from '../types/inspect.js';
import { blocksOf, type BufferDescription, typeOf } from './buffers.js';
import { isChoices, type Point, type ShapeSpace } from './space.js';

function refuse(why: string): never {
  throw gpuError('invalid-argument', `${why}.`);
}

/** A misspelt name would otherwise give a wrong answer in silence. */
export function demandKnown(noun: string, given: unknown, known: readonly string[]): void {
  if (typeof given !== 'object' || given === null) refuse(`it takes an object of ${noun}s: ${known.join(', ')}`);
  for (const name in given)
    if (!known.includes(name)) refuse(`it has no ${noun} "${name}". It has ${known.join(', ')}`);
}

/** A size's `min` and `max` say only what the laws draw, so a call may pass them. */
export function demandShape(space: ShapeSpace, shape: Point): void {
  for (const name in space) {
    const [axis, value] = [space[name] ?? {}, shape[name] as number];
    if (isChoices(axis)) {
      if (axis.includes(value)) continue;
      const choices =
        axis.length === 2 ? (axis[1] === true ? axis.toReversed() : axis).join(' or ') : `one of ${axis.join(', ')}`;
      refuse(`${name} must be ${choices}; got ${typeof value === 'string' ? JSON.stringify(value) : String(value)}`);
    }
    const { multipleOf = 1 } = axis;
    if (Number.isInteger(value) && value >= 0 && value % multipleOf === 0) continue;
    const kind = multipleOf > 1 ? `multiple of ${multipleOf}` : 'whole number';
    refuse(`${name} must be a ${kind}, 0 or more; got ${String(value)}`);
  }
}

/** What holds at every shape: that it is a buffer, and of an array where the family's is. */
export function demandBuffer(name: string, description: BufferDescription | undefined, given: unknown): void {
  if (given === undefined) refuse(`the buffer ${name} is missing`);
  if (!(given instanceof DeviceBuffer)) refuse(`${name} must be a buffer. Make one with device.buffer`);
  if (description === undefined || blocksOf(description) !== undefined) return;
  if (isArray(typeOf(description)) && !isArray((given as DeviceBuffer).type))
    refuse(`${name} must be a buffer of an array`);
}

export function demandType(name: string, description: BufferDescription, { type }: DeviceBuffer): void {
  const wanted = typeOf(description);
  if (blocksOf(description) !== undefined || agrees(type, wanted)) return;
  const kind = isArray(wanted) ? `an array of ${showType(wanted.element)}` : `a buffer of ${showType(wanted)}`;
  refuse(`${name} must be ${kind}; got ${showType(type)}`);
}

/** `length` counts elements or, in a buffer of blocks, weights. */
export function demandLength(name: string, description: BufferDescription, given: DeviceBuffer, length: number): void {
  const blocks = blocksOf(description);
  if (blocks !== undefined) {
    const bytes = Math.ceil(length / blockFormats[blocks].elements) * blockFormats[blocks].bytes;
    if (given.size < bytes) refuse(`${name} needs ${bytes} bytes of ${blocks} at this shape, and has ${given.size}`);
  } else if (given.length < length && isRuntimeSized(typeOf(description)))
    refuse(`${name} needs ${length} elements, and has ${given.length}`);
}

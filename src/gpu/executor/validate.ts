/** Turns recordable commands into a driver's work. These are WebGPU's rules, held to on every back end. */
import type { Limits } from '../../ir/abilities.js';
import { type BindingSlot, type BufferSlot, isBufferSlot } from '../../ir/kernel.js';
import { isArray, showType } from '../../types/inspect.js';
import { byteSize } from '../../types/layout.js';
import type { Bound, BufferHandle, BufferRange, Command, Recordable, Workgroups } from '../command.js';
import { filledSize, type Resources, type Work } from './driver.js';
import { gpuError, invalidArgument } from '../error.js';
import { type Handle, nameOf, type OpenDevice, type Resource, resourceOf, type TextureRules } from './registry.js';

export function assertCount(value: number, what: string): number {
  if (Number.isSafeInteger(value) && value >= 0) return value;
  throw invalidArgument(`${what} must be a whole number, 0 or more; got ${String(value)}.`);
}

export function assertWithin(
  limits: Limits,
  limit: 'bufferSize' | 'textureSize' | `${'storage' | 'uniform'}BindingSize`,
  value: number,
  what: string,
): void {
  if (value > limits[limit])
    throw gpuError(
      'limit',
      `${what} is ${value}, over the device's ${limit} limit of ${limits[limit]}. Split the data.`,
    );
}

export function assertRange(buffer: BufferHandle, offset: number, size: number, alignment = 4): void {
  assertCount(offset, 'An offset');
  assertCount(size, 'A size');
  if (offset % alignment !== 0 || size % 4 !== 0) {
    const rule =
      offset % alignment === 0
        ? 'the size must be a multiple of 4. Slice an array of f16 to an even length, or to its end'
        : `the offset must be a multiple of ${alignment}`;
    throw gpuError('misaligned', `${size} bytes at offset ${offset} of the ${nameOf(buffer)}: ${rule}.`);
  }
  if (offset + size > buffer.size)
    throw gpuError('out-of-range', `${size} bytes at offset ${offset} end past the ${nameOf(buffer)}.`);
}

function resolveRange(
  device: OpenDevice,
  { buffer, offset, size, padding = 0 }: BufferRange,
  alignment?: number,
): BufferRange<unknown> {
  const { native } = resourceOf('buffer', buffer, device);
  assertRange(buffer, offset, size, alignment);
  if (padding !== (padding & 3) || padding > size)
    throw invalidArgument(`A range's padding is up to 3 of its bytes; got ${String(padding)}.`);
  return { kind: 'range', buffer: native, offset, size, padding };
}

export const misfit = (slot: BindingSlot, needs: string): Error =>
  gpuError('binding', `Binding "${slot.name}" needs ${needs}.`);

function assertSize(device: OpenDevice, slot: BufferSlot, size: number): void {
  const { limits } = device.driver.info.abilities;
  if (size > (slot.space === 'uniform' ? limits.uniformBindingSize : limits.storageBindingSize))
    assertWithin(limits, `${slot.space}BindingSize`, size, `The size of binding "${slot.name}"`);
  // Most bindings are run-time-sized arrays, which may be empty, and this saves looking up their layout.
  if (isArray(slot.type) && slot.type.length === undefined) return;
  if (size < byteSize(slot.type))
    throw misfit(slot, `${byteSize(slot.type)} bytes for ${showType(slot.type)}, and got ${size}`);
}

function resolveBuffer(device: OpenDevice, slot: BufferSlot, range: BufferRange): BufferRange<unknown> {
  const resolved = resolveRange(device, range, 256);
  assertSize(device, slot, filledSize(resolved));
  return resolved;
}

function resolveBound(device: OpenDevice, slot: BindingSlot | undefined, bound: Bound): Bound<unknown, unknown> {
  if (slot === undefined) {
    if (bound.kind === 'range') return resolveRange(device, bound, 256);
    throw gpuError('binding', 'Text that could not be read takes only buffers, by position.');
  }
  if (!isBufferSlot(slot)) return (device.textures as TextureRules).resolveHandle(device, slot, bound);
  if (slot.count !== undefined) {
    if (bound.kind !== 'ranges' || bound.ranges.length !== slot.count)
      throw misfit(slot, `an array of ${slot.count} buffers`);
    return { kind: 'ranges', ranges: bound.ranges.map((range) => resolveBuffer(device, slot, range)) };
  }
  if (bound.kind === 'range') return resolveBuffer(device, slot, bound);
  if (bound.kind !== 'inline' || slot.space !== 'uniform') throw misfit(slot, 'a buffer');
  assertSize(device, slot, bound.bytes.length);
  return bound;
}

interface Use {
  readonly name: string;
  readonly resource: Handle;
  readonly writes: boolean;
  readonly range?: BufferRange;
  readonly level?: number;
}

const use = (name: string, range: BufferRange, writes: boolean): Use => ({
  name,
  resource: range.buffer,
  writes,
  range,
});

/** The buffers and textures that a command touches. */
export function usesOf(command: Recordable): Use[] {
  if (command.tag === 'ClearBuffer') return [use('the target', command.range, true)];
  if (command.tag === 'CopyBuffer')
    return [use('the source', command.from, false), use('the target', command.to, true)];
  const uses: Use[] = [];
  command.bindings.forEach((bound, i) => {
    const slot = command.pipeline.bindings?.[i];
    const writes = slot !== undefined && (isBufferSlot(slot) || slot.space === 'texture') && slot.access !== 'read';
    const name = slot?.name ?? '';
    if (bound.kind === 'range') uses.push(use(name, bound, writes));
    else if (bound.kind === 'ranges') for (const range of bound.ranges) uses.push(use(name, range, writes));
    else if (bound.kind === 'texture') uses.push({ name, resource: bound.texture, writes, level: bound.level });
  });
  if ('buffer' in command.workgroups) uses.push(use('the workgroup counts', command.workgroups, false));
  return uses;
}

const disjoint = (a?: BufferRange, b?: BufferRange): boolean =>
  a !== undefined && b !== undefined && (a.offset + a.size <= b.offset || b.offset + b.size <= a.offset);

/** Most dispatches bind plain buffers, each once, which can be seen without allocating. */
function sharesNothing({ bindings, workgroups }: Command<'Dispatch'>): boolean {
  for (let i = 0; i < bindings.length; i++) {
    const bound = bindings[i] as Bound;
    if (bound.kind === 'inline') continue;
    if (bound.kind !== 'range') return false;
    for (let j = 0; j < i; j++) if ((bindings[j] as Partial<BufferRange>).buffer === bound.buffer) return false;
  }
  return Array.isArray(workgroups);
}

function assertNoAliasing(command: Recordable): void {
  if (command.tag === 'Dispatch' && sharesNothing(command)) return;
  const uses = usesOf(command);
  for (const writer of uses) {
    if (!writer.writes) continue;
    for (const other of uses) {
      if (
        other === writer ||
        other.resource !== writer.resource ||
        (other.level ?? writer.level) !== (writer.level ?? other.level) ||
        (other.writes && disjoint(writer.range, other.range))
      )
        continue;
      throw gpuError(
        'aliasing',
        `One ${nameOf(writer.resource)} is written as "${writer.name}" and ${other.writes ? 'written' : 'read'} as "${other.name}". Use two of them, or one inout binding.`,
      );
    }
  }
}

export function assertGrid(workgroups: Workgroups, limits: Limits): void {
  for (let axis = 0 as 0 | 1 | 2; axis < 3; axis++) {
    assertCount(workgroups[axis], 'A number of workgroups');
    if (workgroups[axis] > limits.workgroups[axis])
      throw gpuError(
        'limit',
        `${workgroups[axis]} workgroups along ${'xyz'.charAt(axis)} are over the device's workgroups limit of ${limits.workgroups[axis]}. Spread them over more axes.`,
      );
  }
}

function resolveDispatch(
  device: OpenDevice,
  { pipeline, bindings, workgroups }: Command<'Dispatch'>,
  { native }: Resource = resourceOf('pipeline', pipeline, device),
): Work<Resources> | undefined {
  const slots = pipeline.bindings;
  if (slots !== undefined && slots.length !== bindings.length)
    throw gpuError(
      'binding',
      `Kernel "${pipeline.source.name}" has ${slots.length} bindings (${slots.map(({ name }) => name).join(', ')}), and got ${bindings.length}.`,
    );
  const resolved = new Array<Bound<unknown, unknown>>(bindings.length);
  for (let i = 0; i < bindings.length; i++) resolved[i] = resolveBound(device, slots?.[i], bindings[i] as Bound);
  if ('buffer' in workgroups) {
    if (workgroups.size < 12)
      throw gpuError('out-of-range', `Workgroup counts take 12 bytes, and the range has ${workgroups.size}.`);
    return { tag: 'dispatch', pipeline: native, bindings: resolved, workgroups: resolveRange(device, workgroups) };
  }
  assertGrid(workgroups, device.driver.info.abilities.limits);
  const isEmpty = workgroups[0] * workgroups[1] * workgroups[2] === 0;
  return isEmpty ? undefined : { tag: 'dispatch', pipeline: native, bindings: resolved, workgroups };
}

function resolveTransfer(
  device: OpenDevice,
  command: Exclude<Recordable, { tag: 'Dispatch' }>,
): Work<Resources> | undefined {
  if (command.tag === 'ClearBuffer') {
    const range = resolveRange(device, command.range);
    return range.size === 0 ? undefined : { tag: 'clear', range };
  }
  const [from, to] = [resolveRange(device, command.from), resolveRange(device, command.to)];
  if (from.size !== to.size) throw gpuError('out-of-range', `Cannot copy ${from.size} bytes to a range of ${to.size}.`);
  return from.size === 0 ? undefined : { tag: 'copy', from, to };
}

/** The work that a valid command asks of `device`'s driver; undefined if it is empty. A dispatch's `pipeline` may be looked up already. */
export function workOf(device: OpenDevice, command: Recordable, pipeline?: Resource): Work<Resources> | undefined {
  const work =
    command.tag === 'Dispatch' ? resolveDispatch(device, command, pipeline) : resolveTransfer(device, command);
  assertNoAliasing(command);
  return work;
}

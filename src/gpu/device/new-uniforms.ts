/** A recording's commands, with other values for some of the uniforms that it was given as host values. */
import type { BindingSlot } from '../../ir/kernel.js';
import type { Recordable } from '../command.js';
import { gpuError } from '../error.js';
import { bound } from './arguments.js';
import { withOwnBytes } from './borrow.js';

/** Where a host value was recorded. */
interface Place {
  readonly command: number;
  readonly binding: number;
  readonly slot: BindingSlot;
  readonly bytes: Uint8Array;
}

function placesIn(commands: readonly Recordable[]): Map<string, Place[]> {
  const places = new Map<string, Place[]>();
  for (const [command, each] of commands.entries()) {
    if (each.tag !== 'Dispatch') continue;
    for (const [binding, given] of each.bindings.entries()) {
      const slot = each.pipeline.bindings?.[binding];
      if (given.kind !== 'inline' || slot === undefined) continue;
      if (!places.has(slot.name)) places.set(slot.name, []);
      places.get(slot.name)?.push({ command, binding, slot, bytes: given.bytes });
    }
  }
  return places;
}

/** One new value can only stand for one old one. */
function assertOneValue(name: string, [first, ...rest]: readonly Place[]): void {
  if (
    rest.some(({ bytes }) => bytes.length !== first?.bytes.length || bytes.some((byte, i) => byte !== first.bytes[i]))
  )
    throw gpuError(
      'binding',
      `The recording has different values for "${name}" in different dispatches, so one value cannot replace them. Give the one that changes a name of its own, or put it in a buffer.`,
    );
}

/** Gives the commands for a record of values, each of which goes to every uniform of its name. */
export function withUniforms(commands: readonly Recordable[]): (values: object) => Recordable[] {
  const places = placesIn(commands);
  return (values) => {
    if (typeof values !== 'object' || (values as unknown) === null || Symbol.iterator in values)
      throw gpuError('binding', 'A replay takes a record of uniforms, by their names.');
    const changed = [...commands];
    for (const [name, value] of Object.entries(values)) {
      const named = places.get(name);
      if (named === undefined)
        throw gpuError(
          'binding',
          `The recording has no uniform "${name}" that was given as a host value. It has ${[...places.keys()].join(', ') || 'none'}.`,
        );
      assertOneValue(name, named);
      for (const { command, binding, slot } of named) {
        const dispatch = changed[command] as Extract<Recordable, { tag: 'Dispatch' }>;
        changed[command] = { ...dispatch, bindings: dispatch.bindings.with(binding, withOwnBytes(bound(slot, value))) };
      }
    }
    return changed;
  };
}

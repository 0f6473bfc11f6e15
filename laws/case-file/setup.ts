/** One case made concrete at one point of its sweep: the source, the grid and the resources, and their dispatch. */
import type { Shader } from '../../src/wgsl/read.js';
import { defer } from '../../src/free/free.js';
import type { DeviceBuffer } from '../../src/gpu/device/buffer.js';
import type { Workgroups } from '../../src/gpu/command.js';
import type { Device } from '../../src/gpu/device/device.js';
import { kernelError } from '../../src/gpu/error.js';
import type { Gpu } from '../../src/gpu/program.js';
import type { BindingSlot } from '../../src/ir/kernel.js';
import { InputError } from '../target.js';
import type { ByName, Case } from './decode.js';
import { matchName, type Placed } from './field.js';
import { copyBack, type Resource, resourceOf, textureFrom } from './resources.js';
import { Scope } from './values.js';

export const refusalOf = ({ source }: Shader): Error =>
  kernelError('refused', source.name, source.reading._tag === 'Left' ? source.reading.left : []);

export function gridOf({ workgroups: { value, field } }: Case, shader: Shader): Workgroups {
  if (value === undefined) return field.expected('one to three counts', value);
  const scope = new Scope(shader);
  const counts = Array.isArray(value)
    ? value.map((count, axis) => ({ value: count, field: field.at(axis) }))
    : [{ value, field }];
  const [x = 1, y = 1, z = 1] = counts.map((count) => scope.count(count));
  return [x, y, z];
}

/** The entries under the names that the shaders declare. */
export function matchBindings(entries: ByName, shaders: readonly Shader[]): Map<string, Placed> {
  const declared = [
    ...new Set(
      shaders.flatMap(({ source }) => [...(source.bindings ?? []).map(({ name }) => name), ...(source.unused ?? [])]),
    ),
  ];
  return new Map([...entries].map(([name, entry]) => [matchName(entry.field, 'binding', name, declared), entry]));
}

/** A resource, and the formulas that went into it. */
export interface Bound {
  readonly resource: Resource;
  readonly scope: Scope;
}

export async function bind(testCase: Case, given: ByName, slot: BindingSlot, shader: Shader): Promise<Bound> {
  const scope = new Scope(shader, testCase.files);
  return { resource: await resourceOf(slot, given.get(slot.name), testCase.field.at('buffers'), scope), scope };
}

export interface Dispatch {
  readonly shader: Shader;
  readonly workgroups: Workgroups;
  readonly resources: ReadonlyMap<string, Resource>;
}

/** A buffer is viewed as its binding's type, which a sweep may change from `f32` to `vec4<f32>`, say. */
export const dispatch = (
  device: Device,
  { shader, workgroups, resources }: Dispatch,
  buffers: ReadonlyMap<string, DeviceBuffer>,
): Gpu<void> =>
  defer(function* () {
    const { source } = shader;
    const args: unknown[] = [];
    const afterwards: Gpu<void>[] = [];
    for (const slot of source.bindings ?? []) {
      const [resource, buffer] = [resources.get(slot.name), buffers.get(slot.name)];
      if (resource !== undefined && 'sampler' in resource) args.push(resource.sampler);
      else if (buffer !== undefined && 'type' in slot) args.push(buffer.as(slot.type));
      else if (buffer !== undefined && resource?.texture !== undefined) {
        const texture = yield* textureFrom(device, buffer, resource.texture);
        args.push(texture);
        if (resource.writable) afterwards.push(copyBack(texture, buffer));
      } else throw new InputError(`${slot.name} is not the same kind of binding at every point of the sweep.`);
    }
    yield* device.dispatch(source, args, { workgroups });
    for (const step of afterwards) yield* step;
  });

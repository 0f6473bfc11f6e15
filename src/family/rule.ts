/** A family's `gradient` as the rule of its program. */
import type { DeviceBuffer } from '../gpu/device/buffer.js';
import type { Device } from '../gpu/device/device.js';
import type { Gpu } from '../gpu/program.js';
import { type RuleBuffers, withRule } from '../gpu/rule.js';
import { isArray } from '../types/inspect.js';
import { runtimeLength } from '../types/layout.js';
import type { ArrayType } from '../types/type.js';
import { type BufferDescription, describedIn, type Role, roleOf, sizeOf } from './buffers.js';
import type { Family } from './family.js';
import type { Point } from './space.js';

/** An output may be longer than the family describes it, and the rest is not overwritten. */
function described(buffer: DeviceBuffer, description: BufferDescription): DeviceBuffer {
  const type = 'output' in description ? description.output : undefined;
  if (type === undefined || !isArray(buffer.type) || !isArray(type) || type.length !== undefined) return buffer;
  const length = Math.min(buffer.length, runtimeLength(type, sizeOf(description)));
  return (buffer as DeviceBuffer<ArrayType>).slice(0, length);
}

export function withFamilyRule(
  family: Family,
  device: Device,
  given: object,
  shape: Point,
  tiling: Point,
  program: (device: Device, buffers: never, shape: Point, tiling: Point) => ReturnType<Family['program']>,
): Gpu<void> {
  const [buffers, gradient] = [given as RuleBuffers, family.gradient?.bind(family)];
  const inRole = (role: Role): RuleBuffers =>
    Object.fromEntries(
      describedIn(family.buffers(shape))
        .filter(([, description]) => roleOf(description) === role)
        .map(([name, description]) => [name, buffers[name] && described(buffers[name], description)]),
    );
  return withRule(
    () => program(device, given as never, shape, tiling),
    () => {
      const [inputs, outputs, inouts] = [inRole('input'), inRole('output'), inRole('inout')];
      return {
        name: family.name,
        inputs,
        outputs,
        inouts,
        needs: Object.keys({ ...inputs, ...outputs, ...inouts }).map((name) => buffers[name]),
        reverse: gradient && ((gradients) => gradient(device, given as never, gradients, shape, tiling)),
      };
    },
  );
}

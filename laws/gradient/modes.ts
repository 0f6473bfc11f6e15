/** Both modes of a family's program, for the fourth law and for the command line. */
import { gradientType, hasFloats, jvpProgram, vjpProgram } from '../../interpreters/grad/index.js';
import {
  blocksOf,
  type BufferDescription,
  type BufferDescriptions,
  describedIn,
  roleOf,
  sizeOf,
  typeOf,
  writableIn,
} from '../../src/family/buffers.js';
import type { Family, FamilyArguments } from '../../src/family/family.js';
import { withFamilyRule } from '../../src/family/rule.js';
import type { Point } from '../../src/family/space.js';
import { blockFormats } from '../../src/formats/blocks.js';
import { fromBody } from '../../src/free/free.js';
import type { DeviceBuffer } from '../../src/gpu/device/buffer.js';
import type { Device } from '../../src/gpu/device/device.js';
import type { Gpu } from '../../src/gpu/program.js';
import { byteSize, runtimeLength } from '../../src/types/layout.js';
import { mapValues } from '../../src/types/records.js';
import { isFloat } from '../../src/types/scalars.js';
import { array, type Scalar, type Type } from '../../src/types/type.js';
import { eachLeaf } from '../compare/leaves.js';
import type { BareFamily } from '../subject.js';

type Buffers = Readonly<Record<string, DeviceBuffer>>;

/** One float of a buffer, and where its derivative lies. */
export interface Leaf {
  readonly offset: number;
  readonly scalar: Scalar;
  readonly derivative: number;
}

export function floatsIn(type: Type, size: number): Leaf[] {
  const [length, offsets, leaves] = [runtimeLength(type, size), [] as number[], [] as Leaf[]];
  eachLeaf(gradientType(type), length, (offset, scalar) => isFloat(scalar) && offsets.push(offset));
  eachLeaf(type, length, (offset, scalar) => {
    if (isFloat(scalar)) leaves.push({ offset, scalar, derivative: offsets[leaves.length] as number });
  });
  return leaves;
}

/** The size of the derivative of so many bytes of a type. */
export const derivativeSize = (type: Type, size: number): number =>
  byteSize(gradientType(type), runtimeLength(type, size));

function asBuffer(description: BufferDescription | undefined): BufferDescription | undefined {
  if (description === undefined || !('parameter' in description) || !hasFloats(description.parameter))
    return description;
  const { parameter, ...contents } = description;
  return { input: parameter, ...contents };
}

/** A bare kernel's uniforms may be buffers as well as values, and only a buffer has a gradient. */
export const withUniformBuffers = (family: Family): Family =>
  (family as Partial<BareFamily>).isBare === true
    ? { ...family, buffers: (shape) => mapValues(family.buffers(shape), asBuffer) }
    : family;

/** A buffer's type, with weights whose blocks are single floats as those floats. */
export function floatsOf(description: BufferDescription): Type {
  const blocks = blocksOf(description);
  if (blocks === undefined) return typeOf(description);
  return array(blockFormats[blocks].elements === 1 ? (blocks.toLowerCase() as Scalar) : 'u32');
}

/** The names of the buffers of floats that have one of these roles. */
const floatBuffers = (descriptions: BufferDescriptions, ...roles: string[]): string[] =>
  describedIn(descriptions).flatMap(([name, each]) =>
    roles.includes(roleOf(each)) && hasFloats(floatsOf(each)) ? name : [],
  );

export const sourcesIn = (descriptions: BufferDescriptions): string[] => floatBuffers(descriptions, 'input', 'inout');
export const resultsIn = (descriptions: BufferDescriptions): string[] => floatBuffers(descriptions, 'output', 'inout');

/** The buffers, with a copy of each that the program writes. */
function* withCopies(device: Device, descriptions: BufferDescriptions, given: Buffers) {
  const copies = { ...given };
  for (const [name] of writableIn(descriptions)) {
    const buffer = given[name] as DeviceBuffer;
    const copy = (yield* device.zeros(array('f16'), buffer.size / 2)).as(buffer.type);
    yield* buffer.copyTo(copy);
    copies[name] = copy;
  }
  return copies;
}

export interface Call {
  readonly family: Family;
  readonly buffers: FamilyArguments<BufferDescriptions>;
  readonly shape: Point;
  readonly tiling: Point;
}

/** The family's program, with its own rule if it has one. */
const programOf = (device: Device, { family, buffers, shape, tiling }: Call): Gpu<unknown> =>
  family.gradient === undefined
    ? fromBody(() => family.program(device, buffers, shape, tiling))
    : withFamilyRule(family, device, buffers, shape, tiling, family.program.bind(family));

/** One of a call's buffers, as floats. */
export const bufferIn = ({ family, buffers, shape }: Call, name: string): DeviceBuffer => {
  const [buffer, description] = [buffers[name] as DeviceBuffer, family.buffers(shape)[name] as BufferDescription];
  return blocksOf(description) === undefined ? buffer : buffer.as(floatsOf(description));
};

const pairsOf = (call: Call, derivatives: Buffers): [DeviceBuffer, DeviceBuffer][] =>
  Object.entries(derivatives).map(([name, derivative]) => [bufferIn(call, name), derivative]);

/** Runs the program, and then takes the gradients back through it. */
export const reverseOf = (device: Device, call: Call, gradients: Buffers): Gpu<unknown> =>
  vjpProgram(device, programOf(device, call), pairsOf(call, gradients));

export const tangentOf = (name: string): string => `the tangent of ${name}`;
export const gradientOf = (name: string): string => `the gradient of ${name}`;

/** A family that runs both modes of another, with a tangent and a gradient for each result and for the named sources. */
export function bothModes(family: Family, sources: readonly string[]): Family {
  const namesIn = (own: BufferDescriptions): string[] => [
    ...new Set([...sourcesIn(own).filter((name) => sources.includes(name)), ...resultsIn(own)]),
  ];
  return {
    ...family,
    specification: undefined,
    canonical: undefined,
    holds: undefined,
    buffers(shape) {
      const own = family.buffers(shape);
      const derivatives = namesIn(own).flatMap((name) => {
        const type = floatsOf(own[name] as BufferDescription);
        const values = new Uint8Array(derivativeSize(type, sizeOf(own[name] as BufferDescription)));
        const derivative = { inout: gradientType(type), values };
        return [tangentOf(name), gradientOf(name)].map((each) => [each, derivative] as const);
      });
      return { ...own, ...Object.fromEntries(derivatives) };
    },
    *program(device, all, shape, tiling) {
      const own = family.buffers(shape);
      const pick = (names: readonly string[], key = (name: string) => name): Buffers =>
        Object.fromEntries(names.map((name) => [name, all[key(name)] as DeviceBuffer]));
      const call = { family, buffers: pick(Object.keys(own)), shape, tiling };
      const copies = yield* withCopies(device, own, call.buffers);
      yield* jvpProgram(device, programOf(device, call), pairsOf(call, pick(namesIn(own), tangentOf)));
      yield* reverseOf(device, { ...call, buffers: copies }, pick(namesIn(own), gradientOf));
    },
  };
}

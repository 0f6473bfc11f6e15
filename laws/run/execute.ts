/** Runs a family's program on one case's bytes. */
import { type BufferDescriptions, describedIn, roleOf, typeOf } from '../../src/family/buffers.js';
import type { Family, FamilyArguments } from '../../src/family/family.js';
import type { Point } from '../../src/family/space.js';
import { defer, fromBody, mapResult } from '../../src/free/free.js';
import { DeviceBuffer } from '../../src/gpu/device/buffer.js';
import type { BufferRange } from '../../src/gpu/command.js';
import type { Device } from '../../src/gpu/device/device.js';
import { type Gpu, region, send } from '../../src/gpu/program.js';
import { roundUp } from '../../src/types/layout.js';
import { array, type Type } from '../../src/types/type.js';
import { type Bytes, sentinels } from '../cases/inputs.js';
import { decode } from '../cases/values.js';
import { sameBytes } from '../compare/leaves.js';
import type { Case } from './rig.js';

/** The least offset at which a binding can start. */
const guard = 256;

/** What a program is given, and the buffer that holds it with any guards. */
interface Held {
  readonly view: DeviceBuffer;
  readonly whole: DeviceBuffer;
}

/** A case's buffers on a device. */
export interface Uploaded {
  readonly arguments: FamilyArguments<BufferDescriptions>;
  readonly buffers: ReadonlyMap<string, Held>;
}

/** A buffer with sentinels before and after it, outside its binding, so that its length is as described. */
const guarded = (device: Device, type: Type, bytes: Uint8Array, label: string): Gpu<Held> =>
  defer(function* () {
    // A binding is whole words, which only the end of a buffer can pad it to.
    const size = guard + bytes.length + (bytes.length % 4 === 0 ? guard : 0);
    const padded = sentinels(roundUp(size, 4));
    padded.set(bytes, guard);
    const whole = yield* device.fromBytes<Type>(array('u32'), padded, { label });
    const memory = { handle: whole.range.buffer, size, release: whole.free() };
    return { view: new DeviceBuffer(memory, type, guard, bytes.length), whole };
  });

export const upload = (
  device: Device,
  descriptions: BufferDescriptions,
  inputs: Bytes,
  guards: boolean,
): Gpu<Uploaded> =>
  defer(function* () {
    const values: Record<string, unknown> = {};
    const buffers = new Map<string, Held>();
    for (const [name, description] of describedIn(descriptions)) {
      const [type, role, bytes = new Uint8Array()] = [typeOf(description), roleOf(description), inputs[name]];
      if (role === 'parameter') {
        values[name] = decode(description, bytes);
        continue;
      }
      const plain = guards && role !== 'input' ? undefined : yield* device.fromBytes(type, bytes, { label: name });
      const made = plain === undefined ? yield* guarded(device, type, bytes, name) : { view: plain, whole: plain };
      buffers.set(name, made);
      values[name] = made.view;
    }
    return { arguments: values as Uploaded['arguments'], buffers };
  });

/** What a run left. */
export interface Results {
  /** The outputs and inouts. */
  readonly outputs: Bytes;
  /** With guards: the inputs, which should be as they were. */
  readonly kept: Bytes;
  /** The buffers whose guard space was written. */
  readonly breached: readonly string[];
  /** Where each buffer lay, as a log names it. */
  readonly ranges: ReadonlyMap<string, BufferRange>;
}

export const download = (descriptions: BufferDescriptions, { buffers }: Uploaded, guards: boolean): Gpu<Results> =>
  defer(function* () {
    const outputs: Record<string, Uint8Array> = {};
    const kept: Record<string, Uint8Array> = {};
    const breached: string[] = [];
    for (const [name, description] of describedIn(descriptions)) {
      const { view, whole } = buffers.get(name) ?? {};
      const isInput = roleOf(description) === 'input';
      if (view === undefined || whole === undefined || (isInput && !guards)) continue;
      // Whole words, which are not copied on the way: a sampled run knows its reads by their memory.
      const { buffer } = whole.range;
      const bytes = yield* send({ tag: 'ReadBuffer', buffer, offset: 0, size: roundUp(whole.size, 4) });
      const { offset, size } = view.range;
      (isInput ? kept : outputs)[name] = bytes.subarray(offset, offset + view.size);
      const outside = [bytes.subarray(0, offset), bytes.subarray(offset + size)];
      if (!outside.every((part) => sameBytes(part, sentinels(part.length)))) breached.push(name);
    }
    return { outputs, kept, breached, ranges: new Map([...buffers].map(([name, { view }]) => [name, view.range])) };
  });

export const executeCase = (
  device: Device,
  family: Family,
  { shape, tiling, inputs }: Pick<Case, 'shape' | 'tiling' | 'inputs'>,
  guards: boolean,
): Gpu<Results> =>
  region(
    defer(function* () {
      const descriptions = family.buffers(shape);
      const uploaded = yield* upload(device, descriptions, inputs, guards);
      yield* fromBody(() => family.program(device, uploaded.arguments, shape, tiling));
      return yield* download(descriptions, uploaded, guards);
    }),
  );

/** Runs a family once, and gives the bytes of its outputs and inouts. */
export const execute = (device: Device, family: Family, shape: Point, tiling: Point, inputs: Bytes): Gpu<Bytes> =>
  mapResult(executeCase(device, family, { shape, tiling, inputs }, false), ({ outputs }) => outputs);

/**
 * Finds the kernels that a family would run, by running its program against no device. Buffers have no memory, and
 * reading one gives zeros.
 */
import { defer, fromBody, pure } from '../free/free.js';
import { orInvalid } from '../gpu/device/buffer.js';
import type { DeviceHandle, GpuF, Workgroups } from '../gpu/command.js';
import { Device } from '../gpu/device/device.js';
import { gpuError } from '../gpu/error.js';
import { attempt, type Gpu, intercept, raise, region } from '../gpu/program.js';
import { runPromise } from '../gpu/run.js';
import { slotsOf, type Source } from '../ir/source.js';
import type { Abilities } from '../ir/abilities.js';
import { textureBytes } from '../ir/operations/texture.js';
import { unpack } from '../types/pack.js';
import { array } from '../types/type.js';
import { type BufferDescription, describedIn, roleOf, sizeOf, typeOf } from './buffers.js';
import { type Family, type FamilyArguments, untyped } from './family.js';
import type { Point } from './space.js';

/** A program that loops until it reads something other than zeros has shown all its kernels well before this. */
const mostReads = 100;
/** One that is rehearsed for its grids may dispatch once for each of millions of rows. */
const mostGrids = 1000;

function answer(command: GpuF): unknown {
  switch (command.tag) {
    case 'NewBuffer':
      return { kind: 'buffer', size: command.size };
    case 'NewTexture':
      return { ...command, kind: 'texture' };
    case 'ReadBuffer':
      return new Uint8Array(command.size);
    case 'ReadTexture':
      return new Uint8Array(textureBytes(command.texture));
    case 'Load':
      return { kind: 'pipeline', source: command.source, bindings: slotsOf(command.source) };
    case 'Record':
      return { kind: 'recording' };
    case 'Time':
      return 0;
    case 'MemoryUsage':
      return { buffers: 0, textures: 0, recordings: 0, bytes: 0 };
    default:
      return undefined;
  }
}

function* standIn(device: Device, description: BufferDescription): Generator<Gpu<unknown>, unknown, unknown> {
  const [type, size, { values }] = [typeOf(description), sizeOf(description), description];
  if (roleOf(description) !== 'parameter') {
    const halves = yield* device.zeros(array('f16'), Math.ceil(size / 2));
    return halves.as(type);
  }
  if (values !== undefined && typeof values !== 'function' && !(values instanceof Uint8Array)) return values;
  return orInvalid(unpack(type, values instanceof Uint8Array ? values : new Uint8Array(size)), 'A parameter');
}

/** A program that sends no command, and gives what the family loads, in order. */
export const rehearse = (
  family: Family,
  shape: Point,
  tiling: Point,
  abilities: Abilities,
  onGrid?: (grid: Workgroups) => void,
): Gpu<Source[]> =>
  defer(function* () {
    const handle: DeviceHandle = { kind: 'device', backend: 'none', name: 'none', driver: '', abilities };
    const device = new Device(handle);
    const sources: Source[] = [];
    const enough = gpuError('failed', 'The rehearsal has read enough.');
    let [reads, grids] = [0, 0];
    const program = fromBody(function* () {
      const buffers: Record<string, unknown> = {};
      for (const [name, description] of describedIn(family.buffers(shape)))
        buffers[name] = yield* standIn(device, description);
      yield* defer(() => family.program(device, buffers as FamilyArguments<never>, shape, tiling));
    });
    const outcome = yield* attempt(
      intercept(region(program), (command) => {
        if (command.tag === 'Load') sources.push(command.source);
        if (command.tag === 'Dispatch' && onGrid !== undefined && !('buffer' in command.workgroups)) {
          if (++grids > mostGrids) return raise(enough);
          onGrid(command.workgroups);
        }
        return command.tag.startsWith('Read') && ++reads > mostReads ? raise(enough) : pure(answer(command));
      }),
    );
    return outcome._tag === 'Left' && outcome.left !== enough ? yield* raise(outcome.left) : sources;
  });

export const rehearseOn = (...parameters: Parameters<typeof rehearse>): Promise<Source[]> =>
  runPromise(
    { name: 'none', execute: ({ tag }) => ({ _tag: 'Left', left: gpuError('unsupported', `${tag} needs a device.`) }) },
    rehearse(...parameters),
  );

/** The kernels, or WGSL texts, that a family loads at a shape and a tiling on a device with these abilities. */
export const sourcesOf = <Shape, Tiling, Buffers>(
  family: Family<Shape, Tiling, Buffers>,
  shape: NoInfer<Shape>,
  tiling: NoInfer<Tiling>,
  abilities: Abilities,
): Promise<Source[]> => rehearseOn(untyped(family), shape as Point, tiling as Point, abilities);

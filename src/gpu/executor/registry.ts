/**
 * What stands behind each handle of our executors. Handles are looked up by identity, so one that is forged,
 * freed, or from another device is caught here, whichever back end made it.
 */
import type {
  Bound,
  BufferHandle,
  DeviceHandle,
  PipelineHandle,
  RecordingHandle,
  TextureDescription,
  TextureHandle,
} from '../command.js';
import type { Limits } from '../../ir/abilities.js';
import type { SamplerSlot, TextureSlot } from '../../ir/kernel.js';
import type { Driver } from './driver.js';
import { gpuError, invalidArgument } from '../error.js';
import type { Source } from '../../ir/source.js';

/** What textures.ts has for the executor, which loads it late. */
export interface TextureRules {
  validDescription(given: TextureDescription, limits: Limits): TextureDescription;
  textureBytes(texture: TextureDescription): number;
  assertFills(texture: TextureDescription, bytes: Uint8Array): void;
  resolveHandle(device: OpenDevice, slot: TextureSlot | SamplerSlot, bound: Bound): Bound<unknown, unknown>;
}

export type Handle = BufferHandle | TextureHandle | PipelineHandle | RecordingHandle;

export interface OpenDevice {
  readonly driver: Driver;
  /** Loaded with its first texture, or its first kernel that binds a texture or a sampler. */
  textures?: TextureRules;
  /** Buffers, textures and recordings that are not yet freed. */
  readonly live: Map<Handle, Resource>;
  /** The pipeline cache: what was loaded last, the least recent first. */
  readonly recent: { readonly source: Source; pipeline: PipelineHandle | Promise<PipelineHandle> }[];
  closed: boolean;
}

export interface Resource {
  readonly device: OpenDevice;
  /** The driver's own object. */
  readonly native: unknown;
  /** The buffers and textures that a recording needs. */
  readonly uses?: readonly Handle[];
  freed: boolean;
}

const devices = new WeakMap<DeviceHandle, OpenDevice>();

/** A handle that we made. A private field cannot be forged or copied, and is quicker to read than a `WeakMap`. */
class Registered {
  readonly #resource: Resource;

  constructor(resource: Resource) {
    this.#resource = resource;
  }

  static resourceOf(handle: unknown): Resource | undefined {
    return typeof handle === 'object' && handle !== null && #resource in handle ? handle.#resource : undefined;
  }
}

export function nameOf(handle: Handle): string {
  if (handle.kind !== 'buffer') return handle.kind;
  return handle.label === undefined ? `buffer of ${handle.size} bytes` : `buffer "${handle.label}"`;
}

const notAHandle = (kind: string): Error => invalidArgument(`Expected a ${kind} that this executor made.`);

export function registerDevice(driver: Driver): DeviceHandle {
  const handle: DeviceHandle = { ...driver.info, kind: 'device' };
  devices.set(handle, { driver, live: new Map(), recent: [], closed: false });
  return handle;
}

function assertOpen(device: OpenDevice): OpenDevice {
  if (device.closed)
    throw gpuError('released', 'The device is closed. Use it, and what it holds, inside its withDevice.');
  return device;
}

export function deviceOf(handle: DeviceHandle): OpenDevice {
  const device = devices.get(handle);
  if (device === undefined) throw notAHandle('device');
  return assertOpen(device);
}

export function register<H extends Handle>(
  device: OpenDevice,
  fields: H,
  native: unknown,
  uses?: readonly Handle[],
): H {
  const resource: Resource = { device: assertOpen(device), native, uses, freed: false };
  const handle = Object.assign(new Registered(resource), fields);
  if (handle.kind !== 'pipeline') device.live.set(handle, resource);
  return handle;
}

/** The live resource behind a handle of this kind, which must be `device`'s if one is given. */
export function resourceOf(kind: Handle['kind'], handle: Handle, device?: OpenDevice): Resource {
  const resource = Registered.resourceOf(handle);
  if (resource === undefined || handle.kind !== kind) throw notAHandle(kind);
  assertOpen(resource.device);
  if (resource.freed)
    throw gpuError('released', `The ${nameOf(handle)} was freed. Make it in a region that outlasts its last use.`);
  if (device !== undefined && resource.device !== device)
    throw gpuError(
      'wrong-device',
      `The ${nameOf(handle)} belongs to another device. Read it there, and write it to a buffer here.`,
    );
  return resource;
}

export function release(handle: Handle, resource: Resource): undefined {
  const { driver, live } = resource.device;
  resource.freed = true;
  live.delete(handle);
  if (handle.kind === 'buffer') driver.freeBuffer(resource.native);
  else if (handle.kind === 'texture') driver.freeTexture(resource.native);
  else driver.freeRecording(resource.native);
  return undefined;
}

/** Finds a card by its ordinal, and asks what it can do. */
import type { DeviceInfo } from '../../src/gpu/command.js';
import { gpuError } from '../../src/gpu/error.js';
import { cached } from '../../src/ir/cached.js';
import { abilitiesOf, limitsOf, type Target, targetFor } from '../ptx/target.js';
import { type Library, textOf } from './library.js';

export interface Card {
  readonly library: Library;
  readonly device: number;
  /** The primary context, which every open of the card shares with any other CUDA code in the process. */
  readonly context: bigint;
  readonly target: Target;
  readonly multiprocessors: number;
  readonly hasMemoryPools: boolean;
  readonly info: DeviceInfo;
}

const attributes = { multiprocessors: 16, major: 75, minor: 76, workgroupMemory: 97, memoryPools: 115 };

function inspect(library: Library, ordinal: number): Card {
  const count = library.integer('cuDeviceGetCount');
  if (ordinal >= count)
    throw gpuError(
      'no-device',
      `There is no CUDA device ${ordinal}: the driver sees ${count}, numbered from 0. Check the ordinal and CUDA_VISIBLE_DEVICES.`,
    );
  const device = library.integer('cuDeviceGet', ordinal);
  const attribute = (name: keyof typeof attributes): number =>
    library.integer('cuDeviceGetAttribute', attributes[name], device);
  const text = new Uint8Array(256);
  library.call('cuDeviceGetName', text, text.length, device);
  const [name, sm] = [textOf(text), 10 * attribute('major') + attribute('minor')];
  const target = targetFor(sm);
  if (target === undefined)
    throw gpuError(
      'unsupported',
      `The ${name} is sm_${sm}, and the cuda back end needs sm_75 or later. Run on WebGPU instead.`,
    );
  const multiprocessors = attribute('multiprocessors');
  const limits = limitsOf(
    { workgroupMemory: attribute('workgroupMemory') },
    Number(library.handle('cuDeviceTotalMem_v2', device)),
  );
  const abilities = { ...abilitiesOf(target), limits, multiprocessors };
  return {
    library,
    device,
    target,
    multiprocessors,
    hasMemoryPools: attribute('memoryPools') !== 0,
    info: { backend: 'cuda', name, driver: `${library.version}, sm_${sm}`, abilities },
    context: library.handle('cuDevicePrimaryCtxRetain', device),
  };
}

const cardsOf = cached<Library, Card[]>(() => []);

/** Making a context takes a quarter of a second, so it is kept until the process ends, as CUDA's runtime keeps it. */
export const cardAt = (library: Library, ordinal: number): Card =>
  (cardsOf(library)[ordinal] ??= inspect(library, ordinal));

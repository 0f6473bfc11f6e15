/**
 * Loads Dawn and finds it an adapter: the system's own if there is one, else a software GPU on this machine.
 * Native code loads at the first call, never at import. Every Dawn instance is kept until the process ends, because
 * collecting one aborts Node if it still has a device.
 */
import { isMainThread } from 'node:worker_threads';
import { either as E } from 'fp-ts';
import type * as Webgpu from 'webgpu';
import { type GpuError, gpuError, messageOf } from '../../src/gpu/error.js';
import { remembered } from '../../src/ir/cached.js';
import type { LanguageFeatures } from '../webgpu/device.js';
import { loadLibc, quietly, type Libc } from './libc.js';
import { preload } from './loader.js';
import { installableDrivers, setting, softwareGpus, type SoftwareGpu } from './software.js';

const TOGGLES = [
  // Subgroup matrices are experimental, and NVIDIA's f16 is hidden by default.
  'enable-dawn-features=allow_unsafe_apis,vulkan_enable_f16_on_nvidia',
  'disable-dawn-features=timestamp_quantization',
];

/** What the binaries of the `webgpu` package ask for, in their version tables and load commands. */
const PLATFORMS =
  'It needs x64 or arm64, and macOS 26, Windows, or Linux with glibc 2.34 and the libstdc++ of GCC 12 (Debian 12, Ubuntu 22.04; not Alpine).';

/** The loader's variable for the drivers to use, in its present and its former spelling. */
const DRIVER_VARIABLES = ['VK_DRIVER_FILES', 'VK_ICD_FILENAMES'];

/** Why there is no adapter. `installable` says whether a software GPU could cure it. */
export interface NoAdapter {
  readonly reason: string;
  readonly remedy: string;
  readonly installable: boolean;
}

export const noAdapterError = ({ reason, remedy }: NoAdapter): GpuError =>
  gpuError('no-device', `${reason}. ${remedy}`);

/** Dawn, set up so that it has an adapter. */
export interface Dawn {
  /** Its first adapter is the best one. */
  readonly gpu: GPU;
  /** What another process needs to find the same adapter: that driver's manifest, and the loaders that were loaded. */
  readonly manifest?: string;
  readonly loaders: readonly string[];
  /** Points instances that others make in this process at the same driver. */
  readonly useByDefault: () => void;
  /** Another instance on the same drivers, with more options. */
  readonly instance: (...options: string[]) => Promise<GPU | undefined>;
}

const instances: GPU[] = [];
function keep(gpu: GPU): GPU {
  // The listener is what holds the list: a module's constant alone can be collected.
  if (instances.push(gpu) === 1) process.once('exit', () => instances.length);
  return gpu;
}

let stable: Promise<LanguageFeatures> | undefined;

/** The language extensions that any device of Dawn's has, whatever toggles its instance was made with. */
export const stableLanguage = (): Promise<LanguageFeatures> =>
  (stable ??= import('webgpu').then(
    (webgpu) => keep(webgpu.create([])).wgslLanguageFeatures,
    () => undefined,
  ));

/** The best adapter of an instance. Each adapter gives one device only. */
export const requestAdapter = (gpu: GPU): Promise<GPUAdapter | null> =>
  gpu.requestAdapter({ powerPreference: 'high-performance' });

function setDriver(libc: Libc | undefined, manifest: string | undefined): void {
  if (manifest === undefined) return;
  // Native code sees process.env on Node's main thread. It does not in a worker, or in Bun.
  for (const name of DRIVER_VARIABLES)
    if (libc === undefined) process.env[name] = manifest;
    else libc.setenv(name, manifest, 1);
}

/** Points the Vulkan loader at one driver for the length of a synchronous call, so that child processes are unaffected. */
function withDriver<A>(libc: Libc | undefined, manifest: string | undefined, call: () => A): A {
  if (manifest === undefined) return call();
  setDriver(libc, manifest);
  try {
    return call();
  } finally {
    // Other workers may be relying on it, so a worker leaves it set.
    for (const name of isMainThread ? DRIVER_VARIABLES : [])
      if (libc === undefined) Reflect.deleteProperty(process.env, name);
      else libc.unsetenv(name);
  }
}

const loaders = new Set<string>();

async function probe(webgpu: typeof Webgpu, software?: SoftwareGpu): Promise<Dawn | undefined> {
  const libc = await loadLibc();
  const instance = async (...options: string[]): Promise<GPU | undefined> => {
    // Drivers are read, and warn, inside an instance's first request, before its promise is returned.
    const { gpu, adapter } = withDriver(libc, software?.manifest, () =>
      quietly(libc, () => {
        const gpu = keep(webgpu.create([...TOGGLES, ...options]));
        return { gpu, adapter: requestAdapter(gpu) };
      }),
    );
    return (await adapter) === null ? undefined : gpu;
  };
  const gpu = await instance();
  const useByDefault = (): void => setDriver(libc, software?.manifest);
  return gpu && { gpu, instance, useByDefault, loaders: [...loaders], manifest: software?.manifest };
}

const noAdapter = (reason: string, remedy: string, installable = false): E.Either<NoAdapter, never> =>
  E.left({ reason, remedy, installable });

async function search(): Promise<E.Either<NoAdapter, Dawn>> {
  let webgpu: typeof Webgpu;
  try {
    webgpu = await import('webgpu');
  } catch (error) {
    const cause = messageOf(error).split('\n')[0];
    return noAdapter(
      `Dawn did not load (${cause})`,
      `${PLATFORMS} On such a system, reinstall the \`webgpu\` package; on another, use cpu() or cuda().`,
    );
  }
  const system = await probe(webgpu);
  if (system !== undefined) return E.right(system);

  const userChoice = DRIVER_VARIABLES.find((name) => setting(name) !== undefined);
  for (const software of softwareGpus()) {
    if (software.loader !== undefined) {
      preload(await loadLibc(), software.loader);
      loaders.add(software.loader);
    }
    // A container often has a hardware driver and lacks only the loader, so the system's drivers get another try.
    const found = (await probe(webgpu)) ?? (userChoice === undefined ? await probe(webgpu, software) : undefined);
    if (found !== undefined) return E.right(found);
  }
  if (userChoice === undefined && installableDrivers().length > 0) {
    const remedy = "Install your GPU's Vulkan driver, or run `isokernel doctor --install` for a software GPU.";
    return noAdapter('Dawn found no adapter', remedy, true);
  }
  const restriction = userChoice ?? 'ISOKERNEL_SOFTWARE_GPU';
  return setting(restriction) === undefined
    ? noAdapter('Dawn found no adapter', "Update your GPU's driver.")
    : noAdapter(
        `Dawn found no adapter with ${restriction}=${setting(restriction)}`,
        `Correct or unset ${restriction}.`,
      );
}

let searching: Promise<E.Either<NoAdapter, Dawn>> | undefined;

/** Dawn with an adapter. The answer is kept, unless it was a failure and `again` asks for a new search. */
export function findDawn({ again = false } = {}): Promise<E.Either<NoAdapter, Dawn>> {
  const earlier = searching;
  if (earlier === undefined) return (searching = search());
  return again ? (searching = earlier.then((found) => (E.isRight(found) ? found : search()))) : earlier;
}

/** The names of the adapters, best first. Dawn gives them only in its complaint about a name that none has. */
async function adapterNames(dawn: Dawn): Promise<string[]> {
  const complaint = await dawn.instance('adapter=(list them)').then(() => '', String);
  return [...complaint.matchAll(/name: '(.*)'/g)].map(([, name = '']) => name);
}

const byOrdinal = new Map<number, Promise<E.Either<NoAdapter, GPU>>>();

async function laterGpu(dawn: Dawn, ordinal: number): Promise<E.Either<NoAdapter, GPU>> {
  const names = await adapterNames(dawn);
  const name = names[ordinal];
  const remedy = `The adapters are ${names.map((each, index) => `${index}: ${each}`).join(', ')}.`;
  if (name === undefined) return noAdapter(`Dawn has no adapter ${ordinal}`, remedy);
  if (names.findIndex((each) => each.includes(name)) !== ordinal) {
    return noAdapter(`Dawn picks adapters by name, and cannot tell adapter ${ordinal} from an earlier one`, remedy);
  }
  const gpu = await dawn.instance(`adapter=${name}`);
  return gpu === undefined ? noAdapter(`Dawn could not open adapter ${ordinal}`, remedy) : E.right(gpu);
}

/** A `GPU` whose best adapter is the one with this ordinal. Hardware comes before software. */
export async function findGpu(ordinal = 0): Promise<E.Either<NoAdapter, GPU>> {
  const found = await findDawn();
  if (E.isLeft(found)) return found;
  if (ordinal === 0) return E.right(found.right.gpu);
  return remembered(byOrdinal, ordinal, () => laterGpu(found.right, ordinal));
}

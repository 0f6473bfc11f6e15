/** Where software GPUs (Vulkan drivers that run on the CPU) are kept on Linux, and how to recognise one. */
import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

/** A Vulkan driver's manifest, and the Vulkan loader that came with it, if one did. */
export interface SoftwareGpu {
  readonly folder: string;
  readonly manifest: string;
  readonly loader?: string;
}

/** The drivers that can be installed, best first: lavapipe has f16, matrices and larger workgroups. */
const DRIVER_NAMES = ['lavapipe', 'swiftshader'] as const;
export type DriverName = (typeof DRIVER_NAMES)[number];

const BROWSER_FOLDERS = [
  '/usr/lib/chromium',
  '/usr/lib/chromium-browser',
  '/usr/lib64/chromium-browser',
  '/opt/google/chrome',
  '/opt/microsoft/msedge',
];

/** An environment variable, with an empty one taken as unset. */
export const setting = (name: string): string | undefined => (process.env[name] === '' ? undefined : process.env[name]);

/** The user's cache, where `doctor --install` puts a driver. */
export const cacheFolder = (): string =>
  resolve(setting('ISOKERNEL_CACHE') ?? join(setting('XDG_CACHE_HOME') ?? join(homedir(), '.cache'), 'isokernel'));

function filesIn(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => join(folder, name));
  } catch {
    return [];
  }
}

/** The driver in a folder laid out as a conda environment with lavapipe, or as a browser's with SwiftShader. */
export function softwareGpuIn(folder: string): SoftwareGpu | undefined {
  const manifest = [...filesIn(join(folder, 'share/vulkan/icd.d')), ...filesIn(folder)].find((file) =>
    /\/(lvp|vk_swiftshader)_icd[^/]*\.json$/.test(file),
  );
  if (manifest === undefined) return undefined;
  const loader = [join(folder, 'lib/libvulkan.so.1'), join(folder, 'libvulkan.so.1')].find((file) => existsSync(file));
  return { folder, manifest, ...(loader === undefined ? {} : { loader }) };
}

/** ISOKERNEL_SOFTWARE_GPU, if set, lists the only ones to use: drivers of the cache by name, and others by folder. */
const chosen = (): string[] | undefined => setting('ISOKERNEL_SOFTWARE_GPU')?.split(',');

const isDriverName = (name: string): name is DriverName => DRIVER_NAMES.some((each) => each === name);

/** The drivers that may be installed, best first. */
export const installableDrivers = (): DriverName[] =>
  process.platform === 'linux' ? (chosen() ?? DRIVER_NAMES).filter(isDriverName) : [];

/** The software GPUs on this machine, best first. */
export function softwareGpus(): SoftwareGpu[] {
  if (process.platform !== 'linux') return [];
  const places = chosen() ?? [DRIVER_NAMES, setting('CONDA_PREFIX') ?? [], BROWSER_FOLDERS].flat();
  return places.flatMap(
    (place) => softwareGpuIn(isDriverName(place) ? join(cacheFolder(), place) : resolve(place)) ?? [],
  );
}

/**
 * Installs a software GPU into the user's cache, without root. A driver is put together in a private folder and then
 * renamed into place under a lock, so the cache never holds half of one, and of two installs the first to finish stays.
 */
import { execFile } from 'node:child_process';
import { existsSync, rmSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { either as E } from 'fp-ts';
import { messageOf } from '../../src/gpu/error.js';
import { findDawn, type Dawn, type NoAdapter } from './gpu.js';
import { cacheFolder, installableDrivers, softwareGpuIn, type DriverName } from './software.js';

const STAGING = '.installing-';
const COMMAND_LIMIT_MS = 10 * 60_000;
const ABANDONED_AFTER_MS = 24 * 3_600_000;
/** The lock is held for one probe of Dawn. A killed holder's goes stale well within the wait. */
const LOCKING = { stale: 30_000, retries: { retries: 600, factor: 1, minTimeout: 100 } };

class MissingProgram extends Error {}

function command(folder: string, program: string, args: string[], env: NodeJS.ProcessEnv = {}): Promise<void> {
  return new Promise((resolve, reject) => {
    const options = { cwd: folder, env: { ...process.env, ...env }, timeout: COMMAND_LIMIT_MS, maxBuffer: 2 ** 26 };
    const stop = (): boolean => child.kill();
    const child = execFile(program, args, options, (error, _stdout, stderr) => {
      process.off('exit', stop);
      if (error === null) return resolve();
      if (error.code === 'ENOENT') return reject(new MissingProgram(`${program} is not installed`));
      const lastLine = stderr.trim().split('\n').at(-1)?.trim() ?? '';
      reject(new Error(`${program} failed${lastLine === '' ? '' : `: ${lastLine}`}`));
    });
    process.prependOnceListener('exit', stop);
  });
}

/** conda writes the driver's absolute path into the manifest. A relative one survives the rename, and a CI cache. */
async function makeRelocatable(folder: string): Promise<void> {
  const manifest = softwareGpuIn(folder)?.manifest;
  if (manifest === undefined) throw new Error('the packages hold no Vulkan driver');
  const contents = JSON.parse(await readFile(manifest, 'utf8')) as { ICD: { library_path: string } };
  contents.ICD.library_path = relative(dirname(manifest), join(folder, 'lib', basename(contents.ICD.library_path)));
  await rm(manifest); // It may be a hard link into conda's own cache.
  await writeFile(manifest, JSON.stringify(contents, undefined, 2));
}

async function fetchLavapipe(staging: string): Promise<string> {
  const folder = join(staging, 'environment');
  const args = ['create', '-y', '-q', '-p', folder, '--override-channels', '-c', 'conda-forge'];
  const env = {
    CONDA_PKGS_DIRS: join(staging, 'packages'),
    CONDA_REGISTER_ENVS: 'false',
    MAMBA_REGISTER_ENVS: 'false',
  };
  let failure = new Error('none of micromamba, mamba and conda is installed');
  for (const program of ['micromamba', 'mamba', 'conda']) {
    try {
      await command(staging, program, [...args, 'mesa-lavapipe', 'libvulkan-loader'], env);
      await makeRelocatable(folder);
      return folder;
    } catch (error) {
      if (error instanceof Error && !(error instanceof MissingProgram)) failure = error;
      await rm(folder, { recursive: true, force: true });
    }
  }
  throw failure;
}

async function fetchSwiftShader(staging: string): Promise<string> {
  const download = ['download', 'chromium-common'];
  await command(staging, 'apt-get', download).catch(async (error: unknown) => {
    if (error instanceof MissingProgram) throw error;
    // The system's package lists are absent or stale, and only root may update them, so this uses lists of its own.
    await mkdir(join(staging, 'lists/partial'), { recursive: true });
    const own = [`-oDir::State::Lists=${join(staging, 'lists')}`, `-oDir::Cache=${staging}`];
    await command(staging, 'apt-get', [...own, 'update']);
    await command(staging, 'apt-get', [...own, ...download]);
  });
  const archive = (await readdir(staging)).find((name) => name.endsWith('.deb'));
  if (archive === undefined) throw new Error('apt-get downloaded nothing');
  await command(staging, 'dpkg', ['-x', archive, 'unpacked']);
  const [unpacked, folder] = [join(staging, 'unpacked/usr/lib/chromium'), join(staging, 'driver')];
  await mkdir(folder);
  for (const name of await readdir(unpacked)) {
    if (/vk_swiftshader|libvulkan/.test(name)) await rename(join(unpacked, name), join(folder, name));
  }
  return folder;
}

const SOURCES: Record<DriverName, { title: string; fetch: (staging: string) => Promise<string> }> = {
  lavapipe: { title: "conda-forge's lavapipe", fetch: fetchLavapipe },
  swiftshader: { title: "Debian's SwiftShader", fetch: fetchSwiftShader },
};

/** Removes what installs that were killed outright left behind. */
async function sweep(cache: string): Promise<void> {
  for (const name of (await readdir(cache)).filter((each) => each.startsWith(STAGING))) {
    const changed = await stat(join(cache, name)).then(({ mtimeMs }) => mtimeMs, Date.now);
    if (Date.now() - changed > ABANDONED_AFTER_MS) await rm(join(cache, name), { recursive: true, force: true });
  }
}

/** Whatever must go is moved into `staging`, so that it too vanishes at once. */
async function putInPlace(fetched: string, target: string, staging: string): Promise<Dawn> {
  if (existsSync(target)) {
    // Either another install has finished meanwhile, or this is a damaged copy.
    const earlier = await findDawn({ again: true });
    if (E.isRight(earlier)) return earlier.right;
    await rename(target, join(staging, 'damaged'));
  }
  await rename(fetched, target);
  const found = await findDawn({ again: true });
  if (E.isRight(found)) return found.right;
  await rename(target, join(staging, 'refused'));
  throw new Error('it was installed, but Dawn refused it');
}

async function install(name: DriverName): Promise<Dawn> {
  const cache = cacheFolder();
  await mkdir(cache, { recursive: true });
  await sweep(cache);
  const staging = await mkdtemp(join(cache, STAGING));
  const clean = (): void => rmSync(staging, { recursive: true, force: true, maxRetries: 3 });
  process.once('exit', clean);
  try {
    const fetched = await SOURCES[name].fetch(staging);
    const { lock } = (await import('proper-lockfile')).default;
    const unlock = await lock(cache, { lockfilePath: join(cache, '.lock'), ...LOCKING });
    return await putInPlace(fetched, join(cache, name), staging).finally(unlock);
  } finally {
    process.off('exit', clean);
    clean();
  }
}

/** Dawn with an adapter, after installing a software GPU if none works. `say` is told before each download. */
export async function ensureAdapter(say: (message: string) => void): Promise<E.Either<NoAdapter, Dawn>> {
  const found = await findDawn();
  if (E.isRight(found) || !found.left.installable) return found;
  const failures: string[] = [];
  for (const name of installableDrivers()) {
    const { title } = SOURCES[name];
    say(`No GPU adapter works. Installing ${title} into ${cacheFolder()}`);
    try {
      return E.right(await install(name));
    } catch (error) {
      failures.push(`${title}: ${messageOf(error)}`);
    }
  }
  return E.left({
    reason: `Dawn found no adapter, and no software GPU could be installed (${failures.join('; ')})`,
    remedy: "Install your GPU's Vulkan driver, or Chromium, or micromamba and then run `isokernel doctor --install`.",
    installable: false,
  });
}

/** Finds the back ends that are present, and loads what needs Node, without a bundler ever seeing either. */
import { browser } from '../../interpreters/browser/browser.js';
import type { Executor } from '../../src/gpu/command.js';

const inNode =
  typeof process === 'object' &&
  typeof (process.versions as Partial<NodeJS.ProcessVersions> | undefined)?.node === 'string';

/** The path is a variable, so that a build for the browser leaves the module out. */
const load = <Module>(path: string): Promise<Module> =>
  import(/* @vite-ignore */ /* webpackIgnore: true */ path) as Promise<Module>;

/** The executor of a back end that needs Node, from the function that has its folder's name. */
const native = async <Name extends 'dawn' | 'cuda'>(name: Name): Promise<Executor> =>
  (await load<Record<Name, () => Executor>>(`../../interpreters/${name}/index.js`))[name]();

/** What makes the executor of each back end. */
export const candidates: Readonly<Record<string, () => Promise<Executor>>> = inNode
  ? { webgpu: () => native('dawn'), cuda: () => native('cuda') }
  : { webgpu: () => Promise.resolve(browser()), cuda: () => Promise.reject(new Error('CUDA needs Node.')) };

/** Loads a module of `laws/disk`. */
export function loadFromDisk<Module>(name: string): Promise<Module> {
  if (!inNode) throw new TypeError('Only Node can read and write files. Pass and keep the values themselves here.');
  return load(`../disk/${name}.js`);
}

export const loadFiles = (): Promise<typeof import('../disk/stored.js')> => loadFromDisk('stored');

/** Finds the back ends that are present, and loads what needs Node, without a bundler ever seeing either. */
import { browser } from '../../interpreters/browser/browser.js';
import type { Executor } from '../../src/gpu/command.js';

const inNode =
  typeof process === 'object' &&
  typeof (process.versions as Partial<NodeJS.ProcessVersions> | undefined)?.node === 'string';

/** The path is a variable, so that a build for the browser leaves the module out. */
const load = <Module>(path: string): Promise<Module> =>
  import(/* @vite-ignore */ /* webpackIgnore: true */ path) as Promise<Module>;

export interface Candidate {
  readonly backend: string;
  readonly executor: () => Promise<Executor>;
}

type Opener<Name extends string> = Record<Name, () => Executor>;

export const candidates: readonly Candidate[] = inNode
  ? [
      {
        backend: 'webgpu',
        executor: async () => (await load<Opener<'dawn'>>('../../interpreters/dawn/index.js')).dawn(),
      },
      {
        backend: 'cuda',
        executor: async () => (await load<Opener<'cuda'>>('../../interpreters/cuda/index.js')).cuda(),
      },
    ]
  : [
      { backend: 'webgpu', executor: () => Promise.resolve(browser()) },
      { backend: 'cuda', executor: () => Promise.reject(new Error('CUDA needs Node.')) },
    ];

/** Loads a module of `laws/disk`. */
export function loadFromDisk<Module>(name: string): Promise<Module> {
  if (!inNode) throw new TypeError('Only Node can read and write files. Pass and keep the values themselves here.');
  return load(`../disk/${name}.js`);
}

export const loadFiles = (): Promise<typeof import('../disk/stored.js')> => loadFromDisk('stored');

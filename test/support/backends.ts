/**
 * The back ends that shared tests run on. The evaluator and Dawn are always there. CUDA joins when ISOKERNEL_GPU is
 * set, as `npm run test:gpu` does; ISOKERNEL_BACKENDS narrows the list while debugging.
 */
import type { Executor, ExecutorOptions } from 'isokernel';

export interface Backend {
  readonly name: 'cpu' | 'webgpu' | 'cuda';
  readonly executor: (options?: ExecutorOptions) => Executor;
}

export const onNvidia = process.env['ISOKERNEL_GPU'] !== undefined;

const names = (process.env['ISOKERNEL_BACKENDS'] ?? (onNvidia ? 'cpu,webgpu,cuda' : 'cpu,webgpu')).split(',');

const openers = {
  cpu: async () => (await import('isokernel/cpu')).cpu,
  webgpu: async () => (await import('isokernel/dawn')).dawn,
  cuda: async () => (await import('isokernel/cuda')).cuda,
};

export const backends: Backend[] = await Promise.all(
  (names as Backend['name'][]).map(async (name) => ({ name, executor: await openers[name]() })),
);

/** The same without the evaluator. */
export const gpus = backends.filter(({ name }) => name !== 'cpu');

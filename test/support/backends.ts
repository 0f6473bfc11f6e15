/**
 * The back ends that shared tests run on. The evaluator and Dawn are always there. CUDA joins when ISOKERNEL_GPU is
 * set, as `npm run test:gpu` does; ISOKERNEL_BACKENDS narrows the list while debugging. With ISOKERNEL_SIMULATE=90,
 * `cuda` is a simulated sm_90 card. Whatever the evaluator loads is also printed as PTX and assembled.
 */
import type { Executor, ExecutorOptions } from 'isokernel';

export interface Backend {
  readonly name: 'cpu' | 'webgpu' | 'cuda';
  readonly executor: (options?: ExecutorOptions) => Executor;
}

export const onNvidia = process.env['ISOKERNEL_GPU'] !== undefined;

/** Under Deno, as in `npm run test:deno`, `webgpu` is Deno's own: wgpu and naga. */
export const onDeno = 'Deno' in globalThis;

const names = (process.env['ISOKERNEL_BACKENDS'] ?? (onNvidia ? 'cpu,webgpu,cuda' : 'cpu,webgpu')).split(',');

const simulated = process.env['ISOKERNEL_SIMULATE'];

const openers = {
  async cpu() {
    const [{ cpu }, { assembling }] = await Promise.all([import('isokernel/cpu'), import('../ptx/assembling.js')]);
    return (options?: ExecutorOptions) => assembling(cpu(options));
  },
  webgpu: async () => (onDeno ? (await import('isokernel/browser')).browser : (await import('isokernel/dawn')).dawn),
  async cuda() {
    if (simulated === undefined) return (await import('isokernel/cuda')).cuda;
    return (await import('../cuda/stand-in.js')).standIn({ sm: Number(simulated) }).executor;
  },
};

export const backends: Backend[] = await Promise.all(
  (names as Backend['name'][]).map(async (name) => ({ name, executor: await openers[name]() })),
);

/** The same without the evaluator. */
export const gpus = backends.filter(({ name }) => name !== 'cpu');

/** The cost of a dispatch on CUDA, beside the same launches made straight on the driver through koffi. */
import { defaultLibrary, libraryAt } from '../../interpreters/cuda/library.js';
import { cardAt } from '../../interpreters/cuda/card.js';
import { printModule } from '../../interpreters/ptx/module.js';
import type { Bench, Case, Measurement } from '../case.js';
import { add, compare, count, COUNT, workloads } from '../dispatches.js';

const NON_BLOCKING = 1;

export const cases: Case[] = [
  {
    name: 'dispatch',
    backends: ['cuda'],
    async measure({ executor, neighbours }: Bench): Promise<Measurement[]> {
      const library = await libraryAt(defaultLibrary());
      const { context, target } = cardAt(library, 0);
      const { cuLaunchKernel } = library.raw;
      const measurements: Measurement[] = [];
      for (const workload of neighbours ? workloads : workloads.slice(0, 1)) {
        const { text, entry } = printModule({ kernel: workload.uniforms ? add : count }, target);
        library.call('cuCtxSetCurrent', context);
        const code = library.handle('cuLibraryLoadData', Buffer.from(`${text}\0`), null, null, 0, null, null, 0);
        const compiled = library.handle('cuModuleGetFunction', library.handle('cuLibraryGetModule', code), entry);
        const stream = library.handle('cuStreamCreate', NON_BLOCKING);
        const sums = Array.from({ length: workload.buffers }, () => library.handle('cuMemAlloc_v2', 4));
        for (const sum of sums) library.call('cuMemsetD32Async', sum, 0, 1, stream);
        // The buffer's address, its length and the uniform, with pointers to them made ahead.
        const addresses = new BigUint64Array(new ArrayBuffer(16));
        const words = new Uint32Array(addresses.buffer).fill(1);
        const pointers = BigUint64Array.from([0n, 8n, 12n], (offset) => library.addressOf(addresses.buffer) + offset);
        const byHand = (): number => {
          for (let i = 0; i < COUNT; i++) {
            addresses[0] = sums[i % sums.length] as bigint;
            words[3] = i;
            library.check('cuLaunchKernel', cuLaunchKernel(compiled, 1, 1, 1, 1, 1, 1, 0, stream, pointers, null));
          }
          const first = new Uint32Array(1);
          library.call('cuMemcpyDtoHAsync_v2', first, sums[0] as bigint, 4, stream);
          library.call('cuStreamSynchronize', stream);
          return first[0] as number;
        };
        measurements.push(await compare(executor, workload, byHand));
        for (const sum of sums) library.call('cuMemFree_v2', sum);
        library.call('cuStreamDestroy_v2', stream);
        library.call('cuLibraryUnload', code);
      }
      return measurements;
    },
  },
];

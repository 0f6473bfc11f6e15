/**
 * A kernel for large copies in recordings. A graph's own copy nodes run on the copy engines, which reach about two
 * thirds of the bandwidth that a kernel does.
 */
import type { BufferRange } from '../../src/gpu/command.js';
import type { Kernel } from '../../src/ir/kernel.js';
import { input, output } from '../../src/shader/bindings.js';
import { when } from '../../src/shader/statements/control.js';
import { globalId } from '../../src/shader/expressions/ids.js';
import { kernel } from '../../src/shader/kernel.js';
import { array } from '../../src/types/type.js';
import { type CudaBuffer, type Dispatch, startOf } from './launch.js';
import type { Pipeline } from './pipeline.js';

type Range = BufferRange<CudaBuffer>;

const [invocations, packet] = [256, 16];
const [smallest, longest] = [2 ** 20, 2 ** 31];

export const copyKernel = (): Kernel =>
  kernel(
    {
      name: 'copy',
      workgroup: [invocations],
      bindings: { from: input(array('vec4<u32>')), to: output(array('vec4<u32>')) },
    },
    ({ from, to }) => when(globalId.x.lt(to.length), to.at(globalId.x).store(from.at(globalId.x))),
  );

export const suitsKernel = (from: Range, to: Range): boolean =>
  from.size >= smallest && [startOf(from), startOf(to), from.size].every((bytes) => bytes % packet === 0);

export const copyDispatches = (pipeline: Pipeline, from: Range, to: Range): Dispatch[] =>
  Array.from({ length: Math.ceil(from.size / longest) }, (_, piece) => {
    const size = Math.min(longest, from.size - piece * longest);
    const bindings = [from, to].map((range) => ({ ...range, offset: range.offset + piece * longest, size }));
    return { tag: 'dispatch', pipeline, bindings, workgroups: [Math.ceil(size / packet / invocations), 1, 1] };
  });

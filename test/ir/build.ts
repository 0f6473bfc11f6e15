/** Kernels written straight in the IR, for what the shader language cannot say. */
import type { Kernel } from '../../src/ir/kernel.js';
import { Emitter } from '../../src/passes/emitter.js';
import { array } from '../../src/types/type.js';

export const data = 0;
export const out = 1;

const globals: Kernel['globals'] = [
  { id: data, name: 'data', group: 0, binding: 0, space: 'storage', access: 'read', type: array('u32') },
  { id: out, name: 'out', group: 0, binding: 1, space: 'storage', access: 'read-write', type: array('u32') },
];

/** A kernel of 64 invocations with an input `data` and a writable `out`, both arrays of u32. */
export function build(write: (emit: Emitter) => unknown, changes: Partial<Kernel> = {}): Kernel {
  const shell: Kernel = { name: 'built', workgroup: [64, 1, 1], globals, functions: [], body: [] };
  const emit = new Emitter(shell);
  const body = emit.block(() => write(emit));
  return { ...shell, globals: emit.globals, functions: emit.functions, body, ...changes };
}

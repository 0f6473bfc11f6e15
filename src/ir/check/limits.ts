/** Holds a well-formed kernel to what one device can do. Each message names the limit, as `Limits` spells it. */
import { layoutOf, roundUp } from '../../types/layout.js';
import type { Abilities } from '../abilities.js';
import type { Finding } from '../finding.js';
import { bindingsOf, invocationsOf, isBufferSlot, type Binding, type Kernel } from '../kernel.js';
import type { Id } from '../statement.js';
import type * as Missing from './on-demand/missing.js';
import { slotCount } from './globals.js';
import { attempt, refuse } from './refusal.js';

export function checkLimits(
  kernel: Kernel,
  used: ReadonlySet<Id>,
  abilities: Abilities,
  checkMissing?: typeof Missing.checkMissing,
): Finding[] {
  const { limits } = abilities;
  const findings: Finding[] = [];
  const hold = (name: string, limit: number, needed: number, what: string, remedy: string, at = kernel.at): void => {
    if (needed > limit)
      attempt(findings, at, () =>
        refuse(`The kernel needs ${needed} ${what}, but this device's ${name} limit is ${limit}: ${remedy}`),
      );
  };

  for (const axis of [0, 1, 2] as const) {
    const what = `invocations along ${'xyz'.charAt(axis)}`;
    hold('workgroupSize', limits.workgroupSize[axis], kernel.workgroup[axis], what, 'use a smaller workgroup');
  }
  hold('invocations', limits.invocations, invocationsOf(kernel), 'invocations in a workgroup', 'use a smaller one');

  // WebGPU counts the variables in use, each rounded up to 16 bytes.
  let bytes = 0;
  for (const global of kernel.globals)
    if (global.space === 'workgroup' && used.has(global.id)) bytes += roundUp(layoutOf(global.type).size, 16);
  bytes = checkMissing?.(kernel, abilities, bytes, findings) ?? bytes;
  hold('workgroupMemory', limits.workgroupMemory, bytes, 'bytes of workgroup memory', 'use smaller tiles');

  const bindings = bindingsOf(kernel);
  const groups = bindings.reduce((most, { group }) => Math.max(most, group + 1), 0);
  hold('bindGroups', limits.bindGroups, groups, 'bind groups', 'number the groups from 0, or merge some');
  const counted = [
    ['storageBuffers', 'storage buffers', ({ space }) => space === 'storage'],
    ['uniformBuffers', 'uniform buffers', ({ space }) => space === 'uniform'],
    ['sampledTextures', 'sampled textures', (slot) => slot.space === 'texture' && slot.format === undefined],
    ['storageTextures', 'storage textures', (slot) => slot.space === 'texture' && slot.format !== undefined],
  ] satisfies [keyof typeof limits, string, (binding: Binding) => boolean][];
  for (const [name, what, counts] of counted) {
    const needed = bindings.reduce((sum, binding) => sum + (counts(binding) ? slotCount(binding) : 0), 0);
    hold(name, limits[name], needed, what, 'pack several into one');
  }
  for (const binding of bindings) {
    if (!isBufferSlot(binding)) continue;
    const name = `${binding.space}BindingSize` as const;
    const remedy = binding.space === 'uniform' ? 'make it a storage buffer' : 'split it';
    hold(name, limits[name], layoutOf(binding.type).size, `bytes in '${binding.name}'`, remedy, binding.at);
  }
  return findings;
}

/** Builtin values. WGSL gives them to the entry point alone, so they are passed down to the functions that read them. */
import { remembered } from '../../src/ir/cached.js';
import { builtinTypes, type BuiltinName } from '../../src/ir/operations/effects.js';
import type { Id } from '../../src/ir/statement.js';
import { walk } from '../../src/ir/traversal/walk.js';
import type { FullModule } from './on-demand/full-module.js';
import type { Module } from './module.js';

/** WGSL's name for each, and that of its parameter. */
const spellings: Record<BuiltinName, readonly [string, string]> = {
  globalId: ['global_invocation_id', 'global_id'],
  localId: ['local_invocation_id', 'local_id'],
  localIndex: ['local_invocation_index', 'local_index'],
  workgroupId: ['workgroup_id', 'workgroup_id'],
  workgroupCount: ['num_workgroups', 'workgroup_count'],
  laneId: ['subgroup_invocation_id', 'lane_id'],
  subgroupId: ['subgroup_id', 'subgroup_id'],
  subgroupSize: ['subgroup_size', 'subgroup_size'],
  subgroupCount: ['num_subgroups', 'subgroup_count'],
};

/** Builtins take ids below those of the kernel, among a module's spellings. */
const idOf = (name: BuiltinName): Id => -1 - Object.keys(spellings).indexOf(name);

/** Must be asked for before any function's own names are chosen, since all functions share it. */
export const builtinName = (name: BuiltinName, module: Module): string =>
  remembered(module.spellings, idOf(name), () => module.names.fresh(spellings[name][1], 'id'));

/** The builtins that a function reads, itself or through its callees. With no `id`, those of the entry point. */
export const builtinsOf = (id: Id | undefined, module: Module): ReadonlySet<BuiltinName> =>
  remembered(module.builtins, id, () => {
    const found = new Set<BuiltinName>();
    walk((id === undefined ? module.kernel : module.symbols.functions.get(id))?.body ?? [], (statement) => {
      if (statement.kind === 'builtin') found.add(statement.name);
      if (statement.kind === 'call') for (const name of builtinsOf(statement.callee, module)) found.add(name);
    });
    return found;
  });

export function builtinParameter(name: BuiltinName, module: Module, isEntry: boolean): string {
  if (/^(lane|subgroup)/.test(name)) (module as FullModule).enableSubgroups();
  const attribute = isEntry ? `@builtin(${spellings[name][0]}) ` : '';
  return `${attribute}${builtinName(name, module)}: ${module.type(builtinTypes[name])}`;
}

/** Prints a legalised kernel as one WGSL module, whose entry point is `main`. */
import { Exit } from '../../src/ir/analysis/exits.js';
import { isBinding, type FunctionDefinition, type Global, type Kernel } from '../../src/ir/kernel.js';
import { Body, type Rules } from './body.js';
import { builtinName, builtinParameter, builtinsOf } from './builtins.js';
import { indent } from './control.js';
import { atom } from './expression.js';
import type { FullModule } from './on-demand/full-module.js';
import { Module } from './module.js';
import { plainRules, printStatements } from './statements.js';

function printGlobal(global: Global, module: Module, rules: Rules): string {
  const name = module.spell(global.id);
  const slot = isBinding(global) ? `@group(${global.group}) @binding(${global.binding}) ` : '';
  if (global.space === 'constant') return (module as FullModule).table(global);
  if (global.space === 'texture' || global.space === 'sampler')
    return `${slot}var ${name}: ${rules.handleType(global)};`;
  const access = global.space !== 'storage' ? '' : global.access === 'read' ? ', read' : ', read_write';
  return `${slot}var<${global.space}${access}> ${name}: ${module.type(global.type)};`;
}

/** With no `definition`, prints the entry point. */
function printFunction(module: Module, rules: Rules, definition?: FunctionDefinition): string {
  const statements = (definition ?? module.kernel).body;
  const result = definition?.result === undefined ? undefined : module.type(definition.result);
  const body = new Body(module, statements, rules, result);
  const parameters = (definition?.parameters ?? []).map(({ id, label, type }) => {
    const name = body.name(label, 'arg');
    body.define(id, atom(name));
    return `${name}: ${module.type(type)}`;
  });
  for (const name of builtinsOf(definition?.id, module))
    parameters.push(builtinParameter(name, module, definition === undefined));
  const exits = printStatements(statements, body);
  if (result !== undefined && (exits & Exit.next) !== 0) body.lines.push(`return ${result}();`);
  module.names.release(body.locals);
  const list = parameters.join(', ').length < 90 ? parameters.join(', ') : `\n${indent(parameters).join(',\n')},\n`;
  const head =
    definition === undefined
      ? `@compute @workgroup_size(${module.kernel.workgroup.join(', ').replace(/(, 1)+$/, '')})\nfn main`
      : `fn ${module.spell(definition.id)}`;
  return [`${head}(${list}) ${result === undefined ? '' : `-> ${result} `}{`, ...indent(body.lines), '}'].join('\n');
}

/** A kernel that is not `isPlain` needs `rareTextOf` or `fullTextOf`. */
export function textOf(kernel: Kernel, rules = plainRules as Rules, module = new Module(kernel)): string {
  for (const global of kernel.globals) {
    const label = global.label ?? (isBinding(global) ? global.name : undefined);
    module.spellings.set(global.id, module.names.fresh(label, global.space === 'constant' ? 'table' : 'memory'));
  }
  for (const { id, label } of kernel.functions) module.spellings.set(id, module.names.fresh(label, 'function'));
  for (const id of [undefined, ...kernel.functions.map((definition) => definition.id)])
    for (const name of builtinsOf(id, module)) builtinName(name, module);
  const globals = kernel.globals.map((global) => printGlobal(global, module, rules)).join('\n');
  const functions = [...kernel.functions, undefined].map((definition) => printFunction(module, rules, definition));
  const directives = [...module.directives].sort().reverse().join('\n');
  return `${[directives, ...module.declarations, globals, ...functions].filter((text) => text !== '').join('\n\n')}\n`;
}

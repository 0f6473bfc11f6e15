/** Module-scope declarations, each read once, when it is first named. */
import type { AbstractElem, GlobalVarElem, OverrideElem } from 'wesl/core';
import { type BindingSlot, isBinding } from '../../ir/kernel.js';
import type { SourceLocation } from '../../ir/statement.js';
import { containsType, isArray, isScalar } from '../../types/inspect.js';
import type { Context, Known, Meaning, MemoryView, Module } from '../context.js';
import { deeper, freshId, moduleContext, newModule } from '../context.js';
import { evaluate } from '../expressions/expressions.js';
import { Functions } from './functions.js';
import { concrete, fit, known } from '../expressions/numbers.js';
import { allowAttributes, type Syntax } from '../syntax/parse.js';
import { type Positioned, Refusal, refuse, unsupported } from '../refusal.js';
import { constantOf, variableOf } from '../statements.js';
import { addressing, structOf, typeNameOf, typeOf } from './types.js';
import { coerce, integerAttribute, knownOf, store, typeName } from '../values.js';
import { namesIn } from './extensions.js';

export type Declaration = Extract<AbstractElem, { kind: 'alias' | 'const' | 'fn' | 'gvar' | 'override' | 'struct' }>;

export const isDeclaration = (node: AbstractElem): node is Declaration =>
  ['alias', 'const', 'fn', 'gvar', 'override', 'struct'].includes(node.kind);

export const declaredName = ({ name }: Declaration): string =>
  (name.kind === 'typeDecl' ? name.decl : name).ident.originalName;

/** A resource's group and binding. */
export function slotOf(context: Context, node: GlobalVarElem): Pick<BindingSlot, 'name' | 'group' | 'binding'> {
  const name = declaredName(node);
  const [group, binding] = [integerAttribute(context, node, 'group'), integerAttribute(context, node, 'binding')];
  if (group === undefined || binding === undefined) refuse(node, `'${name}' needs @group and @binding`);
  return { name, group, binding };
}

/** What WebGPU calls an override: its `@id` if it has one. */
export const overrideKey = (context: Context, node: OverrideElem): string =>
  String(integerAttribute(context, node, 'id') ?? declaredName(node));

function readVariable(context: Context, node: GlobalVarElem): Meaning {
  const { module } = context;
  const [first, second] = node.template ?? [];
  const declared = { id: freshId(module), label: declaredName(node), at: module.locate(node) };
  if (first === undefined) {
    const type = node.name.typeRef === undefined ? undefined : typeNameOf(context, node.name.typeRef);
    if (type?.kind !== 'handle-type') refuse(node, 'a module-scope var needs an address space, as in var<private>');
    module.globals.push({ ...declared, ...slotOf(context, node), ...type.handle });
    return { kind: 'handle', id: declared.id, handle: type.handle };
  }
  const { space, writable } = addressing(first, first.name, second?.name);
  if (space === 'function' || space === 'constant')
    refuse(node, 'a module-scope var cannot be in the function address space');
  if (space !== 'private' && node.init !== undefined) refuse(node.init, `a ${space} var cannot have a value`);
  const { type, initial } = variableOf(context, node);
  const memory: MemoryView = { kind: 'reference', type, place: { root: declared.id, path: [] }, space, writable };
  if (space === 'private' || space === 'workgroup') {
    allowAttributes(node);
    module.globals.push({ ...declared, space, type });
  } else if (space === 'immediate') {
    allowAttributes(node);
    module.unportable.add('immediates');
    if (containsType(type, isArray)) unsupported(node, 'an array in an immediate var');
    // Its binding is chosen once the others are known.
    const slot = { name: declared.label, group: 0, binding: 0 };
    module.globals.push({ ...declared, ...slot, space: 'uniform', type, access: 'read', immediate: true });
  } else {
    const access = writable ? 'read-write' : 'read';
    module.globals.push({ ...declared, ...slotOf(context, node), space, type, access });
  }
  if (initial?.kind === 'computed') refuse(node.init ?? node, "a module-scope var's value must be a constant");
  if (initial !== undefined) store(moduleContext(module, module.prologue), node, memory, initial);
  return memory;
}

/** The declarations of a shader, and the `module` in which they are read. */
export class Declarations {
  readonly byName = new Map<string, Declaration>();
  readonly module: Module;
  readonly functions: Functions;
  /** The resources that have been read. */
  readonly bindings = new Map<Declaration, BindingSlot>();
  private readonly meanings = new Map<Declaration, Meaning>();
  private readonly open = new Set<Declaration>();

  constructor(
    syntax: Syntax,
    locate: (where: Positioned) => SourceLocation,
    /** Values for overrides, by name or by id. */
    private readonly constants: ReadonlyMap<string, number>,
  ) {
    for (const node of syntax.declarations)
      if (isDeclaration(node) && !this.byName.has(declaredName(node))) this.byName.set(declaredName(node), node);
    this.module = newModule({
      evaluate,
      resolve: (name, where) => {
        const node = this.byName.get(name);
        return node === undefined ? undefined : this.meaningOf(node, where);
      },
      invoke: (...call) => this.functions.invoke(...call),
      locate,
      enabled: new Set(namesIn(syntax, 'enable').map(({ name }) => name)),
    });
    this.functions = new Functions(this.module);
  }

  /** The value that the caller gave an override. */
  given(node: OverrideElem): number | undefined {
    return this.constants.get(declaredName(node)) ?? this.constants.get(overrideKey(moduleContext(this.module), node));
  }

  private readOverride(context: Context, node: OverrideElem): Known {
    const [name, given] = [declaredName(node), this.given(node)];
    const declared = node.name.typeRef === undefined ? undefined : typeOf(context, node.name.typeRef);
    // A default that is replaced is not evaluated, so it may depend on overrides that have no value.
    const init = given !== undefined && declared !== undefined ? undefined : node.init;
    const fallback = init === undefined ? undefined : knownOf({ ...context, idle: given !== undefined }, init);
    const type = declared ?? fallback?.type ?? refuse(node, 'an override needs a type or a value');
    if (!isScalar(type)) refuse(node, `an override must be a scalar, not ${typeName(type)}`);
    if (given !== undefined) return known(type, [fit(type, type === 'bool' ? Number(given !== 0) : given, node)]);
    if (fallback === undefined)
      throw new Refusal(`the override '${name}' has no default: give it a value in constants`, node, true);
    return declared === undefined ? concrete(fallback, node) : coerce(fallback, type, init ?? node);
  }

  private read(node: Declaration): Meaning {
    const context = moduleContext(this.module);
    if (node.kind === 'fn') return { kind: 'function', declaration: node };
    allowAttributes(node, ...(node.kind === 'gvar' ? ['group', 'binding'] : node.kind === 'override' ? ['id'] : []));
    if (node.kind === 'gvar') {
      const meaning = readVariable(context, node);
      const global = this.module.globals.at(-1);
      if (global !== undefined && isBinding(global)) this.bindings.set(node, global);
      return meaning;
    }
    if (node.kind === 'override') return this.readOverride(context, node);
    if (node.kind === 'const') return constantOf(context, node);
    return node.kind === 'alias' ? typeNameOf(context, node.typeRef) : { kind: 'type', type: structOf(context, node) };
  }

  meaningOf(node: Declaration, where: Positioned = node): Meaning {
    let meaning = this.meanings.get(node);
    if (meaning !== undefined) return meaning;
    if (this.open.has(node)) refuse(where, `'${declaredName(node)}' is defined in terms of itself`);
    this.open.add(node);
    try {
      meaning = deeper(this.module, where, () => this.read(node));
    } finally {
      this.open.delete(node);
    }
    this.meanings.set(node, meaning);
    return meaning;
  }
}

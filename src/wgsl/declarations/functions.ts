/**
 * User functions. The IR has no pointers, so a function is read once for each choice of the module-scope memory
 * and textures that its arguments name, with the indices on the way as extra parameters. What a function-space
 * pointer names is copied in, and copied back through the result if it is written: WGSL forbids the aliasing that
 * would tell the difference.
 */
import type { FnElem } from 'wesl/core';
import type { Parameter } from '../../ir/kernel.js';
import type { Id, Step } from '../../ir/statement.js';
import { isConstructible, sameType } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';
import { partOfValue } from '../expressions/access.js';
import { nothing } from '../expressions/builtins.js';
import { assemble } from '../expressions/construct.js';
import type { Argument, Context, Frame, Meaning, MemoryView, Module, TypeName, Value } from '../context.js';
import { declare, emit, freshId, moduleContext } from '../context.js';
import { allowAttributes, attributeOf, localName } from '../syntax/parse.js';
import { type Positioned, refuse } from '../refusal.js';
import { readStatements } from '../statements.js';
import { typeNameOf, typeOf } from './types.js';
import { describe, idAs, idOf, load, store, typeName, variable } from '../values.js';

export const stages = ['compute', 'vertex', 'fragment'] as const;

export const functionName = (node: FnElem): string => node.name.ident.originalName;

export const stageOf = (node: FnElem): (typeof stages)[number] | undefined =>
  stages.find((stage) => attributeOf(node, stage) !== undefined);

/** A function, read for one choice of memory. */
export interface Instance {
  readonly id: Id;
  /** Whether the function as written has a result. It then comes first in `returned`. */
  readonly hasResult: boolean;
  /** The positions of the arguments that are copied back. */
  readonly copiedBack: readonly number[];
  /** What it returns: nothing, one value, or a struct of several. */
  readonly returned: Type | undefined;
}

/**
 * Reads a function's body into its context, and then emits its returns, each with the `copies` that turned out
 * to be written. Gives those and the type that is returned.
 */
export function readBody(
  outer: Context,
  node: FnElem,
  copies: readonly MemoryView[] = [],
): [MemoryView[], Type | undefined] {
  const result = node.returnType === undefined ? undefined : typeOf(moduleContext(outer.module), node.returnType);
  if (result !== undefined && !isConstructible(result)) refuse(node, `a function cannot return ${typeName(result)}`);
  const frame: Frame = { result, exits: [], written: new Set() };
  const context = { ...outer, frame };
  const endsInJump = readStatements(context, node.body.body);
  const written = copies.filter(({ place }) => frame.written.has(place.root));
  if (!endsInJump && result === undefined && written.length > 0)
    frame.exits.push({ context, where: { start: node.end - 1 } });
  const types = [...(result === undefined ? [] : [result]), ...written.map(({ type }) => type)];
  const fields = types.map((type, index) => ({ name: `out${index}`, type }));
  const returned: Type | undefined =
    types.length > 1 ? { kind: 'struct', fields, label: `${functionName(node)}_out` } : types[0];
  for (const { context: exit, where, value } of frame.exits) {
    const parts = [...(value === undefined ? [] : [value]), ...written.map((memory) => load(exit, where, memory))];
    const whole = returned !== undefined && parts.length > 1 ? assemble(exit, where, returned, parts) : parts[0];
    emit(exit, where, whole === undefined ? { kind: 'return' } : { kind: 'return', value: idOf(exit, where, whole) });
  }
  return [written, returned];
}

/** The ids to pass for an argument, and the part of it that the function is specialised for. */
function pass(context: Context, argument: Argument, expected: TypeName): { readonly ids: Id[]; readonly key: unknown } {
  const { meaning } = argument;
  if (expected.kind === 'type') return { ids: [idAs(context, argument, expected.type)], key: null };
  if (expected.kind === 'handle-type') {
    if (meaning.kind === 'handle' && JSON.stringify(meaning.handle) === JSON.stringify(expected.handle))
      return { ids: [], key: meaning.id };
    return refuse(argument, `expected a ${expected.handle.space} of the declared type, found ${describe(meaning)}`);
  }
  if (meaning.kind !== 'pointer' || meaning.space !== expected.space || !sameType(meaning.type, expected.type))
    refuse(argument, `expected ptr<${expected.space}, ${typeName(expected.type)}>, found ${describe(meaning)}`);
  if (meaning.writable !== expected.writable) refuse(argument, "this pointer's access mode is not the parameter's");
  if (meaning.space === 'function') return { ids: [load(context, argument, meaning).id], key: null };
  const { root, path } = meaning.place;
  return {
    ids: path.flatMap((step) => ('index' in step ? [step.index] : [])),
    key: [root, path.map((step) => ('index' in step ? context.module.indexTypes.get(step.index) : step.member))],
  };
}

export class Functions {
  private readonly instances = new Map<FnElem, Map<string, Instance>>();
  private readonly open = new Set<FnElem>();

  constructor(private readonly module: Module) {}

  hasRead(node: FnElem): boolean {
    return this.instances.has(node);
  }

  parameterTypes(node: FnElem): TypeName[] {
    return node.params.map((parameter) =>
      typeNameOf(moduleContext(this.module), parameter.name.typeRef ?? refuse(parameter, 'a parameter needs a type')),
    );
  }

  private instantiate(node: FnElem, expected: readonly TypeName[], given: readonly Meaning[], idle: boolean): Instance {
    const { module } = this;
    allowAttributes(node, 'must_use', 'diagnostic', 'compute', 'workgroup_size');
    const context = { ...moduleContext(module), idle };
    const parameters: Parameter[] = [];
    const copies = new Map<MemoryView, number>();
    for (const [position, parameter] of node.params.entries()) {
      const label = localName(parameter);
      const receive = (type: Type): Id => {
        if (!isConstructible(type)) refuse(parameter, `a parameter cannot be ${typeName(type)}`);
        parameters.push({ id: freshId(module), type, label, at: module.locate(parameter) });
        return (parameters.at(-1) as Parameter).id;
      };
      const receiveIndex = (index: Id): Step => {
        const type = module.indexTypes.get(index) ?? 'u32';
        const id = receive(type);
        module.indexTypes.set(id, type);
        return { index: id };
      };
      const type = expected[position] as TypeName;
      let meaning = given[position] as Meaning;
      if (type.kind === 'type') meaning = { kind: 'computed', type: type.type, id: receive(type.type) };
      else if (meaning.kind === 'pointer' && meaning.space === 'function') {
        meaning = { ...variable(context, parameter, meaning.type, receive(meaning.type), label), kind: 'pointer' };
        copies.set(meaning, position);
      } else if (meaning.kind === 'pointer') {
        const path = meaning.place.path.map((step) => ('index' in step ? receiveIndex(step.index) : step));
        meaning = { ...meaning, place: { root: meaning.place.root, path } };
      }
      declare(context, label, parameter, meaning);
    }
    this.open.add(node);
    try {
      const [written, returned] = readBody(context, node, [...copies.keys()]);
      const id = freshId(module);
      const result = returned === undefined ? {} : { result: returned };
      const named = { id, label: functionName(node), at: module.locate(node) };
      module.functions.push({ ...named, parameters, ...result, body: context.out });
      const copiedBack = written.map((memory) => copies.get(memory) as number);
      return { id, hasResult: node.returnType !== undefined, copiedBack, returned };
    } finally {
      this.open.delete(node);
    }
  }

  /** Reads a function that the text does not call: for a caller outside it or, if `idle`, for its faults alone. */
  standalone(node: FnElem, idle: boolean): Instance {
    const expected = this.parameterTypes(node);
    const standIns = expected.map((type): Meaning => {
      const id = freshId(this.module);
      if (type.kind === 'handle-type') return { kind: 'handle', id, handle: type.handle };
      return type.kind === 'type' ? nothing : { ...type, kind: 'pointer', place: { root: id, path: [] } };
    });
    const read = (): Instance => this.instantiate(node, expected, standIns, idle);
    return idle ? read() : this.instanceOf(node, Array<null>(expected.length).fill(null), read);
  }

  private instanceOf(node: FnElem, memory: readonly unknown[], read: () => Instance): Instance {
    const key = JSON.stringify(memory);
    const instances = this.instances.get(node) ?? new Map<string, Instance>();
    const instance = instances.get(key) ?? read();
    this.instances.set(node, instances.set(key, instance));
    return instance;
  }

  invoke(node: FnElem, args: readonly Argument[], where: Positioned, context: Context): Meaning {
    const name = functionName(node);
    if (context.frame === undefined) refuse(where, `the function ${name} cannot be called in a constant`);
    if (stageOf(node) !== undefined) refuse(where, `the entry point ${name} cannot be called`);
    if (this.open.has(node)) refuse(where, `${name} calls itself, and WGSL has no recursion`);
    const expected = this.parameterTypes(node);
    if (args.length !== expected.length)
      refuse(where, `${name} takes ${expected.length} arguments, but is given ${args.length}`);
    const passed = args.map((argument, position) => pass(context, argument, expected[position] as TypeName));
    const given = args.map(({ meaning }) => meaning);
    const memory = passed.map(({ key }) => key);
    const instance = this.instanceOf(node, memory, () =>
      this.instantiate(node, expected, given, context.idle === true),
    );

    const { id: callee, hasResult, copiedBack, returned: type } = instance;
    const call = { kind: 'call', callee, args: passed.flatMap(({ ids }) => ids) } as const;
    if (type === undefined) {
      emit(context, where, call);
      return nothing;
    }
    const whole: Value = { kind: 'computed', type, id: freshId(this.module) };
    emit(context, where, { ...call, id: whole.id, type });
    const count = Number(hasResult) + copiedBack.length;
    const parts = Array.from({ length: count }, (_, index) =>
      count === 1 ? whole : partOfValue(context, where, whole, index),
    );
    const result = hasResult ? parts.shift() : undefined;
    for (const [index, position] of copiedBack.entries())
      store(context, where, given[position] as MemoryView, parts[index] as Value);
    return result ?? nothing;
  }
}

/** What each id stands for at the statement being checked, and whether it may be used there. */
import { isArray, isStruct, partCount, partType, showType } from '../../types/inspect.js';
import type { ArrayType, Type } from '../../types/type.js';
import { isReadOnly, type Declared, type FunctionDefinition, type Global } from '../kernel.js';
import type { Id, Place } from '../statement.js';
import { expectCount, expectType, nameOf, refuse } from './refusal.js';

/** The extent of one list of statements. */
export interface Region {
  open: boolean;
}

interface Entry {
  readonly role: 'value' | 'variable' | 'global' | 'function';
  readonly declared: Declared;
  /** Absent where there is none, or where it was refused. */
  readonly type: Type | undefined;
  readonly region: Region;
}

/** Where a place leads. */
export interface Pointee {
  readonly type: Type;
  /** The array, if the place's last step is an `index` into one. */
  readonly within: ArrayType | undefined;
  /** Absent for a local variable. */
  readonly global: Global | undefined;
}

export class Scope {
  region: Region = { open: true };
  /** The globals that some statement names, and those that one writes. */
  readonly used = new Set<Id>();
  readonly written = new Set<Id>();
  readonly #entries = new Map<Id, Entry>();

  /** `invocations` counts those of a workgroup. */
  constructor(readonly invocations: number) {}

  define(role: Entry['role'], declared: Declared, type?: Type): void {
    const earlier = this.#entries.get(declared.id);
    if (earlier !== undefined) refuse(`Id ${declared.id} is defined twice`, { related: earlier.declared.at });
    this.#entries.set(declared.id, { role, declared, type, region: this.region });
  }

  #find(id: Id, noun: string): Entry {
    const entry = this.#entries.get(id);
    if (entry?.region.open === true) return entry;
    if (entry === undefined)
      refuse(
        `A ${noun} is used outside its scope: it comes from later on, from another function or from another kernel`,
      );
    return refuse(
      `${nameOf(entry.declared, `A ${noun}`)} is used outside its scope, after the block or function that made it: ` +
        'carry it out in a variable declared before that block',
      { related: entry.declared.at },
    );
  }

  readonly typeOf = (id: Id): Type => {
    const { role, type, declared } = this.#find(id, 'value');
    if (role !== 'value') refuse(`${nameOf(declared, `Id ${id}`)} is a ${role}, not a value`);
    return type ?? refuse('An operand has no value', { related: declared.at });
  };

  declarationOf(id: Id): Declared {
    return this.#find(id, 'value').declared;
  }

  callee(id: Id): FunctionDefinition {
    const entry = this.#entries.get(id);
    if (entry?.role !== 'function')
      refuse('A function calls itself, or one that is not defined before it: GPUs cannot recurse, so use a loop');
    return entry.declared as FunctionDefinition;
  }

  global(id: Id, writes = false): Global {
    const { role, declared } = this.#find(id, 'binding');
    if (role !== 'global') refuse(`${nameOf(declared, `Id ${id}`)} is a ${role}, not a binding`);
    const global = declared as Global;
    this.used.add(id);
    if (!writes) return global;
    if (isReadOnly(global))
      refuse(
        `${nameOf(global, 'A table')} is a read-only input, and cannot be written: declare it as an output or inout`,
        {
          buffer: 'name' in global ? global.name : global.label,
        },
      );
    this.written.add(id);
    return global;
  }

  memory({ root, path }: Place, writes = false): Pointee {
    const entry = this.#find(root, 'variable');
    const global = entry.role === 'global' ? this.global(root, writes) : undefined;
    let { type } = entry;
    if (type === undefined || entry.role === 'value') refuse(`${nameOf(entry.declared, `Id ${root}`)} is not memory`);
    if (global !== undefined && 'count' in global && global.count !== undefined && path.length === 0)
      refuse(`'${global.name}' is an array of buffers: pick one first`);
    let within: ArrayType | undefined;
    for (const step of path) {
      within = 'index' in step && isArray(type) ? type : undefined;
      if ('index' in step) expectType('An index', this.typeOf(step.index), 'u32', 'i32');
      if ('member' in step) type = memberType(type, step.member);
      else type = (isStruct(type) ? undefined : partType(type)) ?? cannotIndex(type);
    }
    return { type, within, global };
  }
}

const cannotIndex = (type: Type): never => refuse(`${showType(type)} cannot be indexed`);

export function memberType(type: Type, index: number): Type {
  const count = partCount(type) ?? 2 ** 32;
  if (count === 0) cannotIndex(type);
  if (!(index >>> 0 === index && index < count)) expectCount(`An index into ${showType(type)}`, index, 0, count - 1);
  return partType(type, index) as Type;
}

/**
 * What the statements of one kernel are compiled against. A value is a flat list of registers, so building one from
 * parts or taking a part costs nothing. A u64 is two, low word first. A fragment's elements go row by row round the
 * lanes of a subgroup, so element `e` is in register `e / size` of lane `e % size`.
 */
import { remembered } from '../../../src/ir/cached.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import type { Id, Statement, StatementTable } from '../../../src/ir/statement.js';
import { type Symbols, symbolsOf } from '../../../src/ir/analysis/symbols.js';
import { isAtomic, isFragment, isScalar, isStruct, partCount, partType } from '../../../src/types/inspect.js';
import { isFloat } from '../../../src/types/scalars.js';
import type { Scalar, Type } from '../../../src/types/type.js';
import type { View } from '../machine/registers.js';
import { Assembler, type Label, Register } from './assembler.js';
import { type WeakExchange, weakExchangesOf } from './atomics/weak.js';

export type Value = readonly Register[];

/** A variable that each invocation has for itself. `owners` holds how many were active when it was declared. */
export interface Local {
  readonly name: string;
  readonly registers: Value;
  readonly owners: Register;
}

export interface Callee {
  readonly start: Label;
  readonly parameters: Value;
  readonly result: Local;
}

/** Where each kind of jump leads. */
export interface Exits {
  readonly break?: Label;
  readonly continue?: Label;
  readonly return: Label;
  readonly result?: Local;
}

/** Compiles the statements of some kinds. */
export type Compilers<K extends Statement['kind']> = Pick<StatementTable<void, [Context, Exits]>, K>;

export const viewOf = (scalar: Scalar): View => (isFloat(scalar) ? 'floats' : scalar === 'u32' ? 'words' : 'ints');

export class Context {
  readonly assembler = new Assembler();
  readonly symbols: Symbols;
  readonly locals = new Map<Id, Local>();
  readonly callees = new Map<Id, Callee>();
  /** How many loops are watched for a stall. */
  watchedLoops = 0;
  private readonly values = new Map<Id, Value>();
  private readonly widths = new Map<Type, number>();
  private weak: ReadonlyMap<Id, WeakExchange> | undefined = undefined;

  /** `memories` has the position of each global's first `Memory` in a workgroup's list. */
  constructor(
    readonly kernel: Kernel,
    readonly subgroupSize: number,
    readonly memories: ReadonlyMap<Id, number>,
    readonly compile: (body: readonly Statement[], exits: Exits) => void,
  ) {
    this.symbols = symbolsOf(kernel);
  }

  get weakExchanges(): ReadonlyMap<Id, WeakExchange> {
    return (this.weak ??= weakExchangesOf(this.kernel));
  }

  isDefined(id: Id): boolean {
    return this.values.has(id);
  }

  define(id: Id, value: Value): Value {
    this.values.set(id, value);
    return value;
  }

  value(id: Id): Value {
    return this.values.get(id) as Value;
  }

  scalar(id: Id): Register {
    return this.value(id)[0] as Register;
  }

  typeOf(id: Id): Type {
    return this.symbols.types.get(id) as Type;
  }

  /** What findings call a global or a variable. */
  nameOf(id: Id): string {
    const global = this.symbols.globals.get(id);
    if (global === undefined) return this.locals.get(id)?.name ?? 'a variable';
    return 'name' in global ? global.name : (global.label ?? `a ${global.space} variable`);
  }

  /** How many registers a value takes. */
  widthOf(type: Type): number {
    if (isScalar(type) || isAtomic(type)) return type === 'u64' ? 2 : 1;
    return remembered(this.widths, type, () =>
      isFragment(type)
        ? Math.ceil((type.rows * type.columns) / this.subgroupSize)
        : this.startOf(type, partCount(type) ?? 0),
    );
  }

  /** The position of a part's first register. */
  startOf(type: Type, part: number): number {
    if (!isStruct(type)) return part * this.widthOf(partType(type) as Type);
    return type.fields.slice(0, part).reduce((sum, field) => sum + this.widthOf(field.type), 0);
  }

  fresh(type: Type): Value {
    return Array<undefined>(this.widthOf(type))
      .fill(undefined)
      .map(() => new Register());
  }

  zeros(type: Type): Value {
    return Array<Register>(this.widthOf(type)).fill(this.assembler.constant(0));
  }
}

/**
 * A kernel as plain, first-order data: the one form that every back end, pass and reader shares.
 *
 * - Every value, variable, resource and function has an `Id`, defined once in the whole kernel.
 * - Operands are ids, never trees, so sharing is explicit and nothing recurses on expressions.
 * - A value or variable is in scope from its statement to the end of the list that holds it. A loop's
 *   `continuing` does not see its `body`'s. A function sees globals, its parameters and earlier functions.
 * - There are no pointer values: memory is named by a `Place`.
 * - Kernels are immutable. Whatever is derived from one may be cached by its identity.
 */
import type { Type } from '../types/type.js';
import type { Id, SourceLocation, Statement } from './statement.js';
import type { StorageFormat } from './operations/texture.js';

/** What any declaration can carry. Neither changes the meaning. */
export interface Declared {
  readonly id: Id;
  /** A name for messages and emitted text. Any string: printers make it safe. */
  readonly label?: string;
  readonly at?: SourceLocation;
}

/** Where the host binds a resource. */
export interface Slot {
  readonly name: string;
  readonly group: number;
  readonly binding: number;
}

/** `write` declares an output: it may be read too, but some statement must write it. */
export type Access = 'read' | 'write' | 'read-write';

/** A buffer's part in a binding layout. */
export interface BufferSlot extends Slot {
  readonly space: 'storage' | 'uniform';
  readonly type: Type;
  readonly access: Access;
  /** Makes it an array of that many buffers, at consecutive bindings. A place's first step picks one. */
  readonly count?: number;
  /** Only the dispatch that writes it reads it, so the evaluator lets a tainted value pass through, as in workgroup memory. */
  readonly scratch?: true;
  /** A uniform that WGSL text declares as `var<immediate>`. The reader picked its group and binding. */
  readonly immediate?: true;
}

/** A texture's part in a binding layout: sampled without a `format`, storage with one. */
export interface TextureSlot extends Slot {
  readonly space: 'texture';
  readonly texel: 'f32' | 'i32' | 'u32';
  readonly access: Access;
  readonly format?: StorageFormat;
  /** Absent for 2D. */
  readonly dimension?: '1d' | '2d-array' | 'cube' | 'cube-array' | '3d';
  /** Its texels are single depths. */
  readonly depth?: true;
  readonly multisampled?: true;
  /** No statement need write it: WGSL text may bind a write-only texture just to ask for its size. */
  readonly unwritten?: true;
}

/** A sampler's part in a binding layout. */
export interface SamplerSlot extends Slot {
  readonly space: 'sampler';
  /** Absent for one that may filter. A texture of integers or depths is read through one of these two. */
  readonly sampling?: 'comparison' | 'non-filtering';
}

/** One entry of a kernel's binding layout. */
export type BindingSlot = BufferSlot | TextureSlot | SamplerSlot;

/** A resource that the host binds. */
export type Binding = Declared & BindingSlot;

/** Memory that the host does not see: one for each workgroup, or one for each invocation. */
export interface Variable extends Declared {
  readonly space: 'workgroup' | 'private';
  readonly type: Type;
  /** Opts out of zeroing: reading it before writing it is a finding. */
  readonly uninitialized?: true;
}

/** A read-only table. `values` are its scalars in order, without padding; bool is 0 or 1. */
export interface Table extends Declared {
  readonly space: 'constant';
  readonly type: Type;
  readonly values: readonly (number | bigint)[];
}

/** Anything that is declared outside functions. */
export type Global = Binding | Variable | Table;

export interface Parameter extends Declared {
  readonly type: Type;
}

/** A function. It never recurses, and one with a `result` returns on every path. */
export interface FunctionDefinition extends Declared {
  readonly parameters: readonly Parameter[];
  readonly result?: Type;
  readonly body: readonly Statement[];
}

/** Advice to the compiler. A target that cannot take it drops it. */
export interface Hints {
  /** The most registers that an invocation may use. */
  readonly maxRegisters?: number;
  /** How many workgroups should fit on one multiprocessor at once. */
  readonly minWorkgroups?: number;
  /**
   * How many neighbouring workgroups along x, 2 or 4, should run together and load once the tiles that they share. That is
   * a tile whose corner, like every loop round a pipeline, depends on `workgroupId.x` only through `.div(cluster)`.
   */
  readonly cluster?: number;
  /** Brings a pipeline's tiles through registers, even where the device has async copies. */
  readonly prefetch?: boolean;
  /**
   * In a recording, lets a dispatch start while the one before it ends. It names the inputs, such as weights, that may be
   * read meanwhile; any other access waits. A dispatch whose named inputs are still being written starts in its turn.
   */
  readonly early?: readonly string[];
}

/** A kernel, ready for any back end. `B` describes its bindings to the TypeScript compiler. */
export interface Kernel<B = unknown> {
  readonly name: string;
  readonly workgroup: readonly [number, number, number];
  /** Bindings are passed to a dispatch in the order that they have here. */
  readonly globals: readonly Global[];
  /** Each comes before its callers. */
  readonly functions: readonly FunctionDefinition[];
  readonly body: readonly Statement[];
  readonly hints?: Hints;
  /** Lets a back end leave out bounds guards. Any access out of bounds is then a finding. */
  readonly unchecked?: true;
  /** A workgroup waits for one that started earlier. Needs `Abilities.forwardProgress`. */
  readonly waitsOnWorkgroups?: true;
  readonly at?: SourceLocation;
  /** @internal JavaScript in the kernel's source that did not run as it reads, for the checker to report. */
  readonly slips?: readonly {
    readonly message: string;
    readonly at?: SourceLocation;
    readonly related?: SourceLocation;
  }[];
  /** Only for the TypeScript compiler: never present. */
  readonly _bindings?: B;
}

export const isBinding = (global: Global): global is Binding => 'binding' in global;

export const isBufferSlot = (slot: BindingSlot): slot is BufferSlot =>
  slot.space === 'storage' || slot.space === 'uniform';

/** Whether no statement may change it, so that reading it is pure. */
export const isReadOnly = (global: Global): boolean =>
  global.space === 'constant' || global.space === 'sampler' || ('access' in global && global.access === 'read');

/** A kernel's bindings, in the order in which a dispatch passes them. */
export const bindingsOf = (kernel: Kernel): Binding[] => kernel.globals.filter(isBinding);

export const invocationsOf = ({ workgroup }: Pick<Kernel, 'workgroup'>): number =>
  workgroup[0] * workgroup[1] * workgroup[2];

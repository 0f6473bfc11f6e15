/** The statements of a kernel. Their meaning is WGSL's, except where a comment here adds to it. */
import type { Scalar, Type } from '../types/type.js';
import type { AtomicOperator, BuiltinName } from './operations/effects.js';
import type { SubgroupOperator } from './operations/subgroup-operators.js';
import type { Operator } from './operations/operators.js';
import type { Side, TileShape, TileSides } from './operations/tiles.js';

/** Names a value, a variable, a resource or a function. Each is defined once in a kernel. */
export type Id = number;

/** A place in the user's source. Reading its fields can be slow the first time, so read them only to report. */
export interface SourceLocation {
  readonly file: string;
  readonly line: number;
  readonly column: number;
}

/** A fixed member, element, column or component; or the one that an i32 or u32 value picks. */
export type Step = { readonly member: number } | { readonly index: Id };

/** A piece of memory: a global or a local variable, and the way into it. */
export interface Place {
  readonly root: Id;
  readonly path: readonly Step[];
}

/**
 * Another way to access an array of scalars, at a place whose last step is an `index`.
 * - `u8`, `u16`: loads only, from u32 elements. The index counts bytes, and the result is a zero-extended u32.
 * - `wide`: a vec2 or vec4 of consecutive elements, in bounds only if all of them are.
 *
 * An index off the access's alignment is a `misaligned` finding, and is rounded down.
 */
export type View = 'u8' | 'u16' | 'wide';

interface Node<K extends string> {
  readonly kind: K;
  readonly at?: SourceLocation;
}

/** A statement that defines an immutable value. */
interface Value<K extends string> extends Node<K> {
  readonly id: Id;
  readonly type: Type;
  readonly label?: string;
}

/** A scalar. bool is 0 or 1, u64 a bigint, and a float is already rounded to its type. */
export interface Constant extends Value<'constant'> {
  readonly type: Scalar;
  readonly value: number | bigint;
}

/** An id or a size of the dispatch. Any function may read one. */
export interface Builtin extends Value<'builtin'> {
  readonly name: BuiltinName;
}

/** A pure operator. `resultType` knows its signatures. */
export interface Apply extends Value<'apply'> {
  readonly op: Operator;
  readonly args: readonly Id[];
}

/** A fixed part of a value. */
export interface Member extends Value<'member'> {
  readonly of: Id;
  readonly index: number;
}

/** The number of elements of a run-time-sized array. */
export interface Length extends Value<'length'> {
  readonly place: Place;
}

/** Pure if the root is read-only, and an effect otherwise. Out of bounds, the value is unspecified. */
export interface Load extends Value<'load'> {
  readonly place: Place;
  readonly view?: View;
}

/** Out of bounds, it is dropped or lands elsewhere in the same variable. */
export interface Store extends Node<'store'> {
  readonly place: Place;
  readonly value: Id;
  readonly view?: 'wide';
}

/** Declares a local variable, set each time control passes here: to `initial`, or else to zeros. */
export interface Declare extends Node<'variable'> {
  readonly id: Id;
  readonly type: Type;
  readonly label?: string;
  readonly initial?: Id;
}

/**
 * A relaxed atomic access. Its value is what the place held before; that of a `store` may not be used.
 * `compareExchange` takes the expected and the new value, and never fails spuriously unless it is `weak`.
 */
export interface AtomicAccess extends Value<'atomic'> {
  readonly op: AtomicOperator;
  readonly place: Place;
  readonly args: readonly Id[];
  /**
   * WGSL's exchange, which may fail though the values match. Its `exchanged` is the `eq` that first uses its value, and
   * is then false. Never failing is allowed too, so only the evaluator heeds this.
   */
  readonly weak?: true;
}

/** An operation over the active invocations of a subgroup. */
export interface Subgroup extends Value<'subgroup'> {
  readonly op: SubgroupOperator;
  readonly args: readonly Id[];
}

/**
 * The whole workgroup waits, and accesses to that kind of memory are ordered. A `subgroup` barrier orders
 * workgroup memory within each subgroup alone, but needs uniform control flow like the others.
 */
export interface Barrier extends Node<'barrier'> {
  readonly scope: 'workgroup' | 'storage' | 'texture' | 'subgroup';
}

/** WGSL's `workgroupUniformLoad`: a barrier, a load whose value is uniform, and a barrier. */
export interface UniformLoad extends Value<'uniformLoad'> {
  readonly place: Place;
}

/** A value that a branch gives: `then` or `otherwise`, each as the end of its own arm sees it. `id` is in scope after the branch. */
export interface BranchResult {
  readonly id: Id;
  readonly type: Type;
  readonly label?: string;
  readonly then: Id;
  readonly otherwise: Id;
}

/** Runs one of two arms. */
export interface If extends Node<'if'> {
  readonly condition: Id;
  readonly then: readonly Statement[];
  readonly otherwise: readonly Statement[];
  readonly results?: readonly BranchResult[];
}

/** No case falls through. As in WGSL, a `break` inside leaves the switch. */
export interface Switch extends Node<'switch'> {
  readonly selector: Id;
  readonly cases: readonly { readonly values: readonly number[]; readonly body: readonly Statement[] }[];
  readonly otherwise: readonly Statement[];
}

/** Runs `body`, then `continuing`, until a `break`, or until `breakIf` holds after `continuing`, whose values it sees. */
export interface Loop extends Node<'loop'> {
  readonly body: readonly Statement[];
  readonly continuing: readonly Statement[];
  readonly breakIf?: Id;
}

/**
 * A value that a loop carries. In the body it is `id`: `initial` in the first pass, and in each later one the `next` that
 * the end of the body last saw. A pass that breaks or continues leaves it as it was. After the loop it is `result`.
 */
export interface Carried {
  readonly id: Id;
  readonly type: Type;
  readonly label?: string;
  readonly initial: Id;
  readonly next: Id;
  readonly result: Id;
}

/** `for (id = from; id < to; id += step)` in i32 or u32, wrapping. `id` is a value, in scope in `body` alone. */
export interface For extends Value<'for'> {
  readonly from: Id;
  readonly to: Id;
  readonly step: Id;
  readonly body: readonly Statement[];
  readonly carried?: readonly Carried[];
}

/** A scope of its own. */
export interface Block extends Node<'block'> {
  readonly body: readonly Statement[];
}

/** `break` leaves the innermost loop or switch, and `continue` ends a pass of the innermost loop. */
export type Jump = Node<'break'> | Node<'continue'>;

/** Leaves a function, or ends the invocation. `value` is there exactly when the function has a result. */
export interface Return extends Node<'return'> {
  readonly value?: Id;
}

/** `id` and `type` are there exactly when the function has a result. */
export interface Call extends Node<'call'> {
  readonly callee: Id;
  readonly args: readonly Id[];
  readonly id?: Id;
  readonly type?: Type;
  readonly label?: string;
}

/** A texture's sides at a mip level, or its number of layers, levels or samples. */
export interface TextureSize extends Value<'textureSize'> {
  readonly texture: Id;
  readonly of?: 'layers' | 'levels' | 'samples';
  /** An i32 or a u32. Absent for 0. */
  readonly level?: Id;
}

/** Where in a texture: an array's `layer` is an i32 or a u32. */
interface TexturePosition {
  readonly texture: Id;
  readonly coordinates: Id;
  readonly layer?: Id;
}

/** The vec4, or the depth, at coordinates of i32 or u32. Pure if the texture is read-only. */
export interface TextureLoad extends Value<'textureLoad'>, TexturePosition {
  /** Absent for 0. */
  readonly level?: Id;
  /** Of a multisampled texture. */
  readonly sample?: Id;
}

/** WGSL's sampling functions for compute shaders, at coordinates of f32. Without `level` or `gradients`, at level 0. */
export interface TextureSample extends Value<'textureSample'>, TexturePosition {
  readonly sampler: Id;
  /** An f32, or for a depth texture an integer. */
  readonly level?: Id;
  /** The coordinates' derivatives along x and y, from which the level follows. */
  readonly gradients?: readonly Id[];
  /** In texels, from -8 to 7 along each axis. */
  readonly offset?: readonly number[];
  /** An f32 that a comparison sampler compares each depth with. */
  readonly reference?: Id;
  /** Gives this channel of the four texels that a linear filter would blend. */
  readonly gather?: number;
}

/** Writes the vec4 at coordinates of i32 or u32 of a storage texture. */
export interface TextureStore extends Node<'textureStore'>, TexturePosition {
  readonly value: Id;
}

/**
 * Where a fragment lies in a storage or workgroup array of its element type. `place` ends in the `index` of
 * its first element, and `stride` counts elements. Both are the same across a subgroup, and all of the
 * subgroup must take part, as in every fragment statement.
 */
export interface FragmentAddress {
  readonly place: Place;
  readonly stride: Id;
  readonly order: 'row-major' | 'column-major';
}

/** Reads a fragment of its `type`. */
export interface FragmentLoad extends Value<'fragmentLoad'>, FragmentAddress {}

/** Writes a fragment. */
export interface FragmentStore extends Node<'fragmentStore'>, FragmentAddress {
  readonly value: Id;
}

/** `left * right + addend`, summed in the addend's precision, in any order. */
export interface FragmentMultiply extends Value<'fragmentMultiply'> {
  readonly left: Id;
  readonly right: Id;
  readonly addend: Id;
}

/**
 * `left * right + addend` by the whole workgroup, summed in f32 in any order, in the layouts of tiles.ts. The value and the
 * addend are each invocation's array of f32. A factor is the `index` of a tile in a workgroup array of f16 or bf16: the
 * same across the workgroup, and a multiple of the tile's size. The left one may be each invocation's array instead.
 */
export interface TileProduct extends Value<'tileProduct'> {
  readonly shape: TileShape;
  readonly left: Place | Id;
  readonly right: Place;
  /** Whether a factor lies in memory with its rows as columns. */
  readonly transposed: Readonly<Record<Side, boolean>>;
  readonly addend?: Id;
  /** It reads its tiles until the next product or wait ends, and its value is only for one of those. */
  readonly overlap?: true;
}

/** Waits for every product that overlaps, and gives `sums`. */
export interface TileWait extends Value<'tileWait'> {
  readonly sums: Id;
}

/**
 * A piece of a matrix in an array of floats. The axes are columns, rows, and up to three of batches. Every operand is a u32,
 * and for a load the same across the workgroup.
 */
export interface MatrixPiece {
  /** Ends in the `index` of the matrix's first element. */
  readonly place: Place;
  /** The matrix's length along each axis. */
  readonly extents: readonly Id[];
  /** In elements, for each axis but the first. */
  readonly strides: readonly Id[];
  /** Where the piece starts along each axis. Positions wrap, so a piece may start before its matrix. */
  readonly corner: readonly Id[];
  readonly sides: TileSides;
}

/**
 * The whole workgroup passes a barrier, copies a piece of a read-only matrix into the workgroup array `to`, with zeros
 * past the matrix's edges, and passes another. The value is the index at which the tile starts. The tile lasts for one
 * step: to the end of the block, or until `to` is loaded again. No other part of `to` may be accessed, which leaves a back
 * end free to fill it for later steps. Products that overlap end before their tiles do.
 */
export interface TileLoad extends Value<'tileLoad'>, MatrixPiece {
  readonly to: Place;
  /** Elements from one row of the tile to the next. Without it, the tile is laid out as a `tileProduct`'s factor. */
  readonly pitch?: number;
  /** A hint: groups of invocations should take turns at the step's first products. */
  readonly turns?: true;
}

/** The whole workgroup stores `values`, which it holds as a `tileProduct`'s sums are held, but for what lies past the edges. */
export interface TileStore extends Node<'tileStore'>, MatrixPiece {
  readonly values: Id;
  /** 1, 2 or 4. It divides the matrix's start, strides and columns, and the corner's column. */
  readonly width: number;
}

/**
 * One invocation starts to copy `count` elements from a read-only storage array to a workgroup array of the
 * same element type. Both places end in the `index` of the first element. Elements from `valid` (a u32) on
 * are not read, and become zeros. The others are in bounds only if all of them are.
 * The target is undefined until the invocation has waited for the copy, and
 * other invocations need a barrier after that.
 */
export interface CopyAsync extends Node<'copyAsync'> {
  readonly to: Place;
  readonly from: Place;
  readonly count: number;
  readonly valid?: Id;
  /** A hint: keep the source in every cache, or in the device-wide one only. */
  readonly cache?: 'all' | 'global';
}

/** Makes one group of this invocation's copies since the last commit. */
export type CommitCopies = Node<'commitCopies'>;

/** Waits for all of this invocation's committed groups but the newest `pending`. */
export interface WaitCopies extends Node<'waitCopies'> {
  readonly pending: number;
}

/** Prints `parts` with the numeric `args` between them. GPUs run it only when opened with `debug`. */
export interface Print extends Node<'print'> {
  readonly parts: readonly string[];
  readonly args: readonly Id[];
}

/** An `assertion` finding if the condition is false. GPUs run it only when opened with `debug`. */
export interface Assert extends Node<'assert'> {
  readonly condition: Id;
  readonly message: string;
}

/** A statement of a kernel. The union is open: later versions add kinds. */
export type Statement =
  | Constant
  | Builtin
  | Apply
  | Member
  | Length
  | Load
  | Store
  | Declare
  | AtomicAccess
  | Subgroup
  | Barrier
  | UniformLoad
  | If
  | Switch
  | Loop
  | For
  | Block
  | Jump
  | Return
  | Call
  | TextureSize
  | TextureLoad
  | TextureSample
  | TextureStore
  | FragmentLoad
  | FragmentStore
  | FragmentMultiply
  | TileProduct
  | TileWait
  | TileLoad
  | TileStore
  | CopyAsync
  | CommitCopies
  | WaitCopies
  | Print
  | Assert;

/** The statement of that kind. */
export type StatementOf<K extends Statement['kind']> = Extract<Statement, { readonly kind: K }>;

/** One entry for each kind of statement, so that a new kind does not compile until it is handled. */
export type StatementTable<R, C extends readonly unknown[] = []> = {
  readonly [K in Statement['kind']]: (statement: StatementOf<K>, ...context: C) => R;
};

/** Calls a table's entry for the statement. */
export const visit = <R, C extends readonly unknown[]>(
  table: StatementTable<R, C>,
  statement: Statement,
  ...context: C
): R => (table[statement.kind] as (statement: Statement, ...context: C) => R)(statement, ...context);

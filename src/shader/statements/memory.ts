/** Declaring values and memory, and ordering accesses to it. */
import { defer, each, mapResult, taken } from '../../free/free.js';
import { misuseAt } from '../../free/trace.js';
import type { Barrier, CopyAsync } from '../../ir/statement.js';
import type { ArrayType, Type } from '../../types/type.js';
import { addressOf, indexed } from './address.js';
import type { Exp, Operand } from '../expressions/exp-types.js';
import { conditionOf, isExp, memoryOf } from '../expressions/exp.js';
import { optionsOf } from '../slips/options.js';
import { effect, located, operation, type Shader } from '../program.js';
import { Ref } from './ref.js';
import { siteOf } from '../site.js';
import { type Term, termOf } from '../term.js';

/** A name for messages and emitted text. */
export interface Labelled {
  readonly label?: string;
}

const refTo = <T extends Type>(declaration: Shader<Term>): Shader<Ref<T>> =>
  mapResult(declaration, (root) => new Ref(addressOf(root)));

/** Computes a value here, rather than where it is first needed: WGSL's `let`. */
export function define<T extends Type>(value: Exp<T>, { label }: Labelled = {}): Shader<Exp<T>> {
  const at = siteOf(define);
  return mapResult(operation<Term>({ kind: 'let', value: termOf(value, 'f32'), label, at }), (term) =>
    conditionOf<T>(term, at),
  );
}

/** A variable of this invocation, in scope to the end of the block. Given a type, it starts as zeros. */
export function variable<const T extends Type>(initial: Exp<T> | T, options: Labelled = {}): Shader<Ref<T>> {
  const at = siteOf(variable);
  const { label } = isExp(initial)
    ? options
    : optionsOf(options, at, ['label'], 'For a first value, write variable(make(type, value)).');
  if (typeof initial === 'number')
    throw misuseAt(at, 'A variable needs a typed value, such as make(f32, 0), or a type.');
  const [type, value] = isExp(initial) ? [initial.type, initial.term] : [initial];
  return refTo(operation({ kind: 'variable', type, at, initial: value, label }));
}

/** One variable for each value. Indexed on the host, they stay in registers. */
export function registers<T extends Type>(initial: readonly Exp<T>[], { label }: Labelled = {}): Shader<Ref<T>[]> {
  return located(
    siteOf(registers),
    each(initial, (value, i) => variable(value, { label: label === undefined ? undefined : `${label}${i}` })),
  );
}

const startsAsZeros = 'Memory starts as zeros, and its length is in its type: array(f32, 64).';

/** Options for `workgroupMemory`. */
export interface MemoryOptions extends Labelled {
  /** Skips zeroing it. Reading what was not written is then a finding. */
  readonly uninitialized?: boolean;
}

/** Memory that the invocations of a workgroup share, zeroed when the workgroup starts. */
export function workgroupMemory<const T extends Type>(type: T, options: MemoryOptions = {}): Shader<Ref<T>> {
  const at = siteOf(workgroupMemory);
  const { label, uninitialized } = optionsOf(options, at, ['label', 'uninitialized'], startsAsZeros);
  const fields = { ...(label !== undefined && { label }), ...(uninitialized === true && { uninitialized }) };
  return refTo(operation({ kind: 'global', at, variable: { space: 'workgroup', type, ...fields } }));
}

/** Memory of this invocation that procedures can use too, zeroed when the invocation starts. */
export function privateMemory<const T extends Type>(type: T, options: Labelled = {}): Shader<Ref<T>> {
  const at = siteOf(privateMemory);
  const { label } = optionsOf(options, at, ['label'], startsAsZeros);
  const fields = label === undefined ? {} : { label };
  return refTo(operation({ kind: 'global', at, variable: { space: 'private', type, ...fields } }));
}

/** An array in memory: read-only, or a reference. */
export type ArrayMemory<E extends Type = Type> = Exp<ArrayType<E>> | Ref<ArrayType<E>>;

/** A pointer into an array that can move. */
export interface Pointer<A> {
  /** The array from where the pointer is now. */
  readonly current: Shader<A>;
  /** Moves it on by `count` elements. */
  advance(count: Operand<'u32'>): Shader<void>;
}

/** A pointer that starts at the array's element 0 and can advance. For a fixed one, use `offset`. */
export function pointer<A extends ArrayMemory>(array: A, options?: Labelled): Shader<Pointer<A>> {
  const at = siteOf(pointer);
  return mapResult(located(at, variable('u32', options)), (position) => {
    const current = defer(function* () {
      return (array as Ref<ArrayType>).offset(yield* position.load()) as A;
    });
    function advance(count: Operand<'u32'>): Shader<void> {
      const update = position.update((old) => old.add(count));
      return located(siteOf(advance), update);
    }
    return { current: taken(located(at, current)), advance };
  });
}

/**
 * Waits for the whole workgroup, and orders its accesses to one kind of memory. A `subgroup` barrier orders workgroup
 * memory within each subgroup alone. Every invocation must reach it.
 */
export function barrier(scope: Barrier['scope'] = 'workgroup'): Shader<void> {
  return effect({ kind: 'barrier', at: siteOf(barrier), scope });
}

/** What an async copy moves. */
export interface CopyOptions {
  /** Elements. It is fastest as 4, 8 or 16 aligned bytes. */
  readonly count: number;
  /** How many of them exist in the source. The rest become zeros. */
  readonly valid?: Operand<'u32'>;
  /** Keep the source in every cache, or in the device-wide one only. */
  readonly cache?: CopyAsync['cache'];
}

/** Starts to copy the first elements of a read-only array to workgroup memory. Use `offset` to start elsewhere. */
export function copyAsync<E extends Type>(
  to: Ref<ArrayType<E>>,
  from: NoInfer<Exp<ArrayType<E>>>,
  { count, valid, cache }: CopyOptions,
): Shader<void> {
  const at = siteOf(copyAsync);
  const operands = {
    to: indexed(to.address, 0),
    from: indexed(memoryOf(from), 0),
    valid: valid === undefined ? undefined : termOf(valid, 'u32', at),
  };
  return effect({ kind: 'copyAsync', at, ...operands, count, cache });
}

/** Makes one group of this invocation's copies since the last commit. */
export function commitCopies(): Shader<void> {
  return effect({ kind: 'commitCopies', at: siteOf(commitCopies) });
}

/** Waits for this invocation's groups of copies, but for the newest `pending`. Others see them after a barrier. */
export function waitCopies(pending = 0): Shader<void> {
  return effect({ kind: 'waitCopies', at: siteOf(waitCopies), pending });
}

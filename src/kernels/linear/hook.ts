/** Hooks: what becomes of a projection's sums. A hook runs in the kernel that completes them, so it costs no dispatch. */
import {
  array,
  type ArrayType,
  type Bindings,
  type Exp,
  f32,
  type Float,
  type Handles,
  hashKernel,
  inout,
  input,
  kernel,
  localIndex,
  memoised,
  output,
  type ShaderBlock,
} from '../../index.js';
import { times } from '../common/packet.js';

type Index = Exp<'u32'>;

/** Where some sums belong. */
export interface HookPlace {
  /** The row of `x`. */
  readonly token: Index;
  /** The row of the weights, or with `pair` the two rows. */
  readonly rows: readonly [Index, ...Index[]];
  /** How many rows the weights have. */
  readonly m: Index;
}

/** Stores the sums of a projection. */
export interface LinearHook<B extends Bindings = Bindings> {
  /** What it reads and writes. The hooks of one call share those of the same name. */
  readonly bindings: B;
  /** For a hook that needs two rows together: the rows of each of the `m / 2` pairs. */
  pair?(index: Index): readonly [Index, Index];
  /** One invocation runs it, once for each token and row or pair. `sums` has those of each matrix in turn, after the bias. */
  store(sums: readonly [Exp<'f32'>, ...Exp<'f32'>[]], at: HookPlace, bindings: Handles<B>): ShaderBlock<unknown>;
  /** Plain data that tells it from every other hook. Without it, each call builds the hook's statements to hash them. */
  readonly key?: unknown;
}

/** Declares a hook, so that the types of its `bindings` reach its `store`. */
export const linearHook = <const B extends Bindings>(hook: LinearHook<B>): LinearHook<B> => hook;

/** A hook with the key that its kernels are remembered under. */
export type KeyedHook = LinearHook & { toJSON(): unknown };

export const rowsOf = (hook: LinearHook, group: Index): HookPlace['rows'] => hook.pair?.(group) ?? [group];
export const rowsTogether = (hook: LinearHook): 1 | 2 => (hook.pair === undefined ? 1 : 2);

function hashOf(hook: LinearHook, matrices: number): string {
  const bindings = { ...hook.bindings, sums0: input(array(f32)) };
  const probe = kernel({ workgroup: [1], bindings }, (handles) => {
    const sums = times(matrices * rowsTogether(hook), (i) => handles.sums0.at(i));
    const at = { token: localIndex.add(1), rows: rowsOf(hook, localIndex.add(2)), m: localIndex.add(3) };
    return hook.store(sums as [Exp<'f32'>], at, handles);
  });
  return hashKernel(probe);
}

export function keyedHook(hook: LinearHook, matrices: number): KeyedHook {
  const key = hook.key === undefined ? hashOf(hook, matrices) : [hook.key];
  return Object.assign(Object.create(hook) as LinearHook, { toJSON: () => key });
}

/** Writes each sum to its place in a matrix with a row for each token, or adds it to what is there. */
export const storing = memoised((name: string, element: Float, accumulate: boolean): LinearHook =>
  linearHook({
    key: ['storing', name, element, accumulate],
    bindings: { [name]: (accumulate ? inout : output)(array(element) as ArrayType<'f32'>) },
    store([sum], { token, rows: [row], m }, handles) {
      const place = (handles[name] as NonNullable<(typeof handles)[string]>).at(token.mul(m).add(row));
      const rounded = (value: Exp<'f32'>): Exp<'f32'> => value.to(element as 'f32');
      return accumulate ? place.update((old) => rounded(old.to(f32).add(sum))) : place.store(rounded(sum));
    },
  }),
);

/** What the kernels of a linear layer share: the projections that they compute, their bindings, and the last step of each sum. */
import { type BlockType, weightWords } from '../../formats/index.js';
import {
  array,
  type ArrayType,
  type Bindings,
  type DeviceBuffer,
  type Exp,
  f32,
  input,
  type ShaderBlock,
} from '../../index.js';
import type { DeviceArray, Floats } from '../common/arguments.js';
import { type HookPlace, type KeyedHook, rowsTogether } from './hook.js';

/** A matrix whose type is settled. */
export interface Matrix {
  readonly w: DeviceBuffer;
  readonly weights: BlockType;
  readonly bias?: Floats | undefined;
}

/** One or more matrices of `m` rows, whose sums go to one hook. */
export interface Part {
  readonly m: number;
  readonly matrices: readonly Matrix[];
  readonly hook: KeyedHook;
  /** Where the hook stores the sums, if that is all that is done with them. */
  readonly plain?: DeviceArray<'f32' | 'f16'> | undefined;
}

/** Projections of one input. */
export interface Layer {
  readonly x: DeviceBuffer<ArrayType<'f32' | 'f16'>>;
  /** With it, each row of `x` first goes through an RMS norm. */
  readonly gain?: Floats | undefined;
  readonly epsilon?: number | undefined;
  readonly k: number;
  readonly n: number;
  readonly activations: 'f32' | 'f16' | 'int8';
  readonly parts: readonly Part[];
  /** The arguments of the hooks, among others. */
  readonly given: Named;
}

/** All of a part that a kernel is specialised on. A matrix's bindings are `w` and `bias`, followed by its `id`. */
export interface PartPlan {
  readonly matrices: readonly { readonly id: number; readonly weights: BlockType; readonly bias: boolean }[];
  readonly hook: KeyedHook;
}

/** A kernel's bindings, whose names depend on its plan. */
export type Named = Readonly<Record<string, unknown>>;

/** The names that the kernels bind themselves. */
export const RESERVED = /^(x|gain|sizes|scales|(w|bias|sums)\d+)$/;

export function plansOf(parts: readonly Part[]): PartPlan[] {
  let id = 0;
  return parts.map(({ matrices, hook }) => ({
    matrices: matrices.map(({ weights, bias }) => ({ id: id++, weights, bias: bias !== undefined })),
    hook,
  }));
}

/** How many sums the hook takes at a time. */
export const sumsTogether = ({ matrices, hook }: PartPlan): number => matrices.length * rowsTogether(hook);

/** What `finish` needs. */
export function finishBindings(plans: readonly PartPlan[]): Bindings {
  const bindings: Record<string, Bindings[string]> = {};
  for (const { matrices, hook } of plans) {
    for (const { id, bias } of matrices) if (bias) bindings[`bias${id}`] = input(array(f32));
    Object.assign(bindings, hook.bindings);
  }
  return bindings;
}

/** The arguments for `finishBindings`. `given` has those of every hook. */
export function finishArguments(parts: readonly Part[], given: Named): Named {
  const bound: Record<string, unknown> = {};
  parts.flatMap(({ matrices }) => matrices).forEach(({ bias }, id) => bias && (bound[`bias${id}`] = bias));
  for (const { hook } of parts) for (const name in hook.bindings) bound[name] = given[name];
  return bound;
}

export const storageIn = (plans: readonly PartPlan[]): number =>
  Object.values(finishBindings(plans)).filter(({ space }) => space === 'storage').length;

export const weightArguments = (matrices: readonly Matrix[]): Named =>
  Object.fromEntries(matrices.map(({ w }, id) => [`w${id}`, weightWords(w)]));

/** Adds the biases, and runs the hook. */
export function finish(
  { matrices, hook }: PartPlan,
  handles: Named,
  sums: readonly Exp<'f32'>[],
  at: HookPlace,
): ShaderBlock<unknown> {
  const biased = matrices.flatMap(({ id }, matrix) =>
    at.rows.map((row, i) => {
      const [sum, bias] = [sums[matrix * at.rows.length + i] as Exp<'f32'>, handles[`bias${id}`]];
      return bias === undefined ? sum : sum.add((bias as Exp<ArrayType<'f32'>>).at(row));
    }),
  );
  return hook.store(biased as [Exp<'f32'>], at, handles as never);
}

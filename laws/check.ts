/** Holds a family, a kernel or a program to the three laws. */
import fc from 'fast-check';
import type { Family } from '../src/family/family.js';
import type { Gpu } from '../src/gpu/program.js';
import type { Kernel } from '../src/ir/kernel.js';
import { thrownWith } from './context.js';
import { assertOptions, type CheckOptions, type CommonOptions, refuse } from './options.js';
import { type Effort, Plan, usualBudget } from './plan.js';
import type { Report } from './report.js';
import { Rig } from './run/rig.js';
import { familyOf, type KernelCheckOptions, type KernelShapes } from './subject.js';
import { sweep } from './sweep/sweep.js';

export const checkEffort: Effort = {
  tilings: 12,
  shortlisted: 0.5,
  cases: undefined,
  budget: usualBudget,
  tuning: false,
};

export function seedOf({ seed = fc.readConfigureGlobal().seed, shard }: CheckOptions): number {
  if (seed === undefined && shard !== undefined) refuse('a sharded sweep needs a seed, the same in every shard');
  return seed ?? Math.floor(Math.random() * 2 ** 31);
}

// This overload comes first, since TypeScript settles the type of `() => ({ x: { range: [0, 1] } })` at the first that it tries.
/** Checks a bare kernel, with inputs drawn from its binding types. */
export function check<B, const S extends KernelShapes = { readonly n: object }>(
  kernel: Kernel<B>,
  options?: KernelCheckOptions<S, B>,
): Promise<Report>;
/**
 * Runs the three laws over shapes and tilings, on the evaluator and on GPUs. A broken law is in the report, whose `ok`
 * is then false. It rejects only for bad options, for a back end that was named and is missing, when aborted, or when
 * the family's own functions throw.
 */
export function check<Shape, Tiling, Buffers>(
  family: Family<Shape, Tiling, Buffers>,
  options?: NoInfer<CheckOptions<Shape, Tiling>>,
): Promise<Report>;
/** Checks every dispatch of a program that opens its own device and brings its own data. */
export function check(program: Gpu<unknown>, options?: CommonOptions): Promise<Report>;
export async function check(subject: unknown, given?: object): Promise<Report> {
  const { family, options } = familyOf(subject, given);
  assertOptions(options);
  const seed = seedOf(options);
  return Rig.with(family, options, async (rig) =>
    (await sweep(rig, new Plan(rig, checkEffort, seed))).report(seed),
  ).catch((error: unknown) => thrownWith(seed, error));
}

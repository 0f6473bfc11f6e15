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

/** The options that go with a family, a kernel or a program. `S` is a kernel's shapes. */
export type OptionsFor<Subject, S extends KernelShapes> = Subject extends {
  program(device: never, buffers: never, shape: infer Shape, tiling: infer Tiling): unknown;
}
  ? CheckOptions<Shape, Tiling>
  : Subject extends Kernel<infer B>
    ? KernelCheckOptions<S, B>
    : CommonOptions;

/** What can be checked. */
type Checkable = Pick<Family<never, never, never>, 'name' | 'tiling'> | Kernel | Gpu<unknown>;

// One signature and no overloads, so that a mistake in the options gets one short error.
/**
 * Runs the three laws on the evaluator and on GPUs: for a family over its shapes and tilings, for a bare kernel with inputs
 * drawn from its binding types, and for a program that opens its own device at every dispatch. A broken law is in the
 * report, whose `ok` is then false. It rejects only for bad options, for a back end that was named and is missing, when
 * aborted, or when the family's own functions throw.
 */
export async function check<Subject extends Checkable, const S extends KernelShapes = { readonly n: object }>(
  subject: Subject,
  given?: OptionsFor<Subject, S>,
): Promise<Report> {
  const { family, options } = familyOf(subject, given as object | undefined);
  assertOptions(options);
  const seed = seedOf(options);
  return Rig.with(family, options, async (rig) => {
    const plan = new Plan(rig, checkEffort, seed);
    const fourth = (options.grad ?? false) === false ? undefined : await import('./gradient/law.js');
    fourth?.assertDifferentiable(rig, plan);
    const report = (await sweep(rig, plan)).report(seed);
    return fourth?.withGradientLaw(rig, plan, report) ?? report;
  }).catch((error: unknown) => thrownWith(seed, error));
}

/** How the evaluator is set up: the device that it acts as, and how closely it watches. */
import { gpuError } from '../../src/gpu/error.js';
import { subgroupSizeOf, type Abilities, type Limits } from '../../src/ir/abilities.js';
import { mostInvocations } from './machine/access-log.js';

/** What an engine may have turned off. Relying on it is then a finding. */
export type Assumption = 'no-zeroing' | 'no-robustness';

/** How the evaluator runs a kernel. */
export interface EvaluatorOptions {
  /** The device to act as. What is left out is as in a generous GPU; `subgroupSize: undefined` means no subgroups. */
  readonly abilities?: Partial<Omit<Abilities, 'limits'>> & { readonly limits?: Partial<Limits> };
  /** A power of two from 4 to 128, which then is the only size in `abilities`. By default their smallest. */
  readonly subgroupSize?: number;
  /** Picks the order of workgroups, and of atomics. By default 0. */
  readonly seed?: number;
  /** How much one workgroup may do, in operations summed over its invocations. By default 10^9. */
  readonly stepLimit?: number;
  /** With `false`, only `assertion` and `step-limit` are found, and kernels run faster. */
  readonly checks?: boolean;
  readonly assume?: readonly Assumption[];
}

export interface Settings {
  readonly abilities: Abilities;
  readonly subgroupSize: number;
  readonly seed: number;
  readonly stepLimit: number;
  readonly checks: boolean;
  readonly assume: readonly Assumption[];
}

/** Offsets are kept in 31 bits. */
const largestBinding = 2 ** 31 - 4;

const generous: Abilities = {
  limits: {
    workgroupSize: [1024, 1024, 64],
    invocations: 1024,
    workgroupMemory: 49152,
    workgroups: [65535, 65535, 65535],
    bindGroups: 4,
    storageBuffers: 16,
    uniformBuffers: 12,
    sampledTextures: 16,
    storageTextures: 8,
    storageBindingSize: largestBinding,
    uniformBindingSize: 2 ** 16,
    bufferSize: largestBinding,
    textureSize: 16384,
  },
  f16: true,
  subgroupSize: { min: 32, max: 32 },
  matrices: [],
  asyncCopy: false,
  forwardProgress: true,
  software: true,
};

const assumptions: readonly string[] = ['no-zeroing', 'no-robustness'] satisfies Assumption[];

function demand(holds: boolean, rule: string, value: unknown): void {
  if (!holds) throw gpuError('invalid-argument', `The evaluator's ${rule}; got ${String(value)}.`);
}

/** Fills in the defaults. Throws a `GpuError` for an option that makes no sense. */
export function settingsOf(options: EvaluatorOptions): Settings {
  const { seed = 0, stepLimit = 1e9, checks = true, assume = [] } = options;
  const given = { ...generous, ...options.abilities };
  const subgroupSize = options.subgroupSize ?? subgroupSizeOf(given);
  const limits = { ...generous.limits, ...options.abilities?.limits };
  demand([4, 8, 16, 32, 64, 128].includes(subgroupSize), 'subgroup size is a power of two from 4 to 128', subgroupSize);
  demand(Number.isSafeInteger(seed), 'seed is a whole number', seed);
  demand(stepLimit > 0, 'step limit is a positive number', stepLimit);
  demand(
    limits.invocations <= mostInvocations,
    `workgroups have at most ${mostInvocations} invocations`,
    limits.invocations,
  );
  for (const assumption of assume)
    demand(assumptions.includes(assumption), `assumptions are ${assumptions.join(' and ')}`, assumption);
  const abilities: Abilities = {
    ...given,
    limits: { ...limits, storageBindingSize: Math.min(limits.storageBindingSize, largestBinding) },
    subgroupSize: options.subgroupSize === undefined ? given.subgroupSize : { min: subgroupSize, max: subgroupSize },
  };
  return { abilities, subgroupSize, seed, stepLimit, checks, assume };
}

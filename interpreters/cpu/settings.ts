/** How the evaluator is set up: the device that it acts as, and how closely it watches. */
import { gpuError } from '../../src/gpu/error.js';
import { subgroupSizeOf, type Abilities, type Limits } from '../../src/ir/abilities.js';
import type { Acceptance } from '../../src/ir/finding.js';
import { acceptableKinds } from './accept.js';
import { mostInvocations } from './machine/access-log.js';
import { type LaneOrder, laneOrders } from './machine/lane-order.js';

/** What an engine may have turned off. Relying on it is then a finding. */
export type Assumption = 'no-zeroing' | 'no-robustness';

/** How the evaluator runs a kernel. */
export interface EvaluatorOptions {
  /** The device to act as. What is left out is as in a generous GPU; `subgroupSize: undefined` means no subgroups. */
  readonly abilities?: Partial<Omit<Abilities, 'limits'>> & { readonly limits?: Partial<Limits> };
  /** A power of two from 4 to 128, which then is the only size in `abilities`. By default their smallest. */
  readonly subgroupSize?: number;
  /** Which invocations share a subgroup, in a workgroup of several dimensions. The seed picks one, and 0 picks `rows`. */
  readonly laneOrder?: LaneOrder;
  /** Picks among all that WGSL leaves to a device, such as the order of workgroups and of atomics. By default 0. */
  readonly seed?: number;
  /** How much one workgroup may do, in operations summed over its invocations. By default 10^9. */
  readonly stepLimit?: number;
  /** How many steps a whole dispatch may take. One that is heading for more is refused. By default 2 * 10^11. */
  readonly dispatchLimit?: number;
  /** Runs at most this many workgroups of each dispatch: the first, the last, the other edges, and then any. */
  readonly sample?: number;
  /** Known findings. They are still reported, as warnings that are marked `accepted`. */
  readonly accept?: readonly Acceptance[];
  /** With `false`, only a failed assertion and a dispatch that does not end are found, and kernels run faster. */
  readonly checks?: boolean;
  readonly assume?: readonly Assumption[];
}

export interface Settings extends Required<Omit<EvaluatorOptions, 'abilities' | 'sample'>> {
  readonly abilities: Abilities;
  readonly sample: number | undefined;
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

function demandAcceptances(accept: unknown): void {
  demand(Array.isArray(accept), 'accepted findings are a list of { kind, line }', JSON.stringify(accept));
  for (const entry of accept as readonly (Partial<Acceptance> | null | undefined)[]) {
    const { kind, line = 0, file = '', ...others } = entry ?? {};
    const rule = 'accepted findings each have a kind, a line from 1 up, and perhaps a file';
    const isWhole = Number.isInteger(line) && line > 0 && typeof file === 'string';
    demand(isWhole && Object.keys(others).length === 0, rule, JSON.stringify(entry));
    demand(
      kind !== undefined && acceptableKinds.includes(kind),
      `kinds that can be accepted are ${acceptableKinds.join(', ')}`,
      kind,
    );
  }
}

/** Fills in the defaults. Throws a `GpuError` for an option that makes no sense. */
export function settingsOf(options: EvaluatorOptions): Settings {
  const { seed = 0, stepLimit = 1e9, dispatchLimit = 2e11, sample, accept = [], checks = true, assume = [] } = options;
  const given = { ...generous, ...options.abilities };
  const subgroupSize = options.subgroupSize ?? subgroupSizeOf(given);
  const limits = { ...generous.limits, ...options.abilities?.limits };
  demand([4, 8, 16, 32, 64, 128].includes(subgroupSize), 'subgroup size is a power of two from 4 to 128', subgroupSize);
  demand(Number.isSafeInteger(seed), 'seed is a whole number', seed);
  demand(stepLimit > 0, 'step limit is a positive number', stepLimit);
  demand(dispatchLimit > 0, 'dispatch limit is a positive number', dispatchLimit);
  demand(
    sample === undefined || (Number.isSafeInteger(sample) && sample > 0),
    'sample is a number of workgroups, 1 or more',
    sample,
  );
  const laneOrder = options.laneOrder ?? (laneOrders[Math.abs(seed) % laneOrders.length] as LaneOrder);
  demand(laneOrders.includes(laneOrder), `lane orders are ${laneOrders.join(', ')}`, laneOrder);
  demandAcceptances(accept);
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
  return { abilities, subgroupSize, seed, laneOrder, stepLimit, dispatchLimit, sample, accept, checks, assume };
}

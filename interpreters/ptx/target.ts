/** The architectures that the printer writes for, and what each can do. */
import type { Abilities, Limits, MatrixShape } from '../../src/ir/abilities.js';
import { gpuError } from '../../src/gpu/error.js';
import { invocationsOf, type Kernel } from '../../src/ir/kernel.js';
import { warpSize } from '../../src/ir/operations/tiles.js';
import { roundUp } from '../../src/types/layout.js';

/** An architecture, as `.target` spells it: `sm_75`, `sm_80`, `sm_90a` and so on. */
export type PtxArch = `sm_${number}` | `sm_${number}a`;

export interface Target {
  readonly name: PtxArch;
  /** The compute capability, times ten. */
  readonly sm: number;
  /** The first PTX version that has it, times ten. */
  readonly version: number;
  /** The most that one workgroup can opt in to, in bytes. */
  readonly workgroupMemory: number;
}

const architecture = (name: PtxArch, version: number, kibibytes: number): Target => ({
  name,
  sm: parseInt(name.slice(3)),
  version,
  workgroupMemory: kibibytes * 1024,
});

export const targets: readonly Target[] = [
  architecture('sm_75', 63, 64),
  architecture('sm_80', 70, 163),
  architecture('sm_86', 71, 99),
  architecture('sm_87', 74, 163),
  architecture('sm_89', 78, 99),
  architecture('sm_90', 78, 227),
  architecture('sm_90a', 80, 227),
  architecture('sm_100', 86, 227),
  architecture('sm_103', 88, 227),
  architecture('sm_110', 90, 227),
  architecture('sm_120', 87, 99),
  architecture('sm_121', 88, 99),
];

export function targetNamed(name: string): Target {
  const target = targets.find((known) => known.name === name);
  if (target !== undefined) return target;
  const names = targets.map((known) => known.name).join(', ');
  throw gpuError('invalid-argument', `Unknown PTX target "${name}". There are ${names}.`);
}

/** The newest target that a card runs, if it runs any. */
export const targetFor = (sm: number): Target | undefined =>
  targets.findLast((target) => (target.name.endsWith('a') ? target.sm === sm : target.sm <= sm));

/**
 * A binding stays under 4 GiB, so that its length in bytes is a u32 and every index in bounds is also an i32.
 * The numbers of bindings keep a kernel's parameters within 4 KiB.
 */
export const limitsOf = ({ workgroupMemory }: Pick<Target, 'workgroupMemory'>, bufferSize = 2 ** 40): Limits => ({
  workgroupSize: [1024, 1024, 64],
  invocations: 1024,
  workgroupMemory,
  workgroups: [2 ** 31 - 1, 65535, 65535],
  bindGroups: 8,
  storageBuffers: 128,
  uniformBuffers: 16,
  sampledTextures: 16,
  storageTextures: 8,
  storageBindingSize: Math.min(2 ** 32 - 4, bufferSize),
  uniformBindingSize: 2 ** 16,
  bufferSize,
  textureSize: 32768,
});

const matrices = (['f32', 'f16'] as const).flatMap((result): MatrixShape[] => [
  { input: 'f16', result, m: 16, n: 16, k: 16 },
  { input: 'f16', result, m: 16, n: 8, k: 16 },
  { input: 'f16', result, m: 16, n: 8, k: 8 },
]);

export const warpgroupSize = 128;
/** Of one `wgmma`. */
export const mostColumns = 256;

/** Of one multiprocessor, which deals them to its four schedulers evenly, in blocks of 8 for each lane. */
const registerFile = 65536;

/** The most registers that each of so many threads on a multiprocessor can have. */
export const registersEach = (threads: number): number =>
  Math.min(255, 8 * Math.floor(registerFile / roundUp(threads, 4 * warpSize) / 8));

/** Whether the kernel's tile products can be `wgmma`. */
export const hasWarpgroups = ({ name }: Target, kernel: Kernel): boolean =>
  name === 'sm_90a' && invocationsOf(kernel) % warpgroupSize === 0;

export const abilitiesOf = (target: Target): Abilities => ({
  limits: limitsOf(target),
  f16: true,
  subgroupSize: { min: warpSize, max: warpSize },
  matrices,
  tileInvocations: target.name === 'sm_90a' ? warpgroupSize : warpSize,
  asyncCopy: target.sm >= 80,
  forwardProgress: true,
  registers: registerFile,
  fastDispatch: true,
  subnormals: true,
  subnormalHalves: true,
  software: false,
});

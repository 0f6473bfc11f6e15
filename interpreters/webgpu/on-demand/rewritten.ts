/** The text for a kernel that needs the passes, or for a user's WGSL. A simple page never loads this. */
import { cached } from '../../../src/ir/cached.js';
import { isWgsl, kernelOf, type Source } from '../../../src/ir/source.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import { loadsUniformly } from '../../../src/passes/lower/collective/uniform-loads.js';
import { mentions, someStatement } from '../../../src/passes/lower/search.js';
import { castsHalves } from '../../../src/passes/lower/types/halves.js';
import { rewritesConstants } from '../../../src/passes/lower/memory/rewritten-constants.js';
import { needsWorkgroupBlock } from '../../../src/passes/lower/memory/workgroup-block.js';
import { isFragment, isStruct, scalarIn } from '../../../src/types/inspect.js';
import { layoutOf } from '../../../src/types/layout.js';
import type { Type } from '../../../src/types/type.js';
import type { Target } from '../../wgsl/legal.js';
import { legalise, type Legalised } from '../../wgsl/legalise.js';
import { naturalAlign } from '../../wgsl/on-demand/full-module.js';
import { fullTextOf } from '../../wgsl/on-demand/all-rules.js';
import { printedText, type Text } from '../compile.js';
import { checked } from '../errors.js';
import * as handles from './handles.js';
import { type Log, logOf } from './logged.js';

export type Printed = Partial<Omit<Legalised, 'kernel' | 'log'>> & {
  readonly text: Text;
  readonly log?: Log;
  readonly handles?: typeof handles;
};

/** Asks a device's compiler about WGSL that no feature names, and that naga lacks. */
const accepts = (code: string): ((device: GPUDevice) => Promise<boolean>) =>
  cached((device: GPUDevice) =>
    checked(device, () => device.createShaderModule({ code })).then(
      () => true,
      () => false,
    ),
  );

const takesHalfBitcasts = accepts(
  'enable f16; fn f(x: u32) -> vec2u { return bitcast<vec2u>(bitcast<vec2h>(x).xyxy); }',
);
const takesAtomicUniformLoads = accepts(
  'var<workgroup> a: atomic<u32>; fn f() -> bool { return workgroupUniformLoad(&a) == 1u; }',
);

/** Whether it has a member that is placed by an `@align` inside that member, which naga forgets. */
const nestsAlignment = (type: Type): boolean =>
  isStruct(type) &&
  type.fields.some((field) => field.align === undefined && naturalAlign(field.type) !== layoutOf(field.type).align);

const appliesToI32 = (kernel: Kernel, ops: readonly string[]): boolean =>
  someStatement(kernel, (each) => each.kind === 'apply' && ops.includes(each.op) && scalarIn(each.type) === 'i32');

/** Whether a driver could misplace the structs or subgroup matrices of the text that this was read from, lose a negation or move a store. */
const isAtRisk = (reading: Kernel | undefined): boolean =>
  reading !== undefined &&
  (mentions(reading, nestsAlignment) ||
    rewritesConstants(reading) ||
    (mentions(reading, isFragment) && needsWorkgroupBlock(reading)) ||
    (appliesToI32(reading, ['min', 'max', 'clamp']) && appliesToI32(reading, ['neg', 'abs'])));

/** A user's text runs as it is, unless it is at risk. Our print of it is not. */
export async function printRewritten(device: GPUDevice, source: Source, target: Target): Promise<Printed> {
  if (isWgsl(source) && source.runsAsPrinted !== true && !isAtRisk(kernelOf(source))) return { text: source, handles };
  const original = kernelOf(source) as Kernel;
  const halfBitcasts = target.abilities.f16 && castsHalves(original) && (await takesHalfBitcasts(device));
  const atomicUniformLoads = loadsUniformly(original) && (await takesAtomicUniformLoads(device));
  const { kernel, log, ...lowered } = legalise(original, { ...target, halfBitcasts, atomicUniformLoads });
  return { ...lowered, handles, log: log && logOf(source.name, log), text: printedText(kernel, fullTextOf(kernel)) };
}

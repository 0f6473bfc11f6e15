/** What drivers get wrong and the printer cures, as tests of the reading of a user's WGSL. A simple page never loads this. */
import { cached } from '../../../src/ir/cached.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import { storesComponents } from '../../../src/passes/lower/memory/component-stores.js';
import { needsWorkgroupBlock } from '../../../src/passes/lower/memory/workgroup-block.js';
import { mentions, someStatement } from '../../../src/passes/lower/search.js';
import { optimise } from '../../../src/passes/optimise.js';
import { isFragment, isStruct, scalarIn } from '../../../src/types/inspect.js';
import { layoutOf } from '../../../src/types/layout.js';
import type { Scalar, Type } from '../../../src/types/type.js';
import { naturalAlign } from './full-module.js';
import { hasInfinity, isRoundTrip } from './respelt.js';

/** The printer sees a kernel once it is optimised, and so does a driver. */
const optimised = cached((kernel: Kernel) => optimise(kernel));

const applies = (kernel: Kernel, ops: readonly string[], scalars: readonly Scalar[]): boolean =>
  someStatement(
    kernel,
    (each) => each.kind === 'apply' && ops.includes(each.op) && scalars.some((one) => one === scalarIn(each.type)),
  );

/** Whether it has a member that is placed by an `@align` inside that member, which naga forgets. */
const nestsAlignment = (type: Type): boolean =>
  isStruct(type) &&
  type.fields.some((field) => field.align === undefined && naturalAlign(field.type) !== layoutOf(field.type).align);

const hasRoundTrip = (kernel: Kernel): boolean =>
  someStatement(kernel, (each) => each.kind === 'apply' && isRoundTrip(each, kernel));

const deviations: Record<string, (reading: Kernel) => boolean> = {
  nestedAlignment: (reading) => mentions(reading, nestsAlignment),
  componentStore: storesComponents,
  packedWorkgroup: (reading) => mentions(reading, isFragment) && needsWorkgroupBlock(reading),
  lostNegation: (reading) =>
    applies(reading, ['min', 'max', 'clamp'], ['i32']) && applies(reading, ['neg', 'abs'], ['i32']),
  negativeAbs: (reading) => applies(reading, ['abs'], ['f32', 'f16']) && hasInfinity(optimised(reading)),
  roundTrip: (reading) => applies(reading, ['convert'], ['f16']) && hasRoundTrip(optimised(reading)),
  tanh: (reading) => applies(reading, ['tanh'], ['f32', 'f16']),
};

/** Whether a driver could give a wrong result for the text that this was read from. */
export const isAtRisk = (reading: Kernel | undefined): boolean =>
  reading !== undefined && Object.values(deviations).some((affects) => affects(reading));

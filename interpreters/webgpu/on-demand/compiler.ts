/** Asks a device's compiler what WGSL it takes. A simple page never loads this. */
import { type Abilities, lacks } from '../../../src/ir/abilities.js';
import { packsBytes } from '../../../src/ir/analysis/needs.js';
import { symbolsOf } from '../../../src/ir/analysis/symbols.js';
import { cached } from '../../../src/ir/cached.js';
import { readsSubgroupId } from '../../../src/ir/check/screening.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import type { Id } from '../../../src/ir/statement.js';
import { loadsUniformly } from '../../../src/passes/lower/collective/uniform-loads.js';
import { mentions, someStatement } from '../../../src/passes/lower/search.js';
import { castsHalves } from '../../../src/passes/lower/types/halves.js';
import { scalarIn } from '../../../src/types/inspect.js';
import { withoutComments } from '../../../src/wgsl/syntax/text.js';
import { nestsAlignment, someApply } from '../../wgsl/on-demand/deviations.js';
import { checked } from '../errors.js';

export const takes = (device: GPUDevice, code: string): Promise<boolean> =>
  checked(device, () => device.createShaderModule({ code })).then(
    () => true,
    () => false,
  );

const accepts = (code: string): ((device: GPUDevice) => Promise<boolean>) =>
  cached((device: GPUDevice) => takes(device, code));

export const takesHalfBitcasts = accepts(
  'enable f16; fn f(x: u32) -> vec2u { return bitcast<vec2u>(bitcast<vec2h>(x).xyxy); }',
);
export const takesAtomicUniformLoads = accepts(
  'var<workgroup> a: atomic<u32>; fn f() -> bool { return workgroupUniformLoad(&a) == 1u; }',
);

const splitsHalves = (kernel: Kernel): boolean =>
  someApply(
    kernel,
    ['frexpFract', 'frexpExp'],
    ({ args }) => scalarIn(symbolsOf(kernel).types.get(args[0] as Id)) === 'f16',
  );

const returnsInLoop = ({ functions }: Kernel): boolean =>
  functions.some(({ result, body }) => result !== undefined && body.at(-1)?.kind !== 'return');

/** Valid WGSL that no feature names and that naga refuses: whether a kernel has it, and whether a compiler takes it. */
const gaps = [
  [castsHalves, takesHalfBitcasts],
  [loadsUniformly, takesAtomicUniformLoads],
  [splitsHalves, accepts('enable f16; fn f(x: f16) -> f16 { return frexp(x).fract; }')],
  [returnsInLoop, accepts('fn f() -> u32 { loop { return 1u; } }')],
  [
    (kernel: Kernel) => mentions(kernel, nestsAlignment),
    accepts('struct A { @align(16) x: u32 } struct B { y: u32, a: A } @group(0) @binding(0) var<uniform> b: B;'),
  ],
] as const;

/** Whether the device lacks something that a text has, so that its refusal does not show the text to be invalid. */
export async function lacksPartOf(
  device: GPUDevice,
  abilities: Pick<Abilities, 'f16' | 'missingExtensions'>,
  text: string,
  reading: Kernel,
): Promise<boolean> {
  if (!abilities.f16 && mentions(reading, (type) => scalarIn(type) === 'f16')) return true;
  if (lacks(abilities, 'subgroup_id') && someStatement(reading, readsSubgroupId)) return true;
  if (lacks(abilities, 'packed_4x8_integer_dot_product') && someStatement(reading, packsBytes)) return true;
  for (const [has, isTaken] of gaps) if (has(reading) && !(await isTaken(device))) return true;
  const directives = withoutComments(text).code.match(/(?<!\p{XID_Continue})(?:enable|requires)\s[^;]*;/gu);
  return directives !== null && !(await takes(device, directives.join('\n')));
}

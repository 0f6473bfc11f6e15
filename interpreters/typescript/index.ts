/**
 * `isokernel/typescript`: prints a kernel, or a family's whole program, as one TypeScript module for raw WebGPU that imports
 * nothing. It needs no GPU, and is written with the public API alone.
 */
import type { either as E } from 'fp-ts';
import { type Abilities, type Family, type GpuError, gpuError, isGpuError, type Source } from '../../src/index.js';
import { familyModule } from './family-module.js';
import { kernelModule } from './kernel-module.js';
import { planOf, type PlanOptions } from './plan.js';
import { portableAbilities, readingOf } from './source.js';

/** Options for `printTypeScript`. All but `abilities` are for a family. */
export interface TypeScriptOptions extends PlanOptions {
  /** The device to print for. Whatever it leaves out is what every WebGPU device has: no f16, no subgroups, the default limits. */
  readonly abilities?: Partial<Abilities> | undefined;
}

const everyDevice: Abilities = {
  ...portableAbilities,
  missingExtensions: ['subgroup_id', 'packed_4x8_integer_dot_product'],
};

async function sectionsOf(
  subject: Source | Family,
  { abilities: given, ...options }: TypeScriptOptions,
): Promise<string[]> {
  const abilities = { ...everyDevice, ...given };
  const unknown = Object.keys(options).find((name) => !['shape', 'tiling', 'free'].includes(name));
  if (unknown !== undefined)
    throw gpuError('invalid-argument', `There is no option "${unknown}". There are shape, tiling, free and abilities.`);
  if (!['program', 'body', 'reading'].some((member) => member in Object(subject)))
    throw gpuError(
      'invalid-argument',
      "Expected a kernel, WGSL from readWgsl, or a family, such as a library kernel's .family.",
    );
  if ('program' in subject) return familyModule(await planOf(subject, options, abilities), abilities);
  if (Object.values(options).some((option) => option !== undefined))
    throw gpuError('invalid-argument', 'A kernel has no shape or tiling: all its lengths stay free.');
  return kernelModule(readingOf(subject), abilities);
}

/** The text of the module, or why there can be none. It has the WGSL, the layouts, packers, and a function that encodes it all. */
export const printTypeScript = <Shape, Tiling, Buffers>(
  subject: Source | Family<Shape, Tiling, Buffers>,
  options: TypeScriptOptions = {},
): Promise<E.Either<GpuError, string>> =>
  sectionsOf(subject as Source | Family, options).then(
    (sections) => ({ _tag: 'Right', right: `${sections.join('\n\n')}\n` }),
    (cause: unknown) => ({ _tag: 'Left', left: isGpuError(cause) ? cause : gpuError('thrown', String(cause), cause) }),
  );

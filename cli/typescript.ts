/** `isokernel emit --to ts`: turns the command's options into those of `printTypeScript`. */
import { printTypeScript } from '../interpreters/typescript/index.js';
import { portableAbilities } from '../interpreters/typescript/source.js';
import { tuningIn } from '../laws/disk/stored.js';
import { InputError, orThrow } from '../laws/target.js';
import { type Point, showPoint, sizeNames } from '../src/family/space.js';
import { tunedTiling, type Tuning } from '../src/family/tuned.js';
import { withDevice } from '../src/gpu/gpu.js';
import { runPromise } from '../src/gpu/run.js';
import type { Source } from '../src/ir/source.js';
import { executorFor, findBackends } from './backends.js';
import { abilitiesOf } from './limits.js';
import type { Options } from './options.js';
import type { Target, Whole } from './target.js';
import { forWebgpu } from './webgpu-kernel.js';

async function winnerOf(tuning: Tuning, { family, shape }: Whole, options: Options): Promise<Point> {
  const lookUp = withDevice((device) => tunedTiling(tuning, family, shape, device));
  const tiling = await runPromise(await executorFor('webgpu', options), lookUp);
  if (tiling !== undefined) return tiling;
  throw new InputError(
    `${options.tuning} has no winner for ${family.name} at ${showPoint(shape)} on this WebGPU device, or its kernels have changed. Run isokernel tune with --save here, or give --tiling.`,
  );
}

export async function typeScriptOf(target: Target, options: Options): Promise<string> {
  const { on, free } = options;
  if (on?.some((backend) => backend !== 'webgpu') === true) throw new InputError('--to ts prints for WebGPU alone.');
  if (options.grad !== undefined) throw new InputError('--to ts does not take --grad.');
  if (options.tuning !== undefined && Object.keys(options.tiling).length > 0)
    throw new InputError('Give --tuning or --tiling, not both.');
  const tuning = options.tuning === undefined ? undefined : tuningIn(options.tuning);
  // A winner is one device's, and may need all that it has.
  const [found] = (on ?? tuning) === undefined ? [] : (await findBackends({ ...options, on: ['webgpu'] })).present;
  const abilities = { ...(found?.info.abilities ?? portableAbilities), ...abilitiesOf(options) };
  const whole = target.whole?.(abilities);
  if (whole === undefined) {
    const [source] = await target.sources(abilities);
    if ((free ?? tuning) !== undefined)
      throw new InputError(`${target.name} is one kernel, and --free and --tuning are for a family.`);
    return orThrow(await printTypeScript(forWebgpu(source as Source), { abilities }));
  }
  const { family, shape, pinned } = whole;
  const open = sizeNames(family.shape).filter((name) => !(name in pinned));
  // Sizes that the user left out stay out, to be free or to shrink to the limits, unless only ours are known to be valid.
  const left = family.typical !== undefined || open.length === 1 ? open : [];
  const given = { ...shape, ...Object.fromEntries(left.map((name) => [name, undefined])) };
  const forced = Object.keys(options.tiling).length > 0 ? whole.tiling : undefined;
  const tiling = tuning === undefined ? forced : await winnerOf(tuning, whole, options);
  const names = free === 'none' ? false : free?.split(',').map((name) => name.trim());
  return orThrow(await printTypeScript(family, { abilities, shape: given, tiling, free: names }));
}

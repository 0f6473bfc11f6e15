/** A user's module as a target: the kernels and families that it exports. */
import { importModule } from '../../laws/disk/module.js';
import { familyOf, isKernel, type KernelCheckOptions } from '../../laws/subject.js';
import { isFamily } from '../../src/family/family.js';
import { InputError } from '../../laws/target.js';
import type { Target, TargetOptions } from '../target.js';
import { bothKernels } from '../grad.js';
import { familyTarget } from './family.js';

/** The export that was asked for; or else the default one, all the families, or all the kernels, whichever comes first. */
function chooseExports(
  path: string,
  exported: Record<string, unknown>,
  entry: string | undefined,
): [string, unknown][] {
  const usable = Object.entries(exported).filter(([, value]) => isFamily(value) || isKernel(value));
  const groups =
    entry === undefined
      ? [usable.filter(([name]) => name === 'default'), usable.filter(([, value]) => isFamily(value)), usable]
      : [usable.filter(([name]) => name === entry)];
  const chosen = groups.find((group) => group.length > 0);
  if (chosen !== undefined) return chosen;
  const names = (usable.length > 0 ? usable.map(([name]) => name) : Object.keys(exported)).join(', ');
  const wanted = entry === undefined ? '' : ` called ${entry}`;
  throw new InputError(`${path} exports no kernel or family${wanted}. It exports ${names === '' ? 'nothing' : names}.`);
}

export async function moduleTarget(path: string, options: TargetOptions): Promise<Target> {
  const exported = await importModule(path);
  const chosen = chooseExports(path, exported, options.entry);
  const targets = chosen.map(([exportName, value]): Target => {
    const { family, options: own } = familyOf(value, exported['options'] as KernelCheckOptions | undefined);
    if (isFamily(value)) return familyTarget(value, options, { own });
    const name = family.name === 'kernel' && exportName !== 'default' ? exportName : family.name;
    const { grad } = options;
    return {
      ...familyTarget({ ...family, name }, options, { own }),
      whole: undefined,
      sources: () => (!isKernel(value) ? [] : grad === undefined ? [value] : bothKernels(value, grad)),
    };
  });
  const [first] = targets;
  if (first !== undefined && targets.length === 1) return first;
  const ambiguous = (): never => {
    throw new InputError(`${path} exports ${chosen.map(([name]) => name).join(', ')}. Pick one with --entry.`);
  };
  return {
    name: path,
    subjects: async () => (await Promise.all(targets.map(async (target) => target.subjects()))).flat(),
    run: ambiguous,
    sources: ambiguous,
  };
}

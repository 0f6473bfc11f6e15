/** Tells which kind of target a name is, and refuses options that belong to another kind. */
import { existsSync } from 'node:fs';
import { isFamily, type Family } from '../../src/family/family.js';
import { InputError } from '../../laws/target.js';
import type { Target, TargetOptions } from '../target.js';
import { familyTarget } from './family.js';

/** The library's families by name: every export that is one, or that carries one. */
async function libraryFamilies(): Promise<Map<string, Family>> {
  const exported: unknown[] = Object.values(await import('../../src/kernels/index.js'));
  const families = exported
    .flatMap((value) => [value, (Object(value) as { family?: unknown }).family])
    .filter(isFamily);
  return new Map(families.map((family) => [family.name, family]));
}

const OWNED = {
  matmul: ['weights', 'tensor', 'input'],
  'a .wgsl file': ['case', 'define', 'include', 'sweep', 'waitsOnWorkgroups'],
} as const;

function refuseOthers(kind: string, options: TargetOptions): void {
  for (const [owner, names] of Object.entries(OWNED)) {
    const given = names.find((name) => [options[name] ?? []].flat().length > 0);
    if (owner !== kind && given !== undefined)
      throw new InputError(
        `--${given.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)} is an option of ${owner} only.`,
      );
  }
}

export async function targetOf(name: string, options: TargetOptions): Promise<Target> {
  if (/\.w[eg]sl$/i.test(name)) {
    refuseOthers('a .wgsl file', options);
    return (await import('./wgsl.js')).wgslTarget(name, options);
  }
  if (/\.(m?ts|[cm]?js)$/i.test(name)) {
    refuseOthers('a module', options);
    return (await import('./module.js')).moduleTarget(name, options);
  }
  const families = await libraryFamilies();
  const family = families.get(name);
  if (family === undefined) {
    const fault = existsSync(name) ? 'is not a .ts, .js or .wgsl file' : 'is no file and no library kernel';
    throw new InputError(`${name} ${fault}. The library has ${[...families.keys()].sort().join(', ')}.`);
  }
  refuseOthers(name, options);
  if (options.entry !== undefined) throw new InputError('--entry is an option of modules and .wgsl files only.');
  const target =
    name === 'matmul'
      ? await (await import('./matmul.js')).matmulTarget(family, options)
      : familyTarget(family, options);
  return { ...target, trusted: true };
}

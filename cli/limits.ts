/** The abilities that --limits and --subgroup-size give the evaluator. */
import { limitsOf } from '../interpreters/webgpu/device.js';
import { isRecord, placeIn } from '../src/formats/json.js';
import { type Abilities, type Limits, portableLimits } from '../src/ir/abilities.js';
import { jsonIn } from '../laws/disk/inputs.js';
import type { Options } from './options.js';
import { InputError } from '../laws/target.js';

/** WebGPU's limits that no kernel of ours can meet, which a dump of `adapter.limits` holds all the same. */
const IRRELEVANT =
  /^min\w+Alignment$|In(Vertex|Fragment)Stage$|^max(TextureDimension[13]D|TextureArray|BindGroupsPlus|BindingsPer|Dynamic|Samplers|Vertex|InterStage|Color|Immediate)/;

const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0;

/** The limits of a JSON file, under our names or WebGPU's, alone or as its `limits`. The rest are the portable ones. */
function readLimits(path: string): Limits {
  const json = jsonIn(path);
  const within = isRecord(json.value) && 'limits' in json.value ? ['limits'] : [];
  const given = within.length === 0 ? json.value : (json.value as Record<string, unknown>)['limits'];
  const placeOf = (...names: string[]): string => placeIn(json, [...within, ...names]);
  if (!isRecord(given))
    throw new InputError(`${placeOf()}: expected an object of limits, such as { "invocations": 256 }.`);

  // The back end's own translation, given each limit's name as its value, is the table of names.
  const theirNames = limitsOf(new Proxy({} as GPUSupportedLimits, { get: (_, name) => name }));
  const known = [...Object.keys(theirNames), ...Object.values(theirNames).flat()];
  for (const [name, value] of Object.entries(given)) {
    if (IRRELEVANT.test(name)) continue;
    if (!known.includes(name)) {
      throw new InputError(
        `${placeOf(name)}: there is no limit "${name}". Use WebGPU's names, or ${Object.keys(theirNames).join(', ')}.`,
      );
    }
    const hasAxes = Array.isArray(portableLimits[name as keyof Limits]);
    if (hasAxes ? !(Array.isArray(value) && value.length === 3 && value.every(isCount)) : !isCount(value)) {
      throw new InputError(
        `${placeOf(name)}: ${name} must be ${hasAxes ? 'three whole numbers' : 'a whole number'}, not ${JSON.stringify(value)}.`,
      );
    }
  }
  const entries = Object.entries(portableLimits).map(([name, portable]: [string, unknown]) => {
    const theirs: unknown = theirNames[name as keyof Limits];
    const translated = Array.isArray(theirs)
      ? theirs.map((each: string, axis) => given[each] ?? (portable as number[])[axis])
      : given[theirs as string];
    return [name, given[name] ?? translated ?? portable];
  });
  return Object.fromEntries(entries) as Limits;
}

export const abilitiesOf = ({ limits, subgroupSize }: Options): Partial<Abilities> => ({
  ...(limits !== undefined && { limits: readLimits(limits) }),
  ...(subgroupSize !== undefined && { subgroupSize: { min: subgroupSize, max: subgroupSize } }),
});

/** Options that JavaScript would drop without a word: a misspelt name, or a value in the place of the object. */
import { misuseAt } from '../../free/trace.js';
import type { Site } from '../site.js';

/** Gives the options back, if they are an object with only these names. */
export function optionsOf<O>(options: O, at: Site, names: readonly (keyof O & string)[], remedy = ''): O {
  const isObject = typeof options === 'object' && options !== null;
  const unknown = isObject ? Object.keys(options).find((name) => !names.some((known) => known === name)) : undefined;
  if (isObject && unknown === undefined) return options;
  const got = isObject ? `one with "${unknown}"` : `a value of type ${typeof options}`;
  throw misuseAt(at, `Expected an object with only ${names.join(', ')}; got ${got}. ${remedy}`.trim());
}

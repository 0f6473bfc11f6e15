/** Leaving a value unused on purpose. */
import { excuse, Free } from '../../free/free.js';
import { isExp } from '../expressions/exp.js';

/**
 * Says that programs or conditions may go unused, which is otherwise an error inside a kernel or a run. It looks into
 * arrays, maps, sets and objects, and changes nothing else: what it was given can still be used.
 */
export function discard(...values: readonly unknown[]): void {
  const seen = new Set(values);
  for (const value of seen) {
    if (value instanceof Free) excuse(value);
    // Reading an expression's term is what counts as a use.
    else if (isExp(value)) void value.term;
    else if (value instanceof Map || value instanceof Set) for (const part of value.values()) seen.add(part);
    else if (typeof value === 'object' && value !== null && !ArrayBuffer.isView(value))
      for (const part of Object.values(value)) seen.add(part);
  }
}

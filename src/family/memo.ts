/** Building a large kernel takes tens of milliseconds, so a builder that runs for every call remembers what it built. */

const capacity = 256;

type Data = Record<string, unknown> & { toJSON?: () => unknown };

const isComposite = (value: unknown): value is Data =>
  (typeof value === 'object' && value !== null) || typeof value === 'function';
const dataOf = (value: unknown): unknown => (isComposite(value) && value.toJSON !== undefined ? value.toJSON() : value);
const isRecord = (value: object): boolean => [Object.prototype, null].includes(Object.getPrototypeOf(value) as null);

/** A deep copy, so that a later change to an argument does not change what it is remembered under. */
function keyOf(argument: unknown): unknown {
  const value = dataOf(argument);
  if (!isComposite(value)) return value;
  if (Array.isArray(value)) return value.map(keyOf);
  if (isRecord(value)) return new Map(Object.entries(value).map(([name, each]) => [name, keyOf(each)]));
  throw new TypeError(
    'A memoised function takes plain data: numbers, strings, arrays and records. Give a function or an instance a toJSON that tells it from others.',
  );
}

/** Comparing stops at the first difference and makes no string, so it is several times as fast as a JSON key. */
function matches(key: unknown, argument: unknown): boolean {
  const value = dataOf(argument);
  if (Array.isArray(key))
    return Array.isArray(value) && key.length === value.length && key.every((each, i) => matches(each, value[i]));
  if (!(key instanceof Map)) return Object.is(key, value);
  if (!isComposite(value) || !isRecord(value)) return false;
  let count = 0;
  for (const name in value)
    if (++count > key.size || !key.has(name) || !matches(key.get(name), value[name])) return false;
  return count === key.size;
}

/**
 * Remembers what `build` gave for the 256 lists of arguments that were used last. Arguments are compared by content: they
 * are plain data, or have a `toJSON` that gives some. `build` must depend on nothing else that changes.
 */
export function memoised<Args extends readonly unknown[], A>(build: (...args: Args) => A): (...args: Args) => A {
  const recent: { readonly key: unknown; readonly value: A }[] = [];
  return (...args) => {
    const position = recent.findLastIndex(({ key }) => matches(key, args));
    const entry = recent[position] ?? { key: keyOf(args), value: build(...args) };
    if (position < 0 || position < recent.length - 1) {
      if (position >= 0) recent.splice(position, 1);
      if (recent.push(entry) > capacity) recent.shift();
    }
    return entry.value;
  };
}

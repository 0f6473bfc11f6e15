/** A device compiles a kernel once for each kernel object, so builders hand out the same object for the same options. */

const capacity = 256;

/** Remembers the results for the options, which are plain data, that were used last. */
export function memoised<O, A>(build: (options: O) => A): (options: O) => A {
  const built = new Map<string, A>();
  return (options) => {
    const key = JSON.stringify(options);
    const value = built.get(key) ?? build(options);
    built.delete(key);
    built.set(key, value);
    if (built.size > capacity) built.delete(built.keys().next().value as string);
    return value;
  };
}

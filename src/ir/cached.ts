/** A function of immutable data, such as a kernel or a list of statements, that is worked out once for each object. */
export function cached<K extends object, A>(compute: (key: K) => A): (key: K) => A {
  const known = new WeakMap<K, A>();
  return (key) => known.get(key) ?? (known.set(key, compute(key)).get(key) as A);
}

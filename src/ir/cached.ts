/** A function of immutable data, such as a kernel or a list of statements, that is worked out once for each object. */
export function cached<K extends object, A>(compute: (key: K) => A): (key: K) => A {
  const known = new WeakMap<K, A>();
  return (key) => known.get(key) ?? (known.set(key, compute(key)).get(key) as A);
}

/** The value under a key, made the first time that it is asked for. */
export function remembered<K, A>(known: Map<K, A> | WeakMap<K & object, A>, key: K, make: () => NoInfer<A>): A {
  const table = known as Map<K, A>;
  if (!table.has(key)) table.set(key, make());
  return table.get(key) as A;
}

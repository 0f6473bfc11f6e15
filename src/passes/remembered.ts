/** The value under a key, made the first time that it is asked for. */
export function remembered<K, A>(known: Map<K, A>, key: K, make: () => A): A {
  if (!known.has(key)) known.set(key, make());
  return known.get(key) as A;
}

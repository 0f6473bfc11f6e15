/**
 * Replaces a method on one WebGPU object. The object stays the native one, so it passes every other API's checks, and
 * the method is not enumerable, so it prints as before.
 */
type Method = (...args: never[]) => unknown;
type MethodOf<T, K extends keyof T> = Extract<T[K], Method>;

/** The method as it is before any override. One on the prototype is looked up at each call, as it would have been. */
export function nativeOf<T extends object, K extends keyof T>(target: T, name: K): MethodOf<T, K> {
  const holder = Object.hasOwn(target, name) ? { [name]: target[name] } : (Object.getPrototypeOf(target) as object);
  const call = (...args: never[]): unknown => Reflect.apply((holder as T)[name] as Method, target, args);
  return call as MethodOf<T, K>;
}

export function override<T extends object, K extends keyof T>(
  target: T,
  name: K,
  replace: (native: MethodOf<T, K>) => (...args: Parameters<MethodOf<T, K>>) => ReturnType<MethodOf<T, K>>,
): void {
  if (typeof target[name] !== 'function') return;
  Object.defineProperty(target, name, { value: replace(nativeOf(target, name)), writable: true, configurable: true });
}

/** Calls `see` after each call that did not throw. */
export function observe<T extends object, K extends keyof T>(
  target: T,
  name: K,
  see: (result: ReturnType<MethodOf<T, K>>, ...args: Parameters<MethodOf<T, K>>) => unknown,
): void {
  override(target, name, (native) => (...args) => {
    const result = native(...args) as ReturnType<MethodOf<T, K>>;
    see(result, ...args);
    return result;
  });
}

/** WebGPU takes any iterable for a list. One that can be read only once is copied, since it is read here too. */
export const rereadable = <A>(value: A): A =>
  typeof value === 'object' && value !== null && 'next' in value
    ? ([...(value as unknown as Iterable<unknown>)] as A)
    : value;

/** The bytes that `writeBuffer` and `setImmediates` take: their offset and size count a typed array's elements. */
export function bytesOf(data: AllowSharedBufferSource, offset = 0, size?: number): Uint8Array {
  const unit = 'BYTES_PER_ELEMENT' in data ? Number(data.BYTES_PER_ELEMENT) : 1;
  const all = ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data);
  return all.subarray(offset * unit, size === undefined ? undefined : (offset + size) * unit);
}

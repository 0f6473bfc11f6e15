/** Reads the keys of a GGUF file that share a prefix. A key that nothing read may change the output, so it is refused by name. */
import { FormatError, type MetadataValue, type TensorFile } from 'isokernel/formats';

export interface Section {
  /** A key's value, which must have the fallback's type. */
  get<A extends MetadataValue>(key: string, fallback: A): A;
  /** A number above 0. */
  positive(key: string, fallback?: number): number;
  /** A whole number above 0. */
  count(key: string, fallback?: number): number;
  refuse(key: string, wanted: string): never;
  /** Refuses each key that was not read, unless it is `harmless` or has the `plain` value that does nothing. */
  refuseRest(harmless: RegExp, plain?: Readonly<Record<string, MetadataValue>>): void;
}

export function sectionOf({ metadata }: TensorFile, prefix: string): Section {
  const read = new Set<string>();
  const valueOf = (key: string): MetadataValue | undefined => (read.add(key), metadata.get(`${prefix}.${key}`));
  const shown = (key: string): string => String(valueOf(key) ?? 'missing').slice(0, 80);
  function refuse(key: string, wanted: string): never {
    throw new FormatError(`The model's ${prefix}.${key} is ${shown(key)}, and must be ${wanted}.`);
  }
  function positive(key: string, fallback?: number): number {
    const value = valueOf(key) ?? fallback;
    return typeof value === 'number' && value > 0 && value < Infinity ? value : refuse(key, 'a number above 0');
  }
  return {
    refuse,
    positive,
    count: (key, fallback) => (positive(key, fallback) % 1 === 0 ? positive(key, fallback) : refuse(key, 'whole')),
    get<A extends MetadataValue>(key: string, fallback: A): A {
      const value = valueOf(key) ?? fallback;
      return typeof value === typeof fallback
        ? (value as A)
        : refuse(key, Array.isArray(fallback) ? 'a list' : `a ${typeof fallback}`);
    },
    refuseRest(harmless, plain = {}) {
      for (const [name, value] of metadata) {
        const key = name.slice(prefix.length + 1);
        if (name.startsWith(`${prefix}.`) && !read.has(key) && !harmless.test(key) && value !== plain[key])
          throw new FormatError(`The model sets ${name} to ${shown(key)}, which this does not run.`);
      }
    },
  };
}

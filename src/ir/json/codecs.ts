/**
 * io-ts combinators that take the type to decode, and ask for a codec of exactly each field's type. So a field or a
 * member of a union that the IR gains does not compile until its JSON is described.
 */
import * as t from 'io-ts';

export type Codec<A> = t.Type<A, unknown>;
export type Json = Record<string, unknown>;

/** The fields that exist at run time: one that starts with `_` is only for the compiler. */
type Stored<A> = Exclude<keyof A, `_${string}`>;
type OptionalKeys<A> = { [K in Stored<A>]: object extends Pick<A, K> ? K : never }[Stored<A>];
type Needed<A> = { readonly [K in Exclude<Stored<A>, OptionalKeys<A>>]: Codec<A[K]> };
type Optional<A> = { readonly [K in OptionalKeys<A>]: Codec<Exclude<A[K], undefined>> };

export const isObject = (input: unknown): input is Json => t.UnknownRecord.is(input);

export const keysOf = <K extends string>(table: Readonly<Record<K, unknown>>, name?: string): Codec<K> =>
  t.keyof(table, name);

export const named = <const K extends string[]>(...names: K): Codec<K[number]> =>
  keysOf(Object.fromEntries(names.map((name) => [name, null])) as Record<K[number], null>);

export const list = <A>(item: Codec<A>, name?: string): Codec<readonly A[]> => t.array(item, name) as t.Mixed;

/** Unlike `t.exact`, it reads through getters, writes its fields in one order, and stops at the first fault. */
export function record<A>(name: string, required: Needed<A>, optional: Optional<A>): Codec<A> {
  const fields = Object.entries<t.Mixed>({ ...required, ...optional });
  return new t.Type<Json, Json>(
    name,
    isObject,
    (input, context) => {
      if (!isObject(input)) return t.failure(input, context);
      const decoded: Json = {};
      for (const [key, codec] of fields) {
        if (input[key] === undefined && key in optional) continue;
        const field = codec.validate(input[key], t.appendContext(context, key, codec, input[key]));
        if (field._tag === 'Left') return field;
        decoded[key] = field.right;
      }
      return t.success(decoded);
    },
    (value) =>
      Object.fromEntries(
        fields.flatMap(([key, codec]) => (value[key] === undefined ? [] : [[key, codec.encode(value[key])]])),
      ),
  ) as t.Mixed;
}

/** The codec that `pick` chooses, so that a fault is reported against that one alone. */
export const choice = <A>(name: string, pick: (input: unknown) => t.Mixed | undefined): Codec<A> =>
  new t.Type<A, unknown>(
    name,
    (input): input is A => pick(input) !== undefined,
    (input, context) => pick(input)?.validate(input, context) ?? t.failure(input, context),
    (value) => pick(value)?.encode(value) ?? value,
  );

/** The member of a union whose tag may be `K`, without that tag and its location. */
type Member<A, T extends keyof A, K> = A extends unknown ? (K extends A[T] ? Omit<A, T | 'at'> : never) : never;

/** A union, from the required and the optional fields of each member. Any member may have the `common` ones too. */
export function tagged<A, T extends keyof A & string>(
  name: string,
  tag: T,
  members: { readonly [K in A[T] & string]: readonly [Needed<Member<A, T, K>>, Optional<Member<A, T, K>>] },
  common: t.Props = {},
): Codec<A> {
  const codecs = new Map<unknown, t.Mixed>(
    Object.entries<readonly [object, object]>(members).map(([key, [required, optional]]) => [
      key,
      record<object>(name, { [tag]: t.string, ...required }, { ...optional, ...common }),
    ]),
  );
  const unknownTag = record<object>(name, { [tag]: keysOf(members, `a known ${tag} of ${name}`) }, {});
  return choice(name, (input) => (isObject(input) ? (codecs.get(input[tag]) ?? unknownTag) : undefined));
}

/**
 * The case file: its io-ts codec, and its cases with the file's own fields as their defaults. Buffers, outputs and
 * expected values can only be judged against the shader's types, so they leave here undecoded, with their paths.
 */
import * as t from 'io-ts';
import { acceptableKinds } from '../../interpreters/cpu/accept.js';
import type { Choice } from '../../src/family/space.js';
import { isRecord, type JsonFile } from '../../src/formats/json.js';
import type { Acceptance } from '../../src/ir/finding.js';
import { Field, noSuch, type Placed } from './field.js';
import type { Files } from './files.js';

/** A codec that fails as a whole, so that a union gives one message and not one for each member. */
const named = <A>(name: string, { is }: { readonly is: (value: unknown) => value is A }): t.Type<A> =>
  new t.Type<A>(name, is, (value, context) => (is(value) ? t.success(value) : t.failure(value, context)), t.identity);

/** An object with no keys but these. */
function closed<P extends t.Props>(props: P): t.Type<t.TypeOf<t.PartialC<P>>, unknown> {
  const codec = t.partial(props, 'an object');
  const validate: typeof codec.validate = (value, context) => {
    const stray = isRecord(value) ? Object.keys(value).find((key) => !Object.hasOwn(props, key)) : undefined;
    return stray === undefined
      ? codec.validate(value, context)
      : t.failure(value, t.appendContext(context, stray, t.unknown, value), noSuch('field', stray, Object.keys(props)));
  };
  return new t.Type(codec.name, codec.is, validate, t.identity);
}

const text = named('a string', t.string);
const byName = <C extends t.Mixed>(codec: C): t.RecordC<t.StringC, C> => t.record(t.string, codec, 'an object');
const choice = t.union([t.string, t.number, t.boolean]);
const count = t.union([t.number, t.string]);
/** The values of a codec that also pass a test. */
const where = <A>(name: string, { is }: t.Type<A>, holds: (value: A) => boolean): t.Type<A> =>
  named(name, { is: (value): value is A => is(value) && holds(value) });
const amount = where('a number, 0 or more', t.number, (value) => value >= 0);

const caseFields = {
  name: text,
  description: text,
  entry: text,
  workgroups: named(
    'one to three counts, each a number or a formula',
    t.union([count, t.refinement(t.array(count), ({ length }) => length >= 1 && length <= 3)]),
  ),
  constants: byName(named('a number or a boolean', t.union([t.number, t.boolean]))),
  defines: byName(named('a string, a number or a boolean', choice)),
  include: named('a folder or a list of folders', t.union([t.string, t.array(t.string)])),
  sweep: byName(where('a list of one or more values', t.array(choice), ({ length }) => length > 0)),
  buffers: byName(t.unknown),
  outputs: named(
    'a list of buffer names, or an object of ranges by name',
    t.union([t.array(t.string), t.UnknownRecord]),
  ),
  expect: named('an object of values by buffer name, or the path of a module', t.union([t.string, t.UnknownRecord])),
  tolerance: closed({ absolute: amount, relative: amount }),
  ulps: byName(amount),
  accept: t.array(
    closed({
      kind: text,
      line: where('a line, from 1', t.number, (line) => Number.isInteger(line) && line >= 1),
      file: text,
      description: text,
    }),
    'a list of findings, as { "kind": "race", "line": 7 }',
  ),
  nonFinite: named('true, or lists of "nan", "inf" and "-inf" by buffer name', t.union([t.boolean, t.UnknownRecord])),
  waitsOnWorkgroups: named('true or false', t.boolean),
};

const oneCase = closed(caseFields);
const caseFile = closed({
  version: named('1, the only version that this isokernel reads', t.literal(1)),
  $schema: text,
  ...caseFields,
  cases: t.array(oneCase, 'a list of cases'),
});

type Fields = t.TypeOf<typeof oneCase>;
export type ByName<A = unknown> = ReadonlyMap<string, Placed<A>>;

/** One case, with the file's own fields as its defaults. */
export type Case = Readonly<ReturnType<typeof merge>>;

const acceptancesIn = ({ value: { accept = [] }, field }: Placed<Fields>): Acceptance[] =>
  accept.map(({ kind, line, file }, index) => {
    const entry = field.at('accept').at(index);
    const known = acceptableKinds.find((each) => each === kind);
    return {
      kind: known ?? entry.at('kind').expected(`one of ${acceptableKinds.join(', ')}`, kind),
      line: line ?? entry.at('line').expected('a line, from 1', line),
      ...(file === undefined ? {} : { file }),
    };
  });

/** Later layers win, name by name. */
function merge(name: string | undefined, layers: readonly Placed<Fields>[], files: Files) {
  const own = (layers.at(-1) as Placed<Fields>).field;
  const last = <K extends keyof Fields>(key: K): Placed<Fields[K]> => {
    const layer = layers.findLast(({ value }) => value[key] !== undefined);
    return { value: layer?.value[key], field: (layer?.field ?? own).at(key) };
  };
  const entries = <A>(key: keyof Fields, pick: (fields: Fields) => Record<string, A> | undefined): ByName<A> => {
    const merged = new Map<string, Placed<A>>();
    for (const { value, field } of layers)
      for (const [entry, inner] of Object.entries(pick(value) ?? {}))
        merged.set(entry, { value: inner, field: field.at(key).at(entry) });
    return merged;
  };
  const expect = last('expect');
  const isModule = typeof expect.value === 'string';
  return {
    /** Absent if the file has one case, and does not name it. */
    name,
    files,
    field: own,
    entry: last('entry').value,
    workgroups: last('workgroups'),
    constants: entries('constants', (fields) => fields.constants),
    defines: entries('defines', (fields) => fields.defines),
    include: layers.toReversed().flatMap(({ value }) => [value.include ?? []].flat()),
    sweep: entries<readonly Choice[]>('sweep', (fields) => fields.sweep),
    buffers: entries('buffers', (fields) => fields.buffers),
    /** Ranges, or `true` for the whole buffer. */
    outputs: entries<unknown>('outputs', ({ outputs }) =>
      Array.isArray(outputs) ? Object.fromEntries(outputs.map((output) => [output, true])) : outputs,
    ),
    expect: entries('expect', (fields) => (isModule || typeof fields.expect === 'string' ? undefined : fields.expect)),
    specification: isModule ? (expect as Placed<string>) : undefined,
    tolerance: last('tolerance').value ?? {},
    ulps: entries('ulps', (fields) => fields.ulps),
    /** The file's and the case's own. */
    accept: layers.flatMap(acceptancesIn),
    nonFinite: last('nonFinite'),
    waitsOnWorkgroups: last('waitsOnWorkgroups').value ?? false,
  };
}

/** What stands in when no case file is given. It has no grid, so it can be emitted but not run. */
export const noCase = (shader: string, files: Files): Case =>
  merge(undefined, [{ value: {}, field: new Field({ name: shader, value: {} }) }], files);

export function decodeCases(file: JsonFile, files: Files): Case[] {
  const [root, json] = [new Field(file), file.value];
  // A later version's new fields would otherwise be reported as misspellings.
  const decoded = caseFile.decode(isRecord(json) && (json['version'] ?? 1) !== 1 ? { version: json['version'] } : json);
  if (decoded._tag === 'Left') {
    const { context, value, message } = decoded.left[0] as t.ValidationError;
    const field = context.reduce(
      (outer, { key }, depth) =>
        depth === 0 ? outer : outer.at(Array.isArray(context[depth - 1]?.actual) ? Number(key) : key),
      root,
    );
    return message === undefined ? field.expected(context.at(-1)?.type.name ?? '', value) : field.refuse(message);
  }
  const { cases, ...shared } = decoded.right;
  const defaults = { value: shared, field: root };
  if (cases === undefined) return [merge(shared.name, [defaults], files)];
  if (cases.length === 0) root.at('cases').expected('one or more cases', cases);
  return cases.map((value, index) =>
    merge(value.name ?? `case ${index + 1}`, [defaults, { value, field: root.at('cases').at(index) }], files),
  );
}

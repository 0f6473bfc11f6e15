/**
 * A kernel as versioned JSON. Decoding keeps the known fields alone and ends with the checker, so what it gives
 * is safe to hand to any back end. Numbers that JSON lacks are strings: "NaN", "-Infinity", "-0", and "7n" for a u64.
 */
import * as t from 'io-ts';
import { numericTypes } from '../types/inspect.js';
import { check } from './check/index.js';
import { atomicArity, builtinTypes, subgroupSignatures } from './effects.js';
import { showFinding } from './finding.js';
import type { Kernel } from './kernel.js';
import { signatures } from './operators.js';
import type { Statement } from './statement.js';
import { textureFormats } from './texture.js';

const format = 'isokernel/kernel';
const version = 1;
/** Of JSON objects and arrays. It is above what the checker accepts, and far below what overflows the stack. */
const deepest = 400;

type Fields = Readonly<Record<string, t.Mixed>>;
type Json = Record<string, unknown>;

const isObject = (input: unknown): input is Json => t.UnknownRecord.is(input);
const named = (...names: string[]): t.Mixed => keysOf(Object.fromEntries(names.map((name) => [name, null])));
const keysOf = (table: object, name?: string): t.Mixed => t.keyof(table as Json, name);

/** Unlike `t.exact`, it reads through getters, writes its fields in one order, and stops at the first fault. */
function record(name: string, required: Fields, optional: Fields = {}): t.Mixed {
  const fields = Object.entries({ ...required, ...optional });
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
  );
}

/** The codec that `pick` chooses, so that a fault is reported against that one alone. */
const choice = (name: string, pick: (input: unknown) => t.Mixed | undefined): t.Mixed =>
  new t.Type<unknown, unknown>(
    name,
    (input): input is unknown => pick(input) !== undefined,
    (input, context) => pick(input)?.validate(input, context) ?? t.failure(input, context),
    (value) => pick(value)?.encode(value) ?? value,
  );

function tagged(name: string, tag: string, members: Readonly<Record<string, readonly [Fields, Fields?]>>): t.Mixed {
  const codecs = new Map<unknown, t.Mixed>(
    Object.entries(members).map(([key, [required, optional]]) => [
      key,
      record(name, { [tag]: t.string, ...required }, { ...optional, ...(name === 'type' ? {} : { at }) }),
    ]),
  );
  const unknownTag = record(name, { [tag]: keysOf(members, `a known ${tag} of ${name}`) });
  return choice(name, (input) => (isObject(input) ? (codecs.get(input[tag]) ?? unknownTag) : undefined));
}

const whole = new t.Type<number>(
  'a whole number',
  t.number.is,
  (input, context) =>
    typeof input === 'number' && input >>> 0 === input ? t.success(input >>> 0) : t.failure(input, context),
  t.identity,
);

const scalar = new t.Type<number | bigint, number | string>(
  'a number',
  (input): input is number | bigint => typeof input === 'number' || typeof input === 'bigint',
  (input, context) => {
    if (typeof input === 'number') return t.success(input);
    if (typeof input === 'string' && /^\d{1,20}n$/.test(input)) return t.success(BigInt(input.slice(0, -1)));
    return typeof input === 'string' && /^(NaN|-?Infinity|-0)$/.test(input)
      ? t.success(Number(input))
      : t.failure(input, context);
  },
  (value) =>
    typeof value === 'bigint'
      ? `${value}n`
      : Object.is(value, -0)
        ? '-0'
        : Number.isFinite(value)
          ? value
          : String(value),
);

const at = record('location', { file: t.string, line: whole, column: whole });
const [id, ids, label, yes] = [whole, t.array(whole), t.string, t.literal(true)];

const spelt = [...numericTypes(), 'atomic<u32>', 'atomic<i32>', 'atomic<f32>'];
const spelling = keysOf(Object.fromEntries(spelt.map((name) => [name, null])), 'a type');
const type: t.Mixed = choice('type', (input) => (isObject(input) ? composite : spelling));
const composite = tagged('type', 'kind', {
  array: [{ element: type }, { length: whole, stride: whole }],
  struct: [{ fields: t.array(record('field', { name: t.string, type }, { align: whole, size: whole })) }, { label }],
  fragment: [{ use: named('left', 'right', 'result'), element: named('f32', 'f16'), rows: whole, columns: whole }],
});

const [memberStep, indexStep] = [record('step', { member: whole }), record('step', { index: id })];
const step = choice('step', (input) => (isObject(input) && 'member' in input ? memberStep : indexStep));
const place = record('place', { root: id, path: t.array(step) });
const body = t.array(
  choice('statement', () => statement),
  'statements',
);
const address = { place, stride: id, order: named('row-major', 'column-major') };
const value = (required: Fields, optional: Fields = {}): [Fields, Fields] => [
  { id, type, ...required },
  { ...optional, label },
];

const statement: t.Mixed = tagged('statement', 'kind', {
  constant: value({ value: scalar }),
  builtin: value({ name: keysOf(builtinTypes, 'a builtin') }),
  apply: value({ op: keysOf(signatures, 'an operator'), args: ids }),
  member: value({ of: id, index: whole }),
  length: value({ place }),
  load: value({ place }, { view: named('u8', 'u16', 'wide') }),
  store: [{ place, value: id }, { view: named('wide') }],
  variable: value({}, { initial: id }),
  atomic: value({ op: keysOf(atomicArity, 'an atomic operator'), place, args: ids }, { weak: yes }),
  subgroup: value({ op: keysOf(subgroupSignatures, 'a subgroup operator'), args: ids }),
  barrier: [{ scope: named('workgroup', 'storage', 'texture', 'subgroup') }],
  uniformLoad: value({ place }),
  if: [{ condition: id, then: body, otherwise: body }],
  switch: [{ selector: id, cases: t.array(record('case', { values: t.array(t.number), body })), otherwise: body }],
  loop: [{ body, continuing: body }, { breakIf: id }],
  for: value({ from: id, to: id, step: id, body }),
  block: [{ body }],
  break: [{}],
  continue: [{}],
  return: [{}, { value: id }],
  call: [
    { callee: id, args: ids },
    { id, type, label },
  ],
  textureSize: value({ texture: id }),
  textureLoad: value({ texture: id, coordinates: id }),
  textureSample: value({ texture: id, sampler: id, coordinates: id }),
  textureStore: [{ texture: id, coordinates: id, value: id }],
  fragmentLoad: value(address),
  fragmentStore: [{ ...address, value: id }],
  fragmentMultiply: value({ left: id, right: id, addend: id }),
  tileProduct: value(
    {
      shape: record('shape', { rows: whole, columns: whole, depth: whole }),
      left: choice('factor', (input) => (isObject(input) ? place : id)),
      right: place,
      transposed: record('transposed', { left: t.boolean, right: t.boolean }),
    },
    { addend: id, overlap: yes },
  ),
  tileWait: value({ sums: id }),
  copyAsync: [
    { to: place, from: place, count: whole },
    { valid: id, cache: named('all', 'global') },
  ],
  commitCopies: [{}],
  waitCopies: [{ pending: whole }],
  print: [{ parts: t.array(t.string), args: ids }],
  assert: [{ condition: id, message: t.string }],
} satisfies Record<Statement['kind'], [Fields, Fields?]>);

const slot = { id, name: t.string, group: whole, binding: whole };
const access = named('read', 'write', 'read-write');
const buffer: [Fields, Fields] = [
  { ...slot, type, access },
  { count: whole, label },
];
const global = tagged('global', 'space', {
  storage: buffer,
  uniform: buffer,
  texture: [
    { ...slot, texel: named('f32', 'i32', 'u32'), access },
    { format: keysOf(textureFormats, 'a format'), label },
  ],
  sampler: [slot, { label }],
  workgroup: value({}, { uninitialized: yes }),
  private: value({}, { uninitialized: yes }),
  constant: value({ values: t.array(scalar) }),
});

const parameters = t.array(record('parameter', { id, type }, { label, at }));
const kernel = record(
  'kernel',
  {
    name: t.string,
    workgroup: t.tuple([whole, whole, whole]),
    globals: t.array(global),
    functions: t.array(record('function', { id, parameters, body }, { result: type, label, at })),
    body,
  },
  {
    hints: record('hints', {}, { maxRegisters: whole, minWorkgroups: whole }),
    unchecked: yes,
    waitsOnWorkgroups: yes,
    slips: t.array(record('slip', { message: t.string }, { at })),
    at,
  },
);

function isTooDeep(input: unknown): boolean {
  let level = new Set([input]);
  for (let depth = 0; depth < deepest && level.size > 0; depth++) {
    const next = new Set<unknown>();
    for (const item of level)
      for (const child of Object.values(item as object))
        if (typeof child === 'object' && child !== null) next.add(child);
    level = next;
  }
  return level.size > 0;
}

function headerFault(input: unknown): string | undefined {
  if (!isObject(input) || input['format'] !== format) return `This is not a kernel: its format is not "${format}"`;
  const found = input['version'];
  if (typeof found === 'number' && found > version)
    return `This kernel has format version ${found}, and this isokernel reads version ${version}: upgrade isokernel`;
  if (found !== version) return `A kernel's version must be ${version}`;
  return isTooDeep(input) ? `This kernel's JSON nests more than ${deepest} deep` : undefined;
}

/** A kernel to and from a value that `JSON.stringify` keeps whole. Decoding refuses whatever the checker does. */
export const kernelCodec: t.Type<Kernel, Record<string, unknown>> = new t.Type(
  'Kernel',
  (input): input is Kernel =>
    isObject(input) && ['globals', 'functions', 'body'].every((key) => Array.isArray(input[key])),
  (input, context) => {
    const fault = headerFault(input);
    if (fault !== undefined) return t.failure(input, context, fault);
    const decoded = kernel.validate(input, context) as t.Validation<Kernel>;
    const findings = decoded._tag === 'Right' ? check(decoded.right) : [];
    return findings.length === 0
      ? decoded
      : t.failures(findings.map((finding) => ({ value: input, context, message: showFinding(finding) })));
  },
  (value) => ({ format, version, ...(kernel.encode(value) as Json) }),
);

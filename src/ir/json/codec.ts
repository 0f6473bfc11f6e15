/**
 * A kernel as versioned JSON. Decoding keeps the known fields alone and ends with the checker, so what it gives
 * is safe to hand to any back end. Numbers that JSON lacks are strings: "NaN", "-Infinity", "-0", and "7n" for a u64.
 */
import * as t from 'io-ts';
import { numericTypes } from '../../types/inspect.js';
import { floatTypes } from '../../types/scalars.js';
import type { Field, Scalar, Type } from '../../types/type.js';
import { check } from '../check/index.js';
import { choice, type Codec, isObject, type Json, keysOf, list, named, record, tagged } from './codecs.js';
import { atomicArity, builtinTypes } from '../operations/effects.js';
import { subgroupSignatures } from '../operations/subgroup-operators.js';
import { showFinding } from '../finding.js';
import type { FunctionDefinition, Global, Hints, Kernel, Parameter } from '../kernel.js';
import { signatures } from '../operations/operators.js';
import type * as IR from '../statement.js';
import { storageFormats } from '../operations/texture.js';

const format = 'isokernel/kernel';
/** Version 2 is the same with only plain 2D textures, and version 1 also lacks `carried`, `results` and `weak`. */
const version = 3;
/** Of JSON objects and arrays. It is above what the checker accepts, and far below what overflows the stack. */
const deepest = 400;

const whole = new t.Type<number, unknown>(
  'a whole number',
  t.number.is,
  (input, context) =>
    typeof input === 'number' && input >>> 0 === input ? t.success(input >>> 0) : t.failure(input, context),
  t.identity,
);

const scalar = new t.Type<number | bigint, unknown>(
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

const at = record<IR.SourceLocation>('location', { file: t.string, line: whole, column: whole }, {});
const [id, ids, label, yes] = [whole, list(whole), t.string, t.literal(true)];

const spelt = [...numericTypes(), 'atomic<u32>', 'atomic<i32>', 'atomic<f32>'];
const spelling = keysOf(Object.fromEntries(spelt.map((name) => [name, null])), 'a type');
const type: Codec<Type> = choice('type', (input) => (isObject(input) ? composite : spelling));
const field = record<Field>('field', { name: t.string, type }, { align: whole, size: whole });
const composite = tagged<Exclude<Type, string>, 'kind'>('type', 'kind', {
  array: [{ element: type }, { length: whole, stride: whole }],
  struct: [{ fields: list(field) }, { label }],
  fragment: [{ use: named('left', 'right', 'result'), element: named(...floatTypes), rows: whole, columns: whole }, {}],
});

const memberStep = record<{ member: number }>('step', { member: whole }, {});
const indexStep = record<{ index: number }>('step', { index: id }, {});
const step = choice<IR.Step>('step', (input) => (isObject(input) && 'member' in input ? memberStep : indexStep));
const place = record<IR.Place>('place', { root: id, path: list(step) }, {});
const body = list(
  choice<IR.Statement>('statement', () => statement),
  'statements',
);
const address = { place, stride: id, order: named('row-major', 'column-major') };
const sides = record<IR.MatrixPiece['sides']>('sides', { rows: whole, columns: whole }, {});
const piece = { place, extents: ids, strides: ids, corner: ids, sides };
const value = <R, O>(required: R, optional: O) =>
  [
    { id, type, ...required },
    { ...optional, label },
  ] as const;

const result = record<IR.BranchResult>('result', { id, type, then: id, otherwise: id }, { label });
const carried = record<IR.Carried>('carried value', { id, type, initial: id, next: id, result: id }, { label });
const switchCase = record<IR.Switch['cases'][number]>('case', { values: list(t.number), body }, {});

const statement: Codec<IR.Statement> = tagged<IR.Statement, 'kind'>(
  'statement',
  'kind',
  {
    // The checker holds a constant to a scalar type, with a better message.
    constant: [{ id, type: type as Codec<Scalar>, value: scalar }, { label }],
    builtin: value({ name: keysOf(builtinTypes, 'a builtin') }, {}),
    apply: value({ op: keysOf(signatures, 'an operator'), args: ids }, {}),
    member: value({ of: id, index: whole }, {}),
    length: value({ place }, {}),
    load: value({ place }, { view: named('u8', 'u16', 'wide') }),
    store: [{ place, value: id }, { view: named('wide') }],
    variable: value({}, { initial: id }),
    atomic: value({ op: keysOf(atomicArity, 'an atomic operator'), place, args: ids }, { weak: yes }),
    subgroup: value({ op: keysOf(subgroupSignatures, 'a subgroup operator'), args: ids }, {}),
    barrier: [{ scope: named('workgroup', 'storage', 'texture', 'subgroup') }, {}],
    uniformLoad: value({ place }, {}),
    if: [{ condition: id, then: body, otherwise: body }, { results: list(result) }],
    switch: [{ selector: id, cases: list(switchCase), otherwise: body }, {}],
    loop: [{ body, continuing: body }, { breakIf: id }],
    for: value({ from: id, to: id, step: id, body }, { carried: list(carried) }),
    block: [{ body }, {}],
    break: [{}, {}],
    continue: [{}, {}],
    return: [{}, { value: id }],
    call: [
      { callee: id, args: ids },
      { id, type, label },
    ],
    textureSize: value({ texture: id }, { of: named('layers', 'levels', 'samples'), level: id }),
    textureLoad: value({ texture: id, coordinates: id }, { layer: id, level: id, sample: id }),
    textureSample: value(
      { texture: id, sampler: id, coordinates: id },
      { layer: id, level: id, gradients: ids, offset: list(t.number), reference: id, gather: whole },
    ),
    textureStore: [{ texture: id, coordinates: id, value: id }, { layer: id }],
    fragmentLoad: value(address, {}),
    fragmentStore: [{ ...address, value: id }, {}],
    fragmentMultiply: value({ left: id, right: id, addend: id }, {}),
    tileProduct: value(
      {
        shape: record<IR.TileProduct['shape']>('shape', { rows: whole, columns: whole, depth: whole }, {}),
        left: choice<IR.TileProduct['left']>('factor', (input) => (isObject(input) ? place : id)),
        right: place,
        transposed: record<IR.TileProduct['transposed']>('transposed', { left: t.boolean, right: t.boolean }, {}),
      },
      { addend: id, overlap: yes },
    ),
    tileWait: value({ sums: id }, {}),
    tileLoad: value({ ...piece, to: place }, { pitch: whole, turns: yes }),
    tileStore: [{ ...piece, values: id, width: whole }, {}],
    copyAsync: [
      { to: place, from: place, count: whole },
      { valid: id, cache: named('all', 'global') },
    ],
    commitCopies: [{}, {}],
    waitCopies: [{ pending: whole }, {}],
    print: [{ parts: list(t.string), args: ids }, {}],
    assert: [{ condition: id, message: t.string }, {}],
  },
  { at },
);

const slot = { id, name: t.string, group: whole, binding: whole };
const access = named('read', 'write', 'read-write');
const buffer = [
  { ...slot, type, access },
  { count: whole, immediate: yes, scratch: yes, label },
] as const;
const global = tagged<Global, 'space'>(
  'global',
  'space',
  {
    storage: buffer,
    uniform: buffer,
    texture: [
      { ...slot, texel: named('f32', 'i32', 'u32'), access },
      {
        format: keysOf(storageFormats, 'a format'),
        dimension: named('1d', '2d-array', 'cube', 'cube-array', '3d'),
        depth: yes,
        multisampled: yes,
        unwritten: yes,
        label,
      },
    ],
    sampler: [slot, { sampling: named('comparison', 'non-filtering'), label }],
    workgroup: value({}, { uninitialized: yes }),
    private: value({}, { uninitialized: yes }),
    constant: value({ values: list(scalar) }, {}),
  },
  { at },
);

const parameters = list(record<Parameter>('parameter', { id, type }, { label, at }));
const kernel = record<Kernel>(
  'kernel',
  {
    name: t.string,
    workgroup: t.tuple([whole, whole, whole]) as t.Mixed as Codec<Kernel['workgroup']>,
    globals: list(global),
    functions: list(record<FunctionDefinition>('function', { id, parameters, body }, { result: type, label, at })),
    body,
  },
  {
    hints: record<Hints>(
      'hints',
      {},
      { maxRegisters: whole, minWorkgroups: whole, cluster: whole, prefetch: t.boolean, early: list(t.string) },
    ),
    unchecked: yes,
    waitsOnWorkgroups: yes,
    slips: list(record<NonNullable<Kernel['slips']>[number]>('slip', { message: t.string }, { at, related: at })),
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
    return `This kernel has format version ${found}, and this isokernel reads up to version ${version}: upgrade isokernel`;
  if (found !== 1 && found !== 2 && found !== version) return `A kernel's version must be 1, 2 or ${version}`;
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
    const decoded = kernel.validate(input, context);
    const findings = decoded._tag === 'Right' ? check(decoded.right) : [];
    return findings.length === 0
      ? decoded
      : t.failures(findings.map((finding) => ({ value: input, context, message: showFinding(finding) })));
  },
  (value) => ({ format, version, ...(kernel.encode(value) as Json) }),
);

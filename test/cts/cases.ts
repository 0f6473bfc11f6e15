/** The WebGPU Conformance Test Suite's expected values, and kernels that compute many groups of them at once. */
import { readFileSync } from 'node:fs';
import {
  array,
  define,
  f32,
  globalId,
  input,
  kernel,
  make,
  output,
  switchOn,
  u32,
  unroll,
  variable,
  vec,
  when,
  workgroupId,
} from 'isokernel';
import type { Exp, Type } from 'isokernel';
import { resultType } from '../../src/ir/operations/operators.js';
import type { Operator } from '../../src/ir/operations/operators.js';
import { dimensionsOf, isMatrix, numericOf, withScalar } from '../../src/types/inspect.js';
import { scalarInfo } from '../../src/types/scalars.js';
import type { Numeric, Scalar } from '../../src/types/type.js';
import { dataPath, hasData } from '../support/data.js';

type Component = number | boolean;
export type Interval = readonly [low: Component, high: Component];
export type Case = readonly [inputs: (Component | Component[])[], alternatives: Interval[][]];

interface Line {
  readonly op: string;
  readonly variant: string;
  readonly types: Numeric[];
  readonly cases: Case[];
}

export interface Group extends Line {
  readonly operator: Operator;
  readonly result: Numeric;
}

const spellings: [RegExp, Operator][] = [
  [/conversion/, 'convert'],
  [/addition/, 'add'],
  [/subtraction/, 'sub'],
  [/multiplication/, 'mul'],
  [/division/, 'div'],
  [/remainder/, 'rem'],
  [/negation/, 'neg'],
  [/not_equals/, 'ne'],
  [/less_than/, 'lt'],
  [/less_equal/, 'le'],
  [/greater_than/, 'gt'],
  [/greater_equal/, 'ge'],
  [/equals/, 'eq'],
  [/frexp .*exp$/, 'frexpExp'],
  [/frexp/, 'frexpFract'],
  [/modf .*whole$/, 'modfWhole'],
  [/modf/, 'modfFract'],
  [/inversesqrt/, 'inverseSqrt'],
];

function groupOf(line: Line): Group {
  const name = line.op.split('/')[1]!;
  const operator = spellings.find(([pattern]) => pattern.test(`${name} ${line.variant}`))?.[1] ?? (name as Operator);
  const target = operator === 'convert' ? withScalar(line.types[0]!, name.split('_')[0] as Scalar) : undefined;
  return { ...line, operator, result: resultType(operator, line.types, target) as Numeric };
}

export const groups: Group[] = hasData
  ? readFileSync(dataPath('cts', 'cases.jsonl'), 'utf8')
      .trim()
      .split('\n')
      .map((line) => groupOf(JSON.parse(line)))
  : [];

const widthOf = (type: Numeric) => dimensionsOf(type).rows * dimensionsOf(type).columns;
const range = (count: number) => Array.from({ length: count }, (_, i) => i);

function valueFrom(type: Numeric, scalarAt: (index: number) => Exp): Exp {
  const { scalar, rows, columns } = dimensionsOf(type);
  if (rows === 1) return scalarAt(0);
  const part = (i: number) =>
    columns > 1 ? valueFrom(numericOf(scalar, rows), (k) => scalarAt(i * rows + k)) : scalarAt(i);
  return make(type as Type, ...range(columns > 1 ? columns : rows).map(part));
}

function scalarsIn(value: Exp): Exp[] {
  const { rows, columns } = dimensionsOf(value.type as Numeric);
  return rows === 1 ? [value] : range(columns > 1 ? columns : rows).flatMap((i) => scalarsIn(value.at(i)));
}

/** Goes through the public methods, so that those are under test too. */
function applied({ operator, result, types }: Group, [first, ...rest]: Exp[]): Exp {
  if (operator === 'convert') return first.to(dimensionsOf(result).scalar);
  const isProduct = operator === 'mul' && types.some(isMatrix) && types.every((type) => widthOf(type) > 1);
  return first[isProduct ? 'matmul' : operator === 'length' ? 'magnitude' : operator](...rest);
}

/** Every case has room for two 4 by 4 matrices, a word for each scalar, and for one as its result. */
const [operandWords, resultWords] = [32, 16];

const wordOf = (scalar: Scalar, value: Component) =>
  scalar === 'f16'
    ? scalarInfo.f16.toBits(+value)
    : scalar === 'f32'
      ? new Uint32Array(Float32Array.of(+value).buffer)[0]!
      : +value >>> 0;

const fromWord = (scalar: Scalar, word: Exp<'u32'>) =>
  scalar === 'f16' ? word.bitcast('vec2<f16>').x : scalar === 'f32' ? word.bitcast(f32) : word.to(scalar);

export const isFloat = ({ result }: Group) => dimensionsOf(result).scalar.startsWith('f');

/**
 * One kernel for several groups: workgroup row `y` computes the cases of group `y`. All share its loads and
 * stores, which are what a software GPU takes longest to compile.
 */
export function batchOf(members: readonly Group[]) {
  const columns = Math.ceil(Math.max(...members.map(({ cases }) => cases.length)) / 32);
  const placed = members.flatMap((group, row) =>
    group.cases.map((each, i) => ({ group, each, slot: row * columns * 32 + i })),
  );
  const slots = members.length * columns * 32;
  const operands = new Uint32Array(slots * operandWords);
  for (const { group, each, slot } of placed) {
    const words = group.types.flatMap((type, k) =>
      [each[0][k]!].flat().map((x) => wordOf(dimensionsOf(type).scalar, x)),
    );
    operands.set(words, slot * operandWords);
  }
  const bindings = { operands: input(array(u32)), floats: output(array(f32)), words: output(array(u32)) };
  const compute = kernel({ name: 'cts', workgroup: [32], bindings }, function* (buffers) {
    const slot = globalId.y.mul(columns * 32).add(globalId.x);
    const quads = yield* unroll(operandWords / 4, (i) =>
      define(buffers.operands.wide(slot.mul(operandWords).add(4 * i), 4)),
    );
    const floats = yield* unroll(resultWords / 4, () => variable(vec(4, f32)));
    const words = yield* variable(vec(4, u32));
    const arm = (group: Group) =>
      when(globalId.x.lt(group.cases.length), function* () {
        const scalars = quads.flatMap(scalarsIn);
        const values = group.types.map((type) => {
          const own = scalars.splice(0, widthOf(type));
          return valueFrom(type, (part) => fromWord(dimensionsOf(type).scalar, own[part]));
        });
        for (const [i, scalar] of scalarsIn(applied(group, values)).entries())
          yield* isFloat(group) ? floats[i >> 2]!.at(i & 3).store(scalar.to(f32)) : words.at(i).store(scalar.to(u32));
      });
    yield* switchOn(
      workgroupId.y,
      members.map((group, row) => [row, arm(group)]),
    );
    const start = slot.mul(resultWords);
    for (const [i, quad] of floats.entries()) yield* buffers.floats.wide(start.add(4 * i), 4).store(yield* quad.load());
    yield* buffers.words.wide(start, 4).store(yield* words.load());
  });

  /** Each case with its result, and the position of that in its buffer. */
  const resultsIn = (floats: Float32Array, words: Uint32Array) =>
    placed.map(({ group, each: [inputs, alternatives], slot }) => {
      const source = isFloat(group) ? floats : group.result.includes('i32') ? new Int32Array(words.buffer) : words;
      const start = slot * resultWords;
      const got = [...source.subarray(start, start + widthOf(group.result))];
      return { group, operands: inputs.flat().map(Number), alternatives, start, got };
    });
  return {
    compute,
    operands,
    length: slots * resultWords,
    workgroups: [columns, members.length, 1] as const,
    resultsIn,
  };
}

const batchSize = 37;

export const batches = range(Math.ceil(groups.length / batchSize)).map((i) =>
  groups.slice(i * batchSize, (i + 1) * batchSize),
);

export const accepts = (alternatives: Interval[][], got: readonly number[]) =>
  alternatives.some((intervals) =>
    intervals.every(([low, high], i) => Number(low) <= got[i]! && got[i]! <= Number(high)),
  );

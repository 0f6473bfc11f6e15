/** The WebGPU Conformance Test Suite's expected values, and kernels that compute many groups of them at once. */
import { readFileSync } from 'node:fs';
import { array, globalId, inout, input, kernel, make, when } from 'isokernel';
import type { Exp, Type } from 'isokernel';
import { resultType } from '../../src/ir/operators.js';
import type { Operator } from '../../src/ir/operators.js';
import { dimensionsOf, isMatrix, numericOf, withScalar } from '../../src/types/inspect.js';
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

/** Operands and results of each scalar type share a buffer. Booleans go as u32. */
export const pools = ['f32', 'f16', 'i32', 'u32'] as const;
export type Pool = (typeof pools)[number];

const poolOf = (type: Numeric) => dimensionsOf(type).scalar.replace('bool', 'u32') as Pool;
const widthOf = (type: Numeric) => dimensionsOf(type).rows * dimensionsOf(type).columns;
const range = (count: number) => Array.from({ length: count }, (_, i) => i);

function valueFrom(type: Numeric, scalarAt: (index: number) => Exp): Exp {
  const { scalar, rows, columns } = dimensionsOf(type);
  if (rows === 1) return scalarAt(0).to(scalar);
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

/** One kernel for several groups: invocation `i` computes case `i` of each. */
export function batchOf(members: readonly Group[]) {
  const inputs: Record<Pool, number[]> = { f32: [0, 0], f16: [0, 0], i32: [0], u32: [0] };
  const lengths: Record<Pool, number> = { f32: 2, f16: 2, i32: 1, u32: 1 };
  const placed = members.map((group) => {
    const starts = group.types.map((type, k) => {
      const values = group.cases.flatMap(([operands]) => operands[k]!).map(Number);
      return inputs[poolOf(type)].push(...values) - values.length;
    });
    const [pool, width] = [poolOf(group.result), widthOf(group.result)];
    const start = lengths[pool];
    lengths[pool] += width * group.cases.length;
    return { group, starts, pool, width, start };
  });
  const bindings = Object.fromEntries(
    pools.flatMap((pool) => [
      [`${pool}In`, input(array(pool))],
      [`${pool}Out`, inout(array(pool))],
    ]),
  );
  const compute = kernel({ name: 'cts', workgroup: [32], bindings }, function* (buffers) {
    const i = globalId.x;
    for (const { group, starts, pool, width, start } of placed) {
      const operands = group.types.map((type, k) =>
        valueFrom(type, (part) => buffers[`${poolOf(type)}In`].at(i.mul(widthOf(type)).add(starts[k]! + part))),
      );
      yield* when(i.lt(group.cases.length), function* () {
        for (const [part, scalar] of scalarsIn(applied(group, operands)).entries())
          yield* buffers[`${pool}Out`].at(i.mul(width).add(start + part)).store(scalar.to(pool));
      });
    }
  });
  return { compute, inputs, lengths, placed, invocations: Math.max(...members.map(({ cases }) => cases.length)) };
}

const batchSize = 37;

export const batches = range(Math.ceil(groups.length / batchSize)).map((i) =>
  groups.slice(i * batchSize, (i + 1) * batchSize),
);

export const accepts = (alternatives: Interval[][], got: readonly number[]) =>
  alternatives.some((intervals) =>
    intervals.every(([low, high], i) => Number(low) <= got[i]! && got[i]! <= Number(high)),
  );

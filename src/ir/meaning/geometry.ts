/** The operators that mix the components of vectors and matrices, by WGSL's formulas. Matrices go column by column. */
import { dimensionsOf, isVector } from '../../types/inspect.js';
import type { Numeric, Type } from '../../types/type.js';
import type { Operator } from '../operations/operators.js';
import { type Arithmetic, literal } from './arithmetic.js';
import type { Formula } from './packing.js';

/** Consecutive runs of `size` items. */
export const chunks = <A>(items: readonly A[], size: number): A[][] =>
  Array.from({ length: items.length / size }, (_, i) => items.slice(i * size, (i + 1) * size));

const heightOf = (type: Type | undefined): number => dimensionsOf(type as Numeric).rows;

const rowsOf = <V>(matrix: readonly V[], height: number): V[][] =>
  Array.from({ length: height }, (_, row) => matrix.filter((_, i) => i % height === row));

const difference = <V>(on: Arithmetic<V>, a: readonly V[], b: readonly V[]): V[] =>
  a.map((x, i) => on.do('sub', x, b[i] as V));

const scaled = <V>(on: Arithmetic<V>, factor: V, vector: readonly V[]): V[] =>
  vector.map((x) => on.do('mul', factor, x));

const lengthOf = <V>(on: Arithmetic<V>, vector: readonly V[]): V =>
  vector.length === 1 ? on.do('abs', vector[0] as V) : on.do('sqrt', on.dot(vector, vector));

function determinant<V>(on: Arithmetic<V>, [first = [], ...rest]: readonly (readonly V[])[]): V {
  if (rest.length === 0) return first[0] as V;
  const terms = first.map((x, row) => {
    const minor = rest.map((column) => column.filter((_, i) => i !== row));
    return on.do('mul', x, determinant(on, minor));
  });
  return terms.reduce((sum, term, i) => on.do(i % 2 === 0 ? 'add' : 'sub', sum, term));
}

/** A product in which neither side is a scalar, and one is a matrix. */
export const matrixProduct: Formula = (on, [left, right], [leftType, rightType]) => {
  const rows = isVector(leftType as Type) ? [left] : rowsOf(left, heightOf(leftType));
  return chunks(right, heightOf(rightType)).flatMap((column) => rows.map((row) => on.dot(row, column)));
};

export const geometry = {
  all: (on, [flags]) => [on.fold('and', flags)],
  any: (on, [flags]) => [on.fold('or', flags)],
  dot: (on, [a, b]) => [on.dot(a, b)],
  cross: <V>(on: Arithmetic<V>, [a, b]: readonly [readonly V[], readonly V[], readonly V[]]) => {
    const product = (i: number, j: number): V => on.do('mul', a[i % 3] as V, b[j % 3] as V);
    return a.map((_, i) => on.do('sub', product(i + 1, i + 2), product(i + 2, i + 1)));
  },
  length: (on, [vector]) => [lengthOf(on, vector)],
  distance: (on, [a, b]) => [lengthOf(on, difference(on, a, b))],
  normalize: (on, [vector]) => {
    const length = lengthOf(on, vector);
    return vector.map((x) => on.do('div', x, length));
  },
  faceForward: (on, [vector, incident, normal]) => {
    const facing = on.test('lt', on.dot(incident, normal), literal(0));
    return vector.map((x) => on.do('select', on.do('neg', x), x, facing));
  },
  reflect: (on, [incident, normal]) =>
    difference(on, incident, scaled(on, on.do('mul', literal(2), on.dot(normal, incident)), normal)),
  refract: <V>(on: Arithmetic<V>, [incident, normal, ratios]: readonly [readonly V[], readonly V[], readonly V[]]) => {
    const ratio = ratios[0] as V;
    const cosine = on.dot(normal, incident);
    const sineSquared = on.do('sub', literal(1), on.do('mul', cosine, cosine));
    const k = on.do('sub', literal(1), on.do('mul', on.do('mul', ratio, ratio), sineSquared));
    const along = on.do('add', on.do('mul', ratio, cosine), on.do('sqrt', k));
    const reflected = on.test('lt', k, literal(0));
    const bent = difference(on, scaled(on, ratio, incident), scaled(on, along, normal));
    return bent.map((x) => on.do('select', x, literal(0), reflected));
  },
  transpose: (_, [matrix], [type]) => rowsOf(matrix, heightOf(type)).flat(),
  determinant: (on, [matrix], [type]) => [determinant(on, chunks(matrix, heightOf(type)))],
} satisfies Partial<Record<Operator, Formula>>;

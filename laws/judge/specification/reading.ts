/** One run of a family's specification, whose outputs can be asked for one scalar at a time. */
import { type BufferDescription, typeOf } from '../../../src/family/buffers.js';
import type { Family } from '../../../src/family/family.js';
import type { Point } from '../../../src/family/space.js';
import type { Arithmetic, Real } from '../../../src/family/specification.js';
import { fitsScalar } from '../../../src/types/pack.js';
import { isFloat, scalarInfo } from '../../../src/types/scalars.js';
import type { Scalar } from '../../../src/types/type.js';
import { boundedArithmetic, type Policy, type Tally } from '../../bounds/arithmetic.js';
import { heldAt, type Interval, outside, pointAt, valueOf } from '../../bounds/interval.js';
import type { Bytes } from '../../cases/inputs.js';
import { valuesOf } from '../../cases/values.js';
import { expectedAt, suits } from '../../compare/expected.js';

export interface Question {
  readonly family: Family;
  readonly shape: Point;
  readonly inputs: Bytes;
  readonly seed: number;
  /** Changes the inputs once they are decoded, for values that their bytes cannot hold. */
  readonly alter?: (values: unknown) => unknown;
}

/** One scalar of an output. */
export interface Place {
  readonly name: string;
  readonly description: BufferDescription;
  readonly offset: number;
  readonly scalar: Scalar;
}

/** What a buffer of this scalar may hold for a specified value. */
export function storedAs(scalar: Scalar, expected: Real | bigint): Interval {
  const value = typeof expected === 'bigint' ? Number(expected) : valueOf(expected);
  if (isFloat(scalar))
    return Math.abs(value) === Infinity ? pointAt(value) : heldAt(scalarInfo[scalar], expected as Real);
  return fitsScalar(scalar, typeof expected === 'bigint' ? expected : value) ? pointAt(value) : outside;
}

export class Reading {
  readonly tally: Tally;
  private readonly math: Arithmetic;
  private outputs: Readonly<Record<string, unknown>> | undefined;

  constructor(
    private readonly question: Question,
    policy: Policy = {},
    adapt = (math: Arithmetic): Arithmetic => math,
  ) {
    const { math, tally } = boundedArithmetic(question.family.precision ?? 'f32', policy);
    this.math = adapt(math);
    this.tally = tally;
  }

  get expected(): Readonly<Record<string, unknown>> {
    if (this.outputs !== undefined) return this.outputs;
    const { family, shape, inputs, alter = (values) => values } = this.question;
    const given: unknown =
      family.specification === undefined
        ? {}
        : family.specification(this.math, alter(valuesOf(family.buffers(shape), inputs)) as never, shape);
    if (typeof given !== 'object' || given === null)
      throw new TypeError(
        'The specification must give an object of outputs. An arrow function needs parentheses around one.',
      );
    return (this.outputs = given as Record<string, unknown>);
  }

  /**
   * `undefined` if the place must stay untouched, and `null` if it may hold anything. Altered inputs or branches may
   * take a specification where it was not meant to go, so one that throws is taken to be outside its domain.
   */
  at({ name, description, offset, scalar }: Place): Real | bigint | undefined | null {
    try {
      const value = name in this.expected ? expectedAt(typeOf(description), this.expected[name], offset) : NaN;
      return value === undefined || value === null || suits(scalar, value) ? value : NaN;
    } catch {
      this.outputs ??= {};
      return NaN;
    }
  }
}

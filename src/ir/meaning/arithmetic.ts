/** What a back end gives to `scalarise`, and the shorthand in which the formulas are written over it. */
import { scalarInfo } from '../../types/scalars.js';
import type { Scalar } from '../../types/type.js';
import type { Operator } from '../operations/operators.js';
import type { Primitive, ScalarValue } from './primitives.js';

/** Makes scalars of the back end's own kind `V`: registers, numbers, ids. */
export interface ScalarBuilder<V> {
  /** The value is already rounded to its type. */
  constant(type: Scalar, value: ScalarValue): V;
  /** `type` is that of the first operand. */
  primitive(op: Primitive, type: Scalar, args: readonly V[], result: Scalar): V;
  /**
   * Asked first for each component of a componentwise operator, so that a back end can use an instruction
   * of its own (`extractBits`, `saturate`, `dot4I8Packed`). Undefined leaves it to the formula.
   */
  own?(op: Operator, type: Scalar, args: readonly V[], result: Scalar): V | undefined;
}

/** An operand. A literal takes the type of the arithmetic that it meets. */
type Operand<V> = V | Literal;

class Literal {
  constructor(readonly value: number) {}
}

export const literal = (value: number): Literal => new Literal(value);

/** The primitives over one scalar type. */
export class Arithmetic<V> {
  constructor(
    readonly builder: ScalarBuilder<V>,
    readonly type: Scalar,
  ) {}

  over(type: Scalar): Arithmetic<V> {
    return new Arithmetic(this.builder, type);
  }

  constant(value: number): V {
    return this.builder.constant(this.type, this.type === 'u64' ? BigInt(value) : scalarInfo[this.type].round(value));
  }

  giving(result: Scalar, op: Primitive, ...args: Operand<V>[]): V {
    const values = args.map((arg) => (arg instanceof Literal ? this.constant(arg.value) : arg));
    return this.builder.primitive(op, this.type, values, result);
  }

  do(op: Primitive, ...args: Operand<V>[]): V {
    return this.giving(this.type, op, ...args);
  }

  test(op: 'eq' | 'ne' | 'lt' | 'le', a: Operand<V>, b: Operand<V>): V {
    return this.giving('bool', op, a, b);
  }

  shift(op: 'shl' | 'shr', x: V, count: number): V {
    return count === 0 ? x : this.do(op, x, this.builder.constant('u32', count));
  }

  clamp(x: V, low: Operand<V>, high: Operand<V>): V {
    return this.do('min', this.do('max', x, low), high);
  }

  convert(x: V, to: Scalar): V {
    if (to === this.type) return x;
    if (to === 'bool') return this.test('ne', x, literal(0));
    if (this.type === 'bool') return this.over(to).do('select', literal(0), literal(1), x);
    return this.giving(to, 'convert', x);
  }

  bitcast(x: V, to: Scalar): V {
    return to === this.type ? x : this.giving(to, 'bitcast', x);
  }

  fold(op: Primitive, values: readonly V[]): V {
    return values.reduce((total, value) => this.do(op, total, value));
  }

  dot(a: readonly V[], b: readonly V[]): V {
    const term = (i: number): V => this.do('mul', a[i] as V, b[i] as V);
    return a.slice(1).reduce((sum, _, i) => this.do('add', sum, term(i + 1)), term(0));
  }
}

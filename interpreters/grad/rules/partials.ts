/**
 * The derivative of each scalar primitive by each operand, as a linear map of one number. Forward mode applies it to the
 * operand's tangent and reverse mode to the result's adjoint, so the two cannot disagree. All of it is computed in f32.
 */
import type { Emitter, Id, Operator, StatementOf } from '../../ir/index.js';

type Operand = Id | { readonly literal: number };

/** An operation's operands and result as they were, which reverse mode brings back only if a rule asks. */
export class Site {
  constructor(
    readonly emit: Emitter,
    private readonly statement: Pick<StatementOf<'apply'>, 'args' | 'id'>,
    private readonly primal: (id: Id) => Id,
  ) {}

  /** An operand, in its own type. */
  raw(index: number): Id {
    return this.primal(this.statement.args[index] as Id);
  }

  x(index = 0): Id {
    return this.emit.convert('f32', this.raw(index));
  }

  y(): Id {
    return this.emit.convert('f32', this.primal(this.statement.id));
  }

  op(op: Operator, ...args: Operand[]): Id {
    return this.emit.apply(
      op,
      ...args.map((arg) => (typeof arg === 'number' ? arg : this.emit.constant('f32', Math.fround(arg.literal)))),
    );
  }

  only(condition: Id, d: Id): Id {
    return this.op('select', zero, d, condition);
  }

  unless(condition: Id, d: Id): Id {
    return this.op('select', d, zero, condition);
  }

  /** Zero stays zero whatever it meets. That is why the side of a `select` that was not taken gives no NaN. */
  scale(d: Id, op: 'mul' | 'div', by: Id): Id {
    const isSafe = op === 'mul' && Number.isFinite(this.emit.constantOf(by));
    return isSafe ? this.op(op, d, by) : this.unless(this.op('eq', d, zero), this.op(op, d, by));
  }
}

const literal = (value: number): Operand => ({ literal: value });
const [zero, one] = [{ literal: 0 }, { literal: 1 }];

export type Rule = (on: Site, d: Id) => Id;

const same: Rule = (_, d) => d;
const negated: Rule = (on, d) => on.op('neg', d);
const times =
  (factor: (on: Site) => Id): Rule =>
  (on, d) =>
    on.scale(d, 'mul', factor(on));
const over =
  (divisor: (on: Site) => Id): Rule =>
  (on, d) =>
    on.scale(d, 'div', divisor(on));
const minus =
  (rule: Rule): Rule =>
  (on, d) =>
    on.op('neg', rule(on, d));

/** 1 - x², without cancellation near 1. */
const belowOne = (on: Site): Id => on.op('mul', on.op('sub', one, on.x()), on.op('add', one, on.x()));
const aboveOne = (on: Site, x: Id): Id => on.op('fma', x, x, one);

/** A tie goes to the first operand. */
const extreme = (wins: 'lt' | 'gt'): Rule[] => [
  (on, d) => on.unless(on.op(wins, on.raw(1), on.raw(0)), d),
  (on, d) => on.only(on.op(wins, on.raw(1), on.raw(0)), d),
];

/** a² + b² is `size * size * square`, and neither factor overflows or underflows where the sum would. */
function squaresOf(on: Site, a: Operand, b: Operand): Record<'size' | 'square', Id> {
  const size = on.op('max', on.op('abs', a), on.op('abs', b));
  const [p, q] = [on.op('div', a, size), on.op('div', b, size)];
  return { size, square: on.op('fma', p, p, on.op('mul', q, q)) };
}

/** One operand over the sum of both squares, and 0 at the origin. */
function turning(on: Site, side: number): Id {
  const { size, square } = squaresOf(on, on.x(0), on.x(1));
  const quotient = on.op('div', on.op('div', on.op('div', on.x(side), size), square), size);
  return on.unless(on.op('eq', size, zero), quotient);
}

/** sech² x, since 1 - tanh² x cancels. A `select` in place of `abs` keeps the higher derivatives right at 0. */
function tanhSlope(on: Site): Id {
  const decay = on.op('exp', on.op('select', on.x(), on.op('neg', on.x()), on.op('gt', on.x(), zero)));
  const secant = on.op('div', on.op('add', decay, decay), aboveOne(on, decay));
  return on.op('mul', secant, secant);
}

/** 1 / (1 + x²), in terms of 1 / x where x² might overflow. */
function atanSlope(on: Site): Id {
  const isLarge = on.op('gt', on.op('abs', on.x()), one);
  const small = on.op('select', on.x(), on.op('div', one, on.x()), isLarge);
  return on.op('div', on.op('select', one, on.op('mul', small, small), isLarge), aboveOne(on, small));
}

const arcsine = times((on) => on.op('inverseSqrt', belowOne(on)));
const product = [times((on) => on.x(1)), times((on) => on.x(0))];

const rules: Partial<Record<Operator, readonly Rule[]>> = {
  add: [same, same],
  sub: [same, negated],
  neg: [negated],
  convert: [same],
  quantizeToF16: [same],
  mul: product,
  fma: [...product, same],
  div: [
    over((on) => on.x(1)),
    // A divisor that overflowed, as in a sigmoid, has an infinite tangent and no effect.
    (on, d) => on.unless(on.op('eq', on.y(), zero), on.scale(d, 'mul', on.op('neg', on.op('div', on.y(), on.x(1))))),
  ],
  select: [(on, d) => on.unless(on.raw(2), d), (on, d) => on.only(on.raw(2), d)],
  abs: [(on, d) => on.op('select', on.only(on.op('gt', on.x(), zero), d), on.op('neg', d), on.op('lt', on.x(), zero))],
  min: extreme('lt'),
  max: extreme('gt'),
  sqrt: [over((on) => on.op('mul', on.y(), literal(2)))],
  inverseSqrt: [times((on) => on.op('div', on.op('mul', on.y(), literal(-0.5)), on.x()))],
  exp: [times((on) => on.y())],
  exp2: [times((on) => on.op('mul', on.y(), literal(Math.LN2)))],
  log: [over((on) => on.x())],
  log2: [over((on) => on.op('mul', on.x(), literal(Math.LN2)))],
  pow: [
    times((on) => {
      const lower = on.op('select', on.op('pow', on.x(0), on.op('sub', on.x(1), one)), one, on.op('eq', on.x(1), one));
      return on.unless(on.op('eq', on.x(1), zero), on.op('mul', on.x(1), lower));
    }),
    times((on) => on.unless(on.op('eq', on.x(0), zero), on.op('mul', on.y(), on.op('log', on.x(0))))),
  ],
  sin: [times((on) => on.op('cos', on.x()))],
  cos: [minus(times((on) => on.op('sin', on.x())))],
  tan: [times((on) => aboveOne(on, on.y()))],
  sinh: [times((on) => on.op('cosh', on.x()))],
  cosh: [times((on) => on.op('sinh', on.x()))],
  tanh: [times(tanhSlope)],
  asin: [arcsine],
  acos: [minus(arcsine)],
  atan: [times(atanSlope)],
  atan2: [times((on) => turning(on, 1)), minus(times((on) => turning(on, 0)))],
  asinh: [
    times((on) => {
      const { size, square } = squaresOf(on, on.x(), one);
      return on.op('div', on.op('inverseSqrt', square), size);
    }),
  ],
  acosh: [
    times((on) =>
      on.op('mul', on.op('inverseSqrt', on.op('sub', on.x(), one)), on.op('inverseSqrt', on.op('add', on.x(), one))),
    ),
  ],
  atanh: [over(belowOne)],
  ldexp: [(on, d) => on.op('ldexp', d, on.raw(1))],
  frexpFract: [(on, d) => on.op('ldexp', d, on.op('neg', on.op('frexpExp', on.raw(0))))],
};

/** The rule for each float operand of a primitive, or undefined if it has none. */
export const rulesOf = (op: Operator): readonly Rule[] | undefined => rules[op];

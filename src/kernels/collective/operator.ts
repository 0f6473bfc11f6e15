/** The associative operators that reductions and scans take, and the maps that are fused into their loads. */
import {
  array,
  type ArrayType,
  capture,
  type Captured,
  constantOf,
  type Exp,
  type Float,
  hashKernel,
  input,
  isFloat,
  kernel,
  make,
  output,
  sameType,
  type Scalar,
  type Type,
  u32,
  type Value,
} from '../../index.js';
import { refuse } from '../common/arguments.js';

/** An associative operator with an identity. It need not commute. */
export interface Monoid<T extends Type> {
  readonly identity: Value<T>;
  readonly combine: (earlier: Exp<T>, later: Exp<T>) => Exp<T>;
  /** Promises that the order of the operands does not matter, which saves some work. */
  readonly commutes?: boolean;
}

/** A monoid, or the name of one over scalars or vectors. `and`, `or` and `xor` are for integers. */
export type Operator<T extends Type> = 'add' | 'mul' | 'min' | 'max' | 'and' | 'or' | 'xor' | Monoid<T>;

/** A function of an element and its index. */
export type ElementMap<E extends Type, T extends Type> = (element: Exp<E>, index: Exp<'u32'>) => Exp<T>;

/** A monoid's identity as an expression. */
export const identityOf = <T extends Type>({ identity }: Monoid<T>, type: T): Exp<T> =>
  (typeof identity === 'object' ? identity : make(type as 'u32', identity as number)) as Exp<T>;

/** An operator and its map, ready for a kernel. */
export interface Fold extends Monoid<Type> {
  readonly element: Type;
  readonly type: Type;
  readonly key: string;
  /** The operator's name, if it was given by one, and whether there is a map: what picks a gradient's rule. */
  readonly operator: string | undefined;
  readonly isMapped: boolean;
  /** The fold of no elements. */
  empty(): Exp;
  lift(element: Exp, index: Exp<'u32'>): Exp;
  /** What tells its kernels from another fold's. */
  toJSON(): unknown;
}

function toJSON(this: Fold): unknown {
  return [this.element, this.type, this.commutes, this.key];
}

/** Equal for functions that build the same expression, so that a lambda written in a loop compiles once. */
export function keyOf(parameters: readonly Type[], build: (...values: Exp[]) => Exp, result: Type): string {
  const inputs = Object.fromEntries(parameters.map((type, i) => [`x${i}`, input(array(type))]));
  return hashKernel(
    kernel({ workgroup: [1], bindings: { ...inputs, y: output(array(result)) } }, ({ y, ...rest }) =>
      y.at(0).store(build(...Object.values<Exp<ArrayType>>(rest).map((x) => x.at(0)))),
    ),
  );
}

/** A user's function, called once and for all. `demand` says what it should be if it gives no `result`. */
export function expressionOf(
  parameters: readonly Type[],
  result: Type,
  given: unknown,
  demand: string,
  source?: (...args: never) => unknown,
): Captured {
  const captured = typeof given === 'function' ? capture(parameters, given as () => unknown, source) : undefined;
  return captured !== undefined && sameType(captured.type, result) ? captured : refuse(demand);
}

const integerRanges = {
  i32: [-(2 ** 31), 2 ** 31 - 1],
  u32: [0, 2 ** 32 - 1],
  u64: [0n, 2n ** 64n - 1n],
} as const satisfies Record<Exclude<Scalar, Float | 'bool'>, unknown>;

const isNumber = (type: Type): type is Exclude<Scalar, 'bool'> =>
  isFloat(type) || (typeof type === 'string' && type in integerRanges);

/** The scalar of a number or a vector of them. */
function scalarName(type: Type): Exclude<Scalar, 'bool'> | undefined {
  const scalar = typeof type === 'string' ? (type.replace(/^vec\d<(.*)>$/, '$1') as Type) : type;
  return isNumber(scalar) ? scalar : undefined;
}

function named(name: string, type: Type): Monoid<Type> {
  const scalar = scalarName(type);
  const [least, greatest] = isFloat(scalar) ? [-Infinity, Infinity] : integerRanges[scalar ?? 'u32'];
  const bitwise = least === -Infinity ? {} : { and: scalar === 'i32' ? -1 : greatest, or: 0, xor: 0 };
  const identities = new Map(Object.entries({ add: 0, mul: 1, min: greatest, max: least, ...bitwise }));
  const identity = identities.get(name);
  if (scalar === undefined || identity === undefined) {
    const choices = scalar === undefined ? '' : `${[...identities.keys()].join(', ')} or `;
    refuse(`the operator for these results is ${choices}{ identity, combine }; got ${name}`);
  }
  return { identity, combine: (a, b) => (a as Exp<'u32'>)[name as 'add'](b as Exp<'u32'>), commutes: true };
}

/** Whether converting each element would change what they fold to: by cutting off fractions or high bits, or by reordering them. */
function isLossy(from: Type, to: Type, operator: unknown): boolean {
  if (isFloat(to) || (from === 'u32' && to === 'u64')) return false;
  // Integers of one width wrap alike, whatever their sign.
  return (from !== 'i32' && from !== 'u32') || operator === 'min' || operator === 'max';
}

/**
 * Refuses an identity that cannot be one. It pads every tile, so one that changes when combined with itself would make
 * the result depend on the tiling. One that holds only for the data, as 0 does for the `max` of magnitudes, passes.
 */
function demandIdentity(identity: Exp, combine: Monoid<Type>['combine']): void {
  const { type } = identity;
  const differ = (a: Exp, b: Exp): boolean | undefined => {
    const [left, right] = [constantOf(a), constantOf(b)];
    return left && right && left.some((value, i) => String(value) !== String(right[i]));
  };
  const samples = scalarName(type) !== undefined ? [1, 2, 1000].map((value) => make(type as 'u32', value)) : [];
  const changed = samples.map((sample) => differ(combine(identity, sample), sample));
  const drifts = differ(combine(identity, identity), identity) === true && !changed.includes(false);
  const absorbs =
    samples.length > 0 && samples.every((sample) => differ(combine(identity, sample), identity) === false);
  if (drifts || absorbs)
    refuse(
      "the operator's identity must leave a value as it is, as 0 does for a sum and 1 for a product. It is no starting value: combine that with the result",
    );
}

/** With no `map`, a number is converted to the result's type, so f16 can be summed in f32. */
export function foldOf<E extends Type, T extends Type>(
  element: E,
  type: T,
  operator: Operator<T> = 'add',
  map?: ElementMap<E, T>,
): Fold {
  const monoid = (typeof operator === 'string' ? named(operator, type) : operator) as Monoid<Type>;
  const { identity, commutes } = monoid;
  const converts = (element as Type) !== type && [element, type].every(isNumber);
  if (map === undefined && converts && isLossy(element, type, operator))
    refuse(
      `${String(element)} elements do not all fit in ${String(type)}. Give y their type, or a map that converts them, such as (x) => x.to(${String(type)})`,
    );
  const lift: Fold['lift'] =
    map === undefined && (converts || sameType(element, type))
      ? (value: Exp): Exp => (converts ? (value as Exp<'u32'>).to(type as 'f32') : value)
      : expressionOf([element, u32], type, map, "give a map from the input's elements to the type of the output's");
  const empty = (): Exp => identityOf(monoid, type);
  const combine =
    typeof operator === 'string'
      ? monoid.combine
      : expressionOf(
          [type, type],
          type,
          monoid.combine,
          "combine must return an expression of the output's element type",
        );
  if ((identity as unknown) === undefined) refuse('an operator needs an identity');
  const key =
    typeof operator === 'string' && map === undefined
      ? operator
      : keyOf(
          [element, u32, type],
          (value, index, other) => combine(combine(lift(value, index as Exp<'u32'>), empty()), other),
          type,
        );
  if (typeof operator !== 'string' && sameType(empty().type, type)) demandIdentity(empty(), combine);
  const traits = { operator: typeof operator === 'string' ? operator : undefined, isMapped: map !== undefined };
  return { element, type, ...traits, commutes: commutes === true, key, identity, empty, combine, lift, toJSON };
}

/** The same operator over its own results, for the later passes. */
export const overResults = (fold: Fold): Fold => ({
  ...fold,
  element: fold.type,
  key: `${fold.key} again`,
  isMapped: false,
  lift: (value) => value,
});
